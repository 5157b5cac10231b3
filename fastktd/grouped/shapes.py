"""Patch and window shapes, from how far the data stays alike along each axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastktd.arrays import Bools, Floats, Shape
from fastktd.grouped.sweep import Sweep
from fastktd.kernels.patches import MAX_CANDIDATES
from fastktd.kernels.simd import LANES

_PROBES = 1 << 11
_LAGS = np.array([1, 2, 4])
# With this many pairs of entries, an axis's measured roughness is half believed.
_HALF_BELIEF = 50
# No axis is taken to be more than this many times as smooth, or as rough, as the average.
_MOST_STRETCH = 16
# An axis this short is a few frames or slices, and does not make the data any more a volume.
_THIN = 4
# Bands cannot be searched along, so a patch takes in many: what they share is most of the gain.
_BAND_PROPORTION, _MOST_BANDS = 16, 32


def probes(size: int, count: int) -> np.ndarray:
    """Up to `count` flat indices, at golden-ratio steps that no stripe can match."""
    if size <= count:
        return np.arange(size)
    return (np.arange(count) * 0.6180339887498949 % 1 * size).astype(np.intp)


def roughness(values: Floats, observed: Bools | None = None, noise: float = 0) -> list[float]:
    """For each axis but the first, the mean square change per step; NaN with too little to go on.

    `noise` is the variance of the white noise in `values`.
    """
    share = 1.0 if observed is None else observed.flat[probes(observed.size, 8 * _PROBES)].mean()
    starts = probes(values.size, int(_PROBES / max(share, 0.06) ** 2))
    if observed is not None:
        starts = starts[observed.flat[starts]]
    slopes = []
    for axis in range(1, values.ndim):
        stride, length = math.prod(values.shape[axis + 1 :]), values.shape[axis]
        start, lag = np.nonzero(starts[:, None] // stride % length + _LAGS < length)
        here, there = starts[start], starts[start] + _LAGS[lag] * stride
        both = slice(None) if observed is None else observed.flat[there]
        squares = np.square(values.flat[here[both]] - values.flat[there[both]], dtype=np.float64)
        if squares.size < _HALF_BELIEF:
            slopes.append(math.nan)
            continue
        ceiling = np.partition(squares, squares.size * 199 // 200)[squares.size * 199 // 200]
        change = max(np.minimum(squares, ceiling).mean() - 2 * noise, 0.05 * noise, 1e-20)
        slopes.append(float(change / _LAGS[lag[both]].mean()))
    return slopes


def stretches(slopes: Sequence[float]) -> tuple[float, ...]:
    """How much further than average the data stays alike along each axis."""
    known = [math.log(slope) for slope in slopes if slope > 0]
    typical = math.exp(sum(known) / len(known)) if known else 1
    ratios = (typical / slope if slope > 0 else 1 for slope in slopes)
    return tuple(min(max(ratio, 1 / _MOST_STRETCH), _MOST_STRETCH) for ratio in ratios)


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
    patch: Shape | None = None  # the user's choice

    @property
    def dimensions(self) -> int:
        """1 for a signal, 2 for a picture, 3 for anything more; bands do not count."""
        return min(max(sum(length > _THIN for length in self.shape[self.banded :]), 1), 3)

    def sweep(
        self, number: int, entries: float, cover: float, candidates: float, samples: float,
        following: float,
    ) -> Sweep:  # fmt: skip
        """A pass whose references, of about `entries` each, cover the data `cover` times.

        Each is compared at about `samples` entries with about `candidates` others. A patch's
        sides follow the stretch to the power `following`.
        """
        bands = int(self.banded)
        limits = [*self.shape[:bands], *((length + 1) // 2 for length in self.shape[bands:])]
        proportions = [round(stretch**following, 1) or 0.1 for stretch in self.stretch]
        if self.banded:
            proportions[0] = _BAND_PROPORTION
            entries *= min(self.shape[0], _MOST_BANDS) ** (1 / 3)
        patch = _box(entries, proportions, limits)
        if self.patch:
            patch = tuple(map(min, self.patch, self.shape))
        positions = [n - p + 1 for n, p in zip(self.shape[bands:], patch[bands:], strict=True)]
        window = (1,) * bands + _window(candidates, positions)
        # Along an axis that is not searched, only the references themselves cover the data.
        longest = [2 * p if w > p else p for p, w in zip(patch, window, strict=True)]
        stride = _box(math.prod(patch) / cover, patch, longest)
        sampling = _box(math.prod(patch) / samples, proportions, [max(p // 2, 1) for p in patch])
        return Sweep(patch, stride, window, sampling, number)
