"""Convolution against sums of shifted copies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.kernels.convolution import convolve_axis, gaussian_taps
from tests.reference.convolution import correlate


# The larger shapes have lines that cross from one task, or one run, to the next.
@pytest.mark.parametrize(
    "shape", [(1,), (70_001,), (3, 2), (37, 2111), (5, 1, 19), (7, 13, 11, 41)]
)
@pytest.mark.parametrize("taps", [[2], [1, -2, 4], [3, 0, 1, 0, 0], range(1, 18)])
def test_every_axis(shape, taps):
    values, taps = np.random.default_rng(0).standard_normal(shape, np.float32), np.float32(taps)
    for axis in range(-1, len(shape)):
        assert_allclose(convolve_axis(values, taps, axis), correlate(values, taps, axis), atol=1e-4)


def test_a_strided_source_and_a_used_target():
    values = np.random.default_rng(1).standard_normal((9, 14), np.float32).T[::-2]
    out, taps = np.full(values.shape, np.nan, np.float32), np.float32([1, 2, 5])
    assert convolve_axis(values, taps, 0, out) is out
    assert_allclose(out, correlate(values, taps, 0), atol=1e-5)


@pytest.mark.parametrize("width", [0.8, 1.3, 6])
def test_gaussian_taps_have_the_width_asked_for(width):
    taps = gaussian_taps(width)
    places = np.arange(taps.size) - taps.size // 2
    assert (taps.sum(), taps @ places) == pytest.approx((1, 0), abs=1e-6)
    assert np.sqrt(taps @ places**2) == pytest.approx(width, rel=0.02)
