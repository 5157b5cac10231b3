"""Filling one tile: try every model on hidden entries, and blend those that earn a weight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from fastktd.methods.lowrank.autoregression import DRIFTS, Autoregression, Unfolding
from fastktd.methods.lowrank.gaussian import PRIORS, Gaussian
from fastktd.methods.lowrank.persistence import persistent_axis, persistent_part
from fastktd.methods.lowrank.polyadic import Polyadic
from fastktd.methods.lowrank.stopping import Judge
from fastktd.methods.lowrank.tiles import TileLayout, in_threads
from fastktd.numerics.cross_validation import gap_size, hidden_entries
from fastktd.numerics.gap_kinds import gap_kinds
from fastktd.numerics.interpolation import bridged, rough_fill
from fastktd.numerics.stacking import Errors, blended
from fastktd.problem.series import others
from fastktd.runtime.arrays import Array, Bools, Floats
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

#: Another method, which fills channels-first values, given what is observed and what is a gap.
Guest = Callable[[Floats, Bools, Bools], Floats]


class Roster(NamedTuple):
    """The models that enter, and how hard they work."""

    models: int
    rounds: int
    max_rank: int
    guest: Guest | None = None
    dropped: frozenset[str] = frozenset()


class Verdict(NamedTuple):
    """How the models did on hidden entries, by name. Empty if there was too little to hide."""

    shares: dict[str, float]  # of the whole fill
    errors: dict[str, float]  # mean squares; "blend" has one too
    spare: Callable[[], frozenset[str]] = frozenset  # the models that the blend can do without


class Model(Protocol):
    def try_out(self, judge: Judge) -> Floats:
        """An estimate of the tile, made without its hidden entries."""

    def finish(self, values: Floats, observed: Bools) -> Floats:
        """A better one, from all that is observed."""


@dataclass(frozen=True)
class _Direct:
    """A model that keeps nothing from one fill to the next."""

    finish: Callable[[Floats, Bools], Floats]
    values: Floats
    seen: Bools

    def try_out(self, judge: Judge) -> Floats:
        return self.finish(self.values, self.seen)


class Ensemble:
    """The models of a standardised tile. Interpolation along each ordered axis comes last."""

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
        self._hidden = hidden_entries(self._observed, fillable)
        self._series = np.zeros((1,) * ndim, np.intp)
        if unordered and fillable.size >= _SHORTEST_SERIES * fillable.shape[unordered[0]]:
            self._series = np.indices(fillable.shape, sparse=True)[unordered[0]]
        self._lasting = persistent_axis(self._values, self._observed)
        self._models: dict[str, Model] = {}

    def _entrants(self, seen: Bools) -> dict[str, Model]:
        roster, ordered, values = self._roster, self._ordered, self._values * seen
        start = rough_fill(values, seen, ordered)
        lasting = self._by_persistence(values, seen) if values.ndim > 1 else start
        makers: dict[str, Callable[[], Model]] = {}
        for prior in PRIORS[: roster.models]:
            first = lasting if prior.persistent else start
            makers[f"Gaussian {prior}"] = partial(
                Gaussian, first, seen, ordered, prior, roster.rounds
            )
        if values.ndim > 1:
            makers["persistence"] = partial(_Direct, self._by_persistence, values, seen)
        if roster.max_rank and values.ndim > 1:
            makers["CP"] = partial(
                Polyadic, self._values, seen, self._hidden, ordered, roster.max_rank
            )
        if unfolding := Unfolding.of(seen, self._layout.ordered_as_given):
            for drift in DRIFTS[: 2 * roster.models - 1]:
                makers[f"autoregression {drift}"] = partial(
                    Autoregression, start, seen, unfolding, drift, roster.rounds * 2 // 3
                )
        if roster.guest:
            makers["guest"] = partial(_Direct, self._by_guest, values, seen)
        if roster.guest and len(ordered) > 2 and roster.models > 1:
            makers["guest on anomalies"] = partial(_Direct, self._by_anomalies, values, seen)
        models = {name: make() for name, make in makers.items() if name not in roster.dropped}
        for axis in ordered:
            line = partial(bridged, axis=axis, ordered=ordered)
            models[f"interpolation {axis}"] = _Direct(line, values, seen)
        return models

    def _by_persistence(self, values: Floats, observed: Bools) -> Floats:
        base = persistent_part(values, observed, self._lasting, self._ordered)
        rest = [other for other in self._ordered if other != self._lasting]
        return base + rough_fill((values - base) * observed, observed, rest)

    def _by_guest(self, values: Floats, observed: Bools) -> Floats:
        assert self._roster.guest
        gaps = (self._gaps | self._observed) & ~observed
        arrays = map(self._layout.outward, (values, observed, gaps))
        return self._layout.inward(self._roster.guest(*arrays))

    def _by_anomalies(self, values: Floats, observed: Bools) -> Floats:
        base = persistent_part(values, observed, self._lasting, self._ordered)
        return base + self._by_guest((values - base) * observed, observed)

    def _series_at(self, entries: Bools) -> Array:
        return np.broadcast_to(self._series, entries.shape)[entries]

    def try_out(self, report: Report) -> Verdict:
        """Weigh the models, and keep those that are worth finishing."""
        hidden, seen = self._hidden, self._observed & ~self._hidden
        if np.count_nonzero(hidden) < _FEWEST_HIDDEN or not seen.any():
            return Verdict({}, {})
        models = self._entrants(seen)
        judge = Judge(np.flatnonzero(hidden), self._values[hidden], gap_size(hidden))
        tried = _each(lambda model: judge.misses(model.try_out(judge)), [*models.values()], report)
        misses = np.array(tried, np.float64)
        kinds, series = gap_kinds(seen, self._ordered)[hidden], self._series_at(hidden)
        real = gap_kinds(self._observed, self._ordered)[self._gaps]
        wanted = np.flatnonzero(np.bincount(np.concatenate([real, kinds])))
        errors = Errors(misses, kinds, series, judge.gap_size)
        weigh = partial(Errors.weights, series=self._series.size, plain=len(self._ordered))
        table = weigh(errors, wanted)

        def blend_error(chosen: Bools) -> float:
            own = table if chosen.all() else weigh(replace(errors, misses=misses[chosen]), wanted)
            blend = (own[series, np.searchsorted(wanted, kinds)].T * misses[chosen]).sum(0)
            return float(np.mean(blend**2))

        # A row for each model and a column for each real gap.
        weights = table.T.astype(np.float32)[
            :, np.searchsorted(wanted, real), self._series_at(self._gaps)
        ]
        sums = np.array([np.bincount(self._series_at(self._gaps), row) for row in weights])
        used = (sums > _LEAST_WEIGHT * sums.sum(0)).any(1) | (weights > 0.5).any(1)
        self._models = {name: models[name] for name, kept in zip(models, used, strict=True) if kept}
        self._weights = weights[used] + np.float32(1e-12)
        self._weights /= self._weights.sum(0)
        self._misses = misses[used].astype(np.float32)
        squares = dict(zip(models, np.square(misses).mean(1).tolist(), strict=True))
        return Verdict(
            dict(zip(models, (sums.sum(1) / real.size).tolist(), strict=True)),
            squares | {"blend": blend_error(np.ones(len(models), bool))},
            partial(_spare, list(models), len(self._ordered), blend_error),
        )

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


def _spare(names: list[str], plain: int, error: Callable[[Bools], float]) -> frozenset[str]:
    """Backward elimination. The first model and the last `plain` ones are cheap, and stay."""
    kept = np.ones(len(names), bool)
    allowed = (1 + _AFFORDABLE) * error(kept)
    for index in range(len(names) - plain - 1, 0, -1):
        kept[index] = False
        kept[index] = error(kept) > allowed
    return frozenset(name for name, stays in zip(names, kept, strict=True) if not stays)


def _each(work: Callable[[Model], Floats], models: Sequence[Model], report: Report) -> list[Floats]:
    results = []
    for result in in_threads(work, models, _MOST_THREADS):
        results.append(result)
        report(len(results) / len(models))
    return results
