"""A denoising pass against the same pass in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.kernels.shrinking import Shrinkage, ShrinkScratch, settle, shrink_groups
from fastktd.methods.grouped.canvas import Canvas, patch_on
from fastktd.runtime import threads
from tests.methods.grouped.geometries import GEOMETRIES, coarse, references
from tests.reference import grouped as reference

TAPER = 2


def one_pass(noisy, pilot, sweep, how):
    canvas = Canvas.of(noisy.shape[1:])
    patch = patch_on(canvas, sweep.patch, TAPER)
    scratch = ShrinkScratch.of(threads.workers(), how, patch.offsets.size)
    results = canvas.zeros(len(noisy)), canvas.zeros(len(noisy))
    arrays = canvas.holding(noisy), canvas.holding(pilot), *results
    sweep.run(canvas, shrink_groups, how.group, float, patch, how, scratch, *arrays)
    return results


@pytest.mark.parametrize(("shape", "sweep", "group"), GEOMETRIES.values(), ids=GEOMETRIES)
@pytest.mark.parametrize("has_pilot", [False, True], ids=["first", "later"])
@pytest.mark.parametrize("mixes_patches", [False, True], ids=["entries", "patches"])
def test_a_whole_pass(shape, sweep, group, has_pilot, mixes_patches):
    canvas, pilot = Canvas.of(shape), coarse((3, *shape))
    pilot[1] *= 0.01  # a flat channel between two that are not
    pilot[2, ..., : shape[-1] // 2] *= 0.1  # and stacks of which only some groups are flat
    noise = np.random.default_rng(1).standard_normal(pilot.shape, np.float32)
    noisy = pilot + noise if has_pilot else pilot
    levels = np.float32([0.6, 0.6, 0.03] if has_pilot else [0.6, 0.9, 0])
    how = Shrinkage(group, group - 2, has_pilot, mixes_patches, *levels)
    expected = reference.shrink(noisy, pilot, sweep, references(canvas, sweep), how, TAPER)
    for result, plain in zip(one_pass(noisy, pilot, sweep, how), expected, strict=True):
        assert_allclose(result, canvas.holding(plain), atol=2e-5 * np.abs(plain).max())


@pytest.mark.parametrize("mixes_patches", [False, True], ids=["entries", "patches"])
@pytest.mark.parametrize("scale", [1e3, 1e6, 1e12])
def test_singular_groups_far_above_the_noise_are_left_as_they_are(mixes_patches, scale):
    shape, sweep, group = GEOMETRIES["picture"]
    canvas, wave = (
        Canvas.of(shape),
        np.float32(scale * np.sin(0.7 * np.indices(shape).sum(0)))[None],
    )
    how = Shrinkage(group, group, True, mixes_patches, *np.float32([1, 1, 0]))
    sums, totals = map(canvas.view, one_pass(wave, wave, sweep, how))
    weights = np.zeros(shape)
    for corner in np.argwhere(totals[0]):
        weights[reference.box(corner, sweep.patch)] += totals[0, *corner] * reference.window(
            sweep.patch, TAPER
        )
    assert_allclose(sums / weights, 0, atol=1e-4 * scale)


def test_settle():
    noisy, pilot, sums, totals = np.random.default_rng(2).random((4, 40_003), np.float32)
    totals[totals < 0.3] = 0
    estimate = np.where(totals > 0, noisy - sums / np.maximum(totals, 0.3), pilot)
    kept = estimate + 0.4 * (noisy - estimate)
    settle(noisy, pilot, sums, totals, 0.4, -0.1)
    assert_allclose(pilot, estimate - 0.1 * (kept - estimate), atol=1e-5)
    assert_allclose(noisy, kept, atol=1e-5)
    assert not sums.any()
    assert not totals.any()
