"""Convolution along one axis."""

import math

import numpy as np

from fastktd.arrays import Floats
from fastktd.kernels.parallel import kernel
from fastktd.kernels.simd import at, put

_TASK_ENTRIES = 1 << 15
_RUN_ENTRIES = 1 << 11  # summed over all taps while it is in the first-level cache


@kernel
def _convolve(
    task: int, worker: int, source: Floats, target: Floats, taps: Floats, length: int, stride: int
) -> None:
    """target[i] = Σ_t taps[t] · source[i + (t − radius) · stride], within lines of `length`."""
    start, end = task * _TASK_ENTRIES, min((task + 1) * _TASK_ENTRIES, source.size)
    while start < end:
        line = start - start % length
        stop = min(end, line + length, start + _RUN_ENTRIES)
        for i in range(start, stop):
            put(target, i, 0)
        for t in range(taps.size):
            shift, tap = (t - taps.size // 2) * stride, at(taps, t)
            if tap == 0:
                continue
            for i in range(max(start, line - shift), min(stop, line + length - shift)):
                put(target, i, at(target, i) + tap * at(source, i + shift))
        start = stop


def gaussian_taps(width: float, reach: float = 3) -> Floats:
    """A Gaussian of standard deviation `width` that sums to one, cut at `reach` times that."""
    radius = math.ceil(reach * width)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def convolve_lines(source: Floats, out: Floats, taps: Floats, length: int, stride: int) -> None:
    """Correlate each run of `length` contiguous entries with odd `taps`, `stride` apart."""
    tasks = -(-source.size // _TASK_ENTRIES)
    _convolve(tasks, source.reshape(-1), out.reshape(-1), taps, length, stride)


def convolve_axis(source: Floats, taps: Floats, axis: int, out: Floats | None = None) -> Floats:
    """Correlate `source` with an odd number of `taps` along `axis`, with zeros beyond its ends."""
    source = np.ascontiguousarray(source)
    out = np.empty_like(source) if out is None else out
    stride = math.prod(source.shape[axis:][1:])
    convolve_lines(source, out, taps, source.shape[axis] * stride, stride)
    return out
