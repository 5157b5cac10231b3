"""Dask arrays in, lazy Dask arrays out."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask._task_spec import Task as Node
from dask._task_spec import TaskRef, convert_legacy_graph
from dask.core import flatten
from numpy.typing import DTypeLike

from fastktd.blocks.grid import Block, Grid
from fastktd.blocks.overview import Overview
from fastktd.blocks.plan import Plan
from fastktd.blocks.source import Piece, Result, Source
from fastktd.problem.axes import Layout
from fastktd.problem.description import Description
from fastktd.runtime.arrays import Array, Shape
from fastktd.tasks.task import Task


def _on_block(
    function: Callable[..., Array],
    grid: Grid,
    keywords: dict[str, Any],
    names: list[str],
    *arrays: Any,
    block_id: Shape,
) -> Array:
    piece = dict(zip(names, arrays, strict=False)) | keywords
    return function(piece, grid.block(block_id), *(box.item() for box in arrays[len(names) :]))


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

    def _arrays(self, grid: Grid) -> list[Any]:
        """The data and each mask, in the chunks of `grid` and with its margins."""
        arrays = [self.data.rechunk(grid.chunks)]
        for name, mask in self.masks.items():
            aligned = self.aligned[name]
            chunks = tuple(c if n > 1 else (1,) for c, n in zip(grid.chunks, aligned, strict=True))
            mask = da.asarray(mask).reshape(aligned).rechunk(chunks)
            arrays.append(da.broadcast_to(mask, grid.shape, grid.chunks))
        depth = {a: grid.margin[a] for a, sizes in enumerate(grid.chunks) if len(sizes) > 1}
        if not any(depth.values()):
            return arrays
        return [da.overlap.overlap(array, depth, "none", allow_rechunk=False) for array in arrays]

    def mapped(
        self, function: Callable[..., Array], grid: Grid, *shared: Any, **options: Any
    ) -> Any:
        """`function(piece, block, *shared)` of each block, with the `options` of `map_blocks`.

        Each of `shared` is a lazy array of one object.
        """
        task = partial(_on_block, function, grid, self.keywords, ["data", *self.masks])
        return da.map_blocks(task, *self._arrays(grid), *shared, token="fastktd", **options)

    def boxes(self, function: Callable[[Piece, Block], Any]) -> Any:
        """A lazy array with one object for each block."""
        grid = Grid.merging(self.data.chunks, self.whole_channels)
        meta = np.empty((0,) * self.data.ndim, object)
        return self.mapped(partial(_boxed, function), grid, chunks=(1,) * meta.ndim, meta=meta)

    def each(self, function: Callable[[Piece, Block], Result]) -> Iterable[Result]:
        return self.boxes(function).compute().flat


def _gathered(layout: Layout, *tallies: Array) -> Array:
    return np.full(tallies[0].shape, Overview.of((box.item() for box in tallies), layout))


def _overview(tallies: Any, layout: Layout) -> Any:
    """The lazy overview, as an array of one object.

    Every task that leads to it gets a name of its own, so that Dask reads the data twice and
    does not hold all of it in between. (Dask's `clone` leaves the names inside tasks unchanged.)
    """
    name, keys = f"overview-{tallies.name}", list(flatten(tallies.__dask_keys__()))
    graph = convert_legacy_graph(dict(tallies.__dask_optimize__(tallies.dask, keys)))
    stored = {
        key: node
        for key, node in graph.items()
        if not isinstance(node, Node)
        and not any(d in graph and d != key for d in getattr(node, "dependencies", ()))
    }
    names = {
        key: (f"{name}-part", i) for i, key in enumerate(sorted(graph.keys() - stored, key=str))
    }
    tasks: dict[Any, Any] = {
        new: graph[old].substitute(names, key=new) for old, new in names.items()
    }
    last = (name, *[0] * tallies.ndim)
    tasks[last] = Node(last, _gathered, layout, *(TaskRef(names[key]) for key in keys))
    return da.Array(tasks | stored, name, ((1,),) * tallies.ndim, object)


def lazy_result(
    task: Task, data: Any, description: Description, dtype: DTypeLike | None, threads: int | None
) -> Any:
    """The result of `task`, in the chunks of `data`. Only a sample is computed now."""
    source = DaskSource(data, description)
    plan = Plan.of(task, source, dtype, threads)
    if not plan.divisible and data.npartitions > 1:
        raise ValueError(
            "this method must see the whole array, so it cannot work in blocks; pass "
            "data.rechunk(-1) if that fits in memory, or choose another method="
        )
    grid = Grid.merging(data.chunks, plan.margin)
    shared = [_overview(source.boxes(plan.tally), plan.layout)] if plan.tally else []
    # Dask runs a block on each CPU already.
    work = partial(plan.result, threads=threads or (1 if len(grid) > 1 else None))
    meta = da.utils.meta_from_array(data, dtype=plan.dtype)
    return source.mapped(work, grid, *shared, chunks=grid.chunks, meta=meta).rechunk(data.chunks)
