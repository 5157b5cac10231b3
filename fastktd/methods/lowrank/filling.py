"""Filling: standardise, try every model on hidden entries, and blend those that earn a weight."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fastktd.methods.lowrank.gaussian import PRIORS, Gaussian
from fastktd.methods.lowrank.linear import Linear, interpolated
from fastktd.methods.lowrank.polyadic import Polyadic
from fastktd.methods.lowrank.standardising import Standardised
from fastktd.methods.lowrank.tiles import Frame, Tile, each_tile, in_threads, tiles
from fastktd.numerics.cross_validation import hidden_entries
from fastktd.numerics.interpolation import rough_fill
from fastktd.numerics.stacking import better_on_a_line, blends, neighbour_kinds
from fastktd.problem.problem import Problem
from fastktd.problem.series import others, series_axes
from fastktd.runtime.arrays import Bools, Floats
from fastktd.runtime.progress import Report, part

# With fewer hidden entries, or runs of hidden slices, than this, the weights would be chance.
_FEWEST_HIDDEN, _FEWEST_HIDDEN_RUNS = 4, 5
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
    unordered = series_axes(problem.values, problem.observed, problem.unordered)
    ordered = [axis for axis in range(problem.values.ndim) if axis not in unordered]
    table = Standardised.of(problem.values, problem.observed, unordered)
    estimate = table.values.copy()

    def work(tile: Tile, report: Report) -> None:
        arrays = [array[tile.whole] for array in (table.values, table.observed, problem.gaps)]
        frame = Frame(arrays[0].shape, ordered)
        values, observed, gaps = map(frame.inward, arrays)
        filled = _fill_tile(values, observed, gaps, frame.ordered, effort, report)
        estimate[tile.core] = frame.outward(filled)[tile.inner]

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
    """The slowest first, so that threads finish together; one interpolation an axis comes last."""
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
    for axis in set(range(values.ndim)) - set(ordered):  # no model fills an unseen series
        gaps = gaps & observed.any(others(gaps, axis), keepdims=True)
    hidden = hidden_entries(observed, gaps)
    if np.count_nonzero(hidden) < _FEWEST_HIDDEN or np.array_equal(hidden, observed):
        lines = [Linear(values, observed, axis, ordered).try_out() for axis in ordered]
        return np.mean(lines, axis=0) if lines else values
    seen = observed & ~hidden
    models = _models(values, seen, hidden, ordered, effort)
    tried = _estimates(lambda model: model.try_out()[hidden], models, part(report, 0, 0.6))
    misses = np.array(tried, np.float64) - values[hidden]
    tried_kinds = neighbour_kinds(seen)[hidden]
    weights = blends(misses, tried_kinds, 2**values.ndim, lines=len(ordered))
    kinds = neighbour_kinds(observed)
    used = np.flatnonzero(weights[np.unique(kinds[gaps])].any(0))
    models = [models[index] for index in used]
    finished = _estimates(lambda m: m.finish(values, observed), models, part(report, 0.6, 1))
    estimate = np.zeros_like(values)
    for index, result in zip(used, finished, strict=True):
        estimate += weights[:, index].astype(np.float32)[kinds] * result
    if ordered:  # the roughest series rule the weights, and would spoil a smooth one
        line = min(range(-len(ordered), 0), key=lambda index: misses[index] @ misses[index])
        blended = (weights[tried_kinds].T * misses).sum(0)
        if (apart := better_on_a_line(blended, misses[line], hidden, ordered)).any():
            np.copyto(estimate, interpolated(values, observed, ordered[line], ordered), where=apart)
    if np.mean(misses**2, axis=1).min() > _TRUSTED_ERROR:
        np.clip(estimate, values.min(), values.max(), out=estimate)
    return _bridged(np.where(observed, values, estimate), observed, seen, ordered)


def _bridged(estimate: Floats, observed: Bools, seen: Bools, ordered: tuple[int, ...]) -> Floats:
    """Empty slices put on the line between their neighbours, unless many like them were tried."""
    for axis in ordered:
        known, shown = (mask.any(others(mask, axis), keepdims=True) for mask in (observed, seen))
        edges = np.diff((known & ~shown).ravel(), prepend=False, append=False)
        if not known.all() and np.count_nonzero(edges) // 2 < _FEWEST_HIDDEN_RUNS:
            estimate = interpolated(estimate, np.broadcast_to(known, estimate.shape), axis, ordered)
    return estimate
