"""The task of `complete`, where the data has no noise to remove."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import DTypeLike

from fastktd.methods.protocols import Filler
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Bools, Floats, Shape
from fastktd.runtime.progress import Report
from fastktd.tasks import selection
from fastktd.tasks.task import Task

if TYPE_CHECKING:
    pass


@dataclass
class Filling(Task):
    _filler: Filler | None = None
    _chosen: str = ""

    def _settled(self, problem: Problem) -> Filler:
        if self._filler is None:
            self._filler, self._chosen = selection.selected(self.method, problem, self.quality)
        return self._filler

    def settle(self, sample: Problem) -> Shape | None:
        return self._settled(sample).overlap(sample.values.shape)

    def estimate(self, problem: Problem, report: Report) -> Floats:
        if not problem.gaps.any():
            selection.filler(self.method)  # a wrong method is an error all the same
            return problem.values
        return self._settled(problem).fill(problem, report)

    def replaced(self, problem: Problem) -> Bools:
        return problem.gaps

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        return problem.filled(estimate, dtype)

    def findings(self) -> dict[str, str]:
        return {"method": self._chosen} if self._chosen else {}
