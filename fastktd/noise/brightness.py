"""Noise that depends on brightness: measure it in bins, and find the curve that evens it out."""

from dataclasses import dataclass

import numpy as np

from fastktd.arrays import Bools, Doubles, Floats, Indices
from fastktd.noise.floor import Floor, bands, floor, ratio
from fastktd.noise.levels import cleanest
from fastktd.noise.model import STRAIGHT, Curve, frozen
from fastktd.noise.tiles import Tiles

_BINS = 12
_BIN_ENTRIES = 1 << 11  # the fewest in a bin
# Texture that raises the lower band by one unit raises the measured band by up to about this.
_LEAK = 0.4
_AT_FLOOR = 0.3  # the share of a bin's tiles that are at its floor if that is noise
# The variance must surely differ by this factor between bins; less is not worth a curve.
_EVIDENCE = 1.3
_STANDARD_ERRORS = 2.5
_SMOOTHING = 1.2  # in bins
_DOUBLINGS = 10  # of the variance, followed beyond the brightest bin
_ANSCOMBE = 3 / 8
_MET = 0.7  # a bin is evened out if it reaches this share of the best bin's variance
_CALM = 2.0  # tiles up to this loudness show how the curve shifts a mean
_SHIFT_ENTRIES = 1 << 11  # about this many from each bin


@dataclass(frozen=True)
class Bins:
    """Tiles sorted by brightness. Arrays are (channels, bins, ...)."""

    members: Indices  # which tiles
    entries: Floats
    calm: Bools  # the tiles that hold little but noise
    brightness: Doubles
    variance: Doubles
    texture: Doubles  # how much of `variance` may be signal
    error: Doubles  # the relative standard error of `variance`

    def vary(self) -> bool:
        """Whether the noise differs between bins by more than texture and chance explain."""
        live = (self.variance > 0).all(1)
        if not live.any():
            return False
        margin = _STANDARD_ERRORS * self.error
        least = ((self.variance - self.texture) / (1 + margin)).max(1)
        most = (self.variance * (1 + margin)).min(1)
        factors = np.clip(ratio(least, most)[live], 0.5, 4)
        return bool(np.log(factors).mean() > np.log(_EVIDENCE))


def measure(tiles: Tiles, whole: Floor, white: bool) -> Bins | None:
    """The noise by brightness; None if the tiles are too few."""
    energy, live = tiles.energy, tiles.live
    channels, _, size = energy.shape
    counts = live.sum(1)
    bins = min(_BINS, counts.max() * size // _BIN_ENTRIES)
    if bins < 3:
        return None
    lower, middle, _ = bands(tiles)
    # Correlated noise has little left at the highest frequencies but rounding.
    band = cleanest(tiles, whole) if white else middle
    means = tiles.entries.mean(2)
    picks = np.linspace(0, np.maximum(counts - 1, 0), counts.max() // bins * bins, axis=1)
    order = np.take_along_axis(np.argsort(np.where(live, means, np.inf)), picks.astype(int), 1)
    rows, grouped = (np.arange(channels)[:, None], order), (channels, bins, -1)
    expected = whole.spectrum.repeat(bins, 0)
    found = floor(energy[rows].reshape(channels * bins, -1, size), tiles, expected)
    spectrum, quiet = found.spectrum.reshape(grouped), found.quiet.mean(1).reshape(grouped)
    variance, below = spectrum[..., band].mean(2), spectrum[..., lower].mean(2)
    usual = 1 if white else np.maximum(ratio(below, variance).min(1, keepdims=True), 1)
    # Noise puts many tiles at the floor, while texture has ever fewer that are ever quieter.
    loudness = found.loudness.reshape(grouped)
    sparse = 1 - 1 / np.maximum(np.quantile(loudness, _AT_FLOOR, axis=2), 1)
    texture = np.maximum(_LEAK * (below / usual - variance), 0 if white else sparse * variance)
    return Bins(
        order.reshape(grouped),
        tiles.entries[rows].reshape(*grouped, size),
        loudness < _CALM,
        ratio((means[rows].reshape(grouped) * quiet).sum(2), quiet.sum(2)),
        variance,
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
    for entries, calm, variance in zip(
        bins.entries[channel], bins.calm[channel], bins.variance[channel], strict=True
    ):
        entries = entries[calm] if calm.any() else entries
        entries = entries[:: 1 + entries.size // _SHIFT_ENTRIES].astype(np.float64)
        levels = _along(entries, knots, heights).mean(1)
        shift = (entries.mean(1) - _along(levels, heights, knots)).mean()
        # A slope across the tiles shifts their means too, but is not noise.
        pairs.append(
            (levels.mean(), shift * min(ratio(_CALM * variance, entries.var(1).mean()), 1))
        )
    levels, shifts = np.array(sorted(pairs)).T
    # Only entries that are all as dark as can be average to that, so there nothing shifts.
    darkest = _along(bins.entries[channel].min().astype(np.float64), knots, heights)
    denoised = np.unique(np.r_[heights, darkest, min(darkest, heights[0]) - np.ptp(heights[:2])])
    shifts = np.interp(denoised, np.r_[darkest, levels], np.r_[0, shifts])
    return increasing(denoised, _along(denoised, heights, knots) + shifts)


def stabilising(bins: Bins, channel: int) -> tuple[Curve, Indices]:
    """The curve that evens out a channel's noise, and the tiles that it leaves too quiet.

    It is scaled so that the mean variance stays as it was.
    """
    if not bins.variance[channel].all():
        return STRAIGHT, np.zeros(0, np.int64)
    variance = _smoothed(bins, channel)
    assumed = variance + _cushion(bins.brightness[channel], variance)
    knots, heights = _stabiliser(bins.brightness[channel], assumed)
    heights = knots[0] + heights * np.sqrt(variance.mean())
    knots, heights = increasing(knots, heights)
    met = np.minimum(variance, bins.variance[channel]) / assumed
    lines = knots, heights, *_way_back(bins, channel, knots, heights)
    return Curve(*map(frozen, lines)), bins.members[channel, met < _MET * met.max()].ravel()
