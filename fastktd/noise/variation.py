"""How the noise's level varies: log variance = curve(brightness) + map(position).

Each tile gives a reading, its energy at the frequencies with the least signal. The readings are
fitted by penalised least squares, each trusted less where the next band shows texture. The curve
is a broken line in the logarithm of brightness, so it is straight for photon counts and speckle;
the map is a short cosine series.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from fastktd.noise.floor import BAND_SHARE, TINY, Floor, audible, garrote, highest, ratio, weighted
from fastktd.noise.model import waves_at
from fastktd.noise.tiles import Tiles
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats, Shape

_KNOTS, _ROUNDS = 10, 5
_ORDER = 6  # the most half-waves of the map across the array
_WAVE_TILES = 2  # a half-wave spans at least this many tiles
# The standard deviations that are expected before the data is seen: of the curve's slope, of its
# change of slope over a unit, and of the map's first cosine.
_SLOPE, _BEND, _WAVE = 1.0, 0.7, 0.25
_STIFF = 1e6  # times the penalty, for a curve that is not to bend
_STEEPEST = 2.4  # of the curve; speckle's slope is 2
_MISFIT = 0.3  # the error of a reading that no averaging within its tile removes
_TAIL = 2  # entries count up to this many spans of the middle three quarters above it
_DIED_AWAY = 1.0  # the logarithm of its fall from middle frequencies
_GATE = 1.5  # a tile this many times louder than the fit counts half
_FALL = 0.2  # as do places where the next band is this much louder than the one that is read
# A standard deviation of the log variance that is not worth modelling, and costs under 0.1 dB.
NEGLIGIBLE = 0.2
_RARE = 0.005  # this share of the tiles lies beyond each end of the curve

#: The share of the variance that tiles show, from their means and the noise's standard deviation.
Showing = Callable[[Doubles, Doubles], Doubles]


@dataclass(frozen=True)
class Variation:
    lowest: Doubles  # brightness counts from here: (channels, 1)
    knots: Doubles  # logarithms of brightness: (channels, knots)
    curve: Doubles  # the log variance at the knots; its mean over the tiles is 0
    waves: Doubles  # the map's cosine coefficients, with an axis for each of the data's
    by_brightness: Doubles  # the curve at each tile: (channels, tiles)
    by_position: Doubles  # the map at each tile
    means: Doubles  # each tile's brightness
    shown: Array  # as `Showing`; 0 for a constant tile
    floor: Floor  # relative to `levels`

    @property
    def levels(self) -> Doubles:
        """Each tile's variance relative to the floor; infinite for a constant tile."""
        shown = np.where(self.shown > 0, self.shown, np.inf)
        return np.exp(self.by_brightness + self.by_position) * shown

    def scaled(self, curve: float, waves: float) -> "Variation":
        """With the curve and the map each multiplied by a share."""
        return replace(
            self,
            curve=curve * self.curve,
            by_brightness=curve * self.by_brightness,
            waves=waves * self.waves,
            by_position=waves * self.by_position,
        )


def _cosine_basis(tiles: Tiles, shape: Shape) -> tuple[Doubles, Doubles, Shape]:
    """The map's functions at the tiles, their orders along each axis, and the most of those."""
    sides = tiles.shape if len(tiles.shape) == len(shape) else (max(tiles.shape),) * len(shape)
    counts = tuple(
        1 + min(n // (_WAVE_TILES * side), _ORDER) * (side > 1 and tiles.middles is not None)
        for n, side in zip(shape, sides, strict=True)
    )
    # An axis half as long holds half as many waves, as the map is no steeper along it.
    scales = np.sqrt(max(shape) / np.array(shape))
    orders = np.array(list(product(*map(range, counts))))[1:]
    orders = orders[np.linalg.norm(orders * scales, axis=1) <= _ORDER]
    basis = np.ones((tiles.entries.shape[1], len(orders)))
    if tiles.middles is not None:
        for axis, places in enumerate(np.unravel_index(tiles.middles, shape)):
            basis *= waves_at(places, shape[axis], counts[axis])[:, orders[:, axis]]
    return basis, orders, counts


def _brightness(entries: Floats) -> Doubles:
    """Each tile's mean, without its point sources: they would pass for noise of that brightness."""
    ranked, size = np.sort(entries), entries.shape[2]
    low, high = (ranked[..., [place]] for place in (size // 8, -1 - size // 8))
    kept = np.where(ranked > high + _TAIL * (high - low), high, ranked)
    return (kept @ np.full(size, 1 / size, np.float32)).astype(float)


def _hat_basis(means: Doubles, lowest: Doubles, live: Bools) -> tuple[Doubles, Doubles]:
    """Evenly spaced knots, and each one's hat function at the tiles: (channels, tiles, knots)."""
    heights = np.where(live & (means > lowest), means - lowest, np.inf)
    count = np.isfinite(heights).sum(1, keepdims=True)
    picks = (np.array([_RARE, 1 - _RARE]) * count).astype(int)
    ends = np.log(np.where(count > 0, np.take_along_axis(np.sort(heights), picks, 1), 1))
    knots = np.linspace(ends[:, 0], np.maximum(ends[:, 1], ends[:, 0] + 0.1), _KNOTS, axis=1)
    places = (np.log(np.maximum(means - lowest, TINY)) - knots[:, :1]) / np.diff(knots[:, :2])
    return knots, np.maximum(1 - np.abs(places.clip(0, _KNOTS - 1)[..., None] - range(_KNOTS)), 0)


def _roughness_penalty(knots: Doubles) -> Doubles:
    first, second = (np.diff(np.eye(_KNOTS), order, axis=0) for order in (1, 2))
    step = np.diff(knots[:, :2])[..., None]
    slopes = first.T @ first / (_SLOPE * step) ** 2 / _KNOTS
    return slopes + second.T @ second / (_BEND**2 * step**3) + 1e-9 * np.eye(_KNOTS)


def _bands(floor: Floor, tiles: Tiles) -> Doubles:
    """Weights that average the band to be read and the next one, each in its even and odd half."""
    logs = np.log(floor.quiet).mean(0)
    # Where correlated noise has died away, only rounding is left to read.
    dead = np.sort(logs)[int(2 * BAND_SHARE * logs.size)] - _DIED_AWAY - logs
    clean = floor.cleanness(tiles) - 3 * np.maximum(dead, 0)
    first, both = (highest(clean, share) for share in (BAND_SHARE, 2 * BAND_SHARE))
    odd = tiles.indices.sum(0) % 2 == 1
    bands = np.stack([band & half for band in (first, both & ~first) for half in (~odd, odd)])
    bands |= both & ~bands.any(1, keepdims=True)  # in a tile of a few entries
    return bands / bands.sum(1, keepdims=True) / floor.quiet[:, None]


@dataclass(frozen=True)
class _Design:
    """The curve's and the map's functions at the tiles, and the penalties on their weights."""

    hats: Doubles
    waves: Doubles
    hat_penalty: Doubles
    wave_penalty: Doubles
    steepest: Doubles  # the curve's largest rise from knot to knot

    def solve(self, readings: Doubles, weights: Doubles) -> tuple[Doubles, ...]:
        """The weights of both, then both at the tiles. Each channel's curve is eliminated first."""
        sums, weights = (weights * readings).sum(1), weights.sum(1)
        hats, waves, scaled = self.hats, self.waves, self.hats.mT * weights[:, None]
        cross = scaled @ waves
        right = np.concatenate([cross, hats.mT @ sums[..., None]], axis=2)
        solved = np.linalg.solve(scaled @ hats + self.hat_penalty, right)
        right = np.c_[(waves.T * weights.sum(0)) @ waves, waves.T @ sums.sum(0)]
        right -= (cross.mT @ solved).sum(0)
        amplitudes = np.linalg.solve(right[:, :-1] + self.wave_penalty, right[:, -1])
        curve = solved[..., -1] - solved[..., :-1] @ amplitudes
        # What rises faster than speckle does is point sources, which raise a tile's mean a little.
        curve[:, 1:] -= np.maximum(np.diff(curve) - self.steepest, 0).cumsum(1)
        return curve, amplitudes, (hats @ curve[..., None])[..., 0], waves @ amplitudes


def _power_law(readings: Doubles, places: Doubles, live: Bools) -> Doubles:
    """A first fit: no steeper than speckle, and near the louder tiles rather than a quiet strip."""
    places = places - ratio((places * live).sum(1), live.sum(1))[:, None]
    slopes = ratio((live * places * readings).sum(1), (live * places**2).sum(1) + 1).clip(0, 2)
    ranked = np.sort(np.where(live, readings - slopes[:, None] * places, np.inf))
    upper = np.take_along_axis(ranked, live.sum(1, keepdims=True) * 2 // 3, 1)
    return slopes[:, None] * places + np.where(live.any(1, keepdims=True), upper, 0)


def fit(
    tiles: Tiles, energy: Floats, shape: Shape, showing: Showing | None = None, bends: bool = True
) -> Variation:
    """The variation of `energy` over `tiles`, which come from an array of `shape`."""
    size, lowest, means = energy.shape[2], tiles.lowest, _brightness(tiles.entries)
    live = energy @ np.ones(size, np.float32) > 0
    knots, hats = _hat_basis(means, lowest, live)
    waves, orders, counts = _cosine_basis(tiles, shape)
    penalty = _roughness_penalty(knots) * (1 if bends else _STIFF)
    wave_penalty = np.diag(np.square(orders).sum(1) / _WAVE**2)
    design = _Design(hats, waves, penalty, wave_penalty, _STEEPEST * np.diff(knots))
    chance = 4 / max(BAND_SHARE * size, 1)  # the variance of half a band's logarithm
    # Tiles that overlap repeat each other.
    full = live[:, None] * min(math.prod(shape) / energy[0].size, 1) / (chance + _MISFIT**2)
    floor, shown, plain = Floor.guessed(np.ones(energy.shape[::2])), 1.0 * live, np.ones_like(means)
    if showing:  # from too high a level the rounds settle at once, and from too low they creep
        shown = shown * showing(means, np.full_like(means, 1 / TINY))
    readings = np.log(weighted(_bands(floor, tiles), energy.mT)[:, :2].mean(1) + TINY)
    logs = _power_law(readings, bends * (hats @ knots[..., None])[..., 0], live)
    for turn in range(_ROUNDS):
        floor = floor.refined(energy, tiles, np.where(live, np.exp(logs) * shown, np.inf))
        bands = weighted(_bands(floor, tiles), energy.mT) / (np.exp(logs) * shown + ~live)[:, None]
        bands = np.where(bands > 0, bands, 1)
        other = (bands[:, 1::-1] + 2 * bands[:, :1:-1]) / 3
        # At first only a falling spectrum counts against a tile, as the level is still unsure.
        loudness = other / (1 if turn > 1 else np.maximum(bands[:, 1::-1], 1))
        gate = 1 + np.minimum(loudness / _GATE, 1e9) ** (2 / chance**0.5)
        weights = full * audible(other) / gate
        if turn == _ROUNDS - 2:
            # Texture falls from band to band. Many tiles together show a fall that one does not.
            fall = sum(design.solve(np.log(bands[:, 2:] / bands[:, :2]), weights)[2:])
            fall -= np.minimum(np.quantile(fall, 0.1, axis=1, keepdims=True), 0)
            plain = 1 / (1 + (np.maximum(fall, 0) / _FALL) ** 4) ** 2
        readings = logs[:, None] + np.log(bands[:, :2]).clip(-2, 2)
        curve, amplitudes, by_brightness, by_position = design.solve(
            readings, weights * plain[:, None]
        )
        logs = by_brightness + by_position
        if showing:
            sigma = np.sqrt(np.exp(logs) * np.median(floor.quiet[:, 1:], 1, keepdims=True))
            shown = live * showing(means, sigma)
    floor = floor.refined(energy, tiles, np.where(live, np.exp(logs) * shown, np.inf))
    typical = ratio((by_brightness * live).sum(1), live.sum(1))[:, None]
    series = np.zeros(counts)
    series[tuple(orders.T)] = amplitudes
    floor = replace(floor, groups=floor.groups * np.exp(typical))
    by_brightness = live * (by_brightness - typical)
    return Variation(
        lowest, knots, curve - typical, series, by_brightness, by_position, means, shown, floor
    )


def spread(found: Variation) -> tuple[float, float]:
    """The variances of the curve and of the map over the tiles."""
    live = found.shown > 0
    return float(found.by_brightness[live].var()), float(found.by_position[live.any(0)].var())


def credible(found: Variation, texture: float = 0) -> tuple[float, ...]:
    """The shares of the curve and of the map that are worth modelling, and not chance or texture.

    `texture` is its share of the band that was read.
    """
    chance = (NEGLIGIBLE + texture) ** 2 + 3 / (found.floor.count * found.floor.quiet.size) ** 0.8
    return tuple(float(garrote(variance, chance)) for variance in spread(found))
