"""What a model says about itself."""

from datetime import UTC, datetime
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

Spectral = Literal["best-basis", "random", "pca", "full", "rgb"]
Architectural = Literal["morphology", "both"]
Family = Literal[Spectral, Architectural]
Measure = Literal["fisher", "j-divergence", "hellinger", "euclidean"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Recipe(Record):
    """Every choice that a user makes in training. All else is fitted."""

    features: Family = "best-basis"
    n_features: int = Field(16, ge=1, le=1024)
    measure: Measure = "fisher"
    classifier: Literal["logistic", "network"] = "logistic"
    max_bands: int | None = Field(None, ge=1)
    vary_stains: bool = False
    seed: int = Field(0, ge=0, lt=2**32)

    @property
    def reads_architecture(self) -> bool:
        return self.features in get_args(Architectural)


class Estimate(Record):
    """A figure with its 95% interval over patients."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


def beats_chance(balanced_accuracy: Estimate, classes: int) -> bool:
    return balanced_accuracy.low > 1 / classes


class Card(Record):
    classes: tuple[str, ...] = Field(min_length=2, max_length=127)
    recipe: Recipe
    trained_on: str
    """The name of the manifest or table."""
    patients: int
    images: int
    simulated: bool
    rgb: bool = False
    """Trained on colour photographs, whose broad channels are not bands of a spectrum."""
    pixel_size_um: float | None
    strong: Estimate | None
    """Balanced accuracy on unseen patients; none if there was only one patient."""
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def beats_chance(self) -> bool:
        return self.strong is not None and beats_chance(self.strong, len(self.classes))

    @property
    def verdict(self) -> str:
        """One sentence, shown wherever the model is used."""
        if self.strong is None:
            kind = "simulated patient" if self.simulated else "patient"
            return f"Unvalidated: trained on one {kind}, so its accuracy on others is unknown."
        kind = "Simulated balanced" if self.simulated else "Balanced"
        figure = f"{kind} accuracy {self.strong} on {self.patients} unseen patients."
        return figure if self.beats_chance else f"Cannot be told from chance. {figure}"
