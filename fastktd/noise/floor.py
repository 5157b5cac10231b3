"""The noise floor: the spectrum of the tiles that hold the least signal.

Picking quiet tiles and measuring them would find too little noise. So the coefficients are split
into those that are even and those that are odd about a tile's centre, which are independent for
any stationary Gaussian noise, and each half is measured in the tiles where the other is quiet.
"""

from dataclasses import dataclass

import numpy as np

from fastktd.noise.tiles import Tiles
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats

# The fewest tiles to measure, as a share and as a number of coefficients.
_LEAST_SHARE = 0.03
_LEAST_COEFFICIENTS = 1024
# From the fewest, the choice widens to every tile below this share of the level found so far:
# about a third of those that hold noise alone, and few more where the rest is texture.
_WIDENING = 0.85
_ROUNDS = 2
_BAND_EDGES = (0.08, 0.25, 0.65)  # as shares of the coefficients, in order of frequency
_CROWD = 0.15
CALM = 1.5  # the loudness up to which a tile counts as noise alone
TINY = 1e-30


@dataclass(frozen=True)
class Floor:
    """Of several groups of tiles at once; a group is a channel, or a channel's brightness bin."""

    spectrum: Doubles  # (groups, coefficients): the mean energy in quiet tiles
    quiet: Bools  # (groups, 2, tiles): where the even and the odd coefficients were measured
    loudness: Floats  # (groups, tiles): 1 for a tile as loud as the floor, 0 for a constant one

    def is_crowded(self) -> bool:
        """Whether a fair share of the tiles are about as quiet as the quietest."""
        live = self.loudness[self.loudness > 0]
        return bool(np.count_nonzero(live < CALM) > _CROWD * live.size)


def ratio(above: Array | float, below: Array | float) -> Array:
    """above / below, and 0 for 0 / 0."""
    return np.divide(above, np.maximum(below, TINY, dtype=np.float64))


def parity(tiles: Tiles) -> Array:
    return tiles.indices.sum(0) % 2


def _quiet(scores: Floats, least: int) -> Bools:
    """For each half, the tiles in which the other half is below its own floor."""
    # Constant tiles are padding or saturation, and say nothing of the noise elsewhere.
    live = scores.sum(1, keepdims=True) > 0
    others = np.where(live, scores[:, ::-1], np.inf)
    ranked, count = np.sort(others), live.sum(2, keepdims=True)
    fewest = np.minimum(np.maximum(least, (_LEAST_SHARE * count).astype(int)), count)
    lowest = np.take_along_axis(ranked, np.maximum(fewest - 1, 0), 2)
    quiet = live & (others <= lowest)
    for _ in range(_ROUNDS):
        level = ratio((scores * quiet).sum(2, keepdims=True), quiet.sum(2, keepdims=True))
        quiet = live & (others <= np.maximum(_WIDENING * level[:, ::-1], lowest))
    return quiet


def _measure(energy: Floats, tiles: Tiles, expected: Doubles) -> Floor:
    size, odd = energy.shape[2], parity(tiles)
    # A smooth slope, which fills the lowest frequencies, does not hide the noise.
    telling = tiles.indices.sum(0) > (size > 8)
    halves = np.stack([telling & (odd == 0), telling & (odd == 1)])
    # Signal is mostly of low frequency, so that is where to listen for it.
    halves = ratio(halves, tiles.frequency)
    expected = np.maximum(ratio(expected, expected[:, telling].mean(1, keepdims=True)), 1e-4)
    weights = ratio(halves, halves.sum(1, keepdims=True)) / expected[:, None]
    scores = weights.astype(np.float32) @ energy.mT
    quiet = _quiet(scores, _LEAST_COEFFICIENTS // size)
    spectra = ratio(quiet.astype(np.float32) @ energy, quiet.sum(2, keepdims=True))
    level = ratio((scores * quiet).sum((1, 2)), quiet.sum((1, 2)))
    loudness = ratio(scores.mean(1), level[:, None])
    return Floor(spectra[:, odd, np.arange(size)], quiet, loudness)


def floor(energy: Floats, tiles: Tiles, expected: Doubles | None = None) -> Floor:
    """The floor of `energy`, (groups, tiles, coefficients), given its spectrum's rough shape."""
    if expected is None:
        expected = _measure(energy, tiles, np.ones(energy.shape[::2])).spectrum
    return _measure(energy, tiles, expected)


def bands(tiles: Tiles) -> tuple[Bools, Bools, Bools]:
    """Which coefficients are of low, middle and high frequency; none is empty."""
    frequency = tiles.frequency
    rank = np.sort(frequency[1:])
    first, second, third = (rank[int(share * (rank.size - 1))] for share in _BAND_EDGES)
    return (
        (frequency >= first) & (frequency <= second),
        (frequency >= second) & (frequency <= third),
        frequency >= third,
    )
