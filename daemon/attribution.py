"""What every map says of the model that made it."""

from collections.abc import Sequence

from bandwise.daemon.protocol import ModelSummary
from bandwise.models.model import Model


def summarise_model(
    model: Model, name: str, pixel_size_um: float | None, on_rig_nm: Sequence[float] = ()
) -> ModelSummary:
    """For images of this pixel size. `on_rig_nm` are the bands that a rig takes for it."""
    return ModelSummary(
        name=name,
        classes=model.classes,
        wavelengths_nm=list(on_rig_nm),
        simulated=model.card.simulated,
        verdict=f"{model.card.verdict} {model.caveat(pixel_size_um)}".strip(),
    )
