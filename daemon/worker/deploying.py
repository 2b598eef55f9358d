"""Puts a model file to work on the rig."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bandwise.daemon.attribution import summarise_model
from bandwise.daemon.microscope import Microscope
from bandwise.daemon.protocol import ModelSummary
from bandwise.drivers.atomic import replacing
from bandwise.models.model import Model
from bandwise.models.storage import load_model


@dataclass(frozen=True)
class Deployed:
    """A model, with the bands that it needs as bands of the rig."""

    model: Model
    summary: ModelSummary
    bands: list[int]
    path: Path


def deploy(path: Path, microscope: Microscope) -> Deployed:
    """Refuses a model that would map this rig's fields wrongly."""
    config = microscope.config
    model = load_model(path)
    bands = microscope.locate(model)
    needed_nm = [config.wavelengths_nm[band] for band in bands]
    summary = summarise_model(model, path.name, microscope.rig.pixel_size_um, needed_nm)
    return Deployed(model, summary, bands, _keep(path, config.folder / "model-in-use"))


def _keep(model: Path, folder: Path) -> Path:
    """A copy for the next worker, which is to use this model whatever becomes of its file."""
    with suppress(OSError):  # on a full disk, the file itself must do
        with replacing(folder, overwrite=True) as draft:
            draft.mkdir()
            shutil.copyfile(model, draft / model.name)
        return folder / model.name
    return model
