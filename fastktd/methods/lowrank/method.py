"""LowRank's settings, and the choices made for those left open."""

import math
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Self

from fastktd.kernels.lowrank import MOST_TERMS
from fastktd.methods.lowrank import denoising, filling
from fastktd.methods.lowrank.ensemble import Verdict
from fastktd.methods.lowrank.entrants import Guest, Roster
from fastktd.methods.lowrank.gaussian import PRIORS
from fastktd.methods.protocols import Quality
from fastktd.numerics.cross_validation import windows
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Floats, Shape
from fastktd.runtime.progress import Report

_EFFORT = {
    "fast": {"models": 1, "rounds": 6},
    "balanced": {"models": 2, "rounds": 11},
    "best": {"models": 4, "rounds": 24},
}

# In a trial among methods the models hurry, and lose little by it.
_TRIAL_MODELS, _TRIAL_ROUNDS = 1, 4
# On data this many times its size, a sample shows which models can be done without. A smaller one
# would mislead: models gain unequally from more entries.
_SAMPLE_ENTRIES, _TIMES_LARGER = 1 << 17, 6
# A block's margin along a lone ordered axis and along others. So many series stay together.
_LONE_MARGIN, _BLOCK_MARGIN, _MOST_TOGETHER = 2048, 16, 256
# Blocks of smaller data are joined. It is under the size of a Dask array's sample.
_LARGEST_UNCUT = 1 << 20


@dataclass(frozen=True, kw_only=True)
class LowRank:
    """For tables: sensors, stations or samples along axes whose order means nothing.

    Filling blends Gaussian models with a learnt basis for each axis, a sum of outer products whose
    rank is grown while it helps, vector autoregressions and interpolation. Observed entries, hidden
    in gaps like the real ones, decide the weights.

    Denoising blends shrinkages in the same kinds of basis, by Stein's unbiased estimate of the
    error, and uses none of the settings.

    Parameters
    ----------
    models : int, optional
        How many Gaussian models are fitted, from 1 to 4. By default it follows `quality`.
    rounds : int, optional
        The most rounds of learning for each, 2 or more. By default it follows `quality`.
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
    _guest: Guest | None = field(default=None, repr=False)
    _dropped: frozenset[str] = field(default=frozenset(), repr=False)
    _unordered: Shape = field(default=(), repr=False)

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
        models, rounds = self.models or effort["models"], self.rounds or effort["rounds"]
        settled = replace(self, models=models, rounds=rounds, _unordered=problem.unordered)
        if problem.values.size >= _TIMES_LARGER * _SAMPLE_ENTRIES:
            for window in windows(problem, _SAMPLE_ENTRIES, 1):
                spare = filling.trial(window, settled._roster()).spare()
                return replace(settled, _dropped=self._dropped | spare)
        return settled

    def _roster(self) -> Roster:
        assert self.models, "for_filling makes the open choices"
        assert self.rounds
        return Roster(self.models, self.rounds, int(self.max_rank), self._guest, self._dropped)

    def trial(self, problem: Problem, guest: Guest, seed: int) -> Verdict:
        """How a `guest` does in a quick blend, on a small `problem`."""
        roster = Roster(_TRIAL_MODELS, _TRIAL_ROUNDS, self.max_rank, guest, seed=seed)
        return filling.trial(problem, roster)

    def fill(self, problem: Problem, report: Report) -> Floats:
        return filling.fill(problem, self._roster(), report)

    def for_denoising(self, values: Floats, quality: Quality) -> Self:
        return self

    def clean(self, values: Floats, report: Report) -> Floats:
        return denoising.clean(values, report)

    def overlap(self, shape: Shape) -> Shape:
        if math.prod(shape) <= _LARGEST_UNCUT:
            return shape
        ordered = [a for a, n in enumerate(shape) if a and n > 1 and a not in self._unordered]
        along = _LONE_MARGIN if len(ordered) == 1 else _BLOCK_MARGIN
        across = [n if n <= _MOST_TOGETHER else _BLOCK_MARGIN for n in shape]
        return tuple(along if axis in ordered else n for axis, n in enumerate(across))
