"""Filter banks: the built-in ones, the user's, and their Fourier responses."""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from fastktd.runtime.arrays import Array, Doubles, Shape

#: The three-point DCT: a mean, a slope and a curvature.
_DCT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
# For a partial bank: the plain mean blocks one frequency, which no filter would then pass.
_GENTLE_MEAN = np.array([1, 3, 1]) / np.sqrt(11)
# A separable part this small beside its filter is rounding error.
_NEGLIGIBLE = 1e-6
_MINOR = 5e-3  # and one this small is not worth the solver's time, in a PSF

#: Filters as nested tuples, so that settings that hold them are hashable and cannot change.
Frozen = tuple[tuple, ...]


def _bank(tile: Shape, taps: Doubles, most_axes: int) -> list[Doubles]:
    """Products of `taps`, of which the first is low-pass and at most `most_axes` are not."""
    choices = itertools.product(*(range(len(taps) if size > 1 else 1) for size in tile))
    return [
        reduce(
            np.multiply.outer,
            [taps[i] if size > 1 else np.ones(1) for i, size in zip(choice, tile, strict=True)],
        )
        for choice in sorted(choices, key=lambda choice: choice[::-1])
        if np.count_nonzero(choice) <= most_axes
    ]


def dct_bank(tile: Shape) -> list[Doubles]:
    """All three-point DCT filters for up to two axes; past that, those that vary along one."""
    if sum(size > 1 for size in tile) <= 2:
        return _bank(tile, _DCT, 2)
    return _bank(tile, np.vstack([_GENTLE_MEAN, _DCT[1:]]), 1)


def detail_bank(tile: Shape) -> list[Doubles]:
    """A low-pass filter, then a difference along each axis."""
    return _bank(tile, np.array([[1, 1], [1, -1]]) / np.sqrt(2), 1)


def nested(array: Array) -> tuple:
    return tuple(array.tolist() if array.ndim == 1 else map(nested, array))


def frozen(filters: Sequence[ArrayLike]) -> Frozen:
    """The user's filters, checked."""
    problem = "filters must be a sequence of one or more real arrays with equally many axes"
    try:
        arrays = [np.asarray(taps).astype(np.float64, casting="same_kind") for taps in filters]
    except (TypeError, ValueError):
        raise ValueError(f"{problem}; got {filters!r}") from None
    if len({taps.ndim for taps in arrays}) != 1 or arrays[0].ndim == 0:
        raise ValueError(f"{problem}; got shapes {[taps.shape for taps in arrays]}")
    for index, taps in enumerate(arrays):
        if not (np.isfinite(taps).all() and taps.any()):
            raise ValueError(f"filters[{index}] must be finite and not all zero")
    return tuple(map(nested, arrays))


def thawed(filters: Frozen, modes: int) -> list[Doubles]:
    """The user's filters at unit norm, so that the ridge weighs on all alike."""
    arrays = [np.array(taps) for taps in filters]
    if arrays[0].ndim != modes:
        raise ValueError(
            f"filters must have {modes} axes, as data has without its channels;"
            f" got shape {arrays[0].shape}"
        )
    return [taps / np.linalg.norm(taps) for taps in (a / np.abs(a).max() for a in arrays)]


def separable_parts(taps: Doubles, floor: float | None = None) -> list[list[Doubles]]:
    """Lists of one vector an axis, whose outer products sum to `taps`."""
    if taps.ndim == 1:
        return [[taps]]
    floor = _NEGLIGIBLE * float(np.linalg.norm(taps)) if floor is None else floor
    left, sizes, right = np.linalg.svd(taps.reshape(len(taps), -1), full_matrices=False)
    return [
        [left[:, i], *part]
        for i in np.flatnonzero(sizes > floor)
        for part in separable_parts(sizes[i] * right[i].reshape(taps.shape[1:]), floor)
    ]


def largest_parts(taps: Doubles, most: int) -> list[list[Doubles]]:
    """Up to `most` of the separable parts that matter most to `taps`."""
    parts = separable_parts(taps, _MINOR * float(np.linalg.norm(taps)))
    return sorted(parts, key=lambda part: -np.linalg.norm(part[-1]))[:most]


def delays(taps: int, size: int) -> Array:
    """The DFT over `size` entries of each of `taps` impulses, with the middle one at zero."""
    return np.exp(-2j * np.pi * np.outer(np.arange(taps) - taps // 2, np.arange(size)) / size)


def response(part: list[Doubles], tile: Shape) -> Array:
    """The DFTs of a separable filter's vectors, end to end."""
    return np.concatenate([v @ delays(len(v), size) for v, size in zip(part, tile, strict=True)])
