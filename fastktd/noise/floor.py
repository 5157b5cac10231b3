"""The noise floor: the spectrum of the tiles that hold the least signal.

Favouring quiet tiles and measuring them would find too little noise. So the coefficients are split
into those that are even and those that are odd about a tile's centre, which are independent for
any stationary Gaussian noise, and each half is weighted by how quiet the other is.
"""

from dataclasses import dataclass

import numpy as np

from fastktd.noise.tiles import Tiles
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats

TINY = 1e-30
BAND_SHARE = 0.3  # of the frequencies, in a band that is averaged
# By loudness, where the quietest, the quiet and the next tiles end, and the loud begin and end.
_SHARES = np.array([0.05, 0.15, 0.35, 0.8, 0.98])
_LEAST_COEFFICIENTS = 2048  # in the quiet tiles
_ENOUGH = 60  # quiet tiles; with fewer, high frequencies are presumed to be the cleanest
# A tile under this share of the expected energy is padding, or a strip from another source.
_HUSHED = 0.2
_MUTED = 0.5  # and one under this share may lie partly in such a strip


def ratio(above: Array | float, below: Array | float) -> Array:
    """above / below, and 0 for 0 / 0."""
    return np.divide(above, np.maximum(below, TINY, dtype=np.float64))


def ramp(value: Array | float, ends: tuple[float, float]) -> Array:
    """0 up to the first of `ends`, 1 from the second, and straight between them."""
    return np.asarray(np.interp(value, ends, (0, 1)))


def garrote(variance: Array | float, chance: Array | float) -> Array:
    """The share to keep of an effect of this `variance`: none if `chance` could explain it."""
    return 1 - np.minimum(ratio(chance, variance), 1) ** 2


def audible(loudness: Doubles) -> Doubles:
    """1 for most tiles, and towards 0 for those clearly quieter than the floor."""
    return 1 - 1 / (1 + np.minimum(loudness / _MUTED, 1e9) ** 8)


def highest(scores: Doubles, share: float = BAND_SHARE) -> Bools:
    """That `share` of the frequencies which score highest; never the tile's mean."""
    rank = np.argsort(np.argsort(-scores[1:], kind="stable"))
    return np.r_[False, rank < max(share * rank.size, 1)]


def weighted(weights: Array, energy: Floats) -> Doubles:
    """`weights @ energy`, in float32 whatever the weights' scale."""
    scale = np.maximum(weights.max(-1, keepdims=True), TINY)
    return ((weights / scale).astype(np.float32) @ energy) * scale.astype(float)


@dataclass(frozen=True)
class Floor:
    """Mean energies as multiples of each tile's level: (groups, channels, coefficients)."""

    groups: Doubles  # of tiles: the quietest, the quiet, the next quietest and the loud
    count: float  # of the quiet tiles in a channel

    @classmethod
    def guessed(cls, spectrum: Doubles) -> "Floor":
        return cls(np.stack([spectrum] * 4), _ENOUGH)

    @property
    def quiet(self) -> Doubles:
        return self.groups[1]

    def refined(self, energy: Floats, tiles: Tiles, levels: Doubles, led: bool = False) -> "Floor":
        """A step nearer to the floor of `energy` / `levels`; a level of infinity hides a tile.

        With `led`, the first channel decides for all which tiles are quiet.
        """
        size, order = energy.shape[2], tiles.indices.sum(0)
        # Signal is mostly of low frequency, but a slope, which fills the lowest, hides no noise.
        telling = ratio(order > (size > 8), tiles.frequency**2)
        halves = np.stack([telling * (order % 2 == half) for half in (1, 0)])
        halves = ratio(halves, halves.sum(1, keepdims=True))
        judges = slice(1 if led else None)
        loudness = weighted(ratio(halves, self.quiet[judges, None]), energy[judges].mT)
        loudness = (loudness / levels[judges, None]).astype(np.float32)
        heard = loudness > _HUSHED * np.minimum(loudness.mean(2, keepdims=True), 1)
        heard |= ~heard.any(2, keepdims=True)
        ranked, count = np.sort(np.where(heard, loudness, np.inf)), heard.sum(2, keepdims=True)
        ends = np.maximum(_SHARES * count, _LEAST_COEFFICIENTS // size).clip(1, count).astype(int)
        limits = np.take_along_axis(ranked, ends - 1, 2).transpose(2, 0, 1)[..., None]
        quietest, quiet, near, calm, sane = limits
        spans = (0, quietest), (0, quiet), (quiet, near), (calm, sane)
        groups = ((low <= loudness) & (loudness <= high) for low, high in spans)
        weights = np.concatenate([group & heard for group in groups], axis=1)
        counts = weights.sum(2, keepdims=True)
        means = weighted(weights / levels[:, None], energy) / counts
        spectra = np.stack([means[:, 2 * g + order % 2, np.arange(size)] for g in range(4)])
        least = 1e-9 * spectra[1].max(1, keepdims=True) + TINY
        return Floor(spectra + least, counts[:, 2].mean())

    def cleanness(self, tiles: Tiles) -> Doubles:
        """A score that is high at the frequencies with little signal, judged on the loud tiles.

        In a still video, say, those are the ones that vary in time.
        """
        usual = tiles.frequency * (1 + (_ENOUGH / self.count) ** 2)
        return usual - np.log(self.groups[-1]).mean(0)
