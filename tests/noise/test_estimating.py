import numpy as np
import pytest

from fastktd import estimate_noise
from tests.noise.scenes import blurred, counts, normal, scene

KINDS = [
    ("signal", 8000),
    ("grey", 256),
    ("photo", 192),
    ("video", (12, 64, 64, 3)),
    ("volume", (48, 48, 48)),
    ("series", (6, 24, 24, 24)),
]


def is_white(noise):
    return not (noise.curves or noise.mixing or noise.spectra)


@pytest.mark.parametrize(("kind", "size"), KINDS)
@pytest.mark.parametrize("sigma", [5, 25, 75])
def test_white_noise_is_found_white(kind, size, sigma):
    truth = scene(kind, size)
    noise = estimate_noise(truth + sigma * normal(truth.shape))
    assert is_white(noise)
    np.testing.assert_allclose(noise.sigma, sigma, rtol=0.08)


@pytest.mark.parametrize("shape", [(300,), (1, 500), (24, 24), (9, 200, 2), (5, 5, 5, 5, 5)])
def test_chance_adopts_no_richer_model(shape):
    found = [estimate_noise(normal(shape, seed), channel_axis=None) for seed in range(20)]
    assert all(map(is_white, found))
    assert np.mean([noise.sigma for noise in found]) == pytest.approx(1, abs=0.05)


def test_channels_differ_beside_zero_padding():
    data = scene("photo", 256) + np.float32([5, 10, 20]) * normal((256, 256, 3))
    data[:, 125:] = 0
    noise = estimate_noise(data)
    assert is_white(noise)
    np.testing.assert_allclose(noise.sigma, [5, 10, 20], rtol=0.08)


def test_bands_are_measured_through_texture_that_they_share():
    sigma = np.random.default_rng(1).uniform(1, 6, 40)
    texture = 20 * normal((64, 64, 3), 2) @ normal((3, 40), 3) + 30 * blurred((64, 64, 1), 1.0)
    noise = estimate_noise(texture + sigma * normal((64, 64, 40)), channel_axis=-1)
    assert np.median(np.abs(noise.sigma / sigma - 1)) < 0.05


@pytest.mark.parametrize(("share", "tolerance"), [(0.01, 0.05), (0.5, 0.15), (0.9, 0.3)])
@pytest.mark.parametrize("lost", [(256, 256, 1), (256, 256, 3)])
def test_gaps_are_stepped_over(share, tolerance, lost):
    data = scene("photo", 256) + 20 * normal((256, 256, 3))
    missing = np.broadcast_to(np.random.default_rng(1).random(lost) < share, data.shape)
    noise = estimate_noise(data, missing=missing)
    np.testing.assert_allclose(noise.sigma, 20, rtol=tolerance)
    assert estimate_noise(np.where(missing, 1e30, data), ignore=missing) == noise


def test_slopes_between_scattered_gaps_are_not_taken_for_noise():
    rng = np.random.default_rng(0)
    data = rng.normal(40 * np.sin(np.hypot(*np.indices((96, 96))) / 6), 1)
    data[rng.random(data.shape) < 0.1] = np.nan
    assert estimate_noise(data).sigma[0] == pytest.approx(1, rel=0.2)


def test_a_lost_channel_leaves_the_others_measured():
    data = normal((64, 64, 3))
    data[..., 1] = np.nan
    np.testing.assert_allclose(estimate_noise(data).sigma, [1, 0, 1], rtol=0.08)


def test_complex_data_lists_real_then_imaginary():
    data = normal((96, 96)) + 3j * normal((96, 96), 1)
    np.testing.assert_allclose(estimate_noise(data).sigma, [1, 3], rtol=0.08)


@pytest.mark.parametrize("unordered", [(0,), (0, 1)])
@pytest.mark.parametrize("share", [0, 0.3])
def test_a_table_is_measured_by_its_rank(unordered, share):
    data = normal((200, 4), 1) @ normal((4, 60), 2) + 0.1 * normal((200, 60))
    data[np.random.default_rng(3).random(data.shape) < share] = np.nan
    assert estimate_noise(data, unordered_axes=unordered).sigma[0] == pytest.approx(0.1, rel=0.1)


def test_counts_depend_on_brightness():
    truth = scene("grey", 256) / 4
    noise = estimate_noise(counts(truth))
    assert noise.curves
    assert not noise.spectra
    assert noise.sigma[0] == pytest.approx(np.sqrt(truth.mean()), rel=0.1)


def test_correlation_between_neighbours_is_found():
    noise = estimate_noise(scene("grey", 256) + 12 * blurred((256, 256)))
    assert noise.spectra
    assert noise.sigma[0] == pytest.approx(12, rel=0.2)


def test_correlation_between_channels_is_found():
    shared = 10 * normal((192, 192, 1), 1) + 4 * normal((192, 192, 3))
    noise = estimate_noise(scene("photo", 192) + shared)
    assert noise.mixing
    assert not noise.spectra
    np.testing.assert_allclose(noise.sigma, np.hypot(10, 4), rtol=0.1)


def test_a_drawing_has_no_noise():
    drawing = np.kron(np.random.default_rng(0).integers(0, 255, (9, 9)), np.ones((13, 11)))
    assert estimate_noise(drawing).sigma == (0,)


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (1, 6e4)])
def test_units_do_not_matter(scale, offset):
    data = counts(scene("grey", 192) / 4).astype(float)
    expected = scale * estimate_noise(data).sigma[0]
    assert estimate_noise(scale * data + offset).sigma[0] == pytest.approx(expected, rel=0.01)


def test_one_wild_entry_changes_little():
    data = normal((128, 128))
    data[60, 60] = 1e30
    assert estimate_noise(data).sigma[0] == pytest.approx(1, rel=0.05)


def test_opaque_alpha_changes_nothing_for_the_colours():
    data = scene("photo", 192) + 10 * blurred((192, 192, 1)) + 4 * blurred((192, 192, 3))
    noise = estimate_noise(np.dstack([data, np.full((192, 192), 255)]))
    assert noise.mixing
    np.testing.assert_allclose(noise.sigma, [*estimate_noise(data).sigma, 0], rtol=0.02)


def test_clipping_is_told_from_small_counts():
    truth = scene("grey", 256)
    clipped = estimate_noise(np.clip(2 * truth - 128 + 30 * normal(truth.shape), 0, 255))
    assert "clipped" in repr(clipped)
    assert clipped.sigma[0] == pytest.approx(30, rel=0.06)
    for mean in (0.05, 0.4, 3):
        assert "clipped" not in repr(estimate_noise(counts(mean * truth / truth.mean())))


def test_the_thread_count_changes_nothing():
    data = scene("cube", (64, 64, 120)) + np.linspace(2, 9, 120) * normal((64, 64, 120))
    one, two = (estimate_noise(data, channel_axis=-1, threads=count) for count in (1, 2))
    assert one == two
