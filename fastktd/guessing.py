"""A first guess at every gap, even in series of which nothing was observed."""

from collections.abc import Sequence

import numpy as np

from fastktd.arrays import Bools, Floats
from fastktd.rough import rough_fill


def guess(values: Floats, observed: Bools, ordered: Sequence[int]) -> Floats:
    """`values` interpolated along the `ordered` axes; an empty series is the others' mean."""
    estimate = rough_fill(values, observed, ordered)
    known = observed.any(tuple(ordered), keepdims=True)
    for axis in range(1, values.ndim):
        if axis not in ordered and not known.all():
            counts = known.sum(axis, keepdims=True, dtype=np.float32)
            means = estimate.sum(axis, where=known, keepdims=True) / np.maximum(counts, 1)
            np.copyto(estimate, means, where=~known)
            known = known | (counts > 0)
    return estimate
