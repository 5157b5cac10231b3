import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.methods.grouped.canvas import Canvas
from tests.reference.convolution import correlate


# The larger shapes have rows that several tasks share.
@pytest.mark.parametrize("shape", [(1,), (1003,), (3, 2), (37, 2111), (5, 1, 19), (7, 6, 10, 41)])
@pytest.mark.parametrize("side", [1, 4, 17, 40])
def test_spreading_is_a_one_sided_filter_along_each_axis(shape, side):
    rng, canvas = np.random.default_rng(0), Canvas.of(shape)
    expected = rng.random((1, *shape), np.float32)
    flat, taps = canvas.holding(expected), rng.random((len(shape), side), np.float32)
    canvas.spread(flat[0], taps)
    for axis, along in enumerate(taps, 1):
        expected = correlate(expected, np.r_[along[::-1], np.zeros(side - 1)], axis)
    assert_allclose(flat, canvas.holding(expected), rtol=1e-5)
