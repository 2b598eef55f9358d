from itertools import permutations

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from bandwise.models.routes import covering, length, scouts, short_path
from bandwise.models.tiling import Tiling

places = st.lists(st.tuples(*[st.integers(-12, 12)] * 2), min_size=1, max_size=8)


@given(places, st.tuples(*[st.integers(3, 9)] * 2))
def test_each_covered_pixel_has_one_owner_and_it_is_the_nearest(positions, shape):
    tiling = Tiling(np.multiply(positions, 0.5), shape, 0.5)
    owners, boxes = np.full(tiling.shape, -1), []
    for index, (top, left) in enumerate(tiling.corners):
        window, own = owners[top : top + shape[0], left : left + shape[1]], tiling.owned(index)
        assert (window[own] == -1).all()
        window[own] = index
        boxes.append(shapely.box(left, top, left + shape[1], top + shape[0]))
        middle_um = tiling.position_um(top + shape[0] // 2, left + shape[1] // 2)
        assert middle_um == tuple(np.multiply(positions[index], 0.5))
    assert np.count_nonzero(owners >= 0) == shapely.union_all(boxes).area
    for (row, column), owner in list(np.ndenumerate(owners))[::7]:
        assert tiling.owner(row, column) == (None if owner < 0 else owner)


@given(st.floats(-900, 900), st.floats(-900, 900), st.floats(10, 300))
def test_the_fewest_fields_cover_a_span(start, end, field):
    middles, span = covering(start, end, field, 0.05), abs(end - start)
    assert middles[0] - field / 2 <= min(start, end) + 1e-6
    assert middles[-1] + field / 2 >= max(start, end) - 1e-6
    assert (np.diff(middles) <= 0.95 * field + 1e-6).all()
    assert len(middles) == 1 or field + (len(middles) - 2) * 0.95 * field < span


@pytest.mark.parametrize(("columns", "rows"), [(1, 1), (1, 9), (7, 3), (40, 50)])
def test_the_path_through_a_grid_is_the_shortest(columns, rows):
    grid = np.dstack(np.meshgrid(3.0 * np.arange(columns), 2.0 * np.arange(rows))).reshape(-1, 2)
    points = np.random.default_rng(0).permutation(grid)
    path = short_path(points)
    assert sorted(path) == list(range(len(points)))
    assert length(points[path]) == 2 * (rows - 1) * columns + 3 * (columns - 1)


def test_the_path_through_scattered_points_is_short():
    rng = np.random.default_rng(0)
    few, many = rng.random((7, 2)), rng.random((2000, 2))
    best = min(length(few[list(order)]) for order in permutations(range(len(few))))
    assert length(few[short_path(few)]) < 1.25 * best
    # The best tour of n random points in a unit square tends to 0.71 times the root of n.
    assert length(many[short_path(many)]) < 1.4 * 0.71 * len(many) ** 0.5


@given(st.integers(1, 5000))
def test_each_stretch_of_a_path_has_one_scout(stops):
    chosen = scouts(stops)
    assert (chosen * len(chosen) // stops).tolist() == list(range(len(chosen)))
