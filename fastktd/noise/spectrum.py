"""The noise's part of the floor: its level, its spectrum, and what the channels share.

Even quiet tiles hold some signal. The level that the floor tends to at its cleanest frequencies is
white noise. What rises above that is texture or correlated noise, and no single sign tells which,
so several are weighed, and the model takes in a share of it that grows with their sum.
"""

from dataclasses import dataclass

import numpy as np

from fastktd.noise import jpeg
from fastktd.noise.bands import MOST_COLOURS
from fastktd.noise.floor import TINY, Floor, garrote, highest, ramp, ratio
from fastktd.noise.model import Noise, frozen
from fastktd.noise.tiles import Tiles
from fastktd.runtime.arrays import Doubles, Floats

_ROUNDS = 3
_BANDS = (0.11, 0.22, 0.37, 0.53, 0.68)  # where each begins, as a share of the highest frequency
# Where the cleanest frequencies differ by this share, texture about doubles their level.
_LEAK = 0.25
# Correlated noise is at most this many times its variance in the second band; colour differences
# are smoothed more by cameras, and hold less signal to mistake.
_PEAKS = (2.5, 16.0)
_FALL = (0.4, 1.0)  # of the log floor to its last band: white, and surely not
#: The weight of each sign in `_correlated`; `tools/noise_weights.py` scores and refits them.
WEIGHTS = np.array([-1.24, -0.44, -0.44, 0.31, 0.16, -1.18, 0.7, 2.33])
_EVEN = 0.07  # quiet tiles differ by this much in pure noise
_STEEP = 1.4  # the most that the log spectrum of noise falls from the first band to the second
_THIN = 0.4  # a share that is not worth the risk
_SUREST = 1.75  # the largest share
_HIDDEN = 2.0  # a camera's noise that JPEG rounds away where it is flat, in units of JPEG's own
_CLEANEST = 0.2  # of the frequencies of an 8 × 8 tile; a smaller share of more
_CHANCE = 40  # a relative excess² of this over the number of coefficients may be chance
_ALIKE = 0.15  # a standard deviation of log variances that is not worth modelling
_DOUBT = 4  # the error of a component's log variance, for each unit of texture in its band
_SHORTEST_SIDE = 6  # of a tile, to show a spectrum along it
_FAINTEST = 1e-8  # a component's variance beside the loudest's; grey stored as colour has none


@dataclass(frozen=True)
class Components:
    """Mixes of the channels whose noise is independent."""

    matrix: Doubles | None  # from channels to components; None if they are the channels
    spectra: Doubles  # (components, *frequencies of a tile)
    added: float  # the level of white noise in each channel, beyond what the floor shows
    texture: float  # the share of the floor's cleanest band that is not noise
    uneven: float  # how much louder the next tiles are than the quiet ones, as a logarithm

    def _channel_variances(self, variance: Doubles) -> Doubles:
        return variance if self.matrix is None else np.linalg.inv(self.matrix) ** 2 @ variance

    @property
    def variance(self) -> float:
        return float(
            self._channel_variances(self.spectra.reshape(len(self.spectra), -1).mean(1)).mean()
        )

    def noise(self, gain: float) -> Noise:
        """With `gain` times the variance that the floor shows."""
        extra = self.added**2 * (1 if self.matrix is None else np.square(self.matrix).sum(1))
        spectra = (gain * self.spectra.T + extra).T
        flat = spectra.reshape(len(spectra), -1)
        variance, coloured = flat.mean(1), np.ptp(flat, axis=1).any()
        sigma, mixing = np.sqrt(self._channel_variances(variance)), ()
        if self.matrix is not None:
            mixing = frozen(self.matrix * sigma / np.sqrt(variance)[:, None])
        return Noise(
            frozen(sigma),
            mixing=mixing,
            spectra=frozen((spectra.T / variance).T) if coloured else (),
        )


def _principal(coefficients: Floats, scales: Doubles) -> Doubles:
    """The matrix from channels to their principal components, loudest first."""
    scaled = np.moveaxis(coefficients[:, :256], 0, 1) / scales[:, None]
    moments = scaled @ scaled.mT
    moments = ratio(moments, np.trace(moments, axis1=1, axis2=2)[:, None, None]).sum(0)
    return np.linalg.eigh(moments)[1][:, ::-1].T / scales


def _white(floor: Floor, tiles: Tiles) -> tuple[Doubles, Doubles]:
    """The variance that the floor tends to, and the share of its cleanest band beyond that."""
    share = min(_CLEANEST, _CLEANEST / (tiles.entries.shape[2] / 64) ** 0.5)
    cleanest, clean = (highest(floor.cleanness(tiles), each) for each in (share, 2 * share))
    quiet, near = floor.groups[1:3, :, clean].mean(2)
    chance = _CHANCE / (floor.count * clean.sum())
    # The next quietest tiles steady the level, unless they are louder than chance would make them.
    level = quiet + (near - quiet) / 2 * (1 - garrote(np.square(near / quiet - 1), chance / 3))
    if sum(n > 1 for n in tiles.shape) < 2 or (clean == cleanest).all():
        return level, 0 * level  # along one axis, an excess is more often a tone
    excess = 2 * (1 - floor.quiet[:, cleanest].mean(1) / quiet)
    excess = np.maximum(excess, 0) * garrote(excess**2, chance)
    kept = 1 / (1 + excess + (excess / _LEAK) ** 4)
    return level * kept, 1 - kept


def _alike(variance: Doubles, texture: Doubles, trust: float = 1) -> Doubles:
    """Variances drawn together, all the way if texture and chance could explain their spread."""
    logs, weights = np.log(variance), (_ALIKE + texture) ** -4
    middle = np.average(logs, weights=weights)
    kept = garrote(np.square(logs - middle).mean(), _ALIKE**2)
    kept = kept * garrote(np.square(logs - middle), np.square(texture))
    return np.exp(middle + trust * kept * (logs - middle))


def _correlated(floor: Floor, tiles: Tiles, mixes: bool, guess: Doubles, rounding: float) -> float:
    """How much of the floor's amplitude above its white level is noise."""
    if sum(n >= _SHORTEST_SIDE for n in tiles.shape) < 2:
        return 0  # along one axis there is no telling
    bands = np.digitize(tiles.frequency, _BANDS) == 1 + np.arange(len(_BANDS))[:, None]
    logs = np.log(ratio(floor.groups @ bands.T, bands.sum(1)) + TINY)
    quietest, quiet, near, loud = logs[:, 0] if mixes else logs.mean(1)
    colour = logs[1, 1] if mixes else quiet
    steps = near[1] - quiet[1], np.mean(((quiet + near) / 2 - quietest)[:3])
    # White noise would level off every component's floor, and soonest that of colour.
    fall = min(quiet[1] - quiet[4], colour[1] - colour[4] if mixes else 2 * (quiet[3] - quiet[4]))
    variance = guess[:, bands[1]].mean()
    hidden = mixes * jpeg.fineness(rounding, tiles) * rounding**2 / (rounding**2 + variance)
    signs = (
        1,
        *np.log(np.maximum(steps, 0) + _EVEN),  # noise is the same from tile to tile
        abs((loud[0] - loud[3]) - (quiet[0] - quiet[3])),  # its spectrum is not the signal's
        np.clip(np.log(tiles.entries.var((1, 2)).mean() / variance), 0, 6),  # it is far fainter
        max(quiet[0] - quiet[1] - _STEEP, 0),  # it levels off towards low frequencies
        np.clip(colour[0] - quiet[1] + 1, 0, 2) * mixes,  # texture has little colour
        hidden,  # JPEG hides a camera's noise in the quietest tiles
    )
    share = ramp(fall, _FALL) * correlated_share(np.array(signs))
    share = share * garrote(share, _THIN)
    return float(share if mixes else np.minimum(share, 1))


def correlated_share(signs: Doubles, weights: Doubles = WEIGHTS) -> Doubles:
    """It may pass 1 where tiles differ, as a camera smooths flat areas more than the rest."""
    uneven = ramp(np.exp(signs[..., 1]) / _EVEN, (1.5, 2.5))
    return np.clip(_SUREST * signs @ weights, 0, 1 + (_SUREST - 1) * uneven)


def _levelled_off(spectrum: Doubles, tiles: Tiles, peak: float) -> Doubles:
    """The lowest frequencies hold signal even in quiet tiles, so the next ones bound them."""
    second = np.digitize(tiles.frequency, _BANDS) == 2
    spectrum = np.minimum(spectrum, peak * spectrum[second].mean()).reshape(tiles.shape)
    spectrum.flat[0] = spectrum.max()  # a tile's mean is not measured
    for axis in (axis for axis, n in enumerate(tiles.shape) if n > 3):
        lines = np.moveaxis(spectrum, axis, 0)
        for low in (1, 0):
            rise = np.maximum(lines[low + 1] / lines[low + 2], 1) ** ((low + 1) / 2)
            lines[low] = np.minimum(lines[low], lines[low + 1] * rise)
    return spectrum.ravel()


def measure(
    tiles: Tiles,
    coefficients: Floats,
    levels: Doubles,
    guess: Doubles,
    trust: float,
    rounding: float,
) -> Components:
    """The noise in `coefficients`, whose variance in each tile is in proportion to `levels`.

    `guess` is each channel's floor, roughly, and `trust` the most that may be correlated.
    `rounding` is the noise that JPEG added.
    """
    start, matrix = guess, None
    mixes = 1 < len(levels) <= MOST_COLOURS and tiles.middles is not None
    if mixes:
        variance, texture = _white(Floor(np.stack([guess] * 4), len(levels[0])), tiles)
        scales = np.sqrt(_alike(variance / (1 - texture), texture))
        coefficients = coefficients * (1 / np.sqrt(levels)[..., None]).astype(np.float32)
        matrix = _principal(coefficients, scales)
        coefficients = np.tensordot(matrix.astype(np.float32), coefficients, 1)
        start, levels = matrix**2 @ guess, np.ones_like(levels)
    floor, energy = Floor.guessed(start), np.square(coefficients)
    for _ in range(_ROUNDS):
        floor = floor.refined(energy, tiles, levels, mixes)
    variance, texture = _white(floor, tiles)
    variance = _alike(
        np.maximum(variance, _FAINTEST * variance.max()), _DOUBT * texture * mixes, trust
    )
    spectra = np.repeat(variance[:, None], energy.shape[2], 1)
    share = trust * _correlated(floor, tiles, mixes, guess, rounding)
    if share:
        measured = floor.quiet
        if not mixes:  # one shape serves every channel
            measured = variance[:, None] * np.exp(np.log(measured / spectra).mean(0))
        measured = np.array(
            [_levelled_off(each, tiles, _PEAKS[mixes and c > 0]) for c, each in enumerate(measured)]
        )
        spectra = spectra + share**2 * np.maximum(measured - spectra, 0)
    elif matrix is not None and not np.ptp(variance):
        spectra, matrix = spectra * scales[:, None] ** 2, None
    left = (texture[0] if mixes else texture.mean()) * max(1 - share, 0)
    uneven = np.log(floor.groups[2] / floor.quiet)[: 1 if mixes else None, 1:].mean()
    added = rounding * (1 + _HIDDEN * jpeg.fineness(rounding, tiles) * (share / _SUREST) ** 2)
    return Components(matrix, spectra.reshape(-1, *tiles.shape), added, float(left), float(uneven))
