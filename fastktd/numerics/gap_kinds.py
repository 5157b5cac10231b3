"""Sorting gaps by how far they lie from data along each axis."""

from collections.abc import Collection, Mapping

import numpy as np

from fastktd.runtime.arrays import Array, Bools, Doubles

# Along an axis, the nearest observed entry is within 1, 4, 13, 40 or 121 steps, or further.
_DEPTHS, _MOST_AXES = 6, 6


def gap_kinds(observed: Bools, ordered: Collection[int]) -> Array:
    """For each entry a number whose digits, one for each axis, say how deep it lies in a gap.

    Along an axis that is not `ordered`, all that counts is whether anything is observed.
    """
    kinds = np.zeros(observed.shape, np.uint16)
    for axis in range(observed.ndim):
        kinds *= _DEPTHS
        if axis not in ordered:
            kinds += ~observed.any(axis, keepdims=True) * np.uint16(2)
            continue
        near = np.moveaxis(observed, axis, 0)
        for depth in range(_DEPTHS - 1):
            before, near, step = near, near.copy("K"), 3**depth
            near[step:] |= before[:-step]
            near[:-step] |= before[step:]
            if near.all():
                break
            kinds += np.moveaxis(~near, 0, axis)
            if step >= len(near):
                break
    return kinds


def depths_in(kinds: Array, axes: int) -> list[Array]:
    """The digits of `kinds`, from the last axis to the first."""
    return [kinds // _DEPTHS**place % _DEPTHS for place in range(axes)]


def _depths(kinds: Array) -> Array:
    return np.column_stack(depths_in(kinds, _MOST_AXES)).astype(int)


def breadth(kinds: Array) -> Doubles:
    """Roughly how many entries of each kind one gap holds."""
    return 3.0 ** _depths(kinds).sum(1)


def similarity(kinds: Array, others: Array, factor: float) -> Doubles:
    """`factor` to the power of the steps of depth between each of `kinds` and of `others`."""
    return factor ** np.abs(_depths(kinds)[:, None] - _depths(others)).sum(2)


def wide_gaps(gaps: Bools, widths: Mapping[int, int]) -> Bools:
    """The gaps that lie in a box of gaps wider than `widths` along each of its axes."""
    if any(width >= gaps.shape[axis] for axis, width in widths.items()):
        return np.zeros_like(gaps)
    wide = gaps.copy()
    # A morphological opening, by shifts that double: first the boxes' corners, then the boxes.
    for growing in (False, True):
        for axis, width in widths.items():
            lines, done = np.moveaxis(wide, axis, 0), 0
            while step := min(done + 1, width - done):
                if growing:
                    lines[step:] |= lines[:-step]
                else:
                    lines[:-step] &= lines[step:]
                    lines[-step:] = False
                done += step
    return wide
