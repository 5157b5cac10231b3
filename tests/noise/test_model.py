import pickle

import numpy as np
import pytest

from fastktd import Noise, denoise, estimate_noise
from tests.noise.scenes import blurred, scene


@pytest.fixture(scope="module")
def rich():
    truth = scene("photo", 256)
    return estimate_noise(truth + np.sqrt(truth + 5) * blurred(truth.shape))


def test_a_noise_is_a_value(rich):
    copy = pickle.loads(pickle.dumps(rich))
    assert (copy, hash(copy)) == (rich, hash(rich))
    assert rich != Noise(rich.sigma)
    assert Noise(2) == Noise([2.0])


def test_the_repr_is_short(rich):
    assert repr(Noise([1, 2.5])) == "Noise(sigma=(1, 2.5))"
    assert repr(Noise(np.arange(200))) == "Noise(sigma=(200 from 0 to 199))"
    assert "between neighbours" in repr(rich)
    assert len(repr(rich)) < 130


@pytest.mark.parametrize("sigma", [-1, np.nan, np.inf, [], [1, 2], np.ones((3, 3)), Noise([1, 2])])
def test_bad_levels_are_refused(sigma):
    with pytest.raises(ValueError, match="sigma"):
        denoise(np.zeros((8, 8, 3)), sigma)


@pytest.mark.parametrize("sigma", ["3", True, 1j, [1, [2, 3]], [None]])
def test_other_types_are_refused(sigma):
    with pytest.raises(TypeError, match="sigma"):
        denoise(np.zeros((8, 8, 3)), sigma)


@pytest.mark.parametrize("shape", [(16, 16), (8, 16, 16, 3)])
def test_a_noise_from_another_kind_of_data_is_refused(rich, shape):
    with pytest.raises(ValueError, match="sigma"):
        denoise(np.zeros(shape), rich)
