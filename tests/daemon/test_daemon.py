"""The daemon and its clients, through the installed command."""

import json
import os
import shutil
import subprocess
import sysconfig
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest

from bandwise.daemon import Client
from bandwise.daemon import protocol as p
from bandwise.daemon.connection import exclusive

PROGRAM = shutil.which("bandwise", path=sysconfig.get_path("scripts"))
CONFIG = """
folder = "runs"
wavelengths_nm = [450, 550, 650]

[simulator]
rows = 64
columns = 96
settle_ms = 2
exposure_ms = 1
"""


@contextmanager
def started(*arguments):
    command = [PROGRAM, *map(str, arguments), "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def result(process):
    return json.loads(process.communicate(timeout=30)[0]), process.returncode


def test_a_stations_day(bandwise, tmp_path):
    config = tmp_path / "station.toml"
    config.write_text(CONFIG)
    here = "--station", tmp_path / "runs"
    with started("serve", config) as daemon:
        ready = json.loads(daemon.stdout.readline())
        file = Path(ready["connection"])
        assert all(ready[name].startswith("tcp://127.0.0.1:") for name in ("commands", "events"))
        assert os.name == "nt" or file.stat().st_mode & 0o777 == 0o600
        assert "Another Bandwise daemon" in bandwise("serve", config, code=2)["error"]

        status = bandwise("status", "--station", config)
        assert (status["state"], status["station"]["shape"]) == ("idle", [64, 96])
        assert "bandwise calibrate" in bandwise("acquire", *here, code=2)["error"]
        name = bandwise("calibrate", "--station", file)["calibration"]
        assert (tmp_path / "runs" / "calibrations" / name).is_dir()

        with started("watch", "--fields", 2, *here) as watch:
            assert watch.stderr.readline() == "idle\n"
            fields = bandwise("acquire", "--fields", 2, *here)["fields"]
            assert [(field["status"], field["exposures"]) for field in fields] == [
                ("complete", 3)
            ] * 2
            assert result(watch) == ({"fields": fields, "missed": 0}, 0)

        with Client(file) as client:
            with closing(client.events()) as events:
                hello = next(events)
                with started("acquire", "--fields", 10_000, *here) as acquire:
                    start = next(e for e in events if isinstance(e, p.Start) and e.seq > hello.seq)
                    assert bandwise("cancel", *here) == {"cancelled": start.job}
                    report, code = result(acquire)
            assert (report["status"], code) == ("cancelled", 1)
            client.shutdown()
        assert (daemon.communicate(timeout=30), daemon.returncode) == (("", ""), 0)
    assert not file.exists()
    assert not psutil.pid_exists(status["worker_pid"])
    assert "No daemon is running" in bandwise("status", *here, code=1)["error"]


def test_a_rig_in_use_is_refused_whatever_the_folder(bandwise, tmp_path):
    (tmp_path / "scope.cfg").touch()
    (tmp_path / "station.toml").write_text("[rig]\ncfg = 'scope.cfg'\nfilter.device = 'Filter'")
    with exclusive(tmp_path / "scope.cfg"):
        error = bandwise("serve", tmp_path / "station.toml", code=2)["error"]
    assert f"daemon is using {tmp_path / 'scope.cfg'}" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["acquire", "--feilds", 2], "--feilds"),
        (["acquire", "--bands", "some"], "--bands"),
        (["serve"], "configuration file or --simulate"),
        (["serve", "station.toml", "--size", "64x64"], "--size"),
        (["status", "--station", "missing.toml"], "missing.toml"),
    ],
)
def test_a_usage_error_is_one_json_object(bandwise, arguments, message):
    assert message in bandwise(*arguments, code=2)["error"]


@pytest.mark.parametrize(
    ("line", "message"), [("modle = 'a'", "modle: unknown key"), ("model = 'lost'", "lost")]
)
def test_serve_names_a_mistake_in_its_configuration(bandwise, tmp_path, line, message):
    (tmp_path / "station.toml").write_text(line + CONFIG)
    assert message in bandwise("serve", tmp_path / "station.toml", code=2)["error"]
