"""From a manifest or a table to labelled samples."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from bandwise.daemon.errors import BAD_INPUT, explain
from bandwise.drivers.cohorts.annotations import read_annotations
from bandwise.drivers.cohorts.manifest import Entry, Manifest
from bandwise.drivers.cohorts.reading import read_cohort
from bandwise.drivers.cohorts.sheet import name_rows
from bandwise.drivers.cohorts.table import Table
from bandwise.drivers.cubes.cube import Cube
from bandwise.drivers.cubes.opening import open_cube
from bandwise.models.architecture.backbone import Backbone
from bandwise.models.architecture.model import ASSUMED_UM
from bandwise.models.learning.samples import Samples
from bandwise.models.learning.sampling import Draw, draw
from bandwise.models.learning.views import view
from bandwise.models.model import PIXEL_SIZE_TOLERANCE
from bandwise.models.tissue import SAME_BAND_NM, Pooling

SAMPLES = 40_000  # in all, shared among the images
SAMPLES_PER_CLASS = (50, 4000)  # of one image
WINDOW_PX, NUCLEI_WINDOW_PX = 15, 31
FEW_BANDS = 4


@dataclass(frozen=True)
class Cohort:
    path: Path
    samples: Samples
    patients: list[str]
    rows: NDArray[np.intp]
    """The spreadsheet row of each image, or of each spectrum of a table."""
    unit: str | None
    simulated: bool = False
    pixel_size_um: float | None = None
    skipped_objects: int = 0
    backbone: Backbone | None = None

    def require_unseen_patients(self) -> None:
        samples = self.samples
        for label in np.flatnonzero(samples.groups_per_class(samples.patient) < 2):
            rows = self.rows[np.unique(samples.image[samples.label == label])]
            raise ValueError(
                f"{self.path}, {name_rows(rows)}: class {samples.classes[label]!r} has only one "
                "patient, so it cannot be tested on another. Add a patient, or leave it out."
            )


class _Plan(NamedTuple):
    """How each image is sampled."""

    defaults: dict[str, Any]
    pooling: Pooling
    per_class: int
    backbone: Backbone | None
    pixel_size_um: float


class _Image(NamedTuple):
    draw: Draw
    classes: tuple[str, ...]
    skipped: int
    architecture: NDArray[np.float32] | None


def load_cohort(
    source: Path | Manifest,
    *,
    nuclei: bool = False,
    window_px: int | None = None,
    seed: int = 0,
    backbone: Backbone | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **defaults: Any,
) -> Cohort:
    """`defaults` are options of `open_cube`, for the rows of a manifest that give none.

    With a `backbone`, the samples also describe the architecture around them.
    """
    data = source if isinstance(source, Manifest) else read_cohort(source)
    path = data.path
    if isinstance(data, Manifest):
        window_px = window_px or (NUCLEI_WINDOW_PX if nuclei else WINDOW_PX)
        cohort = _from_images(data, nuclei, window_px, seed, backbone, progress, defaults)
    elif nuclei or window_px or backbone:
        raise ValueError(
            f"{path} is a table of spectra, so it has no nuclei, neighbours or architecture."
        )
    else:
        cohort = _from_table(data)
    if not 2 <= len(classes := cohort.samples.classes) <= 32:
        found = ", ".join(map(repr, classes[:5]))
        raise ValueError(f"{path} needs 2 to 32 classes, but has {len(classes)}: {found}.")
    if len(cohort.patients) > 1:
        cohort.require_unseen_patients()
    return cohort


def _from_table(table: Table) -> Cohort:
    classes, label = np.unique(table.labels, return_inverse=True)
    patients, patient = np.unique(table.patients, return_inverse=True)
    spectra, each = table.spectra, np.arange(len(label))
    # A few rounded numbers match by chance, so then only whole patients are compared.
    few = len(table.positions) <= FEW_BANDS
    groups = [each[patient == who] for who in range(len(patients))] if few else each[:, None]
    seen = (
        (frozenset(map(bytes, spectra[at])), table.rows[at[0]], patient[at[0]]) for at in groups
    )
    _refuse_copies(table.path, "set of spectra" if few else "spectrum", seen)
    samples = Samples(
        tuple(classes.tolist()), table.positions, None, spectra, spectra, label, patient, each, each
    )
    return Cohort(table.path, samples, patients.tolist(), np.array(table.rows), table.unit)


def _from_images(
    manifest: Manifest,
    nuclei: bool,
    window_px: int,
    seed: int,
    backbone: Backbone | None,
    progress: Callable[[int, int], None],
    defaults: dict[str, Any],
) -> Cohort:
    # Sorted, so that the order of the rows changes nothing.
    entries = sorted(manifest.entries, key=lambda entry: (entry.patient, entry.path))
    cubes = [_in_row(manifest.path, entry, _open, defaults) for entry in entries]
    _refuse_mixture(manifest.path, entries, cubes)
    rescaled = bool(backbone and cubes[0].rgb)
    grid_nm, pixel_size_um = _common_optics(manifest.path, entries, cubes, rescaled)
    pooling = Pooling.on(grid_nm, window_px, nuclei)
    per_class = int(np.clip(SAMPLES // (4 if backbone else 1) // len(entries), *SAMPLES_PER_CLASS))
    plan = _Plan(defaults, pooling, per_class, backbone, pixel_size_um or ASSUMED_UM)
    tasks = (
        delayed(_in_row)(manifest.path, entry, _sample, plan, seed + i)
        for i, entry in enumerate(entries)
    )
    images: list[_Image] = []
    shared = "sharedmem" if backbone else None  # it is loaded in this process
    for image in Parallel(return_as="generator", prefer="threads", require=shared)(tasks):
        images.append(image)
        progress(len(images), len(entries))
    seen = (
        (image.draw.fingerprint, e.row, e.patient) for image, e in zip(images, entries, strict=True)
    )
    _refuse_copies(manifest.path, "image", seen)

    names = np.concatenate([np.array(image.classes)[image.draw.label] for image in images])
    classes, label = np.unique(names, return_inverse=True)
    for lost in {name for image in images for name in image.classes} - set(classes):
        rows = [e.row for image, e in zip(images, entries, strict=True) if lost in image.classes]
        raise ValueError(f"{manifest.path}, {name_rows(rows)}: class {lost!r} covers no tissue.")
    patients, owner = np.unique([entry.patient for entry in entries], return_inverse=True)
    index = np.repeat(np.arange(len(images)), [len(image.draw.label) for image in images])
    spectra, pixels, _, patch = (
        np.concatenate([image.draw[i] for image in images]) for i in range(4)
    )
    patch = np.unique(patch * len(images) + index, return_inverse=True)[1]
    return Cohort(
        manifest.path,
        Samples(
            tuple(classes.tolist()),
            grid_nm,
            pooling,
            spectra,
            pixels,
            label,
            owner[index],
            index,
            patch,
            cubes[0].rgb,
            np.concatenate([image.architecture for image in images]) if backbone else None,
        ),
        patients.tolist(),
        np.array([entry.row for entry in entries]),
        "nm",
        simulated=cubes[0].simulated,
        backbone=backbone,
        pixel_size_um=pixel_size_um,
        skipped_objects=sum(image.skipped for image in images),
    )


def _in_row(manifest: Path, entry: Entry, task: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return task(entry, *arguments)
    except BAD_INPUT as error:
        raise ValueError(f"{manifest}, row {entry.row}: {explain(error)}") from None


def _open(entry: Entry, defaults: dict[str, Any]) -> Cube:
    own = {name: getattr(entry, name) for name in ("values", "white", "dark", "pixel_size_um")}
    return open_cube(entry.path, **defaults | {k: v for k, v in own.items() if v is not None})


def _sample(entry: Entry, plan: _Plan, seed: int) -> _Image:
    cube, pooling = _open(entry, plan.defaults), plan.pooling
    regions = read_annotations(entry.annotations, cube.shape[1:]) if entry.annotations else None
    drawn = draw(cube, regions.labels if regions else lambda rows: 0, pooling, plan.per_class, seed)
    if not len(drawn.label):
        sought = "tissue" if pooling.nuclei_band is None else "nuclear stain"
        raise ValueError(
            f"{entry.path} shows too little {sought} where it is labelled for a window of "
            f"{pooling.window_px} pixels. Leave it out, or lower --window-px."
        )
    size_um = cube.pixel_size_um or plan.pixel_size_um
    views = view(cube, drawn.at, size_um, plan.backbone, seed) if plan.backbone else None
    if regions:
        return _Image(drawn, regions.classes, regions.skipped, views)
    return _Image(drawn, (str(entry.label),), 0, views)


def _refuse_mixture(path: Path, entries: Sequence[Entry], cubes: Sequence[Cube]) -> None:
    """A classifier could tell such images apart by their kind, whatever their tissue."""
    for kinds in (
        ["simulated" if cube.simulated else "real" for cube in cubes],
        ["photographs" if cube.rgb else "spectral cubes" for cube in cubes],
    ):
        usual = mode(kinds)
        if odd := {e.row: kind for e, kind in zip(entries, kinds, strict=True) if kind != usual}:
            raise ValueError(
                f"{path}, {name_rows(odd)}: these are {mode(odd.values())}, and the others are "
                f"{usual}. Give each kind a manifest of its own."
            )


def _common_optics(
    path: Path, entries: Sequence[Entry], cubes: Sequence[Cube], rescaled: bool
) -> tuple[NDArray[np.float64], float | None]:
    grids = [cube.wavelengths_nm for cube in cubes]
    usual = np.array(mode(map(tuple, grids)))
    odd = [
        entry.row
        for entry, grid in zip(entries, grids, strict=True)
        if grid.shape != usual.shape or np.abs(grid - usual).max() > SAME_BAND_NM
    ]
    if odd:
        raise ValueError(
            f"{path}, {name_rows(odd)}: the wavelengths differ from the other cubes' {len(usual)} "
            "bands. Resample with `bandwise convert --to-wavelengths`."
        )
    sizes = {e.row: c.pixel_size_um for e, c in zip(entries, cubes, strict=True) if c.pixel_size_um}
    size_um = sorted(sizes.values())[len(sizes) // 2] if sizes else None
    if (
        size_um
        and not rescaled
        and (odd := [r for r, um in sizes.items() if abs(um / size_um - 1) > PIXEL_SIZE_TOLERANCE])
    ):
        raise ValueError(
            f"{path}, {name_rows(odd)}: the pixels are not the others' {size_um:g} um."
        )
    return usual, size_um


def _refuse_copies(path: Path, thing: str, seen: Iterable[tuple[Hashable, int, Hashable]]) -> None:
    """The same content under two patients would put one patient on both sides of a test."""
    owners = defaultdict[Hashable, dict[Hashable, int]](dict)
    for content, row, patient in seen:
        owners[content].setdefault(patient, row)
        if len(owners[content]) > 1:
            rows = name_rows(owners[content].values())
            raise ValueError(f"{path}, {rows}: the same {thing} is listed under two patients.")
