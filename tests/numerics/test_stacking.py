import numpy as np
import pytest
from scipy.optimize import nnls

from fastktd.numerics.stacking import Errors, best_blend


@pytest.mark.parametrize("seed", range(8))
def test_the_best_blend_is_that_of_constrained_least_squares(seed):
    rng = np.random.default_rng(seed)
    misses = rng.normal(1, 1, (5, 5)) @ rng.normal(size=(5, 200))
    expected = nnls(np.vstack([misses.T, np.full(5, 1e5)]), np.append(np.zeros(200), 1e5))[0]
    np.testing.assert_allclose(best_blend(misses @ misses.T), expected, atol=1e-5)


def test_each_kind_of_gap_gets_the_model_that_suits_it():
    kinds = np.repeat([0, 3], 4000)
    misses = np.random.default_rng(0).normal(size=(2, 8000)) * np.where(kinds == [[0], [3]], 1, 5)
    weights = Errors(misses, kinds, np.zeros_like(kinds), 1).weights(np.array([0, 3]), 1)[0]
    assert (weights.diagonal() > 0.7).all()
