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
    cohort = evaluation.cohort
    first = evaluation.families[0]
    drawings = {
        draw.__name__: partial(draw, evaluation)
        for draw in (plots.roc, plots.calibration, plots.exposures, plots.spectra)
    }
    spectral = next(
        (f.recipe for f in evaluation.families if not f.recipe.reads_architecture), None
    )
    if spectral:
        drawings["atoms"] = partial(plots.atoms, evaluation, fit(cohort.samples, spectral)[0])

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
        spectral=spectral,
        plots={name: plots.render(draw) for name, draw in drawings.items()},
    )
    path.write_text(page, "utf-8")
