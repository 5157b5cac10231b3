"""Filling by groups: a start from coarser scales, then passes that each learn from the last."""

import math
from dataclasses import replace

import numpy as np

from fastktd.kernels.conditioning import (
    OBSERVED,
    WANTED,
    Conditioning,
    ConditionScratch,
    advance,
    condition_groups,
)
from fastktd.kernels.convolution import gaussian_taps
from fastktd.kernels.patches import clear
from fastktd.methods.grouped import channels
from fastktd.methods.grouped.canvas import Canvas, patch_on
from fastktd.methods.grouped.gappy import GappyArray
from fastktd.methods.grouped.presets import FillPass
from fastktd.methods.grouped.priors import prior
from fastktd.methods.grouped.schedule import fill_schedules
from fastktd.methods.grouped.shapes import dimensions, sweep_over
from fastktd.methods.grouped.sweep import Sweep
from fastktd.methods.protocols import DEFAULT_QUALITY, Quality
from fastktd.runtime import sharing, threads
from fastktd.runtime.arrays import Array, Bools, Floats, Indices, Shape
from fastktd.runtime.progress import Report, stages_of

# For a channel with no detail of its own, the nearest patches say most about the mean.
_AVERAGED = 12
# A narrower blur changes nothing.
_LEAST_BLUR = 0.3
# A quantile of this many patches, which a few wild ones cannot move.
_TYPICAL, _PROBES = 0.8, 256


def _state(observed: Bools, gaps: Bools, out: Array) -> None:
    np.bitwise_or(observed * np.uint8(OBSERVED), gaps * np.uint8(WANTED), out=out)


def conditioning(step: FillPass, sweep: Sweep, noise: float, typical_step: float) -> Conditioning:
    """A pass's settings as the kernel takes them."""
    group = min(round(step.group), math.prod(sweep.window))
    solved, averaged = (min(count, group) for count in (max(round(step.solved), 1), _AVERAGED))
    ranks = np.arange(group, dtype=np.float32)
    counts = np.where(ranks, 1, np.float32(step.emphasis))
    shares = counts * np.exp(-step.fading / group * ranks) * (ranks < [[group], [averaged]])
    return Conditioning(
        group, solved, averaged, np.float32(step.ridge), np.float32(noise), np.float32(step.doubt),
        sweep.planes, np.float32(step.busy * typical_step), sweep.number,
        (shares / shares.sum(1, keepdims=True)).astype(np.float32), np.sqrt(counts / counts.mean()),
        np.float32(step.own), np.float32(step.power),
    )  # fmt: skip


class _Refiner:
    """An estimate on its canvas, in principal channels, and the passes that improve it."""

    def __init__(self, data: GappyArray, quality: Quality, noise: float, report: Report) -> None:
        self.domain, self.canvas, self.noise = data.domain, Canvas.of(data.domain.shape), noise
        first = _start(data, quality, report)
        self.axes, self.modelled = channels.detail_axes(first)
        self.estimate, self.last, self.sums = (self.canvas.zeros(len(first)) for _ in range(3))
        channels.mixed(self.axes, first, self.canvas.view(self.estimate))
        del first
        sharing.copy(self.estimate, self.last)
        self.state = np.zeros((1, self.canvas.plane), np.uint8)
        sharing.elementwise(_state, data.observed, data.gaps, out=self.canvas.view(self.state))
        self.totals, self.blurred = self.canvas.zeros(1), self.canvas.zeros(self.modelled)

    def _guide(self, width: float) -> Floats:
        """What patches are matched on: early estimates are too speckled to use as they are."""
        leading, spare = self.estimate[: self.modelled], self.sums[: self.modelled]
        if width < _LEAST_BLUR:
            return leading
        self.canvas.correlate(leading, gaussian_taps(width, 2), self.blurred, spare)
        clear(spare)
        return self.blurred

    def _typical_step(self, patch: Shape, offsets: Indices) -> float:
        """The energy of the last step in a patch that moved more than most."""
        places = (self.canvas.corners(patch, _PROBES) @ self.canvas.strides)[:, None] + offsets
        energies = np.square(self.estimate[0, places] - self.last[0, places]).sum(1)
        return float(np.sort(energies)[int(_TYPICAL * len(energies))])

    def run(self, number: int, step: FillPass, momentum: float, report: Report) -> None:
        """One pass, and an extrapolation by `momentum` of its step for the next to learn from."""
        sweep = replace(sweep_over(self.domain, step, number), planes=self.modelled)
        patch = patch_on(self.canvas, sweep.patch, 0)
        typical = self._typical_step(sweep.patch, patch.offsets)
        how = conditioning(step, sweep, self.noise, typical)
        size, count = patch.offsets.size, len(self.estimate)
        scratch = ConditionScratch.of(threads.workers(), how, size, count)
        added = prior(self.estimate[0], self.canvas, self.domain, sweep.patch, patch.offsets, step)
        guide = self._guide(step.blur)
        arrays = added, self.estimate, self.last, self.state, guide, self.sums, self.totals
        sweep.run(self.canvas, condition_groups, how.group, report, patch, how, scratch, *arrays)
        advance(self.estimate, self.last, self.sums, self.totals, self.state, momentum)

    def result(self) -> Floats:
        del self.last, self.sums, self.totals, self.blurred
        return channels.mixed(self.axes.T, self.canvas.view(self.estimate))


def _start(data: GappyArray, quality: Quality, report: Report) -> Floats:
    """An interpolation; where gaps are wide, of what the half-size array's fill leaves over."""
    if not data.has_wide_gaps():
        return data.interpolated(data.values)
    if dimensions(data.domain.shape) == 3 and not data.solidity:
        quality = "fast"  # a volume's own passes reach across the few wide gaps that chance leaves
    estimate = data.enlarged(fill(data.halved(), quality, report))
    residual = sharing.elementwise(np.subtract, data.values, estimate, out=np.empty_like(estimate))
    sharing.update(residual, np.multiply, data.observed)
    return sharing.update(estimate, np.add, data.interpolated(residual))


def _fill_once(
    data: GappyArray, passes: list[FillPass], quality: Quality, noise: float, report: Report
) -> Floats:
    stages = stages_of(report, 1 + len(passes))
    refiner = _Refiner(data, quality, noise, next(stages))
    for number, step in enumerate(passes):
        momentum = passes[number + 1].momentum if number + 1 < len(passes) else 0
        refiner.run(number, step, momentum, next(stages))
    return refiner.result()


def fill(data: GappyArray, quality: Quality, report: Report, noise: float = 0) -> Floats:
    """An estimate of the whole array. `noise` is the variance allowed for on observed entries."""
    if not data.gaps.any():
        return data.interpolated(data.values)
    first, *others = fill_schedules(data, quality)
    stages = stages_of(report, 1 + len(others))
    # Each of several fills makes its own start, so that start is of the usual quality.
    quality = DEFAULT_QUALITY if others else quality
    estimate = _fill_once(data, first, quality, noise, next(stages))
    for passes in others:
        estimate += _fill_once(data, passes, quality, noise, next(stages))
    if others:
        estimate /= 1 + len(others)
    return estimate
