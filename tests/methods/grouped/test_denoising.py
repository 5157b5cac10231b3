"""What denoise() achieves on each kind of data. Margins are in dB."""

from itertools import pairwise

import numpy as np
import pytest

import fastktd
from asv_benchmarks import samples
from fastktd.methods.grouped.channels import add_outside
from tests.methods.grouped.scenes import KINDS, blurs, psnr, scene


def best_blur(data, truth, channel_axis):
    return max(psnr(estimate, truth) for estimate in (data, *blurs(data, channel_axis)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("sigma", "least"), [(0.02, 1.5), (0.08, 1.5), (0.3, 0)])
def test_every_kind_beats_the_best_blur(kind, sigma, least):
    truth, options = scene(kind)
    data = samples.noisy(truth, sigma)
    score = psnr(fastktd.denoise(data, sigma, **options), truth)
    assert score > best_blur(data, truth, **options) + least


@pytest.mark.parametrize("kind", KINDS)
def test_blind_is_as_good_as_being_told(kind):
    truth, options = scene(kind)
    data = samples.noisy(truth, 0.08)
    blind, told = (psnr(fastktd.denoise(data, s, **options), truth) for s in (None, 0.08))
    assert blind > told - 0.15


def test_complex_data():
    size, _ = scene("grey")
    truth = size * np.exp(0.05j * np.indices(size.shape).sum(0))
    noise = np.random.default_rng(0).normal(0, 0.06, (*size.shape, 2))
    data = truth + noise.view(complex)[..., 0]
    truth, data, cleaned = (
        np.dstack([a.real, a.imag]) for a in (truth, data, fastktd.denoise(data))
    )
    assert psnr(cleaned, truth) > best_blur(data, truth, -1) + 1.5


@pytest.mark.parametrize("kind", ["photo", "cube", "volume"])
@pytest.mark.parametrize(("scale", "offset"), [(255, 0), (1e-20, 0), (1e30, 0), (7, -300)])
@pytest.mark.parametrize("sigma", [None, 0.08])
def test_units_do_not_matter(kind, scale, offset, sigma):
    truth, options = scene(kind)
    data = samples.noisy(truth, 0.08)
    other = fastktd.denoise(data * scale + offset, sigma and sigma * scale, **options).astype(float)
    expected = psnr(fastktd.denoise(data, sigma, **options), truth)
    assert psnr((other - offset) / scale, truth) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("kind", ["grey", "photo", "video", "cube", "volume"])
def test_qualities_are_ordered(kind):
    truth, options = scene(kind)
    data, qualities = samples.noisy(truth, 0.08), ("fast", "balanced", "best")
    scores = [psnr(fastktd.denoise(data, 0.08, quality=q, **options), truth) for q in qualities]
    assert scores[0] > best_blur(data, truth, **options) + 1
    assert all(better > worse - 0.05 for worse, better in pairwise(scores)), scores
    assert scores[2] > scores[0] + 0.05


@pytest.mark.parametrize("strength", [2, 6])
def test_a_spectrum_that_one_pixel_holds_survives(strength):
    common = samples.cube((80, 80, 60))
    rare = np.float32(strength * 0.02 * np.sqrt(2) * np.sin(2.1 * np.arange(60)))
    truth = common.copy()
    truth[40, 50] += rare
    cleaned = fastktd.denoise(samples.noisy(truth, 0.02), 0.02, channel_axis=-1)
    assert (cleaned - common)[40, 50] @ rare / (rare @ rare) > 0.7


@pytest.mark.parametrize("kind", ["grey", "photo", "cube", "volume", "signal"])
@pytest.mark.parametrize("sigma", [1e-4, 1e-8, 1e-20, 1e-40])
def test_a_tiny_sigma_changes_next_to_nothing(kind, sigma):
    truth, options = scene(kind)
    assert samples.rmse(fastktd.denoise(truth, sigma, **options), truth) < 2 * sigma + 1e-4


@pytest.mark.parametrize("sigma", [1e3, 1e30])
def test_a_huge_sigma_leaves_something_smooth(sigma):
    truth, _ = scene("grey")
    cleaned = fastktd.denoise(truth, sigma)
    assert cleaned.mean() == pytest.approx(truth.mean(), abs=0.02)
    assert np.diff(cleaned).std() < 0.5 * np.diff(truth).std()


def test_a_smooth_component_too_faint_for_single_pixels_is_kept():
    rng = np.random.default_rng(0)
    spectrum = np.cos(np.arange(24) / 2) / np.sqrt(12)
    faint = 0.25 * np.sign(np.sin(np.indices((128, 128))[1] / 10))[..., None] * spectrum
    strong = 20 * samples.grey(128)[..., None] * np.ones(24) / np.sqrt(24)
    cleaned = fastktd.denoise(strong + faint + rng.standard_normal(faint.shape), 1, channel_axis=-1)
    assert ((cleaned - strong) * faint).sum() / np.square(faint).sum() > 0.5


@pytest.mark.parametrize("side", [24, 32, 40])
def test_blind_holds_on_small_cubes_of_many_bands(side):
    truth = samples.cube((side, side, 120))
    data = samples.noisy(truth, 0.1)
    blind, told = (psnr(fastktd.denoise(data, s, channel_axis=-1), truth) for s in (None, 0.1))
    assert blind > told - 0.3


def test_what_a_tilted_subspace_leaves_out_is_given_back():
    rng = np.random.default_rng(0)
    spectrum, stray = np.linalg.qr(rng.normal(size=(40, 2)))[0].T
    truth = np.outer(spectrum, rng.normal(0, 5, 20_000)).astype(np.float32)
    subspace = np.float32([0.98 * spectrum + np.sqrt(1 - 0.98**2) * stray])
    estimate = subspace.T @ (subspace @ truth)
    missed = samples.rmse(estimate, truth)
    add_outside(estimate, samples.noisy(truth, 1), subspace)
    assert samples.rmse(estimate, truth) < missed / 5
