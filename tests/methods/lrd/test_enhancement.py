import numpy as np
import pytest

import fastktd
from asv_benchmarks import lrd_effects, samples
from asv_benchmarks.lrd_effects import fine_band
from fastktd import Enhancement

PHOTO = samples.photo(80)


def detail(data, **settings):
    return fastktd.enhance(data, method=Enhancement(**settings)) - data


def test_gain_scales_what_is_added_and_zero_adds_nothing():
    np.testing.assert_array_equal(fastktd.enhance(PHOTO, 0), PHOTO)
    np.testing.assert_allclose(fastktd.enhance(PHOTO, 2.5) - PHOTO, 2.5 * detail(PHOTO), atol=1e-5)


@pytest.mark.parametrize(
    "data",
    [
        samples.signal(900),
        samples.grey(80),
        samples.volume((24, 30, 27)),
        samples.series((9, 12, 12, 12)),
        samples.series((5, 6, 8, 8, 8)),
    ],
    ids=lambda data: f"{data.ndim} axes",
)
def test_fine_detail_rises_and_the_mean_stays(data):
    sharp = fastktd.enhance(data)
    assert 1.2 < fine_band(sharp).std() / fine_band(data).std() < 1.8
    assert sharp.mean() == pytest.approx(data.mean(), abs=1 / 255)


def test_flat_regions_keep_their_colour_and_borders_do_not_wrap():
    distance = np.hypot(*np.indices((100, 90))) - 60
    picture = np.where(distance[..., None] < 0, [0.9, 0.2, 0.1], [0.1, 0.4, 0.8])
    added = np.abs(detail(picture))
    assert added[np.abs(distance) < 2].max() > 0.1
    assert added[np.abs(distance) > 10].max() < 0.02 * np.ptp(picture)
    assert added[np.abs(distance) > 30].max() < 1e-4


def test_a_gradient_shows_no_tiles():
    assert (
        np.abs(detail(np.add.outer(np.arange(120.0), np.arange(110.0)))[20:-20, 20:-20]).max()
        < 0.01
    )


def test_a_still_video_stays_still():
    video = np.broadcast_to(samples.grey(40), (30, 40, 40))
    added = detail(video)
    assert np.abs(np.diff(added, axis=0)).max() < 0.01 * np.abs(added).max()


def test_a_panning_video_does_not_flicker():
    scene = samples.grey((48, 100))
    added = detail(np.stack([scene[:, t : t + 64] for t in range(36)]))
    followed = np.stack([added[t, :, 40 - t : 60 - t] for t in range(4, 32)])
    assert np.diff(followed, axis=0).std() < 0.15 * followed.std()
    assert np.abs(followed.std(axis=(1, 2)) / followed.std() - 1).max() < 0.05
    assert np.ptp(followed.mean(axis=(1, 2))) < 0.5 / 255


def test_changes_of_exposure_are_not_lifted_unless_asked():
    video = samples.grey(48) + 0.05 * np.sin(1.5 * np.arange(24))[:, None, None]
    assert np.diff(detail(video), axis=0).std() < 1e-3
    assert np.diff(detail(video, trend=2), axis=0).std() > 1e-2


def test_it_adds_less_noise_than_an_unsharp_mask_with_no_higher_halo():
    truth = samples.grey(128)
    noise, height, _ = lrd_effects.side_effects(lrd_effects.lrd_detail, truth)
    mask_noise, mask_height, _ = lrd_effects.side_effects(lrd_effects.unsharp_detail(2), truth)
    assert noise - 1 < 0.75 * (mask_noise - 1)
    assert height < mask_height


def test_delta_picks_among_the_filters():
    stripes = np.sin(np.arange(64.0)) * np.ones((48, 1))
    assert detail(stripes, delta=[0, 0, 1]).std() > 0.3 * stripes.std()
    assert detail(stripes, delta=[0, 1, 0]).std() < 1e-3


def test_each_filters_gamma_and_zeta_set_its_share_of_a_wave():
    omega = 2 * np.pi * 9 / 64
    wave, gamma, zeta = np.sin(omega * np.arange(64)), np.array([2, 0.2]), np.array([0.1, 0.7])
    ease = 1 / (gamma * omega**2 + zeta / omega**2)
    shape = {"filters": [[2, 1], [1, -2]], "tile": 64, "tile_overlap": 0, "trend": 0}
    added = detail(wave, gamma=gamma, zeta=zeta, delta=[-0.5, 2], **shape)
    np.testing.assert_allclose(added, ease @ [-0.5, 2] / (1 + ease.sum()) * wave, atol=3e-3)


def test_the_users_zero_sum_filters_carry_the_detail():
    laplacian = [[0, -1, 0], [-1, 4, -1], [0, -1, 0]]
    grey = samples.grey(64)
    sharp = grey + detail(grey, filters=[np.ones((3, 3)), laplacian])
    assert fine_band(sharp).std() > 1.15 * fine_band(grey).std()


def test_series_along_an_unordered_axis_do_not_mix():
    table = np.zeros((6, 200))
    table[2] = np.sin(np.arange(200))
    sharp = fastktd.enhance(table, unordered_axes=0)
    assert sharp[2].std() > 1.2 * table[2].std()
    assert not np.delete(sharp, 2, axis=0).any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": -1}, "gamma must be a number from 0"),
        ({"zeta": [0, np.inf, 0]}, "zeta must be a number"),
        ({"delta": "all"}, "delta must be a number"),
        ({"delta": np.ones((3, 2))}, "delta must be a number"),
        ({"delta": [0, 1]}, r"delta must have shape \(3,\)"),
        ({"zeta": np.ones((3, 3))}, r"zeta must have shape \(3, 2\)"),
        ({"trend": [1, 2, 3]}, "trend must have 2 entries"),
        ({"trend": 1e9}, "trend must be a number from 0 to 100"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        detail(PHOTO, **settings)
