"""LRD and LRD-TV as a denoiser, a filler, a deconvolver and a compact model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastktd import noise
from fastktd.methods.checks import check_weight, checked_count
from fastktd.methods.lrd import learning
from fastktd.methods.lrd.model import LRDModel
from fastktd.methods.lrd.priors import Priors, over_tile
from fastktd.methods.lrd.solver import Fit
from fastktd.methods.lrd.tiled import Tiled, first_guess, long_axes
from fastktd.methods.protocols import DEFAULT_QUALITY, Quality, checked_quality
from fastktd.problem.containers import prepared
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Floats, Shape
from fastktd.runtime.progress import Report, part, reporting, stages_of
from fastktd.runtime.threads import budget

if TYPE_CHECKING:
    from fastktd.numerics.blur import Inverse

# Tuples are indexed by the number of axes. The rank that a tile needs grows with its size and
# the solves with the cube of the rank; small tiles also let γ follow the local signal.
_SIDES = (256, 24, 8, 8, 6)
# Filters times rank, to begin with: under the tile's full rank, so the fit drops noise too.
_COMPONENTS = (1, 18, 14, 27, 33)
_MOST_COMPONENTS = 96  # past this, smaller tiles are cheaper than more rank
_RANK_GROWTH = 1.5
# How far above the linear limit's the cost may end, for each entry, in noise variances.
_TOLERANCE = 0.1
_SWEEPS = {"fast": 2, "balanced": 3, "best": 5}
# A given γ spreads an entry over about √γ others. Tiles this many times wider hide their wrap.
_SIDE_PER_REACH = 18
_WIDEST_SIDES = (4096, 192, 32, 12, 8)
# The rank and the filters are shared by all tiles, so a sample is enough to choose them.
_PROBE_TILES, _LEARNING_TILES = 32, 64
_LEARNING_ENTRIES = 1 << 19
# In scaled units. A channel with no noise at all would bypass the model that `fit` returns.
_LEAST_NOISE = 1e-4

# Filling needs tiles that hold enough observed entries to fix their factors.
_FILL_SIDES = (256, 48, 16, 8, 6)
_FILL_COMPONENTS = (1, 18, 28, 27, 33)
_FILL_GAMMA = 0.03  # less leaves the gaps to the rank alone, and more blurs what was observed
_FILL_SWEEPS = {"fast": 6, "balanced": 15, "best": 30}

# Through a blur, one filter serves: more would multiply the PSF's parts.
_BLUR_COMPONENTS = (1, 12, 24)


@dataclass(frozen=True, kw_only=True)
class LRD(Tiled):
    """Low-rank deconvolution: S ≈ U = Σ_m D_m ∗ ⟦X_m⁽¹⁾ … X_m⁽ᴺ⁾⟧, in overlapping tiles.

    It minimises ½‖U − S‖² + γ/2 ‖U‖²_TV + ζ/2 ‖U‖²_TI + α/2 Σ‖X‖², one axis at a time, with one
    small Hermitian solve for each frequency. Pass it as ``method=`` to `denoise`, `complete` or
    `deconvolve`, or call `fit`. A setting left at None is chosen from the data.

    Parameters
    ----------
    rank : int, optional
        R, the rank of each filter's activation in each tile.
    filters : sequence of arrays, optional
        The filters D_m, separable or not, each with the data's axes but for the channels'. They
        are scaled to unit norm. By default, three-point DCT filters.
    learn : int
        Rounds of learning the filters from the data, starting from `filters`.
    alpha : float
        α, the ridge on the factors. Data is in units of its noise or, when filling, of each
        tile's standard deviation.
    gamma : float, optional
        γ, the weight of the squared derivatives; 0 gives plain LRD. When denoising, by default
        each tile takes the value that suits its signal and the noise level.
    zeta : float
        ζ, the weight of the squared integrals, which damps low frequencies within a tile.
    sweeps : int, optional
        How many times each axis's factors are updated.
    tile, tile_overlap : int or sequence of int, optional
        A tile's side, and how much of it (at most half) is shared with the next tile: one number,
        or one for each axis but the channels'.

    References
    ----------
    D. Reixach and J. R. Morros, "Fast Unsupervised Tensor Restoration via Low-rank Deconvolution".

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> ramp = np.add.outer(np.arange(40.0), np.arange(50.0))
    >>> noisy = np.random.default_rng(0).normal(ramp, 5)
    >>> model = fastktd.LRD(rank=2).fit(noisy, sigma=5)
    >>> bool(np.std(model.reconstruct() - ramp) < 2.5)
    True
    """

    learn: int = 0
    gamma: float | None = None
    zeta: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checked_count("learn", self.learn, 0)
        check_weight("zeta", self.zeta)
        if self.gamma is not None:
            check_weight("gamma", self.gamma)

    def fit(
        self,
        data: ArrayLike,
        sigma: ArrayLike | noise.Noise | None = None,
        *,
        quality: Quality = DEFAULT_QUALITY,
        threads: int | None = None,
        progress: bool | Report = False,
        **marks: Any,
    ) -> LRDModel:
        """Fit the model that `denoise` uses or, given gaps and no `sigma`, that `complete` does.

        ``sigma=0`` asks for a plain representation of the data. The keywords are those of
        `denoise` that mark gaps and axes.
        """
        checked_quality(quality)
        with budget(threads), reporting(progress) as report:
            problem = prepared(data, marks)
            if sigma is None and problem.gaps.any():
                fit = self.for_filling(problem, quality)._fit_observed(problem, report)
                return LRDModel(fit, _restorer(problem, lambda values: values))
            found = noise.estimate(problem) if sigma is None else noise.given(sigma, problem)
            levels = np.maximum(found.sigma, _LEAST_NOISE * problem.scaling.scale)
            white, colour = noise.whiten(problem, replace(found, sigma=tuple(levels.tolist())))
            fit = self.for_denoising(white, quality)._fit_all(white, report)
            return LRDModel(fit, _restorer(problem, colour))

    def for_denoising(self, values: Floats, quality: Quality) -> Self:
        """These settings with every open choice made, for `values` with unit white noise."""
        *cheaper, chosen = self._defaulted(sweeps=_SWEEPS[quality])._candidates(
            values.shape, quality
        )
        padded = cheaper[0]._tiling(values.shape).padded(values) if cheaper else values
        chosen = next((each for each in cheaper if each._suffices(values.shape, padded)), chosen)
        return chosen._with_learned_filters(values, self._priors())

    def clean(self, values: Floats, report: Report) -> Floats:
        """`values` without their unit white noise."""
        return self._fit_all(values, part(report, 0, 0.9)).blended()

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        """These settings with every open choice made, for the gaps of `problem`."""
        shape = problem.values.shape
        long = long_axes(shape, problem.unordered)
        chosen = self._with_tiles(_FILL_SIDES, long, quality)
        rank = chosen._rank_for(_FILL_COMPONENTS[max(sum(long), 1) - 1], shape)
        chosen = chosen._defaulted(rank=rank, gamma=_FILL_GAMMA, sweeps=_FILL_SWEEPS[quality])
        if not self.learn:
            return chosen
        return chosen._with_learned_filters(first_guess(problem), chosen._priors(filling=True))

    def fill(self, problem: Problem, report: Report) -> Floats:
        """The model of the observed entries, everywhere."""
        return self._fit_observed(problem, report).blended()

    def sharpen(self, inverse: "Inverse", quality: Quality, report: Report) -> Floats:
        """A cautious linear estimate, plus the model whose blur fits what that leaves.

        Tiles are periodic. That remainder is mostly noise, so their edges do not ring.
        """
        from fastktd.methods.lrd.deconvolving import BlurPriors, tile_sides

        scene, data, modes = inverse.start(), inverse.data, len(inverse.axes)
        remainder = (data.values - inverse.blurred(scene)) * data.measured
        spread, sides = np.sqrt(data.variances), tile_sides(inverse)
        chosen = self._defaulted(
            tile=sides, filters=[np.ones((1,) * len(sides))], sweeps=_SWEEPS[quality]
        )
        chosen = chosen._with_tiles(_SIDES, [True] * len(sides), quality)
        shape = 1, *remainder.shape[1:]
        tiling, bank = chosen._tiling(shape), chosen._bank(shape)
        rank = self.rank or chosen._rank_for(_BLUR_COMPONENTS[modes - 1], shape)
        psfs, errors = (
            np.broadcast_to(data.psf, (len(scene), *data.psf.shape[1:])),
            inverse.linear_error(),
        )
        for channel, stage in enumerate(stages_of(report, len(scene))):
            priors = BlurPriors(
                self.alpha, self.gamma, self.zeta, psf=psfs[channel], error=errors[channel].item()
            )
            fit = Fit.start(tiling, bank, rank, priors, psf=psfs[channel])
            fit.sweep(
                tiling.padded(remainder[[channel]] / spread[channel]), chosen.sweeps or 1, stage
            )
            scene[inverse.frame][channel] += fit.blended()[0] * spread[channel]
        return scene

    def _priors(self, filling: bool = False) -> Priors:
        return Priors(self.alpha, self.gamma, self.zeta, relative=filling)

    def _candidates(self, shape: Shape, quality: Quality) -> Iterator[Self]:
        """Settled versions of these settings, from cheap to nearly exact."""
        long, reach = long_axes(shape), math.ceil(_SIDE_PER_REACH * math.sqrt(self.gamma or 0))
        sides = np.clip(reach, _SIDES, _WIDEST_SIDES).tolist()
        tiled, axes = self._with_tiles(sides, long, quality), max(sum(long), 1)
        if self.rank is not None:
            yield tiled
            return
        tile = tiled._tiling(shape).tile
        full = math.prod(tile) // max(tile)  # no tile has a higher rank
        rank = tiled._rank_for(min(_COMPONENTS[axes - 1], full), shape)
        while rank < (most := tiled._rank_for(min(full, _MOST_COMPONENTS), shape)):
            yield replace(tiled, rank=rank)
            rank = math.ceil(rank * _RANK_GROWTH)
        yield replace(tiled, rank=most)
        if full > _MOST_COMPONENTS and self.tile is None and not self.gamma:
            side = math.floor(_MOST_COMPONENTS ** (1 / (axes - 1)))
            yield replace(self._with_tiles([side] * axes, long, "fast"), rank=most)

    def _suffices(self, shape: Shape, padded: Floats) -> bool:
        """Whether, on a sample of tiles, the rank costs little beside the noise."""
        fit = self._start(shape, self._priors(), _PROBE_TILES)
        fit.sweep(padded, self.sweeps or 1)
        tile, spectra = fit.tiling.tile, fit.spectra(padded)
        power = np.square(fit.by_tile(spectra * fit.scales[:, None]), dtype=np.float64)
        rows = fit.by_tile(fit.priors.weights(fit.gammas, tile))
        removed = 1 - 1 / (1 + over_tile(rows, tile))
        return fit.costs[-1] - np.vdot(removed, power) / 2 <= _TOLERANCE * power.size

    def _with_learned_filters(self, values: Floats, priors: Priors) -> Self:
        if not self.learn:
            return self
        entries = math.prod(self._tiling(values.shape).tile)
        tiles = max(min(_LEARNING_TILES, _LEARNING_ENTRIES // entries), 1)
        fit = self._start(values.shape, priors, tiles)
        filters = learning.learn(fit, fit.tiling.padded(values), self.learn)
        return replace(self, filters=filters, learn=0)

    def _fit_all(self, values: Floats, report: Report) -> Fit:
        fit = self._start(values.shape, self._priors())
        fit.sweep(fit.tiling.padded(values), self.sweeps or 1, report)
        return fit

    def _fit_observed(self, problem: Problem, report: Report) -> Fit:
        """Expectation-maximisation: each sweep sees the last model's values in the gaps."""
        fit, sweeps = (
            self._start(problem.values.shape, self._priors(filling=True)),
            self.sweeps or 1,
        )
        for sweep in range(sweeps):
            guess = fit.blended() if sweep else first_guess(problem)
            filled = np.where(problem.observed, problem.values, guess)
            stage = part(report, sweep / sweeps, (sweep + 1) / sweeps)
            fit.sweep(fit.tiling.padded(filled), 1, stage)
        return fit


def _restorer(problem: Problem, colour: Callable[[Floats], Floats]) -> Callable[[Floats], Array]:
    def restore(values: Floats) -> Array:
        scaled = colour(np.asarray(values, np.float32))
        dtype = np.result_type(problem.data.dtype, np.float32)
        return problem.merged(scaled, np.ones_like(problem.observed), dtype)

    return restore
