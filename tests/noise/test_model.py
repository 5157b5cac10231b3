import pickle
from dataclasses import replace

import numpy as np
import pytest

from fastktd import Noise, denoise, estimate_noise
from fastktd.noise.model import Curve, frozen
from tests.noise.scenes import blurred, counts, rmse, scene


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


class Stored:
    """Pickles as version 0.1.0 did: the fields of its `Noise`, and no version."""

    def __init__(self, **fields):
        empty = {"curves": (), "mixing": (), "spectra": (), "roughness": (), "sparse": False}
        self.state = empty | fields

    def __reduce__(self):
        return object.__new__, (Noise,), self.state


def test_a_pickle_of_version_1_opens():
    stored = (
        b"\x80\x04\x95r\x00\x00\x00\x00\x00\x00\x00\x8c\x13fastktd.noise.model\x94\x8c\x05Noise"
        b"\x94\x93\x94)\x81\x94}\x94(\x8c\x05sigma\x94G@\x14Tp\xb5\x12r\xf6\x85\x94\x8c\x06curves"
        b"\x94)\x8c\x06mixing\x94)\x8c\x07spectra\x94)\x8c\troughness\x94)\x8c\x06sparse\x94\x89ub."
    )
    noise = pickle.loads(stored)
    assert noise == Noise(noise.sigma)
    assert noise.sigma == pytest.approx((5.08,), abs=0.01)


def test_a_curve_of_version_1_keeps_its_meaning():
    knots = np.geomspace(1, 400, 30)
    anscombe = 2 * 6 * np.sqrt(knots + 3 / 8)
    curve = Curve(*map(frozen, (knots, anscombe, anscombe, knots + 1 / 4)))
    noise = pickle.loads(pickle.dumps(Stored(sigma=(6.0,), curves=(curve,))))
    np.testing.assert_allclose(6 * noise.curve([25, 100]), [5, 10], rtol=0.02)
    truth = 300 * (scene("grey", 192) / 255) ** 3
    data = counts(truth).astype(float)
    assert rmse(denoise(data, noise), truth) < 0.95 * rmse(denoise(data, 6), truth)


def test_spectra_and_mixing_of_version_1_keep_their_meaning():
    truth, shared = scene("photo", 128), 12 * blurred((128, 128, 1))
    data = truth + shared + 3 * blurred(truth.shape[::-1], axes=(1, 2)).T
    axes = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
    line = np.exp(-np.square(0.8 * np.pi * np.arange(8) / 8))
    spectrum = frozen(np.outer(line, line) / line.mean() ** 2)
    sigma, mixing = 153**0.5, axes * 153**0.5 / [[21], [3], [3]]
    stored = Stored(sigma=(sigma,) * 3, mixing=frozen(mixing), spectra=(spectrum,) * 3)
    noise = pickle.loads(pickle.dumps(stored))
    assert rmse(denoise(data, noise), truth) < 0.85 * rmse(denoise(data, sigma), truth)


def test_a_pickle_of_a_later_version_is_refused():
    with pytest.raises(ValueError, match="newer"):
        pickle.loads(pickle.dumps(Stored(sigma=(1.0,), version=3)))


def test_replacing_sigma_is_a_change_of_strength(rich):
    truth = scene("photo", 256)
    data = truth + np.sqrt(truth + 5) * blurred(truth.shape)
    gentler = replace(rich, sigma=np.multiply(rich.sigma, 0.5))
    np.testing.assert_array_equal(denoise(data, gentler), denoise(data, rich, strength=0.5))
