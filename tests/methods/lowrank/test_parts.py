import numpy as np
import pytest

from fastktd.methods.lowrank import bases
from fastktd.methods.lowrank.tiles import DENSE_SIDE, TileLayout, Tiling


@pytest.mark.parametrize("shape", [(1, 100_000, 20), (3, 700, 900), (1, 90, 100, 110), (1, 7)])
def test_tiles_are_bounded_and_their_weights_sum_to_one(shape):
    tiling, weights, combed = Tiling(shape, range(1, len(shape))), np.zeros(shape), np.zeros(shape)
    for box, comb in zip(tiling.boxes(), tiling.combs(), strict=True):
        weights[box] += tiling.fade(box)
        combed[comb] += 1
        assert max(weights[box].size, combed[comb].size) < 800_000
        assert sorted(weights[box].shape)[-2] <= DENSE_SIDE
    np.testing.assert_allclose(weights, 1, atol=1e-6)
    assert (combed == 1).all()


def test_a_layout_gives_its_tile_back():
    tile, frame = (
        np.random.default_rng(0).random((3, 401, 1, 2)),
        TileLayout((3, 401, 1, 2), [1, 3]),
    )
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
