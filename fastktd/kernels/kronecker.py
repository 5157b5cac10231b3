"""KTD's masked unfoldings and updates. No unfolding is ever materialised.

Entry (j, k) of an unfolding is `canvas.flat[corners[j] + offsets[k]]`. Intensities (A) have a row
for each tile and patterns (X) a row for each place in a tile; the rows of both are padded with
zeros to whole vectors. `scratch` and `places` have a row for each worker.
"""

from typing import Any, NamedTuple

import numpy as np

from fastktd.arrays import Bools, Doubles, Floats, Indices
from fastktd.kernels.compiling import step
from fastktd.kernels.parallel import kernel
from fastktd.kernels.simd import LANES, at, load, maximum, put, splat, store, total

#: The paper's rectifier, as the least share of a value that one update leaves.
LEAST_RATIO = 1e-3
#: The most of a tile's brightness that its start may spend on contrast.
MOST_CONTRAST = 0.9
_TINY = 1e-20


class Tiles(NamedTuple):
    """A Kronecker unfolding, as flat indices into a canvas."""

    corners: Indices
    offsets: Indices
    per_task: int


def whole_vectors(count: int) -> int:
    """`count`, rounded up to a multiple of the vector length."""
    return -(-count // LANES) * LANES


@step
def _span(task: int, tiles: Tiles) -> tuple[int, int]:
    return task * tiles.per_task, min((task + 1) * tiles.per_task, tiles.corners.size)


@step
def _combine(weights: Floats, start: int, matrix: Floats, column: int) -> Any:
    """Σ_i weights.flat[start + i] · matrix[i, column : column + LANES]."""
    rows, width = matrix.shape
    first = second = third = fourth = splat(0, LANES)
    for i in range(0, rows, 4):
        here = i * width + column
        first += load(matrix, here, LANES) * at(weights, start + i)
        second += load(matrix, here + width, LANES) * at(weights, start + i + 1)
        third += load(matrix, here + 2 * width, LANES) * at(weights, start + i + 2)
        fourth += load(matrix, here + 3 * width, LANES) * at(weights, start + i + 3)
    return (first + second) + (third + fourth)


@step
def _entry(intensities: Floats, tile: int, patterns: Floats, place: int) -> np.float32:
    """(A Xᵀ)[tile, place]."""
    width = patterns.shape[1]
    sums = load(intensities, tile * width, LANES) * load(patterns, place * width, LANES)
    for p in range(LANES, width, LANES):
        sums += load(intensities, tile * width + p, LANES) * load(
            patterns, place * width + p, LANES
        )
    return total(sums)


@step
def _list_observed(observed: Bools, corner: int, offsets: Indices, places: Indices) -> int:
    """Write a tile's observed places to `places`, with no branch to mispredict, and count them."""
    count = 0
    for k in range(offsets.size):
        put(places, count, k)
        count += at(observed, corner + at(offsets, k))
    return count


@kernel
def add_product(
    task: int,
    worker: int,
    tiles: Tiles,
    intensities: Floats,
    transposed: Floats,
    lift: np.float32,
    canvas: Floats,
    scratch: Floats,
) -> None:
    """canvas += fold(A · transposed) − lift, where `transposed` is ±Xᵀ, padded along both axes."""
    values, width = scratch[worker], intensities.shape[1]
    first, last = _span(task, tiles)
    for j in range(first, last):
        for k in range(0, transposed.shape[1], LANES):
            store(values, k, _combine(intensities, j * width, transposed, k) - lift)
        corner = at(tiles.corners, j)
        for k in range(tiles.offsets.size):
            here = corner + at(tiles.offsets, k)
            put(canvas, here, at(canvas, here) + at(values, k))


@kernel
def start_intensities(
    task: int,
    worker: int,
    tiles: Tiles,
    canvas: Floats,
    directions: Floats,
    peaks: Floats,
    norms: Floats,
    count: int,
    threshold: np.float32,
    lift: np.float32,
    intensities: Floats,
    scratch: Floats,
) -> None:
    """Overwrite A so that the `count` patterns (1 + direction / peak) / norm match canvas + lift.

    A tile's positive coefficients c along `directions` are shrunk to c³ / (c² + threshold²), and
    the brightness that they leave is spread evenly over the patterns.
    """
    values, width, size = scratch[worker], intensities.shape[1], tiles.offsets.size
    values[size:] = 0
    squared = threshold * threshold + np.float32(_TINY)
    first, last = _span(task, tiles)
    for j in range(first, last):
        corner, mean = at(tiles.corners, j), np.float32(0)
        for k in range(size):
            value = at(canvas, corner + at(tiles.offsets, k))
            put(values, k, value)
            mean += value
        brightness = max(mean / np.float32(size) + lift, np.float32(LEAST_RATIO))
        sums = splat(0, LANES)
        for p in range(0, width, LANES):
            along = maximum(_combine(values, 0, directions, p), 0)
            along *= along * along / (along * along + squared) * load(peaks, p, LANES)
            store(intensities, j * width + p, along)
            sums += along
        wanted = total(sums) + np.float32(_TINY)
        contrast = min(wanted, np.float32(MOST_CONTRAST) * brightness)
        gain, spare = contrast / wanted, (brightness - contrast) / np.float32(count)
        for p in range(0, width, LANES):
            along = load(intensities, j * width + p, LANES)
            store(intensities, j * width + p, (along * gain + spare) * load(norms, p, LANES))


@kernel
def update_intensities(
    task: int,
    worker: int,
    tiles: Tiles,
    observed: Bools,
    residual: Floats,
    intensities: Floats,
    patterns: Floats,
    smoothing: Floats,
    ridge: np.float32,
    damping: np.float32,
    sums: Floats,
    scratch: Floats,
    places: Indices,
) -> None:
    """Update A in place, and gather what the update of X needs.

    With M = W ∘ A Xᵀ, T = residual + M and D = damping · (row sums of A):
    A ← A ∘ [T X + smoothing[1] + D]₊ ⊘ (M X + ridge · A + smoothing[0] + D).
    `smoothing` may be empty. `residual` is left holding T; `sums[task]` is overwritten with
    (T − M)ᵀ A and Mᵀ A for the new A.
    """
    size, width = patterns.shape
    seen, errors, own, mine = places[worker], scratch[worker], scratch[worker, size:], sums[task]
    for i in range(mine.size):
        put(mine, i, 0)
    first, last = _span(task, tiles)
    for j in range(first, last):
        corner, row = at(tiles.corners, j), j * width
        count = _list_observed(observed, corner, tiles.offsets, seen)
        for e in range(count):
            here = corner + at(tiles.offsets, at(seen, e))
            error, value = at(residual, here), _entry(intensities, j, patterns, at(seen, e))
            put(errors, e, error)
            put(own, e, value)
            put(residual, here, error + value)
        mass = splat(0, LANES)
        for p in range(0, width, LANES):
            mass += load(intensities, row + p, LANES)
        held = total(mass) * damping + np.float32(_TINY)
        for p in range(0, width, LANES):
            old = load(intensities, row + p, LANES)
            # The ratio is formed as 1 + descent / below, which keeps small residuals' digits.
            descent, below = old * -ridge, old * ridge + held
            if smoothing.size:
                positive = load(smoothing, row + p, LANES)
                descent += load(smoothing, intensities.size + row + p, LANES) - positive
                below += positive
            for e in range(count):
                pattern = load(patterns, at(seen, e) * width + p, LANES)
                descent += pattern * at(errors, e)
                below += pattern * at(own, e)
            store(intensities, row + p, old * maximum(descent / below + 1, LEAST_RATIO))
        for e in range(count):
            k = at(seen, e)
            value = _entry(intensities, j, patterns, k)
            error = at(errors, e) + (at(own, e) - value)
            for p in range(0, width, LANES):
                new, here = load(intensities, row + p, LANES), k * width + p
                store(mine, here, load(mine, here, LANES) + new * error)
                here += size * width
                store(mine, here, load(mine, here, LANES) + new * value)


@kernel
def subtract_observed(
    task: int,
    worker: int,
    tiles: Tiles,
    observed: Bools,
    residual: Floats,
    intensities: Floats,
    patterns: Floats,
    norms: Floats,
    squares: Doubles,
    places: Indices,
) -> None:
    """Scale A's columns by `norms`; residual −= W ∘ A Xᵀ; squares[task] = ‖W ∘ residual‖²."""
    seen, width, summed = places[worker], patterns.shape[1], 0.0
    first, last = _span(task, tiles)
    for j in range(first, last):
        for p in range(0, width, LANES):
            here = j * width + p
            store(intensities, here, load(intensities, here, LANES) * load(norms, p, LANES))
        corner = at(tiles.corners, j)
        for e in range(_list_observed(observed, corner, tiles.offsets, seen)):
            here = corner + at(tiles.offsets, at(seen, e))
            error = at(residual, here) - _entry(intensities, j, patterns, at(seen, e))
            put(residual, here, error)
            summed += np.float64(error) * error
    put(squares, task, summed)


@kernel
def add_laplacian_products(
    task: int,
    worker: int,
    tiles: Tiles,
    intensities: Floats,
    bands: Floats,
    stride: int,
    smoothing: Floats,
) -> None:
    """smoothing[0] += Q⁺ A and smoothing[1] += Q⁻ A along the axis whose tiles are `stride` apart.

    Q = Q⁺ − Q⁻ has five bands, with Q[i, i + d] in bands[i, d + 2]. Its odd bands are Q⁻.
    """
    length, width = bands.shape[0], intensities.shape[1]
    first, last = _span(task, tiles)
    for j in range(first, last):
        i = j // stride % length
        for d in range(max(-2, -i), min(3, length - i)):
            weight, part = abs(at(bands, 5 * i + d + 2)), (d & 1) * intensities.size
            for p in range(0, width, LANES):
                neighbour = load(intensities, (j + d * stride) * width + p, LANES)
                here = part + j * width + p
                store(smoothing, here, load(smoothing, here, LANES) + neighbour * weight)
