"""A job settled once for a whole array, and its work on one block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fastktd.arrays import Array, Shape
from fastktd.blocks.grid import Block, parts_of, shape_of, within
from fastktd.blocks.overview import Overview, Tally, tally
from fastktd.blocks.source import Piece, Source, cut
from fastktd.casting import checked_dtype
from fastktd.containers import remasked
from fastktd.jobs import Filling, Job
from fastktd.kernels.threads import budget
from fastktd.layout import Layout
from fastktd.problem import prepare
from fastktd.progress import silent
from fastktd.scaling import Scaling


@dataclass(frozen=True)
class Plan:
    job: Job
    layout: Layout
    scaling: Scaling
    dtype: np.dtype
    margin: Shape  # in the user's order; the axis's length where it must not be cut
    divisible: bool  # whether the method can work in blocks at all

    @classmethod
    def of(cls, job: Job, source: Source, dtype: DTypeLike | None, threads: int | None) -> "Plan":
        """Decide the scale, the noise and the method's settings, from a sample."""
        layout, dtype = source.layout, checked_dtype(dtype, source.data.dtype)
        with budget(threads):
            sample = source.sample(with_gaps=isinstance(job, Filling))
            overlap = job.settle(sample)
        margin = tuple(
            length
            if overlap is None or axis == layout.channel_axis
            else min(int(overlap[layout.inner_axis(axis)]), length)
            for axis, length in enumerate(layout.shape)
        )
        scaling = replace(sample.scaling, levels=None)  # they are those of the sample's series
        return cls(job, layout, scaling, dtype, margin, overlap is not None)

    @property
    def tally(self) -> Callable[[Piece, Block], Tally] | None:
        """What makes a block's share of the overview, if the job needs one."""
        if not isinstance(self.job, Filling):
            return None
        return partial(tally, layout=self.layout, scaling=self.scaling)

    def result(
        self, piece: Piece, block: Block, overview: Overview | None = None, *, threads: int | None
    ) -> Array:
        """The result for the core of `block`, from the `piece` that holds its padded region."""
        with budget(threads):
            parts = parts_of(block, self.layout.shape, self.margin)
            if len(parts) == 1:
                return self._result(piece, block, overview).copy()
            result = np.empty_like(piece["data"], self.dtype, shape=shape_of(block.core))
            for part in parts:
                own = cut(piece, within(part.padded, block.padded))
                result[within(part.core, block.core)] = self._result(own, part, overview)
            return result

    def _result(self, piece: Piece, block: Block, overview: Overview | None) -> Array:
        nonnegative = overview is not None and overview.nonnegative
        shared = replace(self.scaling, nonnegative=nonnegative) if self.divisible else None
        problem = prepare(**piece, scaling=shared)
        posed = problem
        if overview and shape_of(block.padded) != self.layout.shape and problem.gaps.any():
            posed = overview.seeded(problem, block.padded, self.margin)
        estimate = self.job.estimate(posed, silent) if posed.observed.any() else posed.values
        if posed is not problem:  # a filler need not return the entries that it was given
            estimate = np.where(problem.gaps & posed.observed, posed.values, estimate)
        result = self.job.merged(problem, estimate, self.dtype)
        result = remasked(piece["data"], problem, result, self.job.replaced(problem))
        return result[within(block.core, block.padded)]
