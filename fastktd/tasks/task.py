"""What `complete`, `denoise` and `enhance` do to a problem, be it a whole array or a block.

A task makes its open choices on the first problem that it meets and keeps them. Settled on a
sample, it therefore treats every block of an array alike, and no longer changes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastktd.methods.protocols import DEFAULT_QUALITY, Quality, checked_quality
from fastktd.problem.description import Description
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Bools, Box, Floats, Shape
from fastktd.runtime.progress import Report
from fastktd.tasks.repairs import Repairs


@dataclass
class Task(ABC):
    method: Any = "auto"
    quality: Quality = DEFAULT_QUALITY
    repairs: Repairs = field(default_factory=Repairs, kw_only=True)  # made before it sees a problem

    def __post_init__(self) -> None:
        checked_quality(self.quality)

    def described(
        self, description: Description, shape: Shape, sample: Callable[[], Problem]
    ) -> Description:
        """What the axes of the whole array mean to this task; asked before anything else."""
        return description

    def within(self, box: Box) -> Self:
        """This settled task, for the block that lies at `box` in the whole array."""
        return self

    @abstractmethod
    def settle(self, sample: Problem) -> Shape | None:
        """Make every open choice. Returns the margin that blocks need, as `Filler.overlap`."""

    @abstractmethod
    def estimate(self, problem: Problem, report: Report) -> Floats:
        """New values for the entries that the task replaces."""

    def replaced(self, problem: Problem) -> Bools:
        return problem.observed

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        """The user's array, changed as `estimate` says."""
        return problem.merged(estimate, self.replaced(problem), dtype)

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        """That of `restored`, for a result whose values are of `dtype`."""
        return dtype

    def estimate_of(self, problem: Problem, posed: Problem, report: Report) -> Floats:
        """The estimate for `posed`, which is `problem` with some gaps taken as observed."""
        estimate = self.estimate(posed, report) if posed.observed.any() else posed.values
        if posed.observed is problem.observed:
            return estimate
        return np.where(problem.gaps & posed.observed, posed.values, estimate)

    def restored(
        self,
        problem: Problem,
        dtype: DTypeLike | None,
        report: Report,
        posed: Problem | None = None,
    ) -> Array:
        """The whole work: the estimate, merged into the user's array."""
        return self.merged(problem, self.estimate_of(problem, posed or problem, report), dtype)

    def findings(self) -> dict[str, str]:
        """What the task found or chose, in a few words each, for a file's line and `--report`."""
        return {}
