"""Micro-Manager's core, imported without its side effects. Import pymmcore-plus after this."""

import logging
import os
from pathlib import Path

import pymmcore
from platformdirs import user_cache_path

from bandwise.drivers.rig.adapters import adapter_problem
from bandwise.drivers.rig.errors import AdapterError, DeviceError

# On import pymmcore-plus opens a log file of its own and sets the root logger to DEBUG.
os.environ.setdefault("PYMM_LOG_FILE", str(user_cache_path("bandwise") / "pymmcore-plus.log"))
_root_level = logging.root.level

from pymmcore_plus import CMMCorePlus  # noqa: E402
from pymmcore_plus.experimental.unicore import UniMMCore  # noqa: E402

logging.root.setLevel(_root_level)
for _handler in logging.getLogger("pymmcore-plus").handlers[:]:
    logging.getLogger("pymmcore-plus").removeHandler(_handler)
    _handler.close()

__all__ = ["CMMCorePlus", "UniMMCore", "load_core"]


class _Core(CMMCorePlus):
    # pymmcore-plus reads a property before and after it sets it, and a read can hang a filter.
    setProperty = pymmcore.CMMCore.setProperty


def load_core(cfg: Path, adapters: Path | None = None) -> CMMCorePlus:
    """Load a .cfg. It can import Python modules, so its path must never come from a client."""
    # The core for Python devices is experimental, so real rigs do without it.
    kind = UniMMCore if b"#py " in cfg.read_bytes() else _Core
    core = kind(adapter_paths=[str(adapters)] if adapters else ())
    try:
        core.loadSystemConfiguration(cfg)
    except (OSError, RuntimeError, ValueError) as error:
        problem = adapter_problem(cfg, core.getDeviceAdapterSearchPaths())
        if problem:
            raise AdapterError(f"Micro-Manager cannot load {cfg}. {problem}") from error
        raise DeviceError(f"Micro-Manager cannot load {cfg}: {error}") from error
    return core
