"""The noise model: measure it, and turn it into the unit white noise that denoisers expect."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastktd.arrays import Floats
from fastktd.problem import Problem
from fastktd.rough import rough_fill

_QUIETEST = 1e-5  # in scaled units; float32 resolves little below it
_SAMPLE_ENTRIES = 1 << 16


@dataclass(frozen=True)
class Noise:
    """The standard deviation of the noise in each channel, in the data's units."""

    sigma: tuple[float, ...]


def estimate(problem: Problem) -> Noise:
    """The noise in `problem`, from the median difference between observed neighbours."""
    sigma = []
    for values, observed in zip(problem.values, problem.observed, strict=True):
        step = max(values.size // _SAMPLE_ENTRIES, 1)
        both = observed.ravel()[1::step] & observed.ravel()[:-1:step]
        steps = np.abs(values.ravel()[1::step] - values.ravel()[:-1:step])[both]
        sigma.append(float(np.median(steps)) * 1.048 * problem.scaling.scale if steps.size else 0.0)
    return Noise(tuple(sigma))


def given(sigma: ArrayLike | Noise, problem: Problem) -> Noise:
    """The user's `sigma=`, checked."""
    if isinstance(sigma, Noise):
        return sigma
    levels, channels = np.asarray(sigma, np.float64).ravel(), len(problem.values)
    if levels.size not in (1, channels) or not (np.isfinite(levels) & (levels >= 0)).all():
        raise ValueError(f"sigma must be one number ≥ 0, or {channels} of them; got {sigma!r}")
    return Noise(tuple(np.broadcast_to(levels, channels).tolist()))


def whiten(problem: Problem, noise: Noise) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The values with unit white noise and no gaps, and the function that leads back."""
    levels = np.maximum(np.divide(noise.sigma, problem.scaling.scale), _QUIETEST)
    levels = levels.astype(np.float32).reshape(problem.zero.shape)
    values = problem.values
    if not problem.observed.all():
        values = rough_fill(values, problem.observed)
    return values / levels, lambda clean: clean * levels
