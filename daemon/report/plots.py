"""The report's plots, each as a data address that a page can hold."""

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from bandwise.daemon.jobs.evaluation import Evaluation
from bandwise.drivers.exports.palette import class_colours
from bandwise.models.classifier import Classifier
from bandwise.models.learning.scores import reliability

LINES = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]
STYLE: Any = {
    "text.parse_math": False,  # a class may have a dollar sign in its name
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=LINES),
    "legend.frameon": False,
    "font.size": 9,
}
GUIDE: dict[str, Any] = {"color": "#999", "linestyle": ":", "linewidth": 1}


def render(draw: Callable[[Axes], None]) -> str:
    with matplotlib.rc_context(STYLE):
        figure = Figure((5, 3.6), layout="constrained")
        draw(figure.subplots())
        figure.savefig(svg := io.BytesIO(), format="svg")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def roc(evaluation: Evaluation, axes: Axes) -> None:
    samples = evaluation.cohort.samples
    for family in evaluation.families:
        held_out = family.strong.held_out
        repeat, sample = np.nonzero(held_out.classified)
        chance = held_out.probability[repeat, sample, evaluation.positive]
        sick = samples.label[sample] == evaluation.positive
        weight = samples.weights()[sample]
        both = sick.any() and not sick.all()  # all of one side may have been unfamiliar
        false, true = roc_curve(sick, chance, sample_weight=weight)[:2] if both else ([], [])
        axes.plot(false, true, label=family.recipe.features)
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlabel="1 - specificity", ylabel="sensitivity")
    axes.legend(loc="lower right")


def calibration(evaluation: Evaluation, axes: Axes) -> None:
    for family in evaluation.families:
        points = reliability(evaluation.cohort.samples, family.strong.held_out, evaluation.positive)
        axes.plot(*points, "o-", markersize=4, label=family.recipe.features)
    axes.plot([0, 1], [0, 1], **GUIDE)
    name = evaluation.cohort.samples.classes[evaluation.positive]
    axes.set(xlabel=f"stated probability of {name}", ylabel="share that it was")
    axes.legend(loc="upper left")


def exposures(evaluation: Evaluation, axes: Axes) -> None:
    for family in evaluation.families:
        counts = list(family.curve)
        scores = [point.headline.balanced_accuracy for point in family.curve.values()]
        axes.plot(
            counts, [s.value for s in scores], "o-", markersize=4, label=family.recipe.features
        )
        if family is evaluation.families[0]:
            low, high = [s.low for s in scores], [s.high for s in scores]
            axes.fill_between(counts, low, high, color=LINES[0], alpha=0.12, linewidth=0)
    ticks = sorted({count for family in evaluation.families for count in family.curve})
    axes.set_xscale("log")
    axes.set_xticks(ticks, map(str, ticks))
    axes.axhline(1 / len(evaluation.cohort.samples.classes), **GUIDE)
    axes.minorticks_off()
    axes.set(xlabel="exposures", ylabel="strong balanced accuracy")
    axes.legend(loc="lower right")


def spectra(evaluation: Evaluation, axes: Axes) -> None:
    samples = evaluation.cohort.samples
    lines = []
    colours = class_colours(samples.classes)
    for i, (mean, rgb) in enumerate(zip(samples.class_means(), colours, strict=True)):
        colour = "#{:02x}{:02x}{:02x}".format(*rgb)
        quartiles = np.quantile(samples.spectra[samples.label == i], [0.25, 0.75], axis=0)
        axes.fill_between(samples.wavelengths_nm, *quartiles, color=colour, alpha=0.15, linewidth=0)
        lines += axes.plot(samples.wavelengths_nm, mean, color=colour, linewidth=1.2)
    axes.set(xlabel=_axis(evaluation), ylabel="optical density" if samples.pooling else "value")
    axes.legend(lines, samples.classes)


def atoms(evaluation: Evaluation, classifier: Classifier, axes: Axes) -> None:
    grid = evaluation.cohort.samples.wavelengths_nm
    shown = classifier.weights[:16]
    for rank, atom in enumerate(shown, 1):
        used = np.flatnonzero(atom)
        height = 0.42 * atom[used] / np.abs(atom).max()
        axes.axhline(rank, color="#ddd", linewidth=0.6, zorder=0)
        colours = np.where(height > 0, LINES[0], LINES[1]).tolist()
        axes.vlines(
            grid[used], rank, rank - height, colours, linewidth=max(1, min(5, 200 / len(grid)))
        )
    margin = 0.03 * np.ptp(grid) + 1e-9
    axes.set(xlabel=_axis(evaluation), ylabel="feature", yticks=range(1, len(shown) + 1))
    axes.set(xlim=(grid[0] - margin, grid[-1] + margin), ylim=(len(shown) + 0.6, 0.4))


def _axis(evaluation: Evaluation) -> str:
    names = {"nm": "wavelength (nm)", "cm-1": "wavenumber (1/cm)"}
    return names.get(evaluation.cohort.unit or "", "band position")
