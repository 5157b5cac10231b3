"""The curve that evens out noise which depends on brightness, and the way back."""

from dataclasses import replace

import numpy as np

from fastktd.noise.floor import TINY, Floor, garrote, ratio
from fastktd.noise.model import Curve, frozen
from fastktd.noise.tiles import Tiles
from fastktd.noise.variation import NEGLIGIBLE, Variation
from fastktd.runtime.arrays import Array, Doubles, Floats

# The curve's end slopes are followed for these e-foldings of brightness, and then it is straight.
_BELOW, _ABOVE = np.array([-1.5, -0.7]), np.arange(1, 9)
_ANSCOMBE = 0.5  # his 3/8 is for pure counts; a detector's gain adds spread of its own
_SHIFT_ENTRIES = 1 << 15  # in all channels, to see how the curve shifts a mean


def increasing(*columns: Doubles) -> list[Doubles]:
    """The rows at which every column rises clearly above all that came before."""
    keep = np.ones(columns[0].size, bool)
    for column in columns:
        keep[1:] &= column[1:] > np.maximum.accumulate(column)[:-1] + 1e-6 * np.abs(column[1:])
    return [column[keep] for column in columns]


def along(values: Array, knots: Doubles, heights: Doubles) -> Doubles:
    """`np.interp`, continued straight beyond the ends."""
    first, last = (np.diff(heights) / np.diff(knots))[[0, -1]]
    beyond = first * np.minimum(values - knots[0], 0) + last * np.maximum(values - knots[-1], 0)
    return np.interp(values, knots, heights) + beyond


def _way_back(
    entries: Floats, evened: Doubles, sigma: float, knots: Doubles, heights: Doubles
) -> list[Doubles]:
    """The line from the mean of stabilised entries to the mean of the entries themselves.

    That is the inverse curve plus a shift. Measuring the shift in tiles of `entries`, which are
    `evened` when stabilised, holds for noise of any distribution.
    """
    levels = evened.mean(1)
    shifts = entries.mean(1, float) - along(levels, heights, knots)
    # The shift grows with a tile's variance, of which only the noise's part is to count.
    excess = evened.var(1) / sigma**2
    darkest = along(np.array(entries.min(), float), knots, heights)
    denoised = np.unique(np.r_[heights, darkest, min(darkest, heights[0]) - np.ptp(heights[:2])])
    places, slots = np.interp(levels, denoised, range(denoised.size)), np.arange(denoised.size)
    weights = 1 / (1 + np.subtract.outer(slots, places) ** 2) ** 3 / (1 + (excess / 2) ** 8)
    # Neighbouring levels have like shifts in units of the inverse curve's slope.
    middles, slopes = (heights[1:] + heights[:-1]) / 2, np.diff(knots) / np.diff(heights)
    relative = weights @ (shifts / np.interp(levels, middles, slopes))
    relative /= np.maximum(weights @ excess, weights.sum(1))
    shift = np.clip(relative, -sigma, sigma) * np.interp(denoised, middles, slopes)
    # Only entries that are all as dark as can be average to that, so there nothing shifts.
    shift *= np.interp(denoised, np.r_[darkest, max(levels.min(), darkest + TINY)], [0, 1])
    return increasing(denoised, along(denoised, heights, knots) + shift)


def _floor(tiles: Tiles, levels: Doubles) -> Doubles:
    """The logarithm of one channel's floor at each frequency, relative to the tiles' `levels`."""
    energy = np.square(tiles.coefficients())
    floor = Floor.guessed(ratio(energy, levels[:, None]).mean(1) + TINY)
    return np.log(floor.refined(energy, tiles, levels[None]).quiet[0, 1:])


def stabilising(found: Variation, tiles: Tiles, channel: int, sigma: float) -> Curve:
    """The curve ∫ dx / σ(x), which generalises Anscombe's, for one channel.

    It leaves noise of the size `sigma`, which is the root mean square of the real noise.
    """
    entries = tiles.entries[channel]
    logs, live = found.knots[channel], np.flatnonzero(found.shown[channel])
    curve = found.curve[channel] - np.log(np.exp(found.by_brightness[channel, live]).mean())
    first, last = np.clip((curve[[2, -1]] - curve[[0, -3]]) / (logs[2] - logs[0]), 0, 2)
    # A steep slope over a short range is more often point sources than speckle.
    last = min(last, max(curve[-1] - curve[0], 0) / (logs[-1] - logs[0] + 1))
    inside = np.linspace(logs[0], logs[-1], 2 * logs.size)
    dense = np.r_[logs[0] + _BELOW, inside, logs[-1] + _ABOVE]
    variance = np.exp(
        np.r_[curve[0] + first * _BELOW, np.interp(inside, logs, curve), curve[-1] + last * _ABOVE]
    )
    # Anscombe's share of a count keeps small counts close together. A count is dσ² / dx.
    power = np.clip((curve[-1] - curve[0]) / (logs[-1] - logs[0]), 0, 2)
    count = np.minimum.accumulate((power * sigma * variance / np.exp(dense))[::-1])[::-1]
    assumed = variance + _ANSCOMBE * count**2
    rises = 2 * np.diff(np.exp(dense)) / (np.sqrt(assumed[1:]) + np.sqrt(assumed[:-1]))
    heights = np.r_[-np.exp(dense[0]) / np.sqrt(assumed[0]), 0, np.cumsum(rises)]
    knots = found.lowest[channel] + np.r_[0, np.exp(dense)]
    # Small counts fall short of the others' variance, and heavy tails raise it: measure it.
    live = live[: max(_SHIFT_ENTRIES // len(found.curve) // entries.shape[1], 64)]
    entries, means = entries[live], found.means[channel, live]
    gains = np.exp(found.by_position[live])
    evened, reached = along(entries, knots, heights), variance / assumed
    shares = np.interp(means, knots[1:], reached / reached[: -_ABOVE.size].max())
    variance = np.interp(means, knots[1:], variance)
    gain = np.sqrt(np.median(ratio(evened.var(1), entries.var(1, float)) * variance / shares))
    bright = means >= np.median(means)
    plain, even = (
        _floor(
            replace(tiles, entries=each[None, bright].astype(np.float32)),
            level[bright] * gains[bright],
        )
        for each, level in ((entries, variance), (evened, shares * gain**2))
    )
    # Heavy tails make the quiet tiles quieter than the rest, until they are evened out.
    missed = max(np.mean(even - plain), 0)
    gain *= np.exp(missed * garrote(missed**2, NEGLIGIBLE**2) / 2)
    evened, heights = (knots[0] + (each - heights[0]) / gain for each in (evened, heights))
    knots, heights = increasing(knots, heights)
    back = _way_back(entries, evened, sigma, knots, heights)
    return Curve(*map(frozen, (knots, heights, *back)))
