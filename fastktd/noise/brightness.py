"""Noise that depends on brightness: measure it in bins, and find the curve that evens it out."""

from dataclasses import dataclass

import numpy as np

from fastktd.noise.floor import Floor, bands, floor, ratio
from fastktd.noise.levels import cleanest
from fastktd.noise.model import STRAIGHT, Curve, frozen
from fastktd.noise.tiles import Tiles
from fastktd.runtime.arrays import Bools, Doubles, Floats, Indices

_FEWEST_BINS, _BINS = 4, 12
_BIN_ENTRIES = 1 << 11  # the fewest in a bin, where there are enough
_FEWEST_ENTRIES = 1 << 9
# Texture that raises the lower band by one unit raises the measured band by up to about this.
_LEAK = 0.4
_USUAL_FALL = 0.25  # in photographs, the middle band's excess as a share of the low band's
_AT_FLOOR = 0.3  # the share of a bin's tiles that are at its floor if that is noise
# The variance must surely differ by this factor between bins; less is not worth a curve.
_EVIDENCE = 1.3
_SPARSE_COUNT = 0.5  # below this mean count, a denoiser loses over 2% of the brightness
_STANDARD_ERRORS = 2.5
_SMOOTHING = 1.2  # in bins
_DOUBLINGS = 10  # of the variance, followed beyond the brightest bin
_ANSCOMBE = 0.6  # his 3/8 is for pure counts; a detector's gain adds spread of its own
_MET = 0.7  # a bin is evened out if it reaches this share of the best bin's variance
_SHIFT_ENTRIES = 1 << 11  # from each bin, to see how the curve shifts a mean


@dataclass(frozen=True)
class Bins:
    """Tiles sorted by brightness. Arrays are (channels, bins, ...)."""

    members: Indices  # which tiles
    entries: Floats
    brightness: Doubles
    variance: Doubles  # in the band that is measured
    total: Doubles  # the variance over all frequencies
    texture: Doubles  # how much of `variance` may be signal
    error: Doubles  # the relative standard error of `variance`

    def are_sparse(self) -> bool:
        """Whether these are counts that are mostly zero; a mean count is (mean / σ)²."""
        above = self.brightness.mean(1) - self.entries.min((1, 2, 3))
        return bool(np.median(ratio(above**2, self.variance.mean(1))) < _SPARSE_COUNT)

    def vary(self) -> bool:
        """Whether the noise differs between bins by more than texture and chance explain."""
        live = (self.variance > 0).all(1)
        if not live.any():
            return False
        margin = _STANDARD_ERRORS * self.error
        sure = (self.variance - self.texture) / (1 + margin)
        # One loud bin may be one textured object. The brightest is let off, as it spans the most.
        least = np.maximum(np.minimum(sure[:, 1:], sure[:, :-1]).max(1), sure[:, -1])
        most = (self.variance * (1 + margin)).min(1)
        factors = np.clip(ratio(least, most)[live], 0.5, 4)
        return bool(np.log(factors).mean() > np.log(_EVIDENCE))


def _sorted_by(means: Floats, live: Bools, bins: int) -> Indices:
    """Each channel's live tiles in bins of equal size; a channel with fewer repeats some."""
    counts = live.sum(1)
    picks = np.linspace(0, np.maximum(counts - 1, 0), counts.max() // bins * bins, axis=1)
    order = np.take_along_axis(np.argsort(np.where(live, means, np.inf)), picks.astype(int), 1)
    return order.reshape(len(order), bins, -1)


def _texture_in_white(low: Doubles, middle: Doubles, variance: Doubles) -> Doubles:
    """Texture shows as an excess in the lower bands; one that falls steeply reaches less far."""
    first, second = np.maximum(low - variance, 0), np.maximum(middle - variance, 0)
    return _LEAK * first * np.minimum(ratio(second, _USUAL_FALL * first), 1) ** 2


def _texture_in_correlated(low: Doubles, variance: Doubles, loudness: Floats) -> Doubles:
    """As an excess over the flattest bin's spectrum, or as a floor that few tiles come near."""
    usual = np.maximum(ratio(low, variance).min(1, keepdims=True), 1)
    sparse = 1 - 1 / np.maximum(np.quantile(loudness, _AT_FLOOR, axis=2), 1)
    return np.maximum(_LEAK * (low / usual - variance), sparse * variance)


def measure(tiles: Tiles, whole: Floor, white: bool) -> Bins | None:
    """The noise by brightness; None if the tiles are too few."""
    channels, _, size = tiles.entries.shape
    entries = tiles.live.sum(1).max() * size
    if entries < _FEWEST_ENTRIES:
        return None
    count = int(np.clip(entries // _BIN_ENTRIES, _FEWEST_BINS, _BINS))
    means = tiles.entries.mean(2)
    members = _sorted_by(means, tiles.live, count)
    rows, grouped = (np.arange(channels)[:, None, None], members), (channels, count, -1)
    energy = tiles.energy[rows].reshape(channels * count, -1, size)
    found = floor(energy, tiles, whole.spectrum.repeat(count, 0))
    spectrum, loudness = found.spectrum.reshape(grouped), found.loudness.reshape(grouped)
    quiet = found.quiet.mean(1).reshape(grouped)
    # Correlated noise has little left at the highest frequencies but rounding.
    band = cleanest(tiles, whole) if white else bands(tiles)[1]
    low, middle, variance = (spectrum[..., each].mean(2) for each in (*bands(tiles)[:2], band))
    if white:
        texture = _texture_in_white(low, middle, variance)
    else:
        texture = _texture_in_correlated(low, variance, loudness)
    return Bins(
        members,
        tiles.entries[rows],
        ratio((means[rows] * quiet).sum(2), quiet.sum(2)),
        variance,
        variance if white else spectrum[..., 1:].mean(2),
        np.minimum(texture, variance),
        np.sqrt(2 / np.maximum(quiet.sum(2) * band.sum(), 1)),
    )


def _smoothed(bins: Bins, channel: int) -> Doubles:
    """The variance in each bin, from straight lines through the trustworthy bins around it."""
    variance, brightness = bins.variance[channel], bins.brightness[channel]
    doubt = np.hypot(bins.error[channel] * variance, 2 * bins.texture[channel])
    apart = np.subtract.outer(np.arange(variance.size), np.arange(variance.size))
    weights = np.exp(-0.5 * (apart / _SMOOTHING) ** 2) / doubt**2
    weights /= weights.sum(1, keepdims=True)
    offsets = brightness - (weights @ brightness)[:, None]
    slopes = ratio((weights * offsets) @ variance, (weights * offsets**2).sum(1))
    fitted = weights @ variance + slopes * np.diag(offsets)
    return np.clip(fitted, variance / 4, 2 * variance)


def increasing(*columns: Doubles) -> list[Doubles]:
    """The rows at which every column rises clearly above all that came before."""
    keep = np.ones(columns[0].size, bool)
    for column in columns:
        keep[1:] &= column[1:] > np.maximum.accumulate(column)[:-1] + 1e-6 * np.abs(column[1:])
    return [column[keep] for column in columns]


def _slope(brightness: Doubles, variance: Doubles, first: int, last: int) -> float:
    rise = max(variance[last] - variance[first], 0)
    return float(ratio(rise, brightness[last] - brightness[first]))


def _cushion(brightness: Doubles, variance: Doubles) -> float:
    """Anscombe's share of a count, as a variance: it keeps small counts close together."""
    middle = brightness.size // 2
    return _ANSCOMBE * min(_slope(brightness, variance, 0, middle) ** 2, 4 * variance[middle])


def _stabiliser(brightness: Doubles, variance: Doubles) -> tuple[Doubles, Doubles]:
    """Knots and heights of ∫ dx / σ(x), the generalisation of Anscombe's transform."""
    span = np.ptp(brightness) + np.sqrt(variance[-1])
    slope = _slope(brightness, variance, brightness.size // 2, -1)
    beyond = min(ratio(variance[-1], slope), span) * (2.0 ** np.arange(1, _DOUBLINGS + 1) - 1)
    halves = np.arange(2 * brightness.size - 1) / 2
    knots, variance = (np.interp(halves, halves[::2], each) for each in (brightness, variance))
    knots = np.r_[knots[0] - np.sqrt(variance[0]), knots, knots[-1] + beyond]
    sigma = np.sqrt(np.r_[variance[0], variance, variance[-1] + slope * beyond])
    return knots, np.r_[0, np.cumsum(2 * np.diff(knots) / (sigma[1:] + sigma[:-1]))]


def _along(values: Doubles, knots: Doubles, heights: Doubles) -> Doubles:
    """`np.interp`, continued straight below the first knot."""
    slope = (heights[1] - heights[0]) / (knots[1] - knots[0])
    return np.interp(values, knots, heights) + slope * np.minimum(values - knots[0], 0)


def _way_back(bins: Bins, channel: int, knots: Doubles, heights: Doubles) -> list[Doubles]:
    """The line from the mean of stabilised entries to the mean of the entries themselves.

    That is the inverse curve plus a shift. Measuring the shift, rather than deriving it, holds
    for noise of any distribution.
    """
    pairs = []
    for entries, noise in zip(bins.entries[channel], bins.total[channel], strict=True):
        entries = entries[:: 1 + entries.size // _SHIFT_ENTRIES].astype(np.float64)
        levels = _along(entries, knots, heights).mean(1)
        shifts = entries.mean(1) - _along(levels, heights, knots)
        # The shift grows with a tile's variance, of which only the noise's part is to count.
        spread = entries.var(1)
        weights = 1 / np.maximum(spread, noise)
        shift = ratio(weights @ shifts, weights @ spread) * min(noise, spread.mean())
        pairs.append((levels.mean(), shift))
    levels, shifts = np.array(sorted(pairs)).T
    largest = np.sqrt(bins.variance[channel].mean())
    shifts = np.clip(shifts, -largest, largest)
    # Only entries that are all as dark as can be average to that, so there nothing shifts.
    darkest = _along(bins.entries[channel].min().astype(np.float64), knots, heights)
    denoised = np.unique(np.r_[heights, darkest, min(darkest, heights[0]) - np.ptp(heights[:2])])
    shifts = np.interp(denoised, np.r_[darkest, levels], np.r_[0, shifts])
    return increasing(denoised, _along(denoised, heights, knots) + shifts)


def stabilising(bins: Bins, channel: int) -> tuple[Curve, float, Indices]:
    """The curve that evens out a channel's noise, that noise's root mean square, and the tiles
    that the curve leaves too quiet."""
    if not bins.variance[channel].all():
        return STRAIGHT, 0, np.zeros(0, np.int64)
    variance = _smoothed(bins, channel)
    assumed = variance + _cushion(bins.brightness[channel], variance)
    knots, heights = _stabiliser(bins.brightness[channel], assumed)
    sigma = float(np.sqrt(variance.mean()))
    knots, heights = increasing(knots, knots[0] + heights * sigma)
    met = np.minimum(variance, bins.variance[channel]) / assumed
    lines = knots, heights, *_way_back(bins, channel, knots, heights)
    return Curve(*map(frozen, lines)), sigma, bins.members[channel, met < _MET * met.max()].ravel()
