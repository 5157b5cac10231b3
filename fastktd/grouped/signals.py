"""Filling along one axis, where a straight line is often the best there is."""

from dataclasses import replace

import numpy as np

from fastktd.arrays import Bools, Floats
from fastktd.grouped import filling
from fastktd.grouped.field import Field
from fastktd.method import Quality
from fastktd.progress import Report, part

_HIDDEN_SHARE = 0.1
# The trial's verdict is lowered by this many standard errors, so that doubt favours the line.
_DOUBT = 1
# The largest errors count no more than this quantile, so that one wild entry decides nothing.
_WILD = 0.98


def _like_the_gaps(field: Field) -> Bools:
    """Observed entries under copies of some of the gaps, moved a third of the way along."""
    moved = np.roll(field.gaps, field.gaps.shape[-1] // 3 + 1, -1)
    runs = np.cumsum(np.diff(moved, prepend=False) & moved, -1, np.int32)
    return moved & field.observed & (runs % max(round(moved.mean() / _HIDDEN_SHARE), 1) == 0)


def _trust(needed: Floats, step: Floats) -> float:
    """How much of `step` best gives `needed`, by least squares, from 0 to 1."""
    size = np.square(step, dtype=np.float64) + np.square(needed, dtype=np.float64)
    weighted = step / np.maximum(size, np.quantile(size, _WILD) + 1e-30)
    scale = (weighted * step).sum() + 1e-30
    share = (weighted * needed).sum() / scale
    error = np.sqrt(np.square(weighted * (needed - share * step)).sum()) / scale
    return float(np.clip(share - _DOUBT * error * (share < 1), 0, 1))


def fill(field: Field, quality: Quality, report: Report, noise: float) -> Floats:
    """Straight lines, moved toward the fill by groups as far as a trial supports."""
    hidden, line = _like_the_gaps(field), field.interpolated(field.values)
    if not 0 < np.count_nonzero(hidden) < np.count_nonzero(field.observed):
        return filling.fill(field, quality, report, noise)
    observed, gaps = field.observed & ~hidden, field.gaps | hidden
    trial = replace(field, values=field.values * observed, observed=observed, gaps=gaps)
    plain = trial.interpolated(trial.values)[:, hidden[0]]
    grouped = filling.fill(trial, quality, part(report, 0, 0.5), noise)[:, hidden[0]]
    del trial
    if trust := _trust(field.values[:, hidden[0]] - plain, grouped - plain):
        line += np.float32(trust) * (
            filling.fill(field, quality, part(report, 0.5, 1), noise) - line
        )
    return line
