import numpy as np
import pytest

from asv_benchmarks import lrd_numpy
from fastktd.methods.lrd import filters as banks
from fastktd.methods.lrd.learning import best_filters
from fastktd.methods.lrd.priors import Priors
from fastktd.methods.lrd.solver import Fit
from fastktd.methods.lrd.tiling import Tiling
from tests.reference import lrd as reference

ALPHA = 0.3
OWN_GAMMA, OWN_ZETA = np.array([[2.0], [0.1]]), np.array([[0.0], [0.7]])
TERMS = {
    "ridge": {},
    "tv": {"gamma": 0.8},
    "ti": {"zeta": 0.6},
    "tv and ti": {"gamma": 0.3, "zeta": 0.2},
    "each filter": {"own_gamma": OWN_GAMMA, "own_zeta": OWN_ZETA},
}


def periodic(tiles, filters, rank, priors):
    """A fit in which each channel of `tiles` is one tile."""
    tiling = Tiling.of(tiles.shape, tiles.shape[1:], [0] * (tiles.ndim - 1))
    return Fit.start(tiling, filters, rank, priors)


def unit_tiles(shape, count=17):
    """More than one pack of tiles, which the solver need neither centre nor scale."""
    tiles = np.random.default_rng(1).normal(size=(count, *shape))
    axes = tuple(range(1, tiles.ndim))
    tiles -= tiles.mean(axes, keepdims=True)
    return (tiles / tiles.std(axes, keepdims=True)).astype(np.float32)


def dense_filters(modes):
    rng = np.random.default_rng(2)
    return [rng.normal(size=(3, 2, 2, 1, 2)[:modes]), rng.normal(size=(2, 3, 1, 2, 1)[:modes])]


def factors_of(fit, tile):
    return [mode[tile].astype(np.float64) for mode in fit.spatial_factors()]


def balanced(factors):
    norms = [np.linalg.norm(mode, axis=-1, keepdims=True) for mode in factors]
    mean = np.prod(norms, axis=0) ** (1 / len(norms))
    return [mode * mean / norm for mode, norm in zip(factors, norms, strict=True)]


def dense_weights(terms):
    if "own_gamma" not in terms:
        return terms
    return {"own": list(zip(terms["own_gamma"], terms["own_zeta"], strict=True))}


@pytest.mark.parametrize("terms", TERMS.values(), ids=TERMS)
@pytest.mark.parametrize("shape", [(9,), (6, 5), (4, 3, 5), (3, 2, 1, 4), (2, 3, 2, 2, 3)], ids=str)
def test_a_sweep_solves_the_dense_normal_equations(shape, terms):
    tiles, filters = unit_tiles(shape), dense_filters(len(shape))
    fit = periodic(tiles, filters, 2, Priors(ALPHA, **terms))
    expected = factors_of(fit, 16)
    fit.sweep(tiles, 1)
    for mode in range(len(shape)):
        solved = reference.updated(
            tiles[16], filters, expected, mode, ALPHA, **dense_weights(terms)
        )
        expected = balanced(solved)
    for found, wanted in zip(factors_of(fit, 16), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=3e-3)


def test_each_filter_can_weigh_each_axis():
    tiles, filters = unit_tiles((6, 5), 1), dense_filters(2)
    terms = {"own_gamma": np.array([[2, 0], [0.1, 1]]), "own_zeta": np.array([[0, 1], [3, 0]])}
    fit = periodic(tiles, filters, 2, Priors(ALPHA, **terms))
    first = reference.updated(
        tiles[0], filters, factors_of(fit, 0), 0, ALPHA, **dense_weights(terms)
    )
    second = reference.updated(tiles[0], filters, balanced(first), 1, ALPHA, **dense_weights(terms))
    fit.sweep(tiles, 1)
    np.testing.assert_allclose(factors_of(fit, 0)[1], balanced(second)[1], atol=1e-3)
    cost = reference.cost(tiles[0], filters, second, ALPHA, **dense_weights(terms))
    assert fit.costs == [pytest.approx(cost, rel=1e-4)]


@pytest.mark.parametrize("shape", [(9,), (6, 5), (4, 3, 5)], ids=str)
def test_synthesis_weighs_each_filters_output(shape):
    tiles, filters = unit_tiles(shape), dense_filters(len(shape))
    fit = periodic(tiles, filters, 3, Priors(ALPHA))
    fit.sweep(tiles, 1)
    parts = reference.outputs(filters, factors_of(fit, 5))
    blended = fit.blended(np.array([0.5, -2]))
    np.testing.assert_allclose(blended[5], 0.5 * parts[0] - 2 * parts[1], atol=1e-4)


@pytest.mark.parametrize("scale", [0.1, 30])
def test_the_cost_is_the_stated_one_at_any_scale(scale):
    tiles, filters = scale * unit_tiles((7, 6, 3), 2), dense_filters(3)
    fit = periodic(tiles, filters, 1, Priors(0.01 * scale, 0.5, 0.2))
    fit.sweep(tiles, 60)
    found = [[mode * scale ** (1 / 3) for mode in factors_of(fit, i)] for i in range(2)]
    costs = [reference.cost(tiles[i], filters, found[i], 0.01 * scale, 0.5, 0.2) for i in range(2)]
    assert fit.costs[-1] == pytest.approx(sum(costs), rel=1e-4)


@pytest.mark.parametrize("terms", TERMS.values(), ids=TERMS)
def test_the_cost_falls(terms):
    tiles = unit_tiles((12, 10, 6))
    fit = periodic(tiles, dense_filters(3), 3, Priors(ALPHA, **terms))
    fit.sweep(tiles, 8)
    assert (np.diff(fit.costs) < 0).all()


@pytest.mark.parametrize("shape", [(24, 20), (10, 9, 8)], ids=str)
def test_planted_factors_are_recovered(shape):
    rng = np.random.default_rng(3)
    filters = dense_filters(len(shape))
    planted = [rng.normal(size=(2, 1, side)) for side in shape]
    planted[0] -= planted[0].mean(axis=-1, keepdims=True)
    tiles = reference.outputs(filters, planted).sum(axis=0)[None].astype(np.float32)
    fit = periodic(tiles, filters, 1, Priors(1e-6))
    fit.sweep(tiles, 100)
    for found, wanted in zip(factors_of(fit, 0), planted, strict=True):
        norms = np.linalg.norm(found, axis=-1) * np.linalg.norm(wanted, axis=-1)
        assert (np.abs((found * wanted).sum(axis=-1)) / norms > 0.999).all()


@pytest.mark.parametrize(("gamma", "zeta"), [(1, 0), (0.5, 0.1)])
def test_the_fit_tends_to_the_linear_filter_as_the_rank_grows(gamma, zeta):
    tiles = unit_tiles((40, 40), 1)
    limit, errors = reference.linear_limit(tiles[0], gamma, zeta), []
    for rank in (1, 2, 3, 6):
        fit = periodic(tiles, banks.dct_bank((40, 40)), rank, Priors(1e-5, gamma, zeta))
        fit.sweep(tiles, 6)
        errors.append(np.std(fit.blended()[0] - limit) / limit.std())
    assert (np.diff(errors) < 0).all()
    assert errors[0] > 0.2
    assert errors[-1] < 0.002


def test_the_filter_update_solves_the_dense_normal_equations():
    tiles, filters = unit_tiles((6, 5), 3), dense_filters(2)
    fit = periodic(tiles, filters, 1, Priors(ALPHA, 0.4, 0.2))
    fit.sweep(tiles, 1)
    weight, matrix, side = np.eye(30) + reference.penalty((6, 5), 0.4, 0.2), 0, 0
    for i, tile in enumerate(tiles):
        units = [[unit[:6].reshape(3, 2), unit[6:].reshape(2, 3)] for unit in np.eye(12)]
        w = np.array([reference.outputs(u, factors_of(fit, i)).sum(0).ravel() for u in units]).T
        matrix, side = matrix + w.T @ weight @ w, side + w.T @ tile.ravel()
    found = np.concatenate([taps.ravel() for taps in best_filters(fit, tiles)])
    np.testing.assert_allclose(found, np.linalg.solve(matrix, side), atol=1e-3)


@pytest.mark.parametrize("shape", [(12, 9), (6, 5, 4)], ids=str)
def test_the_numpy_rival_of_the_benchmark_makes_the_same_updates(shape):
    tiles, filters = unit_tiles(shape), banks.dct_bank(shape)
    fit = periodic(tiles, filters, 1, Priors(ALPHA, 0.5))
    rival = lrd_numpy.Sweeper(tiles, filters, fit.spatial_factors(), ALPHA, 0.5)
    fit.sweep(tiles, 1)
    rival.sweep()
    for found, wanted in zip(fit.spatial_factors(), rival.factors(), strict=True):
        np.testing.assert_allclose(found[:, :, 0], wanted, atol=3e-3)


@pytest.mark.parametrize("seed", range(20))
def test_blending_the_tiles_of_an_array_gives_it_back(seed):
    rng = np.random.default_rng(seed)
    modes = rng.integers(1, 4)
    values = rng.normal(size=(2, *rng.integers(1, 20, modes))).astype(np.float32)
    tiling = Tiling.of(values.shape, rng.integers(1, 12, modes), rng.integers(0, 8, modes))
    sums = np.zeros(tiling.padded_shape, np.float32)
    tiling.blend(tiling.cut(tiling.padded(values), tiling.corners), tiling.corners, sums)
    np.testing.assert_allclose(tiling.averaged(sums), values, atol=1e-5)


@pytest.mark.parametrize("shape", [(9,), (6, 5), (4, 3, 5)], ids=str)
def test_a_sweep_through_a_blur_solves_the_dense_normal_equations(shape):
    tiles, filters = unit_tiles(shape, 1), dense_filters(len(shape))
    psf = np.random.default_rng(3).random((3, 2, 2)[: len(shape)])
    tiling = Tiling.of(tiles.shape, shape, [0] * len(shape))
    fit = Fit.start(tiling, filters, 2, Priors(ALPHA, 0.3, 0.2), psf=psf)
    expected = factors_of(fit, 0)
    fit.sweep(tiles, 1)
    for mode in range(len(shape)):
        solved = reference.updated(tiles[0], filters, expected, mode, ALPHA, 0.3, 0.2, psf=psf)
        expected = balanced(solved)
    model = reference.outputs(filters, expected).sum(0)
    np.testing.assert_allclose(fit.blended()[0], model, atol=3e-3)
