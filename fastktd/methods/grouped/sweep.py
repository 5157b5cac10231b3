"""One pass over the data: which patches are references, and where each looks for its group."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from fastktd.kernels.matching import ABSENT, BLOCK, CANDIDATE_BLOCK, FAR, Search, matches
from fastktd.kernels.stacks import DEPTH
from fastktd.methods.grouped.canvas import Canvas
from fastktd.runtime import threads
from fastktd.runtime.arrays import Indices, Shape
from fastktd.runtime.parallel import kernel
from fastktd.runtime.progress import Report
from fastktd.runtime.shuffles import RUN
from fastktd.runtime.simd import LANES

# Irrational steps move the grid of references to a new place in every pass, on each axis.
_GRID_STEPS = (0.618034, 0.381966, 0.754878, 0.569840, 0.819173)
# Workers wait for each other after a launch, and only then can Python see Ctrl-C. So each gets
# about this many multiplications a channel in one, and at least this many tiles.
_LAUNCH_WORK, _LEAST_TILES = 1e9, 32
# The references of a block span at most this share of their window.
_WIDEST_BLOCK = 1 / 3
# Added to a distance for each step from the window's centre: of identical patches, the near win.
_OFF_CENTRE = 1e-30


@dataclass(frozen=True)
class Sweep:
    """A pass's geometry, with one number for each axis of its canvas."""

    patch: Shape
    stride: Shape  # between references
    window: Shape  # the candidates' positions; never more than the canvas has
    sampling: Shape  # patches are compared at every so many entries
    number: int
    planes: int = 1  # the leading channels that are compared

    def run(self, canvas: Canvas, body: kernel, group: int, report: Report, *rest: Any) -> None:
        """Call `body(tiles, search, matches, *rest)` until it has covered the canvas."""
        searches, workers = _searches(canvas, self), threads.workers()
        found = matches(workers)
        references = math.prod(canvas.shape) / math.prod(self.stride)
        each = (
            math.prod(self.window) * searches[0].samples.size + group * math.prod(self.patch) ** 2
        )
        done, total = 0, sum(len(search.tiles) for search in searches)
        batch = workers * max(int(total * _LAUNCH_WORK / (references * each)), _LEAST_TILES)
        for search in searches:
            for first in range(0, len(search.tiles), batch):
                tiles = range(first, min(first + batch, len(search.tiles)))
                body(tiles, search, found, *rest)
                done += len(tiles)
                report(done / total)


def block_shape(sweep: Sweep) -> Shape:
    """The references along each axis that share a window: those that it leaves least off centre."""
    sides = [1] * len(sweep.window)
    while math.prod(sides) < BLOCK:
        spans = zip(sides, sweep.stride, sweep.window, strict=True)
        shares = [(2 * side - 1) * stride / window for side, stride, window in spans]
        if min(shares) > _WIDEST_BLOCK:
            break
        sides[shares.index(min(shares))] *= 2
    return tuple(sides)


def _blocks(canvas: Canvas, sweep: Sweep, axis: int, side: int) -> tuple[Indices, Indices]:
    """Along one axis, each block's references, or -1, and the first position of its window."""
    last, stride = canvas.shape[axis] - sweep.patch[axis], sweep.stride[axis]
    shift = int(sweep.number * _GRID_STEPS[axis] % 1 * stride)
    places = np.unique(np.arange(shift - stride, last + stride, stride).clip(0, last))
    places = np.append(places, np.full(-places.size % side, -1)).reshape(-1, side)
    middles = (places[:, 0] + places.max(1) + 1) // 2
    return places, (middles - sweep.window[axis] // 2).clip(0, last + 1 - sweep.window[axis])


def _tiles(origins: list[Indices], reaches: list[int]) -> list[Indices]:
    """The references in tiles, in sets whose tiles are too far apart to blend into one entry.

    The tiles of a set can run in parallel and still add up in a fixed order.
    """
    cuts = []
    for along, reach in zip(origins, reaches, strict=True):
        edges = np.r_[0, np.flatnonzero(np.diff(along // reach)) + 1, along.size]
        cuts.append(np.column_stack([edges[:-1], edges[1:]]))
    sets = []
    for parities in product(*(range(min(2, len(ranges))) for ranges in cuts)):
        chosen = [ranges[parity::2] for ranges, parity in zip(cuts, parities, strict=True)]
        picks = np.indices([len(ranges) for ranges in chosen]).reshape(len(chosen), -1)
        sets.append(np.stack([c[pick] for c, pick in zip(chosen, picks, strict=True)], axis=1))
    return sets


@lru_cache(maxsize=32)
def _searches(canvas: Canvas, sweep: Sweep) -> list[Search]:
    window, axes = sweep.window, range(len(sweep.window))
    padded = (*window[:-1], -(-window[-1] // LANES) * LANES)
    block = block_shape(sweep)
    places, origins = zip(*(_blocks(canvas, sweep, a, block[a]) for a in axes), strict=True)
    firsts = np.zeros((len(axes), max(map(len, places))), np.int64)
    bases = np.full((*firsts.shape, BLOCK), ABSENT)
    for axis, picks in enumerate(np.indices(block).reshape(len(axes), -1)):
        here, stride = places[axis][:, picks], canvas.strides[axis]
        bases[axis, : len(here), : picks.size] = np.where(here < 0, ABSENT, here * stride)
        firsts[axis, : len(here)] = origins[axis] * stride
    starts = canvas.offsets([*map(range, window[:-1]), range(0, window[-1], LANES)])
    numbers = np.arange(-(-math.prod(padded) // CANDIDATE_BLOCK) * CANDIDATE_BLOCK)
    real = (numbers < math.prod(padded)) & (numbers % padded[-1] < window[-1])
    steps = np.abs(
        np.transpose(np.unravel_index(numbers % math.prod(padded), padded)) - np.array(window) // 2
    )
    penalties = np.where(real, _OFF_CENTRE * steps.sum(1), FAR).astype(np.float32)
    starts = np.resize(starts, numbers.size // LANES)
    spans = zip(sweep.patch, sweep.sampling, strict=True)
    samples = canvas.offsets([range((side - 1) % step // 2, side, step) for side, step in spans])
    samples = np.add.outer(np.arange(sweep.planes) * canvas.plane, samples).ravel()
    reaches = [max(w + p - 2, 1) for w, p in zip(window, sweep.patch, strict=True)]
    reaches[-1] += RUN
    # Whole blocks, and along the last axis enough of them that few lanes of a stack stay empty.
    spacings = np.multiply(block, sweep.stride)
    counts = -(-np.array(reaches) // spacings)
    while 8 * (-(references := counts.prod() * math.prod(block)) % DEPTH) > references:
        counts[-1] += 1
    return [
        Search(tiles, bases, firsts, starts, penalties, samples)
        for tiles in _tiles(list(origins), list(counts * spacings))
    ]
