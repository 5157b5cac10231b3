"""A Zarr output that appears whole or not at all, and is carried on after a kill."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fastktd.batch.outputs import OWN_PREFIX, check_replaceable, fingerprint, text_digest
from fastktd.blocks.grid import Block, Grid
from fastktd.blocks.rims import Rims
from fastktd.io.formats import is_store
from fastktd.io.zarr_store import StoredArray, remove_partial_writes
from fastktd.runtime.arrays import Array


@dataclass(frozen=True)
class BlockWriter:
    """Writes blocks of one array, and leaves a mark for each that is safely on the disk.

    The chunks themselves cannot tell: Zarr does not write one that equals the fill value.
    """

    array: StoredArray | Rims
    marks: Path

    def _mark(self, block: Block) -> Path:
        return self.marks / text_digest(block.core)

    def is_done(self, block: Block) -> bool:
        return self._mark(block).exists()

    def write(self, values: Array, block: Block) -> None:
        self.array[block.core] = values
        self._mark(block).touch()


class StoreOutput:
    """The store at `target` as `recipe` makes it, built in a hidden folder beside it."""

    def __init__(self, target: Path, recipe: str, overwrite: bool) -> None:
        self._target, self._recipe, self._overwrite = target.absolute(), recipe, overwrite
        self._stem = OWN_PREFIX + text_digest(target.name)
        self._receipt = self._target.with_name(f"{self._stem}.receipt")
        self._folder = self._target.with_name(f"{self._stem}.{recipe}.draft")
        self.store = self._folder / "store"

    def is_done(self) -> bool:
        """Whether the recipe made the target as it now is. Raises if something there must stay."""
        target = self._target
        if not os.path.lexists(target) or (target.is_dir() and not any(target.iterdir())):
            return False
        if not is_store(target):
            raise FileExistsError(f"{target} exists and is not a Zarr store, so it is left alone")
        if self._receipt.is_file() and self._receipt.read_text() == self._signature(target):
            return True
        check_replaceable(target, self._overwrite)
        return False

    def _signature(self, store: Path) -> str:
        return text_digest(self._recipe, fingerprint(store))

    def begin(self, create: Callable[[Path], None]) -> None:
        """Have `create` make the draft, unless an earlier run of this recipe did."""
        self._target.parent.mkdir(parents=True, exist_ok=True)
        ready = self._folder / "ready"
        for draft in self._target.parent.glob(f"{self._stem}.*.draft"):
            if draft != self._folder or not (ready.exists() and self.store.exists()):
                (draft / ready.name).unlink(missing_ok=True)  # first, in case this is killed too
                shutil.rmtree(draft)
        if not ready.exists():
            self._folder.mkdir()
            create(self.store)
            ready.touch()

    def writer(self, level: str) -> BlockWriter:
        marks = self._folder / f"done-{text_digest(level)}"
        marks.mkdir(exist_ok=True)
        return BlockWriter(StoredArray.at(self.store / level), marks)

    def rims_writer(self, array: StoredArray, grid: Grid) -> BlockWriter:
        """The marks lie with the rims, so that deleting them to make room loses only time."""
        folder = self._folder / f"rims-{text_digest(array.folder, grid)}"
        folder.mkdir(exist_ok=True)
        return BlockWriter(Rims.of(array, grid, partial(array.scratch, folder)), folder)

    def publish(self) -> None:
        remove_partial_writes(self.store)
        if not self.is_done():  # something may have taken the name meanwhile
            self._receipt.write_text(self._signature(self.store))
            if os.path.lexists(self._target):
                self._target.rename(self._folder / "replaced")
            self.store.rename(self._target)
        shutil.rmtree(self._folder)
