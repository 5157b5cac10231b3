"""Refusing a file that memory cannot hold, before it is decoded."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import DTypeLike

from fastktd.runtime.arrays import Shape

#: Readers call this with what a header claims, before decoding. It may raise, or wait for room.
Admit = Callable[[Shape, DTypeLike], object]

# Besides the input and the result, a restoration holds about this many bytes for each entry.
_WORKING_BYTES = 40
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory() -> int:
    """The bytes this process may use: the machine's, or its container's if that is less."""
    limits = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path(file).read_text()))
    return min(limits)


def bytes_needed(shape: Shape, dtype: DTypeLike) -> int:
    """The memory that restoring such an array takes; an error if there is not that much."""
    needed = math.prod(map(int, shape)) * (2 * np.dtype(dtype).itemsize + _WORKING_BYTES)
    if needed > memory():
        raise ValueError(
            f"its header claims {'x'.join(map(str, shape))} entries, which need about "
            f"{needed / 1e9:,.1f} GB of memory; there is {memory() / 1e9:,.1f} GB"
        )
    return needed
