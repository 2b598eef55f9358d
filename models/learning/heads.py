"""The scikit-learn classifiers on top of the features, tuned and calibrated on held-out data."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from bandwise.models.card import Recipe
from bandwise.models.classifier import Classifier
from bandwise.models.learning.samples import Indices, Samples

Floats = NDArray[np.float64]

PENALTIES = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # L2, against the mean log loss
HIDDEN_UNITS = 12
DOUBT = 0.002  # in every label, so that a perfect score does not calibrate to certainty


class Head:
    """One set of samples in its features, ready to be fitted under ever weaker penalties."""

    def __init__(self, samples: Samples, bands: list[int], weights: Floats, recipe: Recipe) -> None:
        self._bands, self._weights = np.array(bands), weights
        self._label, self._weight = samples.label, samples.weights()
        features = samples.spectra @ weights.T
        self._centre = self._weight @ features
        spread = np.sqrt(self._weight @ (features - self._centre) ** 2)
        self._scale = np.maximum(spread, 1e-6 * spread.max()) if spread.any() else spread + 1
        self._features = (features - self._centre) / self._scale
        self._estimator: Any
        if recipe.classifier == "network":
            self._estimator = MLPClassifier(
                HIDDEN_UNITS, solver="lbfgs", max_iter=100, random_state=recipe.seed
            )
        else:
            solver = "newton-cholesky" if len(weights) <= 128 else "lbfgs"
            self._estimator = LogisticRegression(solver=solver, tol=1e-6, warm_start=True)

    def fit(self, penalty: float) -> Classifier:
        """A classifier that knows no bounds to what is familiar yet."""
        estimator = self._estimator
        linear = isinstance(estimator, LogisticRegression)
        estimator.set_params(**({"C": 1 / penalty} if linear else {"alpha": penalty / 10}))
        # A fit that stops short is judged like any other: on the held-out patients.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(self._features, self._label, sample_weight=self._weight)
        if linear:
            layers = [np.column_stack([estimator.coef_, estimator.intercept_])]
        else:
            pairs = zip(estimator.coefs_, estimator.intercepts_, strict=True)
            layers = [np.column_stack([slopes.T, bias]) for slopes, bias in pairs]

        layers[0][:, :-1] /= self._scale
        layers[0][:, -1] -= layers[0][:, :-1] @ self._centre
        last = layers[-1]
        layers[-1] = last if len(last) == 1 else last[1:] - last[0]
        first, second, *_ = *layers, np.empty((0, 1))
        return Classifier(self._bands, self._weights, first, second, np.empty((0, 1)), 0.0)


def fit_tuned(
    samples: Samples, fold: Indices, head: Callable[[Samples], Head]
) -> tuple[Classifier, Floats]:
    """Weaken the penalty while that helps on held-out folds, and calibrate on those folds.

    Gives the classifier, and the logits that each sample got while it was held out.
    """
    held_out = [fold == i for i in np.unique(fold)]
    heads = [head(samples[~mask]) for mask in held_out]
    logits, targets = np.empty((len(samples), len(samples.classes))), _targets(samples)
    tried: list[tuple[float, float, float]] = []
    for penalty in PENALTIES:
        for mask, fold_head in zip(held_out, heads, strict=True):
            logits[mask] = fold_head.fit(penalty).logits(samples.spectra[mask])
        loss, sharpness = _calibrate(logits, targets)
        tried.append((loss, penalty, sharpness))
        if tried[-1] == min(tried):
            best = sharpness * logits
        if len(tried) - tried.index(min(tried)) > 2:
            break
    _, penalty, sharpness = min(tried)
    return head(samples).fit(penalty).scaled(sharpness), best


def blend(logits: list[Floats], samples: Samples) -> list[float]:
    """The factor on each classifier's held-out logits that gives their sum the least log loss."""
    stacked, targets = np.ascontiguousarray(np.transpose(logits, (2, 1, 0))), _targets(samples)
    start, bounds = [1 / len(logits)] * len(logits), [(0, 1)] * len(logits)
    found = minimize(lambda factors: _loss(stacked @ factors, targets), start, bounds=bounds)
    return [float(factor) for factor in found.x]


def _calibrate(logits: Floats, targets: Floats) -> tuple[float, float]:
    """Temperature scaling: the least log loss, and the factor on the logits that gives it."""
    by_class = np.ascontiguousarray(logits.T)
    found = minimize_scalar(
        lambda x: _loss(by_class * np.exp(x), targets), bounds=(-7, 4), options={"xatol": 0.01}
    )
    return float(found.fun), float(np.exp(found.x))


def _targets(samples: Samples) -> Floats:
    """Classes x samples."""
    classes = len(samples.classes)
    return (np.eye(classes)[:, samples.label] * (1 - DOUBT) + DOUBT / classes) * samples.weights()


def _loss(by_class: Floats, targets: Floats) -> float:
    return float(-np.vdot(targets, log_softmax(by_class, axis=0)))
