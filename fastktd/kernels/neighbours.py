"""What an entry's neighbours say of it: their order statistics, and a local regression on them.

Arrays are flat, and a neighbour is an offset from its entry. The caller pads them so that every
offset stays inside.
"""

from collections.abc import Sequence

import numpy as np

from fastktd.kernels.dense import APART, buffer
from fastktd.runtime import threads
from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.compiling import step
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, maximum, minimum, put, splat, store, total

WINDOW = LANES * LANES  # entries that one regression is fitted on
_TASK_ENTRIES, _TASK_WINDOWS = 1 << 12, 16


@kernel
def _rank(
    task: int, worker: int, values: Floats, offsets: Indices, ranks: Indices, reach: int,
    scratch: Floats, out: Floats,
) -> None:  # fmt: skip
    own, first = scratch[worker], reach + task * _TASK_ENTRIES
    for place in range(first, min(first + _TASK_ENTRIES, values.size - reach - LANES + 1), LANES):
        for count in range(offsets.size):  # an insertion sort in each lane
            new = load(values, place + at(offsets, count), LANES)
            for i in range(count):
                old = load(own, i * LANES, LANES)
                store(own, i * LANES, minimum(old, new))
                new = maximum(old, new)
            store(own, count * LANES, new)
        for row in range(ranks.size):
            store(out, row * values.size + place, load(own, at(ranks, row) * LANES, LANES))


def ranked(values: Floats, offsets: Indices, ranks: Sequence[int]) -> Floats:
    """For each of `ranks`, that one of every entry's sorted neighbours, shaped like `values`.

    It is 0 within the offsets' reach of the start, and up to LANES further from the end.
    """
    reach = int(np.abs(offsets).max())
    out = np.zeros((len(ranks), *values.shape), np.float32)
    scratch = buffer(threads.workers(), offsets.size * LANES + APART)
    tasks = -(-values.size // _TASK_ENTRIES)
    _rank(tasks, values.ravel(), offsets, np.array(ranks), reach, scratch, out.ravel())
    return out


@step
def _solve(system: Floats, size: int, stride: int) -> None:
    """Gaussian elimination on the upper triangle; column `size` becomes the solution."""
    for i in range(size):
        pivot = np.float32(1) / at(system, i * stride + i)
        for j in range(i + 1, size):
            factor = at(system, i * stride + j) * pivot
            for k in range(j, size + 1):
                here = j * stride + k
                put(system, here, at(system, here) - factor * at(system, i * stride + k))
    for i in range(size - 1, -1, -1):
        rest = at(system, i * stride + size)
        for j in range(i + 1, size):
            rest -= at(system, i * stride + j) * at(system, j * stride + size)
        put(system, i * stride + size, rest / at(system, i * stride + i))


@kernel
def _regress(
    task: int, worker: int, values: Floats, weights: Floats, corners: Indices, pitch: int,
    pairs: Indices, taper: Floats, core: Indices, ridge: np.float32, scratch: Floats,
    systems: Floats, out: Floats,
) -> None:  # fmt: skip
    terms, system, size = scratch[worker], systems[worker], len(pairs) - 1
    weighted, stride = (size + 1) * WINDOW, size + 1
    for corner in corners[task * _TASK_WINDOWS : (task + 1) * _TASK_WINDOWS]:
        for i in range(size + 1):
            one, other, level = at(pairs, 3 * i), at(pairs, 3 * i + 1), at(pairs, 3 * i + 2)
            for row in range(LANES):
                place = corner + row * pitch
                pair = load(values, place + one, LANES) + load(values, place + other, LANES)
                term = pair * np.float32(0.5) - load(values, place + level, LANES)
                store(terms, i * WINDOW + row * LANES, term)
        for i in range(size + 1):
            for row in range(LANES):
                weight = load(weights, corner + row * pitch, LANES) * load(
                    taper, row * LANES, LANES
                )
                store(
                    terms,
                    weighted + row * LANES,
                    weight * load(terms, i * WINDOW + row * LANES, LANES),
                )
            for j in range(i, size + 1):
                even = odd = splat(np.float32(0), LANES)
                for k in range(0, WINDOW, 2 * LANES):
                    left, right = weighted + k, j * WINDOW + k
                    even += load(terms, left, LANES) * load(terms, right, LANES)
                    odd += load(terms, left + LANES, LANES) * load(terms, right + LANES, LANES)
                put(system, i * stride + j, total(even + odd))
        pull = ridge * at(system, size * stride + size) + np.float32(1e-30)
        for i in range(size):  # the factor outweighs the rounding of the sums
            put(system, i * stride + i, at(system, i * stride + i) * np.float32(1.0001) + pull)
        _solve(system, size, stride)
        for k in range(at(core, 0) // LANES * LANES, at(core, core.size - 1) + 1, LANES):
            fit = load(values, corner + k // LANES * pitch + at(pairs, 3 * size + 2), LANES)
            for i in range(size):
                fit += load(terms, i * WINDOW + k, LANES) * at(system, i * stride + size)
            store(terms, weighted + k, fit)
        for k in core:
            put(out, corner + k // LANES * pitch + k % LANES, at(terms, weighted + k))


def regress(
    values: Floats, weights: Floats, corners: Indices, pitch: int, pairs: Indices, taper: Floats,
    core: Indices, ridge: float,
) -> Floats:  # fmt: skip
    """Predict entries by weighted least squares, fitted in a window round them.

    A window is LANES rows of LANES entries, `pitch` apart, from one of `corners`. A row (a, b, c)
    of `pairs` is the term (values[i + a] + values[i + b]) / 2 − values[i + c]. The last term is
    fitted by the others, with `weights` · `taper` and a ridge of `ridge` times its own energy.
    Returns the fit plus that term's values[i + c], at the sorted `core` entries of each window.
    """
    workers, out = threads.workers(), np.zeros_like(weights)
    scratch = buffer(workers, (len(pairs) + 1) * WINDOW + APART)
    systems = buffer(workers, len(pairs) ** 2 + APART)
    _regress(
        -(-corners.size // _TASK_WINDOWS), values.ravel(), weights.ravel(), corners, pitch, pairs,
        taper, core, np.float32(ridge), scratch, systems, out.ravel(),
    )  # fmt: skip
    return out
