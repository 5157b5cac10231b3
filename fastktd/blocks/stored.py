"""Arrays on disk, whose blocks each read their own margins and so depend on no other."""

import operator
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from fastktd.arrays import Shape
from fastktd.blocks.grid import Block, Grid
from fastktd.blocks.source import Piece, Result, Source
from fastktd.containers import Description
from fastktd.kernels.threads import usable_cpus

# Few blocks at a time keep memory low; with more threads each, their serial parts would show.
_THREADS_PER_BLOCK = 4
_CONNECT_SECONDS = 15


class Workers(NamedTuple):
    map: Callable[[Callable[[Block], Any], list[Block]], Iterable[Any]]  # results in any order
    threads: int  # for each block


def _on_cluster(
    client: Any, function: Callable[[Block], Any], blocks: list[Block]
) -> Iterator[Any]:
    from distributed import as_completed

    # Sent once, as a task: unlike scattered data, that outlives a worker.
    shared = client.submit(pickle.loads, pickle.dumps(function), pure=False)
    futures = client.map(operator.call, [shared] * len(blocks), blocks, pure=False)
    return (result for _, result in as_completed(futures, with_results=True, loop=client.loop))


@contextmanager
def workers(scheduler: str | None, threads: int | None) -> Iterator[Workers]:
    """The workers of the Dask `scheduler` at that address, or else `threads` of this machine."""
    if scheduler:
        from distributed import Client

        with Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
            yield Workers(partial(_on_cluster, client), threads or 1)
        return
    total = min(threads or usable_cpus(), usable_cpus())
    at_once = -(-total // _THREADS_PER_BLOCK)
    if at_once == 1:
        yield Workers(map, total)
        return
    pool = ThreadPoolExecutor(at_once)
    try:
        yield Workers(pool.map, -(-total // at_once))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class StoredSource(Source):
    """`unit` is the shape of the chunks that the array is stored in."""

    def __init__(self, data: Any, description: Description, unit: Shape, pool: Workers) -> None:
        super().__init__(data, description)
        self.unit, self._pool = unit, pool

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pool": None}

    def apply(self, function: Callable[[Piece, Block], Result], block: Block) -> Result:
        return function(self.read([block.padded])[0], block)

    def each(self, function: Callable[[Piece, Block], Result]) -> Iterable[Result]:
        grid = Grid.growing(self.layout.shape, self.unit, self.whole_channels)
        return self._pool.map(partial(self.apply, function), list(grid))
