"""The task of `denoise`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from fastktd.methods.protocols import Denoiser
from fastktd.methods.registry import settings_for
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Floats, Shape
from fastktd.runtime.progress import Report
from fastktd.tasks.selection import suited_to
from fastktd.tasks.task import Task

if TYPE_CHECKING:
    from fastktd.noise import Noise

# Under noise of fewer integer steps than this, plain rounding would shift a flat region by a
# quarter of the noise that was removed, or more.
_COARSE_STEPS = 2.0


@dataclass
class Denoising(Task):
    sigma: Any = None
    found_noise: "Noise | None" = None
    _denoiser: Denoiser | None = None

    def noise(self, problem: Problem) -> "Noise":
        from fastktd.noise import estimate, given

        if self.found_noise is None:
            self.found_noise = (
                estimate(problem) if self.sigma is None else given(self.sigma, problem)
            )
        return self.found_noise

    def _whitened(self, problem: Problem) -> tuple[Denoiser, Floats, Callable[[Floats], Floats]]:
        from fastktd.noise import whiten

        chosen = settings_for("denoise", self.method, suited_to(problem), Denoiser)
        white, restore = whiten(problem, self.noise(problem))
        if self._denoiser is None:
            self._denoiser = chosen.for_denoising(white, self.quality)
        return self._denoiser, white, restore

    def settle(self, sample: Problem) -> Shape | None:
        return self._whitened(sample)[0].overlap(sample.values.shape)

    def estimate(self, problem: Problem, report: Report) -> Floats:
        denoiser, values, restore = self._whitened(problem)
        values = denoiser.clean(values, report)
        return restore(values)

    def keeps_means(self, problem: Problem) -> bool:
        return bool(np.min(self.noise(problem).sigma) < _COARSE_STEPS)

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        keep_means = self.keeps_means(problem)
        return problem.merged(estimate, problem.observed, dtype, keep_means=keep_means)
