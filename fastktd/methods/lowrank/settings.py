"""LowRank's settings, and the choices made for those left open."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Self

from fastktd.kernels.lowrank import MOST_TERMS
from fastktd.methods.lowrank import denoising, filling
from fastktd.methods.lowrank.gaussian import PRIORS
from fastktd.methods.protocols import Quality
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Floats, Shape
from fastktd.runtime.progress import Report

_EFFORT = {
    "fast": {"models": 1, "rounds": 10},
    "balanced": {"models": 2, "rounds": 18},
    "best": {"models": 4, "rounds": 40},
}


@dataclass(frozen=True, kw_only=True)
class LowRank:
    """For tables: sensors, stations or samples along axes whose order means nothing.

    Filling blends Gaussian models with a learnt basis for each axis, a sum of outer products whose
    rank is grown while it helps, and linear interpolation. Observed entries, hidden in gaps like
    the real ones, decide the weights. Denoising blends shrinkages in the same kinds of basis, by
    Stein's unbiased estimate of the error, and uses none of the settings.

    Parameters
    ----------
    models : int, optional
        How many Gaussian models are fitted, from 1 to 4. By default it follows `quality`.
    rounds : int, optional
        How often each learns its covariance anew, 2 or more. By default it follows `quality`.
    max_rank : int
        The most outer products that are tried, from 0 to 32. The Gaussian models have no rank.

    Examples
    --------
    >>> import numpy as np
    >>> from fastktd import LowRank, complete
    >>> table = np.outer([3.0, 1.0, 4.0, 1.5, 9.0, 2.6], np.arange(40) % 7)
    >>> table[2, 12] = np.nan
    >>> round(complete(table, unordered_axes=0, method=LowRank(max_rank=4))[2, 12])
    20
    """

    models: int | None = None
    rounds: int | None = None
    max_rank: int = MOST_TERMS

    def __post_init__(self) -> None:
        limits = {"models": (1, len(PRIORS)), "rounds": (2, 10_000), "max_rank": (0, MOST_TERMS)}
        for name, (least, most) in limits.items():
            value = getattr(self, name)
            if value is None and name in _EFFORT["fast"]:
                continue
            if not isinstance(value, Integral) or not least <= int(value) <= most:
                raise ValueError(
                    f"{name} must be a whole number from {least} to {most}; got {value!r}"
                )

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        effort = _EFFORT[quality]
        return replace(
            self, models=self.models or effort["models"], rounds=self.rounds or effort["rounds"]
        )

    def fill(self, problem: Problem, report: Report) -> Floats:
        assert self.models, "for_filling makes the open choices"
        assert self.rounds
        effort = filling.Effort(self.models, self.rounds, int(self.max_rank))
        return filling.fill(problem, effort, report)

    def for_denoising(self, values: Floats, quality: Quality) -> Self:
        return self

    def clean(self, values: Floats, report: Report) -> Floats:
        return denoising.clean(values, report)

    def overlap(self, shape: Shape) -> Shape | None:
        """None: a series that is missing throughout a block gets its level from outside it."""
        return None
