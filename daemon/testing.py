"""A pytest plugin for programs that talk to Bandwise.

Put `pytest_plugins = ["bandwise.daemon.testing"]` in your conftest.py.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from bandwise.daemon.client import Client
from bandwise.daemon.config import Config
from bandwise.daemon.launch import launched

QUICK = {"rows": 128, "columns": 128, "settle_ms": 2, "exposure_ms": 1, "timeout_s": 1}


@pytest.fixture
def simulated_station(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Client]]:
    """Starts a real daemon on a small, quick simulated rig, and gives a client of it.

    Call it with a `model` file, a `fault` for the first field (at `band`), and any key of the
    configuration's `[simulator]` table. The station is calibrated unless you say otherwise.
    """

    def start(
        model: Path | None = None,
        fault: str | None = None,
        band: int = 1,
        calibrated: bool = True,
        **simulator: Any,
    ) -> Client:
        folder = tmp_path_factory.mktemp("station")
        config = Config(folder=folder, viewer=False, model=model, simulator=QUICK | simulator)
        client = stack.enter_context(stack.enter_context(launched(config)).connect())
        if calibrated:
            client.calibrate()
        if fault:
            client.inject(fault, band)
        return client

    with ExitStack() as stack:
        yield start
