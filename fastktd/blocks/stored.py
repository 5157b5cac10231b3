"""Arrays on disk, whose blocks each read their own margins and so depend on no other."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastktd.blocks.grid import Block, Grid
from fastktd.blocks.source import Piece, Source
from fastktd.blocks.workers import Work, Workers
from fastktd.problem.conventions import Validity
from fastktd.problem.description import Description
from fastktd.runtime.arrays import Shape


class StoredSource(Source):
    """`unit` is the shape of the chunks that the array is stored in; `validity` marks more gaps."""

    def __init__(
        self,
        data: Any,
        description: Description,
        unit: Shape,
        pool: Workers,
        validity: Validity | None = None,
    ) -> None:
        super().__init__(data, description)
        self.unit, self._pool, self.validity = unit, pool, validity

    def _fetched(self, slices: Any) -> Any:
        if self.validity and self.validity.needs_mask:
            for arrays in slices:
                data = arrays["data"]
                arrays["data"] = np.ma.MaskedArray(data, self.validity.invalid(data))
        return slices

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pool": None}

    def padded(self, block: Block) -> Piece:
        return self.read([block.padded])[0]

    def each[Result](self, function: Callable[[Piece, Block], Result]) -> Iterable[Result]:
        grid = Grid.growing(self.layout.shape, self.unit, self.whole_channels)
        return self._pool.run(Work(self.padded, function), list(grid))
