"""User input to one checked, scaled float32 problem, and back."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastktd.problem.axes import Layout, slabs
from fastktd.problem.casting import cast, checked_dtype, even_thresholds
from fastktd.problem.description import Description, described
from fastktd.problem.limits import may_rest, series_limits
from fastktd.problem.masks import checked_mask, equals_nodata, find_gaps, given_masks, is_masked
from fastktd.problem.scaling import Scaling
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Array, Bools, Box, Doubles, Floats

NOTHING_OBSERVED = "data has no observed entry: every one is a gap or is ignored"
# Below this share, picking entries out is quicker than converting all of a slab.
_FEW = 1 / 16
# Scaled values are held within this, so that sums of their squares stay finite in float32.
_LARGEST = 1e12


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
    masked: bool = False  # the user's array is a MaskedArray
    bounds: tuple[Doubles, Doubles] | None = None  # the user's own, on fills; they broadcast
    # If it is given, a method may write here how unsure it is of each fill, in scaled units.
    spread: Floats | None = None
    spared: Bools | None = (
        None  # measurements that count as ignored, lest they harm their neighbours
    )

    @property
    def unordered(self) -> tuple[int, ...]:
        """The axes of `values` whose order means nothing; the channel axis is not among them."""
        return self.layout.inner_unordered

    @property
    def ordered(self) -> tuple[int, ...]:
        """The axes of `values` along which neighbours are alike."""
        return tuple(axis for axis in range(1, self.values.ndim) if axis not in self.unordered)

    @property
    def zero(self) -> Floats:
        """Each channel's zero in scaled units, shaped to broadcast against `values`."""
        zero = -self.scaling.offset / self.scaling.scale
        return _per_channel(zero.astype(np.float32), self.values.ndim)

    @property
    def origin(self) -> Doubles:
        """What a scaled 0 stands for, in the user's units, shaped to broadcast against `values`."""
        return _origin(self.scaling, self.values.ndim)

    def hiding(self, hidden: Bools) -> "Problem":
        """This problem with its `hidden` observed entries as gaps, to try a fill on."""
        values = np.where(hidden, np.float32(0), self.values)
        return replace(
            self, values=values, observed=self.observed & ~hidden, gaps=self.gaps | hidden
        )

    def window(self, box: Box) -> "Problem":
        """The part of this problem in `box`, which holds every channel."""
        data = self.layout.outward(self.layout.inward(self.data)[box])
        return replace(
            self,
            values=np.ascontiguousarray(self.values[box]),
            observed=np.ascontiguousarray(self.observed[box]),
            gaps=np.ascontiguousarray(self.gaps[box]),
            layout=replace(self.layout, shape=data.shape),
            scaling=self.scaling.within(box),
            data=data,
            bounds=None,
            spread=None if self.spread is None else self.spread[box],
            spared=None if self.spared is None else self.spared[box],
        )

    def filled(self, estimate: Floats, dtype: DTypeLike | None = None) -> Array:
        """The user's array with its gaps taken from `estimate`."""
        return self.merged(estimate, self.gaps, dtype, limited=True)

    def merged(
        self,
        estimate: Floats,
        replace: Bools,
        dtype: DTypeLike | None = None,
        *,
        keep_sign: bool = False,
        limited: bool = False,
        whole: bool = False,
        keep_means: bool = False,
    ) -> Array:
        """The user's array with the entries marked in `replace` taken from `estimate`.

        `keep_sign` gives nonnegative data no negative entry. `limited` does so too, and keeps
        entries within the limits of their series and the `bounds`.
        `whole` rounds them, whatever the dtype.
        `keep_means` rounds to integers in a way that preserves local averages.
        """
        dtype = checked_dtype(dtype, self.data.dtype)
        limits = self._limits(dtype) if limited and dtype.kind != "c" else []
        result = self._kept(replace, dtype)
        exact = _working_dtype(self.data.real.dtype, result.real.dtype)
        real, largest = not np.iscomplexobj(result), np.finfo(exact).max
        floor = 0 if (keep_sign or limited) and real and self.scaling.nonnegative else -largest
        ends = [[np.broadcast_to(end.astype(exact), replace.shape) for end in e] for e in limits]
        origin = np.broadcast_to(self.origin.astype(exact), replace.shape)

        def merge(channels: slice, target: Array, slab: Box) -> None:
            here = replace[channels][slab]
            if not (count := np.count_nonzero(here)):
                return
            few = count < _FEW * here.size
            pick: Any = np.unravel_index(np.flatnonzero(here), here.shape) if few else ...
            offset = origin[channels][slab][pick]
            new = _unscaled(
                estimate[channels][slab][pick], self.scaling.scale, offset, (floor, largest)
            )
            for low, high in ends:
                np.minimum(np.maximum(new, low[slab][pick], out=new), high[slab][pick], out=new)
            new = np.rint(new) if whole else new
            dither = keep_means and result.dtype.kind in "iu"
            thresholds = even_thresholds(slab)[pick] if dither else None
            new = cast(new, target.dtype, self.nodata if real else None, thresholds)
            every = few or count == here.size
            target[slab][pick] = new if every else np.where(here, new, target[slab])

        for channels, target in self.layout.parts(result):
            sharing.each(partial(merge, channels, target), slabs(target.shape))
        return result

    def _limits(self, dtype: np.dtype) -> list[tuple[Doubles, Doubles]]:
        """Floors and ceilings, to be applied in turn."""
        data = self.layout.inward(self.data)
        limits, signed = [], len(data) > 1 and not self.scaling.nonnegative
        if self.unordered or signed or may_rest(data, self.observed):
            axes = [axis for axis in (0, *self.unordered) if data.shape[axis] > 1] or [0]
            limits += [series_limits(data, self.observed, axis) for axis in axes]
        if self.bounds is not None:
            low, high = self.bounds
            limits.append((np.ceil(low), np.floor(high)) if dtype.kind in "biu" else (low, high))
        return limits

    def _kept(self, replace: Bools, dtype: np.dtype) -> Array:
        """A copy of the user's array as `dtype`, right wherever `replace` is false."""
        result = np.empty(self.data.shape, dtype)
        if replace.all():
            return result
        if dtype == self.data.dtype:
            return sharing.copy(self.data, result)
        pairs = zip(self.layout.parts(self.data), self.layout.parts(result), strict=True)
        nodata = None if dtype.kind == "c" else self.nodata
        for (channels, source), (_, target) in pairs:
            for slab in slabs(target.shape):
                kept, seen = ~replace[channels][slab], self.observed[channels][slab]
                if kept.any():
                    target[slab] = cast(source[slab].copy(), target.dtype, nodata)
                    left = kept & ~seen
                    target[slab][left] = self._unobserved_as(source[slab][left], target.dtype)
        return result

    def _unobserved_as(self, values: Array, dtype: np.dtype) -> Array:
        """Entries that stay unobserved, as `dtype`. No gap may come to look like data."""
        result = cast(values, dtype)
        if dtype.kind == "f" or self.masked:
            return result
        marked = ~np.isfinite(values)
        if self.nodata is not None:
            marked |= equals_nodata(values, self.nodata)
        if marked.any():
            if self.nodata is None or cast(np.array([self.nodata], float), dtype) != self.nodata:
                raise ValueError(
                    f"dtype={dtype} cannot mark the gaps that stay in the result; give a "
                    "nodata= that it can hold, or a floating-point dtype"
                )
            result[marked] = self.nodata
        return result


def _unscaled(values: Floats, scale: float, offset: Array, limits: tuple[Any, Any]) -> Array:
    """`values` in the user's units, with the precision of `offset`."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = np.multiply(values, scale, dtype=offset.dtype)
        result += offset
    return result.clip(*limits, out=result)


def _per_channel(values: Array, ndim: int) -> Array:
    return values.reshape(-1, *[1] * (ndim - 1))


def _origin(scaling: Scaling, ndim: int) -> Doubles:
    offset = _per_channel(scaling.offset, ndim)
    return offset if scaling.levels is None else offset + scaling.levels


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
    data: ArrayLike, *, scaling: Scaling | None = None, **keywords: Unpack[Description]
) -> Problem:
    """Check the user's input and scale it. A given `scaling` lets blocks of one array share it."""
    array, description = numeric(data), described(keywords)
    layout = Layout.of(array.shape, description["channel_axis"], description["unordered_axes"])
    masks, nodata = given_masks(description), description["nodata"]
    if masked := is_masked(data):
        masks["masked"] = np.ma.getmaskarray(np.asanyarray(data))
    seen, gaps = _marked(array, layout, masks, nodata)
    if scaling is None:
        if not seen.any():
            raise ValueError(NOTHING_OBSERVED)
        planes, unordered = layout.planes(array), layout.inner_unordered
        scaling = Scaling.of(planes, seen, series=bool(unordered))
        if unordered:
            scaling = scaling.levelled(planes, seen, unordered)
    values = _scaled(array, layout, seen, scaling)
    return Problem(values, seen, gaps, layout, scaling, array, nodata, masked)


def _marked(
    array: Array, layout: Layout, masks: dict[str, Any], nodata: complex | None
) -> tuple[Bools, Bools]:
    """The observed entries and the gaps."""
    view = layout.inward(array)
    masks = {
        name: np.broadcast_to(
            layout.inward(checked_mask(name, mask, array.shape, layout.channel_axis)), view.shape
        )
        for name, mask in masks.items()
    }
    seen, gaps = np.empty(view.shape, bool), np.empty(view.shape, bool)

    def mark(slab: Box) -> None:
        here = {name: mask[slab] for name, mask in masks.items()}
        find_gaps(view[slab], here, nodata, seen[slab], gaps[slab])

    sharing.each(mark, slabs(view.shape))
    if np.iscomplexobj(array):
        return np.concatenate([seen, seen]), np.concatenate([gaps, gaps])
    return seen, gaps


def _scaled(array: Array, layout: Layout, observed: Bools, scaling: Scaling) -> Floats:
    values = np.empty(observed.shape, np.float32)
    exact = _working_dtype(array.real.dtype)
    origin = np.broadcast_to(_origin(scaling, values.ndim).astype(exact), values.shape)

    def scale(channels: slice, source: Array, slab: Box) -> None:
        target, seen = values[channels][slab], observed[channels][slab]
        with np.errstate(all="ignore"):  # anything may be stored under a mask
            centred = np.subtract(source[slab], origin[channels][slab], dtype=exact, order="C")
            np.divide(centred, exact(scaling.scale), out=target, casting="unsafe")
        if source.dtype.kind == "f" or source.itemsize > 4:
            np.clip(target, -_LARGEST, _LARGEST, out=target)
        if np.count_nonzero(seen) < (1 - _FEW) * seen.size:
            # A bitwise mask clears NaN too, and has no branch for random gaps to defeat.
            target.view(np.int32)[...] &= -seen.view(np.int8)
        else:
            np.copyto(target, 0, where=~seen)

    for channels, source in layout.parts(array):
        sharing.each(partial(scale, channels, source), slabs(source.shape))
    return values
