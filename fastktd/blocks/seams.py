"""Making two blocks of a table agree where an outage crosses the seam between them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastktd.blocks.grid import Block
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Box, Floats, Shape

# The rows on each side of a seam that are agreed on; several, so that the slopes agree too.
_ROWS = 3


def pinned(
    problem: Problem, posed: Problem, block: Block, margin: Shape, fill: Callable[[Problem], Floats]
) -> Problem:
    """`posed`, with the rows round each seam of such an outage filled, as if observed.

    Each block learns its own models, so their fills would jump there. Both hold the whole strip
    within `margin` of the seam, though, and so get the same `fill` from it.
    """
    if not problem.unordered or len(problem.ordered) != 1:
        return posed
    axis, layout = problem.ordered[0], problem.layout
    core, padded = (layout.inner_region(region)[axis] for region in block)
    reach, length = layout.in_order(margin, 0)[axis], padded.stop - padded.start

    def rows(start: int, stop: int) -> Box:
        spans = [slice(0, n) for n in problem.values.shape]
        spans[axis] = slice(max(start, 0), min(stop, length))
        return tuple(spans)

    for seam in (core.start - padded.start, core.stop - padded.start):
        near, strip = rows(seam - _ROWS, seam + _ROWS), rows(seam - reach, seam + reach)
        crossing = problem.gaps[near].all(axis, keepdims=True)
        for side in (rows(seam - reach, seam), rows(seam, seam + reach)):
            crossing = crossing & problem.observed[side].any(axis, keepdims=True)
        if crossing.any():
            values, agreed = np.zeros_like(posed.values), np.zeros_like(posed.gaps)
            values[strip], agreed[near] = fill(problem.window(strip)), crossing
            np.copyto(values, posed.values, where=~agreed)
            observed, gaps = posed.observed | agreed, posed.gaps & ~agreed
            posed = replace(posed, values=values, observed=observed, gaps=gaps)
    return posed
