"""Filling by groups: a start from coarser scales, then passes that each learn from the last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastktd.arrays import Bools, Floats
from fastktd.grouped import channels, presets
from fastktd.grouped.canvas import Canvas, patch_on
from fastktd.grouped.gaps import bridge_empty_slices, clumping
from fastktd.grouped.presets import FillPass
from fastktd.grouped.priors import prior
from fastktd.grouped.shapes import Terrain
from fastktd.kernels import threads
from fastktd.kernels.conditioning import (
    OBSERVED,
    WANTED,
    Conditioning,
    ConditionScratch,
    advance,
    condition_groups,
)
from fastktd.kernels.convolution import gaussian_taps
from fastktd.method import Quality
from fastktd.progress import Report, part, silent
from fastktd.rough import blur, double, halve, rough_fill

# Channels after the first vary little, and their nearest patches say most about their mean.
_AVERAGED = 12
# A narrower blur changes nothing.
_LEAST_BLUR = 0.3
# An axis shorter than this is not halved.
_SHORTEST_HALVED = 16


@dataclass(frozen=True)
class Field:
    """Channels that share their gaps. The masks have one plane; `values` is zero where unobserved."""

    values: Floats
    observed: Bools
    gaps: Bools
    terrain: Terrain

    @property
    def spatial_axes(self) -> list[int]:
        return [
            a for a in range(1 + self.terrain.banded, self.values.ndim) if self.values.shape[a] > 1
        ]

    def passes(self, quality: Quality) -> list[FillPass]:
        observed, terrain = np.count_nonzero(self.observed), self.terrain
        share = float(observed / (observed + np.count_nonzero(self.gaps)))
        clumps = clumping(self.gaps, self.observed, range(1, self.values.ndim))
        kind = "bands" if terrain.banded else terrain.dimensions
        return presets.fill_passes(kind, quality, share, clumps, terrain.grain)


def _coarser(field: Field) -> tuple[Field, list[int]] | None:
    """The field at half the size, and the axes halved, if some gap is too far from data."""
    axes = [axis for axis in field.spatial_axes if field.values.shape[axis] >= _SHORTEST_HALVED]
    if not axes:
        return None
    observed, gaps = halve(field.observed, axes), halve(field.gaps, axes)
    near, wanted = observed.any(1, keepdims=True) if field.terrain.banded else observed, gaps
    for _ in range(round(math.log2(presets.SPARSE["cell"]) / max(len(axes), 1.5)) - 1):
        near, wanted = halve(near, axes), halve(wanted, axes)
    if not (wanted & ~near).any():
        return None
    means = halve(field.values, axes) / np.maximum(
        halve(field.observed.astype(np.float32), axes), 1
    )
    terrain = replace(field.terrain, shape=means.shape[1:])
    return Field(means, observed, gaps & ~observed, terrain), axes


def _interpolated(values: Floats, field: Field) -> Floats:
    # Not across bands: errors that bands shared would be taken for signal, and kept.
    axes = field.spatial_axes
    stretch = [
        field.terrain.stretch[axis - 1] ** presets.SPARSE["follow"] * presets.SPARSE["width"]
        for axis in axes
    ]
    estimate = rough_fill(values, field.observed, axes, stretch)
    bridge_empty_slices(estimate, field.observed)
    return estimate


def start(field: Field, quality: Quality) -> Floats:
    """A first estimate: an interpolation, on top of the half-size field's fill where there is one."""
    coarser = _coarser(field)
    if coarser is None:
        return _interpolated(field.values, field)
    coarse, axes = coarser
    base = blur(double(fill(coarse, quality, silent), field.values.shape, axes), 0.8, axes)
    base /= blur(np.ones(field.observed.shape, np.float32), 0.8, axes)
    base += _interpolated((field.values - base) * field.observed, field)
    return base


class _Refiner:
    """An estimate on its canvas, in principal channels, and the passes that improve it."""

    def __init__(self, first: Floats, field: Field, noise: float) -> None:
        self.terrain, self.canvas, self.noise = field.terrain, Canvas.of(field.terrain.shape), noise
        self.axes = channels.principal_axes(first)[1]
        self.estimate = self.canvas.holding(channels.mixed(self.axes, first))
        self.state = self.canvas.holding(
            field.observed * np.uint8(OBSERVED) | field.gaps * np.uint8(WANTED)
        )
        self.last, self.sums = self.estimate.copy(), self.canvas.zeros(len(first))
        self.totals, self.blurred = self.canvas.zeros(1), self.canvas.zeros(1)

    def _guide(self, width: float) -> Floats:
        """What patches are matched on: early estimates are too speckled to use as they are."""
        if width < _LEAST_BLUR:
            return self.estimate[:1]
        axes = len(self.canvas.shape)
        turns = (self.blurred, self.totals) if axes % 2 else (self.totals, self.blurred)
        self.canvas.correlated(self.estimate[:1], *turns, [gaussian_taps(width, 2)] * axes)
        self.totals[...] = 0
        return self.blurred

    def run(self, number: int, step: FillPass, momentum: float, report: Report) -> None:
        """One pass, and an extrapolation by `momentum` of its step for the next to learn from."""
        sweep = self.terrain.sweep(number, step)
        group = min(round(step.group), math.prod(sweep.window))
        solved, averaged = (min(count, group) for count in (max(round(step.solved), 1), _AVERAGED))
        how = Conditioning(
            group, solved, averaged, *np.float32([step.ridge, self.noise, step.doubt])
        )
        patch = patch_on(self.canvas, sweep.patch, step.taper)
        scratch = ConditionScratch.of(
            threads.workers(), group, patch.offsets.size, len(self.estimate)
        )
        covariance = prior(
            self.estimate[0], self.canvas, self.terrain, sweep.patch, patch.offsets, step
        )
        arrays = self.estimate, self.state, self._guide(step.blur), self.sums, self.totals
        sweep.run(
            self.canvas, condition_groups, group, report, patch, how, scratch, covariance, *arrays
        )
        advance(self.estimate, self.last, self.sums, self.totals, self.state, momentum)

    def result(self) -> Floats:
        del self.last, self.sums, self.totals, self.blurred
        return channels.mixed(self.axes.T, self.canvas.view(self.estimate))


def fill(field: Field, quality: Quality, report: Report, noise: float = 0) -> Floats:
    """An estimate of the whole field. `noise` is the variance allowed for on observed entries."""
    if not field.gaps.any():
        return start(field, quality)
    passes, refiner = field.passes(quality), _Refiner(start(field, quality), field, noise)
    for number, step in enumerate(passes):
        momentum = passes[number + 1].momentum if number + 1 < len(passes) else 0
        refiner.run(
            number, step, momentum, part(report, number / len(passes), (number + 1) / len(passes))
        )
    return refiner.result()
