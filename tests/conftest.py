import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from hypothesis import settings

from bandwise.daemon.jobs.cohort import load_cohort
from bandwise.daemon.jobs.training import train_cohort
from bandwise.models import Recipe
from bandwise.models.architecture.backbone import DEFAULT, open_backbone
from bandwise.simulators import write_cohort

pytest_plugins = ["bandwise.daemon.testing"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is not part of the project."""
    folder = Path(os.environ.get("BANDWISE_DATA", "")).resolve()
    if not (folder / "bladder").is_dir():
        pytest.skip("set BANDWISE_DATA to the folder of real data")
    return folder


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """The manifest of eight simulated patients, each with annotated normal tissue and cancer."""
    return write_cohort(tmp_path_factory.mktemp("cohort"), 8, shape=(192, 192), mixed=True)


@pytest.fixture(scope="session")
def model_file(cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "colon.model"
    train_cohort(load_cohort(cohort), Recipe(max_bands=4), path, None)
    return path


@pytest.fixture(scope="session")
def bandwise():
    """Runs the installed command with --json, and gives its one JSON object."""
    program = shutil.which("bandwise", path=sysconfig.get_path("scripts"))

    def run(*arguments, code=0):
        done = subprocess.run(
            [program, *map(str, arguments), "--json"], capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="session")
def backbone():
    """The real weights."""
    pytest.importorskip("torch", reason='architecture needs pip install ".[morphology]"')
    return open_backbone(DEFAULT)
