"""One self-contained page. The template escapes every name that a user typed."""

from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import StrictUndefined, Template

from bandwise.daemon.jobs.evaluation import Evaluation
from bandwise.daemon.report import plots
from bandwise.models.learning.fitting import fit
from bandwise.models.learning.scores import patient_recall

WORST = 8


def write_report(evaluation: Evaluation, path: Path) -> None:
    cohort, first = evaluation.cohort, evaluation.families[0]
    (classifier,) = fit(cohort.samples, first.recipe)
    drawings = {
        draw.__name__: partial(draw, evaluation)
        for draw in (plots.roc, plots.calibration, plots.exposures, plots.spectra)
    } | {"atoms": partial(plots.atoms, evaluation, classifier)}

    recall = patient_recall(cohort.samples, first.strong.held_out)
    ranked = sorted(zip(*np.nonzero(~np.isnan(recall)), strict=True), key=lambda at: recall[at])
    worst = [
        (cohort.patients[p], cohort.samples.classes[c], recall[p, c]) for p, c in ranked[:WORST]
    ]

    source = files("bandwise.daemon.report").joinpath("report.html").read_text("utf-8")
    page = Template(source, autoescape=True, undefined=StrictUndefined).render(
        evaluation=evaluation,
        cohort=cohort,
        first=first,
        worst=worst,
        plots={name: plots.render(draw) for name, draw in drawings.items()},
    )
    path.write_text(page, "utf-8")
