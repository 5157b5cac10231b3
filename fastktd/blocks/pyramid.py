"""The smaller copies of an image, made from local means."""

import math
from typing import Any

import numpy as np

from fastktd.arrays import Array, Indices, Shape
from fastktd.blocks.grid import Block, Grid
from fastktd.casting import cast
from fastktd.marks import find_gaps


def level_grid(larger: Shape, shape: Shape, unit: Shape) -> Grid:
    """Blocks of a level of `shape`, each made from about one block's worth of `larger`."""
    if len(larger) != len(shape) or any(n > m for n, m in zip(shape, larger, strict=True)):
        raise ValueError(f"a level of shape {shape} cannot follow one of shape {larger}")
    return Grid.growing(shape, unit, (0,) * len(shape), share=math.prod(shape) / math.prod(larger))


def _edges(span: slice, length: int, larger: int) -> Indices:
    """Where the entries of `span` begin and end along the larger level's axis."""
    places = np.arange(span.start, span.stop + 1)
    for factor in (larger // length, -(-larger // length)):
        if length in (larger // factor, -(-larger // factor)):
            return np.minimum(places * factor, larger)
    return places * larger // length


def reduced(larger: Any, shape: Shape, nodata: complex | None, block: Block) -> Array:
    """A `block` of the level of `shape`. Gaps count for nothing, and stay where they are all."""
    edges = list(map(_edges, block.core, shape, larger.shape))
    values = larger[tuple(slice(int(e[0]), int(e[-1])) for e in edges)]
    seen, gaps = np.empty(values.shape, bool), np.empty(values.shape, bool)
    find_gaps(values, {}, nodata, seen, gaps)
    starts = [e[:-1] - e[0] for e in edges]
    sums, counts = np.where(seen, values, 0), seen
    for axis, along in enumerate(starts):
        sums = np.add.reduceat(sums, along, axis, np.result_type(values.dtype, np.float64))
        counts = np.add.reduceat(counts, along, axis, np.int32)
    means = cast(sums / np.maximum(counts, 1), values.dtype, nodata)
    return np.where(counts > 0, means, values[np.ix_(*starts)])
