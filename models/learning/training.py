"""Validate, then fit on everything."""

from bandwise.models.card import Card, Recipe
from bandwise.models.learning.fitting import fit
from bandwise.models.learning.samples import Samples
from bandwise.models.learning.scores import score
from bandwise.models.learning.validation import Progress, Trial, cross_validate
from bandwise.models.model import Model


def train(
    samples: Samples,
    recipe: Recipe,
    *,
    trained_on: str,
    simulated: bool,
    pixel_size_um: float | None,
    rgb: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Each class needs two patients. A single patient gives an unvalidated model."""
    patients, strong = len(set(samples.patient.tolist())), None
    if patients > 1:
        (held_out,) = cross_validate(samples, [Trial(recipe)], progress)
        strong = score(samples, held_out, "pixel").balanced_accuracy
    card = Card(
        classes=samples.classes,
        recipe=recipe,
        trained_on=trained_on,
        patients=patients,
        images=len(set(samples.image.tolist())),
        simulated=simulated,
        rgb=rgb,
        pixel_size_um=pixel_size_um,
        strong=strong,
    )
    stages = fit(samples, recipe, provisional=True)
    return Model(card, samples.wavelengths_nm, samples.class_means(), samples.pooling, stages)
