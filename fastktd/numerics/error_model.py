"""The size of a fill's error at each gap, as a log-linear model fitted to hidden entries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from fastktd.runtime.arrays import Bools, Doubles, Floats, Shape

#: Fill ± `WIDTH` standard deviations is to hold the truth at this share of the gaps.
COVERAGE, WIDTH = 0.95, 1.96
# Ridges, as numbers of entries that say that a feature has no effect.
_SCALE_RIDGE, _QUANTILE_RIDGE = 50, 100
# Features are logarithms. One that hardly varies among the hidden entries, such as the share that
# is observed, may be shifted at the real gaps, and must not be magnified.
_LEAST_SCALE = 0.5
# An error counts as at most this many times the expected one, so that a few do not rule the fit.
_MOST_SURPRISE = 8
# The quantile's step function is smoothed over this much of the logarithm of the error.
_SOFTNESS = 0.05
_STEPS, _GROUPS = 12, 3
_NO_ERROR = 1e-9


def _penalty(design: Doubles, ridge: float) -> Doubles:
    """The first column is the intercept, which is free."""
    return np.diag(ridge * (np.arange(design.shape[1]) > 0))


def _mean_regression(design: Doubles, errors: Doubles) -> Doubles:
    """The weights for which exp(design · weights) is the mean error, by Fisher scoring."""
    penalty, weights = _penalty(design, _SCALE_RIDGE), np.zeros(design.shape[1])
    inverse, weights[0] = np.linalg.inv(design.T @ design + penalty), np.log(errors.mean())
    for _ in range(_STEPS):
        surprise = np.minimum(errors * np.exp(-design @ weights), _MOST_SURPRISE)
        weights += inverse @ ((surprise - 1) @ design - penalty @ weights)
    return weights


def _quantile_regression(design: Doubles, logs: Doubles) -> Doubles:
    """The weights for which design · weights lies above the share `COVERAGE` of `logs`."""
    penalty, weights = _penalty(design, _QUANTILE_RIDGE), np.zeros(design.shape[1])
    # 0.2 bounds the density of `logs` at that quantile, which is the loss's curvature.
    inverse = np.linalg.inv(0.2 * design.T @ design + penalty)
    weights[0] = np.quantile(logs, COVERAGE)
    for _ in range(2 * _STEPS):
        missed = expit((logs - design @ weights) / _SOFTNESS)
        weights += inverse @ ((missed - (1 - COVERAGE)) @ design - penalty @ weights)
    weights[0] += np.quantile(logs - design @ weights, COVERAGE)
    return weights


class Trial(NamedTuple):
    """What came of some hidden entries."""

    features: Floats  # a row for each
    of_depth: Bools  # which columns tell of the depth in a gap
    errors: Doubles  # absolute


@dataclass(frozen=True)
class ErrorModel:
    """std = exp(intercept + Σ weights · features), each feature held within what the fit saw."""

    intercept: float
    weights: Floats
    lows: Floats
    highs: Floats

    @classmethod
    def fit(cls, trials: Sequence[Trial]) -> Self:
        """Regress the mean error on all features.

        Errors have heavier tails at some depths and sizes, so the quantile of their ratio to that
        mean is then regressed on those. The mean in that ratio is fitted to other trials: a gap's
        errors go together, so a fit flatters itself on its own.
        """
        features = np.concatenate([trial.features for trial in trials])
        errors = np.concatenate([trial.errors for trial in trials]) + _NO_ERROR
        centres = features.mean(0, np.float64)
        scales = np.hypot(features.std(0, np.float64), _LEAST_SCALE)
        design = np.column_stack([np.ones(len(errors)), (features - centres) / scales])
        groups = np.repeat(np.arange(len(trials)) % _GROUPS, [len(t.errors) for t in trials])
        weights, expected = np.zeros(design.shape[1]), np.zeros(len(errors))
        for group in range(count := min(len(trials), _GROUPS)):
            own = groups == group
            fitted = _mean_regression(*(a[~own if count > 1 else own] for a in (design, errors)))
            expected[own] = design[own] @ fitted
            weights += fitted / count
        kept = np.r_[True, trials[0].of_depth]
        *direct, slope = _quantile_regression(
            np.column_stack([design[:, kept], expected - weights[0]]), np.log(errors) - expected
        )
        weights[1:] *= 1 + slope
        weights[kept] += direct
        slopes = weights[1:] / scales
        intercept = weights[0] - slopes @ centres - np.log(WIDTH)
        return cls(float(intercept), slopes.astype(np.float32), features.min(0), features.max(0))

    @classmethod
    def constant(cls, std: float) -> Self:
        return cls(float(np.log(std + _NO_ERROR)), *np.zeros((3, 0), np.float32))

    def std(self, features: Iterable[Floats], shape: Shape) -> Floats:
        logs = np.full(shape, self.intercept, np.float32)
        for weight, low, high, values in zip(
            self.weights, self.lows, self.highs, features, strict=False
        ):
            term = values.clip(low, high)
            term *= weight
            logs += term
        return np.exp(logs, out=logs)
