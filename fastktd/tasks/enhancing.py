"""The task of `enhance`."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from fastktd.methods.protocols import (
    Enhancer,
)
from fastktd.methods.registry import settings_for
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Floats, Shape
from fastktd.runtime.progress import Report
from fastktd.tasks.task import Task

DEFAULT_GAIN = 1.0


@dataclass
class Enhancing(Task):
    gain: float = DEFAULT_GAIN
    _enhancer: Enhancer | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.gain, Real) or not math.isfinite(self.gain):
            raise ValueError(f"gain must be a finite number; got {self.gain!r}")

    def _settled(self, problem: Problem) -> Enhancer:
        if self._enhancer is None:
            enhancer = settings_for("enhance", self.method, "lrd", Enhancer)
            self._enhancer = enhancer.for_enhancing(problem, self.quality)
        return self._enhancer

    def settle(self, sample: Problem) -> Shape | None:
        return self._settled(sample).overlap(sample.values.shape)

    def estimate(self, problem: Problem, report: Report) -> Floats:
        enhancer = self._settled(problem)
        if self.gain == 0:
            return problem.values
        estimate = enhancer.detail(problem, report) * np.float32(self.gain)
        estimate += problem.values
        return estimate

    def replaced(self, problem: Problem) -> Bools:
        return problem.observed if self.gain else np.zeros_like(problem.observed)
