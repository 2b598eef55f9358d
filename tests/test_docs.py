"""The manual's examples and links, read out of its pages."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from glob import glob
from pathlib import Path

import numpy as np
import pytest
import tifffile
from typer.main import get_command

from bandwise.daemon import Client, load_config
from bandwise.daemon.cli import app
from bandwise.drivers import open_cube, read_cohort

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))
}
CLI = get_command(app)
SHRINK = {
    "demo": "--fields 1 --size 64x64 --bands model",
    "simulate": "--patients 4 --size 64x64",
    "train": "--jobs 1 --max-bands 3",
    "evaluate": "--jobs 1 --max-bands 3",
    "classify": "--jobs 1",
    "serve": "--size 64x64 --json",
}
# These are slow, or need hardware, a backbone, another machine or an earlier scan.
ONLY_PARSED = re.compile(r"serve |doctor|--report|architecture\.model|--station|array\.pos|2027")
CFG = """\
Device,Camera,DemoCamera,DCam
Device,Shutter,DemoCamera,DShutter
Device,LCTF,KuriosLCTF,Kurios LCTF
Property,Core,Camera,Camera
Property,Core,Shutter,Shutter
"""


def blocks(language, *names):
    """Those of the named pages, or of all."""
    texts = [text for path, text in PAGES.items() if path.stem in names or not names]
    return re.findall(rf"^```{language}\n(.*?)^```", "\n".join(texts), re.S | re.M)


def commands(*names):
    """The arguments of each distinct `bandwise` line."""
    lines = re.split(r"\n|&&", "".join(blocks("sh", *names)))
    split = dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines)
    return [list(words[1:]) for words in split if words[:1] == ("bandwise",)]


def shrunk(words):
    expanded = [path for word in words for path in (glob(word) if "*" in word else [word])]  # noqa: PTH207
    return [*expanded, *SHRINK.get(words[0], "").split()]


def run(*examples):
    for words in examples:
        if not ONLY_PARSED.search(" ".join(words)):
            assert not CLI.main(shrunk(words), standalone_mode=False), words


@pytest.fixture(scope="module")
def quick_start(tmp_path_factory):
    """The folder in which the README's commands have run, with the files that other pages name."""
    with chdir(folder := tmp_path_factory.mktemp("docs")):
        run(*commands("README"))
        shutil.copytree("cohort/P001.zarr", "field.zarr")
        Path("slides").mkdir()
        run(["convert", "field.zarr", "cube.hdr"], ["convert", "field.zarr", "slides/a.hdr"])
        Path("MMConfig.cfg").write_text(CFG)
    return folder


@pytest.fixture
def folder(quick_start, monkeypatch):
    monkeypatch.chdir(quick_start)
    return quick_start


def test_the_readme_serves_its_model(folder):
    (words,) = (words for words in commands("README") if words[0] == "serve")
    line = [sys.executable, "-m", "bandwise", *shrunk(words)]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as daemon:
        try:
            ready = json.loads(daemon.stdout.readline())
            with Client(ready["connection"]) as client:
                client.shutdown()
            assert daemon.wait(30) == 0
        finally:
            daemon.kill()
    assert ready["viewer"].startswith("http://127.0.0.1:")
    assert list(folder.glob("bandwise-demo/*.png"))


def test_commands_on_files(folder):
    examples = commands("models", "validation", "exports", "simulator")
    run(*(words for words in examples if words not in commands("README")))


def test_python_on_files(folder):
    grid_nm = range(420, 731, 10)
    white = np.full((len(grid_nm), 64, 64), 3000, np.uint16)
    frames = np.array([open_cube("field.zarr").band(i) for i in range(len(grid_nm))])
    dark = np.full((64, 64), 100, np.uint16)
    channels = {"axes": "CYX", "Channel": {"Name": [f"{nm} nm" for nm in grid_nm]}}
    tifffile.imwrite("slide.ome.tif", frames, metadata=channels)
    tifffile.imwrite("white.ome.tif", white, metadata=channels)
    tifffile.imwrite("dark.tif", dark)
    for script in blocks("python", "formats", "models", "runs"):
        exec(script, {"dark": dark, "white": white, "frames": frames})


def test_clients_of_a_station(folder, simulated_station, monkeypatch, capsys):
    client = simulated_station(folder / "colon.model", calibrated=False, rows=64, columns=64)
    monkeypatch.setenv("BANDWISE_STATION", client.status().folder)
    monkeypatch.setitem(SHRINK, "scan", "--rectangle 0,0,100,50 --bands model")
    run(*commands("station", "rig", "scans"))
    exec(*blocks("python", "station"), {})
    assert capsys.readouterr().out.endswith("('cancer', 'normal') (64, 64)\n")


def test_the_fixture_example(simulated_station):
    exec(blocks("python", "simulator")[1], names := {})
    names["test_my_program"](simulated_station)


def test_no_python_block_is_left_out():
    """test_protocol.py runs the protocol's two, and test_devices.py the simulator's first."""
    counts = {path.stem: text.count("```python") for path, text in PAGES.items()}
    assert {name for name, count in counts.items() if count} == {
        *("formats", "models", "runs", "station", "simulator", "protocol")
    }
    assert counts["simulator"] == 2


@pytest.mark.parametrize("words", commands(), ids=" ".join)
def test_every_command_parses(words):
    CLI.commands[words[0]].make_context(words[0], words[1:])


def test_every_option_exists():
    known = {name for c in CLI.commands.values() for option in c.params for name in option.opts}
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", "\n".join(PAGES.values())))
    assert named - known <= {"--help", "--now"}  # the second is systemctl's


def test_configurations_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in blocks("toml"):
        whole = re.search(r"^\[(rig|simulator)\]", text, re.M)
        Path("station.toml").write_text(text if whole else f"{text}[simulator]")
        if load_config(Path("station.toml")).network.keys:
            run(*commands("operations"))
    assert Path("keys/laptop.json").exists()


@pytest.mark.parametrize("text", blocks("csv"), ids=lambda text: text.split("\n")[0])
def test_training_data_loads(text, tmp_path):
    for name in re.findall(r"\w+/[\w.]+", text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "data.csv").write_text(text)
    read_cohort(tmp_path / "data.csv")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", PAGES[page], flags=re.S), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_every_benchmark_is_named_and_exists():
    named = set(re.findall(r"python\s+-m\s+benchmarks\s+(\w+)", "\n".join(PAGES.values())))
    assert named == set(runpy.run_path(str(ROOT / "benchmarks/__main__.py"))["NAMES"])
    assert all((ROOT / f"benchmarks/{name}.py").exists() for name in named)
