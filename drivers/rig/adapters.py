"""Why a device adapter will not load. Micro-Manager's own message names no version."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import pymmcore

from bandwise.drivers.rig.cfg import read_cfg


def core_interface() -> int:
    """The device interface version, which is the fourth part of pymmcore's own."""
    return int(pymmcore.__version__.split(".")[3])


def adapter_problem(cfg: Path, folders: Sequence[str]) -> str | None:
    """What is wrong with the first of the .cfg's adapters that is missing or does not fit."""
    needed = core_interface()
    for library in sorted({d.library for d in read_cfg(cfg).devices.values() if not d.in_python}):
        names = f"mmgr_dal_{library}.dll", f"libmmgr_dal_{library}", f"libmmgr_dal_{library}.so.0"
        files = (Path(folder, name) for folder in folders for name in names)
        if not (file := next(filter(Path.is_file, files), None)):
            return (
                f"The adapter {library} is not in {', '.join(folders) or 'any known folder'}. Set "
                f"rig.adapters to a Micro-Manager folder with device interface version {needed}."
            )
        try:
            built_for = ctypes.CDLL(str(file)).GetDeviceInterfaceVersion()
        except (OSError, AttributeError) as error:
            return f"The adapter {library} does not load: {error}. Is its maker's driver installed?"
        if built_for != needed:
            return (
                f"The adapter {library} has device interface version {built_for}, but pymmcore "
                f"needs version {needed}. Install a Micro-Manager with version {needed}."
            )
    return None
