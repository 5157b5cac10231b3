"""Matching, gathering and blending against slices of ordinary arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastktd.kernels import patches
from fastktd.kernels.dense import matrices
from fastktd.methods.grouped.canvas import Canvas, patch_on
from fastktd.methods.grouped.sweep import Sweep
from fastktd.runtime.compiling import compiled
from tests.methods.grouped.geometries import GEOMETRIES, coarse, corner, owned, searches
from tests.reference import grouped as reference

match, gather, centre, blend, reference_at, reference_count = (
    compiled(getattr(patches, name).py_func)
    for name in ("match", "gather", "centre", "blend", "reference", "reference_count")
)
every_geometry = pytest.mark.parametrize(
    ("shape", "sweep", "group"), GEOMETRIES.values(), ids=GEOMETRIES
)


def groups(guide, sweep, group):
    """Each reference's corner, with the corners and distances matched to it."""
    canvas = Canvas.of(guide.shape)
    flat, sets = canvas.holding(guide[None]), searches(canvas, sweep)
    found = patches.Matches(*(rows[0] for rows in patches.matches(1, sets[0], group)))
    for search in sets:
        for task in range(len(search.tiles)):
            for number in range(reference_count(search, task)):
                base, origin, own = reference_at(search, task, number)
                match(found, flat, search, base, origin, own, group)
                corners = [corner(canvas, member) for member in found.bases[:group]]
                yield corner(canvas, base), corners, found.distances[:group]


@every_geometry
def test_a_tile_lists_its_references_in_order(shape, sweep, group):
    for search in searches(Canvas.of(shape), sweep):
        for task in range(len(search.tiles)):
            listed = [reference_at(search, task, n) for n in range(reference_count(search, task))]
            tables = search.bases, search.origins, search.selves
            assert_array_equal(np.transpose(listed), [owned(search, task, t) for t in tables])


@every_geometry
@pytest.mark.parametrize("ties", ["some", "periodic", "all"])
def test_the_reference_comes_first_and_ties_go_to_the_earlier(shape, sweep, group, ties):
    stripes = np.float32(np.indices(shape).sum(0) % 3)
    guide = {"some": coarse(shape), "periodic": stripes, "all": 0 * stripes}[ties]
    for here, found, _ in groups(guide, sweep, group):
        assert found == reference.nearest(guide, sweep, here, group)


@every_geometry
@pytest.mark.parametrize("scale", [1e-6, 1, 1e12])
def test_distances_are_the_smallest_at_any_scale(shape, sweep, group, scale):
    guide = np.float32(scale * np.random.default_rng(1).standard_normal(shape))
    for here, found, distances in groups(guide, sweep, group):
        best = reference.nearest(guide, sweep, here, group)
        for corners in (found, best):
            true = [
                reference.distance(guide, sweep.patch, sweep.sampling, here, c) for c in corners
            ]
            assert_allclose(distances, true, rtol=1.5e-3, atol=1e-29)  # 11 bits are kept


def test_the_largest_window_keeps_its_candidates_apart():
    guide, sweep = coarse((66, 70)), Sweep((3, 3), (63, 67), (64, 64), (1, 1), 0)
    assert np.prod(sweep.window) == patches.MAX_CANDIDATES
    for here, found, _ in groups(guide, sweep, 100):
        assert found == reference.nearest(guide, sweep, here, 100)


@every_geometry
def test_gather_centre_and_blend(shape, sweep, group):
    rng, canvas = np.random.default_rng(2), Canvas.of(shape)
    values, patch = rng.standard_normal((2, *shape), np.float32), patch_on(canvas, sweep.patch, 2)
    corners = rng.integers(0, np.subtract(shape, sweep.patch) + 1, (group, len(shape)))
    corners[0] = np.subtract(shape, sweep.patch)
    bases, size = corners @ canvas.strides, patch.offsets.size
    rows, means = matrices(1, group, size)[0], matrices(1, 2, size)[0]
    expected = reference.rows(values[1], corners, sweep.patch)

    gather(rows, canvas.holding(values), canvas.plane, bases, group, patch)
    assert_array_equal(rows[:group, :size], expected)
    assert np.count_nonzero(rows) == expected.size

    centre(rows, group, size, means, 1)
    assert_allclose(means[1, :size], expected.mean(0), atol=1e-6)
    assert_allclose(rows[:group, :size], expected - expected.mean(0), atol=1e-6)

    sums, blended = canvas.zeros(1), np.zeros((1, *shape))
    for member, place in enumerate(corners):
        blend(sums, bases[member], rows, member, np.float32(member + 1), patch)
        weights = (member + 1) * reference.window(sweep.patch, 2)
        blended[0][reference.box(place, sweep.patch)] += weights * rows[member, :size].reshape(
            sweep.patch
        )
    assert_allclose(sums, canvas.holding(blended), atol=1e-3)
