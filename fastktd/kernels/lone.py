"""Entries that stand far outside the range of their neighbours, in one pass over an array.

Arrays are flat, and a neighbour is an offset from its entry, so rows run into each other.
"""

import numpy as np

from fastktd.kernels.dense import APART, buffer
from fastktd.runtime import threads
from fastktd.runtime.arrays import Bools, Floats, Indices
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, maximum, minimum, splat, store, total

_FEWEST = 8  # observed neighbours
_RUN, _TASK_ENTRIES, _TASK_PLACES = 1 << 18, 1 << 15, 1 << 10


@kernel
def _suspect(
    task: int, worker: int, padded: Floats, reach: int, offsets: Indices, scratch: Floats,
    out: Bools,
) -> None:  # fmt: skip
    own, first = scratch[worker], task * _TASK_ENTRIES
    for start in range(first, min(first + _TASK_ENTRIES, out.size), LANES):
        low, high = splat(np.float32(1e30), LANES), splat(np.float32(-1e30), LANES)
        for i in range(offsets.size):  # `minimum` and `maximum` pass over a NaN that comes first
            neighbour = load(padded, reach + start + at(offsets, i), LANES)
            low, high = minimum(neighbour, low), maximum(neighbour, high)
        value = load(padded, reach + start, LANES)
        margin = maximum(value - high, low - value) - (high - low)
        margin = minimum(maximum(margin, splat(np.float32(0), LANES)), splat(np.float32(1), LANES))
        if total(margin) > 0:
            store(own, 0, margin)
            for lane in range(min(LANES, out.size - start)):
                out[start + lane] = at(own, lane) > 0


def suspects(values: Floats, observed: Bools, offsets: Indices) -> Indices:
    """The entries that lie beyond their observed neighbours' range by more than that range.

    `values` are 0 where they are not observed.
    """
    values, observed, reach = values.ravel(), observed.ravel(), int(np.abs(offsets).max())
    run, found = min(max(_RUN, 4 * reach), values.size), []
    padded = np.empty(run + 2 * reach + LANES, np.float32)
    scratch = buffer(threads.workers(), LANES + APART)
    for start in range(0, values.size, run):
        low, high = max(start - reach, 0), min(start + run + reach, values.size)
        first, last = low - start + reach, high - start + reach
        padded[:first] = padded[last:] = np.nan
        with np.errstate(invalid="ignore"):  # 0 / 0 is NaN, with no branch for gaps to defeat
            np.divide(values[low:high], observed[low:high], out=padded[first:last])
        marks = np.zeros(min(run, values.size - start), bool)
        _suspect(-(-marks.size // _TASK_ENTRIES), padded, reach, offsets, scratch, marks)
        found.append(start + np.flatnonzero(marks))
    return np.concatenate(found)


@kernel
def _range(
    task: int, worker: int, values: Floats, observed: Bools, places: Indices, offsets: Indices,
    out: Floats,
) -> None:  # fmt: skip
    for number in range(task * _TASK_PLACES, min((task + 1) * _TASK_PLACES, places.size)):
        lowest = low = np.float32(np.inf)
        highest = high = np.float32(-np.inf)
        count = 0
        for offset in offsets:
            there = places[number] + offset
            if 0 <= there < values.size and observed[there]:
                value = at(values, there)
                low, lowest = min(low, max(lowest, value)), min(lowest, value)
                high, highest = max(high, min(highest, value)), max(highest, value)
                count += 1
        out[0, number] = low if count >= _FEWEST else -np.inf
        out[1, number] = high if count >= _FEWEST else np.inf


def ranges(values: Floats, observed: Bools, places: Indices, offsets: Indices) -> Floats:
    """The second lowest and second highest neighbour of `places`; ∓inf where too few are observed.

    The lowest and the highest are left out because they may be spikes too.
    """
    out = np.empty((2, places.size), np.float32)
    _range(-(-places.size // _TASK_PLACES), values.ravel(), observed.ravel(), places, offsets, out)
    return out
