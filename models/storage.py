"""The model file: a zip of JSON and plain arrays. Loading one runs no code."""

import io
import json
import zipfile
import zlib
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bandwise.models.architecture.model import ArchitectureModel
from bandwise.models.architecture.patches import FEWEST, TILE
from bandwise.models.architecture.reader import Reader
from bandwise.models.card import Card, Record
from bandwise.models.classifier import Classifier, planes
from bandwise.models.model import Model
from bandwise.models.tissue import Pooling

VERSION = 1
MOST_BYTES = 256 << 20


_Side = Annotated[int, Field(ge=FEWEST, le=max(TILE))]


class _Backbone(Record):
    name: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    tile: tuple[_Side, _Side]


class Header(Record):
    format: Literal["bandwise-model"] = "bandwise-model"
    version: int = VERSION
    card: Card
    pooling: Pooling | None
    stages: int = Field(ge=1, le=16)
    backbone: _Backbone | None = None


def save_model(model: Model, path: str | PathLike[str]) -> None:
    arrays: dict[str, Any] = {
        "wavelengths_nm": model.wavelengths_nm,
        "class_spectra": model.class_spectra,
    }
    for name, (classifier, inputs) in _classifiers(model).items():
        arrays |= {f"{name}/{f.name}": getattr(classifier, f.name) for f in fields(classifier)}
        arrays[f"{name}/probe"] = _probe(classifier, inputs)
    backbone = None
    if isinstance(model, ArchitectureModel):
        if model.rgb or model.pixel_size_um:
            raise ValueError("Save the model as it was loaded, not as `on` gives it.")
        reader = model.reader
        backbone = _Backbone(name=reader.backbone, sha256=reader.sha256, tile=reader.tile)
        arrays["backbone_probe"] = reader.probe
    header = Header(
        card=model.card, pooling=model.pooling, stages=len(model.stages), backbone=backbone
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", header.model_dump_json(indent=2))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


def load_model(path: str | PathLike[str]) -> Model:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no model file at {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise ValueError(f"it holds more than {MOST_BYTES >> 20} MB")
            header = json.loads(archive.read("model.json"))
            if header["version"] <= VERSION:
                return _read(archive, Header.model_validate(header))
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
        *(LookupError, TypeError, ValueError, MemoryError),
    ) as error:
        reason = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise ValueError(f"{path} is damaged or is not a Bandwise model ({reason}).") from error
    raise ValueError(f"{path} has model format {header['version']}. Upgrade Bandwise to use it.")


def _read(archive: zipfile.ZipFile, header: Header) -> Model:
    def array(name: str) -> Any:
        values = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
        if not np.isfinite(values).all():
            raise ValueError(f"{name} is not finite")
        return values[()]

    def classifier(name: object) -> Classifier:
        return Classifier(**{f.name: array(f"{name}/{f.name}") for f in fields(Classifier)})

    stages = tuple(map(classifier, range(header.stages)))
    shared = header.card, array("wavelengths_nm"), array("class_spectra"), header.pooling, stages
    model = Model(*shared)
    if header.card.recipe.reads_architecture != bool(named := header.backbone):
        raise ValueError("its backbone and its features do not agree")
    if named:
        probe = array("backbone_probe")
        reader = Reader(named.name, named.sha256, probe, named.tile, classifier("head"))
        model = ArchitectureModel(*shared, reader)
    for stage in stages:
        _check_shapes(model, stage)
    for name, probed in _classifiers(model).items():
        if not np.allclose(_probe(*probed), array(f"{name}/probe"), rtol=1e-6, atol=1e-6):
            raise ValueError("it no longer gives the answers that it gave when it was saved")
    return model


def _classifiers(model: Model) -> dict[str, tuple[Classifier, NDArray[Any]]]:
    """Each by its name in the file, with some inputs to probe it by."""
    found = {str(i): (stage, model.class_spectra) for i, stage in enumerate(model.stages)}
    if isinstance(model, ArchitectureModel):
        found["head"] = model.reader.head, model.reader.probe[None].astype(float)
    return found


def _probe(classifier: Classifier, inputs: NDArray[Any]) -> NDArray[np.float64]:
    """Logits for the inputs, and for paler and darker versions of them."""
    return classifier.logits(np.vstack([inputs * depth for depth in (0.5, 1, 2)]))


def _check_shapes(model: Model, stage: Classifier) -> None:
    """The compiled kernel checks no bounds, so all that it indexes by is checked here."""
    grid, bands = len(model.wavelengths_nm), stage.bands.tolist()
    kept = planes(stage.weights, model.pooling)
    if (
        model.wavelengths_nm.ndim != 1
        or bands != model.bands[: len(bands)]
        or len(set(bands)) != len(bands)
        or not set(np.flatnonzero(kept.any(axis=0))) <= set(bands) <= set(range(grid))
        or (model.pooling and not set(model.pooling.bands) <= set(bands))
        or stage.weights.shape[1] != grid
        or model.class_spectra.shape != (len(model.classes), grid)
        or stage.logits(model.class_spectra).shape[1] != len(model.classes)
        or (model.pooling and stage.whitening.shape != (len(kept), len(kept) + 1))
    ):
        raise ValueError("its arrays do not fit together")
