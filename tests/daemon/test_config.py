import re
from pathlib import Path

import pytest

from bandwise.daemon import Config, load_config
from bandwise.daemon.config import Network

PAGE = (Path(__file__).parents[2] / "docs" / "station.md").read_text(encoding="utf-8")


def load(folder, text, encoding="utf-8"):
    (folder / "station.toml").write_bytes(text.encode(encoding))
    return load_config(folder / "station.toml")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_documented_example(tmp_path, encoding, newline):
    example = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    config = load(tmp_path, example.replace("\n", newline), encoding)
    assert config.folder == tmp_path / "runs"
    assert config.wavelengths_nm == tuple(range(420, 731, 10))


def test_every_key_is_documented():
    keys = {*Config.model_fields, *(f"network.{key}" for key in Network.model_fields)}
    assert [key for key in keys - {"network"} if not re.search(rf"`\[?{key}\]?`", PAGE)] == []


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("[650, 450.5, 550]", (450.5, 550, 650)),
        ("{start = 500, stop = 500.3, step = 0.1}", (500, 500.1, 500.2, 500.3)),
        ("{start = 500, stop = 525, step = 10}", (500, 510, 520)),
    ],
)
def test_wavelengths(tmp_path, given, expected):
    assert load(tmp_path, f"wavelengths_nm = {given}\n[simulator]").wavelengths_nm == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modle = 'a'\n[simulator]", "modle: unknown key"),
        ("[simulator]\nrow = 64", "simulator.row: unknown key"),
        ("[simulator]\n[network]\nport = 1", "network.port: unknown key"),
        ("wavelengths_nm = {start = 420, end = 730, step = 10}", "wavelengths_nm.end: unknown key"),
        ("wavelengths_nm = {start = 505, stop = 500, step = 10}", "stop is below start"),
        ("wavelengths_nm = {start = 420, stop = 1e308, step = 0.01}", "at most 1024"),
        ("wavelengths_nm = [500, 500.0]", "500 is listed twice"),
        ("[simulator]\n[network]\nhost = '0.0.0.0'", "beyond loopback needs keys"),
        ("[simulator]\n[network]\nhost = '192.0.2.1'", "beyond loopback needs keys"),
        ("", "either a [rig] table or a [simulator] table"),
        ('folder = "C:\\Users"', "single quotes"),
        ('folder = "D:\\runs"\n[simulator]', "single quotes"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=rf"station\.toml.*{re.escape(message)}"):
        load(tmp_path, text)


def test_utf_16_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Save it as UTF-8"):
        load(tmp_path, "[simulator]", "utf-16")
