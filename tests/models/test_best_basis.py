from itertools import product

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import parametrize_with_checks

from bandwise.models import RGB, BestBasis, FullSpectrum, PrincipalComponents, RandomProjections
from bandwise.models.measures import MEASURES


def spectra(bands, seed=0, classes=2):
    rng = np.random.default_rng(seed)
    label = np.arange(60) % classes
    shapes = rng.normal(size=(classes, bands)).cumsum(axis=1)
    return shapes[label] + rng.normal(size=(60, bands)).cumsum(axis=1), label


def all_bases(path, depth):
    """Every way to cover the packet tree with nodes: 26 for 8 bands, and 677 for 16."""
    yield [path]
    if len(path) < depth:
        for low, high in product(all_bases(path + "a", depth), all_bases(path + "d", depth)):
            yield low + high


def node_gain(coefficients, X, label, measure):
    """The measures as their textbooks write them, one pair of classes at a time."""
    total = 0
    for a, b in product(np.unique(label), repeat=2):
        one, other = coefficients[label == a], coefficients[label == b]
        p = (one**2).sum(0) / (X[label == a] ** 2).sum()
        q = (other**2).sum(0) / (X[label == b] ** 2).sum()
        total += {
            "fisher": (one.mean(0) - other.mean(0)) ** 2 / (one.var(0) + other.var(0)),
            "j-divergence": p * np.log(p / q) + q * np.log(q / p),
            "hellinger": (p**0.5 - q**0.5) ** 2,
            "euclidean": (p - q) ** 2,
        }[measure].sum() / 2
    return total


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("depth", "count"), [(3, 26), (4, 677)])
@pytest.mark.parametrize("seed", range(4))
def test_pruning_finds_the_best_of_all_bases(measure, depth, count, seed):
    X, label = spectra(2**depth, seed, classes=2 + seed % 2)
    tree = pywt.WaveletPacket(X, "haar", "periodization", depth, axis=-1)
    bases = list(all_bases("", depth))
    gain = {p: node_gain(tree[p].data, X, label, measure) for p in set().union(*bases)}
    best = max(sum(gain[path] for path in basis) for basis in bases)

    fitted = BestBasis(2**depth, measure).fit(X, label)

    assert len(bases) == count
    assert fitted.gains_.sum() == pytest.approx(best)
    assert node_gain(fitted.transform(X), X, label, measure) == pytest.approx(best)
    assert (np.diff(fitted.gains_) <= 0).all()


@given(st.integers(1, 140), st.sampled_from(list(MEASURES)))
def test_any_number_of_bands_gives_an_orthonormal_basis_of_contiguous_atoms(bands, measure):
    X, label = spectra(bands, seed=bands)
    fitted = BestBasis(bands, measure).fit(X, label)
    atoms = fitted.components_
    np.testing.assert_allclose(atoms @ atoms.T, np.eye(bands), atol=1e-12)
    assert node_gain(fitted.transform(X), X, label, measure) == pytest.approx(fitted.gains_.sum())
    for atom, (first, last) in zip(atoms, fitted.ranges(np.arange(bands)), strict=True):
        assert np.count_nonzero(atom) == last - first + 1


def test_the_best_atom_lies_where_the_classes_differ():
    rng, label = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(size=(2000, 32))
    X[:, 8:12] += label[:, None]
    assert BestBasis(1).fit(X, label).ranges(np.arange(420, 731, 10)).tolist() == [[500, 530]]


def test_only_the_fisher_measure_sees_a_sign():
    rng, label = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(size=(2000, 8))
    X[:, 5] += 2 * label - 1
    assert BestBasis(1).fit(X, label).components_.tolist() == [np.eye(8)[5].tolist()]
    assert BestBasis(1, "j-divergence").fit(X, label).gains_[0] < 0.01


def test_weighted_principal_components_are_those_of_repeated_samples():
    X, _ = spectra(12)
    times = np.arange(len(X)) % 3 + 1
    ours = PrincipalComponents(4).fit(X, sample_weight=times).components_
    np.testing.assert_allclose(ours, PCA(4).fit(X.repeat(times, axis=0)).components_, atol=1e-9)


def test_rgb_channels_weigh_red_green_and_blue_light():
    grid = np.arange(420, 731, 10)
    weights = RGB(grid).fit(np.ones((2, 32))).components_
    assert grid[weights.argmax(axis=1)].tolist() == pytest.approx([605, 535, 450], abs=11)
    np.testing.assert_allclose(weights.sum(axis=1), 1)


@parametrize_with_checks(
    [
        *(BestBasis(measure=m) for m in MEASURES),
        RandomProjections(),
        PrincipalComponents(),
        FullSpectrum(),
        RGB(),
    ]
)
def test_follows_scikit_learn(estimator, check):
    check(estimator)
