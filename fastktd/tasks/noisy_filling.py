"""The task of `complete`, where it is also to remove noise."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastktd.methods.protocols import DEFAULT_QUALITY, NoisyFiller, Quality
from fastktd.methods.registry import is_a_model
from fastktd.problem.description import Description
from fastktd.problem.problem import Problem
from fastktd.problem.time_grid import TimeGrid
from fastktd.runtime.arrays import Array, Bools, Box, Floats, Shape
from fastktd.runtime.progress import Report, part
from fastktd.tasks.classes import is_class_map
from fastktd.tasks.constraints import Constraints
from fastktd.tasks.denoising import Denoising, repairs
from fastktd.tasks.filling import Filling
from fastktd.tasks.task import Task
from fastktd.tasks.texturing import Texturing
from fastktd.tasks.uncertain_filling import UncertainFilling


class NoisyFilling(Filling):
    """Fills and denoises: at once where the method can, or else one after the other."""

    def __init__(self, method: Any, quality: Quality, sigma: Any) -> None:
        super().__init__(method, quality)
        self._denoising = Denoising(method, quality, sigma)

    def described(
        self, description: Description, shape: Shape, sample: Callable[[], Problem]
    ) -> Description:
        return self._denoising.described(description, shape, sample)

    def move_onto(self, grid: TimeGrid, ndim: int) -> None:
        self._denoising.sigma = grid.repeated(self._denoising.sigma, ndim)

    def within(self, box: Box) -> Self:
        block = copy(self)
        block._denoising = self._denoising.within(box)
        return block

    def settle(self, sample: Problem) -> Shape | None:
        filling, denoising = super().settle(sample), self._denoising.settle(sample)
        if filling is None or denoising is None:
            return None
        return tuple(map(max, filling, denoising))

    def estimate(self, problem: Problem, report: Report) -> Floats:
        noise = self._denoising.noise(problem)
        self._denoising.chosen(problem)  # a method that cannot denoise is an error before any work
        # Filters and mixes would spread a gap over its neighbours.
        by_entry = all(noise.sigma) and not (noise.spectra or noise.mixing)
        if problem.gaps.any() and isinstance(filler := self._settled(problem), NoisyFiller):
            sigma = np.divide(noise.sigma, problem.scaling.scale).astype(np.float32)
            sigma = sigma.reshape(problem.zero.shape)

            def fill_and_clean(white: Floats) -> Floats:
                even = replace(problem, values=white * sigma * problem.observed)
                return filler.fill_and_clean(even, sigma.ravel(), report) / sigma

            if by_entry:
                return self._denoising.cleaned(problem, fill_and_clean)
        filled = replace(
            problem,
            values=np.where(
                problem.gaps, super().estimate(problem, part(report, 0, 0.5)), problem.values
            ),
            observed=self.replaced(problem),
            gaps=np.zeros_like(problem.gaps),
        )
        return self._denoising.estimate(filled, part(report, 0.5, 1))

    def replaced(self, problem: Problem) -> Bools:
        return problem.observed | problem.gaps

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        return problem.merged(
            estimate,
            self.replaced(problem),
            dtype,
            limited=True,
            keep_means=self._denoising.keeps_means(problem),
        )

    def findings(self) -> dict[str, str]:
        return super().findings() | self._denoising.findings()


def spare_classes(task: Task, problem: Problem) -> None:
    """A map of classes has no noise to measure: its borders would be taken for some."""
    if isinstance(task, Denoising) and task.sigma is None and is_class_map(problem):
        task.sigma = 0


def completing(
    method: Any = "auto",
    quality: Quality = DEFAULT_QUALITY,
    sigma: Any = None,
    texture: bool = False,
    *,
    max_gap: Any = None,
    bounds: Any = None,
    return_std: bool = False,
    despike: Any = "auto",
    destripe: Any = False,
) -> Filling:
    """The task of `complete`."""
    for name, switch in {"texture": texture, "return_std": return_std}.items():
        if not isinstance(switch, bool | np.bool_):
            raise TypeError(f"{name} must be True or False; got {switch!r}")
    if return_std and (texture or sigma is not None):
        raise ValueError(
            "a standard deviation is only given for a plain fill, whose errors can be measured on "
            "observed entries; leave out sigma and texture"
        )
    plain = UncertainFilling if return_std else Filling
    smooth = plain(method, quality) if sigma is None else NoisyFilling(method, quality, sigma)
    smooth.constraints = Constraints(max_gap, bounds)
    task = Texturing(smooth) if texture else smooth
    if sigma is None and is_a_model(method) and isinstance(despike, str) and despike == "auto":
        despike = False  # a point unlike its neighbours may be just what the factors describe
    task.repairs = repairs(despike, destripe, fills=True, cleans=sigma is not None)
    return task
