"""The skyline kernels against dense linear algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.kernels import autoregression as kernels
from fastktd.methods.lowrank.autoregression import _skyline_ends


@pytest.mark.parametrize(("series", "lags"), [(1, 5), (3, 2), (4, 0)])
def test_the_step_and_the_draw_are_those_of_the_dense_posterior(series, lags):
    rng, rows, width = np.random.default_rng(0), 30, (lags + 1) * series
    table, root = rng.normal(size=rows * series), rng.normal(size=(width + 1, width + 1))
    form, times, weights = root @ root.T, np.arange(rows - lags), rng.uniform(0.5, 2, rows - lags)
    places = np.flatnonzero(rng.random(table.size) < 0.4)
    hessian, gradient = np.zeros((table.size, table.size)), np.zeros(table.size)
    for time, weight in zip(times, weights, strict=True):
        window = slice(time * series, time * series + width)
        hessian[window, window] += weight * form[1:, 1:]
        gradient[window] += weight * form[1:] @ np.append(1, table[window])
    hessian, white = hessian[np.ix_(places, places)], rng.normal(size=places.size)

    ends = _skyline_ends(places, series, lags)
    firsts = np.searchsorted(places, np.arange(0, table.size + 1, series))
    skyline, step, draw = np.zeros(ends[-1]), np.zeros(places.size), white.copy()
    kernels.add_windows(form, times, weights, table, series, firsts, places, ends, skyline, step)
    kernels.factorise(ends, skyline)
    kernels.solve(ends, skyline, step, draw)
    assert_allclose(step, np.linalg.solve(hessian, -gradient[places]), atol=1e-9)
    assert_allclose(draw, np.linalg.solve(np.linalg.cholesky(hessian).T, white), atol=1e-9)
