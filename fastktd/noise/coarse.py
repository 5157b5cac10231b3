"""Correlated noise forms blotches wider than a patch, so it is also removed at half size."""

from collections.abc import Callable

import numpy as np

from fastktd.noise.model import Noise
from fastktd.numerics.interpolation import blur, double, halve
from fastktd.runtime.arrays import Floats, Shape
from fastktd.runtime.progress import Report, part

_SHORTEST = 32  # axis that is halved
_TILT = 1.2  # the variance of the lower half of the frequencies over that of the upper
_WIDTH = 0.7  # of the blur that hides the half-size grid


def halved_axes(noise: Noise, shape: Shape) -> list[int]:
    """The axes of values of `shape` along which most of the noise is of low frequency."""
    spectra = np.array(noise.spectra)
    axes = [a for a in range(1, spectra.ndim) if shape[a] >= _SHORTEST and spectra.shape[a] > 1]
    halves = {axis: np.array_split(spectra, 2, axis) for axis in axes}
    return [axis for axis, (low, high) in halves.items() if low.mean() > _TILT * high.mean()]


def at_two_sizes(
    clean: Callable[[Floats, Report], Floats], white: Floats, axes: list[int], report: Report
) -> Floats:
    """`clean(white)`, with its low frequencies from cleaning a copy that is halved along `axes`."""
    if not axes:
        return clean(white, report)
    pairs = np.float32(2 ** len(axes))
    share = float(pairs / (pairs + 1))
    fine = clean(white, part(report, 0, share))
    even = tuple(slice(n - n % 2 * (axis in axes)) for axis, n in enumerate(white.shape))
    change = clean(halve(white[even], axes) / np.sqrt(pairs), part(report, share, 1))
    change = change / np.sqrt(pairs) - halve(fine[even], axes) / pairs
    within = [axis - 1 for axis in axes]
    for plane, small in zip(fine[even], change, strict=True):
        plane += blur(double(small, plane.shape, within), _WIDTH, within)
    return fine
