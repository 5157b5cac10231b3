"""KTD's products and its start. No unfolding is ever materialised.

Entry (j, k) of an unfolding is `canvas.flat[corners[j] + offsets[k]]`. Intensities (A) have a row
for each tile and patterns (X) a row for each place in a tile; the rows of both are padded with
zeros to `row_width`. `scratch` has a row for each worker.
"""

from typing import Any, NamedTuple

import numpy as np

from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.compiling import step
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, maximum, put, splat, store, total

# The most of a tile's brightness that its start may spend on contrast, and the least brightness:
# multiplicative updates cannot leave zero.
_MOST_CONTRAST, _DIMMEST = 0.9, 1e-3
TINY = 1e-20


class Unfolding(NamedTuple):
    """A Kronecker unfolding, as flat indices into a canvas."""

    corners: Indices
    offsets: Indices
    per_task: int


def whole_vectors(count: int) -> int:
    """`count`, rounded up to a multiple of the vector length."""
    return -(-count // LANES) * LANES


def row_width(count: int) -> int:
    """The padded length of a row of A or X: LLVM splits only powers of two into vectors well."""
    return max(LANES, 1 << (count - 1).bit_length())


@step
def tile_span(task: int, tiles: Unfolding) -> tuple[int, int]:
    """A task's first tile, and one past its last."""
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


@kernel
def add_product(
    task: int,
    worker: int,
    tiles: Unfolding,
    intensities: Floats,
    transposed: Floats,
    lift: np.float32,
    canvas: Floats,
    scratch: Floats,
) -> None:
    """canvas += fold(A · transposed) − lift, where `transposed` is ±Xᵀ, padded along both axes."""
    values, width = scratch[worker], intensities.shape[1]
    first, last = tile_span(task, tiles)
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
    tiles: Unfolding,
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
    squared = threshold * threshold + np.float32(TINY)
    first, last = tile_span(task, tiles)
    for j in range(first, last):
        corner, mean = at(tiles.corners, j), np.float32(0)
        for k in range(size):
            value = at(canvas, corner + at(tiles.offsets, k))
            put(values, k, value)
            mean += value
        brightness = max(mean / np.float32(size) + lift, np.float32(_DIMMEST))
        sums = splat(0, LANES)
        for p in range(0, width, LANES):
            along = maximum(_combine(values, 0, directions, p), 0)
            along *= along * along / (along * along + squared) * load(peaks, p, LANES)
            store(intensities, j * width + p, along)
            sums += along
        wanted = total(sums) + np.float32(TINY)
        contrast = min(wanted, np.float32(_MOST_CONTRAST) * brightness)
        gain, spare = contrast / wanted, (brightness - contrast) / np.float32(count)
        for p in range(0, width, LANES):
            along = load(intensities, j * width + p, LANES)
            store(intensities, j * width + p, (along * gain + spare) * load(norms, p, LANES))
