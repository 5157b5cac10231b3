"""Rows in time order: a vector autoregression, whose gaps are all solved for at once."""

import numpy as np
from scipy.linalg import solveh_banded

from fastktd.kernels.rows import normal_equations
from fastktd.methods.rows.gaussian import Model, fit_gaussian, sample_of
from fastktd.runtime.arrays import Doubles

# The order is the highest whose windows have at most so many entries, and so many rows for each.
_WINDOW_ENTRIES, _ROWS_PER_ENTRY, _HIGHEST_ORDER = 64, 30, 24


def fit(rows: Doubles) -> list[Model]:
    """The Cholesky factor of a window's covariance holds the regressions of every lower order."""
    count, columns = rows.shape
    entries = min(_WINDOW_ENTRIES, count // _ROWS_PER_ENTRY)
    order = min(max(entries // columns - 1, 1), _HIGHEST_ORDER, count - 1)
    firsts = sample_of((count - order, (order + 1) * columns))
    windows = fit_gaussian(rows[firsts[:, None] + np.arange(order + 1)].reshape(len(firsts), -1))
    whitening = np.linalg.inv(np.linalg.cholesky(np.linalg.inv(windows.precision)))
    steps = whitening.reshape(order + 1, columns, -1)
    return [{"mean": windows.mean.reshape(-1, columns).mean(0), "precisions": steps.mT @ steps}]


def fill(models: list[Model], rows: Doubles) -> Doubles:
    [model] = models
    missing, precisions = np.isnan(rows), model["precisions"]
    filled, gaps = np.where(missing, 0, rows - model["mean"]), np.flatnonzero(missing)
    starts = np.searchsorted(gaps, np.arange(len(rows) + 1) * rows.shape[1])
    width = (starts[1:] - starts[np.maximum(np.arange(len(rows)) + 1 - len(precisions), 0)]).max()
    band, sides = np.zeros((gaps.size, width)), np.zeros(gaps.size)
    normal_equations(band, sides, precisions, filled, gaps, starts)
    filled.flat[gaps] = solveh_banded(band.T, sides, True, lower=True, check_finite=False)
    return filled + model["mean"]
