"""The user's point-spread function: checked, cleaned, and laid along a problem's axes."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastktd.problem.axes import Layout
from fastktd.runtime.arrays import Array, Doubles, Shape

_MOST_AXES = 3
_FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
# A Gaussian is cut at this many standard deviations.
_GAUSSIAN_REACH = 4
_MOST_OCTAVES = 24
# The share of a PSF's weight that may lie beyond its reach, along one axis.
_TAIL = 0.004
# Noise is judged on the outer entries if there are this many, and is under this share of the peak.
_FEWEST_OUTER, _NOISIEST = 24, 0.1
_SIGNIFICANT = 3.5  # standard deviations


def gaussian(fwhm: ArrayLike) -> Doubles:
    """A Gaussian with that full width at half maximum along each axis."""
    psf, sigmas = np.ones(()), np.ravel(fwhm) / _FWHM_PER_SIGMA
    if np.log2(2 * _GAUSSIAN_REACH * sigmas + 1).sum() > _MOST_OCTAVES:
        raise ValueError(
            f"a Gaussian of widths {np.ravel(fwhm)} would need over 2^{_MOST_OCTAVES} entries"
        )
    for sigma in sigmas:
        radius = math.ceil(_GAUSSIAN_REACH * sigma)
        places = np.arange(-radius, radius + 1) / max(sigma, 1e-3)
        psf = np.multiply.outer(psf, np.exp(-0.5 * places**2))
    return psf


def _numbers(psf: Any) -> Doubles:
    try:
        array = np.ma.filled(np.ma.asarray(psf).astype(np.float64, casting="same_kind"), np.nan)
    except (TypeError, ValueError):
        raise TypeError(
            "psf must be an array of real numbers, or a list of one a channel"
        ) from None
    if not array.ndim or not array.size:
        raise ValueError(f"psf must be an array with at least one entry; got shape {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError("psf must be finite, but it holds NaN, inf or masked entries")
    return array


def _for_channels(psf: Any, layout: Layout, ordered: int) -> list[Doubles]:
    """One array for all channels, or one for each."""
    axis = layout.channel_axis
    listed = isinstance(psf, list | tuple) and all(getattr(p, "ndim", 0) for p in psf)
    if axis is not None and listed and len(psf) == layout.shape[axis]:
        return list(map(_numbers, psf))
    array = _numbers(psf)
    if axis is not None and array.ndim == ordered + 1:
        for along in (axis - sum(a < axis for a in layout.unordered_axes), 0):
            if array.shape[along] in (1, layout.shape[axis]):
                return list(np.moveaxis(array, along, 0))
    return [array]


def _without_noise(psf: Doubles) -> Doubles:
    """A measured PSF with zeros where it holds only noise, whose sum would act as a wide halo.

    Real wings are smooth or symmetric, and noise is neither.
    """
    from scipy.ndimage import maximum_filter, uniform_filter

    outer = np.ones(psf.shape, bool)
    outer[tuple(slice(n // 6, n - n // 6) for n in psf.shape)] = False
    if np.count_nonzero(outer) < _FEWEST_OUTER:
        return psf
    wings, even = psf[outer], [axis for axis, n in enumerate(psf.shape) if n % 2 == 0]
    mirrored = np.flip(psf), np.roll(np.flip(psf), [1] * len(even), even) if even else np.flip(psf)
    changes = np.diff(wings), *(wings - mirror[outer] for mirror in mirrored)
    # The upper quartile of |a − b| is 1.63σ. It survives noise that was clipped at zero.
    noise = min(np.quantile(np.abs(change), 0.75) for change in changes) / 1.63
    if not 0 < noise < _NOISIEST * psf.max():
        return psf
    above = psf - min(np.median(wings), noise)
    error = noise / math.sqrt(math.prod(min(n, 3) for n in psf.shape))
    raised = uniform_filter(psf, 3) - min(wings.mean(), 2 * noise) > _SIGNIFICANT * error
    return above * maximum_filter(raised | (above > 2 * _SIGNIFICANT * noise), 3)


def checked_psf(psf: Any) -> Doubles:
    """`psf` with a peak of 1."""
    array = _numbers(psf)
    array = array / (np.abs(array).max() or 1)
    if not array.sum() > 1e-6 * np.abs(array).sum():
        raise ValueError("psf must have a positive sum, but its sum is zero or negative")
    return array


def _normalised(psf: Doubles) -> Doubles:
    psf = checked_psf(psf)
    cleaned = _without_noise(psf)
    psf = cleaned if cleaned.sum() > 0 else psf
    return psf / psf.sum()


def _profiles(psf: Array) -> list[Doubles]:
    """The share of the weight at each place along each axis."""
    weights = np.abs(psf) / np.abs(psf).sum()
    return [weights.sum(tuple({*range(psf.ndim)} - {axis})) for axis in range(psf.ndim)]


def reach(psf: Array) -> Shape:
    """How far from its middle a channels-first PSF spreads nearly all light, along each axis."""
    tails = (
        np.bincount(np.abs(np.arange(p.size) - p.size // 2), p)[::-1].cumsum()
        for p in _profiles(psf)[1:]
    )
    return tuple(int(np.count_nonzero(tail > _TAIL)) - 1 for tail in tails)


def laid_out(psf: Any, layout: Layout) -> Doubles:
    """`psf` with a problem's axes, each channel's summing to 1 and with its middle at n // 2."""
    lengths = layout.in_order(layout.shape, 1)
    ordered = [axis for axis in range(1, len(lengths)) if axis not in layout.inner_unordered]
    each = _for_channels(psf, layout, len(ordered))
    # One axis for a picture is more likely a mistake than a blur along its rows.
    allowed = range(min(len(ordered), 2), len(ordered) + 1)
    if any(one.ndim not in allowed or one.ndim != each[0].ndim for one in each):
        raise ValueError(
            f"psf has shape {', '.join(str(one.shape) for one in each)}, but data of shape "
            f"{layout.shape} needs {' or '.join(map(str, allowed))} axes, or such a psf for each "
            "channel; channel_axis= says which axis holds those"
        )
    axes, shape = ordered[-each[0].ndim :], np.max([one.shape for one in each], 0)
    if np.count_nonzero(shape > 1) > _MOST_AXES:
        raise ValueError(
            f"psf may spread along {_MOST_AXES} axes at most; got shape {each[0].shape}"
        )
    result = np.zeros((len(each), *shape))
    for one, target in zip(map(_normalised, each), result, strict=True):
        starts = shape // 2 - np.array(one.shape) // 2
        target[tuple(map(slice, starts, starts + one.shape))] = one
        for axis, shares in zip(axes, _profiles(one), strict=True):
            if np.ptp(np.searchsorted(shares.cumsum(), (0.1, 0.9))) >= max(lengths[axis], 3):
                raise ValueError(
                    f"psf of shape {one.shape} is wider than data of shape {layout.shape}"
                )
    return np.expand_dims(result, tuple(a for a in range(1, len(lengths)) if a not in axes))
