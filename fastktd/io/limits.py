"""Refusing a file that memory cannot hold, before it is decoded."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from fastktd.runtime.arrays import Shape
from fastktd.runtime.quotas import memory

#: Readers call this with what a header claims, before decoding. It may raise, or wait for room.
Admit = Callable[[Shape, DTypeLike], object]

# Besides the input and the result, a restoration holds about this many bytes for each entry.
_WORKING_BYTES = 40


def bytes_needed(shape: Shape, dtype: DTypeLike) -> int:
    """The memory that restoring such an array takes; an error if there is not that much."""
    needed = math.prod(map(int, shape)) * (2 * np.dtype(dtype).itemsize + _WORKING_BYTES)
    if needed > memory():
        raise ValueError(
            f"its header claims {'x'.join(map(str, shape))} entries, which need about "
            f"{needed / 1e9:,.1f} GB of memory; there is {memory() / 1e9:,.1f} GB"
        )
    return needed
