"""Gathering and blending against slices of ordinary arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastktd.kernels import patches
from fastktd.kernels.dense import matrices
from fastktd.methods.grouped.canvas import Canvas, patch_on
from fastktd.runtime.compiling import compiled
from tests.methods.grouped.geometries import GEOMETRIES
from tests.reference import grouped as reference

gather, blend = (compiled(step.py_func) for step in (patches.gather, patches.blend))


@pytest.mark.parametrize(("shape", "sweep", "group"), GEOMETRIES.values(), ids=GEOMETRIES)
def test_gather_and_blend(shape, sweep, group):
    rng, canvas = np.random.default_rng(2), Canvas.of(shape)
    values, patch = rng.standard_normal((2, *shape), np.float32), patch_on(canvas, sweep.patch, 2)
    corners = rng.integers(0, np.subtract(shape, sweep.patch) + 1, (group, len(shape)))
    corners[0] = np.subtract(shape, sweep.patch)
    bases, size = corners @ canvas.strides, patch.offsets.size
    rows = matrices(1, group, size)[0]
    expected = reference.rows(values[1], corners, sweep.patch)

    gather(rows, canvas.holding(values), canvas.plane, bases, group, patch)
    assert_array_equal(rows[:group, :size], expected)
    assert np.count_nonzero(rows) == expected.size

    sums, blended = canvas.zeros(1), np.zeros((1, *shape))
    for member, place in enumerate(corners):
        blend(sums, bases[member], rows, member, np.float32(member + 1), patch)
        weights = (member + 1) * reference.window(sweep.patch, 2)
        blended[0][reference.box(place, sweep.patch)] += weights * rows[member, :size].reshape(
            sweep.patch
        )
    assert_allclose(sums, canvas.holding(blended), atol=1e-3)
