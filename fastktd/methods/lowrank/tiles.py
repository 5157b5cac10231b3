"""Tiles of bounded size, which keep time and memory linear in the data, and threads to run them."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.fft import next_fast_len

from fastktd.numerics.tiling import even_sides
from fastktd.runtime.arrays import Array, Box, Floats, Shape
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


class TileLayout:
    """The layout in which a tile is quickest to work on.

    Axes of length 1 are dropped, the longest comes last, and a long ordered one is padded with
    zeros to a length that the cosine transform is quick at.
    """

    def __init__(self, shape: Shape, ordered: Collection[int]) -> None:
        self._axes = sorted(range(len(shape)), key=shape.__getitem__)
        self._shape = [shape[axis] for axis in self._axes]
        kept = [axis for axis in self._axes if shape[axis] > 1]
        self.ordered = tuple(new for new, axis in enumerate(kept) if axis in ordered)
        self.ordered_as_given = tuple(sorted(self.ordered, key=kept.__getitem__))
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


class Tiling:
    """Tiles that overlap along the `ordered` axes, and fade into each other."""

    def __init__(self, shape: Shape, ordered: Collection[int]) -> None:
        self._shape, self._sides = shape, _sides(shape)
        self.margins = [
            math.ceil(side * _MARGIN) if axis in ordered and side < shape[axis] else 0
            for axis, side in enumerate(self._sides)
        ]
        cut = [axis for axis, margin in enumerate(self.margins) if margin]
        #: The widest gap, along each ordered axis, that the tiles can fill; empty if none is cut.
        self.sight = {
            axis: self.margins[axis] * 3 // 4 if len(ordered) == 1 else self._sides[axis] // 2
            for axis in (ordered if cut else ())
        }

    def boxes(self) -> list[Box]:
        cuts = [
            [slice(max(start - margin, 0), start + side + margin) for start in range(0, n, side)]
            for n, side, margin in zip(self._shape, self._sides, self.margins, strict=True)
        ]
        return list(itertools.product(*cuts))

    def combs(self) -> list[Box]:
        """As many boxes, which each span the array with a step."""
        steps = [-(-n // side) for n, side in zip(self._shape, self._sides, strict=True)]
        cuts = [[slice(start, None, step) for start in range(step)] for step in steps]
        return list(itertools.product(*cuts))

    def fade(self, box: Box) -> Floats:
        """The weights of one of the `boxes`, which sum to 1 over them all."""
        weights = np.ones((), np.float32)
        for span, length, margin in zip(box, self._shape, self.margins, strict=True):
            places = np.arange(span.start, min(span.stop, length), dtype=np.float64) + 0.5
            start, stop, width = span.start + margin, span.stop - margin, margin / 2 + 1e-9
            rise = np.clip(0.5 + (places - start) / width, 0, 1) if span.start else 1
            fall = np.clip(0.5 + (places - stop) / width, 0, 1) * (stop < length)
            weights = weights[..., None] * (rise - fall).astype(np.float32)
        return weights


def in_threads[Item, Result](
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


def each_tile[Result](
    work: Callable[[Box, Report], Result], boxes: Sequence[Box], entries: int, report: Report
) -> Iterator[tuple[Box, Result]]:
    """`work` on tiles of an array of `entries`, in order. Only the calling thread reports."""
    if len(boxes) == 1:
        yield boxes[0], work(boxes[0], report)
        return
    results = in_threads(lambda box: work(box, silent), boxes, 2 + entries // _ENTRIES_PER_THREAD)
    for done, pair in enumerate(zip(boxes, results, strict=True), 1):
        yield pair
        report(done / len(boxes))
