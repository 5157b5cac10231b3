"""The task of `complete`, where holes are to get texture: a step after the smooth fill."""

from collections.abc import Callable

from numpy.typing import DTypeLike

from fastktd.problem.description import Description
from fastktd.problem.problem import Problem
from fastktd.problem.time_grid import TimeGrid
from fastktd.runtime.arrays import Array, Bools, Floats, Shape
from fastktd.runtime.progress import Report, part
from fastktd.tasks.filling import Filling


def _check(problem: Problem) -> None:
    if problem.unordered:
        raise ValueError(
            "texture=True copies patches, so it cannot serve a table or data with unordered_axes"
        )


class Texturing(Filling):
    def __init__(self, smooth: Filling) -> None:
        super().__init__(smooth.method, smooth.quality, smooth.constraints)
        self._smooth = smooth

    def described(
        self, description: Description, shape: Shape, sample: Callable[[], Problem]
    ) -> Description:
        return self._smooth.described(description, shape, sample)

    def move_onto(self, grid: TimeGrid, ndim: int) -> None:
        self._smooth.move_onto(grid, ndim)

    def settle(self, sample: Problem) -> None:
        """There are no blocks: two of them would give a hole that they share different textures."""
        _check(sample)
        self._smooth.settle(sample)

    def estimate(self, problem: Problem, report: Report) -> Floats:
        from fastktd.methods.grouped.holes import add_texture

        _check(problem)
        estimate = self._smooth.estimate(problem, part(report, 0, 0.4))
        if problem.gaps.any():
            add_texture(
                estimate, problem, self.replaced(problem), self.quality, part(report, 0.4, 1)
            )
        return estimate

    def replaced(self, problem: Problem) -> Bools:
        return self._smooth.replaced(problem)

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        return self._smooth.merged(problem, estimate, dtype)

    def findings(self) -> dict[str, str]:
        return self._smooth.findings()
