"""The station's folder as the page sees it: recorded fields, their regions, and models."""

import io
import re
import zipfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from bandwise.daemon.attribution import summarise_model
from bandwise.daemon.config import Config
from bandwise.daemon.jobs.classifying import classify_files
from bandwise.daemon.jobs.converting import convert_cube
from bandwise.daemon.jobs.map_files import export_stored_map
from bandwise.daemon.jobs.pictures import picture
from bandwise.daemon.viewer.packets import map_packet, packet
from bandwise.daemon.viewer.regions import regions_file
from bandwise.drivers.cubes.opening import open_cube
from bandwise.drivers.exports.palette import class_colours
from bandwise.drivers.runs.field import read_field
from bandwise.models.colour import colour_bands, true_colour
from bandwise.models.stains import stain_spectra, unmix
from bandwise.models.storage import load_model

PAGE = 40
THUMBNAIL_PX = 96
SPOT_PX = 2  # a spectrum is the mean of the pixels this near to the click
STAINS = ("hematoxylin", "eosin")


class Library:
    def __init__(self, config: Config) -> None:
        self.folder = config.folder
        self._config = config

    def model(self, name: str) -> Path:
        return self._config.outside_model(name) or self.path("models", name)

    def path(self, kind: str, name: str) -> Path:
        """No name can lead out of the folder."""
        path = self.folder / kind / name
        if re.search(r"^\.|[/\\:\0]", name) or not name or not path.exists():
            raise FileNotFoundError(f"{name} is not among the station's {kind}.")
        return path

    def field(self, field: str) -> Path:
        return self.path("fields", f"{field}.zarr")

    def fields(self, before: str) -> list[dict[str, Any]]:
        """A page of them, the newest first."""
        paths = sorted((self.folder / "fields").glob("[!.]*.zarr"), reverse=True)
        listed = []
        for path in [path for path in paths if not before or path.stem < before][:PAGE]:
            with suppress(ValueError, OSError):
                listed.append(self.describe(path.stem))
        return listed

    def describe(self, field: str) -> dict[str, Any]:
        found = read_field(self.field(field))
        return found.info.model_dump(mode="json") | {
            "id": field,
            "shape": found.shape,
            "status": found.status,
            "reason": found.reason,
            "wavelengths_nm": found.wavelengths_nm.tolist(),
            "annotated": regions_file(self.field(field)).exists(),
        }

    def image(self, field: str, show: str) -> bytes:
        """`show` is `colour`, a stain, or the index of a band."""
        cube = open_cube(self.field(field))
        if not cube.shape[0]:
            raise ValueError("This field ended before its first band, so it has no image.")
        if show == "colour":
            return packet({}, picture(cube))
        if show not in STAINS:
            band = int(np.clip(int(show), 0, cube.shape[0] - 1))
            grey = np.nan_to_num(cube.transmittance([band])[0]).clip(0, 1) ** (1 / 2.2)
            return packet({}, (255 * grey).astype(np.uint8))
        if len(bands := colour_bands(cube.wavelengths_nm)) < 2:
            raise ValueError("One band cannot tell the stains apart. Acquire all bands.")
        grid_nm = cube.wavelengths_nm[bands]
        stain = STAINS.index(show)
        amount = unmix(_density(cube.transmittance(bands)), grid_nm)[stain].clip(0)
        exponents = (-np.log(10) * stain_spectra(grid_nm)[stain]).astype(np.float32)
        return packet({}, true_colour(np.exp(exponents[:, None, None] * amount), grid_nm))

    def thumbnail(self, field: str) -> bytes:
        path = self.field(field)
        return _thumbnail(path, read_field(path).status)

    def map(self, field: str, model: str | None) -> bytes:
        """The map that it got when it was taken, or a new one by another model."""
        if model:
            return self._reclassify(field, model)
        recorded = read_field(self.field(field))
        if recorded.status != "complete" or not (stored := recorded.read_map()):
            return packet({})
        header = {
            "final": True,
            "model": stored.model,
            "bands": min(len(stored.model["wavelengths_nm"]), len(recorded.wavelengths_nm)),
        }
        return map_packet(header, stored.classes, stored.labels, stored.status)

    def _reclassify(self, field: str, name: str) -> bytes:
        model = load_model(self.model(name))
        cube = open_cube(self.field(field))
        found = model.classify(cube)
        header = {
            "final": True,
            "model": summarise_model(model, name, cube.pixel_size_um).model_dump(),
            "bands": min(len(model.bands), cube.shape[0]),  # bare glass needs only one
        }
        return map_packet(header, found.classes, found.labels, found.status)

    def spectrum(self, field: str, x: int, y: int, model: str | None) -> dict[str, Any]:
        """The spectrum at a pixel, with what the model has learned to compare it with."""
        cube = open_cube(self.field(field))
        if not (0 <= y < cube.shape[1] and 0 <= x < cube.shape[2]):
            raise ValueError("Click inside the field.")
        rows, columns = (slice(max(at - SPOT_PX, 0), at + SPOT_PX + 1) for at in (y, x))
        od = _density(cube.transmittance(range(cube.shape[0]), rows)[:, :, columns]).mean((1, 2))
        values = [value if np.isfinite(value) else None for value in od.tolist()]
        found: dict[str, Any] = {"wavelengths_nm": cube.wavelengths_nm.tolist(), "od": values}
        with suppress(FileNotFoundError):  # a map may outlive its model
            loaded = load_model(self.model(model or ""))
            means = zip(loaded.class_spectra.tolist(), class_colours(loaded.classes), strict=True)
            found["model"] = {
                "wavelengths_nm": loaded.wavelengths_nm.tolist(),
                "bands": loaded.bands,
                "means": [{"od": od, "colour": colour} for od, colour in means],
            }
        return found

    def export(self, field: str, model: str | None) -> bytes:
        """A zip of the field's true colour, its regions and the files of its map."""
        path = self.field(field)
        packed = io.BytesIO()
        with (
            TemporaryDirectory() as scratch,
            zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            out = Path(scratch)
            convert_cube(path, out / f"{field}.colour.png")
            if model:
                done = classify_files([path], self.model(model), out, False, {}, lambda *_: None)
                if error := done["cubes"][0].get("error"):
                    raise ValueError(error)
            elif read_field(path).read_map():
                export_stored_map(path, out)
            for file in out.glob("[!.]*"):
                archive.write(file, file.name)
            if (drawn := regions_file(path)).exists():
                archive.write(drawn, f"{field}.annotations.geojson")
        return packed.getvalue()

    def models(self) -> list[dict[str, Any]]:
        listed = []
        paths = [*(self.folder / "models").glob("[!.]*"), self._config.model]
        for name in sorted({path.name for path in paths if path}):
            with suppress(ValueError, OSError):
                report = (self.folder / "reports" / f"{name}.html").exists()
                verdict = load_model(self.model(name)).card.verdict
                listed.append({"name": name, "report": report, "verdict": verdict})
        return listed


@lru_cache(512)
def _thumbnail(path: Path, status: str) -> bytes:
    """`status` is in the key, since a field looks otherwise once it has ended."""
    cube = open_cube(path)
    rgb = np.zeros((1, 1, 3), np.uint8)
    if cube.shape[0]:
        bands = colour_bands(cube.wavelengths_nm)[:3]
        step = max(1, min(cube.shape[1:]) // (2 * THUMBNAIL_PX))
        rgb = true_colour(cube.transmittance(bands)[:, ::step, ::step], cube.wavelengths_nm[bands])
    image = Image.fromarray(rgb)
    image.thumbnail((THUMBNAIL_PX, THUMBNAIL_PX))
    image.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _density(transmittance: NDArray[np.float32]) -> NDArray[np.float32]:
    return -np.log10(np.maximum(transmittance, 1e-4))
