"""Patch and window shapes, from how far the data stays alike along each axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastktd.arrays import Bools, Floats, Indices, Shape
from fastktd.grouped.presets import CleanPass as Pass
from fastktd.grouped.sweep import Sweep
from fastktd.kernels.patches import MAX_CANDIDATES
from fastktd.kernels.simd import LANES

_PROBES = 1 << 11
_NEAR, _FAR = (1, 2, 3), (8, 12, 16)  # lags
_FEWEST_PAIRS = 30
# The largest changes are capped, so that one wild entry decides nothing.
_WILD_SHARE = 0.005
# Sparser data gets no more probes than this share would.
_SPARSEST_PROBED = 0.03
# A change under this share of the noise's variance cannot be told from none.
_FAINTEST = 0.05
# The change grows as lag² in smooth data, as the lag in a random walk, and not at all in noise.
_SMOOTH_GROWTH = 1.4
# No axis is taken to be more than this many times as smooth, or as rough, as the average.
_MOST_STRETCH = 16
# An axis this short is a few frames or slices, and does not make the data any more a volume.
_THIN = 4
# Bands cannot be searched along, so a patch takes in many: what they share is most of the gain.
_BAND_PROPORTION, _MOST_BANDS = 16, 32


def probes(size: int, count: int) -> Indices:
    """Up to `count` flat indices, at golden-ratio steps that no stripe can match."""
    if size <= count:
        return np.arange(size)
    return (np.arange(count) * 0.6180339887498949 % 1 * size).astype(np.intp)


def _changes(
    values: Floats, observed: Bools | None, starts: Indices, axis: int, lags: Shape
) -> tuple[float, float]:
    """The mean square change over `lags` along `axis`, and the mean lag of the pairs found."""
    stride, length, steps = math.prod(values.shape[axis + 1 :]), values.shape[axis], np.array(lags)
    start, lag = np.nonzero(starts[:, None] // stride % length + steps < length)
    here, there = starts[start], starts[start] + steps[lag] * stride
    both = slice(None) if observed is None else observed.ravel()[there]
    flat = values.ravel()
    squares = np.square(flat[here[both]] - flat[there[both]], dtype=np.float64)
    if squares.size < _FEWEST_PAIRS:
        return math.nan, math.nan
    wild = int(squares.size * (1 - _WILD_SHARE))
    return np.minimum(squares, np.partition(squares, wild)[wild]).mean(), steps[lag[both]].mean()


@dataclass(frozen=True)
class Texture:
    """What was measured of the data, once for all its blocks."""

    slopes: tuple[float, ...]  # mean square change per step along each axis; NaN if unknown
    grain: float = 0  # from 0 for smooth data to 1 for white noise

    @classmethod
    def of_noisy(cls, values: Floats) -> "Texture":
        """For complete, channels-first `values` with white noise of unit variance."""
        starts = probes(values.size, _PROBES)
        near = (_changes(values, None, starts, axis, _NEAR) for axis in range(1, values.ndim))
        return cls(tuple(float(np.maximum(change - 2, _FAINTEST) / lag) for change, lag in near))

    @classmethod
    def of_observed(cls, values: Floats, observed: Bools) -> "Texture":
        share = observed.ravel()[probes(observed.size, _PROBES)].mean()
        starts = probes(values.size, int(_PROBES / max(share, _SPARSEST_PROBED) ** 2))
        starts = starts[observed.ravel()[starts]]
        near, far = (
            np.array([_changes(values, observed, starts, a, lags) for a in range(1, values.ndim)])
            for lags in (_NEAR, _FAR)
        )
        slopes = (near[:, 0] + 1e-20) / near[:, 1]
        growth = np.log((far[:, 0] + 1e-20) / (near[:, 0] + 1e-20)) / np.log(far[:, 1] / near[:, 1])
        steepest = max(growth[np.isfinite(growth)], default=_SMOOTH_GROWTH / 2)
        return cls(tuple(slopes.tolist()), float(np.clip(1 - steepest / _SMOOTH_GROWTH, 0, 1)))

    def stretch(self, axes: Sequence[int]) -> tuple[float, ...]:
        """How much further than average the data stays alike along each of `axes`."""
        slopes = [self.slopes[axis] for axis in axes]
        known = [math.log(slope) for slope in slopes if slope > 0]
        typical = math.exp(sum(known) / len(known)) if known else 1
        ratios = (typical / slope if slope > 0 else 1 for slope in slopes)
        return tuple(round(min(max(r, 1 / _MOST_STRETCH), _MOST_STRETCH), 2) for r in ratios)


def _box(volume: float, proportions: Sequence[float], limits: Sequence[int]) -> Shape:
    """The box of about `volume` that is nearest to `proportions`, with sides within `limits`."""
    sides = [1] * len(limits)
    while growing := [axis for axis in range(len(sides)) if sides[axis] < limits[axis]]:
        axis = min(growing, key=lambda a: ((sides[a] + 0.5) / proportions[a], a))
        if math.prod(sides) * math.sqrt(1 + 1 / sides[axis]) > volume:
            break
        sides[axis] += 1
    return tuple(sides)


def _window(candidates: float, positions: Sequence[int]) -> Shape:
    """A box of about `candidates` positions whose rows fill whole vectors."""
    even = _box(candidates, [1] * len(positions), positions)
    row = min(max(round(even[-1] / LANES), 1) * LANES, positions[-1])
    rows = min(candidates / row, MAX_CANDIDATES / 2 / max(row, LANES))
    return (*_box(rows, [1] * (len(positions) - 1), positions[:-1]), row)


@dataclass(frozen=True)
class Terrain:
    """What shapes are fitted to: a canvas, and what was measured along each of its axes."""

    shape: Shape
    stretch: tuple[float, ...]
    banded: bool = False  # the first axis holds bands, and a patch is never matched to other bands
    grain: float = 0

    @property
    def dimensions(self) -> int:
        """1 for a signal, 2 for a picture, 3 for anything more; bands do not count."""
        return min(max(sum(length > _THIN for length in self.shape[self.banded :]), 1), 3)

    @lru_cache(maxsize=256)  # noqa: B019  (terrains are a few numbers)
    def sweep(self, number: int, step: Pass) -> Sweep:
        """The geometry of a pass."""
        entries, cover, candidates, samples, following = (
            step.entries,
            step.cover,
            step.candidates,
            step.samples,
            step.following,
        )
        bands = int(self.banded)
        limits = [*self.shape[:bands], *((length + 1) // 2 for length in self.shape[bands:])]
        proportions = [round(stretch**following, 1) or 0.1 for stretch in self.stretch]
        if self.banded:
            proportions[0] = _BAND_PROPORTION
            entries *= min(self.shape[0], _MOST_BANDS) ** (1 / 3)
        patch = _box(entries, proportions, limits)
        positions = [n - p + 1 for n, p in zip(self.shape[bands:], patch[bands:], strict=True)]
        window = (1,) * bands + _window(candidates, positions)
        # Along an axis that is not searched, only the references themselves cover the data.
        longest = [2 * p if w > p else p for p, w in zip(patch, window, strict=True)]
        stride = _box(math.prod(patch) / cover, patch, longest)
        sampling = _box(math.prod(patch) / samples, proportions, [max(p // 2, 1) for p in patch])
        return Sweep(patch, stride, window, sampling, number)
