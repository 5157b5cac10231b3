"""Shifted KTD: one decomposition for each shift, each started from those before it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastktd.methods.ktd.group import Group
from fastktd.methods.ktd.padding import Padding
from fastktd.methods.ktd.start import Basis, sample_tiles, typical_step
from fastktd.methods.ktd.updates import Penalties, Updater, sweep
from fastktd.numerics.interpolation import guess
from fastktd.numerics.outliers import without_wild
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Floats, Shape
from fastktd.runtime.progress import Report

# Nonnegative terms can show only as much contrast as they have brightness, so each group is
# lifted by this much, in units of the data's spread. More changes nothing.
_LIFT = 4.0
# The start drops coefficients under about this many typical steps between observed entries,
# which are mostly the rough fill's own errors. The bar falls to a share of that as those fade.
_THRESHOLD, _LAST_THRESHOLD = 2.0, 0.25
# The running estimate overshoots each decomposition, which brings it on in fewer shifts.
_RELAXATION = 1.3
# The singular vectors change slowly, so this many shifts share them.
_SHIFTS_PER_BASIS = 8


@dataclass(frozen=True)
class Schedule:
    """Every choice, in a problem's own axis order and with the largest patterns first."""

    sizes: tuple[Shape, ...]
    counts: tuple[int, ...]
    penalties: Penalties
    warmup: int
    shifts: int
    sweeps: int


@dataclass(frozen=True)
class Decomposition:
    """One shift's groups, their sum (until the next is made), and the cost as it fell."""

    groups: list[Group]
    values: Floats
    costs: list[float]


def spanned_axes(problem: Problem) -> list[int]:
    """The axes along which neighbours are alike; failing any, all but the channels'."""
    axes = [axis for axis, length in enumerate(problem.values.shape) if axis and length > 1]
    return [axis for axis in axes if axis not in problem.unordered] or axes


def observed_share(problem: Problem) -> float:
    seen = int(np.count_nonzero(problem.observed)) or 1
    return float(seen / (seen + np.count_nonzero(problem.gaps)))


def shift_sequence(periods: Shape, count: int) -> list[Shape]:
    """Shifts that end at zero, each as far as can be from its nearest successors."""
    candidates = np.random.default_rng(0).integers(periods, size=(256, len(periods)))
    shifts, crowding = [np.zeros_like(periods)], np.zeros(len(candidates))
    while len(shifts) < count:
        # Tiles that share an edge along any axis, at full or half size, make the same errors.
        phase = 2 * np.pi * (candidates - shifts[-1]) / periods
        alike = ((1 + np.cos(phase)) / 2) ** 8 + ((1 + np.cos(2 * phase)) / 2) ** 4 / 2
        crowding = 0.85 * crowding + alike.sum(1) + alike.prod(1)
        shifts.append(candidates[crowding.argmin()])
    return [tuple(shift.tolist()) for shift in reversed(shifts)]


def _first_threshold(problem: Problem, padding: Padding, estimate: Floats, size: Shape) -> float:
    share = observed_share(problem)
    spacing = share ** (-1 / max(len(spanned_axes(problem)), 1))
    step = typical_step(sample_tiles(padding, estimate, size), size)
    return _THRESHOLD * step * spacing * (1 - share) ** 0.25  # none where nothing is missing


def _fit(
    groups: list[Group], residual: Floats, observed: Bools, penalties: Penalties, sweeps: int
) -> list[float]:
    updaters = [Updater(group, observed, penalties) for group in groups]
    return [sweep(updaters, residual) for _ in range(sweeps)]


def decompositions(problem: Problem, schedule: Schedule, report: Report) -> Iterator[Decomposition]:
    """The decomposition at each of the schedule's shifts; those of its warm-up are not yielded."""
    problem = without_wild(problem)
    padding = Padding.around(problem.values.shape, schedule.sizes)
    observed = padding.pad(problem.observed)
    estimate = problem.values
    lifts = [_LIFT - float(estimate.min())] + [_LIFT] * (len(schedule.sizes) - 1)
    estimate = padding.pad(guess(estimate, problem.observed, spanned_axes(problem)))
    pull = padding.pad(~problem.observed * np.float32(_RELAXATION))
    threshold = _first_threshold(problem, padding, estimate, schedule.sizes[0])
    work = np.empty_like(estimate)
    shifts = shift_sequence(
        tuple(m + 1 for m in padding.margins), schedule.warmup + schedule.shifts
    )
    for index, shift in enumerate(shifts):
        if index % _SHIFTS_PER_BASIS == 0:
            bases = [
                Basis.of(sample_tiles(padding, estimate, size), size, count)
                for size, count in zip(schedule.sizes, schedule.counts, strict=True)
            ]
        bar = threshold * _LAST_THRESHOLD ** ((index + 1) / len(shifts))
        # The estimate holds the observed entries, so what the starts leave is the residual.
        np.copyto(work, estimate)
        groups = [
            b.start(padding, work, shift, bar, up) for b, up in zip(bases, lifts, strict=True)
        ]
        kept = index >= schedule.warmup
        sweeps = schedule.sweeps if kept else min(schedule.sweeps, 1)
        costs = _fit(groups, work, observed, schedule.penalties, sweeps)
        work.fill(0)
        for group in groups:
            group.add_to(work)
        if kept:
            yield Decomposition(groups, work[padding.inside], costs)
        work -= estimate
        work *= pull
        estimate += work
        report((index + 1) / len(shifts))
