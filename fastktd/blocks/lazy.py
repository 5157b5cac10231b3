"""Dask arrays in, lazy Dask arrays out."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from numpy.typing import DTypeLike

from fastktd.blocks.graphs import reduced_apart
from fastktd.blocks.grid import Block, Grid
from fastktd.blocks.overview import Overview
from fastktd.blocks.plan import Plan
from fastktd.blocks.source import Piece, Source, with_axes
from fastktd.problem.axes import Layout
from fastktd.problem.description import Description
from fastktd.runtime.arrays import Array, Shape
from fastktd.tasks.task import Task
from fastktd.tasks.texturing import Texturing

# For texture, the chunks of an array of up to this many entries become one block.
_MOST_JOINED = 1 << 28


def _on_block(
    function: Callable[..., Array],
    grid: Grid,
    keywords: dict[str, Any],
    names: list[str],
    *arrays: Any,
    block_id: Shape,
) -> Array:
    data, *masks = arrays[: len(names)]
    masks = [np.broadcast_to(mask, data.shape) for mask in masks]
    piece = dict(zip(names, [data, *masks], strict=True)) | keywords
    return function(piece, grid.block(block_id), *(box.item() for box in arrays[len(names) :]))


def _in_blocks(array: Any, grid: Grid) -> Any:
    """`array` in the chunks of `grid`, with its margins."""
    chunks = tuple(c if n > 1 else (1,) for c, n in zip(grid.chunks, array.shape, strict=True))
    depth = {axis: grid.margin[axis] for axis, sizes in enumerate(chunks) if len(sizes) > 1}
    depth = {axis: reach for axis, reach in depth.items() if reach}
    array = array.rechunk(chunks)
    return da.overlap.overlap(array, depth, "none", allow_rechunk=False) if depth else array


def _boxed(function: Callable[[Piece, Block], Any], piece: Piece, block: Block) -> Array:
    box = np.empty((1,) * len(block.core), object)
    box[(0,) * box.ndim] = function(piece, block)
    return box


class DaskSource(Source):
    def __init__(self, data: Any, description: Description) -> None:
        if np.isnan(data.shape).any():
            raise ValueError("data has chunks of unknown size; call its compute_chunk_sizes()")
        super().__init__(data, description)

    def _fetched(self, slices: Any) -> Any:
        return dask.compute(slices)[0]

    def mapped(
        self, function: Callable[..., Array], grid: Grid, *shared: Any, **options: Any
    ) -> Any:
        """`function(piece, block, *shared)` of each block, with the `options` of `map_blocks`.

        Each of `shared` is a lazy array of one object.
        """
        task = partial(_on_block, function, grid, self.keywords, ["data", *self.masks])
        masks = (with_axes(da.asarray(m), self.aligned[name]) for name, m in self.masks.items())
        arrays = (_in_blocks(array, grid) for array in (self.data, *masks))
        return da.map_blocks(task, *arrays, *shared, **options)

    def boxes(self, function: Callable[[Piece, Block], Any]) -> Any:
        """A lazy array with one object for each block."""
        grid = Grid.merging(self.data.chunks, self.whole_channels)
        meta = np.empty((0,) * self.data.ndim, object)
        return self.mapped(partial(_boxed, function), grid, chunks=(1,) * meta.ndim, meta=meta)

    def each[Result](self, function: Callable[[Piece, Block], Result]) -> Iterable[Result]:
        return self.boxes(function).compute().flat


def _overview(layout: Layout, tallies: list[Array]) -> Array:
    return np.full(tallies[0].shape, Overview.of((box.item() for box in tallies), layout))


def lazy_result(
    task: Task, data: Any, description: Description, dtype: DTypeLike | None, threads: int | None
) -> Any:
    """The result of `task`, in the chunks of `data`. Only a sample is computed now."""
    source = DaskSource(data, description)
    plan = Plan.of(task, source, dtype, threads)
    if isinstance(task, Texturing) and max(data.numblocks) > 1:
        if data.size > _MOST_JOINED:
            raise ValueError(
                f"texture=True works on the whole array, and this one has over {_MOST_JOINED} "
                "entries; pass a part round the holes, or data.rechunk(-1) if that fits in memory"
            )
    elif not plan.divisible and max(data.numblocks) > 1:
        raise ValueError(
            "this method must see the whole array, so it cannot work in blocks; pass "
            "data.rechunk(-1) if that fits in memory, or choose another method="
        )
    grid = Grid.merging(data.chunks, plan.margin)
    shared = []
    if plan.tally:
        shared.append(reduced_apart(partial(_overview, plan.layout), source.boxes(plan.tally)))
    # Dask runs a block on each CPU already.
    work = partial(plan.result, threads=threads or (1 if len(grid) > 1 else None))
    meta = meta_from_array(data, dtype=task.result_dtype(plan.dtype))
    return source.mapped(work, grid, *shared, chunks=grid.chunks, meta=meta).rechunk(data.chunks)
