"""Where the blocks of a stored array are worked on: this machine's threads, or a Dask cluster."""

import operator
import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

from fastktd.blocks.grid import Block
from fastktd.runtime.threads import usable_cpus

# Few blocks at a time keep memory low; with more threads each, their serial parts would show.
_THREADS_PER_BLOCK = 4
_CONNECT_SECONDS = 15

#: Takes what the stage before it made of a block, and that block.
Stage = Callable[[Any, Block], Any]


def _unchanged(made: Any, block: Block) -> Any:
    return made


def _never(block: Block) -> bool:
    return False


class Work(NamedTuple):
    """What is done to each block, in stages that can overlap with those of other blocks."""

    read: Callable[[Block], Any]
    compute: Stage = _unchanged
    write: Stage = _unchanged
    is_done: Callable[[Block], bool] = _never


class Workers(NamedTuple):
    run: Callable[[Work, list[Block]], Iterable[Any]]  # what `write` returns, in any order
    threads: int  # for each block


def _all_stages(work: Work, block: Block) -> Any:
    if work.is_done(block):  # a cluster repeats the tasks of a worker that has died
        return None
    return work.write(work.compute(work.read(block), block), block)


def _on_cluster(client: Any, work: Work, blocks: list[Block]) -> Iterator[Any]:
    from distributed import as_completed

    # Sent once, as a task: unlike scattered data, that outlives a worker.
    shared = client.submit(pickle.loads, pickle.dumps(partial(_all_stages, work)), pure=False)
    futures = client.map(operator.call, [shared] * len(blocks), blocks, pure=False)
    return (result for _, result in as_completed(futures, with_results=True, loop=client.loop))


def _ahead(
    pool: Executor, count: int, function: Callable[[Any], Any], items: Iterable[Any]
) -> Iterator[Any]:
    """`function` of each item in any order, `count` of them running while the caller goes on."""
    running: set[Future[Any]] = set()

    def finished() -> Any:
        future = wait(running, return_when=FIRST_COMPLETED).done.pop()
        running.remove(future)
        return future.result()

    for item in items:
        ready = [finished()] if len(running) == count else []
        running.add(pool.submit(copy_context().run, function, item))
        del item  # only the running call may keep a block's arrays alive
        while ready:
            yield ready.pop()
    while running:
        yield finished()


def _on_threads(pool: Executor, at_once: int, work: Work, blocks: list[Block]) -> Iterator[Any]:
    """Compute `at_once` blocks, while as many are read and as many written."""
    ahead = partial(_ahead, pool, at_once)
    pieces = ahead(lambda block: (work.read(block), block), blocks)
    computing: Any = ahead if at_once > 1 else map
    results = computing(lambda piece: (work.compute(*piece), piece[1]), pieces)
    return ahead(lambda result: work.write(*result), results)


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
    pool = ThreadPoolExecutor(3 * at_once)
    try:
        yield Workers(partial(_on_threads, pool, at_once), -(-total // at_once))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
