"""Fields in different units that are stacked in one array, each filled as if it were alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastktd.methods.protocols import Filler, Quality
from fastktd.problem.problem import Problem, prepare
from fastktd.runtime.arrays import Bools, Box, Floats, Shape
from fastktd.runtime.progress import Report, stages_of


def fields(
    values: Floats, observed: Bools, gaps: Bools, apart: Sequence[int]
) -> Iterator[tuple[Box, Problem | None]]:
    """Each slice along the axes `apart` as a problem of its own; None if it has no data."""
    for index in np.ndindex(*(n if a in apart else 1 for a, n in enumerate(values.shape))):
        box = tuple(slice(i, i + 1) if a in apart else slice(None) for a, i in enumerate(index))
        if not observed[box].any():
            yield box, None
            continue
        data, lost, seen = values[box], gaps[box], observed[box]
        if single := len(data) == 1:
            data, lost, seen = data[0], lost[0], seen[0]
        yield (
            box,
            prepare(data, missing=lost, ignore=~(seen | lost), channel_axis=None if single else 0),
        )


def filled(field: Problem, filler: Filler, report: Report) -> Floats:
    """A field's fill, in the units of the array that it came from."""
    estimate = filler.fill(field, report) if field.gaps.any() else field.values
    return (estimate * field.scaling.scale + field.origin).astype(np.float32)


@dataclass(frozen=True)
class Separately:
    axis: int
    fillers: tuple[Filler, ...]  # settled, one for each field

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        return self

    def fill(self, problem: Problem, report: Report) -> Floats:
        estimate, stages = problem.values.copy(), stages_of(report, len(self.fillers))
        parts = fields(problem.values, problem.observed, problem.gaps, [self.axis])
        for (box, field), filler, stage in zip(parts, self.fillers, stages, strict=True):
            if field:
                estimate[box] = filled(field, filler, stage)
        return estimate

    def overlap(self, shape: Shape) -> Shape:
        one = tuple(1 if axis == self.axis else length for axis, length in enumerate(shape))
        margins = np.max([filler.overlap(one) or one for filler in self.fillers], axis=0)
        return tuple(n if a == self.axis else int(margins[a]) for a, n in enumerate(shape))
