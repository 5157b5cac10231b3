"""Outputs that appear whole or not at all, and the ledger of what each was made from."""

import hashlib
import os
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: Begins the name of a ledger or a draft.
OWN_PREFIX = ".fastktd-"
_LEDGER = f"{OWN_PREFIX}ledger"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def fingerprint(path: Path) -> str:
    """Changes when a file does. A store is too large to read, so its files' dates stand in."""
    if not path.is_dir():
        return file_digest(path)
    total = 0
    for folder, _, names in os.walk(path, followlinks=True):
        for file in (Path(folder, name) for name in names):
            status = file.stat()
            total += int(
                text_digest(str(file.relative_to(path)), status.st_size, status.st_mtime_ns), 16
            )
    return hex(total)


def check_replaceable(target: Path, overwrite: bool) -> None:
    """Raise unless the user allows an existing `target`, made in some other way, to go."""
    if not overwrite:
        raise FileExistsError(
            f"{target} exists, and was not made from this input, mask and options; "
            "--overwrite replaces it"
        )


class Outputs:
    """The files that a batch writes.

    Each folder has a ledger, with a line for each output: a digest of its name, its recipe and its
    bytes. The line is added before the output takes its name, so a kill cannot come between.
    """

    def __init__(self, targets: Iterable[Path], overwrite: bool) -> None:
        self._overwrite = overwrite
        self._lock = threading.Lock()
        self._drafts: set[Path] = set()
        self._lines: set[str] = set()
        stems = {self._draft_stem(target) for target in targets}
        for folder in {stem.parent for stem in stems}:
            with suppress(OSError):  # nothing written here yet; a real fault shows on writing
                for draft in folder.glob(f"{OWN_PREFIX}*.part"):  # left by a run that was killed
                    if draft.with_suffix("").with_suffix("") in stems:
                        draft.unlink()
                self._lines.update((folder / _LEDGER).read_text(errors="replace").split())

    @staticmethod
    def _draft_stem(target: Path) -> Path:
        return target.with_name(OWN_PREFIX + text_digest(target.name))

    def is_done(self, target: Path, recipe: str) -> bool:
        """Whether `recipe` made `target` as it now is. Raises if a file is there that must stay."""
        if not os.path.lexists(target):
            return False
        if (
            target.is_file()
            and text_digest(target.name, recipe, file_digest(target)) in self._lines
        ):
            return True
        check_replaceable(target, self._overwrite)
        return False

    @contextmanager
    def draft(self, target: Path, recipe: str) -> Iterator[Path]:
        """A path to write to, which becomes `target` if the block succeeds."""
        draft = Path(f"{self._draft_stem(target)}.{uuid.uuid4().hex}.part")
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            self._drafts.add(draft)
            draft.touch()
        try:
            yield draft
            line = text_digest(target.name, recipe, file_digest(draft))
            self.is_done(target, recipe)  # a file may have taken the name meanwhile
            with self._lock, (target.parent / _LEDGER).open("a") as ledger:
                ledger.write(f"\n{line}")  # the break comes first, to end a line that a kill cut
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
            self._drafts.discard(draft)

    def abandon(self) -> None:
        """Remove the drafts and allow no more, just before the process ends."""
        self._lock.acquire()
        for draft in self._drafts.copy():
            with suppress(OSError):
                draft.unlink()
