"""Blind estimation: start from white noise, and adopt each richer model only on evidence."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastktd.noise import brightness, clipping, series
from fastktd.noise.correlation import correlated
from fastktd.noise.floor import Floor, bands, floor, ratio
from fastktd.noise.levels import white_variance
from fastktd.noise.model import STRAIGHT, Curve, Noise, frozen
from fastktd.noise.tables import table_variance
from fastktd.noise.tiles import Tiles, sample
from fastktd.noise.whitening import bend
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Doubles

# A table's own variance replaces that between neighbours if it is below this share of it.
_TABLE_MARGIN = 0.7
# In a drawing most neighbours are equal, and edges put this many times more energy in the low
# frequencies than in the high ones. Sparse counts have equal neighbours too, but are white.
_EDGY = 2.0
_GLANCED_TILES = 256  # enough to recognise a drawing


def _white(variance: Doubles, curves: Sequence[Curve] = ()) -> Noise:
    return Noise(frozen(np.sqrt(variance)), tuple(curves))


def _is_drawing(tiles: Tiles) -> bool:
    """Whether the data is flat between sharp edges, and so has no noise."""
    rows = tuple(places[:: 1 + places.size // _GLANCED_TILES] for places in tiles.live.nonzero())
    entries, energy = tiles.entries[rows], tiles.energy[rows]
    if np.median((entries[:, 1:] == entries[:, :-1]).mean(1)) < 0.5:
        return False
    spectrum = ratio(energy, energy.sum(1, keepdims=True)).sum(0)
    low, _, high = bands(tiles)
    return bool(spectrum[low].mean() > _EDGY * spectrum[high].mean())


def _even(tiles: Tiles) -> tuple[Noise, Floor]:
    """The noise, supposing that it is the same at any brightness."""
    found = floor(tiles.energy, tiles)
    variance = white_variance(tiles, found)
    return correlated(tiles, found, variance) or _white(variance), found


def _stabilised(tiles: Tiles, bins: brightness.Bins) -> Noise | None:
    """The noise that is left once it is evened out; None if it proves to be texture."""
    channels, count = tiles.live.shape
    found_for = (brightness.stabilising(bins, channel) for channel in range(channels))
    curves, sigma, quieter = zip(*found_for, strict=True)
    # The floor would be that of the tiles which stay quieter, so those are left out.
    votes = np.bincount(np.concatenate(quieter), minlength=count)
    kept = votes <= max(np.quantile(votes, 0.25), channels // 4)
    evened = bend(tiles.entries[:, kept], [curve[:2] for curve in curves])
    noise, found = _even(replace(tiles, entries=evened))
    # Texture can follow brightness too, but unlike noise it leaves few tiles at the floor.
    if not found.is_crowded():
        return None
    if not noise.spectra and all(sigma) and all(noise.sigma):
        # A curve's scale is free, so choose the one at which `sigma` is the noise's own size.
        curves = tuple(map(Curve.amplified, curves, np.divide(sigma, noise.sigma)))
        noise = replace(noise, sigma=sigma)
    return replace(noise, curves=curves, sparse=bins.are_sparse())


def _from_live_channels(tiles: Tiles) -> Noise:
    noise, found = _even(tiles)
    bins = brightness.measure(tiles, found, white=not noise.spectra)
    if bins is None:
        return noise
    if not (noise.spectra or noise.mixing) and (clipped := clipping.unclipped(bins)):
        return _white(*clipped)
    return (_stabilised(tiles, bins) if bins.vary() else None) or noise


def _among_silent_channels(noise: Noise, live: Bools) -> Noise:
    """`noise`, which describes the `live` channels, for all of them."""
    sigma, mixing, places = np.zeros(live.size), np.eye(live.size), np.maximum(live.cumsum() - 1, 0)
    sigma[live] = noise.sigma
    if noise.mixing:
        mixing[np.ix_(live, live)] = noise.mixing
    return Noise(
        frozen(sigma),
        tuple(
            noise.curves[p] if live[c] else STRAIGHT for c, p in enumerate(places) if noise.curves
        ),
        frozen(mixing) if noise.mixing else (),
        tuple(noise.spectra[place] for place in places if noise.spectra),
        sparse=noise.sparse,
    )


def _from_tiles(tiles: Tiles) -> Noise:
    live = np.asarray(tiles.live.any(1))  # opaque alpha and dead bands are constant
    if not live.any() or _is_drawing(tiles):
        return _white(np.zeros(live.size))
    if live.all():
        return _from_live_channels(tiles)
    noise = _from_live_channels(replace(tiles, entries=tiles.entries[live]))
    return _among_silent_channels(noise, live)


def _by_series(problem: Problem, levels: Doubles) -> Noise:
    """White noise in proportion to each series' roughness."""
    relative = (problem.values / np.where(levels > 0, levels, np.inf)).astype(np.float32)
    tiles = sample(replace(problem, values=relative))
    shares = np.sqrt(white_variance(tiles, floor(tiles.energy, tiles))) if tiles else 0
    typical = np.sqrt(np.square(levels).reshape(len(levels), -1).mean(1))
    return Noise(frozen(shares * typical), roughness=frozen(typical))


def _in_scaled_units(problem: Problem) -> Noise:
    if problem.unordered and series.unlike(levels := series.roughness(problem)):
        return _by_series(problem, levels)
    tiles = sample(problem)
    noise = _from_tiles(tiles) if tiles else _white(np.zeros(len(problem.values)))
    if problem.unordered:
        table = list(map(table_variance, problem.values, problem.observed))
        if None not in table:
            variance = np.array(table)
            if not tiles or variance.sum() < _TABLE_MARGIN * np.square(noise.sigma).sum():
                return _white(variance)
    return noise


def estimate(problem: Problem) -> Noise:
    """The noise in the observed entries of `problem`, from a sample of bounded size."""
    noise, scale, offsets = _in_scaled_units(problem), problem.scaling.scale, problem.scaling.offset
    curves = tuple(curve.rescaled(scale, offsets[c]) for c, curve in enumerate(noise.curves))
    sigma, roughness = (frozen(np.multiply(each, scale)) for each in (noise.sigma, noise.roughness))
    return replace(noise, sigma=sigma, curves=curves, roughness=roughness)
