"""What the axes of the user's array mean, and where they lie in a problem."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from fastktd.runtime.arrays import Array, Bools, Box, Shape

MAX_AXES = 5
#: A longer channel axis holds bands, and is never taken for one unless the user says so.
MOST_COLOURS = 4
_MOST_NAMED = 10  # slices, in a warning
# Arrays are converted in slabs of this many entries, whose temporaries stay in the cache.
_SLAB_ENTRIES = 1 << 16


@dataclass(frozen=True)
class Layout:
    """Which of the user's axes are what. Inside, channels come first, as one axis of their own."""

    shape: Shape
    channel_axis: int | None
    unordered_axes: tuple[int, ...]
    names: Mapping[int, Sequence[Any]] = field(default_factory=dict, compare=False)  # of slices

    @classmethod
    def of(cls, shape: Shape, channel_axis: Any, unordered_axes: Any) -> "Layout":
        if not 1 <= len(shape) <= MAX_AXES:
            raise ValueError(f"data must have 1 to {MAX_AXES} axes; got shape {shape}")
        if 0 in shape:
            raise ValueError(f"data is empty: its shape is {shape}")
        listed = (
            unordered_axes
            if np.ndim(unordered_axes) or isinstance(unordered_axes, set)
            else [unordered_axes]
        )
        unordered = {_checked_axis("unordered_axes", axis, len(shape)) for axis in listed}
        channels: int | None = None
        if isinstance(channel_axis, str) and channel_axis == "auto":
            ends = [len(shape) - 1, 0] if len(shape) >= 3 else []
            short = [a for a in ends if shape[a] <= MOST_COLOURS and a not in unordered]
            channels = short[0] if short else None
        elif channel_axis is not None:
            channels = _checked_axis("channel_axis", channel_axis, len(shape))
            if len(shape) == 1:
                raise ValueError("channel_axis needs data with at least one other axis")
            if channels in unordered:
                raise ValueError(f"axis {channels} is both channel_axis and in unordered_axes")
        return cls(tuple(shape), channels, tuple(sorted(unordered)))

    def inner_axis(self, axis: int) -> int:
        """Where the user's `axis` lies in a problem's arrays."""
        if axis == self.channel_axis:
            return 0
        return axis + (self.channel_axis is None or axis < self.channel_axis)

    @property
    def inner_unordered(self) -> tuple[int, ...]:
        return tuple(map(self.inner_axis, self.unordered_axes))

    def in_order(self, items: Sequence[Any], for_channels: Any) -> tuple[Any, ...]:
        """An item for each of the user's axes, in a problem's order.

        `for_channels` stands in where the user has no channel axis.
        """
        others = [item for axis, item in enumerate(items) if axis != self.channel_axis]
        return for_channels if self.channel_axis is None else items[self.channel_axis], *others

    def inner_region(self, region: Box) -> Box:
        """A region of the user's array as one of a problem, with every channel."""
        return slice(None), *self.in_order(region, None)[1:]

    def inward(self, array: Array) -> Array:
        """A view of a user-shaped array with the channels first."""
        return (
            array[None] if self.channel_axis is None else np.moveaxis(array, self.channel_axis, 0)
        )

    def outward(self, array: Array) -> Array:
        """A view of a channels-first array in the user's order."""
        return array[0] if self.channel_axis is None else np.moveaxis(array, 0, self.channel_axis)

    def parts(self, array: Array) -> list[tuple[slice, Array]]:
        """Real, channels-first views of a user-shaped array, each with its place in a problem."""
        view = self.inward(array)
        if not np.iscomplexobj(array):
            return [(slice(None), view)]
        return [(slice(len(view)), view.real), (slice(len(view), None), view.imag)]

    def planes(self, array: Array) -> list[Array]:
        """Real views of a user-shaped array, one for each channel of a problem."""
        return [plane for _, part in self.parts(array) for plane in part]


def _checked_axis(name: str, axis: Any, ndim: int) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__") or not -ndim <= axis < ndim:
        raise ValueError(f"{name} must name axes from {-ndim} to {ndim - 1}; got {axis!r}")
    return int(axis) % ndim


def slabs(shape: Shape) -> Iterator[tuple[slice, ...]]:
    """Regions that tile a channels-first array.

    A few channels are taken in turn, so that NumPy's inner loops never run across them.
    """
    steps = [1 if shape[0] <= MOST_COLOURS else shape[0]]
    for axis in range(1, len(shape)):
        steps.append(max(_SLAB_ENTRIES // (steps[0] * math.prod(shape[axis + 1 :])), 1))
    channels, *others = (
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(shape, steps, strict=True)
    )
    return ((channel, *place) for place in product(*others) for channel in channels)


def unseen_series(layout: Layout, observed: Bools, gaps: Bools, stacklevel: int) -> Bools:
    """The series of a table that hold only gaps, and so stay gaps. A warning names them.

    It also names such colour channels, which have no neighbours as the bands of a spectrum do.
    """
    axes, unseen = list(layout.unordered_axes), np.zeros((1,) * observed.ndim, bool)
    channels = layout.channel_axis
    if channels is not None and (axes or layout.shape[channels] <= MOST_COLOURS):
        axes.append(channels)
    for axis in axes:
        others = tuple(a for a in range(observed.ndim) if a != layout.inner_axis(axis))
        empty = ~np.asarray(observed.any(others, keepdims=True))
        if not empty.any() or empty.size < layout.shape[axis]:  # or an overview has merged them
            continue
        found = np.flatnonzero(empty & gaps.any(others, keepdims=True))
        if (found := found[found < layout.shape[axis]]).size:
            names = layout.names.get(axis, range(layout.shape[axis]))
            listed = ", ".join(map(repr, np.take(np.array(names, object), found[:_MOST_NAMED])))
            listed += ", ..." * (len(found) > _MOST_NAMED)
            what = "channel" if axis == channels else "slice"
            subject = listed if axis in layout.names else f"{what} {listed} along axis {axis}"
            fate = "it stays a gap" if layout.unordered_axes else "its fill is a guess"
            warnings.warn(f"{subject} has no observed entry, so {fate}", stacklevel=stacklevel)
        unseen = unseen | (empty & bool(layout.unordered_axes))
    return unseen
