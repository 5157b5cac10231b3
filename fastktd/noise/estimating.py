"""Blind estimation: fit one smooth model, and trust it as far as the data bears it out."""

from dataclasses import replace

import numpy as np

from fastktd.noise import bands, brightness, jpeg, phase, rician, series, spectrum, variation
from fastktd.noise.bound import bounds
from fastktd.noise.clipping import Limits
from fastktd.noise.floor import ramp, ratio
from fastktd.noise.model import STRAIGHT, Noise, frozen
from fastktd.noise.tables import table_variance
from fastktd.noise.tiles import Tiles, sample
from fastktd.noise.variation import Variation
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Doubles, Floats, Shape

# The bound as a share of the fitted level: where the fit is signal, and where it is noise. Noise
# with heavy tails, such as speckle, is more peaked than a Gaussian and so reads below 1.
_BORNE_OUT = (0.5, 0.68)
# Tiles that still differ this much once a curve is taken out show that it follows texture,
# and then only a share of the variance is removed.
_UNEVEN, _DOUBTED = (0.55, 0.9), 0.2
# The share of the curve's variance that clipping must explain; photon counts pile up at zero too.
_EXPLAINED = (0.6, 0.85)
_SPARSE_COUNT = 0.5  # below this mean count, a denoiser loses over 2% of the brightness
# A table's own variance replaces that between neighbours if it is below this share of it.
_TABLE_MARGIN = 0.7


def _coefficients(tiles: Tiles) -> Floats:
    coefficients = tiles.coefficients()
    if len(coefficients) > bands.MOST_COLOURS and tiles.middles is not None:
        return bands.without_shared(tiles, coefficients)
    return coefficients


def _unclipped(
    tiles: Tiles, energy: Floats, shape: Shape, plain: Variation, limits: Limits
) -> tuple[Variation, float]:
    """The variation that clipping leaves unexplained, and how surely there is clipping."""
    levels, curve = np.where(plain.shown > 0, plain.levels, 0), variation.spread(plain)[0]
    most = np.sqrt(levels.max(1) * np.median(plain.floor.quiet, 1))[:, None]
    if (
        np.log(limits.showing(plain.means, most)).var() < curve / 4
        or not variation.credible(plain)[0]
    ):
        return plain, 0  # it cannot explain enough, and another fit would take long
    found = variation.fit(tiles, energy, shape, limits.showing)
    explained = 1 - ratio(variation.spread(found)[0], curve)
    share = float(ramp(explained * np.quantile(found.shown, 0.95), _EXPLAINED))
    return found if share else plain, share


def _are_sparse(tiles: Tiles) -> bool:
    """Whether these are counts that are mostly zero; a mean count is (mean / σ)²."""
    entries = tiles.entries[:, :256]
    above, variance = entries.mean(2) - tiles.lowest, entries.var(2)
    return bool(2 * np.sum(above**2 < _SPARSE_COUNT * variance) > np.count_nonzero(variance))


def _from_live_channels(tiles: Tiles, shape: Shape, zero: Doubles | None, rounding: float) -> Noise:
    """`zero` is that of each channel, if the data is Rician. `rounding` is JPEG's own noise."""
    coefficients = _coefficients(tiles)
    energy, limits, clipped = np.square(coefficients), Limits.of(tiles.entries), 0.0
    if zero is not None:
        found = variation.fit(tiles, energy, shape, rician.showing(zero), bends=False)
    else:
        found = variation.fit(tiles, energy, shape)
        if limits:
            found, clipped = _unclipped(tiles, energy, shape, found, limits)
    shares, most = bounds(tiles, found.levels, found.floor.quiet)
    # JPEG leaves flat blocks without any noise, which narrows the peak.
    trusts = ramp(shares * (1 + jpeg.fineness(rounding, tiles) / 2), _BORNE_OUT)
    trust = float(trusts.mean())
    credible = trust * np.array(variation.credible(found))
    even = found.scaled(*credible)
    parts = spectrum.measure(tiles, coefficients, even.levels, found.floor.quiet, trust, rounding)
    own = ratio(parts.variance, parts.variance + parts.added**2)
    found = found.scaled(*trust * own * np.array(variation.credible(found, parts.texture)))
    # What was taken out of the variation was texture, so the noise is at its lower end.
    live = found.shown > 0
    logs = (each.by_brightness + each.by_position for each in (even, found))
    dropped = np.quantile(np.subtract(*logs)[live], 0.25)
    gain = np.exp(found.by_position).mean()
    level = np.exp(dropped) * gain * np.exp(found.by_brightness[live]).mean()
    level *= _DOUBTED ** (ramp(parts.uneven, _UNEVEN) * credible[0])
    noise = parts.noise(level)
    most = np.hypot(most, rounding)
    sigma = trusts * noise.sigma + (1 - trusts) * np.minimum(most, noise.sigma)
    curves = [
        brightness.stabilising(found, tiles, c, sigma[c])
        if found.curve.any() and sigma[c]
        else STRAIGHT
        for c in range(len(sigma))
    ]
    if limits and clipped:
        curves = [limits.undone(each, c, sigma[c], clipped) for c, each in enumerate(curves)]
    waves = found.waves / 2
    waves.flat[0] = -np.log(gain) / 2
    return replace(
        noise,
        sigma=frozen(sigma),
        curves=tuple(curves) if found.curve.any() or clipped else (),
        waves=frozen(waves) if found.waves.any() else (),
        extent=shape if found.waves.any() else (),
        sparse=not clipped and _are_sparse(tiles),
    )


def _among_silent_channels(noise: Noise, live: Bools) -> Noise:
    """`noise`, which describes the `live` channels, for all of them."""
    sigma, mixing, places = np.zeros(live.size), np.eye(live.size), np.maximum(live.cumsum() - 1, 0)
    sigma[live] = noise.sigma
    if noise.mixing:
        mixing[np.ix_(live, live)] = noise.mixing
    return replace(
        noise,
        sigma=frozen(sigma),
        curves=tuple(
            noise.curves[p] if live[c] else STRAIGHT for c, p in enumerate(places) if noise.curves
        ),
        mixing=frozen(mixing) if noise.mixing else (),
        spectra=tuple(noise.spectra[place] for place in places if noise.spectra),
    )


def _from_tiles(problem: Problem, tiles: Tiles | None, magnitudes: bool) -> Noise:
    if tiles is None or not (live := (tiles.entries != tiles.entries[..., :1]).any((1, 2))).any():
        return Noise((0,) * len(problem.values))
    zero = problem.zero.reshape(-1, 1)[live].astype(float) if magnitudes else None
    tiles = tiles if live.all() else replace(tiles, entries=tiles.entries[live])
    noise = _from_live_channels(tiles, problem.values.shape[1:], zero, jpeg.noise(problem))
    return noise if live.all() else _among_silent_channels(noise, live)  # such as opaque alpha


def _by_series(problem: Problem, levels: Doubles) -> Noise:
    """White noise in proportion to each series' roughness."""
    relative = (problem.values / np.where(levels > 0, levels, np.inf)).astype(np.float32)
    problem = replace(problem, values=relative)
    shares = np.array(_from_tiles(problem, sample(problem), False).sigma)
    typical = np.sqrt(np.square(levels).reshape(len(levels), -1).mean(1))
    return Noise(frozen(shares * typical), roughness=frozen(typical))


def _in_scaled_units(problem: Problem, magnitudes: bool) -> Noise:
    if problem.unordered and series.unlike(levels := series.roughness(problem)):
        return _by_series(problem, levels)
    if np.iscomplexobj(problem.data) and (level := phase.unwound(problem)[0]) is not problem:
        half = len(level.values) // 2
        level = replace(level, values=level.values[half:], observed=level.observed[half:])
        return phase.from_imaginary(_from_tiles(level, sample(level), False))
    tiles = sample(problem)
    noise = _from_tiles(problem, tiles, magnitudes)
    if problem.unordered:
        table = list(map(table_variance, problem.values, problem.observed))
        if None not in table:
            variance = np.array(table)
            if not tiles or variance.sum() < _TABLE_MARGIN * np.square(noise.sigma).sum():
                return Noise(frozen(np.sqrt(variance)))
    return noise


def estimate(problem: Problem, magnitudes: bool = False) -> Noise:
    """The noise in the observed entries of `problem`, from a sample of bounded size.

    For `magnitudes` of complex data, it is the noise of the real or the imaginary part.
    """
    noise = _in_scaled_units(problem, magnitudes)
    scale, offsets = problem.scaling.scale, problem.scaling.offset
    curves = tuple(curve.rescaled(scale, offsets[c]) for c, curve in enumerate(noise.curves))
    sigma, roughness = (frozen(np.multiply(each, scale)) for each in (noise.sigma, noise.roughness))
    return replace(noise, sigma=sigma, curves=curves, roughness=roughness)
