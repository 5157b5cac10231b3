"""The threading scheme that every kernel follows: a serial body under one parallel driver.

A body does one task. Each of the `parallel=True` driver's workers starts on a run of neighbouring
tasks, and then helps with what is left of the others'. A worker thus meets the same part of an
array in launch after launch; with one queue for all, cache lines would cross between cores.
Tasks must not depend on each other, and how work is cut into tasks must not depend on the thread
count. Where the driver is unsafe (a forked child, a second thread) Python threads take the tasks.

The driver reaches a body by address, with its arguments packed in a frame. It is therefore
compiled once, and LLVM does not optimise each body again inside it.
"""

import platform
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.binding import ffi
from numba import prange, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from fastktd.runtime import forks, threads
from fastktd.runtime.arrays import Indices
from fastktd.runtime.compiling import compiled

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_ENTRY = ir.FunctionType(_I64, [_I64] * 4)  # (body, task, worker, frame) -> 1 if the body raised
# A job's words: a header, the packed arguments, then each worker's next task and its run's end.
_FAILED, _HEADER, _RUNS = 0, 8, 1024
_RUN_WORDS = 16  # two cache lines, which are fetched together
_FLUSH_DENORMALS = 0x8040  # the FTZ and DAZ bits of x86's MXCSR
_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


@intrinsic
def _store_arguments(typing: Any, frame: Any, arguments: Any) -> Any:
    """Copy `arguments` to the address `frame`; return the address of a function to unpack them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = values[1].type
        assert context.get_abi_sizeof(packed) <= 8 * (_RUNS - _HEADER)
        builder.store(values[1], builder.inttoptr(values[0], packed.as_pointer()), align=8)
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        body, task, worker, address = entry.args
        kinds = (types.int64, types.int64, *arguments)
        body_type = context.call_conv.get_function_type(types.none, kinds)
        loaded = inner.load(inner.inttoptr(address, packed.as_pointer()), align=8)
        status, _ = context.call_conv.call_function(
            inner,
            inner.inttoptr(body, body_type.as_pointer()),
            types.none,
            kinds,
            [task, worker, *cgutils.unpack_tuple(inner, loaded, len(arguments))],
        )
        inner.ret(inner.zext(status.is_error, _I64))
        return builder.ptrtoint(entry, _I64)

    return types.int64(types.int64, arguments), generate


@intrinsic
def _call_entry(typing: Any, entry: Any, body: Any, task: Any, worker: Any, frame: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _ENTRY.as_pointer()), values[1:])

    return types.int64(*[types.int64] * 5), generate


@intrinsic
def _take_task(typing: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.inttoptr(values[0], _I64.as_pointer())
        return builder.atomic_rmw("add", pointer, _I64(1), "monotonic")

    return types.int64(types.int64), generate


@intrinsic
def _swap_denormal_mode(typing: Any, mode: Any) -> Any:
    """Set this thread's flush-to-zero bits and return the old ones. Only x86 is slow without."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return values[0]
        slot = cgutils.alloca_once(builder, _I32)
        pointer = builder.bitcast(slot, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type])
        read, write = (
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}")
            for name in ("stmxcsr", "ldmxcsr")
        )
        builder.call(read, [pointer])
        old = builder.load(slot)
        builder.store(builder.or_(builder.and_(old, _I32(~_FLUSH_DENORMALS)), values[0]), slot)
        builder.call(write, [pointer])
        return builder.and_(old, _I32(_FLUSH_DENORMALS))

    return types.int32(types.int32), generate


@compiled
def _pack(job: Indices, first: int, stop: int, workers: int, arguments: tuple[Any, ...]) -> int:
    job[_FAILED] = 0
    for worker in range(workers):
        for end in range(2):
            task = first + (stop - first) * (worker + end) // workers
            job[_RUNS + worker * _RUN_WORDS + end] = task
    return _store_arguments(np.int64(job.ctypes.data) + 8 * _HEADER, arguments)


@compiled
def _work(worker: int, entry: int, body: int, workers: int, job: Indices) -> None:
    mode = _swap_denormal_mode(_FLUSH_DENORMALS)
    address = np.int64(job.ctypes.data)
    for turn in range(workers):
        run = _RUNS + (worker + turn) % workers * _RUN_WORDS
        while job[run] < job[run + 1]:
            task = _take_task(address + 8 * run)
            if task < job[run + 1] and _call_entry(
                entry, body, task, worker, address + 8 * _HEADER
            ):
                job[_FAILED] = 1
    _swap_denormal_mode(mode)


def _all_work(entry: int, body: int, workers: int, job: Indices) -> None:
    for worker in prange(workers):
        _work(np.int64(worker), entry, body, workers, job)  # type: ignore[arg-type]


_drive: Any = compiled(_all_work, parallel=True, _nrt=True)

# One caller at a time: Numba's workqueue layer aborts on two. Nobody waits for this lock.
_driver_lock = threading.Lock()  # noqa: TID251


def _retire_driver() -> None:
    """GNU OpenMP kills a forked child that uses its parent's threads, so hold the lock for good."""
    global _driver_lock
    _driver_lock = threading.Lock()  # noqa: TID251
    _driver_lock.acquire()


def _forked_with_openmp() -> bool:
    """Whether this process may have inherited GNU OpenMP in a fork before this import (Linux)."""
    with suppress(OSError):
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return (
            bool(int(flags) & _FORKED_WITHOUT_EXEC)
            and b"libgomp" in Path("/proc/self/maps").read_bytes()
        )
    return False


forks.in_child(_retire_driver)
forks.fork_safe(global_compiler_lock._lock)
forks.fork_safe(ffi.lib._lock._lock)  # llvmlite takes it for every call into LLVM
if _forked_with_openmp():
    _retire_driver()


@cache
def _threading_layer() -> str:
    """Start Numba's threads. Numba fixes multiprocessing's start method as it does: undo that."""
    import multiprocessing

    unset = multiprocessing.get_start_method(allow_none=True) is None
    with global_compiler_lock:  # no fork while Numba holds its locks for starting threads
        numba.get_num_threads()
    if unset:
        multiprocessing.set_start_method(None, force=True)
    return numba.threading_layer()


def _on_numba_threads(workers: int, *work: Any) -> None:
    previous = numba.get_num_threads()
    try:
        numba.set_num_threads(workers)
        _drive(*work)
    finally:
        numba.set_num_threads(previous)


def _on_python_threads(workers: int, arguments: Any, *work: Any) -> None:
    """Slower to start than the driver, and safe anywhere."""

    def help_out(worker: int, arguments: Any) -> None:
        """Holds `arguments`, which Ctrl-C could otherwise free while this thread writes to them."""
        _work(worker, *work)

    helpers = [threading.Thread(target=help_out, args=(w, arguments)) for w in range(1, workers)]
    for helper in helpers:
        helper.start()
    _work(0, *work)
    for helper in helpers:
        helper.join()


def _run(entry: int, body: int, workers: int, job: Indices, arguments: Any) -> None:
    lock = _driver_lock
    if workers < 2:
        return _work(0, entry, body, workers, job)
    if lock.acquire(blocking=False):
        try:
            # Another thread may be using the workqueue for the program's own Numba code.
            if _threading_layer() != "workqueue" or threading.active_count() == 1:
                return _on_numba_threads(workers, entry, body, workers, job)
        finally:
            lock.release()
    return _on_python_threads(workers, arguments, entry, body, workers, job)


def compile_drivers() -> None:
    """Compile both ways to run a kernel, though this machine may need only one."""
    nothing = 0, 0, 0, np.zeros(_RUNS, np.int64)
    _work(0, *nothing)
    _threading_layer()
    _drive.compile(tuple(map(numba.typeof, nothing)))


class kernel:
    """Turns `body(task, worker, *arguments)` into `kernel(tasks, *arguments)`.

    `tasks` is a count or a range. `worker` is below `threads.workers()` and picks a row of any
    scratch array. Arguments are arrays, numbers and (named) tuples of them; a body returns
    nothing and cannot allocate. Denormals are flushed to zero while it runs.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self.body: Any = compiled(body)
        self.__doc__, self.__name__ = body.__doc__, body.__name__
        # By the address of `_pack`'s entry, which stands for the arguments' types.
        self._addresses: dict[int, int] = {}

    def _address(self, arguments: tuple[Any, ...]) -> int:
        kinds = (types.int64, types.int64, *map(numba.typeof, arguments))
        self.body.compile(kinds)
        result = self.body.overloads[kinds]
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def __call__(self, tasks: int | range, *arguments: Any) -> None:
        span = tasks if isinstance(tasks, range) else range(tasks)
        if span.step != 1:
            raise ValueError(f"tasks must be consecutive; got {tasks}")
        workers = max(min(threads.fair_share(), len(span)), 1)
        job = np.empty(_RUNS + workers * _RUN_WORDS, np.int64)
        entry = _pack(job, span.start, span.stop, workers, arguments)
        if entry not in self._addresses:
            self._addresses[entry] = self._address(arguments)
        _run(entry, self._addresses[entry], workers, job, arguments)
        if job[_FAILED]:
            raise RuntimeError(f"the kernel {self.__name__} raised an exception")
