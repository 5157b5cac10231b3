"""From noisy values to values with unit white noise, and back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastktd.arrays import Doubles, Floats, Shape
from fastktd.kernels.noise import broken_line
from fastktd.noise.model import Noise
from fastktd.problem import Problem
from fastktd.rough import rough_fill

_QUIETEST = 1e-6  # in scaled units; float32 does not resolve less noise
_LARGEST_BOOST = 4.0
_POWER = 1.0
_GAIN = 1.0

Step = Callable[[Floats], Floats]


def bend(values: Floats, lines: Sequence[Any]) -> Floats:
    """Each channel through its own broken line, a pair of knots and heights."""
    result = np.empty(values.shape, np.float32)
    for source, (knots, heights), target in zip(values, lines, result, strict=True):
        broken_line(source, np.array(knots), np.array(heights), target)
    return result


def _amplitudes(spectrum: Doubles, shape: Shape) -> Floats:
    """What to divide the DCT of an array of `shape` by; of length 1 along axes that need none."""
    logs = 0.5 * np.log(spectrum + 1e-12)
    for axis in range(logs.ndim):
        if not np.ptp(logs, axis).any():
            logs = logs.take([0], axis)
    peak = np.sort(logs, None)[-4:][:3].mean()
    logs = np.minimum(logs, peak)
    logs = peak + _POWER * np.maximum(logs - peak, -np.log(_LARGEST_BOOST)) + np.log(_GAIN)
    for axis, (n, m) in enumerate(zip(shape, logs.shape, strict=True)):
        if m > 1:
            places = np.minimum(np.arange(n) * m / n, m - 1)
            weights = np.maximum(1 - np.abs(places[:, None] - np.arange(m)), 0)
            logs = np.tensordot(weights, logs, (1, axis))
            logs = np.moveaxis(logs, 0, axis)
    return np.exp(logs, dtype=np.float32, order="C")


def _filter(values: Floats, amplitudes: Sequence[Floats], apply: np.ufunc) -> None:
    """Multiply or divide each channel's DCT, which mirrors it at its borders, in place."""
    from scipy.fft import dctn, idctn  # slow to import, and seldom needed

    for plane, amplitude in zip(values, amplitudes, strict=True):
        axes = [axis for axis, n in enumerate(amplitude.shape) if n > 1]
        transformed = dctn(plane, axes=axes, overwrite_x=True)
        apply(transformed, amplitude, out=transformed)
        plane[...] = idctn(transformed, axes=axes, overwrite_x=True)


def _mixed(values: Floats, matrix: Doubles) -> Floats:
    """`matrix` times the channels of `values`; a vector stands for a diagonal matrix."""
    if matrix.ndim == 1:
        return values * matrix.astype(np.float32).reshape(-1, *[1] * (values.ndim - 1))
    return np.tensordot(matrix.astype(np.float32), values, 1)


def _without_gaps(problem: Problem) -> Floats:
    if problem.observed.all():
        return problem.values
    ordered = [axis for axis in range(1, problem.values.ndim) if axis not in problem.unordered]
    return rough_fill(problem.values, problem.observed, ordered or None)


def whiten(problem: Problem, noise: Noise) -> tuple[Floats, Step]:
    """The values with unit white noise and no gaps, and the function back to scaled units.

    That function may overwrite its argument. A channel without noise becomes zeros, and comes
    back as it was.
    """
    scale, offsets = problem.scaling.scale, problem.scaling.offset
    sigma = np.divide(noise.sigma, scale)
    silent = sigma < _QUIETEST
    curves = [c.rescaled(1 / scale, -offsets[i] / scale) for i, c in enumerate(noise.curves)]
    forward, backward = ~silent / np.maximum(sigma, _QUIETEST), sigma
    if noise.mixing:
        forward, backward = noise.mixing * forward, sigma[:, None] * np.linalg.inv(noise.mixing)
    shape = problem.values.shape[1:]
    distinct = {spectrum: _amplitudes(np.array(spectrum), shape) for spectrum in set(noise.spectra)}
    amplitudes = [distinct[spectrum] for spectrum in noise.spectra]

    values = _without_gaps(problem)
    if curves:
        values = bend(values, [curve[:2] for curve in curves])
    values = _mixed(values, forward)
    if amplitudes:
        _filter(values, amplitudes, np.divide)

    def restore(clean: Floats) -> Floats:
        if amplitudes:
            _filter(clean, amplitudes, np.multiply)
        clean = _mixed(clean, backward)
        if curves:
            clean = bend(clean, [curve[2:] for curve in curves])
        clean[silent] = problem.values[silent]
        return clean

    return values, restore
