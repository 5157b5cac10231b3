"""The record of what each output was made from."""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from fastktd.batch.jobs import Job, Options
from fastktd.io import formats

#: Begins the name of a ledger, a lock or a draft.
OWN_PREFIX = ".fastktd-"
LEDGER = f"{OWN_PREFIX}ledger"
_DIGITS = 32


def text_digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:_DIGITS]


def beside(target: Path, suffix: str) -> Path:
    """A hidden path that belongs to `target`."""
    return target.with_name(f"{OWN_PREFIX}{text_digest(target.name)}.{suffix}")


def tree(path: Path) -> Iterator[Path]:
    """`path` and everything under it."""
    yield path
    for folder, folders, files in os.walk(path, followlinks=True):
        yield from (Path(folder, name) for name in folders + files)


def fingerprint(path: Path) -> str:
    """Changes when a file does. A store is too large to read, so its files' dates stand in."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    files = ((str(f.relative_to(path)), f.stat()) for f in tree(path) if not f.is_dir())
    return hex(sum(int(text_digest(name, s.st_size, s.st_mtime_ns), 16) for name, s in files))


def _of_sidecars(path: Path) -> list[str]:
    return [text_digest(f.name, fingerprint(f)) for f in sorted(formats.sidecars_read(path))]


def with_sidecars(path: Path) -> str:
    return fingerprint(path) + "".join(_of_sidecars(path))


class Ledger:
    """A file in each output folder, with a digest of each output's name, recipe and contents."""

    def __init__(self) -> None:
        self._lines: set[bytes] = set()
        self._bytes_read: Counter[Path] = Counter()
        self._masks: dict[Path, str] = {}  # one mask for all is read once
        self._lock = threading.Lock()

    def recipe(self, job: Job, options: Options) -> str:
        """A digest of all that a result depends on."""
        if job.members:
            return text_digest(*(self.recipe(member, options) for member in job.members))
        for path in {mask.path for mask in job.masks.values()} - self._masks.keys():
            self._masks[path] = with_sidecars(path)
        masks = {name: (self._masks[m.path], m.variable) for name, m in job.masks.items()}
        return text_digest(with_sidecars(job.source), masks, options.recipe())

    @staticmethod
    def line(target: Path, recipe: str, draft: Path) -> str:
        """The line break comes first, to end a line that a kill cut short."""
        return "\n" + text_digest(target.name, recipe, with_sidecars(draft))

    def has(self, target: Path, recipe: str) -> bool:
        """Whether `recipe` made `target` as it now is. Viewers may have added sidecars since."""
        if not target.exists():
            return False
        own, sidecars = fingerprint(target), _of_sidecars(target)
        receipt = beside(target, "receipt")  # where version 0.1 recorded a store
        if receipt.is_file() and receipt.read_text() == text_digest(recipe, own):
            return True
        self._read_on(target.with_name(LEDGER))
        return any(
            text_digest(target.name, recipe, own + "".join(published)).encode() in self._lines
            for count in range(len(sidecars) + 1)
            for published in combinations(sidecars, count)
        )

    def _read_on(self, path: Path) -> None:
        """Another run may be adding lines, so the last one read may have been incomplete."""
        if path.exists():
            with self._lock, path.open("rb") as file:
                file.seek(max(self._bytes_read[path] - _DIGITS, 0))
                self._lines.update(file.read().split())
                self._bytes_read[path] = file.tell()
