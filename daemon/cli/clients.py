"""Commands that talk to a running daemon."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from bandwise import daemon
from bandwise.daemon.cli.options import Bands, Station
from bandwise.daemon.cli.output import Bar, Result, bars

if TYPE_CHECKING:
    from bandwise.daemon.client import Client
    from bandwise.daemon.protocol import Event, ScanProgress, Work


def calibrate(station: Station = None) -> Result:
    """Find each band's exposure and take white and dark references, on bare glass."""
    from bandwise.daemon.protocol import Calibrate, Done

    with daemon.Client(station) as client, bars() as bar:
        *_, done = follow(client, Calibrate(), bar)
        assert isinstance(done, Done)
        rig = client.status().station
    if done.status != "complete":
        return Result({"status": done.status}, "Calibration was cancelled.", 1)
    name = rig.calibration if rig else None
    return Result({"status": done.status, "calibration": name}, f"Calibrated: {name}")


def acquire(
    fields: Annotated[int, Option(help="How many, one after another.")] = 1,
    bands: Bands = "all",
    specimen: Annotated[str, Option(help="Recorded with each field.")] = "",
    patient: Annotated[str, Option(help="A code, recorded with each field.")] = "",
    model: Annotated[
        str | None, Option(help="First switch to this file in the daemon's models folder.")
    ] = None,
    station: Station = None,
) -> Result:
    """Acquire, classify and record fields."""
    from bandwise.daemon.protocol import Acquire, Done, Stop

    command = Acquire(fields=fields, bands=bands, specimen=specimen, patient=patient)
    with daemon.Client(station) as client, bars() as bar:
        if model:
            client.use_model(model)
        used = client.status().model
        *stops, done = (e for e in follow(client, command, bar) if isinstance(e, Stop | Done))
    taken = [stop.summary() for stop in stops if isinstance(stop, Stop)]
    lines = [f"{describe_field(field)}\n  {field['path']}" for field in taken]
    lines.append(f"Model: {used.verdict}" if used else "No model.")
    if done.status != "complete":
        lines.append(f"{len(taken)} of {fields} fields; {done.status}. {done.reason}")
    data = {
        "status": done.status,
        "reason": done.reason,
        "fields": taken,
        "model": used and used.model_dump(),
    }
    return Result(data, "\n".join(lines), int(done.status != "complete"))


def cancel(station: Station = None) -> Result:
    """Stop the running acquisition, scan or calibration."""
    with daemon.Client(station) as client:
        job = client.cancel()
    return Result({"cancelled": job}, "Cancelled." if job else "Nothing was running.")


def status(station: Station = None) -> Result:
    """Say what the daemon is doing."""
    with daemon.Client(station) as client:
        now = client.status()
    lines = [f"State: {now.state}. {now.problem}".strip(), f"Folder: {now.folder}"]
    if rig := now.station:
        kind = "simulated" if rig.simulated else "real"
        rows, columns = rig.shape
        lines += [
            f"Rig: {kind}, {rows} x {columns} pixels, {len(rig.wavelengths_nm)} bands",
            f"Calibration: {rig.calibration or 'none'}",
            f"Model: {rig.model.name}. {rig.model.verdict}" if rig.model else "Model: none",
        ]
    return Result(now.model_dump(), "\n".join(lines))


def watch(
    fields: Annotated[int | None, Option(min=1, help="End after so many; else on Ctrl-C.")] = None,
    station: Station = None,
    *,
    as_json: bool,
) -> Result:
    """Print the daemon's events as they come."""
    from bandwise.daemon import protocol as p

    seen: list[dict[str, Any]] = []
    state = ""
    since = 0
    with daemon.Client(station) as client, suppress(KeyboardInterrupt):
        for event in client.events():
            line = ""
            since = since or event.seq
            match event:
                case p.Heartbeat(status=now) if now.state != state:
                    line = state = now.state
                case p.Start():
                    line = f"{event.field}: started, {len(event.wavelengths_nm)} bands"
                case p.Map():
                    kind = "final" if event.final else "provisional"
                    verdict = event.model.verdict
                    line = f"{event.field}: {kind} map from {event.bands} bands. {verdict}"
                case p.ScanProgress():
                    line = describe_progress(event)
                case p.Stop():
                    line = describe_field(event.summary())
                    if event.seq > since:  # it did not end before the watch began
                        seen.append(event.summary())
            if line:
                print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
            if len(seen) == fields:
                break
    summary = f"Saw {len(seen)} fields end, and missed {client.missed} events."
    return Result({"fields": seen, "missed": client.missed}, summary)


def follow(client: "Client", command: "Work", bar: Callable[[str], Bar]) -> Iterator["Event"]:
    """Run a job with a progress bar. Ctrl-C cancels it, rather than leave the lamp on."""
    from bandwise.daemon import protocol as p

    try:
        for event in client.run(command):
            if isinstance(event, p.Progress):
                bar("Calibrating")(event.done, event.total)
            elif isinstance(event, p.ScanProgress):
                bar(describe_progress(event))(event.done, event.total)
            elif isinstance(event, p.Band) and isinstance(command, p.Acquire):
                bar(f"Field {event.field}")(event.taken, event.planned)
            yield event
    except KeyboardInterrupt:
        job = client.cancel()
        if not (job and (done := client.done(job)) and done.scan):
            raise
        yield done  # it says how to go on with the scan


def describe_progress(event: "ScanProgress") -> str:
    text = f"Scan {event.scan}: {event.done} of {event.total}"
    if event.seconds_left is None:
        return text
    return f"{text}, about {timedelta(seconds=round(event.seconds_left))} left"


def describe_field(field: dict[str, Any]) -> str:
    text = f"{field['field']}: {field['status']}, {field['exposures']} exposures"
    if field["seconds_to_map"] is not None:
        text += f", map after {field['seconds_to_map']:.2f} s"
    if field["pixels"]:
        text += f"; {describe_shares(field['pixels'])}"
    return f"{text}. {field['reason']}".strip()


def describe_shares(pixels: dict[str, dict[str, int]]) -> str:
    rest = [(name, count) for name, count in pixels["status"].items() if name != "tissue" and count]
    total = sum(pixels["status"].values())
    return ", ".join(f"{name} {n / total:.1%}" for name, n in [*pixels["classes"].items(), *rest])
