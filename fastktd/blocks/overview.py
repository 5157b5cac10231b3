"""A small picture of the whole array, to fill what lies beyond the sight of a block."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastktd.blocks.grid import Block, Region
from fastktd.blocks.source import Piece
from fastktd.numerics.interpolation import bridged, rough_fill
from fastktd.problem.axes import Layout, unseen_series
from fastktd.problem.problem import Problem, prepare
from fastktd.problem.scaling import Scaling, none_negative
from fastktd.problem.series import others
from fastktd.runtime.arrays import Array, Bools, Floats, Shape
from fastktd.runtime.threads import budget

# Every worker holds a copy.
_MOST_CELLS = 1 << 20
# A longer unordered axis holds samples and not series, and its slices share cells.
_MOST_SERIES = 1 << 16


class Tally(NamedTuple):
    """What one block adds to the cells that it touches."""

    cells: Region
    totals: Array  # of values, of observed entries and of gaps
    nonnegative: bool


def cell_shape(layout: Layout) -> Shape:
    """The entries that a cell averages, channels first."""
    apart = {
        0,
        *(layout.inner_axis(a) for a in layout.unordered_axes if layout.shape[a] <= _MOST_SERIES),
    }
    lengths, side = layout.in_order(layout.shape, 1), 1
    while True:
        cell = tuple(1 if axis in apart else side for axis in range(len(lengths)))
        count = math.prod(-(-n // c) for n, c in zip(lengths, cell, strict=True))
        if count <= _MOST_CELLS or side >= max(lengths):
            return cell
        side += side // 8 + 1


def tally(piece: Piece, block: Block, layout: Layout, scaling: Scaling) -> Tally:
    problem = prepare(**piece, scaling=scaling.within(layout.inner_region(block.core)))
    spans = layout.in_order(block.core, None)[1:]
    sides = cell_shape(layout)[1:]
    totals: list[Array] = [problem.values, problem.observed, problem.gaps]
    for axis, (span, side) in enumerate(zip(spans, sides, strict=True), 1):
        starts = np.arange(-(span.start % side), span.stop - span.start, side).clip(0)
        totals = [np.add.reduceat(total, starts, axis, np.float32) for total in totals]
    cells = (slice(s.start // c, -(-s.stop // c)) for s, c in zip(spans, sides, strict=True))
    nonnegative = none_negative(problem.layout.planes(problem.data), problem.observed)
    return Tally((slice(None), *cells), np.stack(totals), nonnegative)


@dataclass(frozen=True)
class Overview:
    means: Floats  # of each cell, scaled and without gaps
    layout: Layout
    nonnegative: bool
    gap_share: float
    unseen: Bools  # the series with nothing observed

    @classmethod
    def of(cls, tallies: Iterable[Tally], layout: Layout) -> "Overview":
        parts = sorted(tallies, key=lambda part: [span.start for span in part.cells[1:]])
        channels, cell = parts[0].totals.shape[1], cell_shape(layout)
        lengths = layout.in_order(layout.shape, 1)
        totals = np.zeros(
            (3, channels, *(-(-n // c) for n, c in zip(lengths[1:], cell[1:], strict=True)))
        )
        for part in parts:
            totals[:, *part.cells] += part.totals
        sums, observed, gaps = totals
        unseen = unseen_series(layout, observed > 0, gaps > 0, stacklevel=2)
        unordered = set(map(layout.inner_axis, layout.unordered_axes))
        axes = [axis for axis in range(1, sums.ndim) if axis not in unordered]
        means, seen = (sums / np.maximum(observed, 1)).astype(np.float32), observed > 0
        with budget(1):
            if len(axes) == 1:
                counts = np.maximum(seen.sum(axes[0], np.float32, keepdims=True), 1)
                levels = means.sum(axes[0], keepdims=True) / counts
                means = bridged((means - levels) * seen, seen, axes[0], axes) + levels
            else:
                means = rough_fill(means, seen, axes)
        share = float(gaps.sum()) / (channels * math.prod(lengths[1:]))
        return cls(means, layout, all(part.nonnegative for part in parts), share, unseen)

    def unseen_in(self, problem: Problem, region: Region) -> Bools:
        """The series with nothing observed anywhere, in a block's `problem`."""
        spans = zip(self.layout.inner_region(region), self.unseen.shape, strict=True)
        unseen = self.unseen[tuple(span if n > 1 else slice(1) for span, n in spans)]
        for axis in problem.unordered:
            if cell_shape(self.layout)[axis] > 1:  # a sample lies within its block
                unseen = unseen | ~problem.observed.any(others(unseen, axis), keepdims=True)
        return unseen

    def enlarged(self, region: Region) -> Floats:
        """The means, interpolated linearly at the entries of `region`."""
        values, sides = self.means, cell_shape(self.layout)[1:]
        spans = self.layout.in_order(region, None)[1:]
        for axis, (span, side) in enumerate(zip(spans, sides, strict=True), 1):
            last = values.shape[axis] - 1
            places = ((np.arange(span.start, span.stop) + 0.5) / side - 0.5).clip(0, last)
            below = places.astype(np.intp)
            weight = np.float32(places - below).reshape(-1, *[1] * (values.ndim - axis - 1))
            low, high = values.take(below, axis), values.take(np.minimum(below + 1, last), axis)
            values = low + weight * (high - low)
        return values

    def seeded(self, problem: Problem, region: Region, margin: Shape) -> Problem:
        """A block's `problem`, with the depths of its holes taken from the overview as if observed.

        Those are the gaps with no data within half of `margin`. Two blocks agree on them round
        their seam, and the method is left holes that it can see across.
        """
        from scipy.ndimage import maximum_filter

        window = [reach // 2 * 2 + 1 for reach in self.layout.in_order(margin, 0)[1:]]
        if problem.unordered:
            deep = problem.gaps & _anchors(problem, window)
        else:
            deep = problem.gaps & ~maximum_filter(problem.observed.any(0), window)
        if not deep.any():
            return problem
        values = np.where(deep, self.enlarged(region), problem.values)
        observed, gaps = problem.observed | deep, problem.gaps & ~deep
        return replace(problem, values=values, observed=observed, gaps=gaps)


def _anchors(problem: Problem, window: list[int]) -> Bools:
    """Where a table's block takes the overview: the rest of an outage is left to the other series.

    That is a series that the block never sees, and the block's ends if they are far from its data.
    """
    from scipy.ndimage import maximum_filter

    shape, ordered = problem.values.shape, problem.ordered
    sizes = [window[axis - 1] if axis in ordered else 1 for axis in range(len(shape))]
    inner = tuple(slice(size // 16, n - size // 16) for size, n in zip(sizes, shape, strict=True))
    anchors = ~maximum_filter(problem.observed, sizes)
    anchors[inner] = False
    return anchors | (bool(ordered) & ~problem.observed.any(ordered, keepdims=True))
