"""The search for the patches that are most like a reference, on the canvas of `patches`.

Up to BLOCK neighbouring references share one window, so that each candidate is loaded once for all.
"""

from typing import NamedTuple

import numpy as np

from fastktd.kernels.dense import APART, buffer
from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.compiling import inlined, step
from fastktd.runtime.shuffles import load_runs, rotated, sort_square
from fastktd.runtime.simd import (
    LANES,
    MANY_REGISTERS,
    at,
    load,
    minimum,
    numbered,
    put,
    splat,
    store,
    to_bits,
)

BLOCK = 4
#: Windows are padded to a multiple of this many candidates.
CANDIDATE_BLOCK = 4 * LANES
#: A candidate's number rides in the low bits of its distance, which also breaks ties.
MAX_CANDIDATES = 1 << 13
#: Candidates are dealt into buckets, and only the nearest of each is ranked. Of the 48 nearest in
#: a large window about four share a bucket, and give way to the next nearest.
BUCKETS = LANES * LANES
#: The base of a reference that a block lacks.
ABSENT = -(1 << 56)
COUNT, _ORIGIN = BLOCK, BLOCK + 1
_NUMBER = MAX_CANDIDATES - 1
_NEAREST, FAR = np.float32(1e-30), np.float32(1e35)
_VECTORS = 4 if MANY_REGISTERS else 1
_WIDTH = _VECTORS * LANES


class Search(NamedTuple):
    """The blocks of references of one pass, and the window of candidates about each."""

    tiles: Indices  # (tasks, axes, 2): the range of each axis's blocks that a task owns
    bases: Indices  # (axes, blocks, BLOCK): each axis's share of a reference's flat index
    origins: Indices  # (axes, blocks): the same for the window's first candidate
    starts: Indices  # the flat offset, from the origin, of each LANES candidates
    penalties: Floats  # added to each candidate's distance: FAR for padding
    samples: Indices  # the offsets at which patches are compared


class Matches(NamedTuple):
    """Scratch for matching, and its result. Python allocates a row of each for every worker."""

    references: Indices  # a block's bases, then their count and their window's origin
    keys: Floats  # (BLOCK, BUCKETS): the squared distance and number of each bucket's nearest
    bases: Indices  # a group, nearest first


def matches(workers: int) -> Matches:
    references, bases = np.zeros((2, workers, BUCKETS + APART), np.int64)
    return Matches(references, buffer(workers, BLOCK * BUCKETS + APART), bases)


@inlined
def own_matches(every: Matches, worker: int) -> Matches:
    return Matches(every.references[worker], every.keys[worker], every.bases[worker])


@inlined
def reference_count(search: Search, task: int) -> int:
    """BLOCK for each of a task's blocks, whether it is full or not."""
    count = BLOCK
    for axis in range(search.tiles.shape[1]):
        count *= search.tiles[task, axis, 1] - search.tiles[task, axis, 0]
    return count


@inlined
def locate(found: Matches, search: Search, task: int, block: int) -> None:
    """Put one of a task's blocks in `found.references`."""
    origin = count = 0
    found.references[:BLOCK] = 0
    for axis in range(search.tiles.shape[1] - 1, -1, -1):
        first = search.tiles[task, axis, 0]
        block, along = divmod(block, search.tiles[task, axis, 1] - first)
        origin += search.origins[axis, first + along]
        for which in range(BLOCK):
            found.references[which] += search.bases[axis, first + along, which]
    for which in range(BLOCK):
        base = at(found.references, which)
        put(found.references, which, origin)  # any patch will do for `measure`
        if base >= 0:
            put(found.references, count, base)
            count += 1
    put(found.references, COUNT, count)
    put(found.references, _ORIGIN, origin)


@inlined
def _deal(keys: Floats, which: int, first: int, distances: Floats) -> None:
    """Buckets turn at each deal, or the candidates along a straight edge would share a few."""
    place = which * BUCKETS + first % BUCKETS
    held = rotated(load(keys, place, _WIDTH))
    store(keys, place, minimum(numbered(distances, first, _NUMBER), held))


@step
def measure(found: Matches, guide: Floats, search: Search) -> None:
    """Compare the located references with their window, into `found.keys`."""
    origin = at(found.references, _ORIGIN)
    keys, samples, penalties = found.keys, search.samples, search.penalties
    base0, base1 = at(found.references, 0), at(found.references, 1)
    base2, base3 = at(found.references, 2), at(found.references, 3)
    for place in range(0, BLOCK * BUCKETS, LANES):
        store(keys, place, splat(FAR, LANES))
    for first in range(0, penalties.size, _WIDTH):
        sum0 = sum1 = sum2 = sum3 = load(penalties, first, _WIDTH) + _NEAREST
        for sample in range(samples.size):
            offset = at(samples, sample)
            values = load_runs(
                guide, origin + offset, search.starts, first // LANES, _VECTORS, LANES
            )
            step0, step1 = values - at(guide, base0 + offset), values - at(guide, base1 + offset)
            sum0, sum1 = sum0 + step0 * step0, sum1 + step1 * step1
            step2, step3 = values - at(guide, base2 + offset), values - at(guide, base3 + offset)
            sum2, sum3 = sum2 + step2 * step2, sum3 + step3 * step3
        _deal(keys, 0, first, sum0)
        _deal(keys, 1, first, sum1)
        _deal(keys, 2, first, sum2)
        _deal(keys, 3, first, sum3)


@step
def rank(found: Matches, search: Search, which: int, wanted: int) -> None:
    """found.bases[:wanted] = a measured reference, its nearest, and itself again if they lack."""
    own, origin, count = at(found.references, which), at(found.references, _ORIGIN), 1
    sort_square(found.keys, which * BUCKETS)
    put(found.bases, 0, own)
    for place in range(wanted):
        key = at(found.keys, which * BUCKETS + place % LANES * LANES + place // LANES)
        if not key < FAR / 2:
            break
        number = to_bits(key) & _NUMBER
        base = origin + at(search.starts, number // LANES) + number % LANES
        put(found.bases, count, base)
        count += base != own
    for place in range(count, wanted):
        put(found.bases, place, own)


@inlined
def match(
    found: Matches, guide: Floats, search: Search, task: int, number: int, wanted: int
) -> bool:
    """`rank` a task's reference, if it has one by that number. Numbers must come in order."""
    block, which = divmod(number, BLOCK)
    if which == 0:
        locate(found, search, task, block)
        measure(found, guide, search)
    if which < at(found.references, COUNT):
        rank(found, search, which, wanted)
    return which < at(found.references, COUNT)
