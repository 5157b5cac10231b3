"""NumPy's work on large arrays, shared among a call's threads.

Between kernels there are only copies and sums, but on 32 cores they would take longer than the
kernels do. Most of their time goes in touching new memory, which threads can do side by side.
"""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import numpy as np

from fastktd.runtime.arrays import Array, Box, Floats, Shape
from fastktd.runtime.threads import budget, fair_share

# A piece stays in the second-level cache, and a few repay the starting of a thread.
_PIECE_ENTRIES, _PIECES_PER_THREAD = 1 << 17, 4


def each[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], least: int = _PIECES_PER_THREAD
) -> list[Result]:
    """`work` on every item. A thread gets at `least` that many, and runs any kernel alone."""
    listed = list(items)
    threads = min(fair_share(), len(listed) // least)
    if threads < 2:
        return list(map(work, listed))

    def run(thread: int) -> list[Result]:
        """Neighbouring items, so that no two threads wait for the same new page."""
        first, stop = (len(listed) * end // threads for end in (thread, thread + 1))
        with budget(1):
            return list(map(work, listed[first:stop]))

    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(copy_context().run, run, thread) for thread in range(threads)]
    return [result for future in futures for result in future.result()]


def pieces(shape: Shape, whole: int = 0, weight: int = 1) -> list[Box]:
    """Boxes that tile `shape`, whatever the thread count. The first `whole` axes are not cut.

    The work on an entry touches `weight` entries.
    """
    boxes, size = [(slice(None),) * whole], math.prod(shape) * weight
    for length in shape[whole:]:
        size //= max(length, 1)
        step = max(_PIECE_ENTRIES // max(size, 1), 1)
        boxes = [(*box, slice(n, n + step)) for box in boxes for n in range(0, length, step)]
    return boxes


def elementwise(function: Callable[..., Any], *operands: Any, out: Array) -> Array:
    """`function(*operands, out=out)`, a piece at a time. Operands broadcast against `out`."""
    if out.size < _PIECES_PER_THREAD * _PIECE_ENTRIES:
        function(*operands, out=out)
    else:
        spread = [np.broadcast_to(operand, out.shape) for operand in operands]
        each(lambda box: function(*(a[box] for a in spread), out=out[box]), pieces(out.shape))
    return out


def update(array: Array, function: np.ufunc, operand: Any) -> Array:
    """`array = function(array, operand)`, in place."""
    return elementwise(function, array, operand, out=array)


def mapped[Result](function: Callable[..., Result], *arrays: Array, whole: int = 0) -> list[Result]:
    """`function` of each piece of like-shaped `arrays`, in order, for the caller to combine."""
    return each(lambda box: function(*(a[box] for a in arrays)), pieces(arrays[0].shape, whole))


def copy(source: Array, out: Array | None = None) -> Array:
    """`source` in `out`, which by default is new and in C order."""
    out = np.empty(source.shape, source.dtype) if out is None else out
    return elementwise(lambda piece, out: np.copyto(out, piece), source, out=out)


def zeros(shape: Shape) -> Floats:
    """For an array that one thread will write to, which would else touch all its pages first."""
    return copy(np.zeros((), np.float32), np.empty(shape, np.float32))
