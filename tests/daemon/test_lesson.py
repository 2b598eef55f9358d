"""What the page is told when the drawn regions cannot be learned from."""

import re
import shutil

import pytest

from bandwise.daemon.viewer.lesson import learn
from bandwise.daemon.viewer.regions import Edit, Region, save_regions


def square(label, left, side=80):
    corners = [(0, 0), (side, 0), (side, side), (0, side)]
    return Region(label=label, points=[(left + x, 50 + y) for x, y in corners])


@pytest.mark.parametrize(
    ("drawn", "message"),
    [
        ({}, r"There is nothing to learn from\..*"),
        (
            {"P001": [square("cancer", 0)]},
            r"Only 'cancer' is drawn on tissue\. Add another label\.",
        ),
        (
            {"P001": [square("cancer", 50, side=0.2)]},
            r"The field P001 taken on .* too little tissue .*\. Draw larger regions .* them\.",
        ),
        (
            {"P001": [square("cancer", 0), square("normal", 100)], "P002": [square("normal", 0)]},
            r"Class 'cancer' has only one patient, .*",
        ),
    ],
)
def test_an_error_is_in_the_pages_words(cohort, tmp_path, drawn, message):
    for name, regions in drawn.items():
        field = tmp_path / "fields" / f"{name}.zarr"
        shutil.copytree(cohort.parent / field.name, field)
        save_regions(field, Edit(regions=regions, instead_of=[]), simulated=True)
    assert re.fullmatch(message, learn(tmp_path, "new.model")["error"])
