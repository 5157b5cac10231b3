"""How many threads a call may use."""

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from fastktd.runtime import forks
from fastktd.runtime.quotas import cpu_quota

_budget: ContextVar[int | None] = ContextVar("threads", default=None)


def usable_cpus() -> int:
    """The CPUs this process may really use: Numba's limit, its affinity and its quota."""
    limit = numba.config.NUMBA_NUM_THREADS
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else limit
    return math.ceil(min(limit, affinity, cpu_quota()))


def _by_default() -> int:
    """One thread in a worker process, whose siblings want the other CPUs.

    A parent that has shared the CPUs out, as joblib does, says so in NUMBA_NUM_THREADS.
    """
    multiprocessing = sys.modules.get("multiprocessing")
    in_worker = multiprocessing is not None and multiprocessing.parent_process() is not None
    return 1 if in_worker and "NUMBA_NUM_THREADS" not in os.environ else usable_cpus()


def workers() -> int:
    """The most threads that kernels use in this context: size per-worker scratch by it."""
    return _budget.get() or _by_default()


def fair_share() -> int:
    """The threads to use now, when calls in other threads may want the CPUs too."""
    running = _calls.running
    return workers() if running < 2 else min(workers(), max(usable_cpus() // running, 1))


def checked_threads(threads: Any) -> int | None:
    if threads is not None and (not isinstance(threads, int | np.integer) or threads < 1):
        raise ValueError(f"threads must be a whole number of 1 or more, or None; got {threads!r}")
    return threads if threads is None else int(threads)


@cache
def _blas(with_scipy: bool) -> list[Any]:
    """The loaded BLAS libraries. SciPy brings a second one, so they are sought again then."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_limit(library: Any, limit: int) -> None:
    library.set_num_threads(limit)
    # threadpoolctl would ignore other threads from now on, and the last call may end in any.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


def _restore(limits: dict[str, tuple[Any, int]]) -> None:
    while limits:
        _set_limit(*limits.popitem()[1])


class _Calls:
    """Counts the running calls, and holds BLAS to one thread meanwhile."""

    def __init__(self) -> None:
        self.lock, self.running = forks.fork_safe(), 0
        self._shared: dict[str, tuple[Any, int]] = {}  # the limits to restore, by library
        self._own = threading.local()  # the same, for libraries with a limit for each thread

    def hold_blas(self) -> None:
        with self.lock:
            for library in _blas("scipy.linalg._fblas" in sys.modules):
                own = (
                    library.internal_api == "mkl"
                    or getattr(library, "threading_layer", "") == "openmp"
                )
                limits = vars(self._own) if own else self._shared
                if library.filepath not in limits:
                    limits[library.filepath] = library, library.get_num_threads()
                    _set_limit(library, 1)

    def add(self, count: int) -> None:
        with self.lock:
            self.running += count
            if not self.running:
                _restore(self._shared)
            if _budget.get() is None:
                _restore(vars(self._own))

    def after_fork(self) -> None:
        """Only the forking thread lives on in a child, so the calls of the others have ended."""
        self.add((_budget.get() is not None) - self.running)


_calls = _Calls()
forks.in_child(_calls.after_fork)


def hold_blas() -> None:
    """Extend the running budget, if any, to a BLAS that an import has loaded since it began."""
    if _budget.get() is not None:
        _calls.hold_blas()


@contextmanager
def budget(threads: int | None) -> Iterator[None]:
    """Run kernels on at most `threads` threads, and BLAS on one.

    Threaded BLAS is slower on products this small, and its sums depend on the thread count.
    `None` keeps the enclosing budget, or else takes the default.
    """
    threads, outermost = checked_threads(threads), _budget.get() is None
    token = _budget.set(min(threads, usable_cpus()) if threads else workers())
    _calls.add(outermost)
    try:
        hold_blas()
        with np.errstate(under="ignore"):  # harmless here, whatever the caller has asked of NumPy
            yield
    finally:
        _budget.reset(token)
        _calls.add(-outermost)
