"""Filling by groups: a start from coarser scales, then passes that each learn from the last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastktd.arrays import Array, Bools, Floats
from fastktd.grouped import channels, presets
from fastktd.grouped.canvas import Canvas, patch_on
from fastktd.grouped.gaps import bridge_empty_slices, clumping
from fastktd.grouped.presets import FillPass
from fastktd.grouped.priors import prior
from fastktd.grouped.shapes import Terrain
from fastktd.kernels import threads
from fastktd.kernels.conditioning import (
    OBSERVED, WANTED, Conditioning, ConditionScratch, advance, condition_groups,
)
from fastktd.kernels.convolution import convolve_lines, gaussian_taps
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
        return [a for a in range(1 + self.terrain.banded, self.values.ndim) if self.values.shape[a] > 1]

    def passes(self, quality: Quality) -> list[FillPass]:
        observed = np.count_nonzero(self.observed)
        share = observed / (observed + np.count_nonzero(self.gaps))
        clumps = clumping(self.gaps, self.observed, range(1, self.values.ndim))
        kind = "bands" if self.terrain.banded else self.terrain.dimensions
        return presets.fill_passes(kind, quality, share, clumps)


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
    means = halve(field.values, axes) / np.maximum(halve(field.observed.astype(np.float32), axes), 1)
    terrain = replace(field.terrain, shape=means.shape[1:])
    return Field(means, observed, gaps & ~observed, terrain), axes


def _interpolated(values: Floats, field: Field) -> Floats:
    # Not across bands: errors that bands shared would be taken for signal, and kept.
    axes = field.spatial_axes
    stretch = [field.terrain.stretch[axis - 1] ** presets.SPARSE["follow"] * presets.SPARSE["width"] for axis in axes]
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


def _blurred(plane: Floats, out: Floats, spare: Floats, canvas: Canvas, width: float) -> Floats:
    """`plane` blurred into `out`, by way of `spare`, which is left zero."""
    if width < _LEAST_BLUR:
        return plane
    for remaining, stride in reversed(list(enumerate(canvas.strides))):
        target = spare if remaining % 2 else out
        convolve_lines(plane, target, gaussian_taps(width, 2), canvas.plane, stride)
        plane = target
    spare[...] = 0
    return out


def refine(
    estimate: Floats, state: Array, terrain: Terrain, passes: Sequence[FillPass], report: Report,
    noisy: Floats | None = None, guide: Floats | None = None,
) -> None:  # fmt: skip
    """Improve the canvas `estimate` in place, wherever `state` says that it is wanted.

    Observed entries are read from `estimate`, or from `noisy`, whose noise has unit variance.
    """
    canvas = Canvas.of(terrain.shape)
    last, sums = estimate.copy(), canvas.zeros(len(estimate))
    totals, blurred = canvas.zeros(1), canvas.zeros(1)
    for number, step in enumerate(passes):
        sweep = terrain.sweep(
            number, step.entries, step.cover, step.candidates, step.samples, step.following
        )
        group = min(round(step.group), math.prod(sweep.window))
        levels = map(np.float32, (step.ridge, noisy is not None, step.doubt))
        how = Conditioning(group, min(max(round(step.solved), 1), group), min(_AVERAGED, group), *levels)
        patch = patch_on(canvas, sweep.patch, step.taper)
        scratch = ConditionScratch.of(threads.workers(), group, patch.offsets.size, len(estimate))
        matched = _blurred(estimate[:1] if guide is None else guide, blurred, totals, canvas, step.blur)
        covariance = prior(estimate[0], canvas, terrain, sweep.patch, patch.offsets, step)
        stage = part(report, number / len(passes), (number + 1) / len(passes))
        arrays = estimate if noisy is None else noisy, state, estimate, matched, sums, totals
        sweep.run(canvas, condition_groups, group, stage, patch, how, scratch, covariance, *arrays)
        momentum = passes[number + 1].momentum if number + 1 < len(passes) else 0
        advance(estimate, last, sums, totals, state, momentum)


def fill(field: Field, quality: Quality, report: Report) -> Floats:
    """An estimate of the whole field."""
    first = start(field, quality)
    if not field.gaps.any():
        return first
    canvas, axes = Canvas.of(field.terrain.shape), channels.principal_axes(first)[1]
    estimate = canvas.holding(channels.mixed(axes, first))
    del first
    state = canvas.holding(field.observed * np.uint8(OBSERVED) | field.gaps * np.uint8(WANTED))
    refine(estimate, state, field.terrain, field.passes(quality), report)
    return channels.mixed(axes.T, canvas.view(estimate))


def fill_and_clean(field: Field, quality: Quality, report: Report, clean) -> Floats:
    """An estimate of the whole field, whose observed entries carry unit white noise."""
    canvas, first = Canvas.of(field.terrain.shape), start(field, quality)
    axes = channels.signal_subspace(first)
    estimate = canvas.holding(clean(channels.mixed(axes, first), part(report, 0, 0.3)))
    noisy = canvas.holding(channels.mixed(axes, field.values))
    state = canvas.holding(field.observed * np.uint8(OBSERVED) | (field.observed | field.gaps) * np.uint8(WANTED))
    passes = presets.noisy_passes(field.passes(quality))
    # One channel at a time, as each has its own ratio of signal to noise.
    for channel in range(len(axes)):
        one, shares = slice(channel, channel + 1), 0.3 + 0.7 * np.array([channel, channel + 1]) / len(axes)
        guide = estimate[:1] if channel else None
        refine(estimate[one], state, field.terrain, passes, part(report, *shares), noisy[one], guide)
    return channels.mixed(axes.T, canvas.view(estimate))
