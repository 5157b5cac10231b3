"""Cutting an array into tiles, one to a SIMD lane, and blending them back.

`tiles` is (packs, entries, lanes). Tile i starts at flat index `corners[i]`, and its entries lie
`offsets` from there.
"""

from fastktd.runtime.arrays import Doubles, Floats, Indices
from fastktd.runtime.compiling import compiled
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, put


@kernel
def cut(
    pack: int, worker: int, source: Floats, corners: Indices, offsets: Indices, tiles: Floats
) -> None:
    """Overwrite `tiles`; spare lanes repeat the last tile."""
    for lane in range(LANES):
        corner = at(corners, min(pack * LANES + lane, corners.size - 1))
        for entry in range(offsets.size):
            value = at(source, corner + at(offsets, entry))
            put(tiles, (pack * offsets.size + entry) * LANES + lane, value)


@compiled
def standardise(tiles: Floats, means: Doubles, squares: Doubles, least: float) -> None:
    """Bring each tile to mean 0 and RMS 1, from the `means` and mean `squares` that are stored.

    Both are (packs, lanes), and zero at first. `squares` are raised to `least`.
    """
    packs, entries, lanes = tiles.shape
    for pack in range(packs):
        values, mean, square = tiles[pack], means[pack], squares[pack]
        for entry in range(entries):
            for lane in range(lanes):
                mean[lane] += values[entry, lane]
        for lane in range(lanes):
            mean[lane] /= entries
        for entry in range(entries):
            for lane in range(lanes):
                square[lane] += (values[entry, lane] - mean[lane]) ** 2
        for lane in range(lanes):
            square[lane] = max(square[lane] / entries, least) ** -0.5
        for entry in range(entries):
            for lane in range(lanes):
                values[entry, lane] = (values[entry, lane] - mean[lane]) * square[lane]
        for lane in range(lanes):
            square[lane] **= -2


@compiled
def blend(
    tiles: Floats, corners: Indices, offsets: Indices, window: Floats, target: Floats
) -> None:
    """Add `window` times each tile to `target`, in a fixed order."""
    for tile in range(corners.size):
        first = tile // LANES * offsets.size * LANES + tile % LANES
        for entry in range(offsets.size):
            place = at(corners, tile) + at(offsets, entry)
            value = at(window, entry) * at(tiles, first + entry * LANES)
            put(target, place, at(target, place) + value)
