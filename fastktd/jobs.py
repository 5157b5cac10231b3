"""What `complete`, `denoise` and `enhance` do to a problem, be it a whole array or a block.

A job makes its open choices on the first problem that it meets and keeps them. Settled on a
sample, it therefore treats every block of an array alike, and no longer changes.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from fastktd import choosing
from fastktd.arrays import Array, Bools, Floats, Shape
from fastktd.method import Denoiser, Enhancer, Filler, NoisyFiller, Quality, checked_quality
from fastktd.problem import Problem
from fastktd.progress import Report, part

if TYPE_CHECKING:
    from fastktd.noise import Noise

DEFAULT_GAIN = 1.0
# Under noise of fewer integer steps than this, plain rounding would shift a flat region by a
# quarter of the noise that was removed, or more.
_COARSE_STEPS = 2.0


@dataclass
class Job(ABC):
    method: Any
    quality: Quality

    def __post_init__(self) -> None:
        checked_quality(self.quality)

    @abstractmethod
    def settle(self, sample: Problem) -> Shape | None:
        """Make every open choice. Returns the margin that blocks need, as `Filler.overlap`."""

    @abstractmethod
    def estimate(self, problem: Problem, report: Report) -> Floats:
        """New values for the entries that the job replaces."""

    def replaced(self, problem: Problem) -> Bools:
        return problem.observed

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        """The user's array, changed as `estimate` says."""
        return problem.merged(estimate, self.replaced(problem), dtype)


@dataclass
class Filling(Job):
    _filler: Filler | None = None

    def _settled(self, problem: Problem) -> Filler:
        if self._filler is None:
            self._filler = choosing.settled_filler(self.method, problem, self.quality)
        return self._filler

    def settle(self, sample: Problem) -> Shape | None:
        return self._settled(sample).overlap(sample.values.shape)

    def estimate(self, problem: Problem, report: Report) -> Floats:
        if not problem.gaps.any():
            choosing.filler(self.method, problem)  # a wrong method is an error all the same
            return problem.values
        return self._settled(problem).fill(problem, report)

    def replaced(self, problem: Problem) -> Bools:
        return problem.gaps

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        return problem.filled(estimate, dtype)


@dataclass
class Denoising(Job):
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

        chosen = choosing.denoiser(self.method, problem)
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


def completing(method: Any, quality: Quality, sigma: Any) -> Filling:
    """The job of `complete`."""
    return Filling(method, quality) if sigma is None else NoisyFilling(method, quality, sigma)


@dataclass
class Enhancing(Job):
    gain: float
    _enhancer: Enhancer | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.gain, Real) or not math.isfinite(self.gain):
            raise ValueError(f"gain must be a finite number; got {self.gain!r}")

    def _settled(self, problem: Problem) -> Enhancer:
        if self._enhancer is None:
            self._enhancer = choosing.enhancer(self.method).for_enhancing(problem, self.quality)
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
