"""`bandwise evaluate`: strong and weak validation of each feature family."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high
from typing import Any, get_args

from bandwise.daemon.jobs.cohort import Cohort
from bandwise.daemon.jobs.training import check_recipe
from bandwise.drivers.cohorts.names import canonical
from bandwise.drivers.exports.palette import positive_class
from bandwise.models.card import Recipe, beats_chance
from bandwise.models.learning.scores import Level, Scores, score, unclassified_share
from bandwise.models.learning.validation import HeldOut, Progress, Trial, cross_validate

CURVE_BANDS = (2, 3, 4, 6, 8, 16)


@dataclass(frozen=True)
class Validation:
    held_out: HeldOut
    levels: dict[Level, Scores]
    unclassified_share: float

    @property
    def headline(self) -> Scores:
        return self.levels["pixel"]

    @property
    def exposures(self) -> int:
        return median_high(self.held_out.exposures)

    def facts(self) -> dict[str, Any]:
        accuracy = self.headline.balanced_accuracy
        return {name: estimate.value for name, estimate in self.headline} | {
            "interval": [accuracy.low, accuracy.high],
            "unclassified_share": self.unclassified_share,
            "levels": {level: scores.model_dump() for level, scores in self.levels.items()},
        }


@dataclass(frozen=True)
class Family:
    recipe: Recipe
    strong: Validation
    weak: Validation
    beats_chance: bool
    curve: dict[int, Validation]
    """Strong validation, by the number of exposures allowed."""

    def facts(self) -> dict[str, Any]:
        return {
            "features": self.recipe.features,
            "exposures": self.strong.exposures,
            "beats_chance": self.beats_chance,
            "strong": self.strong.facts(),
            "weak": self.weak.facts(),
            "curve": [
                {"exposures": n, "balanced_accuracy": v.headline.balanced_accuracy.value}
                for n, v in self.curve.items()
            ],
        }


@dataclass(frozen=True)
class Evaluation:
    cohort: Cohort
    positive: int
    families: list[Family]

    @property
    def level_names(self) -> dict[Level, str]:
        if self.cohort.samples.pooling:
            return {level: level for level in get_args(Level)}
        return {"pixel": "spectrum", "patient": "patient"}

    def facts(self) -> dict[str, Any]:
        """The first family's figures stand at the top."""
        classes = self.cohort.samples.classes
        return self.families[0].facts() | {
            "simulated": self.cohort.simulated,
            "patients": len(self.cohort.patients),
            "classes": classes,
            "positive": classes[self.positive],
            "skipped_objects": self.cohort.skipped_objects,
            "families": [family.facts() for family in self.families],
        }

    def text(self) -> str:
        cohort = self.cohort
        lines = [
            f"{len(cohort.patients)} {'simulated ' * cohort.simulated}patients; "
            f"positive class: {cohort.samples.classes[self.positive]}; 95% intervals"
        ]
        for family in self.families:
            strong = family.strong
            weak = family.weak.headline.balanced_accuracy.value
            headings = ("balanced accuracy", "sensitivity", "specificity", "AUC")
            table = [("", *headings)] + [
                (f"per {name}", *(str(estimate) for _, estimate in strong.levels[level]))
                for level, name in self.level_names.items()
            ]
            lines += [
                f"\n{family.recipe.features}, {strong.exposures} exposures, on unseen patients",
                *(
                    f"  {row[0]:<14}" + "".join(f"{cell:<21}" for cell in row[1:]).rstrip()
                    for row in table
                ),
                f"  Tissue left without a class: {strong.unclassified_share:.1%}",
                f"  Weak validation, which shares patients with training, would claim {weak:.2f}.",
                *([] if family.beats_chance else ["  This cannot be told from chance."]),
            ]
        return "\n".join(lines)


def evaluate(
    cohort: Cohort,
    recipes: Sequence[Recipe],
    positive: str | None = None,
    curves: bool = False,
    progress: Progress | None = None,
) -> Evaluation:
    samples = cohort.samples
    classes = cohort.samples.classes
    cohort.require_unseen_patients()
    if positive is not None and canonical(positive) not in classes:
        raise ValueError(f"--positive must be one of: {', '.join(classes)}.")
    index = positive_class(classes) if positive is None else classes.index(canonical(positive))

    bands = len(samples.wavelengths_nm)
    counts = [*(n for n in CURVE_BANDS if n < bands), bands] if curves else []
    # Architecture needs its colour bands whatever is allowed, so it has no curve.
    capped = [[] if recipe.reads_architecture else counts for recipe in recipes]
    trials = []
    for recipe, caps in zip(recipes, capped, strict=True):
        check_recipe(cohort, recipe)
        trials += [Trial(recipe), Trial(recipe, strong=False, repeats=1)]
        trials += [Trial(recipe.model_copy(update={"max_bands": n}), repeats=1) for n in caps]
    validations = (
        Validation(
            held_out,
            {level: score(samples, held_out, level, index) for level in get_args(Level)},
            unclassified_share(samples, held_out),
        )
        for held_out in cross_validate(samples, trials, progress)
    )
    families = []
    for recipe, caps in zip(recipes, capped, strict=True):
        strong = next(validations)
        weak = next(validations)
        curve = {n: next(validations) for n in caps} if caps else {strong.exposures: strong}
        better = beats_chance(strong.headline.balanced_accuracy, len(classes))
        families.append(Family(recipe, strong, weak, better, curve if curves else {}))
    return Evaluation(cohort, index, families)
