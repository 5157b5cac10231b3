"""The task of `find_spikes`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from fastktd.problem.description import Description
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Floats, Shape
from fastktd.runtime.progress import Report
from fastktd.tasks.denoising import Denoising, repairs
from fastktd.tasks.repairs import Repairs, marked
from fastktd.tasks.task import Task


@dataclass
class Finding(Task):
    """Its estimate is each entry's chance of being a spike."""

    _seeker: Repairs = field(default_factory=lambda: repairs(True, False))

    def described(
        self, description: Description, shape: Shape, sample: Callable[[], Problem]
    ) -> Description:
        return Denoising().described(description, shape, sample)

    def settle(self, sample: Problem) -> Shape | None:
        return self._seeker.widened((0,) * sample.values.ndim, sample)

    def estimate(self, problem: Problem, report: Report) -> Floats:
        return self._seeker.spikes(problem)[0]

    def result_dtype(self, dtype: np.dtype) -> np.dtype:
        return np.dtype(bool)

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        channels = len(problem.layout.inward(problem.data))
        return np.ascontiguousarray(problem.layout.outward(marked(problem, estimate)[:channels]))
