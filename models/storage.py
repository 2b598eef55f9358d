"""The model file: a zip of JSON and plain arrays. Loading one runs no code."""

import io
import json
import zipfile
import zlib
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from bandwise.models.card import Card, Record
from bandwise.models.classifier import Classifier, planes
from bandwise.models.model import Model
from bandwise.models.tissue import Pooling

VERSION = 1
MOST_BYTES = 256 << 20


class Header(Record):
    format: Literal["bandwise-model"] = "bandwise-model"
    version: int = VERSION
    card: Card
    pooling: Pooling | None
    stages: int = Field(ge=1, le=16)


def save_model(model: Model, path: str | PathLike[str]) -> None:
    arrays: dict[str, Any] = {
        "wavelengths_nm": model.wavelengths_nm,
        "class_spectra": model.class_spectra,
    }
    for i, stage in enumerate(model.stages):
        arrays |= {f"{i}/{field.name}": getattr(stage, field.name) for field in fields(stage)}
        arrays[f"{i}/probe"] = _probe(model, stage)
    header = Header(card=model.card, pooling=model.pooling, stages=len(model.stages))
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

    stages = tuple(
        Classifier(**{field.name: array(f"{i}/{field.name}") for field in fields(Classifier)})
        for i in range(header.stages)
    )
    grid, spectra = array("wavelengths_nm"), array("class_spectra")
    model = Model(header.card, grid, spectra, header.pooling, stages)
    for i, stage in enumerate(stages):
        _check_shapes(model, stage)
        if not np.allclose(_probe(model, stage), array(f"{i}/probe"), rtol=1e-6, atol=1e-6):
            raise ValueError("it no longer gives the answers that it gave when it was saved")
    return model


def _probe(model: Model, stage: Classifier) -> NDArray[np.float64]:
    """Logits for the class spectra, and for paler and darker versions of them."""
    return stage.logits(np.vstack([model.class_spectra * depth for depth in (0.5, 1, 2)]))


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
