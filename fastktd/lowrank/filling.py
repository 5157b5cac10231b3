"""Filling: standardise, try every model on hidden entries, and blend those that earn a weight."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastktd.arrays import Bools, Floats
from fastktd.lowrank.gaussian import PRIORS, Gaussian
from fastktd.lowrank.linear import Linear
from fastktd.lowrank.polyadic import Polyadic
from fastktd.lowrank.series import Standardised
from fastktd.lowrank.tiles import Tile, each_tile, in_threads, tiles
from fastktd.lowrank.trial import best_blend, hidden_entries
from fastktd.problem import Problem
from fastktd.progress import Report, part
from fastktd.rough import rough_fill

# With fewer hidden entries than this, the weights would be chance.
_FEWEST_HIDDEN = 4
# A model with less weight than this is not worth finishing.
_LEAST_WEIGHT = 0.03
# Fills may leave the observed range only if the hidden entries' squared error, in units of a
# series' variance, is below this.
_TRUSTED_ERROR = 1e-3


class Effort(NamedTuple):
    models: int
    rounds: int
    max_rank: int


class Model(Protocol):
    def try_out(self) -> Floats:
        """An estimate of the tile, made without its hidden entries."""

    def finish(self, values: Floats, observed: Bools) -> Floats:
        """A better one, from all that is observed."""


def fill(problem: Problem, effort: Effort, report: Report) -> Floats:
    unordered = (0, *problem.unordered)
    ordered = [axis for axis in range(problem.values.ndim) if axis not in unordered]
    table = Standardised.of(problem.values, problem.observed, unordered)
    estimate = table.values.copy()

    def work(tile: Tile, report: Report) -> None:
        values, observed, gaps = (
            np.ascontiguousarray(array[tile.whole])
            for array in (table.values, table.observed, problem.gaps)
        )
        kept = [axis for axis, n in enumerate(values.shape) if n > 1]
        smooth = tuple(new for new, axis in enumerate(kept) if axis in ordered)
        filled = _fill_tile(
            values.squeeze(), observed.squeeze(), gaps.squeeze(), smooth, effort, report
        )
        estimate[tile.core] = filled.reshape(values.shape)[tile.inner]

    needed = [
        tile
        for tile in tiles(estimate.shape, ordered)
        if problem.gaps[tile.core].any() and table.values[tile.whole].any()
    ]
    each_tile(work, needed, estimate.size, report)
    return table.restore(estimate)


def _models(
    values: Floats, seen: Bools, hidden: Bools, ordered: tuple[int, ...], effort: Effort
) -> list[Model]:
    """The slowest first, so that threads finish together."""
    start = rough_fill(values * seen, seen, ordered)
    priors = PRIORS[: effort.models]
    models: list[Model] = [Gaussian(start, seen, ordered, p, effort.rounds) for p in priors]
    if effort.max_rank and values.ndim > 1:
        models.append(Polyadic(values, seen, hidden, ordered, effort.max_rank))
    return models + [Linear(values, seen, axis, ordered) for axis in ordered]


def _estimates(
    work: Callable[[Model], Floats], models: Sequence[Model], report: Report
) -> list[Floats]:
    results = []
    for result in in_threads(work, models, most=len(PRIORS)):
        results.append(result)
        report(len(results) / len(models))
    return results


def _fill_tile(
    values: Floats,
    observed: Bools,
    gaps: Bools,
    ordered: tuple[int, ...],
    effort: Effort,
    report: Report,
) -> Floats:
    hidden = hidden_entries(observed, gaps)
    if np.count_nonzero(hidden) < _FEWEST_HIDDEN:
        lines = [Linear(values, observed, axis, ordered).try_out() for axis in ordered]
        return np.mean(lines, axis=0) if lines else values
    models = _models(values, observed & ~hidden, hidden, ordered, effort)
    tried = _estimates(lambda model: model.try_out()[hidden], models, part(report, 0, 0.6))
    misses = np.array(tried, np.float64) - values[hidden]
    products = misses @ misses.T / misses.shape[1]
    weights = best_blend(products)
    error = weights @ products @ weights
    used = np.flatnonzero(weights >= _LEAST_WEIGHT)
    models = [models[index] for index in used]
    finished = _estimates(
        lambda model: model.finish(values, observed), models, part(report, 0.6, 1)
    )
    estimate = np.average(finished, 0, weights[used].astype(np.float32))
    if error > _TRUSTED_ERROR:
        np.clip(estimate, values.min(), values.max(), out=estimate)
    return np.where(observed, values, estimate)
