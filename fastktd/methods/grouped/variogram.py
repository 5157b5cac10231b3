"""The variogram: how much entries differ at each lag along each axis, measured on a sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Bools, Floats, Indices, Shape

_PROBES = 1 << 11
_NEAR, _FAR = (1, 2, 3), (8, 12, 16)  # lags
_FEWEST_PAIRS = 30
# The largest changes are capped, so that one outlying entry decides nothing.
_OUTLIER_SHARE = 0.005
# Sparser data gets no more probes than this share would.
_SPARSEST_PROBED = 0.03
# A change under this share of the noise's variance cannot be told from none.
_FAINTEST = 0.05
# The change grows as lag² in smooth data, as the lag in a random walk, and not at all in noise.
_SMOOTH_GROWTH = 1.4
# Pictures seldom grow by under the first along every axis, or by under the second along one axis
# and over the third along another. Tables do.
_NO_GROWTH, _LITTLE_GROWTH, _CLEAR_GROWTH = 0.15, 0.25, 0.8
_SLICES, _STANDARD_ERRORS = 256, 4
# No axis is taken to be more than this many times as smooth, or as rough, as the average.
_MOST_ANISOTROPY = 16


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
    outlying = int(squares.size * (1 - _OUTLIER_SHARE))
    return np.minimum(squares, np.partition(squares, outlying)[outlying]).mean(), steps[
        lag[both]
    ].mean()


def is_noise(values: Floats, observed: Bools) -> bool:
    """Whether slices along the shortest axis are seen to correlate no more than by chance."""
    if observed.mean() < _SPARSEST_PROBED:
        return False
    axis = min(range(values.ndim), key=lambda a: (values.shape[a] == 1, values.shape[a]))
    rows, seen = (np.moveaxis(array, axis, 0)[:_SLICES] for array in (values, observed))
    rows = (rows - seen * (rows.sum() / max(seen.sum(), 1))).reshape(len(rows), -1)
    squares = np.square(rows, dtype=np.float64)
    chance = np.triu(squares @ squares.T, 1)  # the variance of a sum of products of random signs
    excess = np.square(rows @ rows.T, dtype=np.float64)[chance > 0] / chance[chance > 0] - 1
    return bool(excess.sum() <= _STANDARD_ERRORS * math.sqrt(2 * excess.size))


@dataclass(frozen=True)
class Variogram:
    """What was measured of the data, once for all its blocks."""

    slopes: tuple[float, ...]  # mean square change per step along each axis; NaN if unknown
    nugget: float = 0  # from 0 for smooth data to 1 for white noise
    growths: tuple[float, ...] = ()  # the power of the lag that the change grows as, where known

    @classmethod
    def of_noisy(cls, values: Floats) -> "Variogram":
        """For complete, channels-first `values` with white noise of unit variance."""
        starts = probes(values.size, _PROBES)
        near = (_changes(values, None, starts, axis, _NEAR) for axis in range(1, values.ndim))
        return cls(tuple(float(np.maximum(change - 2, _FAINTEST) / lag) for change, lag in near))

    @classmethod
    def of_observed(cls, values: Floats, observed: Bools) -> "Variogram":
        share = observed.ravel()[probes(observed.size, _PROBES)].mean()
        starts = probes(values.size, int(_PROBES / max(share, _SPARSEST_PROBED) ** 2))
        starts = starts[observed.ravel()[starts]]
        near, far = (
            np.array([_changes(values, observed, starts, a, lags) for a in range(1, values.ndim)])
            for lags in (_NEAR, _FAR)
        )
        slopes = (near[:, 0] + 1e-20) / near[:, 1]
        growth = np.log((far[:, 0] + 1e-20) / (near[:, 0] + 1e-20)) / np.log(far[:, 1] / near[:, 1])
        known = np.isfinite(growth)
        nugget = np.clip(1 - max(growth[known], default=_SMOOTH_GROWTH / 2) / _SMOOTH_GROWTH, 0, 1)
        growths = growth[known & (far[:, 0] > 0) & (share >= _SPARSEST_PROBED)]
        return cls(tuple(slopes.tolist()), float(nugget), tuple(growths.tolist()))

    def is_table_like(self, shape: Shape) -> bool:
        """Whether an axis seems to have no order or, with three or more, no edges can be seen."""
        lengths = [length for length in shape if length > 1]
        if len(lengths) < 2 or not self.growths:
            return len(lengths) > 2
        least, most = min(self.growths), max(self.growths)
        if most < _NO_GROWTH or (least < _LITTLE_GROWTH and most > _CLEAR_GROWTH):
            return True
        return most > _SMOOTH_GROWTH if len(lengths) > 2 else min(lengths) <= _FAR[0]

    def anisotropy(self, axes: Sequence[int]) -> tuple[float, ...]:
        """The correlation length along each of `axes`, relative to their geometric mean."""
        slopes = [self.slopes[axis] for axis in axes]
        known = [math.log(slope) for slope in slopes if slope > 0]
        typical = math.exp(sum(known) / len(known)) if known else 1
        ratios = (typical / slope if slope > 0 else 1 for slope in slopes)
        return tuple(round(min(max(r, 1 / _MOST_ANISOTROPY), _MOST_ANISOTROPY), 2) for r in ratios)
