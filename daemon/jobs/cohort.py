"""From a manifest or a table to labelled samples."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import delayed
from numpy.typing import NDArray

from bandwise.daemon.jobs import screening
from bandwise.daemon.jobs.sampling import Sampled, Sampler, open_entry
from bandwise.daemon.jobs.threads import in_threads
from bandwise.drivers.cohorts.manifest import Manifest
from bandwise.drivers.cohorts.reading import read_cohort
from bandwise.drivers.cohorts.rows import RowsError
from bandwise.drivers.cohorts.table import Table
from bandwise.models.architecture.backbone import Backbone
from bandwise.models.architecture.model import ASSUMED_UM
from bandwise.models.architecture.patches import usual_tile
from bandwise.models.learning.samples import Samples
from bandwise.models.tissue import Pooling

SAMPLES = 40_000  # of each class, shared among the images
SAMPLES_PER_CLASS = (50, 4000)  # of one image
WINDOW_PX = 15
NUCLEI_WINDOW_PX = 31
FEW_BANDS = 4
MOST_CLASSES = 32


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
            problem = (
                f"class {samples.classes[label]!r} has only one patient, so it cannot be tested "
                "on another. Add a patient, or leave it out."
            )
            raise RowsError(self.path, rows.tolist(), problem)


@dataclass(eq=False)
class ClassCountError(ValueError):
    path: Path
    classes: tuple[str, ...]

    def __str__(self) -> str:
        found = ", ".join(map(repr, self.classes[:5]))
        return (
            f"{self.path} needs 2 to {MOST_CLASSES} classes, but has {len(self.classes)}: {found}."
        )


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
    if not 2 <= len(cohort.samples.classes) <= MOST_CLASSES:
        raise ClassCountError(path, cohort.samples.classes)
    if len(cohort.patients) > 1:
        cohort.require_unseen_patients()
    return cohort


def _from_table(table: Table) -> Cohort:
    classes, label = np.unique(table.labels, return_inverse=True)
    patients, patient = np.unique(table.patients, return_inverse=True)
    spectra = table.spectra
    each = np.arange(len(label))
    # A few rounded numbers match by chance, so then only whole patients are compared.
    few = len(table.positions) <= FEW_BANDS
    groups = [each[patient == who] for who in range(len(patients))] if few else each[:, None]
    seen = (
        (frozenset(map(bytes, spectra[at])), table.rows[at[0]], patient[at[0]]) for at in groups
    )
    screening.refuse_copies(table.path, "set of spectra" if few else "spectrum", seen)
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
    path = manifest.path
    cubes = {entry.row: open_entry(path, entry, defaults) for entry in entries}
    screening.refuse_mixture(path, cubes)
    first = cubes[entries[0].row]
    grid_nm = screening.common_grid_nm(path, cubes)
    size_um = screening.common_pixel_size_um(path, cubes, rescaled=bool(backbone and first.rgb))

    pooling = Pooling.on(grid_nm, window_px, nuclei)
    per_class = int(np.clip(SAMPLES // (4 if backbone else 1) // len(entries), *SAMPLES_PER_CLASS))
    sampler = Sampler(path, defaults, pooling, per_class, backbone, size_um or ASSUMED_UM)
    tasks = (delayed(sampler.sample)(entry, seed + i) for i, entry in enumerate(entries))
    images: list[Sampled] = []
    for image in in_threads(tasks, here=bool(backbone)):  # it is loaded in this process
        images.append(image)
        progress(len(images), len(entries))
    seen = ((image.draw.fingerprint, image.entry.row, image.entry.patient) for image in images)
    screening.refuse_copies(path, "image", seen)

    classes, label = _labels(path, images)
    patients, owner = np.unique([entry.patient for entry in entries], return_inverse=True)
    index = np.repeat(np.arange(len(images)), [len(image.draw.label) for image in images])
    patch = np.concatenate([image.draw.patch for image in images])
    views = [image.view for image in images if image.view]
    samples = Samples(
        classes=classes,
        wavelengths_nm=grid_nm,
        pooling=pooling,
        spectra=np.concatenate([image.draw.spectra for image in images]),
        pixels=np.concatenate([image.draw.pixels for image in images]),
        label=label,
        patient=owner[index],
        image=index,
        patch=np.unique(patch * len(images) + index, return_inverse=True)[1],
        rgb=first.rgb,
        architecture=np.concatenate([view.features for view in views]) if views else None,
        tile=usual_tile([view.grid for view in views]) if views else None,
    )
    return Cohort(
        path=path,
        samples=samples,
        patients=patients.tolist(),
        rows=np.array(list(cubes)),
        unit="nm",
        simulated=first.simulated,
        pixel_size_um=size_um,
        skipped_objects=sum(image.skipped_objects for image in images),
        backbone=backbone,
    )


def _labels(path: Path, images: list[Sampled]) -> tuple[tuple[str, ...], NDArray[np.intp]]:
    """The classes of all the images, and each sample's index into them."""
    names = np.concatenate([np.array(image.classes)[image.draw.label] for image in images])
    classes, label = np.unique(names, return_inverse=True)
    for lost in {name for image in images for name in image.classes} - set(classes):
        rows = [image.entry.row for image in images if lost in image.classes]
        raise RowsError(path, rows, f"class {lost!r} covers no tissue.")
    return tuple(classes.tolist()), label
