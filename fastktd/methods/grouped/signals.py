"""Filling along one axis, where a straight line is often the best there is."""

from dataclasses import replace

import numpy as np

from fastktd.methods.grouped import filling
from fastktd.methods.grouped.gappy import GappyArray
from fastktd.methods.protocols import Quality
from fastktd.runtime.arrays import Bools, Floats
from fastktd.runtime.progress import Report, part

_HIDDEN_SHARE = 0.1
_TRIAL_LENGTH = 1 << 17
# The trial's verdict is lowered by this many standard errors, so that doubt favours the line.
_DOUBT = 1
# The largest errors count no more than this quantile, so that one outlying entry decides nothing.
_WILD = 0.98


def _excerpt(data: GappyArray) -> GappyArray:
    """A stretch of the field around its middle gap, which bounds the cost of the trial."""
    places = np.flatnonzero(data.gaps.reshape(-1, data.gaps.shape[-1]).any(0))
    length = data.gaps.shape[-1]
    start = max(min(places[places.size // 2] - _TRIAL_LENGTH // 2, length - _TRIAL_LENGTH), 0)
    span = ..., slice(start, start + _TRIAL_LENGTH)
    values = data.values[span]
    domain = replace(data.domain, shape=values.shape[1:])
    return GappyArray(values, data.observed[span], data.gaps[span], domain)


def _like_the_gaps(data: GappyArray) -> Bools:
    """Observed entries under copies of some of the gaps, moved a third of the way along."""
    moved = np.roll(data.gaps, data.gaps.shape[-1] // 3 + 1, -1)
    runs = np.cumsum(np.diff(moved, prepend=False) & moved, -1, np.int32)
    return moved & data.observed & (runs % max(round(moved.mean() / _HIDDEN_SHARE), 1) == 0)


def _trust(needed: Floats, step: Floats) -> float:
    """How much of `step` best gives `needed`, by least squares, from 0 to 1."""
    size = np.square(step, dtype=np.float64) + np.square(needed, dtype=np.float64)
    weighted = step / np.maximum(size, np.quantile(size, _WILD) + 1e-30)
    scale = (weighted * step).sum() + 1e-30
    share = (weighted * needed).sum() / scale
    error = np.sqrt(np.square(weighted * (needed - share * step)).sum()) / scale
    return float(np.clip(share - _DOUBT * error * (share < 1), 0, 1))


def fill(data: GappyArray, quality: Quality, report: Report, noise: float) -> Floats:
    """Straight lines, moved toward the fill by groups as far as a trial supports."""
    excerpt = _excerpt(data) if data.gaps.any() else data
    hidden = _like_the_gaps(excerpt)
    if not 0 < np.count_nonzero(hidden) < np.count_nonzero(excerpt.observed):
        return filling.fill(data, quality, report, noise)
    observed = excerpt.observed & ~hidden
    trial = GappyArray(excerpt.values * observed, observed, excerpt.gaps | hidden, excerpt.domain)
    plain = trial.interpolated(trial.values)[:, hidden[0]]
    grouped = filling.fill(trial, quality, part(report, 0, 0.3), noise)[:, hidden[0]]
    trust = _trust(excerpt.values[:, hidden[0]] - plain, grouped - plain)
    if not trust:
        return data.interpolated(data.values)
    estimate = filling.fill(data, quality, part(report, 0.3, 1), noise)
    estimate += np.float32(1 - trust) * (data.interpolated(data.values) - estimate)
    return estimate
