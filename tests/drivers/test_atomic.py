import pytest

from bandwise.drivers.atomic import replacing


def put(path, kind, text):
    if kind == "folder":
        path.mkdir()
        path = path / f"{text}.txt"
    path.write_text(text)


def texts(folder):
    return [file.read_text() for file in folder.rglob("*") if file.is_file()]


either_kind = pytest.mark.parametrize("kind", ["file", "folder"])


@either_kind
def test_appears_only_when_whole(tmp_path, kind):
    target = tmp_path / "new" / "map.ome.tif"
    with replacing(target) as draft:
        put(draft, kind, "new")
        assert draft.name.endswith(".ome.tif")
        assert not target.exists()
    assert list(target.parent.iterdir()) == [target]
    assert texts(tmp_path) == ["new"]


@either_kind
def test_overwrites_only_when_asked(tmp_path, kind):
    put(tmp_path / "a", kind, "old")
    with pytest.raises(FileExistsError, match="--overwrite"), replacing(tmp_path / "a"):
        pytest.fail("the work began")
    with replacing(tmp_path / "a", overwrite=True) as draft:
        put(draft, kind, "new")
    assert texts(tmp_path) == ["new"]


@either_kind
def test_an_interruption_keeps_the_old_one(tmp_path, kind):
    def interrupted():
        with replacing(tmp_path / "a", overwrite=True) as draft:
            put(draft, kind, "new")
            raise KeyboardInterrupt

    put(tmp_path / "a", kind, "old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert texts(tmp_path) == ["old"]


def test_a_file_never_replaces_a_folder(tmp_path):
    put(tmp_path / "a", "folder", "old")
    with (
        pytest.raises(FileExistsError, match="is a folder"),
        replacing(tmp_path / "a", overwrite=True) as draft,
    ):
        put(draft, "file", "new")
    assert texts(tmp_path) == ["old"]
