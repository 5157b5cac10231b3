"""Even noise that was then clipped to a range, which pulls means away from the range's ends."""

from dataclasses import replace

import numpy as np

from fastktd.noise.brightness import Bins, increasing
from fastktd.noise.model import STRAIGHT, Curve, frozen
from fastktd.runtime.arrays import Doubles, Floats

# An end is a limit if it is this many times as common as the next value, and not rare.
_PILE = 3
_PILE_SHARE = 0.002
_REPEATS = 8  # overlapping tiles may hold one entry this often
# Some bin must keep this share of its variance. Otherwise small counts would pass for clipping.
_PLATEAU = 0.75


def _clipped_moments(
    true: Doubles, sigma: float, low: float, high: float
) -> tuple[Doubles, Doubles]:
    """The mean and variance of clip(true + noise, low, high)."""
    from scipy.special import ndtr  # slow to import, and seldom needed

    a, b = (low - true) / sigma, (high - true) / sigma
    at_a, at_b = (np.exp(-0.5 * edge**2) / np.sqrt(2 * np.pi) for edge in (a, b))
    mean = a * ndtr(a) + b * ndtr(-b) + at_a - at_b
    square = a**2 * ndtr(a) + b**2 * ndtr(-b) + ndtr(b) - ndtr(a) + a * at_a - b * at_b
    return true + sigma * mean, sigma**2 * np.maximum(square - mean**2, 0)


def _limits(entries: Floats) -> tuple[float, float, bool]:
    """The ends at which entries pile up, and whether any do. Other ends are moved far away."""
    low, high = float(entries.min()), float(entries.max())
    piled = []
    for end, nearest in ((low, np.min), (high, np.max)):
        rest = entries[entries != end]
        pile = entries.size - rest.size
        beside = np.count_nonzero(rest == nearest(rest)) if rest.size else np.inf
        piled.append(pile > max(_PILE * beside, _PILE_SHARE * entries.size, _REPEATS))
    span = high - low
    return low - span * (not piled[0]), high + span * (not piled[1]), any(piled)


def _unclipping(bins: Bins, channel: int) -> tuple[Curve, Doubles]:
    """The curve back, and the share of the variance that is left in each bin."""
    variance = bins.variance[channel]
    low, high, piled = _limits(bins.entries[channel, :, ::4])
    if not piled or not variance.all():
        return STRAIGHT, np.ones_like(variance)
    level, true = np.median(variance), np.linspace(low, high, 257)
    for _ in range(6):
        means, left = _clipped_moments(true, np.sqrt(level), low, high)
        shares = np.interp(bins.brightness[channel], means, left / level)
        level = np.median(variance / shares)
    if shares.max() < _PLATEAU:
        return STRAIGHT, np.ones_like(variance)
    sigma = np.sqrt(level)
    steps = np.minimum(sigma * np.linspace(0, 3, 9), (high - low) / 2)
    true = np.r_[low + steps, high - steps[::-1]]
    means, true = increasing(_clipped_moments(true, sigma, low, high)[0], true)
    back = np.r_[low - sigma, means, high + sigma], np.r_[low, true, high]
    return Curve(*STRAIGHT[:2], *map(frozen, back)), shares


def unclipped(bins: Bins) -> tuple[Doubles, list[Curve]] | None:
    """Each channel's variance and curve, if there is clipping and it explains the bins."""
    curves, shares = zip(*(_unclipping(bins, c) for c in range(len(bins.variance))), strict=True)
    evened = replace(bins, variance=bins.variance / shares, texture=bins.texture / shares)
    if all(curve is STRAIGHT for curve in curves) or evened.vary():
        return None
    # A bin well above the lowest holds texture.
    ceiling = (evened.variance * (1 + 4 * bins.error)).min(1)
    return np.minimum(np.median(evened.variance, axis=1), ceiling), list(curves)
