"""Running jobs side by side, within one budget of threads and memory."""

import os
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path

import click
from numpy.typing import DTypeLike

from fastktd.cli.allowance import Allowance
from fastktd.cli.console import Console, explaining_compilation
from fastktd.cli.files import Means, restore_file
from fastktd.cli.jobs import Job, Options, Outcome
from fastktd.cli.masks import read_mask
from fastktd.cli.outputs import OWN_PREFIX, Outputs, file_digest, fingerprint, text_digest
from fastktd.cli.planning import why_stray
from fastktd.io import formats, limits
from fastktd.runtime.arrays import Shape
from fastktd.runtime.progress import Report
from fastktd.runtime.threads import usable_cpus

_INTERRUPTED = 130  # the shell's status for Ctrl-C
_warnings: ContextVar[list[str]] = ContextVar("warnings")


def cause_of(error: Exception) -> str:
    """What went wrong, in one line for the user."""
    if isinstance(error, ModuleNotFoundError) and (hint := formats.install_hint(error.name)):
        return hint
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.strerror:  # a draft's name means nothing to the user
        is_draft = OWN_PREFIX in f"{error.filename}{error.filename2}"
        return (
            f"{error.strerror}: {error.filename}"
            if error.filename and not is_draft
            else error.strerror
        )
    text = " ".join(str(error).split())
    explains_itself = text and isinstance(error, ValueError | TypeError | OSError)
    return text if explains_itself else f"{type(error).__name__}: {text}"


@contextmanager
def _warnings_as_notes() -> Iterator[None]:
    """Send each warning to the line of the file whose thread raised it."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: _warnings.get([]).append(str(message))
        yield


class _Batch:
    def __init__(self, jobs: list[Job], options: Options, console: Console) -> None:
        self.options, self.console = options, console
        files = [job for job in jobs if not job.is_store]
        targets = (path for job in files for path in (job.target, job.preview))
        self.outputs = Outputs(targets, options.overwrite)
        self.threads = Allowance(min(options.threads or usable_cpus(), usable_cpus()))
        self.memory = Allowance(limits.memory())
        self._unfinished, self._lock = sum(job.size for job in files), threading.Lock()
        self._mask_digest = cache(fingerprint)
        self._read_mask = lru_cache(maxsize=4)(read_mask)  # one mask for all is decoded once

    def run(self, job: Job) -> None:
        started, report = time.perf_counter(), self.console.progress_of(job.size)
        _warnings.set(raised := list[str]())
        try:
            outcome = self._attempt(job, report)
            outcome = replace(outcome, notes=tuple(dict.fromkeys([*outcome.notes, *raised])))
        except Exception as error:  # whatever one file does, the rest go on
            outcome = Outcome("failed", notes=(cause_of(error),))
        with self._lock:
            self._unfinished -= 0 if job.is_store else job.size
        report(1.0)
        self.console.tell(job.source, job.target, outcome, time.perf_counter() - started)

    def _attempt(self, job: Job, report: Report) -> Outcome:
        if job.fault:
            raise ValueError(job.fault)
        if job.is_store:
            # restore_store(job: Job, options: Options, report: Report) -> Outcome runs alone, on
            # the main thread, and raises on failure. It does its own skipping and overwriting.
            return import_module("fastktd.cli.stores").restore_store(job, self.options, report)
        masks = {n: (self._mask_digest(m.path), m.variable) for n, m in job.masks.items()}
        recipe = text_digest(file_digest(job.source), masks, self.options.recipe())
        wanted = [job.target, job.preview] if self.options.preview else [job.target]
        if sum(self.outputs.is_done(path, recipe) for path in wanted) == len(wanted):
            note = f"{job.target} was already made from the same input, mask and options"
            return Outcome("skipped", notes=(note,))
        with ExitStack() as held:
            return restore_file(job, self.options, self._means(job, recipe, report, held))

    def _means(self, job: Job, recipe: str, report: Report, held: ExitStack) -> Means:
        memory_share = 0.0

        def admit(shape: Shape, dtype: DTypeLike) -> None:
            nonlocal memory_share
            needed = held.enter_context(self.memory.borrow(limits.bytes_needed(shape, dtype)))
            memory_share = needed / self.memory.total

        def threads() -> AbstractContextManager[int]:
            # One each is fastest, until few files are left or few fit in memory together.
            share = max(job.size / self._unfinished, memory_share)
            return self.threads.borrow(max(round(share * self.threads.total), 1))

        draft = partial(self.outputs.draft, recipe=recipe)
        return Means(admit, self._read_mask, threads, report, draft)


def _run_all(batch: _Batch, jobs: list[Job]) -> None:
    # The workers beyond the budget read and write while the others compute.
    pool = ThreadPoolExecutor(batch.threads.total + 1 + batch.threads.total // 4)
    try:
        for _ in pool.map(batch.run, [job for job in jobs if not job.is_store]):
            pass
        for job in jobs:
            if job.is_store:
                batch.run(job)
    except KeyboardInterrupt:
        batch.outputs.abandon()
        batch.console.close("Interrupted. The same command carries on from here.")
        os._exit(_INTERRUPTED)  # a worker that is compiling or decoding cannot be asked to stop
    finally:
        pool.shutdown(cancel_futures=True)


def run_batch(jobs: list[Job], strays: list[Path], options: Options, report: Path | None) -> bool:
    """Run every job, and say whether none failed."""
    try:
        with ExitStack() as stack:
            if report:
                report.parent.mkdir(parents=True, exist_ok=True)
            log = stack.enter_context(report.open("a", encoding="utf-8")) if report else None
            stack.enter_context(explaining_compilation())
            stack.enter_context(_warnings_as_notes())
            console = Console(sum(job.size for job in jobs), log)
            stack.callback(console.close)
            for path in strays:
                console.tell(path, None, Outcome("skipped", notes=(str(why_stray(path)),)), 0)
            _run_all(_Batch(jobs, options, console), jobs)
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        raise click.ClickException(f"cannot write the report: {error}") from None
    return not console.counts["failed"]
