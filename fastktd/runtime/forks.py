"""Forking while other threads are in a call.

Only the forking thread lives on in the child, so a lock that another thread held stays locked for
ever. A fork therefore waits for a moment when no call holds a lock or is importing a module.
"""

import _imp

# These two take locks before a fork. Imported first, they do so after `_pause`, and so cannot
# block a thread that it is waiting for.
import concurrent.futures.thread  # noqa: F401
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any

# Logging's is here because a thread may import while it holds that lock.
_locks: set[Any] = {logging._lock}  # type: ignore[attr-defined]
_held = threading.local()


def fork_safe(lock: Any = None) -> Any:
    """`lock`, or a new re-entrant one, which from now on is free at every fork."""
    _locks.add(lock := lock or threading.RLock())
    return lock


def _is_importing_for_a_call(frame: FrameType | None) -> bool:
    """Whether a stack has an import that this package began, or a library did on its behalf."""
    importing = False
    while frame:
        if importing and str(frame.f_globals.get("__name__")).partition(".")[0] == "fastktd":
            return True
        importing |= frame.f_code.co_filename == "<frozen importlib._bootstrap>"
        frame = frame.f_back
    return False


def _release(lock: Any) -> None:
    with suppress(RuntimeError):  # logging has already reset its lock in the child
        lock.release()


def _take_all(held: ExitStack) -> bool:
    """Try each lock without waiting, so that their order cannot cause a deadlock."""
    _imp.acquire_lock()  # no thread can begin an import meanwhile
    held.callback(_imp.release_lock)
    for lock in _locks.copy():
        if not lock.acquire(False):
            return False
        held.callback(_release, lock)
    if _is_importing_for_a_call(sys._getframe()):  # the others may be waiting for that import
        return True
    return not any(map(_is_importing_for_a_call, sys._current_frames().values()))


def _pause() -> None:
    _held.locks = ExitStack()
    while not _take_all(_held.locks):
        _resume()
        time.sleep(0.001)


def _resume() -> None:
    _held.locks.close()


def in_child(function: Callable[[], object]) -> None:
    """Have every forked child begin with `function`."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=function)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
