"""From noisy values to values with unit white noise, and back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastktd.kernels.noise import broken_line
from fastktd.noise.model import Noise
from fastktd.noise.series import roughness
from fastktd.numerics.interpolation import blur, rough_fill
from fastktd.problem.problem import Problem
from fastktd.runtime import sharing, threads
from fastktd.runtime.arrays import Bools, Doubles, Floats, Shape

_QUIETEST = 1e-6  # as a share of a channel's values; float32 does not resolve less noise
# Whatever exceeds this many σ bypasses the DCT, whose rounding errors reach every entry.
_WILD = 1e5
# Faint frequencies are raised by at most this factor: their noise is mostly rounding and ringing,
# which gathers at edges where it is not measured.
_BOOST = 2.3
# Colour differences have little fine detail to lose, and blotches of noise wider than a tile.
_COLOUR_MARGIN = 2.2
_MEAN_WIDTH = 12.0  # of the blur whose result sparse counts keep; narrower with more axes


def bend(values: Floats, lines: Sequence[Any]) -> Floats:
    """Each channel through its own broken line, a pair of knots and heights."""
    result = np.empty(values.shape, np.float32)
    for source, (knots, heights), target in zip(values, lines, result, strict=True):
        broken_line(source, np.array(knots), np.array(heights), target)
    return result


def _bounded(spectrum: Doubles, gain: float) -> Doubles:
    """The amplitude of noise to assume at each frequency of a tile.

    `gain` is how many times quieter than the loudest this component's noise is.
    """
    amplitudes = np.sqrt(spectrum)
    peak = np.sort(amplitudes, None)[-4:-1].mean()  # the very highest is an extrapolation
    return np.clip(min(gain, peak), 1, _COLOUR_MARGIN) * np.clip(amplitudes, peak / _BOOST, peak)


def _stretched(amplitudes: Doubles, shape: Shape) -> Floats:
    """A tile's `amplitudes` for the DCT of a whole array; of length 1 where they do not vary."""
    logs = np.log(amplitudes)
    for axis in range(logs.ndim):
        if not np.ptp(logs, axis).any():
            logs = logs.take([0], axis)
    logs = logs.astype(np.float32)
    for axis, (n, m) in enumerate(zip(shape, logs.shape, strict=True)):
        if m > 1:
            places = np.minimum(np.arange(n) * m / n, m - 1)
            weights = np.maximum(1 - np.abs(places[:, None] - np.arange(m)), 0)
            logs = np.tensordot(weights.astype(np.float32), logs, (1, axis))
            logs = np.moveaxis(logs, 0, axis)
    return np.exp(logs, order="C")


def _amplitudes(noise: Noise, shape: Shape) -> list[Floats]:
    """What to divide each component's DCT by. Components with one spectrum share one array."""
    gains = np.linalg.norm(noise.mixing, axis=1) if noise.mixing else np.ones(len(noise.sigma))
    kinds = list(zip(noise.spectra, gains / gains.min(), strict=True))
    made = {kind: _stretched(_bounded(np.array(kind[0]), kind[1]), shape) for kind in set(kinds)}
    return [made[kind] for kind in kinds]


def _filter(values: Floats, amplitudes: Sequence[Floats], apply: np.ufunc) -> None:
    """Multiply or divide each channel's DCT, which mirrors it at its borders, in place."""
    from scipy.fft import dctn, idctn  # slow to import, and seldom needed

    for plane, amplitude in zip(values, amplitudes, strict=True):
        axes = [axis for axis, n in enumerate(amplitude.shape) if n > 1]
        transformed = dctn(plane, axes=axes, overwrite_x=True, workers=threads.workers())
        apply(transformed, amplitude, out=transformed)
        plane[...] = idctn(transformed, axes=axes, overwrite_x=True, workers=threads.workers())


def _mixed(values: Floats, matrix: Doubles, overwrite: bool = False) -> Floats:
    """`matrix` times the channels of `values`; a vector stands for a diagonal matrix."""
    if matrix.ndim == 1:
        factors = matrix.astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
        out = values if overwrite else np.empty_like(values)
        return sharing.elementwise(np.multiply, values, factors, out=out)
    return np.tensordot(matrix.astype(np.float32), values, 1)


def _ordered(problem: Problem) -> Sequence[int]:
    """The axes along which entries have neighbours; all but the channels' if there are none."""
    return problem.ordered or range(1, problem.values.ndim)


def _without_gaps(problem: Problem) -> Floats:
    if problem.observed.all():
        return problem.values
    return rough_fill(problem.values, problem.observed, _ordered(problem))


def _scaling(problem: Problem, noise: Noise) -> tuple[Doubles, Doubles, Bools]:
    """The matrices to components of variance 1 and back, and the channels that have no noise."""
    sigma = np.divide(noise.sigma, problem.scaling.scale)
    silent = np.zeros(sigma.size, bool)
    for channel in np.flatnonzero(sigma < _QUIETEST):
        # Scaled values are about 1, but one channel's may be far smaller than another's.
        reach = np.clip(np.abs(problem.values[channel]).max(), 1e-20, 1)
        silent[channel] = sigma[channel] < _QUIETEST * reach
    forward = 1 / np.where(silent, np.inf, sigma)
    if noise.mixing:
        return noise.mixing * forward, sigma[:, None] * np.linalg.inv(noise.mixing), silent
    return forward, sigma, silent


def _series_levels(problem: Problem, noise: Noise) -> Floats:
    """Each series' noise as a multiple of `sigma`; 0 where it cannot be measured."""
    typical = np.reshape(noise.roughness, problem.zero.shape) / problem.scaling.scale
    return (roughness(problem) / np.where(typical > 0, typical, np.inf)).astype(np.float32)


def _local_means(values: Floats, problem: Problem) -> Floats:
    axes = _ordered(problem)
    width = min(_MEAN_WIDTH, _MEAN_WIDTH ** (2 / len(axes)))
    return blur(values, width, axes) / blur(np.ones_like(values[:1]), width, axes)


def _white_in_space(values: Floats, noise: Noise) -> Callable[[Floats], None]:
    """Flatten the noise's spectrum in place, and return what undoes that in place."""
    amplitudes = _amplitudes(noise, values.shape[1:])
    wild = np.flatnonzero(np.abs(values) > _WILD)
    excess = values.flat[wild] - np.clip(values.flat[wild], -_WILD, _WILD)
    np.clip(values, -_WILD, _WILD, out=values)
    _filter(values, amplitudes, np.divide)

    def undo(clean: Floats) -> None:
        _filter(clean, amplitudes, np.multiply)
        clean.flat[wild] += excess

    return undo


def whiten(
    problem: Problem, noise: Noise, gains: Floats | None = None
) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The values with unit white noise and no gaps, and the function back to scaled units.

    `gains` is a smooth map of factors on the noise's level. The function may overwrite its
    argument. A channel without noise becomes zeros, and comes back as it was.
    """
    scale, offsets = problem.scaling.scale, problem.scaling.offset
    curves = [c.rescaled(1 / scale, -offsets[i] / scale) for i, c in enumerate(noise.curves)]
    forward, backward, silent = _scaling(problem, noise)
    values = _without_gaps(problem)
    sparse = values if noise.sparse else None
    if noise.roughness:
        levels = _series_levels(problem, noise)
        values = np.divide(values, levels, out=np.zeros_like(values), where=levels > 0)
    if curves:
        values = bend(values, [curve[:2] for curve in curves])
    values = _mixed(values, forward)
    if gains is not None:
        values /= gains
    colour = _white_in_space(values, noise) if noise.spectra else None

    def restore(clean: Floats) -> Floats:
        if colour:
            colour(clean)
        if gains is not None:
            clean *= gains
        clean = _mixed(clean, backward, overwrite=True)
        if curves:
            clean = bend(clean, [curve[2:] for curve in curves])
        if noise.roughness:
            clean = np.where(levels > 0, clean * levels, problem.values)
        if sparse is not None:
            # A denoiser trusts empty patches most, and so loses some of the counts.
            clean = clean + _local_means(sparse - clean, problem)
        clean[silent] = problem.values[silent]
        return clean

    return values, restore
