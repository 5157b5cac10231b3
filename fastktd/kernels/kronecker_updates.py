"""KTD's masked unfoldings and multiplicative updates, which visit observed entries only.

Arrays are laid out as in `kronecker`. `lanes` is a tuple as long as a row of A or X: its length
is known when a kernel is compiled, so that a whole row is one vector and stays in registers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastktd.kernels.kronecker import TINY, Unfolding, tile_span
from fastktd.runtime.arrays import Bools, Doubles, Floats, Indices
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, maximum, put, splat, store, total

#: The paper's rectifier, as the least share of a value that one update leaves.
LEAST_RATIO = 1e-3
# Tiles are updated in runs short enough for their rows to stay in the first-level cache.
_RUN = 32

Lanes = tuple[bool, ...]


class Entries(NamedTuple):
    """The observed entries of an unfolding, tile by tile, with a row for each task."""

    tiles: NDArray[np.int32]  # j
    places: NDArray[np.int32]  # k
    values: Floats  # (A Xᵀ)[j, k]
    counts: Indices  # how much of each row is in use
    ends: Indices  # for each tile, one past its last entry in its task's row

    @classmethod
    def empty(cls, tiles: Unfolding, tasks: int) -> "Entries":
        """Room for every entry; memory that is never written costs nothing."""
        shape = (tasks, min(tiles.per_task, tiles.corners.size) * tiles.offsets.size)
        return cls(
            np.empty(shape, np.int32),
            np.empty(shape, np.int32),
            np.empty(shape, np.float32),
            np.empty(tasks, np.int64),
            np.empty_like(tiles.corners),
        )


@kernel
def list_observed(
    task: int,
    worker: int,
    tiles: Unfolding,
    lanes: Lanes,
    intensities: Floats,
    patterns: Floats,
    entries: Entries,
    observed: Bools,
) -> None:
    """Overwrite `entries` with the masked unfolding W ∘ A Xᵀ."""
    width, count = len(lanes), 0
    rows, places, values = entries.tiles[task], entries.places[task], entries.values[task]
    first, last = tile_span(task, tiles)
    for j in range(first, last):
        corner = at(tiles.corners, j)
        for k in range(tiles.offsets.size):  # with no branch for random gaps to defeat
            put(rows, count, j)
            put(places, count, k)
            count += at(observed, corner + at(tiles.offsets, k))
        put(entries.ends, j, count)
    put(entries.counts, task, count)
    for e in range(count):
        row = load(intensities, at(rows, e) * width, width)
        put(values, e, total(row * load(patterns, at(places, e) * width, width)))


@kernel
def update_intensities(
    task: int,
    worker: int,
    tiles: Unfolding,
    lanes: Lanes,
    intensities: Floats,
    patterns: Floats,
    entries: Entries,
    residual: Floats,
    smoothing: Floats,
    ridge: np.float32,
    damping: np.float32,
    sums: Floats,
) -> None:
    """Update A in place, and gather what the update of X needs.

    With M = W ∘ A Xᵀ, T = residual + M and D = damping · (row sums of A):
    A ← A ∘ [T X + smoothing[1] + D]₊ ⊘ (M X + ridge · A + smoothing[0] + D).
    `smoothing` may be empty. `entries.values` is left holding T, and `sums[task]` is overwritten
    with (T − M)ᵀ A and Mᵀ A for the new A.
    """
    width, mine, start = len(lanes), sums[task], 0
    rows, places, values = entries.tiles[task], entries.places[task], entries.values[task]
    for i in range(mine.size):
        put(mine, i, 0)
    first, last = tile_span(task, tiles)
    for run in range(first, last, _RUN):
        end = start
        for j in range(run, min(run + _RUN, last)):
            corner, old = at(tiles.corners, j), load(intensities, j * width, width)
            # The ratio is formed as 1 + descent / below, which keeps small residuals' digits.
            descent = old * -ridge
            below = old * ridge + (total(old) * damping + np.float32(TINY))
            if smoothing.size:
                positive = load(smoothing, j * width, width)
                descent += load(smoothing, intensities.size + j * width, width) - positive
                below += positive
            begin, end = end, at(entries.ends, j)
            for e in range(begin, end):
                k, value = at(places, e), at(values, e)
                error = at(residual, corner + at(tiles.offsets, k))
                pattern = load(patterns, k * width, width)
                descent += pattern * error
                below += pattern * value
                put(values, e, value + error)
            store(intensities, j * width, old * maximum(descent / below + 1, LEAST_RATIO))
        for e in range(start, end):
            row, here = load(intensities, at(rows, e) * width, width), at(places, e) * width
            value = total(row * load(patterns, here, width))
            store(mine, here, load(mine, here, width) + row * (at(values, e) - value))
            here += patterns.size
            store(mine, here, load(mine, here, width) + row * value)
        start = end


@kernel
def refresh_residual(
    task: int,
    worker: int,
    tiles: Unfolding,
    lanes: Lanes,
    intensities: Floats,
    patterns: Floats,
    entries: Entries,
    residual: Floats,
    norms: Floats,
    squares: Doubles,
) -> None:
    """Scale A's columns by `norms`, then set residual = T − M and squares[task] = ‖T − M‖².

    `entries.values` holds T on entry, and M = W ∘ A Xᵀ on return.
    """
    width, start, summed = len(lanes), 0, 0.0
    rows, places, values = entries.tiles[task], entries.places[task], entries.values[task]
    scale = load(norms, 0, width)
    first, last = tile_span(task, tiles)
    for run in range(first, last, _RUN):
        stop = min(run + _RUN, last)
        for j in range(run, stop):
            store(intensities, j * width, load(intensities, j * width, width) * scale)
        end = at(entries.ends, stop - 1)
        for e in range(start, end):
            j, k = at(rows, e), at(places, e)
            value = total(load(intensities, j * width, width) * load(patterns, k * width, width))
            error = at(values, e) - value
            put(residual, at(tiles.corners, j) + at(tiles.offsets, k), error)
            put(values, e, value)
            summed += np.float64(error) * error
        start = end
    put(squares, task, summed)


@kernel
def apply_laplacians(
    task: int,
    worker: int,
    tiles: Unfolding,
    intensities: Floats,
    lines: Indices,
    bands: Floats,
    ridge: np.float32,
    smoothing: Floats,
    penalties: Floats,
) -> None:
    """smoothing = (Q⁺A, Q⁻A), unless empty; penalties[task] = diag(Aᵀ(Q⁺ − Q⁻ + ridge) A).

    Q⁺ − Q⁻ is a sum over axes n, along which lines[n, 0] tiles lie lines[n, 1] apart.
    Entry (i, i + d) of its n-th term is bands[n, i, d + 2], which is negative for odd d.
    """
    width, summed = intensities.shape[1], penalties[task]
    summed[:] = 0
    first, last = tile_span(task, tiles)
    for j in range(first, last):
        for p in range(0, width, LANES):
            here = j * width + p
            positive = negative = splat(0, LANES)
            for n in range(len(lines)):
                length, stride = np.uint32(at(lines, 2 * n)), np.uint32(at(lines, 2 * n + 1))
                band = 5 * (n * bands.shape[1] + np.int64(np.uint32(j) // stride % length)) + 2
                for d in range(-2, 3):
                    weight = at(bands, band + d)  # zero past the line's ends
                    there = here + d * np.int64(stride) * width * (weight != 0)
                    if d & 1:
                        negative -= load(intensities, there, LANES) * weight
                    else:
                        positive += load(intensities, there, LANES) * weight
            if smoothing.size:
                store(smoothing, here, positive)
                store(smoothing, intensities.size + here, negative)
            row = load(intensities, here, LANES)
            store(summed, p, load(summed, p, LANES) + row * (positive - negative + row * ridge))
