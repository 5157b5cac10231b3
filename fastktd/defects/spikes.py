"""Spikes: entries that neither their neighbours nor the noise can account for.

An entry is either Student's t about a prediction from the others, with a scale from the errors
round it, or a spike, whose value has nothing to do with them. EM fits the predictions, the scales
and the share of spikes at each value. Data without spikes drives that share to nothing.
"""

from collections.abc import Callable

import numpy as np

from fastktd.defects import prediction
from fastktd.defects.frames import quantiles, sampled, sides_of
from fastktd.kernels.convolution import gaussian_taps
from fastktd.numerics.interpolation import guess
from fastktd.problem.axes import MOST_COLOURS
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Array, Bools, Floats

_FREEDOM = 9  # of Student's t
# Each round's factor on the scale. Spikes hide each other, so early rounds suspect more.
_DOUBTS = (1.0, 1.0, 1.05, 1.1, 1.1)
_DENOISED_DOUBTS, _COMMON = (1.15, 1.15), 0.01  # the rounds that follow, above this share of spikes
# Well below this share, two suspects side by side are more likely fine detail than two spikes. So
# their errors count in the scale, which also grows by up to the share after it.
_CROWDED, _IF_RARE = 0.03, 0.25
_FIRST_SCALE = 0.25  # before any regression: this share of the neighbours' interquartile range
_WIDTH, _USUAL = 1.8, 0.01  # of the surroundings that give a scale; the whole series' weight in it
# Photons and speckle have a long tail on one side. The scale there grows by this times the errors'
# skew, and is nowhere below this share of their mean size, which spares photons in the dark.
_SKEW, _FLOOR = 2.5, 0.6
# Spikes number at most so many for each error of so many scales, or they would take in the noise.
_PER_PLAIN, _PLAIN = 4, 4
# The error to expect on a peak, as a share of its neighbours' rise; and more if spikes are rare.
_DOME, _DOME_IF_RARE = 0.2, 0.25
# The weight of a one-sided prediction in a signal and in a picture, and its error in the jump.
_JUMPS, _LINE_ENDS, _AT_JUMP = 0.05, 1e-3, 0.1
_VAGUEST = 1 / 40  # the least probability of the bin that a prediction points to
_SLIGHT = 0.02  # a lower chance counts as none, so that sound data stays exactly as it is
_FINEST = 1e-3  # no scale is below this share of the series' range
_FARTHEST = 1e6  # in ranges; keeps squares finite

# The histogram of spikes has bins even in arsinh(value / range), and so reaches any value.
_BINS, _BINS_PER_RANGE, _SMOOTHING = 1024, 64, 20
_BROAD = np.exp(-np.abs(np.arange(_BINS) - _BINS / 2) / (2 * _BINS_PER_RANGE))
_BROAD /= _BROAD.sum()
_FIRST_SHARE, _LEAST_SHARE, _BROAD_SHARE = 0.02, 1e-5, 0.1
# A bin this many times fuller than those round it is a stuck value, and is not smoothed.
_PEAKED = 3
_NEXT_VALUE = 0.02  # the quantile of distances from the median that gives the spacing of values
_EM_STEPS, _EM_PROBES = 8, 1 << 14


def _student(error: Floats, variance: Floats) -> Floats:
    """The density, over that at its peak."""
    tail = 1 + np.minimum(error * error / (_FREEDOM * variance), np.float32(1e6))
    return np.exp(np.log(tail) * (-(_FREEDOM + 1) / 2))


def _shares(bins: Array, fits: Floats, most: float) -> Floats:
    """The share of entries that are spikes in each bin, up to `most` in all.

    `fits` is each entry's likelihood if it is no spike.
    """
    shares, taps = _BROAD * _FIRST_SHARE, gaussian_taps(_SMOOTHING)
    for _ in range(_EM_STEPS):
        counts = np.bincount(bins, shares[bins] / (shares[bins] + fits), _BINS)
        stuck = np.maximum(counts - _PEAKED * np.convolve(counts, taps, "same") - 1, 0)
        smooth = np.convolve(counts - stuck, taps, "same")
        counts = stuck + smooth + _BROAD_SHARE * (_BROAD * smooth.sum() - smooth)
        shares = counts / max(bins.size, counts.sum() / (most + 1e-9), 1) + _BROAD * _LEAST_SHARE
    return shares.astype(np.float32)


def _standardised(frames: Floats, observed: Bools, step: float) -> tuple[Floats, Floats, Floats]:
    """Each series as (value − middle) / range, with that middle and range."""
    low, middle, high = quantiles(frames, observed, 0.1, 0.5, 0.9)
    values = (frames - middle) * observed
    widest = np.abs(values).max((1, 2, 3), keepdims=True, initial=max(step, 1e-20))
    unit = np.where(high > low, high - low, widest)
    return np.clip(values / unit, -_FARTHEST, _FARTHEST), middle, unit


def _scale(errors: Floats, weights: Floats, observed: Bools, rarity: float) -> Floats:
    """The mean absolute error round each entry. `weights` are the chances of being no spike."""
    sizes, seen = np.abs(errors), sampled(observed)
    bounded, counts = np.minimum(sizes, 1), np.maximum(seen.sum(1), 1)
    low, middle, high = quantiles(errors, observed, 0.15, 0.5, 0.85)
    skew = (high + low - 2 * middle) / (high - low + 1e-20)
    mean = ((sampled(bounded) * seen).sum(1) / counts).astype(np.float32).reshape(skew.shape)
    suspect = (observed - weights) * rarity
    sums = prediction.round_about(sizes * weights + bounded * suspect, _WIDTH) + _USUAL * mean
    scale = sums / (prediction.round_about(weights + suspect, _WIDTH) + _USUAL)
    tail = np.maximum(_SKEW * skew * np.sign(errors), 0)
    return np.maximum(scale, _FLOOR * mean) * (1 + _IF_RARE * rarity + tail)


def chances(
    frames: Floats,
    observed: Bools,
    step: float,
    certain: Bools,
    possible: Bools,
    denoise: Callable[[Floats], Floats],
) -> tuple[Floats, Floats]:
    """The probability that each entry is a spike, and the value to expect there if it is.

    `step` is that of whole numbers, or 0. The `certain` entries are spikes, and only `possible`
    ones can be. Where spikes are common, `denoise` makes the last predictions.
    """
    values, middle, unit = _standardised(frames, observed, step)
    bins = np.clip(np.arcsinh(values) * _BINS_PER_RANGE + _BINS / 2, 0, _BINS - 1).astype(np.int16)
    # Where values are as far apart as small counts are, each has the probability of all that space.
    (spacing,) = quantiles(np.abs(values), values != 0, _NEXT_VALUE)
    widths = np.maximum(np.sqrt(1 + values * values) / _BINS_PER_RANGE, spacing)
    least = np.square(np.maximum(step / 2 / unit, _FINEST))
    picked = probes(values.size, _EM_PROBES)
    picked = picked[observed.ravel()[picked]]

    def judged(mended: Floats, expected: Floats, variance: Floats, rarity: float) -> Floats:
        error, rise = values - expected, (_DOME + _DOME_IF_RARE * rarity) * prediction.dome(mended)
        variance += np.square(rise) * (rise * error > 0) + least
        fits = _student(error, variance)
        # Beside a jump, or at the end of a line, an entry agrees with one side only.
        if (flat := frames.shape[2] == 1) or rarity:
            one, other = (
                prediction.on_either_side(values) if flat else prediction.extremes_round(mended)
            )
            wider = variance + np.square(_AT_JUMP * (other - one))
            weight = _JUMPS if flat else _LINE_ENDS * rarity**4
            fits += weight * (_student(values - one, wider) + _student(values - other, wider))
        # A vague prediction, as beside a bright star, is no reason to think an entry a spike.
        fits *= np.maximum(widths / np.sqrt(2 * np.pi * variance), _VAGUEST)
        np.copyto(fits, np.inf, where=~possible)
        np.copyto(fits, 0, where=certain)
        plain = np.square(error.ravel()[picked]) > _PLAIN**2 * variance.ravel()[picked]
        most = _PER_PLAIN * np.count_nonzero(plain) / max(picked.size, 1)
        spike = _shares(bins.ravel()[picked], fits.ravel()[picked], most).take(bins)
        return spike / (spike + fits)

    trusted = observed & ~certain
    mended = values if trusted.all() else guess(values * trusted, trusted, sides_of(frames))
    low, expected, high = prediction.among_neighbours(mended)
    spread = np.square((high - low) * _FIRST_SCALE)
    chance = judged(mended, expected, spread + quantiles(spread, observed, 0.5)[0] / 2, 0)
    del low, high, spread
    for number, doubt in enumerate(_DOUBTS + _DENOISED_DOUBTS):
        weights = (1 - chance) * observed
        share = float(chance.ravel()[picked].sum()) / max(picked.size, 1)
        rarity = max(1 - share / _CROWDED, 0)
        mended = expected + weights * (values - expected)
        if number < len(_DOUBTS):
            # A pixel that is hot in every channel or frame must be caught before they vouch for it.
            guides = prediction.guides_for(mended) if number else []
            expected = prediction.predicted(mended, weights, guides)
            del guides
        elif len(frames) <= MOST_COLOURS and share > _COMMON:
            expected = (denoise(mended * unit + middle) - middle) / unit
        else:  # bands vouch for each other, and rare spikes stand out without a denoiser
            break
        scale = _scale(values - expected, weights, observed, rarity)
        chance = judged(mended, expected, np.square(doubt * scale), rarity)
        if number and not ((chance > _SLIGHT) & observed).any():
            break
    chance *= chance > _SLIGHT
    return chance, expected * unit + middle
