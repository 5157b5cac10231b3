"""Hiding observed entries to try models on, and the blend of models that errs least."""

import math

import numpy as np
from scipy.optimize import nnls

from fastktd.arrays import Bools, Doubles

# Enough to rank the models, and few enough that they learn nearly what they would from all.
_HIDDEN_SHARE = 0.1
_MOST_MOVES = 32
# Gaps are kept or dropped in cells of this many times their length, so that few are cut short.
_CELL_PER_GAP = 4


def _cell(gaps: Bools, axis: int) -> int:
    """1 for gaps scattered along `axis`, up to its whole length for gaps that span it."""
    lines, share = np.moveaxis(gaps, axis, 0), gaps.mean()
    # The chance that neighbours differ, over what it is for scattered gaps, is 1 / their length.
    change = np.mean(lines[1:] != lines[:-1]) / (2 * share * (1 - share))
    length = 1 / max(change, 1 / len(lines))
    return min(round(1 + _CELL_PER_GAP * max(length - 1, 0)), len(lines))


def hidden_entries(observed: Bools, gaps: Bools) -> Bools:
    """About a tenth of the `observed` entries, under pieces of `gaps` moved to other places."""
    random, shape = np.random.default_rng(0), gaps.shape
    wanted = _HIDDEN_SHARE * np.count_nonzero(observed)
    moved = np.zeros_like(gaps)
    for _ in range(_MOST_MOVES):
        moved |= np.roll(gaps, random.integers(shape), range(gaps.ndim)) & observed
        if np.count_nonzero(moved) >= wanted:
            break
    cells = [np.arange(n) // _cell(gaps, axis) for axis, n in enumerate(shape)]
    turns = random.permutation(math.prod(cell[-1] + 1 for cell in cells)).astype(np.int32)
    turns = turns.reshape([cell[-1] + 1 for cell in cells])[np.ix_(*cells)]
    if np.count_nonzero(moved) > wanted:
        moved &= turns <= np.quantile(turns[moved], wanted / np.count_nonzero(moved))
    # One vast gap can cover nearly everything: scattered entries then have to do.
    if np.count_nonzero(moved) > 5 * wanted:
        moved &= random.random(shape) < wanted / np.count_nonzero(moved)
    return moved


def best_blend(products: Doubles) -> Doubles:
    """The nonnegative weights w, summing to 1, that minimise wᵀ·products·w."""
    sizes = np.sqrt(np.maximum(np.diag(products), 1e-30))
    powers, vectors = np.linalg.eigh(products / np.outer(sizes, sizes))
    root = np.sqrt(np.maximum(powers, 1e-12))[:, None] * vectors.T
    # The cost is homogeneous, so a soft constraint on the sum changes only the weights' scale.
    system = np.vstack([root, sizes.min() / sizes])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=1000)[0] / sizes
    return weights / weights.sum()
