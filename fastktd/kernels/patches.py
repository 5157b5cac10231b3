"""Matching, gathering and blending of patches, for any number of axes.

Data lies on a flat, padded canvas. A patch is a base index plus a table of flat offsets, and is
moved in runs of up to RUN entries along the last axis.
"""

from typing import NamedTuple

import numpy as np

from fastktd.kernels.dense import APART, buffer
from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.compiling import inlined, step
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import (
    LANES,
    at,
    below,
    from_bits,
    load,
    lowest_bit,
    numbered,
    put,
    set_bits,
    splat,
    store,
    to_bits,
)

RUN = 8
#: The entries of a plane that one task of an entry-by-entry kernel takes.
SPAN = 1 << 14
#: Candidates whose distances are summed together; windows are padded to a multiple of it.
CANDIDATE_BLOCK = 4 * LANES
#: A candidate's number rides in the low bits of its distance, which also breaks ties.
MAX_CANDIDATES = 1 << 12
_NUMBER = MAX_CANDIDATES - 1
_NEAREST, _SELF, FAR = np.float32(1e-30), np.float32(1e-35), np.float32(1e35)


class Patch(NamedTuple):
    offsets: Indices  # of each entry, from the base
    run_offsets: Indices  # of each run, from the base
    run_columns: Indices  # where each run starts among the patch's entries
    run_tapers: Floats  # (runs, RUN): the weights in blending, zero past a run's end


class Search(NamedTuple):
    """The references of one pass, and the window of candidates about each."""

    tiles: Indices  # (tasks, axes, 2): the range of each axis's references that a task owns
    bases: Indices  # (axes, references): each axis's share of a reference's flat index
    origins: Indices  # the same for its window's first candidate
    selves: Indices  # the same for its own number among the candidates
    starts: Indices  # the flat offset, from the origin, of each LANES candidates
    penalties: Floats  # added to each candidate's distance: FAR for padding
    samples: Indices  # the offsets at which patches are compared


class Matches(NamedTuple):
    """Scratch for matching, and its result. Python allocates a row of each for every worker."""

    keys: Floats
    shortlist: Floats
    distances: Floats  # nearest first
    bases: Indices


def matches(workers: int, search: Search, group: int) -> Matches:
    longest = (group // LANES + 3) * LANES + APART
    keys, bases = (
        buffer(workers, search.penalties.size + APART),
        np.zeros((workers, longest), np.int64),
    )
    return Matches(keys, buffer(workers, longest), buffer(workers, longest), bases)


@inlined
def own_matches(every: Matches, worker: int) -> Matches:
    keys, shortlist, distances, bases = every
    return Matches(keys[worker], shortlist[worker], distances[worker], bases[worker])


@inlined
def reference_count(search: Search, task: int) -> int:
    count = 1
    for axis in range(search.tiles.shape[1]):
        count *= search.tiles[task, axis, 1] - search.tiles[task, axis, 0]
    return count


@inlined
def reference(search: Search, task: int, number: int) -> tuple[int, int, int]:
    """The base, window origin and candidate number of a task's reference."""
    base = origin = own = 0
    for axis in range(search.tiles.shape[1] - 1, -1, -1):
        first = search.tiles[task, axis, 0]
        number, along = divmod(number, search.tiles[task, axis, 1] - first)
        base += search.bases[axis, first + along]
        origin += search.origins[axis, first + along]
        own += search.selves[axis, first + along]
    return base, origin, own


@step
def _measure(keys: Floats, guide: Floats, search: Search, base: int, origin: int) -> None:
    """keys = each candidate's squared distance from the reference, with its number in it."""
    starts, samples, penalties = search.starts, search.samples, search.penalties
    for first in range(0, penalties.size, CANDIDATE_BLOCK):
        vector = first // LANES
        at0, at1 = origin + at(starts, vector), origin + at(starts, vector + 1)
        at2, at3 = origin + at(starts, vector + 2), origin + at(starts, vector + 3)
        sum0 = sum1 = sum2 = sum3 = splat(_NEAREST, LANES)
        for sample in range(samples.size):
            offset = at(samples, sample)
            value = at(guide, base + offset)
            step0 = load(guide, at0 + offset, LANES) - value
            step1 = load(guide, at1 + offset, LANES) - value
            step2 = load(guide, at2 + offset, LANES) - value
            step3 = load(guide, at3 + offset, LANES) - value
            sum0, sum1 = sum0 + step0 * step0, sum1 + step1 * step1
            sum2, sum3 = sum2 + step2 * step2, sum3 + step3 * step3
        store(keys, first, sum0)
        store(keys, first + LANES, sum1)
        store(keys, first + 2 * LANES, sum2)
        store(keys, first + 3 * LANES, sum3)
    for first in range(0, penalties.size, LANES):
        distances = load(keys, first, LANES) + load(penalties, first, LANES)
        store(keys, first, numbered(distances, first, _NUMBER))


@inlined
def _count_below(keys: Floats, size: int, limit: np.float32) -> int:
    count = 0
    for first in range(0, size, LANES):
        count += set_bits(below(load(keys, first, LANES), limit))
    return count


@inlined
def _limit(keys: Floats, size: int, wanted: int, hint: np.float32) -> np.float32:
    """A limit with `wanted` keys under it, or under LANES / 2 more, by bisecting from `hint`."""
    low, high = 0, to_bits(np.float32(2) * FAR)
    probe, reach = to_bits(hint), 1 << 22
    while high - low > 1:
        if not low < probe < high:
            probe, reach = (low + high) >> 1, 1 << 32
        count = _count_below(keys, size, from_bits(probe))
        if count < wanted:
            low, probe = probe, probe + reach
        elif count >= wanted + LANES // 2:
            high, probe = probe, probe - reach
        else:
            return from_bits(probe)
        reach *= 2
    return from_bits(high)


@step
def match(
    found: Matches, guide: Floats, search: Search, base: int, origin: int, own: int, wanted: int
) -> None:
    """Find the `wanted` candidates nearest to the reference in `guide`, itself first."""
    keys, shortlist, size = found.keys, found.shortlist, search.penalties.size
    _measure(keys, guide, search, base, origin)
    put(keys, own, from_bits(to_bits(_SELF) & ~_NUMBER | own))
    limit = _limit(keys, size, wanted, at(found.distances, wanted - 1))
    count = 0
    for first in range(0, size, CANDIDATE_BLOCK):
        bits = below(load(keys, first, CANDIDATE_BLOCK), limit)
        while bits:
            put(shortlist, count, at(keys, first + lowest_bit(bits)))
            bits &= bits - 1
            count += 1
    store(shortlist, count, splat(np.inf, LANES))
    for entry in range(count):
        key = at(shortlist, entry)
        rank, number = _count_below(shortlist, count, key), to_bits(key) & _NUMBER
        put(found.distances, rank, key)
        put(found.bases, rank, origin + at(search.starts, number // LANES) + number % LANES)


@step
def gather(
    rows: Floats, canvas: Floats, plane: int, bases: Indices, count: int, patch: Patch
) -> None:
    """Copy the patches at `plane + bases[:count]` to `rows`, with zeros after each."""
    offsets, columns = patch.run_offsets, patch.run_columns
    for run in range(offsets.size):
        source, target = plane + at(offsets, run), at(columns, run)
        for member in range(count):
            store(
                rows, target + member * rows.shape[1], load(canvas, source + at(bases, member), RUN)
            )
    for member in range(count):
        store(rows, member * rows.shape[1] + patch.offsets.size, splat(0, RUN))


@step
def centre(rows: Floats, count: int, size: int, means: Floats, mean_row: int) -> None:
    """Take the mean of `rows[:count]` from each, and keep it in `means[mean_row]`."""
    stride, share = rows.shape[1], np.float32(1) / np.float32(count)
    for column in range(0, size, LANES):
        even = odd = splat(0, LANES)
        for member in range(0, count - 1, 2):
            even = even + load(rows, column + member * stride, LANES)
            odd = odd + load(rows, column + (member + 1) * stride, LANES)
        if count % 2:
            even = even + load(rows, column + (count - 1) * stride, LANES)
        mean = (even + odd) * share
        store(means, mean_row * means.shape[1] + column, mean)
        for member in range(count):
            place = column + member * stride
            store(rows, place, load(rows, place, LANES) - mean)


@inlined
def blend(
    sums: Floats, base: int, rows: Floats, row: int, weight: np.float32, patch: Patch
) -> None:
    """Add `rows[row]`, times `weight` and the taper, to the patch at `base`."""
    for run in range(patch.run_offsets.size):
        place = base + at(patch.run_offsets, run)
        values = load(rows, row * rows.shape[1] + at(patch.run_columns, run), RUN) * weight
        store(sums, place, load(sums, place, RUN) + values * load(patch.run_tapers, run * RUN, RUN))


@kernel
def _clear(task: int, worker: int, canvas: Floats) -> None:
    start, stop = task * SPAN, min((task + 1) * SPAN, canvas.shape[1])
    for plane in range(0, canvas.size, canvas.shape[1]):
        for i in range(plane + start, plane + stop):
            put(canvas, i, 0)


def clear(canvas: Floats) -> None:
    """Zero a (channels, plane) canvas, each part from the worker that will blend into it."""
    _clear(-(-canvas.shape[1] // SPAN), canvas)
