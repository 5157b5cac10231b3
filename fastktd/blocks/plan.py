"""A task settled once for a whole array, and its work on one block."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fastktd.blocks.grid import Block, parts_of, shape_of, within
from fastktd.blocks.overview import Overview, Tally, tally
from fastktd.blocks.seams import pinned
from fastktd.blocks.source import Piece, Source, cut
from fastktd.problem.axes import Layout
from fastktd.problem.casting import checked_dtype
from fastktd.problem.containers import remasked
from fastktd.problem.problem import prepare
from fastktd.problem.scaling import Scaling
from fastktd.runtime.arrays import Array, Shape
from fastktd.runtime.progress import silent
from fastktd.runtime.threads import budget
from fastktd.tasks.filling import Filling
from fastktd.tasks.noisy_filling import spare_classes
from fastktd.tasks.task import Task


@dataclass(frozen=True)
class Plan:
    task: Task
    layout: Layout
    scaling: Scaling
    dtype: np.dtype
    margin: Shape  # in the user's order; the axis's length where it must not be cut
    divisible: bool  # whether the method can work in blocks at all

    @classmethod
    def of(cls, task: Task, source: Source, dtype: DTypeLike | None, threads: int | None) -> "Plan":
        """Decide the scale, the noise and the method's settings, from a sample."""
        layout, dtype = source.layout, checked_dtype(dtype, source.data.dtype)
        with budget(threads):
            sample = source.sample(with_gaps=isinstance(task, Filling))
            spare_classes(task, sample)
            sample = task.repairs.applied(sample, math.prod(layout.shape))
            overlap = task.repairs.widened(task.settle(sample), sample)
        margin = tuple(
            length
            if overlap is None or axis == layout.channel_axis
            else min(int(overlap[layout.inner_axis(axis)]), length)
            for axis, length in enumerate(layout.shape)
        )
        scaling, lengths = sample.scaling, layout.in_order(layout.shape, 1)
        if scaling.levels is not None and any(
            n not in (1, length)
            for n, length in zip(scaling.levels.shape[1:], lengths[1:], strict=True)
        ):
            scaling = replace(scaling, levels=None)  # the sample holds only some of the series
        if isinstance(task, Filling):
            task.constraints.applied(
                sample, tuple(slice(0, n) for n in sample.data.shape), np.zeros((), bool)
            )  # raises now
            layout = replace(layout, names=task.constraints.labels.slices)
        return cls(task, layout, scaling, dtype, margin, overlap is not None)

    @property
    def tally(self) -> Callable[[Piece, Block], Tally] | None:
        """What makes a block's share of the overview, if the task needs one."""
        if not isinstance(self.task, Filling):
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
            dtype = self.task.result_dtype(self.dtype)
            result = np.empty_like(piece["data"], dtype, shape=shape_of(block.core))
            for part in parts:
                own = cut(piece, within(part.padded, block.padded))
                result[within(part.core, block.core)] = self._result(own, part, overview)
            return result

    def _result(self, piece: Piece, block: Block, overview: Overview | None) -> Array:
        nonnegative = overview is not None and overview.nonnegative
        scaling = self.scaling.within(self.layout.inner_region(block.padded))
        shared = replace(scaling, nonnegative=nonnegative) if self.divisible else None
        problem = prepare(**piece, scaling=shared)
        if overview and isinstance(self.task, Filling):
            unseen = overview.unseen_in(problem, block.padded)
            problem = self.task.constraints.applied(problem, block.padded, unseen)
        posed = problem = self.task.repairs.applied(problem)
        if overview and isinstance(self.task, Filling):
            cut_out = shape_of(block.padded) != self.layout.shape
            if cut_out and problem.gaps.any() and not self.task.fills_classes:
                posed = overview.seeded(problem, block.padded, self.margin)
                posed = pinned(problem, posed, block, self.margin, self.task.plain_fill)
        result = self.task.within(block.padded).restored(problem, self.dtype, silent, posed)
        result = remasked(piece["data"], problem, result, self.task.replaced(problem))
        return result[within(block.core, block.padded)]
