"""Noise that is correlated between channels or between neighbours."""

import numpy as np

from fastktd.noise.floor import CALM, TINY, Floor, bands, floor, ratio
from fastktd.noise.levels import cleanest, quiet_samples
from fastktd.noise.model import Noise, frozen
from fastktd.noise.tiles import Tiles
from fastktd.runtime.arrays import Bools, Doubles, Floats

_MOST_MIXED = 8  # more channels are bands, whose shared signal cannot be told from shared noise
_FEWEST_TILES = 64  # for a spectrum or a covariance
_SHORTEST_SIDE = 6  # of a tile, to show a spectrum along it
# Along a correlated axis the variance falls by at least this factor from low to high frequency.
# White noise of 5 grey levels on a textured photograph reads up to about 1.5.
_FALL = 2.0
# Noise levels off towards low frequencies, while texture keeps rising. This is the most that a
# spectrum may fall over its lowest octave, as a share of its fall over the rest, in decibels.
# Gravel and grass read 0.5, blurred noise 0.2.
_EARLY_FALL = 0.38
# As a natural logarithm. What falls faster is smooth over several entries, and so is signal.
_MOST_EARLY_FALL = 1.5
# Channels share noise if one component surely has this many times the variance of another.
_UNEVEN = 2.0
_STEEPEST = 6.0  # the largest rise in variance from one frequency to the next lower
_FAINTEST = 1e-8  # a component's variance beside the loudest's; grey stored as colour has none


def _fall(spectrum: Doubles, axis: int) -> float:
    """From low to high frequency along `axis`, at frequencies across it too high for signal."""
    logs = np.moveaxis(np.log(spectrum + TINY), axis, 0)
    upper = logs[:, *(slice(max(n // 2 - 1, n > 1), None) for n in logs.shape[1:])]
    profile = np.exp(upper.reshape(len(upper), -1).mean(1))
    return profile[1 : profile.size // 2].mean() / profile[-(profile.size // 3) :].mean()


def _falling_axes(spectrum: Doubles, tiles: Tiles) -> list[int]:
    """The axes along which a floor is clearly not white. With one axis there is no telling."""
    long = [axis for axis, n in enumerate(tiles.shape) if n >= _SHORTEST_SIDE]
    falls = {axis: _fall(spectrum.reshape(tiles.shape), axis) for axis in long}
    if len(long) < 2 or max(falls.values()) < _FALL:
        return []
    return [axis for axis in long if falls[axis] > np.sqrt(_FALL)]


def _noisy_axes(spectrum: Doubles, tiles: Tiles) -> list[int]:
    """The falling axes, if the floor also levels off as noise does and texture does not."""
    if not (axes := _falling_axes(spectrum, tiles)):
        return []
    order = tiles.indices[axes].sum(0)
    # What is constant along the other axes, like a still video's background, is signal.
    varying = np.delete(tiles.indices, axes, 0).any(0) | (order == tiles.indices.sum(0)).all()
    parts = order == 2, (order == 3) | (order == 4), order > 0.6 * order.max()
    low, middle, high = (np.log(spectrum[part & varying].mean() + TINY) for part in parts)
    return axes if low - middle < min(_EARLY_FALL * (middle - high), _MOST_EARLY_FALL) else []


def _noise_part(spectrum: Doubles, tiles: Tiles, axes: list[int], clean: Bools) -> Doubles:
    """A floor made flat along all but `axes`, and continued to frequency zero along those."""
    if not axes:
        return np.full(tiles.shape, spectrum[clean].mean() + TINY)
    spectrum = spectrum.reshape(tiles.shape) + TINY
    spectrum.flat[0] = np.inf  # a tile's mean is not measured
    for axis, n in enumerate(tiles.shape):
        if axis not in axes:
            spectrum = spectrum.take(range(n // 2, n), axis).mean(axis, keepdims=True)
    # The lowest frequencies hold signal even in quiet tiles, so the next ones bound them.
    for axis in axes:
        lines = np.moveaxis(spectrum, axis, 0)
        for low in (1, 0):
            rise = np.clip(lines[low + 1] / lines[low + 2], 1, _STEEPEST)
            lines[low] = np.minimum(lines[low], lines[low + 1] * rise)
    return np.broadcast_to(spectrum, tiles.shape)


def _calm_spectra(energy: Floats, found: Floor) -> Doubles:
    """Each component's mean energy in the tiles where the first is near its floor.

    Compression removes the noise from some tiles and not from others, so a floor understates it.
    """
    calm = (found.loudness[0] > 0) & (found.loudness[0] < CALM)
    if calm.sum() < found.quiet[0].sum(1).max():
        calm = found.quiet[0].any(0)
    loudness = found.loudness[:, calm]
    kept = loudness <= 2 * np.quantile(loudness, 0.9, axis=1, keepdims=True)
    return ratio((kept[:, None].astype(np.float32) @ energy[:, calm])[:, 0], kept.sum(1)[:, None])


def _components(tiles: Tiles, found: Floor) -> Doubles:
    """The matrix from channels to the principal components of their noise, loudest first."""
    samples = quiet_samples(tiles, found, bands(tiles)[1], 1)
    levels = np.sqrt((samples**2).mean(1) + TINY)
    samples /= levels[:, None]
    return np.linalg.eigh(samples @ samples.T)[1][:, ::-1].T / levels


def _uneven(spectra: Doubles, tiles: Tiles) -> bool:
    """Whether the components' floors differ by more than texture explains."""
    _, middle, high = (spectra[:, band].mean(1) for band in bands(tiles))
    return bool(high[0] - max(middle[0] - high[0], 0) > _UNEVEN * high[-1])


def _in_colour(tiles: Tiles, found: Floor) -> Noise | None:
    """A spectrum for each principal component."""
    clean, matrix = cleanest(tiles, found), _components(tiles, found)
    energy = np.tensordot(matrix.astype(np.float32), tiles.coefficients, 1) ** 2
    found = floor(energy, tiles)
    calm = _calm_spectra(energy, found)
    axes = _noisy_axes(found.spectrum[0], tiles)
    if not axes and calm[-1].mean() > 100 * _FAINTEST * calm[0].mean():
        # The last component holds little texture, so its fall needs no further proof.
        axes = _falling_axes(calm[-1], tiles)
    if not axes and not _uneven(found.spectrum, tiles):
        return None
    spectra = [_noise_part(spectrum, tiles, axes, clean) for spectrum in calm]
    variance = np.array([spectrum.mean() for spectrum in spectra])
    variance = np.maximum(variance, _FAINTEST * variance.max())
    sigma = np.sqrt(np.linalg.inv(matrix) ** 2 @ variance)
    return Noise(
        frozen(sigma),
        mixing=frozen(matrix * sigma / np.sqrt(variance)[:, None]),
        spectra=tuple(frozen(spectrum / spectrum.mean()) for spectrum in spectra if axes),
    )


def _in_each_channel(tiles: Tiles, found: Floor, variance: Doubles) -> Noise | None:
    """One shape of spectrum for every channel."""
    clean = cleanest(tiles, found)
    shape = ratio(found.spectrum, found.spectrum[:, clean].mean(1, keepdims=True)).mean(0)
    if not (axes := _noisy_axes(shape, tiles)):
        return None
    if len(variance) == 1:
        shape = _calm_spectra(tiles.energy, found)[0]
        variance = shape[clean].mean(keepdims=True)
    spectrum = _noise_part(shape, tiles, axes, clean)
    sigma = np.sqrt(variance * ratio(spectrum.mean(), shape[clean].mean()))
    return Noise(frozen(sigma), spectra=(frozen(spectrum / spectrum.mean()),) * len(sigma))


def correlated(tiles: Tiles, found: Floor, variance: Doubles) -> Noise | None:
    """The noise, if it is clearly correlated. `variance` is each channel's if it is white."""
    if np.count_nonzero(found.loudness, axis=1).max() < _FEWEST_TILES:
        return None
    if tiles.aligned and 1 < len(variance) <= _MOST_MIXED:
        return _in_colour(tiles, found)
    return _in_each_channel(tiles, found, variance)
