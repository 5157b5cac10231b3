"""The change of units that gives every method values near 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastktd.problem.sampling import probes
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Array, Bools, Box, Doubles

# The entries that the scaling is judged on, in all and at least for each channel.
_SAMPLE_ENTRIES, _CHANNEL_SAMPLE_ENTRIES = 1 << 12, 1 << 9
# A series is far out if its range is under this share of its level: float32 would keep fewer
# than 14 bits of its variation. Fewer entries than the next may be that close by chance.
_NARROW, _FEWEST_IN_SERIES = 2.0**-10, 4
# Entries this many times as far out as the rest are an unmarked fill value, such as 1e20.
_ABSURD = 1e13


@dataclass(frozen=True)
class Scaling:
    """inner value = (user's value − levels − offset) / scale, with an offset for each channel."""

    offset: Doubles
    scale: float
    nonnegative: bool  # no observed entry is below zero, so no fill will be
    levels: Doubles | None = None  # of a table's far-out series; broadcasts against its values

    @classmethod
    def of(cls, planes: Sequence[Array], observed: Bools, series: bool) -> "Scaling":
        """Medians and a quantile of an even sample, which one wild entry cannot move.

        `series` may differ in scale, and a median would drown the small ones in float32. Their
        offset is the level that all of them share, which makes no entry larger.
        """
        pairs = list(zip(planes, observed, strict=True))
        count = max(_SAMPLE_ENTRIES // len(planes), _CHANNEL_SAMPLE_ENTRIES)
        samples = [_sample(plane, seen, count) for plane, seen in pairs]
        pooled = np.concatenate(samples)
        offset = np.array([_quantile(s if s.size else pooled, 0.5) for s in samples])
        for channel, (plane, seen) in enumerate(pairs if series else ()):
            if samples[channel].size:
                offset[channel] = _shared_level(plane, seen)
        spread = np.abs(pooled - np.repeat(offset, [s.size for s in samples]))
        spread.sort()
        leaps = (spread[1:] / _ABSURD > spread[:-1]) & (spread[:-1] > 0)
        if leaps[spread.size // 2 :].any():
            spread = spread[: spread.size // 2 + 1 + leaps[spread.size // 2 :].argmax()]
        scale = _quantile(spread, 0.9) or spread.max() or np.abs(offset).max()
        # The sample was all zeros, but a few entries elsewhere may not be.
        scale = scale or max(
            abs(float(end(p, where=seen, initial=0)))
            for p, seen in pairs
            for end in (np.min, np.max)
        )
        return cls(
            offset, float(scale or 1), bool(pooled.min() >= 0) and none_negative(planes, observed)
        )

    def within(self, region: Box) -> "Scaling":
        """This scaling for a channels-first `region` of the array."""
        if self.levels is None:
            return self
        pairs = zip(region, self.levels.shape, strict=True)
        return replace(self, levels=self.levels[tuple(s if n > 1 else slice(1) for s, n in pairs)])

    def levelled(
        self, planes: Sequence[Array], observed: Bools, unordered: Sequence[int]
    ) -> "Scaling":
        """This scaling of a table, with far-out series, such as time stamps, moved to the rest."""
        values = np.stack(planes).astype(np.float64, copy=False)
        np.subtract(values.T, self.offset, out=values.T)
        for axis in dict.fromkeys([*unordered, *range(1, values.ndim)]):
            if (levels := _far_levels(values, observed, axis, axis in unordered)).any():
                values -= levels
                near = Scaling.of(list(values), observed, series=True)
                return replace(self, scale=near.scale, levels=levels)
        return self


def _far_levels(values: Doubles, observed: Bools, axis: int, unordered: bool) -> Doubles:
    """The least value of each far-out slice along `axis`, and 0 for the others."""
    others = tuple(other for other in range(1, values.ndim) if other != axis)
    low = values.min(others, keepdims=True, where=observed, initial=np.inf)
    span = values.max(others, keepdims=True, where=observed, initial=-np.inf) - low
    count = observed.sum(others, keepdims=True)
    far = (span < _NARROW * np.abs(low)) & (count >= _FEWEST_IN_SERIES)
    if not unordered:  # the quantities of samples × quantities, not moments when sensors agree
        far &= (span > 0) & (count >= values.shape[axis])
    return np.where(far, low, 0)


def none_negative(planes: Sequence[Array], observed: Bools) -> bool:
    """Whether no observed entry of any channel is below zero."""
    return planes[0].dtype.kind in "ub" or not any(
        any(sharing.mapped(lambda values, seen: ((values < 0) & seen).any(), *pair))
        for pair in zip(planes, observed, strict=True)
    )


def _shared_level(plane: Array, observed: Bools) -> float:
    """The value nearest to zero in the range of the observed entries."""
    first = plane.flat[observed.argmax()]
    end, side = (np.min, max) if first > 0 else (np.max, min)
    return side(float(end(plane, where=observed, initial=first)), 0.0)


def _quantile(sample: Doubles, share: float) -> float:
    return float(np.sort(sample)[int(share * (sample.size - 1) + 0.5)])


def _sample(plane: Array, observed: Bools, count: int) -> Doubles:
    """The observed among `count` evenly spread entries; all observed ones if those are few."""
    if plane.size > count:
        places = probes(plane.size, count)
        places = places[observed.ravel()[places]]
        if places.size >= count // 32:
            return plane[np.unravel_index(places, plane.shape)].astype(np.float64)
    return plane[observed].astype(np.float64)
