"""Learning the filters, by alternating with the activations."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import linalg

from fastktd.kernels import fourier, lrd
from fastktd.methods.lrd.filters import delays
from fastktd.methods.lrd.priors import over_tile
from fastktd.methods.lrd.solver import Fit, structure
from fastktd.runtime.arrays import Array, Doubles, Floats
from fastktd.runtime.simd import LANES

# The taps of all filters are solved for together, densely.
MOST_TAPS = 1024
# Of the mean diagonal: holds still the taps that the data says nothing about.
_INERTIA = 1e-7


def _spatial(fit: Fit, spectra: Floats) -> Doubles:
    """Unit-scale `spectra` of every pack as (tiles, *tile), at their own scale. Overwrites them."""
    tiles = spectra.reshape(-1, *fit.tiling.tile, LANES)
    fourier.transform(tiles, inverse=True)
    tiles *= fit.scales.reshape(-1, *[1] * len(fit.tiling.tile), LANES)
    return fit.by_tile(tiles).astype(np.float64)


def _activations(fit: Fit) -> list[Doubles]:
    """⟦X_m⟧ for each filter, (tiles, *tile)."""
    impulses = [np.ones((1,) * len(fit.tiling.tile))] * len(fit.filters)
    bare = replace(fit, shared=structure(impulses, fit.rank, fit.tiling.tile, fit.priors))
    scratch = lrd.scratch_for(bare.shared)
    picks = np.eye(len(fit.filters), dtype=np.float32)
    return [_spatial(fit, bare.outputs(slice(None), pick, scratch)) for pick in picks]


def best_filters(fit: Fit, padded: Floats) -> list[Doubles]:
    """The filters of the same shapes that minimise the cost, with the activations held."""
    tile, axes = fit.tiling.tile, tuple(range(1, len(fit.tiling.tile) + 1))

    def spectrum(tiles: Doubles) -> Array:
        return np.fft.fftn(tiles, axes=axes).reshape(len(tiles), -1)

    data = spectrum(_spatial(fit, fit.spectra(padded)))
    rows = fit.by_tile(fit.priors.weights(fit.gammas, tile))
    weights = 1 + over_tile(rows, tile)
    activations = [spectrum(tiles) for tiles in _activations(fit)]
    shifts = [reduce(np.kron, map(delays, taps.shape, tile)) for taps in fit.filters]
    pairs = list(zip(activations, shifts, strict=True))
    gram = np.block(
        [
            [((s.conj() * (weights * z.conj() * y).sum(axis=0)) @ t.T).real for y, t in pairs]
            for z, s in pairs
        ]
    )
    side = np.concatenate([(s.conj() @ (z.conj() * data).sum(axis=0)).real for z, s in pairs])
    old = np.concatenate([taps.ravel() for taps in fit.filters])
    inertia = _INERTIA * gram.diagonal().mean() or 1.0
    new = linalg.solve(gram + inertia * np.eye(len(old)), side + inertia * old, assume_a="pos")
    flat = np.split(new, np.cumsum([taps.size for taps in fit.filters])[:-1])
    return [taps.reshape(was.shape) for taps, was in zip(flat, fit.filters, strict=True)]


def learn(fit: Fit, padded: Floats, rounds: int) -> list[Doubles]:
    """Filters of unit norm after `rounds` of updating the activations, then the filters."""
    if (taps := sum(each.size for each in fit.filters)) > MOST_TAPS:
        raise ValueError(f"learn needs filters with at most {MOST_TAPS} taps in all; got {taps}")
    for _ in range(rounds):
        fit.sweep(padded, 1)
        filters = best_filters(fit, padded)
        norms = np.array([np.linalg.norm(taps) for taps in filters])
        fit.factors[:, :, : fit.tiling.tile[0]] *= norms.repeat(fit.rank)[:, None, None]
        fit.filters = [taps / norm for taps, norm in zip(filters, norms, strict=True)]
        fit.shared = structure(fit.filters, fit.rank, fit.tiling.tile, fit.priors)
    return fit.filters
