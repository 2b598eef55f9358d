import numpy as np
import pytest

from bandwise.models.learning.samples import Samples
from bandwise.models.stains import stain_spectra
from bandwise.models.tissue import Pooling


@pytest.fixture(scope="session")
def make_samples():
    """H&E spectra of patients with one label each. A class adds `effect` OD at its own band."""

    def make(patients=12, each=60, effect=0.05, classes=2, bands=16, seed=0, **pooling):
        rng = np.random.default_rng(seed)
        grid = np.linspace(430, 700, bands)
        patient = np.repeat(np.arange(patients), each)
        label = patient % classes
        amounts = rng.uniform((0.02, 0.15), (0.4, 0.7), (len(label), 2))
        spectra = amounts @ stain_spectra(grid) + rng.normal(0, 0.004, (len(label), bands))
        spectra += rng.normal(0, 0.004, (patients, bands))[patient]
        spectra[np.arange(len(label)), bands - 1 - 3 * label] += effect * (label > 0)
        spectra = spectra.astype(np.float32)
        names, where = tuple("abcdefgh"[:classes]), Pooling.on(grid, **pooling)
        each_one = np.arange(len(label))
        return Samples(names, grid, where, spectra, spectra, label, patient, patient, each_one)

    return make
