"""A sum of outer products (CP), fitted to the observed entries, with a rank found by growing it.

It is the model that recovers exactly low-rank data, and it needs the fewest entries.
"""

import math
from collections.abc import Collection

import numpy as np

from fastktd.kernels import lowrank as kernels
from fastktd.methods.lowrank.stopping import Judge
from fastktd.runtime.arrays import Bools, Doubles, Floats

# A rank, or a sweep, is worth having if it cuts the mean squared error by this share.
_RANK_GAIN, _SWEEP_GAIN = 0.05, 0.02
# The most ranks that are tried past the best one; a new term can take a while to find its place.
_PATIENCE = 2
_FEWEST_SWEEPS, _MOST_SWEEPS = 3, 100
# Few entries make slow starts and cheap sweeps: a rank gets about this many entries' worth.
_ENTRIES_PER_RANK = 50_000
# A squared error, in units of a series' variance, that is float32's rounding and no more.
_EXACT = 1e-11
# Each term's prior variance is its own plus this share of the noise's, or new terms would die.
_SEED_VARIANCE = 0.25


class _Entries:
    """Chosen entries of a tile, as rows of the stacked factors."""

    def __init__(self, values: Floats, chosen: Bools) -> None:
        self.values = values[chosen]
        self.rows = np.empty((self.values.size, values.ndim), np.int32)
        for axis, indices in enumerate(np.ix_(*map(np.arange, values.shape))):
            rows = indices + sum(values.shape[:axis])
            self.rows[:, axis] = np.broadcast_to(rows, values.shape)[chosen]

    def predicted(self, factors: Floats, rank: int) -> Floats:
        predicted = np.empty_like(self.values)
        kernels.evaluate(factors, rank, self.rows, predicted)
        return predicted

    def error(self, factors: Floats, rank: int) -> float:
        misses = self.predicted(factors, rank) - self.values
        return float(np.mean(np.square(misses, dtype=np.float64)))


class Polyadic:
    def __init__(
        self, values: Floats, seen: Bools, hidden: Bools, ordered: Collection[int], max_rank: int
    ) -> None:
        """Fits the `seen` entries; the `hidden` ones say when to stop."""
        self._values, self._ordered = values, ordered
        ends, self._lengths = np.cumsum(values.shape), np.array(values.shape)[:, None]
        self._spans = [slice(end - n, end) for end, n in zip(ends, values.shape, strict=True)]
        self._factors, self._rank = np.zeros((ends[-1], kernels.MOST_TERMS), np.float32), 0
        self._seen, self._hidden = seen, _Entries(values, hidden)
        self._max_rank = min(max_rank, max(np.count_nonzero(seen) // ends[-1], 1))
        self._noise = 1.0
        self._random, self._scratch = np.random.default_rng(0), kernels.scratch()

    def try_out(self, judge: Judge) -> Floats:
        self._use(self._seen)
        patience = min(judge.patience, _PATIENCE)
        best, misses = (math.inf, self._factors, 0), 0
        while self._rank < self._max_rank and misses < patience and best[0] > _EXACT:
            self._grow()
            self._converge(self._hidden)
            misses = 0 if self._noise < (1 - _RANK_GAIN) * best[0] else misses + 1
            if self._noise < best[0]:
                best = self._noise, self._factors.copy(), self._rank
        self._noise, self._factors, self._rank = best
        return self._estimate()

    def finish(self, values: Floats, observed: Bools) -> Floats:
        self._use(observed)
        self._converge(None)
        return self._estimate()

    def _use(self, observed: Bools) -> None:
        self._fitted = _Entries(self._values, observed)
        self._orders = []
        for span, rows in zip(self._spans, self._fitted.rows.T, strict=True):
            indices = (rows - span.start).astype(np.uint16)  # which NumPy sorts in linear time
            counts = np.bincount(indices, minlength=span.stop - span.start)
            order = np.argsort(indices, kind="stable").astype(np.int32)
            self._orders.append((order, np.concatenate([[0], np.cumsum(counts)])))

    def _grow(self) -> None:
        rank = min(self._rank + 1 + self._rank // 2, self._max_rank)
        new = self._random.standard_normal((len(self._factors), rank - self._rank))
        new[self._spans[0]] = 0
        self._factors[:, self._rank : rank], self._rank = new, rank

    def _converge(self, judges: _Entries | None) -> None:
        """Sweep while the fit improves, with the noise level measured on the `judges`."""
        error, reach = math.inf, 1.0
        fewest = max(_FEWEST_SWEEPS, min(_ENTRIES_PER_RANK // self._fitted.values.size, 30))
        for sweep in range(_MOST_SWEEPS):
            self._balance()
            before, previous = self._factors.copy(), error
            for axis in range(len(self._spans)):
                self._refit(axis)
            error = self._fitted.error(self._factors, self._rank)
            # Nearly parallel terms make the sweeps crawl along a line: try a leap along it.
            leap = self._factors + np.float32(reach) * (self._factors - before)
            if sweep and (leap_error := self._fitted.error(leap, self._rank)) < error:
                self._factors, error, reach = leap, leap_error, reach * 2
            else:
                reach = max(reach / 2, 0.5)
            if judges is not None:
                self._noise = judges.error(self._factors, self._rank)
            if sweep + 1 >= fewest and not _EXACT < error < (1 - _SWEEP_GAIN) * previous:
                break

    def _sizes(self) -> Doubles:
        """A row for each axis, with each term's mean square along it."""
        squares = np.square(self._factors, dtype=np.float64)
        return np.add.reduceat(squares, [span.start for span in self._spans]) / self._lengths

    def _balance(self) -> None:
        """Move each term's size into its first factor. A dying term's would drift to overflow."""
        sizes = self._sizes()
        sizes = np.sqrt(np.where(sizes > 0, sizes, 1))
        sizes[0] = 1 / sizes[1:].prod(0)
        self._factors /= sizes.repeat(self._values.shape, axis=0)

    def _refit(self, axis: int) -> None:
        sizes = self._sizes()
        own, sizes[axis] = sizes[axis].copy(), 1
        rest = sizes.prod(0)
        noise = self._noise + _EXACT
        ridge = noise * (rest + 1e-30) / (own * rest + _SEED_VARIANCE * noise)
        span, (order, starts) = self._spans[axis], self._orders[axis]
        entries = self._fitted.rows, self._fitted.values, order, starts
        kernels.refit_axis(
            self._factors, self._rank, axis, span.start, *entries, ridge, self._scratch
        )

    def _estimate(self) -> Floats:
        """Every entry. Along an ordered axis, an unseen slice lies between its neighbours."""
        factors = self._factors.copy()
        for axis in self._ordered:
            seen = np.diff(self._orders[axis][1]) > 0
            for term in factors[self._spans[axis], : self._rank].T:
                term[~seen] = np.interp(np.flatnonzero(~seen), np.flatnonzero(seen), term[seen])
        del self._fitted, self._orders
        everything = _Entries(self._values, np.ones(self._values.shape, bool))
        return everything.predicted(factors, self._rank).reshape(self._values.shape)
