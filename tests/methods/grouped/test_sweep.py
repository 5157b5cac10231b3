"""The geometry of a pass: tiles that run together never meet, and nothing leaves the canvas."""

import numpy as np
import pytest

from fastktd.kernels.matching import FAR
from fastktd.methods.grouped.canvas import Canvas, patch_on
from fastktd.methods.grouped.sweep import Sweep
from fastktd.runtime.shuffles import RUN
from fastktd.runtime.simd import LANES
from tests.methods.grouped.geometries import GEOMETRIES, owned, references, searches


def random_pass(seed):
    rng = np.random.default_rng(seed)
    axes = 1 + seed % 4
    shape = np.r_[rng.integers(1, [2, 40, 14, 8][axes - 1], axes - 1), rng.integers(1, 120)]
    patch = rng.integers(1, np.minimum(shape, np.r_[[4] * (axes - 1), 20]) + 1)
    window = rng.integers(1, np.minimum(shape - patch + 1, np.r_[[4] * (axes - 1), 35]) + 1)
    stride = rng.integers(1, np.where(seed % 3, 2 * patch, patch) + 1)
    sides = (tuple(a.tolist()) for a in (patch, stride, window, rng.integers(1, patch + 1)))
    return Canvas.of(tuple(shape.tolist())), Sweep(*sides, seed % 7)


PASSES = [(Canvas.of(shape), sweep) for shape, sweep, _ in GEOMETRIES.values()]
PASSES += map(random_pass, range(120))


def sums(*sets):
    """Every sum of one number from each set."""
    result = np.zeros(1, np.int64)
    for numbers in sets:
        result = np.unique(np.add.outer(result, numbers))
    return result


def test_tiles_of_one_set_never_write_the_same_entry():
    shared_sets = 0
    for canvas, sweep in PASSES:
        # Blending loads and stores whole runs, even where their weight is zero.
        runs = sums(patch_on(canvas, sweep.patch, 0).run_offsets, range(RUN))
        for search in searches(canvas, sweep):
            candidates = np.add.outer(search.starts, range(LANES)).ravel()[search.penalties < FAR]
            reach, writers = sums(candidates, runs), np.zeros(canvas.plane, int)
            for task in range(len(search.tiles)):
                writers[sums(owned(search, task, search.origins), reach)] += 1
            assert writers.max() == 1, (canvas, sweep)
            shared_sets += len(search.tiles) > 1
    assert shared_sets > 100


def test_matching_reads_only_its_own_plane():
    for canvas, sweep in PASSES:
        search = searches(canvas, sweep)[0]
        furthest = search.origins.max(1).sum() + search.starts.max() + search.samples.max()
        assert furthest + LANES <= canvas.plane, (canvas, sweep)


def test_references_come_once_lie_in_their_windows_and_reach_every_edge():
    for canvas, sweep in PASSES:
        corners, origins = zip(*references(canvas, sweep), strict=True)
        within = np.subtract(corners, origins)
        assert ((within >= 0) & (within < sweep.window)).all(), (canvas, sweep)
        along = [np.unique(places) for places in np.transpose(corners)]
        assert len(corners) == len(set(corners)) == np.prod([len(places) for places in along])
        for axis, places in enumerate(along):
            assert (places[0], places[-1]) == (0, canvas.shape[axis] - sweep.patch[axis])
            assert np.diff(places).max(initial=0) <= sweep.stride[axis]


@pytest.mark.parametrize("shape", [(1,), (37,), (3, 8), (5, 1, 23), (2, 3, 4, 56)])
def test_a_canvas_holds_its_entries_where_its_offsets_say(shape):
    canvas = Canvas.of(shape)
    values = np.arange(1, 1 + 2 * np.prod(shape), dtype=np.float32).reshape(2, *shape)
    flat = canvas.holding(values)
    assert np.array_equal(flat[:, canvas.offsets(list(map(range, shape)))], values.reshape(2, -1))
    assert np.count_nonzero(flat) == values.size
