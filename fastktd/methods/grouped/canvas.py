"""Where entries and patches lie in the kernels' flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from fastktd.kernels.convolution import convolve_lines, spread_lines
from fastktd.kernels.dense import buffer
from fastktd.kernels.patches import Patch
from fastktd.problem.sampling import probes
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Array, Floats, Indices, Shape
from fastktd.runtime.shuffles import RUN
from fastktd.runtime.simd import LANES

# A last axis shorter than this wastes vector lanes and padding, so the longest takes its place.
_SHORT_ROW = 128


def fast_order(shape: Shape) -> Shape:
    """An order of the axes of `shape` that ends in a long one."""
    last = len(shape) - 1
    if shape[last] < min(_SHORT_ROW, max(shape)):
        last = shape.index(max(shape))
    return (*(axis for axis in range(len(shape)) if axis != last), last)


def _odd_lines(entries: int) -> int:
    """Round up to an odd number of cache lines, so that rows do not share cache sets."""
    return (-(-entries // LANES) | 1) * LANES


@dataclass(frozen=True)
class Canvas:
    """A padded layout for arrays of (channels, *shape), where vectors may overrun a row's end."""

    shape: Shape
    strides: Shape
    plane: int

    @classmethod
    def of(cls, shape: Shape) -> "Canvas":
        strides = [1, _odd_lines(shape[-1] + RUN)]
        for length in shape[-2::-1]:
            strides.append(_odd_lines(strides[-1] * length))
        return cls(shape, tuple(strides[-2::-1]), strides[-1] + 2 * LANES)

    def zeros(self, channels: int) -> Floats:
        return buffer(channels, self.plane)

    def view(self, flat: Array) -> Array:
        """The entries of a (channels, plane) array, without their padding."""
        strides = tuple(flat.itemsize * stride for stride in (self.plane, *self.strides))
        return np.ndarray((len(flat), *self.shape), flat.dtype, flat.data, 0, strides)

    def holding(self, values: Array) -> Array:
        """A padded copy of float32 or uint8 `values`."""
        count = len(values)
        flat = (
            self.zeros(count) if values.dtype.kind == "f" else np.zeros((count, self.plane), "u1")
        )
        sharing.copy(values, self.view(flat))
        return flat

    def correlate(self, source: Floats, taps: Floats, out: Floats, spare: Floats) -> None:
        """Correlate `source` with odd `taps` along every axis, into `out`. Overwrites `spare`."""
        target, other = (out, spare) if len(self.strides) % 2 else (spare, out)
        for stride in self.strides:
            convolve_lines(source, target, taps, self.plane, stride)
            source, target, other = target, other, target

    def spread(self, plane: Floats, taps: Sequence[Floats]) -> None:
        """Spread each entry of `plane` over the patch that starts at it, weighted by `taps`."""
        starts = np.zeros(1, np.int64)
        for along, length, stride in zip(taps, self.shape, self.strides, strict=True):
            spread_lines(plane, starts, length, stride, along)
            if stride > 1:
                starts = np.add.outer(starts, np.arange(length) * stride).ravel()

    def corners(self, patch: Shape, count: int) -> Indices:
        """The first entries of about `count` patches, spread evenly: a row for each."""
        positions = np.subtract(self.shape, patch) + 1
        return np.column_stack(np.unravel_index(probes(positions.prod(), count), positions))

    def offsets(self, ranges: Sequence[range]) -> Indices:
        """The flat offset of every combination of `ranges`, in C order."""
        steps = (np.array(r, np.int64) * s for r, s in zip(ranges, self.strides, strict=True))
        return reduce(np.add.outer, steps).ravel()


@lru_cache(maxsize=64)
def taps(side: int, taper: float) -> Floats:
    """The blending window along one side of a patch: Kaiser's, with `taper` as β."""
    return np.kaiser(side, taper).astype(np.float32)


@lru_cache(maxsize=64)
def patch_on(canvas: Canvas, shape: Shape, taper: float, planes: int = 1) -> Patch:
    """Patches of `shape` across `planes` channels, with the window that `taps` gives."""
    offsets = canvas.offsets([range(side) for side in shape])
    offsets = np.add.outer(np.arange(planes) * canvas.plane, offsets).ravel()
    along = np.arange(offsets.size) % shape[-1]
    columns = np.flatnonzero(along % RUN == 0)
    window = reduce(
        np.multiply.outer, (taps(side, taper) for side in shape), np.ones(planes)
    ).ravel()
    tapers = np.zeros((columns.size, RUN), np.float32)
    tapers[np.cumsum(along % RUN == 0) - 1, along % RUN] = window
    masks = np.where(tapers > 0, np.uint8(0xFF), np.uint8(0)).view("<i8").ravel()
    return Patch(offsets, offsets[columns], columns, tapers, masks)
