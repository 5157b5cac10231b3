"""Sorting gaps by how far they lie from data along each axis."""

from collections.abc import Collection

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


def similarity(kinds: Array, others: Array, factor: float) -> Doubles:
    """`factor` to the power of the steps of depth between each of `kinds` and of `others`."""
    places = _DEPTHS ** np.arange(_MOST_AXES)
    first, second = (each[:, None] // places % _DEPTHS for each in (kinds, others))
    return factor ** np.abs(first[:, None] - second).sum(2)
