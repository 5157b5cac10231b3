"""An array with its masks, and the plain interpolations that a fill starts from."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastktd.methods.grouped.gaps import bridge_empty_slices, clumping
from fastktd.methods.grouped.shapes import Domain
from fastktd.numerics.interpolation import blur, double, halve, rough_fill
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Bools, Floats

# Gaps are too far from data for a patch where a cell of about this many entries holds none.
_CELL_ENTRIES = 64
_SHORTEST_HALVED = 16
# A start that is a little too smooth is easier to recover from than a speckled one.
_WIDENING = 1.2
# Rounds off the steps of a doubled array.
_ENLARGING_BLUR = 0.8
# In a picture, straight lines across more rows than this show as streaks.
_WIDEST_BRIDGE = 8
# Between these values of `clumping`, scattered gaps turn into holes.
_SCATTERED, _SOLID = 0.2, 0.7


@dataclass(frozen=True)
class GappyArray:
    """Channels that share their gaps: each mask has one plane, and unobserved values are zero.

    Channels with gaps of their own are one channel here, along the first axis of a banded domain.
    """

    values: Floats
    observed: Bools
    gaps: Bools
    domain: Domain

    @property
    def spatial_axes(self) -> list[int]:
        axes = range(1 + self.domain.banded, self.values.ndim)
        return [axis for axis in axes if self.values.shape[axis] > 1]

    @property
    def halved_axes(self) -> list[int]:
        return [axis for axis in self.spatial_axes if self.values.shape[axis] >= _SHORTEST_HALVED]

    @cached_property
    def solidity(self) -> float:
        """From 0 for scattered gaps to 1 for solid holes."""
        clumps = clumping(self.gaps, self.observed, range(1, self.values.ndim))
        return round(min(max((clumps - _SCATTERED) / (_SOLID - _SCATTERED), 0), 1), 1)

    def has_wide_gaps(self) -> bool:
        axes = self.halved_axes
        if not axes:
            return False
        near = np.asarray(self.observed.any((1,) * self.domain.banded, keepdims=True))
        wanted = self.gaps
        for _ in range(round(math.log2(_CELL_ENTRIES) / max(len(axes), 1.5))):
            near, wanted = halve(near, axes), halve(wanted, axes)
        return bool((wanted & ~near).any())

    def halved(self) -> "GappyArray":
        axes = self.halved_axes
        counts = halve(self.observed.view(np.uint8), axes)
        means, observed = halve(self.values, axes), counts > 0
        sharing.update(means, np.divide, np.maximum(counts, 1))
        domain = replace(self.domain, shape=means.shape[1:])
        return GappyArray(means, observed, halve(self.gaps, axes) & ~observed, domain)

    def enlarged(self, coarse: Floats) -> Floats:
        """An estimate of the halved array at this one's size."""
        axes = self.halved_axes
        smooth = blur(double(coarse, self.values.shape, axes), _ENLARGING_BLUR, axes)
        for axis in axes:  # the blur took zeros from beyond the ends
            line = np.ones([n if a == axis else 1 for a, n in enumerate(smooth.shape)], np.float32)
            sharing.update(smooth, np.divide, blur(line, _ENLARGING_BLUR, [axis]))
        return smooth

    def interpolated(self, values: Floats) -> Floats:
        """`values`, which are zero where unobserved, with those entries filled smoothly."""
        # Not across bands: errors that bands shared would be taken for signal, and kept.
        axes = self.spatial_axes
        anisotropy = [_WIDENING * self.domain.anisotropy[axis - 1] for axis in axes]
        estimate = rough_fill(values, self.observed, axes, anisotropy)
        for axis in range(1, values.ndim):
            widest = _WIDEST_BRIDGE if len(axes) == 2 and axis in axes else math.inf
            bridge_empty_slices(estimate, self.observed, axis, widest)
        return estimate
