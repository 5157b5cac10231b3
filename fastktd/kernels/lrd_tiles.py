"""Cutting an array into tiles, one to a SIMD lane, and blending them back.

`tiles` is (packs, entries, lanes). Tile i starts at flat index `corners[i]`, and its entries lie
`offsets` from there.
"""

from fastktd.runtime.arrays import Floats, Indices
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
