"""A small picture of the whole array, to fill what lies beyond the sight of a block."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastktd.blocks.grid import Block, Region
from fastktd.blocks.source import Piece
from fastktd.numerics.interpolation import rough_fill
from fastktd.problem.axes import Layout, warn_of_empty_slices
from fastktd.problem.problem import Problem, prepare
from fastktd.problem.scaling import Scaling, none_negative
from fastktd.runtime.arrays import Array, Floats, Shape
from fastktd.runtime.threads import budget

# Every worker holds a copy.
_MOST_CELLS = 1 << 20


class Tally(NamedTuple):
    """What one block adds to the cells that it touches."""

    cells: Region
    totals: Array  # of values, of observed entries and of gaps
    nonnegative: bool


def cell_shape(layout: Layout) -> Shape:
    """The entries that a cell averages, channels first."""
    apart = {0, *map(layout.inner_axis, layout.unordered_axes)}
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
        warn_of_empty_slices(layout, observed > 0, gaps > 0, stacklevel=2)
        unordered = set(map(layout.inner_axis, layout.unordered_axes))
        axes = [axis for axis in range(1, sums.ndim) if axis not in unordered]
        with budget(1):
            means = rough_fill(
                (sums / np.maximum(observed, 1)).astype(np.float32), observed > 0, axes
            )
        share = float(gaps.sum()) / (channels * math.prod(lengths[1:]))
        return cls(means, layout, all(part.nonnegative for part in parts), share)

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
        deep = problem.gaps & ~maximum_filter(problem.observed.any(0), window)
        if not deep.any():
            return problem
        values = np.where(deep, self.enlarged(region), problem.values)
        observed, gaps = problem.observed | deep, problem.gaps & ~deep
        return replace(problem, values=values, observed=observed, gaps=gaps)
