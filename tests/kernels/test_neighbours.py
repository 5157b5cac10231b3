"""The kernels that judge an entry by its neighbours, against slow and obvious versions."""

import numpy as np
import pytest

from fastktd.kernels.lone import ranges, suspects
from fastktd.kernels.neighbours import WINDOW, ranked, regress
from fastktd.runtime.simd import LANES


def test_ranked_sorts_each_entrys_neighbours():
    values = np.random.default_rng(0).normal(size=9001).astype(np.float32)
    offsets, places = np.array([-40, -1, 1, 7, 40]), np.arange(40, 9001 - 40 - LANES)
    expected = np.sort(values[places + offsets[:, None]], 0)[[0, 2, 4]]
    np.testing.assert_array_equal(ranked(values, offsets, [0, 2, 4])[:, places], expected)


def test_regress_is_weighted_ridge_regression():
    rng, pitch = np.random.default_rng(0), 50
    values, weights = rng.random((2, pitch * 50), np.float32)
    taper, core = rng.random(WINDOW, np.float32), np.arange(3 * LANES + 2, 5 * LANES)
    pairs = np.array([(1, -1, 3), (pitch, -pitch, 3), (2, -2, 3), (0, 0, 3)])
    corners = np.array([2 * pitch + 5, 25 * pitch + 20])
    found = regress(values, weights, corners, pitch, pairs, taper, core, 0.1)
    for corner in corners:
        places = corner + np.add.outer(np.arange(LANES) * pitch, np.arange(LANES)).ravel()
        terms = np.array([(values[places + a] + values[places + b]) / 2 for a, b, _ in pairs])
        terms -= values[places + 3]
        gram = terms * weights[places] * taper @ terms.T
        fit = np.linalg.solve(gram[:3, :3] + 0.1 * gram[3, 3] * np.eye(3), gram[:3, 3])
        expected = fit @ terms[:3] + values[places + 3]
        np.testing.assert_allclose(found[places[core]], expected[core], atol=1e-3)


@pytest.mark.parametrize("size", [30, 300_000])
def test_suspects_and_their_ranges_leave_out_gaps(size):
    rng = np.random.default_rng(size)
    values, observed = rng.standard_cauchy(size).astype(np.float32), rng.random(size) < 0.8
    values *= observed
    offsets, places = np.r_[-5:0, 1:6], np.arange(size)
    padded = np.pad(np.where(observed, values, np.nan), 5, constant_values=np.nan)
    round_each = np.sort(padded[places[:, None] + 5 + offsets])
    last = np.isfinite(round_each).sum(1) - 1
    low, high = round_each[:, 0], round_each[places, last]
    expected = observed & (np.maximum(values - high, low - values) > high - low)
    np.testing.assert_array_equal(suspects(values, observed, offsets), np.flatnonzero(expected))
    inner = np.where(
        last >= 7, [round_each[:, 1], round_each[places, last - 1]], [[-np.inf], [np.inf]]
    )
    np.testing.assert_array_equal(ranges(values, observed, places, offsets), inner)
