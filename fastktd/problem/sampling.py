"""An even sample of an array, the same on every call."""

import numpy as np

from fastktd.runtime.arrays import Indices

_GOLDEN_STEP = (5**0.5 - 1) / 2


def probes(size: int, count: int) -> Indices:
    """Up to `count` flat indices below `size`, at golden-ratio steps that no stripe can match."""
    if size <= count:
        return np.arange(size)
    steps = np.arange(count) * _GOLDEN_STEP
    return ((steps - np.floor(steps)) * size).astype(np.intp)
