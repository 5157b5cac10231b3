"""`despike=` and `find_spikes`."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy.ndimage import binary_dilation, gaussian_filter

import fastktd
from tests.defects.damage import chosen, cube, decibels, noisy, rmse, salted, scene

KINDS = {
    "signal": (scene((3000,)), {}),
    "table": (cube(40, 6).reshape(-1, 6), {"unordered_axes": 1}),
    "picture": (scene(), {}),
    "colour": (cube(64, 3), {}),
    "cube": (cube(), {"channel_axis": -1}),
    "stack": (scene((10, 48, 48)), {}),
}


def _hot(truth, share=0.003):
    hot = chosen(truth.shape, share)
    return noisy(truth) + np.float32(0.8) * hot, hot


@pytest.mark.parametrize("kind", KINDS)
def test_hot_entries_are_found_and_replaced(kind):
    truth, keywords = KINDS[kind]
    data, hot = _hot(truth)
    found = fastktd.find_spikes(data, **keywords)
    assert found.dtype == bool
    assert found[hot].mean() > 0.95
    assert found[~hot].sum() <= 0.1 * hot.sum() + 1
    clean = fastktd.denoise(data, despike=True, **keywords)
    assert decibels(clean, fastktd.denoise(noisy(truth), **keywords), truth) > -1


@pytest.mark.parametrize("kind", KINDS)
def test_despiking_costs_nothing_without_spikes(kind):
    truth, keywords = KINDS[kind]
    on, off = (fastktd.denoise(noisy(truth), despike=d, **keywords) for d in (True, False))
    assert decibels(on, off, truth) > -0.1


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("sigma", [0, 0.02])
@pytest.mark.parametrize("kind", ["picture", "colour"])
def test_salt_and_pepper_goes_by_default(kind, sigma, dtype):
    truth, top = KINDS[kind][0], 255 if dtype == np.uint8 else 1
    data = (top * salted(noisy(truth, sigma))).astype(dtype)
    assert rmse(fastktd.denoise(data) / top, truth) < 0.015
    assert rmse(fastktd.denoise(data, 0.02 * top, despike=False) / top, truth) > 0.05


@pytest.mark.parametrize("height", [1, 100, 1e9])
def test_a_lone_point_stays_by_default_and_harms_no_neighbour(height):
    truth = scene()
    data = noisy(truth)
    plain = fastktd.denoise(data)
    data[40, 50] += height
    result = fastktd.denoise(data)
    assert result[40, 50] == pytest.approx(data[40, 50], abs=0.05)
    result[40, 50] = plain[40, 50]
    assert np.abs(result - plain).max() < 0.04


@pytest.mark.parametrize("damage", [lambda truth: _hot(truth)[0], lambda t: salted(noisy(t))])
def test_complete_keeps_spikes_by_default_but_fills_without_them(damage):
    truth = scene()
    data, gaps = damage(truth), chosen(truth.shape, 0.2, 5)
    filled, std = fastktd.complete(data, missing=gaps, return_std=True)
    np.testing.assert_array_equal(filled[~gaps], data[~gaps])
    assert (std[~gaps] == 0).all()
    assert (std[gaps] > 0).all()
    unharmed = fastktd.complete(noisy(truth), missing=gaps)
    assert decibels(filled[gaps], unharmed[gaps], truth[gaps]) > -0.5


def test_complete_replaces_spikes_on_request_and_nothing_else():
    truth = scene()
    data, hot = _hot(truth)
    gaps = chosen(truth.shape, 0.2, 5)
    replaced = gaps | fastktd.find_spikes(data, missing=gaps)
    filled, std = fastktd.complete(data, missing=gaps, despike=True, return_std=True)
    np.testing.assert_array_equal(filled[~replaced], data[~replaced])
    np.testing.assert_array_equal(std > 0, replaced)
    assert rmse(filled[hot], truth[hot]) < 0.05
    assert rmse(fastktd.complete(data, "auto", missing=gaps, despike=True), truth) < 0.012
    assert rmse(fastktd.complete(data, despike=True, max_gap=0)[hot], truth[hot]) < 0.05


@pytest.mark.parametrize("fwhm", [2.2, 4])
def test_stars_stay_and_cosmic_rays_go(fwhm):
    rng, points = np.random.default_rng(0), np.zeros((160, 160))
    stars = np.s_[10::20, 10::20]
    points[stars] = np.geomspace(300, 3e5, 64).reshape(8, 8)
    sky = rng.poisson(100 + gaussian_filter(points, fwhm / 2.355)).astype(np.float32)
    rays = np.zeros(sky.shape, bool)
    for number, (row, column) in enumerate(rng.integers(1, 7, (12, 2)) * 20):
        steps = np.arange(1 + number // 2)
        rays[row + steps * (number % 2), column + steps] = True
    found = fastktd.find_spikes(sky + rays * rng.uniform(500, 3000, sky.shape))
    assert found[rays].mean() > 0.95
    assert not found[binary_dilation(points > 0, iterations=3)].any()


@pytest.mark.parametrize("noise", ["photons", "speckle"])
def test_the_long_tail_of_noise_is_no_spike(noise):
    rng, light = np.random.default_rng(0), 4 * scene((160, 160)) ** 2
    data = rng.poisson(light) if noise == "photons" else rng.exponential(light)
    assert fastktd.find_spikes(data.astype(np.float32)).mean() < 2e-4


def test_a_thin_line_in_every_band_stays_and_a_track_in_one_goes():
    data = noisy(cube())
    data[10:30, 20] += 1
    data[35, 5:15, 7] += 1
    found = fastktd.find_spikes(data, channel_axis=-1)
    assert found[35, 5:15, 7].all()
    assert not found[10:30, 20].any()


def test_tiles_agree_with_the_whole(monkeypatch):
    data, hot = _hot(scene((200, 200)))
    monkeypatch.setattr("fastktd.tasks.repairs._TILE_ENTRIES", 100 * 100)
    assert (fastktd.find_spikes(data) != hot).sum() < 0.05 * hot.sum()


def test_dust_in_one_frame_goes():
    truth = np.stack([scene((64, 80))[:, shift : shift + 64] for shift in np.arange(10) // 3])
    data = noisy(truth)
    data[4, 20:26, 30:35] = 1.3
    assert np.abs(fastktd.denoise(data, despike=True) - truth)[4, 20:26, 30:35].max() < 0.15


def test_a_frame_that_is_jolted_has_no_dust():
    picture = scene((96, 100))
    clip = noisy(np.stack([picture[:, s : s + 96] for s in (0, 0, 0, 2, 0, 0, 0)]), 0.01)
    assert not fastktd.find_spikes(clip).any()


def test_a_glitch_in_one_sensor_is_found_and_an_event_in_all_is_not():
    waves = noisy(np.sin(np.arange(2000) / 30))[:, None] * np.arange(1, 7)
    table = noisy(waves, seed=4)
    table[500:502, 2] += 30
    table[1200:1230] += 2 * np.arange(1, 7)
    assert np.argwhere(fastktd.find_spikes(table, unordered_axes=1)).tolist() == [
        [500, 2],
        [501, 2],
    ]


def test_the_mask_comes_in_the_datas_container():
    data = _hot(scene())[0]
    data[:5] = np.nan
    expected = fastktd.find_spikes(data)
    assert expected.any()
    assert not expected[:5].any()
    masked = fastktd.find_spikes(np.ma.masked_invalid(data))
    assert type(masked) is np.ndarray
    assert (masked == expected).all()
    labelled = xr.DataArray(data, dims=("y", "x"), attrs={"_FillValue": -1.0, "valid_max": 9})
    empty = labelled * np.nan
    with pytest.warns(UserWarning, match="no observed entry"):
        found = fastktd.find_spikes(xr.Dataset({"a": labelled, "b": empty}))
    xr.testing.assert_identical(found["a"], xr.DataArray(expected, dims=("y", "x"), name="a"))
    assert found["b"].dtype == bool
    assert not found["b"].any()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_mask_keeps_its_labels(library):
    data, hot = _hot(scene((1000,)))
    found = fastktd.find_spikes(library.DataFrame({"site": ["a"] * 1000, "level": data}))
    assert list(found["site"]) == ["a"] * 1000
    assert found["level"].to_numpy().dtype == bool
    np.testing.assert_array_equal(found["level"], hot)


def test_blocks_agree_with_the_whole():
    truth = scene((200, 200))
    data, hot = _hot(truth)
    lazy = da.from_array(data, 100)
    found = fastktd.find_spikes(lazy)
    assert found.chunks == lazy.chunks
    assert found.dtype == bool
    assert (found.compute() != hot).sum() < 0.05 * hot.sum()
    for call in (fastktd.denoise, fastktd.complete):
        assert abs(decibels(call(lazy, despike=True), call(data, despike=True), truth)) < 0.3
    assert rmse(fastktd.denoise(da.from_array(salted(noisy(truth)), 100)), truth) < 0.015


def test_complex_spikes_are_marked_once():
    data = noisy(scene()) + 1j * noisy(scene(seed=1), seed=5)
    data[30, 30] += 2j
    assert np.argwhere(fastktd.find_spikes(data)).tolist() == [[30, 30]]
    assert abs(fastktd.denoise(data, despike=True)[30, 30].imag) < 1


@pytest.mark.parametrize(
    "shape", [(1,), (3,), (1, 17), (2, 2), (12, 12, 1), (31, 37), (7, 9, 11), (3, 5, 6, 7, 2)]
)
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.float64])
def test_any_shape_and_dtype_is_safe(shape, dtype):
    for data in (np.ones(shape, dtype), (3 * chosen(shape, 0.5)).astype(dtype)):
        assert fastktd.find_spikes(data).shape == shape
        result = fastktd.denoise(data, 0.1, despike=True, destripe=True, quality="fast")
        assert result.shape == shape
        assert result.dtype == dtype
        assert np.isfinite(result).all()


def test_threads_do_not_change_the_result():
    data = salted(noisy(scene((200, 200))))
    one, two = (fastktd.denoise(data, despike=True, threads=count) for count in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("despike", ["yes", 3, None, np.ones(3)])
def test_a_bad_despike_is_named(despike):
    with pytest.raises(TypeError, match="despike must be"):
        fastktd.denoise(scene(), despike=despike)
