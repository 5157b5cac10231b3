"""A fill that blends several methods, with weights from a trial on hidden entries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastktd.methods.protocols import Filler, Quality
from fastktd.numerics.cross_validation import hidden_entries
from fastktd.numerics.stacking import best_blend
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Floats, Shape
from fastktd.runtime.progress import Report, silent, stages_of

# The methods' errors are taken to be independent for so many entries' worth of evidence, which
# keeps a trial that a few entries rule from staking all on one method.
_CAUTION = 10
# A blend must cut the first method's squared error to this share (0.2 dB) to be worth its time,
# and another method must have this weight.
_WORTHWHILE, _LEAST_WEIGHT = 0.955, 0.1


@dataclass(frozen=True)
class Blend:
    parts: tuple[tuple[float, Filler], ...]  # weights that sum to 1, and settled methods

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        return self

    def fill(self, problem: Problem, report: Report) -> Floats:
        estimate, stages = np.zeros_like(problem.values), stages_of(report, len(self.parts))
        for weight, method in self.parts:
            estimate += weight * method.fill(problem, next(stages))
        return estimate

    def overlap(self, shape: Shape) -> Shape:
        """Blocks are joined into one, since a trial is made only on data that is small."""
        return shape


def tried(methods: Sequence[Filler], problem: Problem, quality: Quality) -> Filler:
    """The blend of `methods` that fills `problem` best, or the first if that is nearly as good.

    The first has its choices made already.
    """
    first, *others = methods
    hidden = hidden_entries(problem.observed.squeeze(), problem.gaps.squeeze())
    hidden = hidden.reshape(problem.values.shape)
    trial = problem.hiding(hidden)
    if not (hidden.any() and trial.observed.any()):
        return first
    # The others are slower, and lose little by hurrying.
    entrants = [first, *(method.for_filling(trial, "fast") for method in others)]
    fills = np.array([method.fill(trial, silent)[hidden] for method in entrants], np.float64)
    misses = fills - problem.values[hidden]
    products = misses @ misses.T
    squares = np.square(misses).sum(0) + 1e-30
    products += np.diag(np.diag(products)) * (_CAUTION * (squares @ squares) / squares.sum() ** 2)
    weights = best_blend(products)
    if weights @ products @ weights >= _WORTHWHILE * products[0, 0]:
        return first
    weights[weights < _LEAST_WEIGHT] = 0
    settled = [first, *(method.for_filling(problem, quality) for method in others)]
    pairs = zip((weights / weights.sum()).tolist(), settled, strict=True)
    return Blend(tuple((weight, method) for weight, method in pairs if weight))
