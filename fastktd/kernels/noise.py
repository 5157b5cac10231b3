"""A broken line applied to every entry of an array."""

import numpy as np

from fastktd.runtime.arrays import Array, Floats
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import at, put

_TASK_ENTRIES = 1 << 11  # summed over all segments while it is in the first-level cache


@kernel
def _bend(
    task: int, worker: int, source: Floats, target: Floats, segments: Floats, first: np.float32
) -> None:
    """target = first + Σ slope · clip(source − knot, low, high), over the rows of `segments`."""
    start, stop = task * _TASK_ENTRIES, min((task + 1) * _TASK_ENTRIES, source.size)
    for i in range(start, stop):
        put(target, i, first)
    for row in range(0, segments.size, 4):
        slope, knot = at(segments, row), at(segments, row + 1)
        low, high = at(segments, row + 2), at(segments, row + 3)
        for i in range(start, stop):
            put(target, i, at(target, i) + slope * min(max(at(source, i) - knot, low), high))


def broken_line(source: Floats, knots: Array, heights: Array, out: Floats) -> None:
    """Like `np.interp`, but continued straight beyond the ends. `out` is contiguous and new."""
    widths = np.diff(knots)
    segments = np.stack([np.diff(heights) / widths, knots[:-1], 0 * widths, widths], axis=1)
    segments[0, 2], segments[-1, 3] = -np.inf, np.inf
    flat = segments.astype(np.float32).ravel()
    tasks = -(-source.size // _TASK_ENTRIES)
    _bend(tasks, source.ravel(), out.ravel(), flat, np.float32(heights[0]))
