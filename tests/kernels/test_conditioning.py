"""A filling pass against the same pass in plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.kernels.conditioning import (
    OBSERVED,
    WANTED,
    ConditionScratch,
    advance,
    condition_groups,
)
from fastktd.kernels.dense import matrices
from fastktd.methods.grouped.canvas import Canvas, patch_on
from fastktd.methods.grouped.filling import conditioning
from fastktd.methods.grouped.presets import PICTURE_FILLING
from fastktd.methods.grouped.sweep import Sweep
from fastktd.runtime import threads
from tests.methods.grouped.geometries import GEOMETRIES, coarse, references
from tests.reference import grouped as reference

TAPER = 1.5
STEP = replace(PICTURE_FILLING.last, group=4, solved=1, ridge=0.05, doubt=0.02, busy=1)


@pytest.mark.parametrize(("shape", "sweep", "group"), GEOMETRIES.values(), ids=GEOMETRIES)
@pytest.mark.parametrize(
    ("channels", "modelled", "seen", "noise"),
    [(1, 1, 0.06, 0), (3, 3, 0.5, 0.2), (5, 2, 0.93, 0), (19, 1, 0.3, 0)],
)
def test_a_whole_pass(shape, sweep, group, channels, modelled, seen, noise):
    rng, canvas, guide = np.random.default_rng(1), Canvas.of(shape), coarse(shape)
    estimate = rng.standard_normal((channels, *shape), np.float32)
    observed = rng.random(shape) < seen
    wanted = ~observed & (rng.random(shape) < 0.8)  # the rest is ignored
    observed.flat[:2], wanted.flat[:2] = (True, False), (False, True)
    step = replace(STEP, group=group, solved=group - 2, emphasis=3, fading=1, own=0.5, power=0.6)
    how = conditioning(step, replace(sweep, planes=modelled), noise, 0)
    patch = patch_on(canvas, sweep.patch, TAPER)
    size = patch.offsets.size
    prior = matrices(1, size, size)[0]
    prior[:size, :size] = 0.1 * 0.7 ** np.abs(np.subtract.outer(range(size), range(size)))

    scratch = ConditionScratch.of(threads.workers(), how, size, channels)
    state = (observed * OBSERVED | wanted * WANTED).astype(np.uint8)
    sums, totals = canvas.zeros(channels), canvas.zeros(1)
    arrays = *map(canvas.holding, (estimate, estimate, state[None], guide[None])), sums, totals
    sweep.run(canvas, condition_groups, group, float, patch, how, scratch, prior, *arrays)

    plain_sums, plain_totals = reference.condition(
        estimate, observed, wanted, guide, sweep, references(canvas, sweep), how,
        prior[:size, :size], TAPER,
    )  # fmt: skip
    assert plain_totals[wanted].any()
    assert_allclose(totals, canvas.holding(plain_totals[None]), rtol=1e-3)
    shares = np.maximum(totals, 1e-9)
    assert_allclose(sums / shares, canvas.holding(plain_sums) / shares, atol=2e-3)


@pytest.mark.parametrize(("step", "chance"), [(0, 0.1), (0.3, 0.3), (0.7, 0.7), (2, 1)])
def test_references_are_drawn_as_often_as_their_last_step_was_large(step, chance):
    canvas, sweep = Canvas.of((240, 240)), Sweep((2, 2), (2, 2), (3, 3), (1, 1), 0)
    estimate, patch = coarse((1, 240, 240)), patch_on(canvas, (2, 2), 0)
    state = np.tile(np.uint8([OBSERVED, WANTED]), (1, 240, 120))
    drawn = []
    for seed in (1, 2):
        how = conditioning(STEP, replace(sweep, number=seed), 0, 4)
        scratch, totals = ConditionScratch.of(threads.workers(), how, 4, 1), canvas.zeros(1)
        arrays = *map(canvas.holding, (estimate, estimate - step, state, estimate)), canvas.zeros(1)
        settings = patch, how, scratch, matrices(1, 4, 4)[0]
        sweep.run(canvas, condition_groups, 4, float, *settings, *arrays, totals)
        drawn.append(canvas.view(totals) > 0)
    assert np.mean(drawn) == pytest.approx(chance, abs=0.02)
    assert np.mean(drawn[0] & drawn[1]) == pytest.approx(chance**2, abs=0.02)


def test_advance():
    rng = np.random.default_rng(2)
    estimate, last, sums = rng.random((3, 2, 40_003), np.float32)
    totals = rng.random((1, 40_003), np.float32)
    totals[totals < 0.3] = 0
    state = rng.choice(np.uint8([0, OBSERVED, WANTED]), totals.shape)
    now = np.divide(sums, totals, out=last.copy(), where=(totals > 0) & (state == WANTED))
    ahead = now + 0.6 * (now - last)
    advance(estimate, last, sums, totals, state, 0.6)
    assert_allclose(last, now, atol=1e-5)
    assert_allclose(estimate, ahead, atol=1e-5)
    assert not sums.any()
    assert not totals.any()
