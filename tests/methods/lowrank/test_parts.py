import itertools

import numpy as np
import pytest

from asv_benchmarks import samples
from fastktd.methods.lowrank import bases
from fastktd.methods.lowrank.linear import interpolated
from fastktd.methods.lowrank.tiles import DENSE_SIDE, Frame, tiles
from fastktd.numerics.cross_validation import hidden_entries
from fastktd.numerics.stacking import best_blend
from tests.reference.lowrank import linear


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_interpolation_matches_numpy(axis):
    data = samples.dropped(samples.table((12, 13, 14)), 0.3)
    result = interpolated(np.nan_to_num(data), np.isfinite(data), axis, (axis,))
    np.testing.assert_allclose(result, linear(data, axis), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_no_point_of_the_simplex_beats_the_best_blend(seed):
    rng = np.random.default_rng(seed)
    misses = (rng.standard_normal((3, 40)) + rng.standard_normal(40)) * rng.lognormal(size=(3, 1))
    weights = best_blend(misses @ misses.T)
    grid = np.array([w for w in itertools.product(range(41), repeat=3) if sum(w) == 40]) / 40
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert np.sum((weights @ misses) ** 2) <= np.sum((grid @ misses) ** 2, axis=1).min() + 1e-9


@pytest.mark.parametrize("share", [0.01, 0.3, 0.9])
def test_hidden_entries_are_shaped_like_the_gaps(share):
    gaps = np.isnan(samples.dropped(np.ones((60, 50, 20)), share, (0, 1)))
    hidden = hidden_entries(~gaps, gaps)
    assert not (hidden & gaps).any()
    assert 0.05 < hidden[~gaps].mean() < 0.15
    assert 20 * hidden.all(2).sum() > 0.7 * hidden.sum()


@pytest.mark.parametrize("shape", [(1, 100_000, 20), (3, 700, 900), (1, 90, 100, 110), (1, 7)])
def test_tiles_partition_the_array_and_are_bounded(shape):
    covered = np.zeros(shape, np.uint8)
    for tile in tiles(shape, range(1, len(shape))):
        whole = covered[tile.whole]
        whole[tile.inner] += 1
        assert whole.size < 800_000
        assert sorted(whole.shape)[-2] <= DENSE_SIDE
    assert (covered == 1).all()


def test_a_frame_gives_its_tile_back():
    tile, frame = np.random.default_rng(0).random((3, 401, 1, 2)), Frame((3, 401, 1, 2), [1, 3])
    assert (frame.inward(tile).shape, frame.ordered) == ((2, 3, 405), (0, 2))
    np.testing.assert_array_equal(frame.outward(frame.inward(tile)), tile)


def test_a_basis_is_orthonormal_and_smoothing_keeps_a_flat_spectrum():
    values = np.random.default_rng(0).standard_normal((4, 5, 6, 400))
    learnt = bases.Factor(bases.principal_axes(bases.gram(values, 0), 0.5)[1])
    basis = [learnt, bases.Factor(), bases.Factor.fixed(6, True), bases.Factor.fixed(400, True)]
    core = bases.forward(basis, values)
    assert np.linalg.norm(core) == pytest.approx(np.linalg.norm(values))
    np.testing.assert_allclose(bases.backward(basis, core), values, atol=1e-5)
    np.testing.assert_allclose(bases.smoothed(basis, np.ones_like(values), 0.3), 1, rtol=1e-5)
