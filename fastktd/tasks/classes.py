"""Maps of classes, such as land cover or a brain's regions, whose numbers are only names."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastktd.methods.protocols import Filler, Quality
from fastktd.numerics.interpolation import rough_fill
from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Floats, Shape
from fastktd.runtime.progress import Report

_GLANCE, _PROBES, _FEWEST_PAIRS = 1 << 8, 1 << 14, 30
# Along every axis, this share of neighbours are equal, leaving out the commonest code.
_FLAT = 0.6
# A few codes in very flat patches are classes. Others must jump at their borders by this share of
# their spread, and not by single steps nearly always, as a rounded measurement does.
_FEW_CODES, _VERY_FLAT, _JUMP, _ROUNDED = 8, 0.85, 0.4, 0.9
_MOST_CODES = 512
_MARGIN = 32


def is_class_map(problem: Problem) -> bool:
    """Whether the data is a few whole numbers in flat patches."""
    data, observed = problem.data, problem.observed.ravel()
    if len(problem.values) > 1 or problem.unordered:
        return False
    for count in (_GLANCE, _PROBES):
        here = probes(observed.size, count)
        here = here[observed[here]]
        sample = data.flat[here].astype(float)
        if (sample % 1).any():
            return False
    codes, counts = np.unique(sample, return_counts=True)
    if not 1 < codes.size <= _MOST_CODES:
        return False
    commonest, jumps, flat = codes[counts.argmax()], [], 1.0
    for axis in np.flatnonzero(np.array(data.shape) > 1):
        stride, length = int(np.prod(data.shape[axis + 1 :])), data.shape[axis]
        there = here + np.where(here // stride % length + 1 < length, stride, -stride)
        pairs = observed[there] & (sample != commonest)
        changes = np.abs(data.flat[there[pairs]] - sample[pairs])
        if changes.size < _FEWEST_PAIRS or (flat := min(flat, np.mean(changes == 0))) < _FLAT:
            return False
        jumps += changes[changes > 0].tolist()
    steps = np.array(jumps or [np.inf])
    if codes.size == 2 or (codes.size <= _FEW_CODES and flat >= _VERY_FLAT):
        return True
    return bool(np.mean(steps == 1) < _ROUNDED and steps.mean() > _JUMP * codes.std())


@dataclass(frozen=True)
class Classes:
    """Gives each gap the class that is commonest round it. Two classes go by `patches`."""

    patches: Filler

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        return replace(self, patches=self.patches.for_filling(problem, quality))

    def fill(self, problem: Problem, report: Report) -> Floats:
        codes = np.unique(problem.values[problem.observed])
        if codes.size == 2:  # there is no order to mislead, and patches keep shapes better
            return np.where(self.patches.fill(problem, report) > codes.mean(), codes[1], codes[0])
        estimate, most = np.zeros_like(problem.values), np.full_like(problem.values, -1)
        for done, code in enumerate(codes, 1):
            members = (problem.values == code) & problem.observed
            votes = rough_fill(members.astype(np.float32), problem.observed)
            estimate[votes > most] = code
            np.maximum(most, votes, out=most)
            report(done / codes.size)
        return estimate

    def overlap(self, shape: Shape) -> Shape:
        return (0, *[_MARGIN] * (len(shape) - 1))
