"""Commands that run a daemon."""

import signal
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bandwise.daemon.cli.clients import describe_field, follow
from bandwise.daemon.cli.options import Bands, Size, parse_size
from bandwise.daemon.cli.output import Result, bars

if TYPE_CHECKING:
    from bandwise.daemon.config import Config

SERVED_SIZE = "1024x1024"

Replay = Annotated[
    Path | None, Option(help="A cube or a photograph to put on the simulated stage.")
]
ModelFile = Annotated[Path | None, Option(help="A model file.")]


def demo(
    fields: Annotated[int, Option(min=1, max=1000)] = 2,
    out: Annotated[Path, Option(help="Where fields and overlays go.")] = Path("bandwise-demo"),
    bands: Bands = "all",
    size: Size = "512x512",
    replay: Replay = None,
    model: ModelFile = None,
    fault: Annotated[str | None, Option(help="A fault to inject into the first field.")] = None,
) -> Result:
    """Try it all on a simulated microscope."""
    from bandwise.daemon.jobs.demo import demo_model, take_field
    from bandwise.daemon.launch import launched
    from bandwise.daemon.protocol import Calibrate
    from bandwise.simulators.settings import parse_fault

    triggered = bool(fault and parse_fault(fault).startswith("trigger-"))
    settings = _simulated(out, model, size, replay, triggered).model_copy(update={"viewer": False})
    with bars() as bar:
        if not model and not replay:  # a model of simulated tissue is no use on a real cube
            settings = settings.model_copy(update={"model": demo_model(bar)})
        bar("Starting the daemon")(0, 1)
        with launched(settings) as daemon, daemon.connect() as client:
            run = partial(follow, bar=bar)
            list(run(client, Calibrate()))
            if fault:
                client.inject(fault)
            assert settings.simulator
            taken = [
                take_field(client, run, settings.simulator, i, bands, out) for i in range(fields)
            ]
            used = client.status().model

    lines = [f"Model: {used.verdict}" if used else "No model, so no maps: pass --model."]
    for field in taken:
        lines.append(describe_field(field))
        if field["agreement"] is not None:
            lines.append(f"  {field['agreement']:.1%} agreement with the simulated ground truth")
        lines.append(f"  {field['overlay'] or field['path']}")
    data = {"simulated": True, "model": used and used.model_dump(), "fields": taken}
    return Result(data, "\n".join(lines), int(any(f["status"] != "complete" for f in taken)))


def serve(
    config: Annotated[Path | None, Argument(help="The station's TOML file.")] = None,
    simulate: Annotated[bool, Option("--simulate", help="Use the simulated rig.")] = False,
    folder: Annotated[Path | None, Option(help="Where fields and calibrations go.")] = None,
    model: ModelFile = None,
    size: Size = SERVED_SIZE,
    replay: Replay = None,
    parent: Annotated[int | None, Option(hidden=True)] = None,
    *,
    as_json: bool,
) -> None:
    """Run the daemon until it is stopped."""
    from bandwise.daemon.config import load_config
    from bandwise.daemon.service.serve import serve

    if bool(config) == simulate or (config and (replay or size != SERVED_SIZE)):
        raise ValueError(
            "Give either a configuration file or --simulate, which --size and --replay go with."
        )
    settings = (
        load_config(config) if config else _simulated(Path("bandwise-runs"), None, size, replay)
    )
    given = {"folder": folder, "model": model}
    settings = settings.model_copy(update={k: path.absolute() for k, path in given.items() if path})
    if parent:
        threading.Thread(target=_end_with, args=[parent], daemon=True).start()

    def announce(ready: dict[str, Any]) -> None:
        lines = [f"{name.capitalize()}: {value}" for name, value in ready.items() if value]
        Result(ready, "\n".join([*lines, "Ready. Ctrl-C stops it."])).show(as_json)

    serve(settings, announce)


def keys(
    config: Annotated[Path, Argument(help="The station's TOML file.")],
    clients: Annotated[list[str] | None, Argument(help="A name for each remote client.")] = None,
    address: Annotated[str | None, Option(help="The station's name, as clients know it.")] = None,
) -> Result:
    """Make the keys that let other machines connect."""
    from socket import gethostname

    from bandwise.daemon.config import load_config
    from bandwise.daemon.service.keys import make_keys

    network = load_config(config).network
    address = address or (gethostname() if network.host.is_unspecified else str(network.host))
    files = [str(path) for path in make_keys(network, clients or [], address)]
    lines = [f"Move {file} to its client, and pass it there as --station." for file in files]
    data = {"folder": str(network.keys), "clients": files}
    return Result(data, "\n".join([f"The station's keys are in {network.keys}.", *lines]))


def _simulated(
    folder: Path, model: Path | None, size: str, replay: Path | None, triggered: bool = False
) -> "Config":
    from bandwise.daemon.config import Config

    rows, columns = parse_size(size)
    simulator = {"rows": rows, "columns": columns, "replay": replay, "triggered": triggered}
    settings = {"folder": folder, "model": model, "simulator": simulator}
    if replay:
        from bandwise.drivers.cubes.opening import open_cube

        if not (cube := open_cube(replay)).rgb:
            settings["wavelengths_nm"] = cube.wavelengths_nm.tolist()
    return Config.model_validate(settings)


def _end_with(pid: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        psutil.Process(pid).wait()
    signal.raise_signal(signal.SIGTERM)
