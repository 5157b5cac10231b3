"""Denoising by groups: a pilot from the noisy patches, then passes that each refine it."""

import math
from collections.abc import Sequence

import numpy as np

from fastktd.arrays import Floats
from fastktd.grouped.canvas import Canvas, patch_on, taps
from fastktd.grouped.presets import CleanPass
from fastktd.grouped.shapes import Terrain
from fastktd.kernels import threads
from fastktd.kernels.shrinking import Shrinkage, ShrinkScratch, settle, shrink_groups
from fastktd.progress import Report, part


def _shrinkage(step: CleanPass, has_pilot: bool, candidates: int) -> Shrinkage:
    group, variance = min(step.group, candidates), step.noise**2
    # Noisy patches carry the noise's variance in their own Gram matrix already.
    pull = step.ridge if has_pilot else step.ridge + 1
    levels = (np.float32(variance * level) for level in (step.ridge, pull, step.flat))
    return Shrinkage(group, min(step.kept, group), has_pilot, step.mixes_patches, *levels)


def clean(values: Floats, terrain: Terrain, passes: Sequence[CleanPass], report: Report) -> Floats:
    """Remove unit white noise from uncorrelated channels, of which the first guides the matching."""
    canvas = Canvas.of(terrain.shape)
    noisy = pilot = canvas.holding(values)
    totals, spare = canvas.zeros(len(values)), canvas.zeros(1)
    for number, step in enumerate(passes):
        sweep = terrain.sweep(number, step)
        how = _shrinkage(step, number > 0, math.prod(sweep.window))
        patch = patch_on(canvas, sweep.patch, step.taper)
        scratch = ShrinkScratch.of(threads.workers(), how, patch.offsets.size)
        stage = part(report, number / len(passes), (number + 1) / len(passes))
        sums = canvas.zeros(len(values))
        sweep.run(
            canvas, shrink_groups, how.group, stage, patch, how, scratch, noisy, pilot, sums, totals
        )
        # Spreading each weight over its patch once, here, halves the work of blending.
        windows = [np.r_[taps(side, step.taper), np.zeros(side - 1, "f4")] for side in sweep.patch]
        keep = passes[min(number + 1, len(passes) - 1)].noise / step.noise
        for planes in zip(noisy, pilot, sums, totals, strict=True):
            weights = canvas.correlated(planes[-1], spare[0], planes[-1], windows)
            settle(*planes[:-1], weights, keep)
        pilot, totals[...] = sums, 0
    return canvas.view(pilot)
