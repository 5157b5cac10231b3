"""The two steps of filling from exemplars: choose a source for each patch, and paste them all.

The layout is that of `patches`: a (planes, plane) canvas, with a patch known by its base index.
"""

import numpy as np

from fastktd.kernels.dense import APART, buffer
from fastktd.kernels.matching import CANDIDATE_BLOCK
from fastktd.kernels.patches import Patch, blend, gather
from fastktd.runtime import threads
from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.parallel import kernel
from fastktd.runtime.shuffles import load_runs
from fastktd.runtime.simd import LANES, at, maximum, put, store

_TASK_PATCHES = 32
_ROWS = CANDIDATE_BLOCK // LANES


@kernel
def _choose(
    task: int, worker: int, canvas: Floats, contrast: Floats, targets: Indices, wanted: Floats,
    rows: Indices, inertia: np.float32, samples: Indices, scratch: Floats, sources: Indices,
    distances: Floats,
) -> None:  # fmt: skip
    costs = scratch[worker]
    for i in range(task * _TASK_PATCHES, min((task + 1) * _TASK_PATCHES, targets.size)):
        starts, least = rows[i], at(wanted, i)
        for row in range(0, starts.size, _ROWS):
            sums = maximum(least - load_runs(contrast, 0, starts, row, _ROWS, LANES), 0)
            for offset in samples:
                steps = load_runs(canvas, offset, starts, row, _ROWS, LANES)
                steps = steps - at(canvas, at(targets, i) + offset)
                sums = sums + steps * steps
            store(costs, row * LANES, sums)
        best, cost = 0, at(costs, 0)
        for number in range(starts.size * LANES):
            if at(costs, number) < cost:
                best, cost = number, at(costs, number)
        best = 0 if at(costs, 0) <= inertia * cost else best
        source, cost = at(starts, best // LANES) + best % LANES, at(costs, best)
        put(sources, i, source)
        put(distances, i, max(cost - max(least - at(contrast, source), 0), 0))


def choose(
    canvas: Floats, contrast: Floats, targets: Indices, wanted: Floats, rows: Indices,
    samples: Indices, inertia: float,
) -> tuple[Indices, Floats]:  # fmt: skip
    """For each target, the candidate with the least distance + max(wanted − contrast, 0).

    Returns its base and its squared distance over `samples`. Target i's candidates are the LANES
    bases from each of `rows[i]` on, and must fill whole CANDIDATE_BLOCKs. `contrast` is a plane
    with a number for each base: −FAR bars it. The first candidate wins if it costs at most
    `inertia` times the least.
    """
    costs = buffer(threads.workers(), rows.shape[1] * LANES + APART)
    found = np.empty(targets.size, np.int64), np.empty(targets.size, np.float32)
    tasks = -(-targets.size // _TASK_PATCHES)
    _choose(
        tasks, canvas, contrast, targets, wanted, rows, np.float32(inertia), samples, costs, *found
    )
    return found


@kernel
def _paste(
    plane: int, worker: int, canvas: Floats, targets: Indices, sources: Indices, weights: Floats,
    patch: Patch, relighting: np.float32, pairs: Floats, sums: Floats,
) -> None:  # fmt: skip
    start, size, pair = plane * canvas.shape[1], patch.offsets.size, pairs[worker]
    for j in range(size):  # what the last plane adds up
        put(pair, j, 1)
    for i in range(targets.size):
        if plane < len(canvas):
            gather(pair, canvas, start, sources[i:], 1, patch)
            gather(pair[1:], canvas, start, targets[i:], 1, patch)
            change = np.float32(0)
            for j in range(size):
                change += at(pair, pair.shape[1] + j) - at(pair, j)
            change *= relighting / np.float32(size)
            for j in range(size):
                put(pair, j, at(pair, j) + change)
        blend(sums, start + at(targets, i), pair, 0, at(weights, i), patch)


def paste(
    canvas: Floats, targets: Indices, sources: Indices, weights: Floats, patch: Patch,
    relighting: float, sums: Floats,
) -> None:  # fmt: skip
    """Add weight · taper · (source + relighting · mean(target − source)) to `sums` at each target.

    `sums` has one plane more than `canvas`, for weight · taper alone.
    """
    pairs, share = (
        buffer(threads.workers(), 2, patch.offsets.size + 2 * LANES),
        np.float32(relighting),
    )
    _paste(len(sums), canvas, targets, sources, weights, patch, share, pairs, sums)
