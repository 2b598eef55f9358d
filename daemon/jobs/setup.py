"""Writes a station's first configuration, from a Micro-Manager .cfg or for the simulator."""

import json
from pathlib import Path
from typing import Any

from bandwise.drivers.atomic import replacing
from bandwise.drivers.rig.cfg import ROLES, Device, read_cfg
from bandwise.drivers.rig.settings import NEED_A_TABLE, FilterSettings
from bandwise.simulators.settings import SATURATION

STATION = """\
# A Bandwise station. Check it with `bandwise doctor`, and run it with `bandwise serve`.
# Paths are relative to this file. A Windows path goes in single quotes.

folder = "bandwise-runs"  # for fields, calibrations, models and logs
# model = "colon.model"  # without one, fields are recorded but get no map
wavelengths_nm = {grid}
"""
GRID = "{ start = 420, stop = 730, step = 10 }  # or a list"
SIMULATOR = """
[simulator]
rows = 1024
columns = 1024
diagnosis = "mixed"  # or "normal", or "cancer"
# filter = "kurios"  # behave as the filter of that preset does
# triggered = true
"""
RIG = """
[rig]
cfg = {cfg}
# The .cfg chooses these, and is the place to change them:
{roles}
# adapters = 'C:\\Program Files\\Micro-Manager-2.0'  # if it is not found by itself
{objective}  # a motorised nosepiece: turning it voids the calibration
# pixel_size_um = 0.5  # if the .cfg has no pixel size for this objective
{saturation}  # in counts, if the camera saturates below its bit depth
# blank_um = [10000, 0]  # a stage position with bare glass, to calibrate on
# limits_um = {{ x = [-30000, 30000], y = [-10000, 10000], z = [-200, 200] }}  # a scan needs them
# orientation = {{ transpose = false, flip_x = false, flip_y = false }}  # a scan tells you which
# shutter_ms = 20  # if the shutter is slower than it reports
# triggered = true  # if a cable lets the camera step the filter

[rig.filter]
device = {device}
{kind}
settle_ms = {settle_ms:g}  # waited after each change; `bandwise doctor` measures it
"""


def write_config(
    out: Path, cfg: Path | None, filter_label: str | None, overwrite: bool
) -> dict[str, Any]:
    """Gives the devices that were found, and in `todo` what only a person can supply."""
    if out.suffix.lower() != ".toml":
        raise ValueError(f"The configuration's name must end in .toml, unlike {out}.")
    if cfg:
        text, found = _for_rig(cfg, filter_label, out.absolute().parent)
    elif filter_label:
        raise ValueError("--filter names a device in a .cfg. Give the .cfg too.")
    else:
        text = STATION.format(grid=GRID) + SIMULATOR
        found = {"devices": {}, "todo": []}
    with replacing(out, overwrite=overwrite) as draft:
        draft.write_text(text, encoding="utf-8")
    return {"path": str(out), "simulated": not cfg, "preset": None} | found


def _for_rig(path: Path, filter_label: str | None, folder: Path) -> tuple[str, dict[str, Any]]:
    cfg = read_cfg(path)
    device = cfg.filter(filter_label)
    roles = {role: cfg.role(role) for role in ROLES}
    found = {role.lower(): label for role, label in roles.items()} | {"filter": device.label}
    nosepiece = roles.pop("Nosepiece")
    if "\ufffd" in f"{device.label}{nosepiece}":
        raise ValueError(f"A device label in {path} is not UTF-8 text. Save the file as UTF-8.")
    table = device.table if device.preset == "wheel" else []
    settings = FilterSettings(device=device.label, preset=device.preset, table=[])
    todo = [
        f"If `bandwise doctor` finds no {role.lower()}, add Property,Core,{role},LABEL to the .cfg."
        for role in ("Camera", "Shutter")
        if not roles[role]
    ]
    if device.preset in NEED_A_TABLE:
        todo.append(f"{'Check' if table else 'Fill in'} the filter's table of wavelengths.")
    path = path.absolute()
    simulated = device.library.startswith("bandwise.simulators")
    text = STATION.format(grid=[nm for nm, _ in table] or GRID) + RIG.format(
        cfg=_quoted((path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()),
        roles="\n".join(f"#   {k}: {_quoted(v) if v else 'not found'}" for k, v in roles.items()),
        objective=f"objective = {_quoted(nosepiece)}" if nosepiece else '# objective = "Nosepiece"',
        saturation=f"{'' if simulated else '# '}saturation = {SATURATION}",
        device=_quoted(device.label),
        kind=_kind(device, table, settings.property),
        settle_ms=settings.settle_ms,
    )
    return text, {"devices": found, "preset": device.preset, "todo": todo}


def _kind(device: Device, table: list[tuple[float, int]], name: str) -> str:
    if not device.preset:
        return f'property = "{name}"  # the one that takes nanometres'
    if device.preset not in NEED_A_TABLE:
        return f'preset = "{device.preset}"'
    source = "read from the position labels: check it" if table else "fill it in"
    return (
        f'preset = "{device.preset}"\ntable = {json.dumps(table)}  # [[nm, {name}], ...]; {source}'
    )


def _quoted(text: str) -> str:
    """JSON's escapes are TOML's too, but TOML also wants one for DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
