"""The level of white noise in each channel."""

import numpy as np

from fastktd.noise.floor import Floor, bands, parity, ratio
from fastktd.noise.tiles import Tiles
from fastktd.runtime.arrays import Bools, Doubles

_CLEANEST_SHARE = 0.4  # of the frequencies: those with the least signal
_FEW_TILES = 128  # with fewer, the choice of those would follow chance
_SAMPLES_PER_CHANNEL = 16  # the fewest for a regression between channels
# Channels whose variances all lie within this factor of their median share one level.
_ALIKE = 1.15
# Where texture covers everything, this share of its excess in the middle band reaches the cleanest.
_LEAK = 0.3
_MOST_LEAK = 0.2  # as a share of the variance


def cleanest(tiles: Tiles, found: Floor) -> Bools:
    """The frequencies with the least signal: in a still video, say, those that vary in time."""
    energy = tiles.energy
    if energy.shape[1] < _FEW_TILES:
        return bands(tiles)[2]
    # Judged on the other tiles, so that the choice does not favour a low reading in quiet ones.
    others = ~found.quiet.any(1, keepdims=True) / (1 + found.loudness[:, None])
    loud = (others.astype(np.float32) @ energy)[:, 0]
    loud = ratio(loud, loud.sum(1, keepdims=True)).sum(0) - 1e-9 * np.arange(energy.shape[2])
    loud[0] = np.inf
    return loud <= np.sort(loud)[int(_CLEANEST_SHARE * (loud.size - 1))]


def quiet_samples(tiles: Tiles, found: Floor, band: Bools, least: int) -> Doubles:
    """The coefficients in `band` of the tiles that are quiet across channels: (channels, n)."""
    votes, odd = found.quiet.sum(0), parity(tiles)
    live = found.loudness.any(0)
    count = max(int(found.quiet.sum(2).mean()), -(-least // band.sum()))
    parts = []
    for half in (0, 1):
        order = np.lexsort((-votes[half], ~live))[: min(count, live.sum())]
        parts.append(tiles.coefficients[:, order][..., band & (odd == half)])
    return np.hstack([part.reshape(len(part), -1) for part in parts]).astype(np.float64)


def _unexplained(samples: Doubles) -> Doubles:
    """Each row's variance apart from what the other rows predict."""
    channels, count = samples.shape
    gram = samples @ samples.T
    norms = np.sqrt(np.diag(gram))
    inverse = np.linalg.inv(gram / np.outer(norms, norms) + 1e-10 * np.eye(channels))
    variance = norms**2 / np.diag(inverse) / (count - channels + 1)
    # The predictors are noisy too, so some signal is left: remove the components that stand out.
    strengths, vectors = np.linalg.eigh(gram / count / np.sqrt(np.outer(variance, variance)))
    # Tiles overlap, so only about half of the samples are independent.
    plain = strengths < 1.1 * (1 + np.sqrt(2 * channels / count)) ** 2
    plain[: max(channels // 2, 1)] = True
    shares = vectors[:, plain] ** 2
    return variance * ratio(shares @ strengths[plain].clip(0), shares.sum(1))


def white_variance(tiles: Tiles, found: Floor) -> Doubles:
    """For each channel. Texture is shared between channels and noise is not, which helps."""
    band = cleanest(tiles, found)
    variance = found.spectrum[:, band].mean(1)
    if tiles.aligned and len(variance) > 2:
        samples = quiet_samples(tiles, found, band, _SAMPLES_PER_CHANNEL * len(variance))
        live = samples.any(1)
        if 2 < live.sum() < samples.shape[1] / 2:
            # A channel's own flat spectrum shows noise even if another channel repeats it.
            certain = 2 * variance - found.spectrum[:, bands(tiles)[0]].mean(1)
            shared = np.maximum(_unexplained(samples[live]), 0.8 * certain[live])
            variance[live] = np.minimum(shared, _ALIKE * variance[live])
    elif sum(n > 1 for n in tiles.shape) > 1:  # along one axis, an excess is more often a tone
        excess = found.spectrum[:, bands(tiles)[1]].mean(1) - variance
        variance -= np.clip(_LEAK * excess, 0, _MOST_LEAK * variance)
    middle = np.median(variance)
    if middle / _ALIKE <= variance.min() and variance.max() <= middle * _ALIKE:
        variance[:] = variance.mean()
    return variance
