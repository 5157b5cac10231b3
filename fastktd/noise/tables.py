"""The level of white noise in a table, from what a low-rank fit leaves over."""

import math

import numpy as np

from fastktd.runtime.arrays import Bools, Doubles, Floats

_LARGEST = (128, 512)  # rows and columns sampled
_SMALLEST = 8
_ROUNDS = 30
_SETTLED = 0.995


def _matrix(values: Floats, observed: Bools) -> tuple[Doubles, Bools]:
    """A sample of the squarest unfolding, with no more rows than columns."""
    axis = max(
        range(values.ndim), key=lambda a: min(values.shape[a], values.size // values.shape[a])
    )
    values, observed = np.moveaxis(values, axis, 0), np.moveaxis(observed, axis, 0)
    sides = len(values), math.prod(values.shape[1:])
    tall, draw = sides[0] > sides[1], np.random.default_rng(0).choice
    rows, columns = (
        draw(n, min(n, most), replace=False)
        for n, most in zip(sides, _LARGEST[:: -1 if tall else 1], strict=True)
    )
    places = (rows[:, None], *np.unravel_index(columns, values.shape[1:]))
    matrix, seen = values[places].astype(np.float64), observed[places]
    live = np.ix_(matrix.any(1), matrix.any(0))
    matrix, seen = matrix[live], seen[live]
    return (matrix.T, seen.T) if len(matrix) > matrix.shape[1] else (matrix, seen)


def table_variance(values: Floats, observed: Bools) -> float | None:
    """Remove every component that stands above the noise in the rest; None if too small to tell.

    The largest singular value of m × n noise with a share p observed is σ·√p·(√m + √n).
    """
    if values.ndim < 2:
        return None
    matrix, seen = _matrix(values, observed)
    (m, n), count = matrix.shape, np.count_nonzero(seen)
    if m < _SMALLEST or count < 4 * (m + n):
        return None
    ranks = np.arange(m)
    freedom = count - ranks * (m + n - ranks)
    highest = int((freedom > count / 3).sum()) - 1
    fit, rank, variance = np.where(seen, 0, matrix[seen].mean()), 0, np.inf
    for _ in range(_ROUNDS):
        filled = np.where(seen, matrix, fit)
        strengths, vectors = np.linalg.eigh(filled @ filled.T)
        edge = variance * count / (m * n) * (math.sqrt(m) + math.sqrt(n)) ** 2
        rank = min(max(rank, 1, int((strengths > edge).sum())), highest)
        fit = vectors[:, -rank:] @ (vectors[:, -rank:].T @ filled)
        before, variance = variance, float(((matrix - fit)[seen] ** 2).sum() / freedom[rank])
        if variance > _SETTLED * before:
            break
    return variance
