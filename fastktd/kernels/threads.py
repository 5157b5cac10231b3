"""How many threads a call may use."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

_budget: ContextVar[int | None] = ContextVar("threads", default=None)


def cgroup_quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    """The CPUs that the container's quota pays for; infinite where there is none."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join((root / n).read_text() for n in names).split())
            if quota > 0:
                return quota / period
    return math.inf


def usable_cpus() -> int:
    """The CPUs this process may really use: Numba's limit, its affinity and its quota."""
    limit = numba.config.NUMBA_NUM_THREADS
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else limit
    return math.ceil(min(limit, affinity, cgroup_quota()))


def workers() -> int:
    """The threads that kernels use in this context: size per-worker scratch by it."""
    return _budget.get() or usable_cpus()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its own copy of OpenBLAS must be loaded to be limited)

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread while any call is running. The limit is process-wide."""

    def __init__(self) -> None:
        self.lock, self.calls = threading.Lock(), 0
        self.limiter: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if not self.calls:
                self.limiter = _blas().limit(limits=1)
            self.calls += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.calls -= 1
            if not self.calls:
                self.limiter.restore_original_limits()


_serial_blas = _SerialBlas()


@contextmanager
def budget(threads: int | None) -> Iterator[None]:
    """Run kernels on at most `threads` threads, and BLAS on one.

    Threaded BLAS is slower on products this small, and its sums depend on the thread count.
    `None` keeps the enclosing budget, or else takes every usable CPU.
    """
    if threads is not None and (not hasattr(threads, "__index__") or threads < 1):
        raise ValueError(f"threads must be a whole number of 1 or more, or None; got {threads!r}")
    token = _budget.set(min(int(threads), usable_cpus()) if threads else workers())
    try:
        with _serial_blas:
            yield
    finally:
        _budget.reset(token)
