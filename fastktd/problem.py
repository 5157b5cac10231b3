"""User input to one checked, scaled float32 problem, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastktd.arrays import Array, Bools, Doubles, Floats, Shape
from fastktd.casting import cast, checked_dtype
from fastktd.marks import find_gaps

MAX_AXES = 5
_MAX_AUTO_CHANNELS = 4
_SAMPLE_ENTRIES = 1 << 13
# Scaled values are held within this, so that sums of their squares stay finite in float32.
_LARGEST = 1e12

ChannelAxis = int | Literal["auto"] | None


@dataclass(frozen=True)
class Layout:
    """Which of the user's axes are what. Inside, channels come first, as one axis of their own."""

    shape: Shape
    channel_axis: int | None
    unordered_axes: tuple[int, ...]

    @classmethod
    def of(
        cls, shape: Shape, channel_axis: ChannelAxis, unordered_axes: int | Sequence[int]
    ) -> "Layout":
        if not 1 <= len(shape) <= MAX_AXES:
            raise ValueError(f"data must have 1 to {MAX_AXES} axes; got shape {shape}")
        if 0 in shape:
            raise ValueError(f"data is empty: its shape is {shape}")
        listed: Any = unordered_axes if np.iterable(unordered_axes) else [unordered_axes]
        unordered = {_checked_axis("unordered_axes", axis, len(shape)) for axis in listed}
        channels: int | None = None
        if channel_axis == "auto":
            ends = [len(shape) - 1, 0] if len(shape) >= 3 else []
            short = [a for a in ends if shape[a] <= _MAX_AUTO_CHANNELS and a not in unordered]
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

    def inward(self, array: Array) -> Array:
        """A view of a user-shaped array with the channels first."""
        return (
            array[None] if self.channel_axis is None else np.moveaxis(array, self.channel_axis, 0)
        )

    def outward(self, array: Array) -> Array:
        """A view of a channels-first array in the user's order."""
        return array[0] if self.channel_axis is None else np.moveaxis(array, 0, self.channel_axis)


def _checked_axis(name: str, axis: Any, ndim: int) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__") or not -ndim <= axis < ndim:
        raise ValueError(f"{name} must name axes from {-ndim} to {ndim - 1}; got {axis!r}")
    return int(axis) % ndim


@dataclass(frozen=True)
class Scaling:
    """inner value = (user's value − offset) / scale, with an offset for each channel."""

    offset: Doubles
    scale: float
    nonnegative: bool  # no observed entry is below zero, so no fill will be

    @classmethod
    def of(cls, planes: Sequence[Array], observed: Bools, centre: bool) -> "Scaling":
        """Medians and a quantile of an even sample, which one wild entry cannot move."""
        samples = [_sample(plane, seen) for plane, seen in zip(planes, observed, strict=True)]
        overall = np.median(np.concatenate(samples))
        offset = np.array([np.median(s) if s.size else overall for s in samples]) * centre
        spread = np.abs(np.concatenate([s - o for s, o in zip(samples, offset, strict=True)]))
        scale = np.quantile(spread, 0.9) or spread.max() or np.abs(offset).max() or 1.0
        negative = (((p < 0) & seen).any() for p, seen in zip(planes, observed, strict=True))
        return cls(offset, float(scale), planes[0].dtype.kind in "ub" or not any(negative))


def _sample(plane: Array, observed: Bools) -> Doubles:
    """Up to some thousands of observed entries, at golden-ratio steps that no stripe can match."""
    if plane.size > _SAMPLE_ENTRIES:
        places = (np.arange(_SAMPLE_ENTRIES) * 0.6180339887498949 % 1 * plane.size).astype(np.intp)
        places = places[observed.flat[places]]
        if places.size >= _SAMPLE_ENTRIES // 64:
            return plane[np.unravel_index(places, plane.shape)].astype(np.float64)
    return plane[observed].astype(np.float64)


@dataclass(frozen=True)
class Problem:
    """What a method works on. Every array is C-contiguous and shaped (channels, *other axes).

    Complex data has its real channels, then its imaginary ones. Methods leave these arrays as
    they are, and return an estimate like `values`.
    """

    values: Floats  # scaled; zero where not observed
    observed: Bools
    gaps: Bools  # unobserved and not ignored: what complete() must fill
    layout: Layout
    scaling: Scaling
    data: Array  # the user's own entries, in their own order and dtype
    nodata: complex | None = None

    @property
    def unordered(self) -> tuple[int, ...]:
        """The axes of `values` whose order means nothing; the channel axis is not among them."""
        return tuple(self.layout.inner_axis(axis) for axis in self.layout.unordered_axes)

    @property
    def zero(self) -> Floats:
        """The user's zero in scaled units, shaped to broadcast against `values`."""
        zero = -self.scaling.offset / self.scaling.scale
        return zero.astype(np.float32).reshape(-1, *[1] * (self.values.ndim - 1))

    def filled(self, estimate: Floats, dtype: DTypeLike | None = None) -> Array:
        """The user's array with its gaps taken from `estimate`."""
        return self.merged(estimate, self.gaps, dtype, nonnegative=self.scaling.nonnegative)

    def merged(
        self,
        estimate: Floats,
        replace: Bools,
        dtype: DTypeLike | None = None,
        *,
        nonnegative: bool = False,
        keep_means: bool = False,
    ) -> Array:
        """The user's array with the entries marked in `replace` taken from `estimate`.

        `keep_means` rounds to integers in a way that preserves local averages.
        """
        result = np.empty(self.data.shape, checked_dtype(dtype, self.data.dtype))
        exact = _working_dtype(self.data.dtype, result.dtype)
        pairs = zip(_planes(self.layout, self.data), _planes(self.layout, result), strict=True)
        nodata = None if np.iscomplexobj(self.data) else self.nodata
        for channel, (source, target) in enumerate(pairs):
            plane = np.multiply(estimate[channel], self.scaling.scale, dtype=exact)
            plane += exact(self.scaling.offset[channel])
            if nonnegative and not np.iscomplexobj(self.data):
                np.maximum(plane, 0, out=plane)
            plane = cast(plane, target.dtype, nodata, keep_means)
            if not replace[channel].all():
                plane = np.where(replace[channel], plane, cast(source, target.dtype))
            target[...] = plane
        return result


def _planes(layout: Layout, array: Array) -> list[Array]:
    """Real views of each channel of a user-shaped array."""
    channels = layout.inward(array)
    return [*channels.real, *channels.imag] if np.iscomplexobj(array) else list(channels)


def _working_dtype(*dtypes: np.dtype) -> type[np.floating]:
    """float32 where it holds every value of `dtypes` exactly."""
    return np.float32 if np.result_type(np.float32, *dtypes) == np.float32 else np.float64


def numeric(data: ArrayLike) -> Array:
    """`data` as a plain array of numbers."""
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"data must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        raise TypeError(f"data must hold numbers; got dtype {array.dtype}")
    return array


def prepare(
    data: ArrayLike,
    *,
    missing: ArrayLike | None = None,
    observed: ArrayLike | None = None,
    nodata: complex | None = None,
    ignore: ArrayLike | None = None,
    channel_axis: ChannelAxis = "auto",
    unordered_axes: int | Sequence[int] = (),
    scaling: Scaling | None = None,
) -> Problem:
    """Check the user's input and scale it. A given `scaling` lets blocks of one array share it."""
    array = numeric(data)
    layout = Layout.of(array.shape, channel_axis, unordered_axes)
    masked = np.ma.getmaskarray(data) if np.ma.isMaskedArray(data) else None
    marks = find_gaps(array, layout.channel_axis, masked, missing, observed, nodata, ignore)
    copies = 2 if np.iscomplexobj(array) else 1
    seen, gaps = (np.concatenate([layout.inward(mark)] * copies) for mark in marks)
    seen, gaps = np.ascontiguousarray(seen), np.ascontiguousarray(gaps)
    planes = _planes(layout, array)
    if scaling is None:
        if not seen.any():
            raise ValueError("data has no observed entry: every one is a gap or is ignored")
        # Series along an unordered axis may differ in scale, and one offset would drown the small.
        scaling = Scaling.of(planes, seen, centre=not layout.unordered_axes)
    values = np.empty(seen.shape, np.float32)
    exact = _working_dtype(planes[0].dtype)
    with np.errstate(over="ignore", invalid="ignore"):  # anything may be stored under a mask
        for plane, offset, here, target in zip(planes, scaling.offset, seen, values, strict=True):
            centred = np.subtract(plane, offset, dtype=exact)
            np.divide(centred, exact(scaling.scale), out=target, casting="unsafe")
            np.clip(target, -_LARGEST, _LARGEST, out=target)
            # A bitwise mask clears NaN too, and has no branch for random gaps to defeat.
            target.view(np.int32)[...] &= -here.view(np.int8)
    return Problem(values, seen, gaps, layout, scaling, array, nodata)
