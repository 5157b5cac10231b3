"""Magnitudes of complex data: where the signal is faint they are too bright, and too steady."""

from functools import cache

import numpy as np

from fastktd.kernels.noise import broken_line
from fastktd.noise.floor import ratio
from fastktd.noise.model import Noise
from fastktd.noise.variation import Showing
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Doubles, Floats

# True amplitudes in units of σ. There is none between 0 and 1, where the mean hardly changes and
# an exact inverse would amplify the noise that is left.
_AMPLITUDES = np.r_[0, 1.3 ** np.arange(16)]


@cache
def _means() -> Doubles:
    """The mean magnitude at each of `_AMPLITUDES`."""
    from scipy.special import i0e, i1e  # slow to import, and seldom needed

    half = _AMPLITUDES**2 / 2
    return np.sqrt(np.pi / 2) * ((1 + half) * i0e(half / 2) + half * i1e(half / 2))


def showing(zero: Doubles) -> Showing:
    """The share of σ² that magnitudes show as variance (Koay and Basser's ξ)."""
    variances = 2 + _AMPLITUDES**2 - _means() ** 2
    # A tile's mean wavers. Half way to the next amplitude, it more likely has no signal than some.
    knots = np.r_[_means()[:2].mean(), _means()[1:]]
    return lambda means, sigma: np.interp(ratio(means - zero, sigma), knots, variances)


def take_bias_off(means: Floats, problem: Problem, noise: Noise, gains: Floats | None) -> None:
    """Turn mean magnitudes, in the scaled units of `problem`, into the amplitudes behind them."""
    # The last knot ends the bias, which is under 1% of σ there.
    knots, heights = np.r_[0, _means(), 2 * _means()[-1]], np.r_[0, _means() - _AMPLITUDES, 0]
    gains = np.broadcast_to(np.float32(1) if gains is None else gains, means.shape)
    for mean, zero, level, gain in zip(means, problem.zero, noise.sigma, gains, strict=True):
        sigma, bias = gain * np.float32(level / problem.scaling.scale), np.empty(mean.shape, "f4")
        relative = (mean - zero) / np.where(sigma > 0, sigma, np.inf)
        broken_line(relative.clip(0, knots[-1], out=relative), knots, heights, bias)
        np.maximum(mean - bias * sigma, zero, out=mean)
