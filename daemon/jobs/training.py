"""`bandwise train`."""

from pathlib import Path
from typing import get_args

from bandwise.daemon.jobs.cohort import Cohort
from bandwise.models.card import Family, Recipe
from bandwise.models.learning.training import train
from bandwise.models.learning.validation import Progress
from bandwise.models.model import Model
from bandwise.models.storage import save_model


def families_for(cohort: Cohort) -> list[Family]:
    grid = cohort.samples.wavelengths_nm
    has_colour = cohort.unit == "nm" and grid[0] <= 500 and grid[-1] >= 580
    return [family for family in get_args(Family) if has_colour or family != "rgb"]


def check_recipe(cohort: Cohort, recipe: Recipe) -> None:
    if recipe.features not in families_for(cohort):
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
        rgb=cohort.rgb,
        pixel_size_um=cohort.pixel_size_um,
        progress=progress,
    )
    save_model(model, path)
    return model
