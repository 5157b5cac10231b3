"""What persists along one axis, like a pixel's character through a series of dates."""

from collections.abc import Sequence

import numpy as np

from fastktd.numerics.interpolation import blur, rough_fill
from fastktd.problem.series import others
from fastktd.runtime.arrays import Array, Bools, Floats, Shape

_SWEEPS = 3
_WIDTHS = (8, 4, 2)
# Dates are usually fewer than rows or columns, so where little persists the shortest axis is taken.
_HEAD_START = 0.3


def _means(values: Floats, seen: Bools, axes: Shape) -> tuple[Array, Array]:
    counts = seen.sum(axes, np.float32, keepdims=True)
    return (values * seen).sum(axes, keepdims=True) / np.maximum(counts, 1), counts


def persistent_axis(values: Floats, seen: Bools) -> int:
    """The axis along which the differences between neighbours on the other axes change least."""
    kept = _HEAD_START * (np.arange(values.ndim) == np.argmin(values.shape))
    for across in range(values.ndim):
        before, after = ((slice(None),) * across + (s,) for s in (slice(-1), slice(1, None)))
        pairs = seen[before] & seen[after]
        detail = (values[after] - values[before]) * pairs
        total = float(np.vdot(detail, detail) / (np.count_nonzero(pairs) + 1)) + 1e-30
        for axis in others(values, across):
            means, counts = _means(detail, pairs, (axis,))
            left = np.square((detail - means) * pairs).sum() + total
            kept[axis] += 1 - left / (np.maximum(counts - 1, 0).sum() + 1) / total
    return int(kept.argmax())


def persistent_part(values: Floats, seen: Bools, axis: int, ordered: Sequence[int]) -> Floats:
    """A level for each slice along `axis`, plus one profile that they all share."""
    rest, profile = [other for other in ordered if other != axis], np.zeros((), np.float32)
    for _ in range(_SWEEPS):
        levels, sizes = _means(values - profile, seen, others(values, axis))
        profile, counts = _means(values - levels, seen, (axis,))
    # Where the slices that saw it change, their mean would have a seam. Their own broad patterns
    # are therefore taken off.
    for width in _WIDTHS if rest else ():
        broad = blur((values - levels - profile) * seen, width, rest)
        broad /= blur(seen.astype(np.float32), width, rest) + np.float32(1e-6)
        profile = _means(values - levels - broad, seen, (axis,))[0]
    return rough_fill(profile, counts > 0, rest) + rough_fill(levels, sizes > 0, ordered)
