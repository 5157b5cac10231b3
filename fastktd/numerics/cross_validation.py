"""Cross-validation: observed entries are hidden in gaps like the real ones, filled and compared."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastktd.numerics.gap_kinds import gap_kinds, similarity, wide_gaps
from fastktd.numerics.tiling import window_shape
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Box, Doubles, Floats, Indices

# Enough to rank models, and few enough that they learn nearly what they would from all entries.
# Up to the second times as many are hidden rather than cut gaps short.
_HIDDEN_SHARE, _SPARE = 0.08, 1.3
# Lone entries are hidden too: where long gaps abound, the short ones still need judging.
_LONE_SHARE = 0.02
_MOST_MOVES = 32
# A run is long if scattered gaps would make it with under this probability. Long runs are moved by
# themselves if they hold this share of the gaps, and are this many times the typical gap's size.
_UNLIKELY, _FEWEST_LONG, _LONGER = 1e-4, 0.02, 4
# Every cell is taken to have this share of the mean number of gaps, and of observed entries, more.
_EVEN = 0.1
# Gaps span an axis if they differ along it at no more than this share of the entries.
_STRAY = 1e-4
# Gaps are kept or dropped in cells of this many times their length, so that few are cut short.
_CELL_PER_GAP, _FEWEST_CELLS = 2, 48
# A mask's correlation is summed over lags until it falls below this.
_UNCORRELATED = 0.3
# Errors are heavy-tailed, so folds go on until about this many separate gaps have been tried.
_ENOUGH_GAPS, _MOST_FOLDS = 20_000, 8
# Larger data is tried in windows, which bounds the cost.
_LARGEST_WHOLE, _WINDOW_ENTRIES, _PLACES_TRIED = 1 << 22, 1 << 19, 8
# What a hidden entry counts for in the error of a kind of gap that is one step from its own.
_NEXT_KIND = 0.01


def gap_length(gaps: Bools, axis: int) -> float:
    """The mask's integral scale: 1 for gaps scattered along `axis`, L for runs of L."""
    lines, share = np.moveaxis(gaps, axis, 0), np.count_nonzero(gaps) / gaps.size
    length, lag, last, before = 0.0, 1, 0, 1.0
    while lag < len(lines) and before > _UNCORRELATED:
        change = np.count_nonzero(lines[lag:] != lines[:-lag]) / lines[lag:].size
        correlation = max(1 - change / (2 * share * (1 - share) or 1), 0)
        length += (before + correlation) * (lag - last)
        lag, last, before = 2 * lag, lag, correlation
    return min(max(length, 1), len(lines))


def gap_size(gaps: Bools) -> float:
    """About how many entries a gap has."""
    return math.prod(gap_length(gaps, axis) for axis in range(gaps.ndim))


def hidden_entries(observed: Bools, gaps: Bools, seed: int = 0) -> Bools:
    """About a tenth of the `observed` entries, under pieces of `gaps` moved to other places."""
    random, layers = np.random.default_rng(seed), _layers(gaps)
    wanted = _HIDDEN_SHARE * np.count_nonzero(observed) / len(layers)
    # What is only ever lost whole, like a pixel's colours, is hidden whole.
    sides = enumerate(gaps.shape)
    units = [1 if np.mean(gaps != gaps.take([0], a)) < _STRAY else n for a, n in sides]
    moved = np.any([_moved(layer, observed, wanted, units, random) for layer in layers], axis=0)
    return moved | (observed & (random.random(units) < _LONE_SHARE))


def _layers(gaps: Bools) -> list[Bools]:
    """`gaps`; or, where outages lie among many lone gaps that would mask their length, the two."""
    count = np.count_nonzero(gaps)
    if not 0 < count < gaps.size:
        return [gaps]
    by_chance = math.ceil(math.log(_UNLIKELY) / math.log(count / gaps.size))
    long = np.zeros_like(gaps)
    for axis in range(gaps.ndim):
        long |= wide_gaps(gaps, {axis: by_chance})
    if np.count_nonzero(long) > _FEWEST_LONG * count and gap_size(long) > _LONGER * gap_size(gaps):
        return [long, gaps & ~long]
    return [gaps]


def _moved(
    gaps: Bools, observed: Bools, wanted: float, units: list[int], random: np.random.Generator
) -> Bools:
    """About `wanted` of the `observed` entries, under pieces of `gaps`."""
    moved = np.zeros_like(gaps)
    for _ in range(_MOST_MOVES):
        moved |= np.roll(gaps, random.integers(gaps.shape), range(gaps.ndim)) & observed
        if np.count_nonzero(moved) >= wanted:
            break
    if np.count_nonzero(moved) > _SPARE * wanted:
        cells = _cells(gaps, units)
        # Cells take turns at random, but sooner where real gaps are many: persistent clouds may
        # lie over ground that is unlike the rest.
        lost, left, sizes = (
            np.bincount(cells[mask], minlength=cells.flat[-1] + 1)
            for mask in (gaps, observed, moved)
        )
        odds = (lost + _EVEN * lost.mean() + 1) / (left + _EVEN * left.mean() + 1)
        turns = np.argsort(random.exponential(size=odds.size) / odds)
        chosen = np.zeros(odds.size, bool)
        chosen[turns[: 1 + np.searchsorted(sizes[turns].cumsum(), wanted)]] = True
        moved &= chosen[cells]
    return moved


def _cells(gaps: Bools, units: list[int]) -> Indices:
    """The number of each entry's cell, in a grid that is coarse enough to cut few gaps short."""
    sides = [1 + _CELL_PER_GAP * (gap_length(gaps, axis) - 1) for axis in range(gaps.ndim)]
    counts = np.maximum(np.divide(units, sides), 1)
    while counts.prod() < _FEWEST_CELLS and (counts < units).any():
        counts = np.minimum(counts * 1.1, units)
    counts = counts.round().astype(int)
    places = (np.arange(n) * count // n for n, count in zip(gaps.shape, counts, strict=True))
    return np.asarray(np.ravel_multi_index(np.ix_(*places), counts))


@dataclass(frozen=True)
class Fold:
    """A window of a problem, and the entries that are hidden in it."""

    box: Box  # where the window lies in the problem
    window: Problem
    hidden: Bools

    @property
    def training(self) -> Problem:
        """The window with its hidden entries as gaps."""
        return self.window.hiding(self.hidden)


def windows(problem: Problem, entries: int, count: int) -> Iterator[Problem]:
    """Up to `count` parts of `problem` of about `entries`, with both gaps and data."""
    return (fold.window for fold in folds(problem, entries, count))


def folds(problem: Problem, entries: int, count: int) -> Iterator[Fold]:
    """Up to `count` folds of about `entries`, round gaps drawn at random. They repeat exactly."""
    shape, taken = problem.values.shape, 0
    size = np.array(window_shape(entries, shape))
    for seed, centre in enumerate(_random_gaps(problem.gaps, count * _PLACES_TRIED)):
        corner = np.clip(centre - size // 2, 0, shape - size)
        box = tuple(map(slice, corner.tolist(), (corner + size).tolist()))
        window = problem.window(box)
        hidden = hidden_entries(window.observed, window.gaps, seed)
        if 0 < np.count_nonzero(hidden) < np.count_nonzero(window.observed):
            yield Fold(box, window, hidden)
            if (taken := taken + 1) == count:
                return


def _random_gaps(gaps: Bools, count: int) -> Iterator[Indices]:
    """The coordinates of gaps drawn evenly, without ever listing them all."""
    random, run = np.random.default_rng(0), 1 << 16
    flat, starts = gaps.ravel(), range(0, gaps.size, run)
    lost = np.array([np.count_nonzero(flat[start : start + run]) for start in starts])
    for start in random.choice(starts, count, p=lost / lost.sum()) if lost.any() else ():
        place = start + random.choice(np.flatnonzero(flat[start : start + run]))
        yield np.array(np.unravel_index(place, gaps.shape))


class HeldOut(NamedTuple):
    """What a fill made of one fold. `np.nonzero(fold.hidden)` has the places of the `errors`."""

    fold: Fold
    estimate: Floats  # of the whole window
    errors: Doubles  # estimate − truth, scaled


def held_out(problem: Problem, fill: Callable[[Problem], Floats]) -> Iterator[HeldOut]:
    """The errors of `fill` on folds of `problem`, at a cost that is bounded at any size."""
    whole = problem.values.size <= _LARGEST_WHOLE
    tried = 0.0
    for fold in folds(problem, _LARGEST_WHOLE if whole else _WINDOW_ENTRIES, _MOST_FOLDS):
        estimate, hidden = fill(fold.training), fold.hidden
        yield HeldOut(fold, estimate, estimate[hidden] - fold.window.values[hidden].astype(float))
        tried += np.count_nonzero(hidden) / gap_size(hidden)
        if whole and tried >= _ENOUGH_GAPS:
            return


def error(problem: Problem, fill: Callable[[Problem], Floats]) -> float:
    """The RMSE to expect of `fill` over the gaps of `problem`, in the user's units.

    Hidden entries lie deeper or shallower in their gaps than the real ones do, so each kind of gap
    is scored apart, and weighted by its share of the real gaps.
    """
    if not problem.gaps.any():
        return 0.0
    real, tried, squares = [], [], []
    for fold, _, errors in held_out(problem, fill):
        window = fold.window
        real.append(gap_kinds(window.observed, problem.ordered)[window.gaps])
        tried.append(gap_kinds(window.observed & ~fold.hidden, problem.ordered)[fold.hidden])
        squares.append(errors**2)
    if not squares:
        raise ValueError("data has too few observed entries around its gaps to hide any")
    wanted, counts = np.unique(np.concatenate(real), return_counts=True)
    kinds, index = np.unique(np.concatenate(tried), return_inverse=True)
    weights = similarity(wanted, kinds, _NEXT_KIND)
    means = weights @ np.bincount(index, np.concatenate(squares)) / (weights @ np.bincount(index))
    parts = 2 if np.iscomplexobj(problem.data) else 1
    return math.sqrt(parts * np.average(means, weights=counts)) * problem.scaling.scale
