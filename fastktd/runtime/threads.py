"""How many threads a call may use."""

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

_budget: ContextVar[int | None] = ContextVar("threads", default=None)


def _own_quota(group: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
            if quota > 0:
                return quota / period
    return math.inf


@cache
def cgroup_quota(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> float:
    """The CPUs that the tightest quota over this process pays for; infinite if there is none."""
    groups = [root, root / "cpu"]
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):  # version 2, or version 1
                mount, own = root / "cpu" if controllers else root, Path(name.lstrip("/"))
                groups += [mount / group for group in (own, *own.parents)]
    return min(map(_own_quota, groups))


def usable_cpus() -> int:
    """The CPUs this process may really use: Numba's limit, its affinity and its quota."""
    limit = numba.config.NUMBA_NUM_THREADS
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else limit
    return math.ceil(min(limit, affinity, cgroup_quota()))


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
        self.lock, self.running = threading.RLock(), 0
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
        self.lock = threading.RLock()
        self.add((_budget.get() is not None) - self.running)


_calls = _Calls()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_calls.after_fork)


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
