"""Filling at any size: standardise the series, fill overlapping tiles, and fade between them."""

import numpy as np

from fastktd.methods.lowrank.ensemble import Ensemble, Verdict
from fastktd.methods.lowrank.entrants import Roster
from fastktd.methods.lowrank.persistence import rejoined
from fastktd.methods.lowrank.standardising import Standardised
from fastktd.methods.lowrank.tiles import Tiling, each_tile
from fastktd.numerics.gap_kinds import wide_gaps
from fastktd.numerics.outliers import coded_entries, without
from fastktd.problem.axes import MOST_COLOURS
from fastktd.problem.problem import Problem
from fastktd.problem.series import unit_axes
from fastktd.runtime.arrays import Array, Bools, Box, Floats
from fastktd.runtime.progress import Report, part, silent

# In scaled units. Channels whose levels are further apart are different quantities.
_FURTHEST_LEVEL = 100


def _standardised(problem: Problem) -> tuple[Standardised, list[int]]:
    """The problem with its series on one scale, and its ordered axes."""
    problem = without(problem, coded_entries(problem))
    values, observed = problem.values, problem.observed
    series = [*problem.unordered, *unit_axes(values, observed, problem.unordered)]
    levels = np.median(problem.zero) - problem.zero
    # Many channels on one scale are bands or dates: an ordered axis like any other.
    if len(values) > MOST_COLOURS and not series and np.abs(levels).max() < _FURTHEST_LEVEL:
        table = Standardised.of(values, observed, [], levels)
    else:
        series = sorted({0, *series})
        table = Standardised.of(values, observed, series)
    return table, [axis for axis in range(values.ndim) if axis not in series]


def _arranged(table: Standardised, gaps: Bools, ordered: list[int]) -> list[Array]:
    """The values, what is observed and the gaps, in the shape that the models see."""
    shape = rejoined(table.values, table.observed, ordered)
    return [array.reshape(shape) for array in (table.values, table.observed, gaps)]


def trial(problem: Problem, roster: Roster) -> Verdict:
    """As `Ensemble.try_out`, for a problem no larger than a tile."""
    table, ordered = _standardised(problem)
    if not table.values.any():
        return Verdict({}, {})
    values, observed, gaps = _arranged(table, problem.gaps, ordered)
    return Ensemble(values, observed, gaps, ordered, roster).try_out(silent)


def fill(problem: Problem, roster: Roster, report: Report) -> Floats:
    table, ordered = _standardised(problem)
    values, observed, gaps = _arranged(table, problem.gaps, ordered)
    estimate, tiling = np.zeros_like(values), Tiling(values.shape, ordered)
    spread = None if problem.spread is None else problem.spread.reshape(values.shape, copy=False)

    def filled(box: Box, report: Report) -> Floats:
        if not (gaps[box].any() and values[box].any()):
            return values[box]
        ensemble = Ensemble(values[box], observed[box], gaps[box], ordered, roster)
        return ensemble.fill(report, None if spread is None else spread[box])

    # No tile sees across the widest gaps. Those are filled from combs, which each take every nth
    # entry of the whole array, and so learn from wherever a series was observed.
    wide = wide_gaps(~observed, tiling.sight) & gaps
    combs = [box for box in tiling.combs() if tiling.sight and wide[box].any()]
    middle = 0.5 if combs else 1
    for box, result in each_tile(filled, tiling.boxes(), estimate.size, part(report, 0, middle)):
        estimate[box] += result * tiling.fade(box)
    for box, result in each_tile(filled, combs, estimate.size, part(report, middle, 1)):
        np.copyto(estimate[box], result, where=wide[box])
    if problem.spread is not None:
        for _, _, scale in table.steps:
            problem.spread[...] *= np.abs(scale)
    return table.restore(estimate.reshape(table.values.shape))
