import numpy as np
import pytest

from fastktd.kernels.noise import broken_line


@pytest.mark.parametrize("size", [1, 2047, 5000])
@pytest.mark.parametrize("count", [2, 30])
def test_broken_line_interpolates_and_continues_straight(size, count):
    rng = np.random.default_rng(size)
    knots, heights = rng.uniform(0.1, 1, (2, count)).cumsum(1)
    source = rng.uniform(-5, 25, size).astype(np.float32)
    segment = np.clip(np.searchsorted(knots, source) - 1, 0, count - 2)
    slopes = np.diff(heights) / np.diff(knots)
    result = np.empty_like(source)
    broken_line(source, knots, heights, result)
    expected = heights[segment] + slopes[segment] * (source - knots[segment])
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-5)
