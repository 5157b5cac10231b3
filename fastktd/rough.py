"""A quick, smooth first guess at the gaps: a normalised Gaussian blur, coarser where it must be."""

from collections.abc import Sequence

import numpy as np

from fastktd.arrays import Bools, Floats
from fastktd.kernels.convolution import convolve_axis

# The blur's width as a share of the mean spacing of observed entries: about half the spacing
# reaches the nearest few and no further.
_WIDTH_PER_SPACING = 0.42
# Past this a blur is slow, and the coarser levels give the same result.
_WIDEST = 2.5
# The blurred weight at which a level and the next coarser one count equally.
_HALF_TRUST = 1e-3


def blur(values: Floats, width: float, axes: Sequence[int]) -> Floats:
    """A Gaussian blur of standard deviation `width` along `axes`, with zeros beyond the ends."""
    radius = int(np.ceil(3 * width))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / width) ** 2).astype(np.float32)
    for axis in axes:
        values = convolve_axis(values, taps / taps.sum(), axis)
    return values


def _halve(values: Floats, axes: Sequence[int]) -> Floats:
    for axis in axes:
        before = (slice(None),) * axis
        odd = values[(*before, slice(1, None, 2))]
        values = values[(*before, slice(0, None, 2))].copy()
        values[(*before, slice(odd.shape[axis]))] += odd
    return values


def _double(values: Floats, shape: tuple[int, ...], axes: Sequence[int]) -> Floats:
    for axis in reversed(axes):
        values = values.repeat(2, axis)[(slice(None),) * axis + (slice(shape[axis]),)]
    return values


def _spread(sums: Floats, weights: Floats, width: float, axes: Sequence[int]) -> Floats:
    """blur(sums) / blur(weights), leaning on a half-size level where the weights run out."""
    axes = [axis for axis in axes if sums.shape[axis] > 1]
    if not axes:
        return sums / np.maximum(weights, np.float32(1e-30))
    if weights.min() < _HALF_TRUST:
        coarse = _spread(_halve(sums, axes), _halve(weights, axes), max(width / 2, 1), axes)
        sums = sums + _double(coarse * np.float32(_HALF_TRUST), sums.shape, axes)
        weights = weights + np.float32(_HALF_TRUST)
    estimate = blur(sums, width, axes)
    estimate /= blur(weights, width, axes)
    return estimate


def rough_fill(values: Floats, observed: Bools, axes: Sequence[int] | None = None) -> Floats:
    """`values` with its unobserved entries, which must be zero, interpolated along `axes`.

    By default those are all axes but the first, which holds channels. A slice with nothing
    observed stays zero.
    """
    axes = range(1, values.ndim) if axes is None else axes
    if 0 not in axes and (observed == observed[:1]).all():
        observed = observed[:1]
    share = max(np.count_nonzero(observed), 1) / observed.size
    spacing = share ** (-1 / max(sum(values.shape[axis] > 1 for axis in axes), 1))
    width = min(_WIDTH_PER_SPACING * spacing, _WIDEST)
    estimate = _spread(values, observed.astype(np.float32), width, axes)
    np.copyto(estimate, values, where=observed)
    return estimate
