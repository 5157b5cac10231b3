"""One Gaussian for standardised rows with NaN in them, by expectation-maximisation."""

from typing import NamedTuple

import numpy as np

from fastktd.kernels.rows import Conditioned, Gaussians, condition_rows
from fastktd.problem.sampling import probes
from fastktd.runtime import threads
from fastktd.runtime.arrays import Doubles, Indices, Shape

#: A model is plain arrays, so that a pickled one does not depend on this package's classes.
Model = dict[str, Doubles]

# More rows than this, or than so many for each column, no longer improve a model.
_ENOUGH_ROWS, _ROWS_PER_COLUMN = 1 << 13, 200
# A task's entries, enough to repay its launch; and how many sums of covariances there may be.
_TASK_ENTRIES, _MOST_TASKS = 1 << 12, 32
# Each round but the last takes a double step, so these do about as well as eight plain ones.
_ROUNDS = 4
# The ridge, as rows of independent noise: so many for each column with the variance that the other
# columns leave unexplained, and so many with the whole variance.
_RESIDUAL_ROWS, _PLAIN_ROWS = 0.5, 0.03


def sample_of(shape: Shape) -> Indices:
    """The rows to learn from, in a table of `shape`."""
    return probes(shape[0], max(_ENOUGH_ROWS, _ROWS_PER_COLUMN * shape[1]))


def conditioned(rows: Doubles, models: Gaussians, picks: Indices, learning: bool) -> Conditioned:
    """Each row under each of its `picks`. `learning` also sums the covariances of the gaps."""
    count, columns = rows.shape
    per_task = max(_TASK_ENTRIES // columns, -(-count // _MOST_TASKS))
    tasks, workers = -(-count // per_task), threads.workers()
    out = Conditioned(
        np.empty((*picks.shape, columns)),
        np.empty(picks.shape),
        np.empty(picks.shape),
        np.zeros((tasks * learning, columns, columns)),
    )
    places = np.empty((workers, columns + 16), np.int64)
    scratch = np.empty((workers, columns * (columns + 3) + 16))
    condition_rows(tasks, rows, per_task, models, picks, out, places, scratch)
    return out


class GaussianFit(NamedTuple):
    mean: Doubles
    precision: Doubles
    filled: Doubles  # the rows with their conditional means
    uncertainty: Doubles  # the mean over the rows of the covariance of their gaps


def alone(mean: Doubles, precision: Doubles, rows: Doubles, learning: bool = False) -> Conditioned:
    """`rows` under one Gaussian."""
    picks = np.zeros((len(rows), 1), np.int64)
    return conditioned(rows, Gaussians(mean[None], precision[None]), picks, learning)


def fit_gaussian(rows: Doubles) -> GaussianFit:
    """The columns of `rows` have mean 0 and variance 1, or are constant."""
    (count, columns), gaps = rows.shape, np.isnan(rows)
    filled, seen = np.where(gaps, 0, rows), np.maximum(count - gaps.sum(0), 1)
    covariance = filled.T @ filled / np.sqrt(np.outer(seen, seen))
    mean, residual = np.zeros(columns), np.ones(columns)
    for left in range(_ROUNDS, -1, -1):
        covariance.flat[:: columns + 1] += (
            _RESIDUAL_ROWS * columns * residual + _PLAIN_ROWS
        ) / seen
        precision = np.linalg.inv(covariance)
        out = alone(mean, precision, rows, learning=True)
        filled, uncertainty = out.fills[:, 0], out.covariances.sum(0) / count
        if left:
            mean, residual = filled.sum(0) / count, 1 / precision.diagonal()
            covariance = filled.T @ filled / count - mean[:, None] * mean + uncertainty
        if left > 1:
            covariance = covariance @ precision @ covariance
    return GaussianFit(mean, precision, filled, uncertainty)
