"""Running jobs side by side, within one budget of threads and memory."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Protocol

from numpy.typing import DTypeLike

from fastktd.batch.archives import restore_archive
from fastktd.batch.files import formats_of, restore_file
from fastktd.batch.jobs import Job, Options, Outcome
from fastktd.batch.ledger import OWN_PREFIX
from fastktd.batch.masks import read_mask
from fastktd.batch.publishing import Publisher
from fastktd.batch.resources import Allowance, Resources
from fastktd.batch.stacks import restore_stack
from fastktd.io import formats, limits
from fastktd.runtime.arrays import Shape
from fastktd.runtime.progress import Report
from fastktd.runtime.threads import usable_cpus

_warnings: ContextVar[list[str]] = ContextVar("warnings")


class Listener(Protocol):
    """Hears how the jobs go, from several threads."""

    def progress_of(self, size: int) -> Report: ...

    def waiting_for(self, target: Path) -> None: ...

    def tell(self, source: Path, target: Path | None, outcome: Outcome, seconds: float) -> None: ...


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
    def __init__(self, jobs: list[Job], options: Options, listener: Listener) -> None:
        self.options, self.listener = options, listener
        files = [job for job in jobs if not job.is_store]
        self.publisher = Publisher(options.overwrite, listener.waiting_for)
        self.threads = Allowance(min(options.threads or usable_cpus(), usable_cpus()))
        self.memory = Allowance(limits.memory())
        self._unfinished, self._lock = sum(job.size for job in files), threading.Lock()
        self._read_mask = lru_cache(maxsize=4)(read_mask)  # one mask for all is decoded once

    def run(self, job: Job) -> None:
        started, report = time.perf_counter(), self.listener.progress_of(job.size)
        _warnings.set(raised := list[str]())
        try:
            outcome = self._attempt(job, report)
            outcome = replace(outcome, notes=tuple(dict.fromkeys([*outcome.notes, *raised])))
        except Exception as error:  # whatever one file does, the rest go on
            outcome = Outcome("failed", notes=(cause_of(error),))
        with self._lock:
            self._unfinished -= 0 if job.is_store else job.size
        report(1.0)
        members = job.members or [job]
        seconds = (time.perf_counter() - started) / len(members)
        for member in members:
            self.listener.tell(member.source, member.target, outcome, seconds)

    def _attempt(self, job: Job, report: Report) -> Outcome:
        if job.fault:
            raise ValueError(job.fault)
        publisher = self.publisher
        # The recipe reads the whole input, so it waits: a header may be enough to refuse the file.
        recipe = cache(partial(publisher.ledger.recipe, job, self.options))
        members = job.members or [job]
        wanted = [path for each in members for path in each.outputs(self.options)]
        note = f"{job.target} was already made from the same input, mask and options"
        if all(path.exists() and publisher.is_done(path, recipe()) for path in wanted):
            return Outcome("skipped", notes=(note,))
        with ExitStack() as held:
            for path in job.outputs(self.options):  # a stack has too many files to claim all
                held.enter_context(publisher.claim(path))
            due = [
                not os.path.lexists(path) or publisher.is_due(path, recipe(), job.is_store)
                for path in wanted
            ]
            if job.is_store:
                outcome = self._store(job, recipe(), report, any(due))
            else:
                outcome = self._file(job, recipe, report, held) if any(due) else None
        return outcome or Outcome("skipped", notes=(note,))

    def _store(self, job: Job, recipe: str, report: Report, due: bool) -> Outcome | None:
        from fastktd.batch.store_drafts import StoreDraft, remove_drafts  # Zarr is optional
        from fastktd.batch.stores import restore_store

        targets = job.outputs(self.options)
        outcome, drafts = None, [StoreDraft(target, recipe) for target in targets]
        if due:
            outcome = restore_store(job, self.options, drafts, report)
            for draft, target in zip(drafts, targets, strict=True):
                self.publisher.publish(draft.store, target, recipe, job.inputs, [])
        for target in targets:
            remove_drafts(target)
        return outcome

    def _file(
        self, job: Job, recipe: Callable[[], str], report: Report, held: ExitStack
    ) -> Outcome:
        memory_share = 0.0

        def admit(shape: Shape, dtype: DTypeLike) -> None:
            nonlocal memory_share
            needed = limits.bytes_needed(shape, dtype)
            recipe()  # before the samples are read, so that a later change to them is noticed
            memory_share = held.enter_context(self.memory.borrow(needed)) / self.memory.total

        def threads() -> AbstractContextManager[int]:
            # One each is fastest, until few files are left or few fit in memory together.
            share = max(job.size / self._unfinished, memory_share)
            return self.threads.borrow(max(round(share * self.threads.total), 1))

        def draft(target: Path) -> AbstractContextManager[Path]:
            return self.publisher.draft(target, recipe(), job.inputs)

        resources = Resources(admit, self._read_mask, threads, report, draft)

        @contextmanager
        def member_draft(member: Job, target: Path) -> Iterator[Path]:
            claimed = member == job.members[0]
            with (
                nullcontext() if claimed else self.publisher.claim(target),
                self.publisher.draft(target, recipe(), member.inputs) as path,
            ):
                yield path

        if job.members:
            return restore_stack(job.members, self.options, resources, member_draft)
        source, target = formats_of(job)
        if source == target and source in formats.ARCHIVES:
            return restore_archive(job, self.options, resources)
        if source != formats.VIDEO:
            return restore_file(job, self.options, resources)
        if self.options.std:
            raise ValueError("video cannot hold floats, so it takes no --std")
        from fastktd.batch.clips import restore_clip  # PyAV is optional

        return restore_clip(job, self.options, resources)


def run_batch(jobs: list[Job], options: Options, listener: Listener) -> None:
    """Run every job. After a KeyboardInterrupt, the caller must end the process."""
    batch = _Batch(jobs, options, listener)
    # The workers beyond the budget read and write while the others compute.
    pool = ThreadPoolExecutor(batch.threads.total + 1 + batch.threads.total // 4)
    try:
        with _warnings_as_notes():
            for _ in pool.map(batch.run, [job for job in jobs if not job.is_store]):
                pass
            for job in jobs:
                if job.is_store:  # each uses every thread
                    batch.run(job)
    except KeyboardInterrupt:
        batch.publisher.abandon()
        raise
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise
    pool.shutdown()
