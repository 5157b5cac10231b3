import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.kernels.interpolation import bridge_rows


@pytest.mark.parametrize("rate", [1e-5, 0.05, 2])
def test_a_bridge_is_kriging_with_an_exponential_covariance(rate):
    rng, places = np.random.default_rng(0), np.arange(60)
    seen = (rng.random(60) < 0.3) | (places % 59 == 0)
    row = np.float32(rng.normal(size=60) * seen)
    covariance = np.exp(-rate * np.abs(places[:, None] - places[seen]))
    expected = covariance @ np.linalg.solve(covariance[seen], row[seen])
    bridge_rows(row[None], seen[None], np.array([rate], float))
    assert_allclose(row, expected, atol=1e-5)
