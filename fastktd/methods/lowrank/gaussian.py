"""A Gaussian model of a whole tile, learnt from its observed entries by stochastic EM.

The coefficients in a basis U₁ ⊗ … ⊗ U_N are independent, with a smooth spectrum S of variances.
Each round learns the basis and S from a completed tile, solves for the mean of the gaps under
them, and draws the error of that mean. The next round learns from mean plus error: from the mean
alone, it would come to believe its own guesses.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fastktd.methods.lowrank import bases
from fastktd.methods.lowrank.bases import Factor
from fastktd.methods.lowrank.stopping import Judge, last_rounds
from fastktd.methods.lowrank.tiles import DENSE_SIDE
from fastktd.problem.sampling import probes
from fastktd.problem.series import others, sums
from fastktd.runtime.arrays import Bools, Floats, Shape


class Prior(NamedTuple):
    stationarity: float  # how readily an ordered axis's basis gives way to cosines
    width: float  # of the spectrum's smoothing, as a share of the index
    persistent: bool  # whether it starts from what persists along an axis


#: Fewer models take the first of these.
PRIORS = (
    Prior(5, 0.45, True),
    Prior(1.5, 0.3, False),
    Prior(0.5, 0.4, True),
    Prior(math.inf, 0.4, False),
)

# An axis's basis is learnt with the other axes whitened to this power. At 0 their first component
# decides alone; at 1 their noise counts as much as their signal.
_WHITENING = 0.6
# Variances below this share of the data's are lost in float32 products.
_FLOOR = 1e-7
# A larger tile gets fewer rounds, down to half: it learns more in each.
_FULL_ROUNDS_UP_TO = 1 << 17
# Conjugate-gradient steps in each solve. Many scattered gaps need few while a model learns.
_STEPS, _FEW_STEPS = 6, 3
# The preconditioner is the posterior's spectrum to this power, and the prior's to the rest: the
# former comes from an unfinished solve, and so is too low where steps are needed most.
_POSTERIOR_SHARE = 0.8
_PROBES = 1 << 13
# A series' roughness borrows so many pairs of neighbours from all series, and has this floor.
_BORROWED_PAIRS, _SMOOTHEST = 20, 0.1


def _learnt_axes(shape: Shape, stationarity: list[float], ordered: Collection[int]) -> list[int]:
    """The axes with enough fibres to learn a basis from. Of a matrix's two, only one has."""
    learnt: list[int] = []
    for axis in sorted(range(len(shape)), key=lambda axis: (axis in ordered, shape[axis])):
        fibres = math.prod(shape) / shape[axis]
        most = min(fibres / 2 if learnt else 2 * fibres, DENSE_SIDE)
        if shape[axis] <= most and stationarity[axis] < 1:
            learnt.append(axis)
    return learnt


def _whitening(powers: np.ndarray) -> Floats:
    return ((powers / (powers.max() or 1) + _FLOOR) ** (-_WHITENING / 2)).astype(np.float32)


def _roughness(values: Floats, seen: Bools, ordered: Collection[int]) -> Floats:
    """How much each series changes from one entry to the next, relative to the others.

    In these units the series' own noise is about equal, so one basis suits signal and noise alike.
    """
    unordered = [axis for axis in range(values.ndim) if axis not in ordered]
    if not (ordered and unordered):
        return np.ones((), np.float32)
    before, after = ((slice(None),) * max(ordered) + (s,) for s in (slice(-1), slice(1, None)))
    pairs = seen[before] & seen[after]
    changes = sums(np.abs(values[after] - values[before]) * pairs, unordered[0])
    counts = sums(pairs, unordered[0])
    usual = (changes.sum() + _FLOOR) / (counts.sum() + 1)
    relative = (changes / usual + _BORROWED_PAIRS) / (counts + _BORROWED_PAIRS)
    return np.maximum(relative, _SMOOTHEST).astype(np.float32)


class Gaussian:
    def __init__(
        self, start: Floats, seen: Bools, ordered: Collection[int], prior: Prior, rounds: int
    ) -> None:
        """`start` holds the `seen` entries and a first guess at the others."""
        shape, count = start.shape, np.count_nonzero(seen)
        self._stationarity = [
            min(prior.stationarity * n / math.sqrt(count), 1) if axis in ordered else 0
            for axis, n in enumerate(shape)
        ]
        self._learnt = _learnt_axes(shape, self._stationarity, ordered)
        self._basis = [
            Factor.fixed(n, axis in ordered and axis not in self._learnt)
            for axis, n in enumerate(shape)
        ]
        self._whitening: dict[int, Floats] = {}
        self._width = prior.width
        self._rounds = round(rounds * min(max(_FULL_ROUNDS_UP_TO / start.size, 0.5), 1))
        self._random = np.random.default_rng(PRIORS.index(prior))
        self._scales = _roughness(start, seen, ordered)
        self._mean, self._error = start / self._scales, np.zeros_like(start)
        self._unknown = (~seen).astype(np.float32)
        self._filters: tuple[Floats, Floats] | None = None  # the precision and the preconditioner

    def try_out(self, judge: Judge) -> Floats:
        self._steps = _FEW_STEPS if judge.has_easy_gaps else _STEPS
        estimate, self._rounds = judge.settled(self._round, self._rounds)
        return estimate

    def finish(self, values: Floats, observed: Bools) -> Floats:
        self._unknown = (~observed).astype(np.float32)
        np.copyto(self._mean, values / self._scales, where=observed)
        self._steps = _STEPS
        return last_rounds(self._round, self._rounds)

    def _round(self) -> Floats:
        if self._filters:
            # Drawn among the entries, not the coefficients, whose signs are up to rounding.
            white = self._random.standard_normal(self._mean.shape, np.float32)
            self._error = self._solve(self._filtered(white, np.sqrt(self._filters[0])))
        for axis in self._learnt:
            self._learn_basis(self._mean + self._error, axis)
        core = bases.forward(self._basis, self._mean)
        precision = self._learn_spectrum(core)
        pull = bases.backward(self._basis, core * precision) * self._unknown
        self._mean -= self._solve(pull)
        return self._mean * self._scales

    def _learn_basis(self, completed: Floats, axis: int) -> None:
        for other, weights in self._whitening.items():
            if other != axis:
                completed = self._basis[other].forward(completed, other) * weights
        powers, vectors = bases.principal_axes(
            bases.gram(completed, axis), self._stationarity[axis]
        )
        self._basis[axis] = Factor(vectors.astype(np.float32))
        self._whitening[axis] = np.expand_dims(_whitening(powers), others(completed, axis))

    def _learn_spectrum(self, core: Floats) -> Floats:
        """Set the filters from the mean's coefficients and the error's; return the precision."""
        spectrum = bases.smoothed(self._basis, core**2, self._width) + np.float32(_FLOOR)
        # The preconditioner is about the spectrum of the gaps' posterior, the system's inverse.
        if self._filters:
            errors = bases.forward(self._basis, self._error)
            posterior = bases.smoothed(self._basis, errors**2, self._width)
            spectrum += posterior
            guide = spectrum * np.power(posterior / spectrum + _FLOOR**2, _POSTERIOR_SHARE)
        else:  # the observed share of the coefficients, the largest, is taken as known
            sample = spectrum.take(probes(spectrum.size, _PROBES))
            guide = np.minimum(spectrum, float(np.quantile(sample, self._unknown.mean())))
        for axis, factor in enumerate(self._basis):
            if factor.cosine:
                powers = spectrum.mean(others(spectrum, axis), keepdims=True)
                self._whitening[axis] = _whitening(powers)
        self._filters = np.reciprocal(spectrum), guide
        return self._filters[0]

    def _filtered(self, values: Floats, gains: Floats) -> Floats:
        """U diag(gains) Uᵀ `values`, at the unknown entries."""
        result = bases.backward(self._basis, bases.forward(self._basis, values) * gains)
        result *= self._unknown
        return result

    def _solve(self, residual: Floats) -> Floats:
        """Conjugate gradients from zero, on the unknown entries; overwrites `residual`."""
        assert self._filters
        precision, guide = self._filters
        solution, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
        for _ in range(self._steps):
            guided = self._filtered(residual, guide)
            size = float(np.vdot(residual, guided))
            direction *= size / previous
            direction += guided
            response = self._filtered(direction, precision)
            curvature = float(np.vdot(direction, response))
            if not min(size, curvature) > 1e-20:
                break
            solution += np.multiply(direction, size / curvature, out=guided)
            residual -= np.multiply(response, size / curvature, out=response)
            previous = size
        return solution
