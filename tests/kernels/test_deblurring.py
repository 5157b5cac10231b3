"""A pass for correlated noise against the same pass in plain NumPy."""

import numpy as np
import pytest

from fastktd.methods.grouped.canvas import Canvas
from fastktd.methods.grouped.deconvolving import filtered
from fastktd.methods.grouped.presets import TAPER
from tests.methods.grouped.geometries import GEOMETRIES, coarse, references
from tests.reference import grouped as reference


@pytest.mark.parametrize(("shape", "sweep", "group"), GEOMETRIES.values(), ids=GEOMETRIES)
def test_a_whole_pass(shape, sweep, group):
    rng, canvas, patch = np.random.default_rng(1), Canvas.of(shape), sweep.patch
    pilot, size, kept = coarse((2, *shape)), int(np.prod(patch)), group - 2
    noisy = pilot + rng.standard_normal(pilot.shape, np.float32)
    variances, shares = 0.5 + rng.random(pilot.shape, np.float32), rng.dirichlet([5] * group)
    noise = np.cov(rng.normal(size=(size, 3 * size))).reshape(size, size)
    sums, totals, window = (
        np.zeros(pilot.shape),
        np.zeros(pilot.shape),
        reference.window(patch, TAPER),
    )
    for corner, origin in references(canvas, sweep):
        members = reference.nearest(pilot[0], sweep, corner, origin, group)
        for channel in range(2):
            arrays = (array[channel] for array in (noisy, pilot, variances))
            given, model, spread = (reference.rows(array, members, patch) for array in arrays)
            level, variance = given[:kept].mean(), shares @ spread[:, size // 2]
            gram = (model - level).T * shares @ (model - level)
            theta = np.linalg.solve(gram + variance * noise, gram)
            weight = window / ((np.trace(theta) + 1) * variance)
            for member, row in zip(members[:kept], (given - level) @ theta + level, strict=False):
                sums[channel][reference.box(member, patch)] += weight * row.reshape(patch)
                totals[channel][reference.box(member, patch)] += weight
    arrays = [canvas.holding(array) for array in (variances, noisy, pilot)]
    result = filtered(canvas, sweep, shares.astype(np.float32), kept, noise, arrays, float)
    expected = np.divide(sums, totals, out=pilot.astype(float), where=totals > 0)
    np.testing.assert_allclose(result, expected, atol=2e-3 * np.abs(expected).max())
