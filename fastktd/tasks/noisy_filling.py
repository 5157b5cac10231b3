"""The task of `complete`, where it is also to remove noise."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from fastktd.methods.protocols import DEFAULT_QUALITY, NoisyFiller, Quality
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Bools, Floats, Shape
from fastktd.runtime.progress import Report, part
from fastktd.tasks.denoising import Denoising
from fastktd.tasks.filling import Filling
from fastktd.tasks.texturing import Texturing

if TYPE_CHECKING:
    pass


class NoisyFilling(Filling):
    """Fills and denoises: at once where the method can, or else one after the other."""

    def __init__(self, method: Any, quality: Quality, sigma: Any) -> None:
        super().__init__(method, quality)
        self._denoising = Denoising("auto", quality, sigma)

    def settle(self, sample: Problem) -> Shape | None:
        filling, denoising = super().settle(sample), self._denoising.settle(sample)
        if filling is None or denoising is None:
            return None
        return tuple(map(max, filling, denoising))

    def estimate(self, problem: Problem, report: Report) -> Floats:
        noise = self._denoising.noise(problem)
        if problem.gaps.any() and isinstance(filler := self._settled(problem), NoisyFiller):
            sigma = np.broadcast_to(noise.sigma, len(problem.values)) / problem.scaling.scale
            return filler.fill_and_clean(problem, sigma.astype(np.float32), report)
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
            keep_sign=True,
            keep_means=self._denoising.keeps_means(problem),
        )


def completing(
    method: Any = "auto",
    quality: Quality = DEFAULT_QUALITY,
    sigma: Any = None,
    texture: bool = False,
) -> Filling:
    """The task of `complete`."""
    if not isinstance(texture, bool | np.bool_):
        raise TypeError(f"texture must be True or False; got {texture!r}")
    smooth = Filling(method, quality) if sigma is None else NoisyFilling(method, quality, sigma)
    return Texturing(smooth) if texture else smooth
