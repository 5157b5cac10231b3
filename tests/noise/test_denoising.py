"""What the noise model gives a user of `denoise`."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from fastktd import denoise, estimate_noise
from tests.noise.scenes import blurred, counts, normal, rmse, scene

qualities = pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
GREY = scene("grey", 128)


@qualities
def test_an_integer_signal_keeps_its_units(quality):
    truth = 250 * np.sin(np.arange(2000) / 40)
    result = denoise(np.rint(truth + 20 * normal(2000)).astype(np.int32), quality=quality)
    assert result.dtype == np.int32
    assert rmse(result, truth) < 10


@qualities
@pytest.mark.parametrize("sigma", [None, 3])
@pytest.mark.parametrize("value", [0, 77])
def test_a_constant_is_unchanged(quality, sigma, value):
    frame = np.full((40, 40, 3), value, np.uint8)
    np.testing.assert_array_equal(denoise(frame, sigma, quality=quality), frame)


@qualities
def test_a_noise_free_picture_is_nearly_unchanged(quality):
    assert rmse(denoise(GREY, quality=quality), GREY) < 1


def test_channels_without_noise_are_left_alone():
    data = 100 + 10 * normal((48, 48, 3))
    np.testing.assert_allclose(denoise(data, 0), data, rtol=1e-6)
    result = denoise(data, [10, 0, 10])
    np.testing.assert_allclose(result[..., 1], data[..., 1], rtol=1e-6)
    assert result[..., ::2].std() < 4


def test_grey_stored_as_colour_is_denoised_as_grey():
    data = GREY + 20 * normal(GREY.shape)
    result = denoise(np.stack([data] * 3, -1))
    assert np.ptp(result, axis=-1).max() < 0.1
    assert rmse(result[..., 0], GREY) < 1.15 * rmse(denoise(data), GREY)


@qualities
def test_one_nan_stays_one(quality):
    data = GREY + 10 * normal(GREY.shape)
    whole = denoise(data, quality=quality)
    data[40, 50] = np.nan
    result = denoise(data, quality=quality)
    np.testing.assert_array_equal(np.isnan(result), np.isnan(data))
    assert rmse(result, GREY) < 1.03 * rmse(whole, GREY)


@qualities
def test_an_offset_costs_nothing(quality):
    noisy = np.rint(GREY / 4 + 100 + 20 * normal(GREY.shape)).astype(np.uint16)
    high = denoise(noisy + 59900, quality=quality) - 59900
    assert rmse(high, denoise(noisy, quality=quality)) < 0.1


@qualities
def test_photon_counts_keep_their_spots_and_their_mean(quality):
    spots = np.zeros((192, 192))
    spots[24::48, 24::48] = 1
    truth = 0.4 + 1000 * gaussian_filter(spots, 1.5)
    result = denoise(counts(truth), quality=quality)
    assert result.dtype == np.uint16
    assert result.max() < 1.5 * truth.max()
    assert result[spots > 0].mean() == pytest.approx(truth.max(), rel=0.2)
    assert result[truth < 0.41].mean() == pytest.approx(0.4, abs=0.025)


@qualities
def test_each_volume_keeps_its_mean(quality):
    means = np.float32([-300, -2, 0, 5, 40, 1000])
    result = denoise(means + normal((16, 16, 16, 6)), quality=quality)
    np.testing.assert_allclose(result.mean((0, 1, 2)), means, atol=0.1)
    assert rmse(result, means) < 0.5


@pytest.mark.parametrize("sigma", [5, 25, 75])
def test_blind_is_as_good_as_told(sigma):
    # On so small a picture, which patches happen to match moves one result by 0.1 dB.
    pictures = GREY + sigma * normal((4, *GREY.shape))
    blind, told = (np.stack([denoise(data, level) for data in pictures]) for level in (None, sigma))
    assert rmse(blind, GREY) < 10 ** (0.1 / 20) * rmse(told, GREY)


@pytest.mark.parametrize("kind", ["counts", "blurred", "clipped"])
def test_the_richer_model_beats_white_noise_of_the_same_level(kind):
    truth = scene("grey", 256)
    if kind == "counts":
        truth = 255 * (truth / 255) ** 3
        data = 4.0 * counts(truth / 4)
    elif kind == "blurred":
        data = truth + 15 * blurred(truth.shape)
    else:
        truth = np.clip(2 * truth - 128, 5, 250)
        data = np.clip(truth + 30 * normal(truth.shape), 0, 255)
    noise = estimate_noise(data)
    assert rmse(denoise(data, noise), truth) < 0.95 * rmse(denoise(data, noise.sigma), truth)


@pytest.mark.parametrize(
    "shape", [(1,), (2,), (3,), (7,), (1, 17), (2, 2), (3, 3), (12, 12, 1), (2, 3, 2, 3, 2)]
)
@pytest.mark.parametrize("gaps", [False, True])
def test_tiny_arrays_work(shape, gaps):
    data = normal(shape)
    data.flat[1::3] = np.nan if gaps else 1
    np.testing.assert_array_equal(np.isfinite(denoise(data)), np.isfinite(data))


@pytest.mark.parametrize("axes", [{"channel_axis": 0}, {"unordered_axes": 0}])
def test_series_are_denoised_each_on_its_own_scale(axes):
    scales = np.logspace(-3, 6, 5)[:, None]
    truth = np.sin(np.linspace(0, 40, 2000) + np.arange(5)[:, None])
    result = denoise(scales * (truth + 0.1 * normal(truth.shape)), **axes)
    assert (result / scales - truth).std(1).max() < 0.08


@pytest.mark.parametrize("mean", [0.1, 0.4, 2])
def test_small_counts_keep_their_mean(mean):
    data = counts(mean * scene("grey", 256) / 128)
    assert denoise(data, dtype=float).mean() == pytest.approx(data.mean(), rel=0.04)


@pytest.mark.parametrize("mean", [0.1, 0.4])
def test_small_counts_keep_their_mean_when_sigma_is_told(mean):
    data = counts(np.full((128, 128), mean))
    assert denoise(data, mean**0.5, dtype=float).mean() == pytest.approx(data.mean(), rel=0.005)


def test_slopes_in_bright_counts_are_not_brightened():
    y, x = np.indices((256, 256))
    data = counts(700 + 2000 * (1 + np.sin(x / 15) * np.cos(y / 19))).astype(np.float32)
    assert estimate_noise(data).curves
    assert abs((denoise(data) - data).mean()) < 0.01 * np.sqrt(data.mean())


@pytest.mark.parametrize("length", [500, 3000])
def test_a_short_spectrum_of_counts_is_denoised_at_its_peaks(length):
    truth = 5 + 2000 * np.exp(-np.square(6 * (np.arange(length) * 5 / length % 1 - 0.5)))
    data = counts(truth).astype(float)
    assert rmse(denoise(data), truth) < rmse(data, truth) / 2


@pytest.mark.parametrize("shape", [(128, 128), (24, 32, 32)])
def test_a_smooth_field_is_not_taken_for_correlated_noise(shape):
    field = gaussian_filter(normal(shape), 2)
    assert rmse(denoise(field), field) < 0.01 * field.std()


def test_very_sparse_counts_keep_their_mean():
    data = counts(np.full((256, 256), 0.03))
    assert denoise(data, dtype=float).mean() == pytest.approx(data.mean(), rel=0.01)
