"""Tiles of bounded size, which keep time and memory linear in the data, and threads to run them."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.fft import next_fast_len

from fastktd.numerics.tiling import even_sides
from fastktd.runtime.arrays import Array, Shape
from fastktd.runtime.progress import Report, silent
from fastktd.runtime.threads import budget, fair_share

# A tile's models then hold about 100 MB.
_TILE_ENTRIES = 1 << 19
# Every side but the longest may get a dense basis, whose cost for each entry grows with the side.
_SIDE, _LONGEST_SIDE = 256, 1 << 15
# Context on each end of a cut along an ordered axis, as a share of the side.
_MARGIN = 1 / 16
# Past the first two, a tile is in memory for each so many entries: about twice their own bytes.
_ENTRIES_PER_THREAD = 24 * _TILE_ENTRIES

#: No side of a tile but the longest exceeds this.
DENSE_SIDE = math.ceil(_SIDE * (1 + 2 * _MARGIN))

Item = TypeVar("Item")
Result = TypeVar("Result")


class Tile(NamedTuple):
    whole: tuple[slice, ...]  # what is read
    core: tuple[slice, ...]  # what is written; the cores of all tiles partition the array

    @property
    def inner(self) -> tuple[slice, ...]:
        """Where the core lies within the whole."""
        pairs = zip(self.core, self.whole, strict=True)
        return tuple(slice(c.start - w.start, c.stop - w.start) for c, w in pairs)


class Frame:
    """The layout in which a tile is quickest to work on.

    Axes of length 1 are dropped, the longest comes last, and a long ordered one is padded with
    zeros to a length that the cosine transform is quick at.
    """

    def __init__(self, shape: Shape, ordered: Collection[int]) -> None:
        self._axes = sorted(range(len(shape)), key=shape.__getitem__)
        self._shape = [shape[axis] for axis in self._axes]
        kept = [axis for axis in self._axes if shape[axis] > 1]
        self.ordered = tuple(new for new, axis in enumerate(kept) if axis in ordered)
        length = max(shape)
        long = length > DENSE_SIDE and self._axes[-1] in ordered
        self._padding = next_fast_len(length, real=True) - length if long else 0

    def inward(self, array: Array) -> Array:
        array = array.transpose(self._axes).squeeze()
        return np.ascontiguousarray(
            np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, self._padding)])
        )

    def outward(self, array: Array) -> Array:
        return array[..., : self._shape[-1]].reshape(self._shape).transpose(np.argsort(self._axes))


def _sides(shape: Shape) -> list[int]:
    """The sides of equal tiles that cover `shape`."""
    longest = max(range(len(shape)), key=lambda axis: (shape[axis], axis))
    limits = [min(n, _LONGEST_SIDE if axis == longest else _SIDE) for axis, n in enumerate(shape)]
    sides = zip(shape, even_sides(_TILE_ENTRIES, limits), strict=True)
    return [math.ceil(length / math.ceil(length / int(side))) for length, side in sides]


def tiles(shape: Shape, ordered: Collection[int]) -> list[Tile]:
    cuts = []
    for axis, (length, side) in enumerate(zip(shape, _sides(shape), strict=True)):
        margin = math.ceil(side * _MARGIN) if axis in ordered else 0
        edges = [(start, min(start + side, length)) for start in range(0, length, side)]
        cuts.append([(slice(max(a - margin, 0), b + margin), slice(a, b)) for a, b in edges])
    return [Tile(*zip(*cut, strict=True)) for cut in itertools.product(*cuts)]


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
) -> Iterator[Result]:
    """`map`, with each item on one thread. BLAS and the kernels release the interpreter's lock."""
    threads = min(fair_share(), len(items), most or len(items))
    if threads < 2:
        yield from map(work, items)
        return

    def alone(item: Item) -> Result:
        with budget(1):
            return work(item)

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(alone, items)


def each_tile(
    work: Callable[[Tile, Report], None], chosen: Sequence[Tile], entries: int, report: Report
) -> None:
    """Run `work` on tiles of an array of `entries`, reporting from the calling thread alone."""
    if len(chosen) == 1:
        work(chosen[0], report)
        return
    most = 2 + entries // _ENTRIES_PER_THREAD
    for done, _ in enumerate(in_threads(lambda tile: work(tile, silent), chosen, most), 1):
        report(done / len(chosen))
