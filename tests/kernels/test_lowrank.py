import numpy as np
import pytest

from fastktd.kernels import lowrank
from tests.reference.lowrank import outer_sum, ridge_rows

CASES = [((7, 9), 1), ((6, 5, 11), 5), ((4, 9, 8), 16), ((3, 4, 5, 6), 17), ((5, 30, 4), 32)]


def planted(shape, rank):
    rng = np.random.default_rng(rank)
    factors = [rng.standard_normal((n, rank)).astype(np.float32) for n in shape]
    stacked = np.pad(np.vstack(factors), [(0, 0), (0, lowrank.MOST_TERMS - rank)])
    observed = rng.random(shape) < 0.7
    observed[1] = False
    firsts = np.cumsum([0, *shape[:-1]])
    rows = np.ascontiguousarray(np.argwhere(observed) + firsts, np.int32)
    return factors, stacked, observed, firsts, rows


@pytest.mark.parametrize(("shape", "rank"), CASES)
def test_evaluate_sums_the_outer_products(shape, rank):
    factors, stacked, observed, _, rows = planted(shape, rank)
    result = np.empty(len(rows), np.float32)
    lowrank.evaluate(stacked, rank, rows, result)
    np.testing.assert_allclose(result, outer_sum(factors)[observed], atol=1e-4)


@pytest.mark.parametrize(("shape", "rank"), CASES)
def test_refit_axis_solves_a_ridge_regression_for_each_row(shape, rank):
    values = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    ridge = np.linspace(1, 2, rank)
    for axis, length in enumerate(shape):
        factors, stacked, observed, firsts, rows = planted(shape, rank)
        order = np.argsort(rows[:, axis], kind="stable").astype(np.int32)
        starts = np.searchsorted(rows[order, axis], firsts[axis] + np.arange(length + 1))
        arguments = firsts[axis], rows, values[observed], order, starts, ridge, lowrank.scratch()
        for _ in range(3):  # a step is slightly damped
            lowrank.refit_axis(stacked, rank, axis, *arguments)
        factors[axis] = ridge_rows(factors, axis, values, observed, ridge)
        np.testing.assert_allclose(stacked[:, :rank], np.vstack(factors), atol=1e-4)
        assert not stacked[:, rank:].any()
