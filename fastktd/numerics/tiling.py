"""The shape of a tile, a window or a sample."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from fastktd.runtime.arrays import Box, Shape


def even_sides(
    entries: float, limits: Sequence[int], rounded: Callable[[float], float] = float
) -> list[float]:
    """The sides of the box of `entries` that is most nearly a cube.

    No side passes its limit: what short axes leave over goes to the long ones.
    """
    sides = list(map(float, limits))
    for done, axis in enumerate(sorted(range(len(limits)), key=limits.__getitem__)):
        sides[axis] = min(rounded(entries ** (1 / (len(limits) - done))), limits[axis])
        entries /= sides[axis]
    return sides


def window_shape(entries: float, shape: Shape, channel_axis: int | None = 0) -> Shape:
    """A part of `shape` with every channel and about `entries`, as near a cube as it allows."""
    limits = [1 if axis == channel_axis else length for axis, length in enumerate(shape)]
    sides = even_sides(entries * math.prod(limits) / math.prod(shape), limits, math.ceil)
    return tuple(shape[a] if a == channel_axis else int(side) for a, side in enumerate(sides))


def tiles_with_halos(shape: Shape, entries: int, halo: int) -> Iterator[tuple[Box, Box, Box]]:
    """Equal tiles of every channel and up to about `entries`, which cover `shape`.

    Yields each tile, the tile with its `halo`, and where the first lies in the second.
    """
    spans = []
    for length, side in zip(shape, window_shape(entries, shape), strict=True):
        edges = np.linspace(0, length, -(-length // side) + 1).astype(int).tolist()
        lows = [max(start - min(halo, side // 4), 0) for start in edges]
        spans.append(
            [
                (slice(a, b), slice(low, b + min(halo, side // 4)), slice(a - low, b - low))
                for a, b, low in zip(edges, edges[1:], lows, strict=False)
            ]
        )
    for tile in product(*spans):
        core, padded, inner = zip(*tile, strict=True)
        yield core, padded, inner
