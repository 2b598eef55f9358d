"""Validate, then fit on everything."""

from bandwise.models.architecture.backbone import Backbone
from bandwise.models.architecture.model import ArchitectureModel
from bandwise.models.architecture.reader import Reader
from bandwise.models.card import Card, Recipe
from bandwise.models.learning.architecture import fit_architecture
from bandwise.models.learning.fitting import fit
from bandwise.models.learning.samples import Samples
from bandwise.models.learning.scores import score
from bandwise.models.learning.validation import Progress, Trial, cross_validate
from bandwise.models.model import Model
from bandwise.models.tissue import PICTURE_NM


def train(
    samples: Samples,
    recipe: Recipe,
    *,
    trained_on: str,
    simulated: bool,
    pixel_size_um: float | None,
    backbone: Backbone | None = None,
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
        rgb=samples.rgb,
        pixel_size_um=pixel_size_um,
        strong=strong,
    )
    return fit_model(samples, card, backbone)


def fit_model(samples: Samples, card: Card, backbone: Backbone | None) -> Model:
    recipe = card.recipe
    shared = card, samples.wavelengths_nm, samples.class_means(), samples.pooling
    if not recipe.reads_architecture:
        return Model(*shared, fit(samples, recipe, provisional=True))
    assert backbone
    assert samples.tile
    stage, head = fit_architecture(samples, recipe)
    reader = Reader(backbone.name, backbone.sha256, backbone.probe, samples.tile, head)
    model = ArchitectureModel(*shared, (stage,), reader)
    return model.on(sorted(PICTURE_NM)) if samples.rgb else model
