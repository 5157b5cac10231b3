"""Filling one tile: try models on hidden entries, and blend those that earn a weight."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastktd.methods.lowrank.entrants import Entrants, Makers, Model, Roster
from fastktd.methods.lowrank.stopping import Judge
from fastktd.methods.lowrank.tiles import TileLayout, in_threads
from fastktd.numerics.cross_validation import gap_size, hidden_entries
from fastktd.numerics.gap_kinds import gap_kinds
from fastktd.numerics.interpolation import bridged
from fastktd.numerics.stacking import Errors, blended
from fastktd.problem.series import others
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats
from fastktd.runtime.progress import Report, part

# With fewer hidden entries than this, the weights would be chance.
_FEWEST_HIDDEN = 4
# A model that has less weight than this in every series is not worth finishing.
_LEAST_WEIGHT = 0.05
# Models are spare if the squared error grows by under this share without them.
_AFFORDABLE = 0.03
# Series get weights of their own if they are this long.
_SHORTEST_SERIES = 64
# Each model that runs at once holds about 25 copies of the tile.
_MOST_THREADS = 4


class Verdict(NamedTuple):
    """How the models did on hidden entries, by name. Empty if there was too little to hide."""

    shares: dict[str, float]  # of the whole fill
    errors: dict[str, float]  # mean squares; "blend" has one too
    spare: Callable[[], frozenset[str]] = frozenset  # the models that the blend can do without


class _Scores:
    """The models' misses at the hidden entries, and the blends of any of them."""

    def __init__(self, kinds: Array, real: Array, series: Array, count: int, size: float) -> None:
        """The hidden entries' `kinds` and `series`, of `count`; and the `real` gaps' kinds."""
        self._errors = partial(Errors, kinds=kinds, series=series, gap_size=size)
        self._wanted = np.flatnonzero(np.bincount(np.concatenate([real, kinds])))
        self._kinds, self._series, self._count = kinds, series, count
        self._tables: dict[tuple[str, ...], Floats] = {}
        self.misses: dict[str, Doubles] = {}

    def names(self, without: Iterable[str] = ()) -> tuple[str, ...]:
        """Interpolation comes last."""
        return tuple(sorted((name for name in self.misses if name not in without), key=_is_line))

    def weights(self, names: tuple[str, ...], kinds: Array, series: Array) -> Floats:
        """A row for each model, and a column for each entry of these `kinds` and `series`."""
        if names not in self._tables:
            errors = self._errors(np.array([self.misses[name] for name in names]))
            table = errors.weights(self._wanted, self._count, plain=sum(map(_is_line, names)))
            self._tables[names] = table.T.astype(np.float32, order="C").reshape(len(names), -1)
        cells = np.searchsorted(self._wanted, kinds) * self._count + series
        return self._tables[names].take(cells, axis=1)

    def blend(self, without: Iterable[str] = ()) -> Doubles:
        """The misses of the blend."""
        if not (names := self.names(without)):
            return np.full(self._kinds.size, np.inf)
        weights = self.weights(names, self._kinds, self._series)
        return (np.array([self.misses[name] for name in names]) * weights).sum(0)

    def errors(self) -> dict[str, float]:
        return {name: float(np.mean(misses**2)) for name, misses in self.misses.items()}

    def needs(self, *names: str) -> bool:
        """Whether the typical series is worse off without these models."""
        less, full = (
            np.bincount(self._series, self.blend(without) ** 2)[self._series] + 1e-30
            for without in (names, ())
        )
        return bool(np.log(less / full).mean() > _AFFORDABLE)

    def spare(self) -> frozenset[str]:
        """Backward elimination. The first model, and interpolation, stay for other tiles' sake."""
        spare: list[str] = []
        for name in reversed(self.names()[1:]):
            if not (_is_line(name) or self.needs(*spare, name)):
                spare.append(name)
        return frozenset(spare)


def _is_line(name: str) -> bool:
    return name.startswith("interpolation")


class Ensemble:
    """The models of a standardised tile."""

    def __init__(
        self, values: Floats, observed: Bools, gaps: Bools, ordered: Sequence[int], roster: Roster
    ) -> None:
        self._layout = layout = TileLayout(values.shape, ordered)
        self._values, self._observed, self._gaps = map(layout.inward, (values, observed, gaps))
        self._ordered, self._roster = layout.ordered, roster
        fillable, ndim = self._gaps, self._gaps.ndim
        unordered = [axis for axis in range(ndim) if axis not in layout.ordered]
        for axis in unordered:  # no model fills a series that was never seen
            fillable = fillable & self._observed.any(others(fillable, axis), keepdims=True)
        self._hidden = hidden_entries(self._observed, fillable, roster.seed)
        self._series = np.zeros((1,) * ndim, np.intp)
        if unordered and fillable.size >= _SHORTEST_SERIES * fillable.shape[unordered[0]]:
            self._series = np.indices(fillable.shape, sparse=True)[unordered[0]]
        self._models: dict[str, Model] = {}

    def _series_at(self, entries: Bools) -> Array:
        return np.broadcast_to(self._series, entries.shape)[entries]

    def _race(self, real: Array, report: Report) -> _Scores:
        hidden, tile = self._hidden, (self._values, self._observed, self._gaps)
        judge = Judge(np.flatnonzero(hidden), self._values[hidden], gap_size(hidden))
        entrants = Entrants(self._layout, tile, judge, self._roster)
        kinds = gap_kinds(self._observed & ~hidden, self._ordered)[hidden]
        scores = _Scores(kinds, real, self._series_at(hidden), self._series.size, judge.gap_size)

        def tried(make: Callable[[], Model]) -> tuple[Model, Doubles]:
            model = make()
            return model, judge.misses(model.try_out(judge)).astype(np.float64)

        def enter(makers: Makers, report: Report) -> None:
            for name, pair in zip(makers, _each(tried, [*makers.values()], report), strict=True):
                self._models[name], scores.misses[name] = pair

        enter(entrants.first(), part(report, 0, 0.6))
        enter(entrants.kin(scores.errors(), scores.needs), part(report, 0.6, 1))
        return scores

    def try_out(self, report: Report) -> Verdict:
        """Weigh the models, and keep those that are worth finishing."""
        hidden = np.count_nonzero(self._hidden)
        if not _FEWEST_HIDDEN <= hidden < np.count_nonzero(self._observed):
            return Verdict({}, {})
        real = gap_kinds(self._observed, self._ordered)[self._gaps]
        scores, series = self._race(real, report), self._series_at(self._gaps)
        names = scores.names()
        weights = scores.weights(names, real, series)
        sums = np.array([np.bincount(series, row) for row in weights])
        used = (sums > _LEAST_WEIGHT * sums.sum(0)).any(1) | (weights > 0.5).any(1)
        self._models = {n: self._models[n] for n, kept in zip(names, used, strict=True) if kept}
        self._weights = weights[used] + np.float32(1e-12)
        self._weights /= self._weights.sum(0)
        self._misses = np.array([scores.misses[name] for name in self._models], np.float32)
        shares = dict(zip(names, (sums.sum(1) / real.size).tolist(), strict=True))
        errors = scores.errors() | {"blend": float(np.mean(scores.blend() ** 2))}
        return Verdict(shares, errors, scores.spare)

    def fill(self, report: Report, spread: Floats | None = None) -> Floats:
        """The blend. `spread` is given the models' weighted distance from it."""
        self.try_out(part(report, 0, 0.6))
        values, observed, gaps = self._values, self._observed, self._gaps
        if not self._models:
            lines = [bridged(values, observed, axis, self._ordered) for axis in self._ordered]
            return self._layout.outward(np.mean(lines, axis=0) if lines else values)
        models, last = list(self._models.values()), part(report, 0.6, 1)
        fills = np.array(_each(lambda model: model.finish(values, observed)[gaps], models, last))
        # A trend may go on, but a model fitted to a few entries must not run away.
        low, high, estimate = values.min(), values.max(), values.copy()
        np.clip(fills, 2 * low - high, 2 * high - low, out=fills)
        estimate[gaps] = blended(fills, self._weights, self._misses)
        if spread is not None:
            distances = np.zeros_like(values)
            distances[gaps] = (self._weights * np.square(fills - estimate[gaps])).sum(0)
            np.maximum(spread, np.sqrt(self._layout.outward(distances)), out=spread)
        return self._layout.outward(estimate)


def _each[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], report: Report
) -> list[Result]:
    results = []
    for result in in_threads(work, items, _MOST_THREADS):
        results.append(result)
        report(len(results) / len(items))
    return results
