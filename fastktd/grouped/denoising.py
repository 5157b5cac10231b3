"""Denoising by groups: a pilot from the noisy patches, then passes that each refine it."""

import math
from collections.abc import Sequence

import numpy as np

from fastktd.arrays import Floats
from fastktd.grouped.canvas import Canvas, patch_on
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
    noisy = canvas.holding(values)
    pilot, sums, totals = (canvas.zeros(len(values)) for _ in range(3))
    for number, step in enumerate(passes):
        sweep = terrain.sweep(
            number, step.entries, step.cover, step.candidates, step.samples, step.following
        )
        how = _shrinkage(step, number > 0, math.prod(sweep.window))
        patch = patch_on(canvas, sweep.patch, step.taper)
        scratch = ShrinkScratch.of(threads.workers(), how, patch.offsets.size)
        stage = part(report, number / len(passes), (number + 1) / len(passes))
        arguments = patch, how, scratch, noisy, pilot if number else noisy, sums, totals
        sweep.run(canvas, shrink_groups, how.group, stage, *arguments)
        following = passes[min(number + 1, len(passes) - 1)]
        settle(noisy, pilot, sums, totals, keep=following.noise / step.noise)
    return canvas.view(pilot)
