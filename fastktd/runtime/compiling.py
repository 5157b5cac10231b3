"""The compilation settings, in one place."""

from collections.abc import Callable
from typing import Any

from numba import njit

from fastktd.runtime.cache import KernelCache

_SETTINGS = {
    "nogil": True,
    "error_model": "numpy",
    # Not `True`, which would make isnan() false.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    # Without Numba's runtime a kernel cannot allocate, and threads share no reference counts.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def compiled[Function: Callable[..., Any]](function: Function, **overrides: Any) -> Function:
    """Compile a serial function that Python calls, on first use, and keep it on disk."""
    dispatcher = njit(**_SETTINGS | overrides)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only other compiled code calls; it is cached with its callers."""
    return njit(**_SETTINGS, no_cpython_wrapper=True)(function)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A `step` so small, or so often called, that it should be copied into its callers."""
    return njit(**_SETTINGS, no_cpython_wrapper=True, forceinline=True)(function)
