import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.models import load_model, save_model


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return target


def as_array(change):
    def apply(raw):
        np.save(out := io.BytesIO(), change(np.load(io.BytesIO(raw))))
        return out.getvalue()

    return apply


def test_a_model_comes_back_whole(model_file, tmp_path):
    model = load_model(model_file)
    save_model(model, tmp_path / "again")
    again = load_model(tmp_path / "again")
    assert (again.card, again.pooling, again.bands) == (model.card, model.pooling, model.bands)
    assert [len(early.bands) for early in again.provisional] == [2]
    np.testing.assert_equal([vars(s) for s in again.stages], [vars(s) for s in model.stages])
    assert again.card.verdict.startswith("Simulated balanced accuracy")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("1/first.npy", lambda a: a * 1.01),
        ("1/weights.npy", lambda a: a[:, 1:]),
        ("1/bands.npy", lambda a: a + 100),
        ("1/whitening.npy", lambda a: a[:, 1:]),
        ("1/whitening.npy", lambda a: a * np.nan),
        ("0/first.npy", lambda a: np.array([print], object)),
    ],
)
def test_an_altered_array_is_refused(model_file, tmp_path, name, change):
    with pytest.raises(ValueError, match="damaged"):
        load_model(rewritten(model_file, tmp_path / "bad", name, as_array(change)))


def test_a_newer_format_says_to_upgrade(model_file, tmp_path):
    def newer(raw):
        return json.dumps(json.loads(raw) | {"version": 2, "unknown": 1})

    with pytest.raises(ValueError, match=r"format 2\. Upgrade"):
        load_model(rewritten(model_file, tmp_path / "new", "model.json", newer))


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_flipped_byte_is_refused_or_harmless(model_file, tmp_path_factory, where, bits):
    raw, path = bytearray(model_file.read_bytes()), tmp_path_factory.mktemp("flip") / "model"
    raw[int(where * len(raw))] ^= bits
    path.write_bytes(raw)
    try:
        stages = load_model(path).stages
    except ValueError:
        return
    np.testing.assert_equal(
        [vars(s) for s in stages], [vars(s) for s in load_model(model_file).stages]
    )
