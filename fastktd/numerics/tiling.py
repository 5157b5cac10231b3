"""The shape of a tile, a window or a sample."""

import math
from collections.abc import Callable, Sequence

from fastktd.runtime.arrays import Shape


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
