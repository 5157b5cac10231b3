"""Stacking: the blend of several models that errs least on hidden entries."""

import math

import numpy as np
from scipy import ndimage
from scipy.optimize import nnls

from fastktd.runtime.arrays import Array, Bools, Doubles, Shape

# A kind of gap borrows so many entries' worth of evidence from all kinds together.
_BORROWED = 30
# A model with less weight than this is not worth finishing.
_LEAST_WEIGHT = 0.03
# A series leaves the blend if a line wins the vote by this many standard errors and, since among
# many series some do so by chance, also cuts the squared error by this share.
_STANDARD_ERRORS, _CLEAR_GAIN = 2, 0.5


def neighbour_kinds(observed: Bools) -> Array:
    """For each entry, a bit for each axis along which a next neighbour is observed."""
    kinds = np.zeros(observed.shape, np.uint8)
    for axis in range(observed.ndim):
        lines, bits = (
            np.moveaxis(kinds, axis, 0),
            np.moveaxis(observed, axis, 0) * np.uint8(1 << axis),
        )
        lines[1:] |= bits[:-1]
        lines[:-1] |= bits[1:]
    return kinds


def blends(misses: Doubles, kinds: Array, count: int, lines: int) -> Doubles:
    """The models' weights for each of `count` kinds of gap, from their errors at hidden entries.

    `misses` has a row for each model, and the last `lines` models are linear interpolations.
    """
    overall = misses @ misses.T + 1e-30 * np.eye(len(misses))
    weights = np.empty((count, len(misses)))
    for kind in range(count):
        own = misses[:, kinds == kind]
        products, entries = own @ own.T, own.shape[1]
        if entries and (least := np.diag(products).min()):
            products += overall * (least / np.diag(overall).min() * _BORROWED / entries)
        elif not entries:
            products = overall
        weights[kind] = _cautious_blend(products, misses.shape[1], lines)
    return weights


def _cautious_blend(products: Doubles, entries: int, lines: int) -> Doubles:
    """The best blend, or else linear interpolation if chance could explain the gain over it."""
    weights, errors = best_blend(products), np.diag(products)
    if lines:
        line = len(errors) - lines + errors[-lines:].argmin()
        if weights @ products @ weights >= errors[line] * (1 - entries**-0.5):
            return np.eye(len(errors))[line]
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()


def better_on_a_line(blend: Doubles, line: Doubles, hidden: Bools, ordered: Shape) -> Bools:
    """The series in which a `line` clearly beats the `blend`, from their misses at `hidden`.

    The errors within a gap go together, so each gap has one vote, from −1 to 1.
    """
    shape = [1 if axis in ordered else length for axis, length in enumerate(hidden.shape)]
    touching = np.zeros((3,) * hidden.ndim, bool)
    touching[tuple(slice(None) if axis in ordered else 1 for axis in range(hidden.ndim))] = True
    gap = ndimage.label(hidden, touching)[0][hidden]
    series = np.ravel_multi_index(np.nonzero(hidden), shape, mode="clip")
    gains = blend**2 - line**2
    votes = gains / (np.bincount(gap, blend**2 + line**2)[gap] + 1e-30)
    lead, variance, gain, error = (
        np.bincount(series, terms, math.prod(shape)).reshape(shape)
        for terms in (votes, votes * np.bincount(gap, votes)[gap], gains, blend**2)
    )
    return (lead > _STANDARD_ERRORS * np.sqrt(np.abs(variance))) & (gain > _CLEAR_GAIN * error)


def best_blend(products: Doubles) -> Doubles:
    """The nonnegative weights w, summing to 1, that minimise wᵀ·products·w."""
    sizes = np.sqrt(np.maximum(np.diag(products), 1e-30))
    powers, vectors = np.linalg.eigh(products / np.outer(sizes, sizes))
    root = np.sqrt(np.maximum(powers, 1e-12))[:, None] * vectors.T
    # The cost is homogeneous, so a soft constraint on the sum changes only the weights' scale.
    system = np.vstack([root, sizes.min() / sizes])
    weights = nnls(system, np.eye(len(system))[-1], maxiter=1000)[0] / sizes
    return weights / weights.sum()
