"""Fitting S ≈ Σ_m D_m ∗ ⟦X_m⁽¹⁾ … X_m⁽ᴺ⁾⟧ to every tile, by alternating over modes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from fastktd.kernels import fourier, lrd, lrd_tiles
from fastktd.kernels.dense import buffer
from fastktd.methods.lrd.filters import largest_parts, response, separable_parts
from fastktd.methods.lrd.priors import Priors
from fastktd.methods.lrd.tiling import Tiling
from fastktd.problem.sampling import probes
from fastktd.runtime import sharing, threads
from fastktd.runtime.arrays import Doubles, Floats, Indices, Shape
from fastktd.runtime.progress import Report, silent
from fastktd.runtime.simd import LANES

# Limits that hold the solver's memory to some hundreds of megabytes a thread.
MOST_COMPONENTS, MOST_TERMS, MOST_TILE_ENTRIES = 512, 1024, 1 << 20
# A thread's share of a batch, in multiplications a lane: milliseconds, so that Ctrl-C is quick.
_BATCH_WORK = 1 << 23
_BATCH_ENTRIES = 1 << 14
# Tiles are fitted at unit RMS, or else float32 Grams overflow. A flatter one is scaled as this.
_LEAST_SCALE = 1e-12
# The solver's time grows as the square of a PSF's separable parts.
_MOST_BLUR_PARTS = 12


def structure(
    filters: Sequence[Doubles], rank: int, tile: Shape, priors: Priors, psf: Doubles | None = None
) -> lrd.Structure:
    """The tables that the kernels need. Component m·rank + r is part r of filter m."""
    parts = [[response(part, tile) for part in separable_parts(taps)] for taps in filters]
    roles = [[(1, psf is None)] * len(own) for own in parts]
    if psf is not None:
        blurs = [response(part, tile) for part in largest_parts(psf, _MOST_BLUR_PARTS)]
        for own, kinds in zip(parts, roles, strict=True):
            kinds += [(0, True)] * (len(own) * len(blurs))
            own += [part * blur for part in own for blur in blurs]
    counts, entries = [len(own) for own in parts], math.prod(tile)
    for name, count, most in (
        ("rank times the number of filters", rank * len(filters), MOST_COMPONENTS),
        ("rank times the number of separable parts in filters", rank * sum(counts), MOST_TERMS),
        ("the number of entries in a tile", entries, MOST_TILE_ENTRIES),
    ):
        if count > most:
            raise ValueError(f"{name} must be at most {most}; got {count}")
    places = np.arange(entries).reshape(tile)
    fibres = np.zeros((len(tile), entries // min(tile)), np.int64)
    for mode, size in enumerate(tile):
        fibres[mode, : entries // size] = places.take(0, mode).ravel()
    responses = np.array([part for own in parts for part in own * rank], np.complex64)
    return lrd.Structure(
        starts=np.cumsum([0, *tile]),
        strides=np.array([math.prod(tile[mode + 1 :]) for mode in range(len(tile))]),
        fibres=fibres,
        first_terms=np.cumsum([0, *np.repeat(counts, rank)]),
        filters=np.repeat(np.arange(len(filters)), np.multiply(counts, rank)),
        responses=responses.view(np.float32).reshape(len(responses), -1, 2),
        penalties=priors.own_weights(len(filters), tile),
        roles=np.array([kind for own in roles for kind in own * rank], np.float32),
    )


def _start(components: int, tile: Shape) -> Floats:
    """Seeded random vectors that lean to low frequencies, as data does; all tiles share them."""
    rng = np.random.default_rng(0)
    modes = [rng.normal(size=(components, n)) / (0.3 + fourier.frequencies(n)) for n in tile]
    norm = (math.prod(tile) / components) ** (0.5 / len(tile))
    return np.hstack([norm * x / np.linalg.norm(x, axis=1, keepdims=True) for x in modes])


@dataclass
class Fit:
    """The state of a fit. Tile i is means[i] + scales[i] · Σ_m U_m; arrays are in packs."""

    tiling: Tiling
    corners: Indices  # of the tiles fitted
    filters: list[Doubles]
    rank: int
    priors: Priors
    shared: lrd.Structure
    factors: Floats  # (packs, components, row, lanes), as half-complex spectra
    means: Floats
    scales: Floats
    gammas: Floats
    costs: list[float]

    @classmethod
    def start(
        cls,
        tiling: Tiling,
        filters: list[Doubles],
        rank: int,
        priors: Priors,
        most_tiles: int | None = None,
        psf: Doubles | None = None,
    ) -> "Fit":
        """A fit before its first sweep, of all tiles or of `most_tiles` spread among them.

        With a `psf`, the data is compared with the model blurred by it.
        """
        shared, corners = structure(filters, rank, tiling.tile, priors, psf), tiling.corners
        if most_tiles:
            corners = corners[probes(len(corners), most_tiles)]
        packs, first = -(-len(corners) // LANES), _start(len(filters) * rank, tiling.tile)
        factors = buffer(packs, *first.shape, LANES)
        sharing.copy(first.astype(np.float32).repeat(LANES).reshape(factors.shape[1:]), factors)
        means, scales, gammas = np.zeros((3, packs, LANES), np.float32)
        return cls(
            tiling, corners, filters, rank, priors, shared, factors, means, scales, gammas, []
        )

    def _shared_out[Result](
        self, work: Callable[[slice], Result]
    ) -> Iterator[tuple[slice, Result]]:
        """`work` on ranges of packs that stay in cache, one to a thread: each with its result."""
        entries, components = math.prod(self.tiling.tile), self.factors.shape[1]
        terms, row = self.shared.responses.shape[:2]
        cost = entries * terms + row * (terms**2 + components**3 // 6)
        workers, count = threads.workers(), len(self.factors)
        size = workers * max(1, min(_BATCH_WORK // cost, _BATCH_ENTRIES // entries))
        for start in range(0, count, size):
            ends = (start + min(size, count - start) * n // workers for n in range(workers + 1))
            ranges = [slice(a, b) for a, b in pairwise(ends) if a < b]
            yield from zip(ranges, sharing.each(work, ranges, least=1), strict=True)

    def _corners(self, packs: slice) -> Indices:
        start, stop, _ = packs.indices(len(self.factors))
        return self.corners[start * LANES : stop * LANES]

    def spectra(self, padded: Floats, packs: slice = slice(None)) -> Floats:
        """Those tiles' spectra, (packs, entries, lanes), with means and scales set aside."""
        tiles = self.tiling.cut(padded, self._corners(packs))
        spectra = tiles.reshape(len(tiles), -1, LANES)
        means, squares = np.zeros((2, len(tiles), LANES))
        lrd_tiles.standardise(spectra, means, squares, _LEAST_SCALE**2)
        fourier.transform(tiles)
        spectra[:, 0] = 0
        self.means[packs], self.scales[packs] = means, np.sqrt(squares)
        self.gammas[packs] = self.priors.gammas(spectra, squares, self.tiling.tile)
        return spectra

    def _sweep_packs(self, padded: Floats, sweeps: int, packs: slice) -> Doubles:
        """Returns each tile's cost after each sweep."""
        tile, scratch = self.tiling.tile, lrd.scratch_for(self.shared)
        spectra = self.spectra(padded, packs)
        weights = self.priors.weights(self.gammas[packs], tile)
        squares = np.square(self.scales[packs], dtype=np.float64)
        ridges = self.priors.ridges(squares, len(tile))
        savings = np.empty((sweeps, *ridges.shape), np.float32)
        for saved in savings:
            for mode in range(len(tile)):
                arrays = spectra, weights, ridges, self.factors[packs], saved
                lrd.update_mode(len(spectra), mode, self.shared, *arrays, scratch)
        energies = np.einsum("pel,pel->pl", spectra, spectra)
        costs = (squares * (energies - savings) / 2).reshape(sweeps, -1)
        return costs[:, : len(self._corners(packs))]

    def sweep(self, padded: Floats, sweeps: int, report: Report = silent) -> None:
        """Update every mode's factors `sweeps` times, and record the cost after each sweep."""
        costs = []
        for packs, own in self._shared_out(partial(self._sweep_packs, padded, sweeps)):
            costs.append(own)
            report(packs.stop / len(self.factors))
        self.costs += np.hstack(costs).sum(axis=1).tolist()

    def outputs(self, packs: slice, gains: Floats, scratch: lrd.Scratch) -> Floats:
        """The spectra of Σ_m gains[m] · U_m at unit scale, (packs, entries, lanes)."""
        factors = self.factors[packs]
        spectra = buffer(len(factors), math.prod(self.tiling.tile), LANES)
        lrd.synthesise(len(factors), self.shared, factors, gains, spectra, scratch)
        return spectra

    def blended(self, gains: Doubles | None = None) -> Floats:
        """The model as a whole array or, given `gains`, only Σ_m gains[m] · U_m."""
        each = np.asarray(np.ones(len(self.filters)) if gains is None else gains, np.float32)
        sums = sharing.zeros(self.tiling.padded_shape)

        def tiles_of(packs: slice) -> Floats:
            tiles = self.outputs(packs, each, lrd.scratch_for(self.shared))
            fourier.transform(tiles.reshape(-1, *self.tiling.tile, LANES), inverse=True)
            tiles *= self.scales[packs, None]
            if gains is None:
                tiles += self.means[packs, None]
            return tiles

        for packs, tiles in self._shared_out(tiles_of):
            self.tiling.blend(tiles, self._corners(packs), sums)
        return self.tiling.averaged(sums)

    def by_tile(self, array: Floats) -> Floats:
        """A (packs, ..., lanes) array as (tiles, ...)."""
        return np.moveaxis(array, -1, 1).reshape(-1, *array.shape[1:-1])[: len(self.corners)]

    def spatial_factors(self) -> list[Floats]:
        """X⁽ⁿ⁾ for each mode at unit scale, (tiles, filters, rank, size)."""
        factors = []
        for spectra in np.split(self.factors, self.shared.starts[1:-1], axis=2):
            vectors = spectra.copy()
            fourier.transform(vectors.reshape(-1, *vectors.shape[2:]), inverse=True)
            shape = len(self.corners), len(self.filters), self.rank, -1
            factors.append(self.by_tile(vectors).reshape(shape))
        return factors
