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


@dataclass(frozen=True)
class Variogram:
    """What was measured of the data, once for all its blocks."""

    slopes: tuple[float, ...]  # mean square change per step along each axis; NaN if unknown
    nugget: float = 0  # from 0 for smooth data to 1 for white noise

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
        return cls(tuple(slopes.tolist()), float(nugget))

    def anisotropy(self, axes: Sequence[int]) -> tuple[float, ...]:
        """The correlation length along each of `axes`, relative to their geometric mean."""
        slopes = [self.slopes[axis] for axis in axes]
        known = [math.log(slope) for slope in slopes if slope > 0]
        typical = math.exp(sum(known) / len(known)) if known else 1
        ratios = (typical / slope if slope > 0 else 1 for slope in slopes)
        return tuple(round(min(max(r, 1 / _MOST_ANISOTROPY), _MOST_ANISOTROPY), 2) for r in ratios)
