"""Outputs, files and stores alike, that appear whole or not at all.

A run locks an output's name, builds the output in a private folder beside it, syncs it, records
it in the ledger, and only then renames it. A kill or a power cut can come at any point.
"""

import filecmp
import os
import shutil
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from fastktd.batch.ledger import LEDGER, Ledger, beside, tree
from fastktd.io import formats

_QUIET_TRIES = 100  # of a lock, about five seconds


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk. Late errors surface here."""
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _acquired(lock: FileLock) -> bool:
    """Try a lock. Its holder deletes its file, and a lock on a deleted file excludes nobody."""
    path = Path(lock.lock_file)
    try:
        before = path.open("a")
    except FileNotFoundError:  # the folder is new, or a run that failed has just removed it
        path.parent.mkdir(parents=True, exist_ok=True)
        before = path.open("a")
    with before, suppress(Timeout):
        lock.acquire()
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(before.fileno()), path.stat()):
                return True
        lock.release()
    return False


def _check_room(folder: Path) -> None:
    """Raise if a file there cannot grow by a byte, as it cannot after a write that ran out of room.

    C libraries drop such errors, above all when they flush on closing, or hide their cause.
    """
    for path in folder.iterdir():
        with path.open("ab", buffering=0) as file:
            size = file.tell()
            file.write(b"\0")
            file.truncate(size)


def _private_groups(paths: list[Path]) -> set[int]:
    """The group that may read each file that not everyone may; -1 where only its owner may."""
    statuses = (path.stat() for top in paths if top.exists() for path in tree(top))
    private = (status for status in statuses if not status.st_mode & stat.S_IROTH)
    return {status.st_gid if status.st_mode & stat.S_IRGRP else -1 for status in private}


def _restrict(path: Path, groups: set[int]) -> None:
    if groups:
        with suppress(OSError):  # the user is not in that group, which then gets no access
            os.chown(path, -1, min(groups))
        status = path.stat()
        path.chmod(status.st_mode & ~(0o007 if groups == {status.st_gid} else 0o077))


class Publisher:
    """Safe to call from several threads, and beside other runs."""

    def __init__(self, overwrite: bool, on_wait: Callable[[Path], None]) -> None:
        self.ledger, self._overwrite, self._on_wait = Ledger(), overwrite, on_wait
        self._lock = threading.Lock()
        self._claimed: set[Path] = set()
        self._new_folders: set[Path] = set()

    @contextmanager
    def claim(self, target: Path) -> Iterator[None]:
        """Keep other runs from `target`, after waiting for any that has it."""
        lock = FileLock(beside(target, "lock"), blocking=False)
        for tries in count(1):
            with self._lock:
                self._new_folders.update(takewhile(lambda up: not up.exists(), target.parents))
                if _acquired(lock):
                    self._claimed.add(target)
                    break
            if tries == _QUIET_TRIES:
                self._on_wait(target)
            time.sleep(min(tries / 1000, 1))
        try:
            shutil.rmtree(beside(target, "draft"), ignore_errors=True)  # left by a kill
            yield
        finally:
            with self._lock:
                self._clear(target)
                lock.release()
                with suppress(OSError):  # they go only if a failure has left them empty
                    for folder in takewhile(self._new_folders.__contains__, target.parents):
                        folder.rmdir()

    def _clear(self, target: Path) -> None:
        self._claimed.remove(target)
        shutil.rmtree(beside(target, "draft"), ignore_errors=True)
        with suppress(OSError):  # Windows removes it on release
            beside(target, "lock").unlink()

    def abandon(self) -> None:
        """Remove the drafts of files and allow no more, just before the process ends."""
        self._lock.acquire()
        for target in self._claimed.copy():
            self._clear(target)

    def is_done(self, target: Path, recipe: str) -> bool:
        """As `Ledger.has`, with no claim, which a folder that is read-only would not allow."""
        with suppress(OSError):  # another run is replacing it
            return not beside(target, "lock").exists() and self.ledger.has(target, recipe)
        return False

    def is_due(self, target: Path, recipe: str, is_store: bool) -> bool:
        """Whether a claimed `target` is still to make. Raises if something there must stay."""
        is_empty_folder = target.is_dir() and not any(target.iterdir())
        if not os.path.lexists(target) or (is_store and is_empty_folder):
            return True
        if not formats.is_store(target) if is_store else target.exists() and not target.is_file():
            kind = "Zarr store" if is_store else "file"
            raise FileExistsError(f"{target} exists and is not a {kind}, so it is left alone")
        if self.ledger.has(target, recipe):
            return False
        self._check_replaceable(target)
        return True

    def _check_replaceable(self, path: Path) -> None:
        if not self._overwrite:
            raise FileExistsError(
                f"{path} exists, and was not made from this input, mask and options; "
                "--overwrite replaces it"
            )

    @contextmanager
    def draft(self, target: Path, recipe: str, inputs: list[Path]) -> Iterator[Path]:
        """Where to write the claimed file `target`. Files written beside it are its sidecars."""
        folder = beside(target, "draft")
        with self._lock:
            folder.mkdir(0o700)
        try:
            yield folder / target.name
        finally:
            _check_room(folder)
        sidecars = [path for path in folder.iterdir() if path.name != target.name]
        self.publish(folder / target.name, target, recipe, inputs, sidecars)

    def publish(
        self, draft: Path, target: Path, recipe: str, inputs: list[Path], sidecars: list[Path]
    ) -> None:
        """Give `draft` the claimed name `target`. `inputs` are the job's source, then its masks."""
        self.is_due(target, recipe, draft.is_dir())  # something may have taken the name meanwhile
        moves = {target.with_name(path.name): path for path in sidecars}
        stale = self._stale(target, moves, inputs)
        groups = _private_groups([inputs[0], *formats.sidecars_read(inputs[0]), target, *stale])
        if target.is_file():
            shutil.copymode(target, draft)
        for path in (path for top in (draft, *sidecars) for path in tree(top)):
            _restrict(path, groups)
            sync(path)
        line, ledger = self.ledger.line(target, recipe, draft), target.with_name(LEDGER)
        with self.claim(ledger), ledger.open("a") as file:  # on NFS, appending is not atomic
            file.write(line)
        sync(ledger)
        with self._lock:
            if os.path.lexists(target) and (stale or moves or draft.is_dir()):
                target.rename(draft.with_name("replaced"))  # several steps follow
            for path in stale:
                path.unlink()
            for name, path in (moves | {target: draft}).items():
                path.replace(name)
        sync(target.parent)

    def _stale(self, target: Path, moves: dict[Path, Path], inputs: list[Path]) -> list[Path]:
        """The sidecars that must go. Those already in place are dropped from `moves`."""
        present = [name for name in moves if name.exists()]
        same = [name for name in present if filecmp.cmp(name, moves[name], shallow=False)]
        for name in same:
            del moves[name]
        stale = sorted({*formats.sidecars(target), *present} - set(same))
        for path in stale:
            if any(path.samefile(own) for i in inputs for own in formats.sidecars_read(i)):
                raise FileExistsError(f"{path} belongs to an input, so it is left alone")
            self._check_replaceable(path)
        return stale
