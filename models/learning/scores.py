"""Figures for held-out predictions. Patients weigh equally, and intervals resample patients."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from bandwise.models.card import Estimate, Record
from bandwise.models.learning.samples import Indices, Samples
from bandwise.models.learning.validation import HeldOut

Floats = NDArray[np.float64]
Level = Literal["pixel", "image", "patient"]

RESAMPLES = 2000
TAIL = 0.025


class Scores(Record):
    balanced_accuracy: Estimate
    sensitivity: Estimate
    specificity: Estimate
    auc: Estimate


class Cases(NamedTuple):
    """The things that are scored: pixels, or all of one class in one image or patient."""

    probability: Floats
    label: Indices
    patient: Indices

    def per_patient(self, values: NDArray[Any], among: NDArray[Any], patients: int) -> Floats:
        """Each patient's mean of the `values` that are `among`; NaN if there are none."""
        count = np.bincount(self.patient[among], minlength=patients)
        total = np.bincount(self.patient[among], values[among], patients)
        return total / np.where(count, count, np.nan)

    def calls(self) -> Floats:
        """Cases x classes: 1 for the likeliest class. Classes that tie share it."""
        likeliest = self.probability == self.probability.max(axis=1, keepdims=True)
        return np.asarray(likeliest / likeliest.sum(axis=1, keepdims=True))

    def recall(self, patients: int) -> Floats:
        """Patients x classes."""
        right = self.calls()[np.arange(len(self.label)), self.label]
        classes = range(self.probability.shape[1])
        return np.column_stack(
            [self.per_patient(right, self.label == c, patients) for c in classes]
        )


def cases(samples: Samples, held_out: HeldOut, repeat: int, level: Level) -> Cases:
    """Those with a class. A class of which nothing was familiar is scored as a toss-up."""
    classes, kept = len(samples.classes), held_out.classified[repeat]
    lost = ~np.isin(samples.label, samples.label[kept])
    probability = np.where(lost[:, None], 1 / classes, held_out.probability[repeat])[kept | lost]
    label, patient = samples.label[kept | lost], samples.patient[kept | lost]
    if level == "pixel":
        return Cases(probability, label, patient)
    unit = samples.image[kept | lost] if level == "image" else patient
    _, first, case = np.unique(unit * classes + label, return_index=True, return_inverse=True)
    total = np.column_stack([np.bincount(case, column) for column in probability.T])
    return Cases(total / np.bincount(case)[:, None], label[first], patient[first])


def score(samples: Samples, held_out: HeldOut, level: Level, positive: int = 0) -> Scores:
    """Sensitivity, specificity and AUC set class `positive` against all the others."""
    patients, repeats = samples.patient.max() + 1, len(held_out.probability)
    rng = np.random.default_rng(0)
    figures = []
    for repeat in range(repeats):
        times = rng.multinomial(patients, np.full(patients, 1 / patients), RESAMPLES // repeats)
        times[0] = 1  # the cohort as it is
        figures.append(_figures(cases(samples, held_out, repeat, level), times, positive))
    actual, resampled = np.mean(figures, axis=0)[:, 0], np.concatenate(figures, axis=1)

    sick = samples.label == positive
    balanced = min(patients, len(samples.classes) * samples.groups_per_class(samples.patient).min())
    sizes = balanced, len(set(samples.patient[sick])), len(set(samples.patient[~sick])), balanced
    estimates = map(_estimate, actual, resampled, sizes)
    return Scores(**dict(zip(Scores.model_fields, estimates, strict=True)))


def _figures(cases: Cases, times: NDArray[Any], positive: int) -> Floats:
    """The four figures (4 x cohorts), for cohorts that hold each patient so many `times`."""
    patients, sick = times.shape[1], cases.label == positive
    cleared = 1 - cases.calls()[:, positive]
    rates = np.column_stack([cases.recall(patients), cases.per_patient(cleared, ~sick, patients)])
    wins = _wins(cases, positive, patients)
    with np.errstate(invalid="ignore"):  # a resampled cohort may lack a class
        *recall, specificity = (times @ np.nan_to_num(rates) / (times @ ~np.isnan(rates))).T
        pairs = (times @ ~np.isnan(rates[:, positive])) * (times @ ~np.isnan(rates[:, -1]))
        auc = (times @ wins * times).sum(axis=1) / pairs
    return np.array([np.mean(recall, axis=0), recall[positive], specificity, auc])


def _wins(cases: Cases, positive: int, patients: int) -> Floats:
    """How often a positive case of each patient (rows) outranks a negative case of each."""
    sick, value = cases.label == positive, cases.probability[:, positive]
    order = np.argsort(value)  # searching for sorted values is several times faster
    cases = Cases(cases.probability[order], cases.label[order], cases.patient[order])
    sick, value = sick[order], value[order]
    wins = np.zeros((patients, patients))
    for other in np.unique(cases.patient[~sick]):
        negative = value[~sick & (cases.patient == other)]
        beaten = negative.searchsorted(value, "left") + negative.searchsorted(value, "right")
        wins[:, other] = cases.per_patient(beaten / (2 * len(negative)), sick, patients)
    return np.nan_to_num(wins)


def _estimate(value: float, resampled: Floats, patients: int) -> Estimate:
    """A percentile interval, widened twice for small cohorts.

    Its percentiles are expanded as Student's t expands the normal. And since resampling cannot
    show a kind of patient that the cohort happened to miss, it leaves room for as large a share
    of them as could have been missed.
    """
    freedom = max(patients - 1, 1)
    tail = stats.norm.cdf(stats.t.ppf(TAIL, freedom) * np.sqrt(patients / freedom))
    low, high = np.nanquantile(resampled, [tail, 1 - tail])
    seen = TAIL ** (1 / patients)
    return Estimate(value=value, low=min(low, value * seen), high=max(high, 1 - (1 - value) * seen))


def unclassified_share(samples: Samples, held_out: HeldOut) -> float:
    return float(np.mean(~held_out.classified @ samples.weights()))


def patient_recall(samples: Samples, held_out: HeldOut) -> Floats:
    """Patients x classes: the share called rightly, or NaN where a patient lacks the class."""
    each = Cases(held_out.probability.mean(axis=0), samples.label, samples.patient)
    return each.recall(samples.patient.max() + 1)


def reliability(samples: Samples, held_out: HeldOut, positive: int) -> tuple[Floats, Floats]:
    """In each tenth of the range: the mean stated probability, and the share that it was."""
    repeat, sample = np.nonzero(held_out.classified)
    stated, weight = held_out.probability[repeat, sample, positive], samples.weights()[sample]
    tenth, sick = np.minimum(stated * 10, 9).astype(int), samples.label[sample] == positive
    total, said, found = (np.bincount(tenth, weight * value) for value in (1, stated, sick))
    enough = total > 0.005 * total.sum()
    return said[enough] / total[enough], found[enough] / total[enough]
