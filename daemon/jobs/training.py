"""`bandwise train`."""

from pathlib import Path
from typing import get_args

from bandwise.daemon.jobs.cohort import Cohort
from bandwise.models.card import Family, Recipe, Spectral
from bandwise.models.learning.training import train
from bandwise.models.learning.validation import Progress
from bandwise.models.model import Model
from bandwise.models.storage import save_model
from bandwise.models.tissue import picture_bands


def families_for(cohort: Cohort) -> list[Family]:
    """The spectral families that suit it."""
    grid = cohort.samples.wavelengths_nm
    has_colour = cohort.unit == "nm" and grid[0] <= 500 and grid[-1] >= 580
    return [family for family in get_args(Spectral) if has_colour or family != "rgb"]


def check_recipe(cohort: Cohort, recipe: Recipe) -> None:
    if recipe.features == "morphology":
        needed = len(picture_bands(cohort.samples.wavelengths_nm, str(cohort.path)))
        if recipe.max_bands and recipe.max_bands < needed:
            raise ValueError(f"Colour takes {needed} bands, not {recipe.max_bands}.")
        if cohort.samples.pooling and cohort.samples.pooling.nuclei_band is not None:
            raise ValueError("Architecture is more than nuclei. Leave out --nuclei.")
    elif recipe.features == "both" and cohort.samples.rgb:
        raise ValueError(
            f"{cohort.path} lists photographs, which have no spectrum. Use morphology."
        )
    elif recipe.features == "rgb" and "rgb" not in families_for(cohort):
        raise ValueError(
            f"RGB features need wavelengths from blue to red, and {cohort.path} has none. "
            "If a table's bands are in nanometres, head them like `550 nm`."
        )
    if recipe.vary_stains and not cohort.samples.pooling:
        raise ValueError(f"{cohort.path} is a table of spectra. Leave out --vary-stains.")


def train_cohort(cohort: Cohort, recipe: Recipe, path: Path, progress: Progress | None) -> Model:
    check_recipe(cohort, recipe)
    model = train(
        cohort.samples,
        recipe,
        trained_on=cohort.path.name,
        simulated=cohort.simulated,
        backbone=cohort.backbone,
        pixel_size_um=cohort.pixel_size_um,
        progress=progress,
    )
    save_model(model, path)
    return model
