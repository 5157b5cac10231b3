import numpy as np
import pytest

from fastktd.kernels.exemplars import choose, paste
from fastktd.kernels.matching import FAR
from fastktd.methods.grouped.canvas import Canvas, patch_on
from fastktd.runtime.simd import LANES


@pytest.mark.parametrize("inertia", [1, 1.5])
def test_choose_finds_the_cheapest_candidate_that_is_not_barred(inertia):
    rng = np.random.default_rng(0)
    canvas = rng.random((2, 900), np.float32)
    contrast = np.where(rng.random((1, 900)) < 0.5, -FAR, rng.random((1, 900), np.float32))
    targets, wanted = rng.integers(800, size=70), rng.random(70, np.float32)
    rows, samples = rng.integers(800, size=(70, 8)), np.r_[0:20:2, 900:930:3]
    sources, distances = choose(canvas, contrast, targets, wanted, rows, samples, inertia)
    for i, target in enumerate(targets):
        bases = np.add.outer(rows[i], range(LANES)).ravel()
        differences = canvas.take(bases[:, None] + samples) - canvas.take(target + samples)
        squares = np.square(differences).sum(1)
        costs = squares + np.maximum(wanted[i] - contrast[0, bases], 0)
        best = 0 if costs[0] <= inertia * costs.min() else costs.argmin()
        assert sources[i] == bases[best]
        assert distances[i] == pytest.approx(squares[best], abs=2e-3)


@pytest.mark.parametrize("sides", [(11,), (8, 8), (2, 3, 6)])
def test_paste_adds_relit_sources_and_their_weights(sides):
    rng = np.random.default_rng(1)
    canvas, shape = Canvas.of((20,) * len(sides)), (20,) * len(sides)
    values, weights = rng.random((2, *shape), np.float32), rng.random(30, np.float32)
    places = rng.integers(np.subtract(shape, sides) + 1, size=(2, 30, len(sides)))
    sums, patch = canvas.zeros(3), patch_on(canvas, sides, 2.0)
    paste(canvas.holding(values), *(places @ canvas.strides), weights, patch, 0.6, sums)
    expected = np.zeros((3, *shape))
    taper = np.prod(np.meshgrid(*(np.kaiser(side, 2) for side in sides), indexing="ij"), 0)
    for *corners, weight in zip(*places, weights, strict=True):
        target, source = (tuple(map(slice, corner, corner + sides)) for corner in corners)
        expected[2][target] += weight * taper
        for plane, total in zip(values, expected[:2], strict=True):
            change = 0.6 * np.mean(plane[target] - plane[source])
            total[target] += weight * taper * (plane[source] + change)
    np.testing.assert_allclose(canvas.view(sums), expected, atol=1e-5)
