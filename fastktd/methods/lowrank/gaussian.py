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
from fastktd.methods.lowrank.tiles import DENSE_SIDE
from fastktd.problem.series import others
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
_WHITENING = 0.7
# Variances below this share of the data's are lost in float32 products.
_FLOOR = 1e-7
# A larger tile gets fewer rounds: its draws are steadier, and need less averaging.
_FULL_ROUNDS_UP_TO = 1 << 18
# Conjugate-gradient steps in each solve. The mean starts from the last round's.
_STEPS = 6
# The preconditioner is the posterior's spectrum to this power, and the prior's to the rest: the
# former comes from an unfinished solve, and so is too low where steps are needed most.
_POSTERIOR_SHARE = 0.8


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
        self._rounds = max(round(rounds * min(_FULL_ROUNDS_UP_TO / start.size, 1)), 2)
        self._random = np.random.default_rng(PRIORS.index(prior))
        self._mean, self._error = start.copy(), np.zeros_like(start)
        self._unknown = (~seen).astype(np.float32)

    def try_out(self) -> Floats:
        rounds = self._rounds * 3 // 5
        return self._averaged(rounds, rounds // 2)

    def finish(self, values: Floats, observed: Bools) -> Floats:
        self._unknown = (~observed).astype(np.float32)
        np.copyto(self._mean, values, where=observed)
        return self._averaged(self._rounds - self._rounds * 3 // 5, 0)

    def _averaged(self, rounds: int, skipped: int) -> Floats:
        total = np.zeros_like(self._mean)
        for done in range(rounds):
            self._round()
            if done >= skipped:
                total += self._mean
        return total / np.float32(rounds - skipped)

    def _round(self) -> None:
        self._error *= self._unknown
        completed = self._mean + self._error
        for axis in self._learnt:
            self._learn_basis(completed, axis)
        spectrum = self._learn_spectrum(completed)
        guide, precision = self._preconditioner(spectrum), np.reciprocal(spectrum)
        self._mean += self._solve(-self._filtered(self._mean, precision), precision, guide)
        # Drawn among the entries, not the coefficients, whose signs are up to rounding.
        white = self._random.standard_normal(completed.shape, np.float32)
        push = self._filtered(white, np.sqrt(precision))
        self._error = self._solve(push, precision, guide)

    def _learn_basis(self, completed: Floats, axis: int) -> None:
        for other, weights in self._whitening.items():
            if other != axis:
                completed = self._basis[other].forward(completed, other) * weights
        powers, vectors = bases.principal_axes(
            bases.gram(completed, axis), self._stationarity[axis]
        )
        self._basis[axis] = Factor(vectors.astype(np.float32))
        self._whitening[axis] = np.expand_dims(_whitening(powers), others(completed, axis))

    def _power(self, values: Floats) -> Floats:
        return bases.smoothed(self._basis, bases.forward(self._basis, values) ** 2, self._width)

    def _learn_spectrum(self, completed: Floats) -> Floats:
        spectrum = self._power(completed) + np.float32(_FLOOR)
        for axis, factor in enumerate(self._basis):
            if factor.cosine:
                powers = spectrum.mean(others(spectrum, axis), keepdims=True)
                self._whitening[axis] = _whitening(powers)
        return spectrum

    def _preconditioner(self, spectrum: Floats) -> Floats:
        """About the spectrum of the gaps' posterior, whose covariance is the system's inverse."""
        if self._error.any():
            posterior = self._power(self._error)
            return spectrum * np.power(posterior / spectrum + _FLOOR**2, _POSTERIOR_SHARE)
        # With no error drawn yet: the observed share of the coefficients, the largest, is known.
        return np.minimum(spectrum, float(np.quantile(spectrum, self._unknown.mean())))

    def _filtered(self, values: Floats, gains: Floats) -> Floats:
        """U diag(gains) Uᵀ `values`, at the unknown entries."""
        result = bases.backward(self._basis, bases.forward(self._basis, values) * gains)
        result *= self._unknown
        return result

    def _solve(self, residual: Floats, precision: Floats, guide: Floats) -> Floats:
        """Conjugate gradients from zero, on the unknown entries; overwrites `residual`."""
        solution, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
        for _ in range(_STEPS):
            guided = self._filtered(residual, guide)
            size = float(np.vdot(residual, guided))
            direction *= size / previous
            direction += guided
            response = self._filtered(direction, precision)
            curvature = float(np.vdot(direction, response))
            if not min(size, curvature) > 1e-20:
                break
            solution += size / curvature * direction
            residual -= size / curvature * response
            previous = size
        return solution
