"""One pass over the data: which patches are references, and where each looks for its group."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from fastktd.kernels.patches import CANDIDATE_BLOCK, FAR, RUN, Search, matches
from fastktd.methods.grouped.canvas import Canvas
from fastktd.runtime import threads
from fastktd.runtime.arrays import Indices, Shape
from fastktd.runtime.parallel import kernel
from fastktd.runtime.progress import Report
from fastktd.runtime.simd import LANES

# Irrational steps move the grid of references to a new place in every pass, on each axis.
_GRID_STEPS = (0.618034, 0.381966, 0.754878, 0.569840, 0.819173)
# Workers wait for each other after a launch, and only then can Python see Ctrl-C. So each gets
# about this many multiplications a channel in one, and at least this many tiles.
_LAUNCH_WORK, _LEAST_TILES = 1e9, 32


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
        found = matches(workers, searches[0], group)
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


def _references(canvas: Canvas, sweep: Sweep, axis: int) -> tuple[Indices, Indices]:
    """Along one axis, the references' positions and their windows' first positions."""
    last, stride = canvas.shape[axis] - sweep.patch[axis], sweep.stride[axis]
    shift = int(sweep.number * _GRID_STEPS[axis] % 1 * stride)
    places = np.unique(np.arange(shift - stride, last + stride, stride).clip(0, last))
    return places, (places - sweep.window[axis] // 2).clip(0, last + 1 - sweep.window[axis])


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
    places, origins = zip(*(_references(canvas, sweep, axis) for axis in axes), strict=True)
    tables = np.zeros((3, len(axes), max(map(len, places))), np.int64)
    for axis, here, first in zip(axes, places, origins, strict=True):
        stride, numbering = canvas.strides[axis], math.prod(padded[axis + 1 :])
        tables[:, axis, : here.size] = here * stride, first * stride, (here - first) * numbering
    starts = canvas.offsets([*map(range, window[:-1]), range(0, window[-1], LANES)])
    numbers = np.arange(-(-math.prod(padded) // CANDIDATE_BLOCK) * CANDIDATE_BLOCK)
    real = (numbers < math.prod(padded)) & (numbers % padded[-1] < window[-1])
    starts, penalties = np.resize(starts, numbers.size // LANES), np.where(real, np.float32(0), FAR)
    spans = zip(sweep.patch, sweep.sampling, strict=True)
    samples = canvas.offsets([range((side - 1) % step // 2, side, step) for side, step in spans])
    samples = np.add.outer(np.arange(sweep.planes) * canvas.plane, samples).ravel()
    reaches = [max(w + p - 2, 1) for w, p in zip(window, sweep.patch, strict=True)]
    reaches[-1] += RUN
    bases, firsts, selves = tables
    return [
        Search(tiles, bases, firsts, selves, starts, penalties, samples)
        for tiles in _tiles(list(origins), reaches)
    ]
