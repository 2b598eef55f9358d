import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is not part of the project."""
    folder = Path(os.environ.get("BANDWISE_DATA", "")).resolve()
    if not (folder / "bladder").is_dir():
        pytest.skip("set BANDWISE_DATA to the folder of real data")
    return folder
