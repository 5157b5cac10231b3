"""An array with margins, on which a shifted tiling is only a table of indices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastktd.kernels.kronecker import Unfolding
from fastktd.runtime.arrays import Array, Indices, Shape

# Tasks are long enough to repay their own pattern sums, and few enough that those stay small.
_TASK_ENTRIES, _MOST_TASKS = 1 << 15, 32


@dataclass(frozen=True)
class Padding:
    """The geometry of an array of `shape` with room for tiles that overhang its ends."""

    shape: Shape
    margins: Shape

    @classmethod
    def around(cls, shape: Shape, sizes: Sequence[Shape]) -> "Padding":
        """A pattern as long as its axis is never shifted along it, and needs no margin."""
        overhangs = (np.array(sizes) - 1) * (np.array(sizes) < shape)
        return cls(shape, tuple(overhangs.max(0).tolist()))

    @property
    def inside(self) -> tuple[slice, ...]:
        return tuple(slice(m, m + n) for n, m in zip(self.shape, self.margins, strict=True))

    def pad(self, array: Array) -> Array:
        """`array` with margins of zero, in C order."""
        return np.ascontiguousarray(np.pad(array, [(m, m) for m in self.margins]))

    def mirror(self, padded: Array) -> None:
        """Overwrite the margins with a reflection of the inside."""
        for axis, margin in enumerate(self.margins):
            if margin:
                lines = padded.swapaxes(0, axis)
                lines[:margin] = lines[margin : 2 * margin][::-1]
                lines[-margin:] = lines[-2 * margin : -margin][::-1]

    def flat(self, coordinates: Sequence[ArrayLike]) -> Indices:
        """The flat offset of every combination of `coordinates`, one list for each axis."""
        flat = np.zeros((), np.int64)
        for along, length, margin in zip(coordinates, self.shape, self.margins, strict=True):
            flat = np.add.outer(flat * (length + 2 * margin), along)
        return flat.ravel()

    def overhang(self, size: Shape, shift: Shape) -> Shape:
        """How far before the array the first tile of this size begins."""
        return tuple(s % k if k < n else 0 for s, k, n in zip(shift, size, self.shape, strict=True))

    def tiling(self, size: Shape, overhang: Shape) -> tuple[Unfolding, Shape]:
        """The tiles that cover the array, and their number along each axis (J)."""
        axes = zip(self.shape, self.margins, size, overhang, strict=True)
        starts = [np.arange(m - before, m + n, k) for n, m, k, before in axes]
        corners, offsets = self.flat(starts), self.flat([np.arange(k) for k in size])
        per_task = max(_TASK_ENTRIES // offsets.size, math.ceil(corners.size / _MOST_TASKS))
        return Unfolding(corners, offsets, per_task), tuple(map(len, starts))
