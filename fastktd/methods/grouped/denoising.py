"""Denoising by groups: a pilot from the noisy patches, then passes that each refine it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastktd.kernels.convolution import gaussian_taps
from fastktd.kernels.patches import clear
from fastktd.kernels.shrinking import Shrinkage, ShrinkScratch, settle, shrink_groups
from fastktd.methods.grouped.canvas import Canvas, patch_on, taps
from fastktd.methods.grouped.presets import TAPER, CleanPass
from fastktd.methods.grouped.shapes import Domain, sweep_over
from fastktd.methods.grouped.sweep import Sweep
from fastktd.runtime import sharing, threads
from fastktd.runtime.arrays import Floats
from fastktd.runtime.progress import Report, part, stages_of


def _shrinkage(step: CleanPass, has_pilot: bool, candidates: int) -> Shrinkage:
    group, variance = min(step.group, candidates), step.noise**2
    # Noisy patches carry the noise's variance in their own Gram matrix already.
    pull = step.ridge if has_pilot else step.ridge + 1
    levels = (np.float32(variance * level) for level in (step.ridge, pull, step.flat))
    return Shrinkage(group, min(step.kept, group), has_pilot, step.mixes_patches, *levels)


def _shrink(
    canvas: Canvas, sweep: Sweep, step: CleanPass, arrays: Sequence[Floats], report: Report
) -> None:
    """Run a pass on the canvases (noisy, pilot, sums, totals): joined channels, then the others."""
    how = _shrinkage(step, sweep.number > 0, math.prod(sweep.window))
    count = len(arrays[0])
    joined = min(step.joined, count) if step.joined > 1 else 0
    runs = [(a, b, n) for a, b, n in ((0, joined, joined), (joined, count, 1)) if a < b]
    for first, last, planes in runs:
        patch = patch_on(canvas, sweep.patch, TAPER, planes)
        scratch = ShrinkScratch.of(threads.workers(), how, patch.offsets.size)
        rows = (array[first:last].reshape(-1, planes * canvas.plane) for array in arrays)
        stage = part(report, first / count, last / count)
        matched = replace(sweep, planes=min(step.planes, last - first))
        matched.run(canvas, shrink_groups, how.group, stage, patch, how, scratch, *rows)
    arrays[-1][1:joined] = arrays[-1][0]


def clean(noisy: Floats, domain: Domain, passes: Sequence[CleanPass], report: Report) -> Floats:
    """Remove unit white noise from a canvas of uncorrelated channels, which is overwritten.

    The first channels guide the matching. Each pass filters what the last one left of the noise.
    """
    canvas, stages = Canvas.of(domain.shape), stages_of(report, len(passes))
    pilot, sums, totals = (canvas.zeros(len(noisy)) for _ in range(3))
    if passes[0].blur:
        canvas.correlate(noisy, gaussian_taps(passes[0].blur, 2), pilot, sums)
        clear(sums)
    else:
        sharing.copy(noisy, pilot)
    for number, step in enumerate(passes):
        sweep = sweep_over(domain, step, number)
        arrays = [array[: step.filtered] for array in (noisy, pilot, sums, totals)]
        _shrink(canvas, sweep, step, arrays, next(stages))
        # Spreading each weight over its patch once, here, halves the work of blending.
        for weights in totals[: step.filtered]:
            canvas.spread(weights, [taps(side, TAPER) for side in sweep.patch])
        coming = passes[number + 1] if number + 1 < len(passes) else replace(step, leak=0)
        settle(
            noisy.ravel(), pilot.ravel(), sums.ravel(), totals.ravel(), coming.noise / step.noise,
            coming.leak,
        )  # fmt: skip
    return pilot
