"""Filling along one axis, where a straight line is often the best there is."""

from dataclasses import replace

import numpy as np

from fastktd.methods.grouped import filling
from fastktd.methods.grouped.gappy import GappyArray
from fastktd.methods.protocols import Quality
from fastktd.numerics.cross_validation import hidden_entries
from fastktd.runtime.arrays import Floats
from fastktd.runtime.progress import Report, part, silent

_TRIAL_LENGTH, _MOST_FOLDS = 1 << 17, 3
# The trial's verdict is lowered by this many standard errors, so that doubt favours the line.
_DOUBT = 1
# The largest errors count no more than this quantile, so that one wild entry decides nothing.
_WILD = 0.98


def _excerpt(field: GappyArray) -> GappyArray:
    """A stretch of the field around its middle gap, which bounds the cost of the trial."""
    places = np.flatnonzero(field.gaps.reshape(-1, field.gaps.shape[-1]).any(0))
    length = field.gaps.shape[-1]
    start = max(min(places[places.size // 2] - _TRIAL_LENGTH // 2, length - _TRIAL_LENGTH), 0)
    span = ..., slice(start, start + _TRIAL_LENGTH)
    values = field.values[span]
    domain = replace(field.domain, shape=values.shape[1:])
    return GappyArray(values, field.observed[span], field.gaps[span], domain)


def _trust(needed: Floats, step: Floats) -> float:
    """How much of `step` best gives `needed`, by least squares, from 0 to 1."""
    size = np.square(step, dtype=np.float64) + np.square(needed, dtype=np.float64)
    weighted = step / np.maximum(size, np.quantile(size, _WILD) + 1e-30)
    scale = (weighted * step).sum() + 1e-30
    share = (weighted * needed).sum() / scale
    error = np.sqrt(np.square(weighted * (needed - share * step)).sum()) / scale
    return float(np.clip(share - _DOUBT * error * (share < 1), 0, 1))


def fill(field: GappyArray, quality: Quality, report: Report, noise: float) -> Floats:
    """Straight lines, moved toward the fill by groups as far as a trial supports."""
    excerpt = _excerpt(field) if field.gaps.any() else field
    needed, steps = [], []
    for seed in range(min(_TRIAL_LENGTH // excerpt.gaps.size, _MOST_FOLDS) or 1):
        hidden = hidden_entries(excerpt.observed, excerpt.gaps, seed)
        if not 0 < np.count_nonzero(hidden) < np.count_nonzero(excerpt.observed):
            return filling.fill(field, quality, report, noise)
        observed = excerpt.observed & ~hidden
        trial = GappyArray(
            excerpt.values * observed, observed, excerpt.gaps | hidden, excerpt.domain
        )
        plain = trial.interpolated(trial.values)[:, hidden[0]]
        needed.append(excerpt.values[:, hidden[0]] - plain)
        steps.append(filling.fill(trial, quality, silent, noise)[:, hidden[0]] - plain)
    trust = _trust(np.hstack(needed), np.hstack(steps))
    if not trust:
        return field.interpolated(field.values)
    estimate = filling.fill(field, quality, part(report, 0.3, 1), noise)
    estimate += np.float32(1 - trust) * (field.interpolated(field.values) - estimate)
    return estimate
