"""The task of `complete`, where the data has no noise to remove."""

from dataclasses import dataclass, field

from numpy.typing import DTypeLike

from fastktd.methods.protocols import Filler
from fastktd.numerics.outliers import without_wild
from fastktd.problem.problem import Problem
from fastktd.problem.time_grid import TimeGrid
from fastktd.runtime.arrays import Array, Bools, Floats, Shape
from fastktd.runtime.progress import Report, silent
from fastktd.tasks import selection
from fastktd.tasks.classes import Classes
from fastktd.tasks.constraints import Constraints
from fastktd.tasks.task import Task


def _tamed(problem: Problem) -> Problem:
    """A table's method finds the wild entries itself, in each series' own units."""
    return problem if problem.unordered else without_wild(problem)


@dataclass
class Filling(Task):
    constraints: Constraints = field(default_factory=Constraints)
    _filler: Filler | None = None
    _chosen: str = ""

    def _settled(self, problem: Problem) -> Filler:
        if self._filler is None:
            self._filler, self._chosen = selection.selected(self.method, problem, self.quality)
        return self._filler

    def settle(self, sample: Problem) -> Shape | None:
        overlap = self._settled(_tamed(sample)).overlap(sample.values.shape)
        return None if overlap is None else self.constraints.overlap(sample, overlap)

    def move_onto(self, grid: TimeGrid, ndim: int) -> None:
        """Give the task's own arrays the rows that `grid` adds to data of `ndim` axes."""

    @property
    def fills_classes(self) -> bool:
        return isinstance(self._filler, Classes)

    def estimate(self, problem: Problem, report: Report) -> Floats:
        if not problem.gaps.any():
            selection.filler(self.method)  # a wrong method is an error all the same
            return problem.values
        problem = _tamed(problem)
        return self._settled(problem).fill(problem, report)

    def plain_fill(self, problem: Problem) -> Floats:
        """The settled method's fill, without what a subclass adds to it."""
        return Filling.estimate(self, problem, silent)

    def replaced(self, problem: Problem) -> Bools:
        return problem.gaps

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        return problem.merged(estimate, problem.gaps, dtype, limited=True, whole=self.fills_classes)

    def findings(self) -> dict[str, str]:
        return {"method": self._chosen} if self._chosen else {}
