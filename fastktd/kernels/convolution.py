"""Convolution along one axis."""

import math

import numpy as np

from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.compiling import inlined
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, put, splat, store

_TASK_ENTRIES = 1 << 15
_RUN_ENTRIES = 1 << 11  # summed over all taps while it is in the first-level cache
# In place, a line is shared out by columns: in up to this many pieces, none narrower than this.
_MOST_PIECES, _NARROWEST = 16, 8 * LANES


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


@inlined
def _spread_vector(values: Floats, place: int, stride: int, taps: Floats, count: int) -> None:
    total = splat(0, LANES)
    for t in range(count):
        total = total + load(values, place - t * stride, LANES) * at(taps, t)
    store(values, place, total)


@kernel
def _spread(
    task: int, worker: int, values: Floats, starts: Indices, length: int, stride: int, width: int,
    taps: Floats,
) -> None:  # fmt: skip
    """Goes backwards along its line, so that it reads only what it has not yet overwritten."""
    pieces = -(-stride // width)
    start, first = at(starts, task // pieces), task % pieces * width
    if stride > 1:
        for row in range(length - 1, -1, -1):
            for column in range(first, min(first + width, stride), LANES):
                place = start + row * stride + column
                _spread_vector(values, place, stride, taps, min(taps.size, row + 1))
        return
    while length - LANES >= taps.size - 1:
        length -= LANES
        _spread_vector(values, start + length, stride, taps, taps.size)
    for i in range(length - 1, -1, -1):
        total = np.float32(0)
        for t in range(min(taps.size, i + 1)):
            total += at(taps, t) * at(values, start + i - t)
        put(values, start + i, total)


def spread_lines(values: Floats, starts: Indices, length: int, stride: int, taps: Floats) -> None:
    """In place, row[j] = Σ_t taps[t] · row[j − t], in the lines of flat `values` at `starts`.

    A line is `length` rows of `stride` entries, which is one or a multiple of LANES.
    """
    width = max(-(-stride // (_MOST_PIECES * LANES)) * LANES, _NARROWEST)
    _spread(starts.size * -(-stride // width), values, starts, length, stride, width, taps)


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
