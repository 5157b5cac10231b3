"""How wrong a fill is likely to be, found by hiding observed entries in gaps like the real ones."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from fastktd.numerics.tiling import window_shape
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats, Indices

# The share of the observed entries that one trial hides: more would make the fill harder than
# the real one. A single gap larger than that may take up to the second share.
_HIDDEN, _MOST_HIDDEN = 0.1, 0.5
# Errors are heavy-tailed, so trials go on until this many separate gaps have been tried.
_ENOUGH_GAPS, _MOST_TRIALS = 20_000, 6
# Larger data is tried in a few windows, which bounds the cost.
_LARGEST_WHOLE, _WINDOW_ENTRIES, _WINDOWS = 1 << 22, 1 << 19, 8
# A run of gaps is solid if independent losses would make it less often than this.
_CHANCE = 1e-4
# Fibres count as lost whole if partly lost ones are this much rarer than chance would have them.
_PARTLY_LOST = 0.1
_PLACES_TRIED = 8

Trial = tuple[Bools, Bools, int]  # hidden scattered entries, hidden solid ones, separate gaps


def error(problem: Problem, fill: Callable[[Problem], Floats]) -> float:
    """The RMSE to expect of `fill` over the gaps of `problem`, in the user's units."""
    if not problem.gaps.any():
        return 0.0
    random = np.random.default_rng(0)
    if problem.values.size <= _LARGEST_WHOLE:
        found = [_mean_square(problem, fill, _MOST_TRIALS, random)]
    else:
        found = [_mean_square(window, fill, 1, random) for window in _windows(problem, random)]
    squares = [square for square in found if square is not None]
    if not squares:
        raise ValueError("data has too few observed entries around its gaps to hide any")
    return math.sqrt(np.mean(squares)) * problem.scaling.scale


def _mean_square(
    problem: Problem, fill: Callable[[Problem], Floats], trials: int, random: np.random.Generator
) -> float | None:
    """The errors of scattered and of solid gaps, weighted as the real gaps are; in scaled units."""
    parts = 2 if np.iscomplexobj(problem.data) else 1  # real and imaginary parts go together
    observed, gaps = (mask[: len(mask) // parts] for mask in (problem.observed, problem.gaps))
    observed, gaps = _without_shared_axes(observed, gaps)
    solid, axes = _solid(observed, gaps)
    real = np.array([np.count_nonzero(gaps & ~solid), np.count_nonzero(solid)])
    means: tuple[list[float], list[float]] = ([], [])
    tried = 0
    for *kinds, separate in _trials(observed, solid, axes, real, trials, random):
        kinds = [np.concatenate([k] * parts) if len(k) > 1 else k for k in kinds]
        kinds = [kind & problem.observed for kind in kinds]
        squares = _squared_errors(problem, fill, kinds[0] | kinds[1])
        for kind, found in zip(kinds, means, strict=True):
            if kind.any():
                found.append(parts * squares.mean(where=kind))
        tried += separate
        if tried >= _ENOUGH_GAPS:
            break
    # The median, because one freak entry can rule a trial's mean.
    medians = [np.median(found) for found in means if found]
    weights = real[[bool(found) for found in means]]
    return float(np.average(medians, weights=weights)) if medians else None


def _squared_errors(problem: Problem, fill: Callable[[Problem], Floats], hidden: Bools) -> Doubles:
    estimate = fill(problem.hiding(hidden))
    if problem.scaling.nonnegative and not np.iscomplexobj(problem.data):
        estimate = np.maximum(estimate, -problem.origin / problem.scaling.scale, dtype=np.float32)
    return np.square(estimate - problem.values, dtype=np.float64)


def _share_lost(observed: Bools, gaps: Bools) -> float:
    lost = np.count_nonzero(gaps)
    return float(lost / (lost + np.count_nonzero(observed)))


def _without_shared_axes(observed: Bools, gaps: Bools) -> tuple[Bools, Bools]:
    """The masks with length 1 along each axis that is lost whole: a pixel's colours, a frame."""
    for axis, length in enumerate(gaps.shape):
        seen = np.asarray(observed.any(axis, keepdims=True))
        partly = np.count_nonzero(gaps & seen) / np.count_nonzero(gaps)
        if partly <= _PARTLY_LOST * (1 - _share_lost(observed, gaps) ** (length - 1)):
            observed, gaps = seen, gaps.any(axis, keepdims=True) & ~seen
    return observed, gaps


def _solid(observed: Bools, gaps: Bools) -> tuple[Bools, list[int]]:
    """The gaps in runs too long for chance, and the axes along which most of those run."""
    length = max(2, math.ceil(math.log(_CHANCE) / math.log(_share_lost(observed, gaps))))
    runs = {
        axis: ndimage.grey_opening(gaps, size=size, mode="constant")
        for axis, size in enumerate(1 + (length - 1) * np.eye(gaps.ndim, dtype=int))
        if length <= gaps.shape[axis]
    }
    solid = np.logical_or.reduce([np.zeros_like(gaps), *runs.values()])
    third = np.count_nonzero(solid) / 3
    return solid, [axis for axis, run in runs.items() if np.count_nonzero(run) > third]


def _trials(
    observed: Bools,
    solid: Bools,
    axes: list[int],
    real: Indices,
    trials: int,
    random: np.random.Generator,
) -> Iterator[Trial]:
    """What to hide in each trial, given the `real` numbers of scattered and solid gaps."""
    candidates = random.permutation(np.flatnonzero(observed))
    if candidates.size < 2:
        return
    scattered_count, solid_count = np.ceil(_HIDDEN * candidates.size * real / real.sum())
    # Few real gaps seldom touch, so many hidden ones should not either.
    count = int(min(scattered_count, max(real[0], math.ceil(scattered_count / 10))))
    neighbours = np.zeros((3,) * solid.ndim, bool)
    for axis in axes:
        neighbours[(1,) * axis + (slice(None),) + (1,) * (solid.ndim - axis - 1)] = True
    labels, pieces = ndimage.label(solid, neighbours)
    for trial in range(trials):
        moved, separate = np.zeros_like(solid), 0
        if pieces:
            moved, separate = _moved(labels, pieces, solid_count, observed, random)
        scattered = np.zeros_like(solid)
        scattered.flat[candidates[trial * count : (trial + 1) * count]] = True
        scattered &= ~moved
        hidden = np.count_nonzero(scattered | moved)
        if 0 < hidden < candidates.size:
            yield scattered, moved, count + separate


def _moved(
    labels: Array, pieces: int, wanted: float, observed: Bools, random: np.random.Generator
) -> tuple[Bools, int]:
    """Whole solid gaps, moved onto about `wanted` observed entries, and how many gaps they are."""
    moves = random.integers(labels.shape, size=(_PLACES_TRIED, labels.ndim))
    axes = tuple(range(labels.ndim))
    # The move that lands most on observed entries keeps the shapes best.
    landed = max((np.roll(labels, move, axes) * observed for move in moves), key=np.count_nonzero)
    sizes = np.bincount(landed.ravel(), minlength=pieces + 1)
    order = 1 + random.permutation(np.flatnonzero(sizes[1:]))
    chosen = order[: 1 + np.searchsorted(sizes[order].cumsum(), wanted)]
    hidden = np.isin(landed, chosen)
    hidden.flat[np.flatnonzero(hidden)[int(_MOST_HIDDEN * np.count_nonzero(observed)) :]] = False
    return hidden, chosen.size


def _random_gaps(gaps: Bools, count: int, random: np.random.Generator) -> Iterator[Indices]:
    """The coordinates of gaps drawn evenly, without ever listing them all."""
    flat, starts = gaps.ravel(), range(0, gaps.size, _WINDOW_ENTRIES)
    lost = np.array([np.count_nonzero(flat[s : s + _WINDOW_ENTRIES]) for s in starts])
    for start in random.choice(starts, count, p=lost / lost.sum()):
        place = start + random.choice(np.flatnonzero(flat[start : start + _WINDOW_ENTRIES]))
        yield np.array(np.unravel_index(place, gaps.shape))


def _windows(problem: Problem, random: np.random.Generator) -> Iterator[Problem]:
    """Parts of `problem` around some of its gaps, passing over those that lie inside a hole."""
    shape, layout = problem.values.shape, problem.layout
    size, taken = np.array(window_shape(_WINDOW_ENTRIES, shape)), 0
    for centre in _random_gaps(problem.gaps, _WINDOWS * _PLACES_TRIED, random):
        corner = np.clip(centre - size // 2, 0, shape - size)
        box = (slice(None), *map(slice, corner[1:], (corner + size)[1:]))
        if taken < _WINDOWS and problem.observed[box].any():
            taken += 1
            data = layout.outward(layout.inward(problem.data)[box])
            levels = problem.scaling.levels
            levels = None if levels is None else np.broadcast_to(levels, shape)[box]
            yield replace(
                problem,
                scaling=replace(problem.scaling, levels=levels),
                values=problem.values[box].copy(),
                observed=problem.observed[box].copy(),
                gaps=problem.gaps[box].copy(),
                layout=replace(layout, shape=data.shape),
                data=data,
            )
