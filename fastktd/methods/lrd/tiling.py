"""Overlapping tiles of bounded size, whose weighted sum covers an array."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from fastktd.kernels import lrd_tiles
from fastktd.kernels.dense import buffer
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Array, Box, Doubles, Floats, Indices, Shape
from fastktd.runtime.simd import LANES


@dataclass(frozen=True)
class AxisTiles:
    """Tiles along one axis: tile i covers `size` entries from `starts[i]`, mirrored at the ends."""

    length: int
    size: int
    overlap: int
    count: int

    @classmethod
    def of(cls, length: int, size: int, overlap: int) -> "AxisTiles":
        overlap = min(overlap, size // 2)
        if length == 1:
            return cls(length, 1, 0, 1)
        if length + min(overlap, length) <= size:  # mirrored whole, an axis is periodic already
            return cls(length, length + min(overlap, length), min(overlap, length), 1)
        return cls(length, size, overlap, -(-length // (size - overlap)))

    @property
    def starts(self) -> Indices:
        return np.arange(self.count) * (self.size - self.overlap) - self.overlap // 2

    @property
    def padding(self) -> tuple[int, int]:
        return self.overlap // 2, int(self.starts[-1]) + self.size - self.length

    @property
    def window(self) -> Doubles:
        """Near zero at a tile's ends, which the circular convolution joins to each other."""
        depth = np.minimum(np.arange(self.size), np.arange(self.size)[::-1]) + 0.5
        ramp = np.sin(np.pi / 2 * np.minimum(depth / max(self.overlap, 0.5), 1)) ** 2
        return np.sin(np.pi / 2 * ramp) ** 2

    @property
    def coverage(self) -> Doubles:
        """The sum of all tiles' windows at each entry."""
        places = np.add.outer(self.starts - self.starts[0], np.arange(self.size))
        sums: Array = np.bincount(places.ravel(), np.tile(self.window, self.count))
        return sums[self.padding[0] :][: self.length]


@dataclass(frozen=True)
class Tiling:
    """Tiles are numbered in C order, by channel first. A *pack* is one tile for each SIMD lane."""

    channels: int
    axes: tuple[AxisTiles, ...]

    @classmethod
    def of(cls, shape: Shape, tile: Shape, overlap: Shape) -> "Tiling":
        return cls(shape[0], tuple(map(AxisTiles.of, shape[1:], tile, overlap)))

    @property
    def tile(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    @property
    def grid(self) -> Shape:
        return (self.channels, *(axis.count for axis in self.axes))

    @property
    def packs(self) -> int:
        return -(-math.prod(self.grid) // LANES)

    @cached_property
    def padded_shape(self) -> Shape:
        return (self.channels, *(axis.length + sum(axis.padding) for axis in self.axes))

    def _flat(self, places: list[Indices]) -> Indices:
        return np.ravel_multi_index(np.ix_(*places), self.padded_shape).ravel()

    @cached_property
    def corners(self) -> Indices:
        """Where each tile begins in the padded array."""
        starts = [axis.starts - axis.starts[0] for axis in self.axes]
        return self._flat([np.arange(self.channels), *starts])

    @cached_property
    def _offsets(self) -> Indices:
        return self._flat([np.arange(size) for size in (1, *self.tile)])

    @cached_property
    def _window(self) -> Floats:
        return reduce(np.multiply.outer, [axis.window for axis in self.axes]).astype(np.float32)

    @property
    def _inside(self) -> Box:
        """Where the array lies in the padded one."""
        return slice(None), *(slice(a.padding[0], a.padding[0] + a.length) for a in self.axes)

    def padded(self, values: Floats) -> Floats:
        result = np.empty(self.padded_shape, np.float32)
        sharing.copy(values, result[self._inside])
        for number, axis in enumerate(self.axes, 1):
            sources = np.pad(np.arange(axis.length), axis.padding, "symmetric") + axis.padding[0]
            margins = np.flatnonzero(sources != np.arange(sources.size))
            slices = np.moveaxis(result, number, 0)
            slices[margins] = slices[sources[margins]]
        return result

    def cut(self, padded: Floats, corners: Indices) -> Floats:
        """The tiles at `corners`, shaped (packs, *tile, lanes)."""
        tiles = buffer(-(-len(corners) // LANES), *self.tile, LANES)
        lrd_tiles.cut(len(tiles), padded.ravel(), corners, self._offsets, tiles.ravel())
        return tiles

    def blend(self, tiles: Floats, corners: Indices, sums: Floats) -> None:
        """Add windowed `tiles` to the padded array `sums`."""
        lrd_tiles.blend(tiles.ravel(), corners, self._offsets, self._window.ravel(), sums.ravel())

    def averaged(self, sums: Floats) -> Floats:
        """The array whose every tile has been blended into `sums`."""
        inside = sums[self._inside]
        result = np.empty(inside.shape, np.float32)
        for number, axis in enumerate(self.axes, 1):
            coverage = axis.coverage.astype(np.float32).reshape(
                -1, *[1] * (len(self.axes) - number)
            )
            inside = sharing.elementwise(np.divide, inside, coverage, out=result)
        return result
