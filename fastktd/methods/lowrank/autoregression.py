"""A vector autoregression whose coefficients drift, learnt with the gaps by stochastic EM.

x_t = c + Σ_k A_k x_{t−k} + e_t, where x_t holds every series at time t and e_t has a full
covariance. On one series this is a long linear predictor; with no lags it is a regression of each
quantity on the others. The gaps' posterior has a banded precision matrix, and is solved exactly.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastktd.kernels import autoregression as kernels
from fastktd.methods.lowrank.stopping import Judge, last_rounds
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats, Indices, Shape


class Drift(NamedTuple):
    """What the coefficients follow, in regimes that each overlap the next by half."""

    by_level: bool  # or else by time
    rows: float  # in a regime, for each coefficient of a series
    most: int  # regimes
    freedom: float  # of the Student's t distribution of e_t


#: Fewer models take the first of these.
DRIFTS = (Drift(False, 16, 12, 8), Drift(True, 10, 4, 8), Drift(False, 5, 24, math.inf))

_MOST_SERIES, _MOST_LAGS, _MOST_COEFFICIENTS = 48, 24, 80
_FEWEST_ROWS, _ROWS_PER_COEFFICIENT = 4, 12
# The precision matrix may hold this many numbers, which bounds time and memory.
_LARGEST_SKYLINE = 1 << 23
# The Minnesota prior: a coefficient at lag k has a precision of k times this.
_RIDGE = 1.0
# A regime borrows so many rows for each coefficient from all the regimes together.
_BORROWED = 1.0
# Variances below this share of the data's are float32's rounding.
_FLOOR = 1e-13
# A series is raised to no lower a power, and is first lifted by this share of its deviation.
_LEAST_POWER, _LIFT = 0.4, 0.05


def _skyline_ends(places: Indices, series: int, lags: int) -> Indices:
    firsts = np.searchsorted(places, (places // series - lags) * series)
    return np.concatenate([[0], np.cumsum(np.arange(1, len(places) + 1) - firsts)])


@dataclass(frozen=True)
class Unfolding:
    """A tile read as a table of time × series. Time split into days and hours is joined again."""

    axes: Shape  # those of time, then those of the series
    shape: Shape  # in that order
    series: int
    lags: int

    @classmethod
    def of(cls, seen: Bools, ordered: Shape) -> "Unfolding | None":
        """With the lags that there are entries and memory for; None if the model does not suit."""
        time = ordered if 0 < len(ordered) < seen.ndim else (seen.ndim - 1,)
        axes = (*time, *(axis for axis in range(seen.ndim) if axis not in time))
        shape = tuple(seen.shape[axis] for axis in axes)
        series = math.prod(shape[len(time) :])
        rows = np.count_nonzero(seen) / series
        if series > min(_MOST_SERIES, rows / _FEWEST_ROWS):
            return None
        coefficients = min(rows / _ROWS_PER_COEFFICIENT, _MOST_COEFFICIENTS)
        lags = min(max(int(coefficients / series), 1), _MOST_LAGS) if ordered else 0
        places = np.flatnonzero(~seen.transpose(axes))
        while _skyline_ends(places, series, lags)[-1] > _LARGEST_SKYLINE:
            if lags < 2:
                return None
            lags = lags * 2 // 3
        return cls(axes, shape, series, lags)

    def table(self, tile: Array, dtype: type) -> Array:
        return np.array(tile.transpose(self.axes), dtype, order="C").reshape(-1, self.series)

    def tile(self, table: Doubles) -> Floats:
        return table.reshape(self.shape).transpose(np.argsort(self.axes)).astype(np.float32, "C")


class _Power:
    """For each series, the power under which its changes no longer grow with its level."""

    def __init__(self, table: Doubles, known: Bools) -> None:
        self._floor = table.min(0) - _LIFT
        both = known[1:] & known[:-1]
        levels = np.log((table[1:] + table[:-1]) / 2 - self._floor) * both
        levels -= both * levels.sum(0) / np.maximum(both.sum(0), 1)
        changes = np.abs(np.diff(table, axis=0))
        changes = np.log(changes + _LIFT * changes.mean(0) + _FLOOR)
        slopes = (levels * changes).sum(0) / (np.square(levels).sum(0) + 1)
        self._power = np.clip(1 - slopes, _LEAST_POWER, 1)

    def forward(self, table: Doubles) -> Doubles:
        return np.maximum(table - self._floor, 0) ** self._power

    def backward(self, table: Doubles) -> Doubles:
        return np.maximum(table, 0) ** (1 / self._power) + self._floor


class Autoregression:
    def __init__(
        self, start: Floats, seen: Bools, unfolding: Unfolding, drift: Drift, rounds: int
    ) -> None:
        """`start` holds the `seen` entries and a first guess at the others."""
        self._unfolding, self._series, self._lags = unfolding, unfolding.series, unfolding.lags
        self._drift, self._rounds = drift, rounds
        table, known = self._unfolding.table(start, float), self._unfolding.table(seen, bool)
        self._power = _Power(table, known) if drift.by_level else None
        self._completed = self._power.forward(table) if self._power else table
        self._weights = np.ones(len(table) - self._lags)
        self._random = np.random.default_rng(DRIFTS.index(drift))
        self._places = np.flatnonzero(~known)

    def try_out(self, judge: Judge) -> Floats:
        estimate, self._rounds = judge.settled(self._round, self._rounds)
        return estimate

    def finish(self, values: Floats, observed: Bools) -> Floats:
        table, known = self._unfolding.table(values, float), self._unfolding.table(observed, bool)
        np.copyto(
            self._completed, self._power.forward(table) if self._power else table, where=known
        )
        self._places = np.flatnonzero(~known)
        return last_rounds(self._round, self._rounds)

    def _round(self) -> Floats:
        places = self._places
        mean = self._solve(self._learn(), places, _skyline_ends(places, self._series, self._lags))
        table = self._completed.copy()
        table.ravel()[places] = mean
        return self._unfolding.tile(self._power.backward(table) if self._power else table)

    def _windows(self, rows: slice | Indices) -> Doubles:
        """For each of `rows`: 1, the lagged entries from the oldest on, and the row itself."""
        width = (self._lags + 1) * self._series
        windows = sliding_window_view(self._completed.ravel(), width)[:: self._series][rows]
        return np.concatenate([np.ones((len(windows), 1)), windows], axis=1)

    def _regimes(self) -> list[tuple[Indices, Doubles]]:
        """The rows of each regime, and their shares in it."""
        drift, size = self._drift, len(self._weights)
        count = min(int(size / drift.rows / ((self._lags + 1) * self._series)), drift.most)
        order = np.arange(size)
        if count < 2:
            return [(order, np.ones(size))]
        if drift.by_level:
            order = np.argsort(self._completed[self._lags :].mean(1), kind="stable")
        places = np.linspace(-0.5, count - 0.5, size).clip(0, count - 1)
        shares = (1 - np.abs(places - regime) for regime in range(count))
        return [(order[share > 0], share[share > 0]) for share in shares]

    def _learn(self) -> list[tuple[Indices, Doubles, Doubles]]:
        """For each regime: its rows, their weights, and the filter that whitens their windows."""
        series, size, freedom = self._series, len(self._weights), self._drift.freedom
        regimes, grams = self._regimes(), []
        for rows, shares in regimes:
            weighted = self._windows(rows)
            weighted *= np.sqrt(shares * self._weights[rows])[:, None]
            grams.append(weighted.T @ weighted)
        pooled = np.sum(grams, axis=0) / size
        borrowed = _BORROWED * len(pooled) * (len(regimes) > 1)
        lags = np.arange(self._lags, -1, -1) + 0.1
        overall = _innovations(pooled)[-series:]
        learnt, surprises = [], np.zeros(size)
        for (rows, shares), gram in zip(regimes, grams, strict=True):
            own = _innovations(gram / shares.sum())[-series:]
            # A quiet regime must not be drowned by what it borrows from loud ones.
            gram += borrowed * min(np.exp(np.log(own / overall).mean()), 1) * pooled
            gram += np.diag(np.append(0, _RIDGE * np.outer(lags, own)))
            whitening = _whitening(gram / (shares.sum() + borrowed))[-series:]
            if freedom < math.inf:
                surprises[rows] += shares * np.square(self._windows(rows) @ whitening.T).sum(1)
            learnt.append((rows, shares, whitening))
        if freedom < math.inf:
            self._weights = (freedom + series) / (freedom + surprises)
        # The first rows have no past: they follow the distribution of all the windows.
        first = np.zeros(1, np.int64), np.ones(1), _whitening(pooled)[1:-series]
        return [first] + [(rows, s * self._weights[rows], w) for rows, s, w in learnt]

    def _solve(
        self, filters: list[tuple[Indices, Doubles, Doubles]], places: Indices, ends: Indices
    ) -> Doubles:
        """The mean of the gaps. They are left holding a draw, for the next round to learn from."""
        skyline, step, table = np.zeros(ends[-1]), np.zeros(len(places)), self._completed.ravel()
        unknowns = np.searchsorted(places, np.arange(0, table.size + 1, self._series)), places, ends
        for rows, weights, whitening in filters:
            form = whitening.T @ whitening
            kernels.add_windows(form, rows, weights, table, self._series, *unknowns, skyline, step)
        kernels.factorise(ends, skyline)
        draw = self._random.standard_normal(len(places))
        kernels.solve(ends, skyline, step, draw)
        mean = table[places] + step
        table[places] = mean + draw
        return mean


def _root(covariance: Doubles) -> Array:
    return np.linalg.cholesky(covariance + np.diag(_FLOOR * (1 + 10 * np.diag(covariance))))


def _innovations(covariance: Doubles) -> Doubles:
    """The variance of each variable, given those before it."""
    return np.diag(_root(covariance)) ** 2


def _whitening(covariance: Doubles) -> Array:
    return np.linalg.inv(_root(covariance))
