"""`sigma="auto"`, noise maps, `strength` and `rician`, in memory and in blocks."""

import dask.array as da
import numpy as np
import pytest

from fastktd import complete, denoise, estimate_noise
from tests.noise.scenes import counts, normal, rmse, scene
from tools import sensors

GREY = scene("grey", 192)
COIL = 6 * sensors.coil_gain(GREY.shape, np.random.default_rng(0))
UNEVEN = GREY + COIL * normal(GREY.shape)


def test_auto_is_the_default_of_denoise():
    np.testing.assert_array_equal(denoise(UNEVEN, "auto"), denoise(UNEVEN))


@pytest.mark.parametrize(
    ("data", "sigma"),
    [(GREY + 15 * normal(GREY.shape), 15), (UNEVEN, COIL), (4.0 * counts(GREY / 4), 2 * GREY**0.5)],
)
@pytest.mark.parametrize("share", [0.01, 0.4])
def test_complete_measures_the_noise_as_well_as_it_is_told(data, sigma, share):
    gaps = np.random.default_rng(1).random(data.shape) < share
    result = complete(data, "auto", missing=gaps)
    assert rmse(result, GREY) < 1.03 * rmse(complete(data, sigma, missing=gaps), GREY)
    assert rmse(result, GREY) < 0.8 * rmse(complete(data, missing=gaps), GREY)


@pytest.mark.parametrize("sigma", [10, [10], COIL])
def test_strength_multiplies_a_given_level(sigma):
    stronger = denoise(UNEVEN, sigma, strength=2)
    np.testing.assert_allclose(stronger, denoise(UNEVEN, np.multiply(sigma, 2)), atol=1e-3)


def test_strength_multiplies_a_measured_level():
    removed = [rmse(denoise(UNEVEN, strength=s), UNEVEN) for s in (0, 0.5, 1, 2)]
    assert removed[0] < 1e-4
    assert (np.diff(removed) > 0.5).all()


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"strength": -1}, ValueError),
        ({"strength": np.nan}, ValueError),
        ({"strength": "2"}, TypeError),
        ({"rician": "yes"}, TypeError),
        ({"sigma": -COIL}, ValueError),
        ({"sigma": COIL * np.nan}, ValueError),
        ({"sigma": COIL[1:]}, ValueError),
        ({"sigma": COIL * 1j}, TypeError),
    ],
)
def test_a_bad_keyword_is_named(keywords, error):
    with pytest.raises(error, match=next(iter(keywords))):
        denoise(UNEVEN, **keywords)


MAPS = {
    "smooth": COIL,
    "columns": np.random.default_rng(1).uniform(3, 30, 192),
    "half": np.where(np.arange(192)[:, None] < 96, 3, 30),
    "hot": np.where(np.random.default_rng(2).random(GREY.shape) < 0.01, 200, 10),
}


@pytest.mark.parametrize("kind", MAPS)
def test_a_map_beats_its_root_mean_square(kind):
    data = GREY + MAPS[kind] * normal(GREY.shape)
    level = np.sqrt(np.mean(np.square(MAPS[kind])))
    assert rmse(denoise(data, MAPS[kind]), GREY) < 0.98 * rmse(denoise(data, level), GREY)


def test_entries_where_the_map_is_zero_are_kept():
    levels = np.where(np.arange(192) < 96, 0, 10)
    result = denoise(UNEVEN, levels)
    np.testing.assert_allclose(result[:, :96], UNEVEN[:, :96], atol=1e-3)
    assert rmse(result[:, 96:], GREY[:, 96:]) < 0.7 * rmse(UNEVEN[:, 96:], GREY[:, 96:])


def test_a_map_may_differ_by_channel_and_be_unknown_at_gaps():
    truth, levels = scene("photo", 192), COIL[..., None] * [0.5, 1, 2]
    levels[40, 50] = np.nan
    data = truth + levels * normal(truth.shape)
    assert rmse(denoise(data, levels), truth) < 0.4 * rmse(data, truth)


def test_a_noise_shows_its_map():
    noise = estimate_noise(UNEVEN)
    assert noise.traits == ["varies with position"]
    assert np.median(np.abs(noise.sigma[0] * noise.map() / COIL - 1)) < 0.1
    assert rmse(denoise(UNEVEN), GREY) < 1.05 * rmse(denoise(UNEVEN, COIL), GREY)
    assert estimate_noise(GREY + 9 * normal(GREY.shape)).map() == 1


def test_a_noise_shows_its_curve():
    noise, brightness = estimate_noise(counts(scene("grey", 256) ** 2 / 100)), np.array([80, 300])
    np.testing.assert_allclose(noise.sigma[0] * noise.curve(brightness), brightness**0.5, rtol=0.12)
    assert estimate_noise(GREY + 9 * normal(GREY.shape)).curve(50) == 1


def test_a_frame_s_map_serves_a_stack_and_its_level_any_other_shape():
    noise, stack = estimate_noise(UNEVEN), GREY + COIL * normal((5, 192, 192), 1)
    mapped, level = (denoise(stack, each, quality="fast") for each in (noise, noise.sigma))
    assert rmse(mapped, GREY) < 0.9 * rmse(level, GREY)
    assert rmse(denoise(UNEVEN[:90, :80], noise), GREY[:90, :80]) < COIL[:90, :80].mean()


@pytest.mark.parametrize("sigma", [None, 12, np.full((192, 192), 12)])
def test_rician_bias_is_taken_off(sigma):
    truth = (GREY - 110).clip(0)
    data = np.hypot(truth + 12 * normal(truth.shape), 12 * normal(truth.shape, 1))
    result = denoise(data, sigma, rician=True)
    assert result.min() >= 0
    assert result[truth == 0].mean() < 0.3 * data[truth == 0].mean()
    assert rmse(result, truth) < 0.7 * rmse(denoise(data, sigma), truth)
    assert estimate_noise(data, rician=True).sigma[0] == pytest.approx(12, rel=0.08)


def test_complex_data_is_not_rician():
    with pytest.raises(ValueError, match="rician"):
        denoise(UNEVEN + 0j, rician=True)


@pytest.mark.parametrize("sigma", [None, COIL, da.from_array(COIL, 100)])
def test_blocks_get_their_part_of_the_map(sigma):
    data = np.tile(GREY, (6, 6))
    levels = np.kron(COIL, np.ones((6, 6)))
    sigma = sigma if sigma is None else sigma.repeat(6, 0).repeat(6, 1)
    noisy = data + levels * normal(data.shape)
    whole = denoise(noisy, None if sigma is None else levels, quality="fast")
    blocks = denoise(da.from_array(noisy, 576), sigma, quality="fast").compute()
    assert rmse(blocks, data) < 1.02 * rmse(whole, data)


def test_the_map_of_a_sample_covers_the_whole_array():
    levels = np.linspace(1, 3, 2400, dtype=np.float32)
    noise = estimate_noise(da.from_array(levels * normal((2400, 2400)), 800))
    found = noise.sigma[0] * noise.map()
    assert found.shape == (2400, 2400)
    assert np.median(np.abs(found / levels - 1)) < 0.08


def test_blocks_keep_a_series_together():
    truth = sensors.diffusion(np.random.default_rng(0), (24, 24, 8))[0]
    data = truth + 8 * normal(truth.shape)
    blocks = denoise(da.from_array(data, (24, 24, 8, 4)), quality="fast").compute()
    np.testing.assert_allclose(blocks, denoise(data, quality="fast"), atol=1e-2)
    assert estimate_noise(data, channel_axis=None).series_axis is None
