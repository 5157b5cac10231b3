"""The entries near the edges of blocks, copied aside so that margins are cheap to read.

A chunk is decoded whole, however little of it a margin needs. With chunks as large as blocks,
each chunk of a volume would be decoded 27 times; with halos it is twice.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fastktd.blocks.grid import Grid, Region, shape_of, within
from fastktd.runtime.arrays import Array, Shape

# Halos cost about as much as decoding everything three times.
_MOST_DECODINGS = 4


def halos_pay(grid: Grid, chunk: Shape) -> bool:
    """Whether blocks that read their own margins would decode each `chunk` too often."""
    times = (
        sum(-(-min(b + reach, n) // side) - max(a - reach, 0) // side for a, b in pairwise(edges))
        / -(-n // side)
        for n, edges, reach, side in zip(grid.shape, grid.edges, grid.margin, chunk, strict=True)
    )
    return math.prod(times) > _MOST_DECODINGS


def _along(axis: int, region: tuple[Any, ...], span: Any) -> tuple[Any, ...]:
    return (*region[:axis], span, *region[axis + 1 :])


@dataclass(frozen=True)
class Halos:
    """Stands for `data` where the padded blocks of `grid` are read, once every core has been set.

    The array of an axis holds, one after the other, the slabs within a margin of its inner edges.
    """

    data: Any
    grid: Grid
    slabs: dict[int, Any]

    @classmethod
    def of(cls, data: Any, grid: Grid, create: Callable[[str, Shape, Shape], Any]) -> "Halos":
        """`create(name, shape, chunks)` opens an array for slabs. No two blocks share a chunk."""
        block, slabs = tuple(sizes[0] for sizes in grid.chunks), {}
        for axis, (edges, reach) in enumerate(zip(grid.edges, grid.margin, strict=True)):
            if length := 2 * reach * (len(edges) - 2):
                shape = _along(axis, grid.shape, length)
                slabs[axis] = create(str(axis), shape, _along(axis, block, reach))
        return cls(data, grid, slabs)

    @property
    def shape(self) -> Shape:
        return self.grid.shape

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    def _kept_at(self, axis: int, edge: int, slab: Region) -> Region:
        """Where `slab`, which lies along `edge`, is in the array of `axis`."""
        number = self.grid.edges[axis].index(edge)
        shift = (2 * number - 1) * self.grid.margin[axis] - edge
        return _along(axis, slab, slice(slab[axis].start + shift, slab[axis].stop + shift))

    def __setitem__(self, core: Region, values: Array) -> None:
        for axis, slabs in self.slabs.items():
            start, stop, reach = core[axis].start, core[axis].stop, self.grid.margin[axis]
            spans = {start: slice(start, min(start + reach, stop)), stop: slice(stop - reach, stop)}
            for edge in spans.keys() - {0, self.shape[axis]}:
                slab = _along(axis, core, spans[edge])
                slabs[self._kept_at(axis, edge, slab)] = values[within(slab, core)]

    def __getitem__(self, padded: Region) -> Array:
        values, rest = np.empty(shape_of(padded), self.dtype), padded
        for axis, slabs in self.slabs.items():
            edges, span = self.grid.edges[axis], padded[axis]
            start = edges[bisect_left(edges, span.start)]
            stop = edges[bisect_right(edges, span.stop) - 1]
            for edge, margin in ((start, slice(span.start, start)), (stop, slice(stop, span.stop))):
                if margin.start < margin.stop:
                    slab = _along(axis, rest, margin)
                    values[within(slab, padded)] = slabs[self._kept_at(axis, edge, slab)]
            rest = _along(axis, rest, slice(start, stop))
        values[within(rest, padded)] = self.data[rest]
        return values
