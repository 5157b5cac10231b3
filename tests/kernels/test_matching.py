"""Matching against slices of ordinary arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.kernels import matching
from fastktd.methods.grouped.canvas import Canvas
from fastktd.methods.grouped.sweep import Sweep
from fastktd.runtime.compiling import compiled
from tests.methods.grouped.geometries import GEOMETRIES, coarse, corner, references, searches
from tests.reference import grouped as reference

match, reference_count = (compiled(f.py_func) for f in (matching.match, matching.reference_count))
every_geometry = pytest.mark.parametrize(
    ("shape", "sweep", "group"), GEOMETRIES.values(), ids=GEOMETRIES
)


def groups(guide, sweep, group):
    """For each reference, the corners matched to it by the kernel and by the plain version."""
    canvas = Canvas.of(guide.shape)
    flat, found = (
        canvas.holding(guide[None]),
        matching.Matches(*(r[0] for r in matching.matches(1))),
    )
    matched = [
        [corner(canvas, member) for member in found.bases[:group]]
        for search in searches(canvas, sweep)
        for task in range(len(search.tiles))
        for number in range(reference_count(search, task))
        if match(found, flat, search, task, number, group)
    ]
    plain = [reference.nearest(guide, sweep, *pair, group) for pair in references(canvas, sweep)]
    return zip(matched, plain, strict=True)


def distances(guide, sweep, corners):
    return [reference.distance(guide, sweep.patch, sweep.sampling, corners[0], c) for c in corners]


@every_geometry
@pytest.mark.parametrize("ties", ["some", "periodic", "all"])
def test_the_reference_comes_first_and_ties_are_broken_by_place(shape, sweep, group, ties):
    stripes = np.float32(np.indices(shape).sum(0) % 3)
    guide = {"some": coarse(shape), "periodic": stripes, "all": 0 * stripes}[ties]
    for found, plain in groups(guide, sweep, group):
        assert found == plain


@every_geometry
@pytest.mark.parametrize("scale", [1e-6, 1, 1e12])
def test_distances_are_the_smallest_at_any_scale(shape, sweep, group, scale):
    guide = np.float32(scale * np.random.default_rng(1).standard_normal(shape))
    for pair in groups(guide, sweep, group):
        assert_allclose(*(distances(guide, sweep, c) for c in pair), rtol=3e-3)  # 10 bits are kept


def test_the_largest_window_keeps_its_candidates_apart():
    guide, sweep = coarse((66, 134)), Sweep((3, 3), (63, 131), (64, 128), (1, 1), 0)
    assert np.prod(sweep.window) == matching.MAX_CANDIDATES
    for found, plain in groups(guide, sweep, 100):
        assert found == plain


@pytest.mark.parametrize("axis", [0, 1])
def test_the_patches_along_a_straight_edge_do_not_share_buckets(axis):
    guide = np.float32(np.indices((60, 60))[axis])
    for found, _ in groups(guide, Sweep((4, 4), (40, 40), (48, 48), (1, 1), 0), 48):
        assert len(set(found)) == 48
        assert len({place[axis] for place in found}) == 1


def test_a_reference_makes_up_a_group_that_lacks_candidates():
    shape, sweep, group = GEOMETRIES["every candidate"]
    for found, _ in groups(coarse(shape), sweep, group + 3):
        assert len(set(found)) == group
        assert found[group:] == found[:1] * 3
