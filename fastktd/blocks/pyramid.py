"""The smaller copies of an image, made from local means."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastktd.blocks.grid import Block, Grid
from fastktd.problem.casting import cast
from fastktd.problem.masks import find_gaps
from fastktd.runtime.arrays import Array, Indices, Shape


def _edges(span: slice, length: int, larger: int) -> Indices:
    """Where the entries of `span` begin and end along the larger level's axis."""
    places = np.arange(span.start, span.stop + 1)
    for factor in (larger // length, -(-larger // length)):
        if length in (larger // factor, -(-larger // factor)):
            return np.minimum(places * factor, larger)
    return places * larger // length


@dataclass(frozen=True)
class Reduction:
    """The level of `shape` that follows the stored array `larger`."""

    larger: Any
    shape: Shape
    nodata: complex | None

    def grid(self, unit: Shape) -> Grid:
        """Blocks that are each made from about one block's worth of the larger level."""
        shape, larger = self.shape, self.larger.shape
        if len(larger) != len(shape) or any(n > m for n, m in zip(shape, larger, strict=True)):
            raise ValueError(f"a level of shape {shape} cannot follow one of shape {larger}")
        share = math.prod(shape) / math.prod(larger)
        return Grid.growing(shape, unit, (0,) * len(shape), share=share)

    def _edges(self, block: Block) -> list[Indices]:
        return list(map(_edges, block.core, self.shape, self.larger.shape))

    def read(self, block: Block) -> Array:
        return self.larger[tuple(slice(int(e[0]), int(e[-1])) for e in self._edges(block))]

    def means(self, values: Array, block: Block) -> Array:
        """`block`, from what was `read`. Gaps count for nothing, and stay where they are all."""
        seen, gaps = np.empty(values.shape, bool), np.empty(values.shape, bool)
        find_gaps(values, {}, self.nodata, seen, gaps)
        starts = [e[:-1] - e[0] for e in self._edges(block)]
        sums, counts = np.where(seen, values, 0), seen
        for axis, along in enumerate(starts):
            sums = np.add.reduceat(sums, along, axis, np.result_type(values.dtype, np.float64))
            counts = np.add.reduceat(counts, along, axis, np.int32)
        means = cast(sums / np.maximum(counts, 1), values.dtype, self.nodata)
        return np.where(counts > 0, means, values[np.ix_(*starts)])
