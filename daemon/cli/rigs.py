"""Commands that set a rig up."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bandwise.daemon.cli.options import Overwrite
from bandwise.daemon.cli.output import Result, bars

STATION = Path("station.toml")
USUAL_CHECKS = 7


def init(
    cfg: Annotated[
        Path | None, Argument(help="Micro-Manager's .cfg. Without one, a simulated station.")
    ] = None,
    out: Annotated[Path, Option(help="The configuration to write.")] = STATION,
    filter: Annotated[str | None, Option(help="The tunable filter's label in the .cfg.")] = None,
    overwrite: Overwrite = False,
) -> Result:
    """Write a commented configuration for a rig."""
    from bandwise.daemon.jobs.setup import write_config

    data = write_config(out, cfg, filter, overwrite)
    lines = [f"{role}: {label or 'not found'}" for role, label in data["devices"].items()]
    lines += [f"Wrote {out}.", *data["todo"], f"Next: bandwise doctor {out}"]
    return Result(data, "\n".join(lines))


def doctor(
    config: Annotated[Path, Argument(help="The station's TOML file.")] = STATION,
) -> Result:
    """Check a rig against its configuration, and time its filter. This opens the shutter."""
    from bandwise.daemon.config import load_config
    from bandwise.daemon.jobs.doctor import diagnose

    if not config.exists():
        raise FileNotFoundError(f"There is no {config}. `bandwise init` writes one.")
    checks = []
    with bars() as bar:
        progress = bar("Checking the rig")
        for check in diagnose(load_config(config)):
            checks.append(check)
            progress(len(checks), max(len(checks), USUAL_CHECKS))
    ok = all(check.ok for check in checks)
    data = {
        "ok": ok,
        "checks": [{"name": c.name, "ok": c.ok, "detail": c.detail} for c in checks],
        "settle_ms": next((c.settle_ms for c in checks if c.settle_ms is not None), None),
    }
    lines = [f"{'ok' if c.ok else 'FAILED':6}  {c.name:11}  {c.detail}" for c in checks]
    lines.append(f"Next: bandwise serve {config}" if ok else "Mend that, and run this again.")
    return Result(data, "\n".join(lines), int(not ok))
