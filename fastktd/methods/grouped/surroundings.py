"""A hole with what lies round it, at full size and halved."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastktd.numerics.interpolation import blur, halve
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Bools, Floats, Shape

#: The side of a copied patch, by the number of axes.
SIDES = {1: 16, 2: 8, 3: 6, 4: 4, 5: 4}
# The data is halved while the hole is this many patches wide, along the axes this many long.
_COARSEST_WIDTH, _SHORTEST_HALVED = 1.25, 4
_FEWEST_SOURCES = 50
# The weight of the texture features against the values, and the width that they average over.
_FEATURE_WEIGHT, _FEATURE_BLUR = 6.0, 1.5
# An axis is still if the data changes this many times less along it than along most.
_STILLNESS, _PROBES = 2, 1 << 11


def fitting(mask: Bools, sides: Sequence[int]) -> Bools:
    """For each place where a box of `sides` can start, whether `mask` is true all over it."""
    for axis, side in enumerate(sides):
        lines, covered = np.moveaxis(mask, axis, 0), 1
        while covered < side:
            step = min(covered, side - covered)
            lines, covered = lines[step:] & lines[:-step], covered + step
        mask = np.moveaxis(lines, 0, axis)
    return mask


@dataclass(frozen=True)
class Surroundings:
    planes: Floats  # the channels, then a texture feature for each axis
    known: Bools  # what may be copied
    hole: Bools

    @classmethod
    def of(cls, values: Floats, known: Bools, hole: Bools) -> Self:
        """A feature is the mean absolute change nearby, which shows grain at coarse scales too."""
        grey, axes = values.mean(0), range(hole.ndim)
        scale = _FEATURE_WEIGHT * math.sqrt(len(values))
        weights = scale / (blur(known.astype(np.float32), _FEATURE_BLUR, axes) + 1e-20)
        changes = (np.diff(grey, axis=axis, append=grey.take([-1], axis)) for axis in axes)
        features = (blur(np.abs(c) * known, _FEATURE_BLUR, axes) * weights for c in changes)
        return cls(np.stack([*values, *features]), known, hole)

    @property
    def channels(self) -> int:
        return len(self.planes) - self.hole.ndim

    @property
    def side(self) -> int:
        return SIDES[sum(length > 1 for length in self.hole.shape)]

    @property
    def patch(self) -> Shape:
        """At most a third of each axis, so that it has other places to come from."""
        return tuple(min(self.side, -(-length // 3)) for length in self.hole.shape)

    def has_sources(self) -> bool:
        return int(np.count_nonzero(fitting(self.known, self.patch))) >= _FEWEST_SOURCES

    def still_axes(self) -> list[int]:
        """The axes of `planes` that are like time for a camera on a tripod."""
        if self.hole.ndim < 3:
            return []
        values, known = self.planes[0].ravel(), self.known.ravel()
        here, changes = probes(known.size, _PROBES), {}
        for axis, length in enumerate(self.hole.shape, 1):
            there = (here + math.prod(self.hole.shape[axis:])) % known.size
            if length > 1 and (both := known[here] & known[there]).any():
                changes[axis] = float(np.median(np.abs(values[here] - values[there])[both]))
        typical = np.median([*changes.values()] or [0.0])
        return [axis for axis, change in changes.items() if _STILLNESS * change < typical]

    def halved(self) -> "Surroundings | None":
        """The next coarser scale, if there is one.

        Still axes are halved first, down to one slice if the hole spans them. Every frame then
        inherits the same fill, which is what prevents flicker.
        """
        lengths = dict(enumerate(self.hole.shape, 1))
        long = [axis for axis, n in lengths.items() if n >= _SHORTEST_HALVED * self.side]
        axes, width = self.still_axes() or long, round(_COARSEST_WIDTH * self.side)
        sides = [min(width, n) if axis in axes else 1 for axis, n in lengths.items()]
        if not (axes and fitting(self.hole, sides).any()):
            return None
        masks = np.stack([np.ones_like(self.hole), self.known, self.hole])
        cells, known, lost = halve(masks.view(np.uint8), axes)
        known = 2 * known >= cells
        coarse = Surroundings(halve(self.planes, axes) / cells, known, (lost > 0) & ~known)
        return coarse if coarse.has_sources() else None
