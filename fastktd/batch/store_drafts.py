"""The draft of a Zarr output, which is carried on after a kill."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fastktd.batch.ledger import beside, text_digest, tree
from fastktd.batch.publishing import sync
from fastktd.blocks.grid import Block, Grid
from fastktd.blocks.halos import Halos
from fastktd.io.zarr_store import StoredArray
from fastktd.runtime.arrays import Array


@dataclass(frozen=True)
class BlockWriter:
    """Writes blocks of one array, and leaves a mark for each that is safely on the disk.

    The chunks themselves cannot tell: Zarr does not write one that equals the fill value.
    """

    array: StoredArray | Halos
    marks: Path

    def _mark(self, block: Block) -> Path:
        return self.marks / text_digest(block.core)

    def is_done(self, block: Block) -> bool:
        return self._mark(block).exists()

    def write(self, values: Array, block: Block) -> None:
        self.array[block.core] = values
        self._mark(block).touch()


@dataclass(frozen=True)
class PairWriter:
    """Writes records of a fill and its standard deviation, which it multiplies by `scale`."""

    fill: BlockWriter
    std: BlockWriter
    scale: float

    def is_done(self, block: Block) -> bool:
        return self.fill.is_done(block) and self.std.is_done(block)

    def write(self, records: Array, block: Block) -> None:
        self.fill.write(records["fill"], block)
        self.std.write(records["std"] * self.scale, block)


class StoreDraft:
    """The store at `target` as `recipe` makes it, in a private folder beside it."""

    def __init__(self, target: Path, recipe: str) -> None:
        self._target, self._folder = target, beside(target, f"{recipe}.draft").absolute()
        self.store = self._folder / "store"

    def begin(self, create: Callable[[Path], None]) -> None:
        """Have `create` make the draft, unless an earlier run of this recipe did."""
        ready = self._folder / "ready"
        resumed = ready.exists() and self.store.exists()
        remove_drafts(self._target, self._folder if resumed else None)
        if not resumed:
            self._folder.mkdir(0o700)
            create(self.store)
            for path in tree(self.store):
                sync(path)
            ready.touch()

    def writer(self, level: str) -> BlockWriter:
        marks = self._folder / f"done-{text_digest(level)}"
        marks.mkdir(exist_ok=True)
        return BlockWriter(StoredArray.at(self.store / level), marks)

    def halos_writer(self, array: StoredArray, grid: Grid) -> BlockWriter:
        """The marks lie with the halos, so that deleting them to make room loses only time."""
        folder = self._folder / f"halos-{text_digest(array.folder, grid)}"
        folder.mkdir(exist_ok=True)
        return BlockWriter(Halos.of(array, grid, partial(array.scratch, folder)), folder)


def remove_drafts(target: Path, kept: Path | None = None) -> None:
    for folder in target.absolute().parent.glob(beside(target, "*.draft").name):
        if folder != kept:
            (folder / "ready").unlink(missing_ok=True)  # first, in case this is killed too
            shutil.rmtree(folder)
