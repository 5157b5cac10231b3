"""What is known at each gap that tells of the size of its fill's error."""

from collections.abc import Iterator

import numpy as np

from fastktd.numerics.gap_kinds import depths_in, gap_kinds
from fastktd.numerics.interpolation import blur, double, guess, halve
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Floats

# A size counts as no less than this share of its series' mean roughness, so that its logarithm is
# bounded. Scaled data is about 1, and float32 cannot tell less than the second.
_LEAST_SHARE, _LEAST_SIZE = np.float32(0.03), np.float32(1e-7)
# The weight of the next coarser mean in a local mean, beside a weight of 1 for a full window.
_COARSER_WEIGHT = np.float32(0.05)
# A value counts up to this many standard deviations from its series' mean.
_FARTHEST = 3


def _mean(sums: Floats, weights: Floats, axes: tuple[int, ...] | int) -> Floats:
    total, weight = (a.sum(axes, keepdims=True) for a in np.broadcast_arrays(sums, weights))
    return total / np.maximum(weight, _LEAST_SIZE)


def _local_means(sums: Floats, weights: Floats, axes: tuple[int, ...], levels: int) -> list[Floats]:
    """Weighted means over widths of 1, 2, 4, … entries, each at its own resolution."""
    if not levels:
        return [np.broadcast_to(_mean(sums, weights, axes), sums.shape)]
    coarser = _local_means(halve(sums, axes), halve(weights, axes), axes, levels - 1)
    means = blur(sums, 1, axes) + double(_COARSER_WEIGHT * coarser[0], sums.shape, axes)
    means /= blur(weights, 1, axes) + _COARSER_WEIGHT
    return [means, *coarser]


def _differences(values: Floats, axis: int) -> tuple[Floats, Floats]:
    """The sizes of the central first and second differences; at the ends, of the step there is."""
    first, second = np.zeros_like(values), np.zeros_like(values)
    lines, slopes, bends = (np.moveaxis(array, axis, 0) for array in (values, first, second))
    steps = lines[1:] - lines[:-1]
    slopes[1:] = bends[1:] = steps
    slopes[:-1] += steps
    bends[:-1] -= steps
    return np.abs(first, out=first), np.abs(second, out=second)


def error_features(problem: Problem, estimate: Floats) -> Iterator[tuple[bool, Floats]]:
    """Whether each feature tells of the depth in a gap, and its values, which may broadcast.

    The number of features depends only on the kinds of the axes.
    """
    observed, axes, shape = problem.observed, problem.ordered, problem.values.shape
    if (observed == observed[:1]).all():
        observed = observed[:1]

    def size(array: Floats, halvings: int = 0) -> tuple[bool, Floats]:
        logs = array + least
        np.log(logs, out=logs)
        for level in range(halvings - 1, -1, -1):
            logs = double(logs, tuple(-(-length >> level) for length in shape), axes)
        return False, logs

    seen, filled = observed.astype(np.float32), np.where(problem.gaps, estimate, problem.values)
    series = axes or (1,)
    centred = filled - _mean(problem.values, seen, series)
    centred *= observed | problem.gaps
    squares = np.square(centred)
    spread = np.sqrt(_mean(squares * seen, seen, series)) + _LEAST_SIZE
    least = _LEAST_SHARE**2 * spread
    yield size(spread)
    for axis in range(len(shape)):
        yield size(np.sqrt(squares.mean(axis, keepdims=True)))
    del squares
    level = np.clip(centred / spread, -_FARTHEST, _FARTHEST, out=centred)
    yield from ((False, level), (False, np.abs(level)))
    rough, steep = np.abs(level) * (spread * (not axes)), np.zeros_like(filled)
    del centred, level
    for axis in axes:
        first, second = _differences(filled, axis)
        steep += first
        rough += second
        del first
        if len(axes) > 2:  # time and space tell of the error differently
            yield size(blur(halve(second, axes), 0.5, axes), 1)
        del second
    yield size(blur(steep, 0.8, axes))
    del steep
    rough *= seen
    least = _LEAST_SHARE * _mean(rough, seen, series) + _LEAST_SIZE
    for axis in range(len(shape)):
        yield size(_mean(rough, seen, axis))
        yield True, np.log(seen.mean(axis, keepdims=True) + _COARSER_WEIGHT)
    shares = [np.log(blur(seen, width, axes) + np.float32(0.01)) for width in (0.7, 2.5)]
    yield from ((True, share) for share in shares)
    shallowness = 4 * np.exp(shares[0]) - 2  # from −2 deep in a gap, to 1 at a lone one

    def by_depth(array: Floats, halvings: int = 0) -> Iterator[tuple[bool, Floats]]:
        """What rules the error changes with depth: roughness at a gap's edge, but not within."""
        yield (feature := size(array, halvings))
        yield False, (feature[1] - np.log(spread)) * shallowness

    means = _local_means(halve(rough, axes), halve(seen, axes), axes, 5)
    del rough, shares
    for halvings in (1, 3):
        yield from by_depth(means[halvings - 1], halvings)
    # How far the method has moved from plain interpolation, nearby.
    filled -= guess(problem.values, problem.observed, axes)
    change, gaps = np.abs(filled, out=filled) * problem.gaps, problem.gaps.astype(np.float32)
    assert problem.spread is not None
    yield size(_mean(problem.spread, gaps, series))
    change, gaps = (halve(halve(array, axes), axes) for array in (change, gaps))
    yield from by_depth(_local_means(change, gaps, axes, 1)[0], 2)
    yield from by_depth(problem.spread)
    for depth in depths_in(gap_kinds(observed, axes), len(shape)):
        yield True, depth.astype(np.float32)
