"""`destripe=`."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import fastktd
from tests.defects.damage import chosen, cube, decibels, noisy, rmse, scene


def _offsets(*shape):
    return np.float32(np.random.default_rng(7).normal(0, 0.05, shape))


@pytest.mark.parametrize("shape", [(1, 128), (128, 1)])
def test_the_axis_is_found_or_named(shape):
    truth, along = scene((128, 128)), shape.index(1)
    data = noisy(truth) + _offsets(*shape)
    for destripe in (True, along, along - 2):
        assert rmse(fastktd.denoise(data, destripe=destripe), truth) < 0.018
    assert rmse(fastktd.denoise(data, destripe=1 - along), truth) > 0.025
    named = fastktd.denoise(xr.DataArray(data, dims=("y", "x")), destripe="yx"[along])
    assert rmse(named, truth) < 0.018


def test_stripes_in_some_bands_go():
    truth = cube()
    offsets = _offsets(48, 20) * (np.arange(20) % 3 == 0)
    data = noisy(truth) + offsets - offsets.mean(0)  # nothing tells a band's mean from the scene's
    clean = fastktd.denoise(data, destripe=True, channel_axis=-1)
    assert decibels(clean, fastktd.denoise(noisy(truth), channel_axis=-1), truth) > -1.5


def test_one_bad_column_goes_and_no_other_changes():
    data = noisy(scene())
    striped = data + np.float32(0.2) * (np.arange(96) == 40)
    mended = fastktd.complete(striped, destripe=True)
    assert np.abs(mended - data).max() < 0.02


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("top", [0, 30])
def test_a_fence_stays(width, top):
    truth = scene((128, 128))
    truth[top:, np.arange(128) % 12 < width] = 0.9
    on, off = (fastktd.denoise(noisy(truth), destripe=d) for d in (True, False))
    assert decibels(on, off, truth) > -0.1


@pytest.mark.parametrize("truth", [scene(), cube(), scene((8, 48, 48))], ids=np.shape)
def test_destriping_costs_nothing_without_stripes(truth):
    on, off = (fastktd.denoise(noisy(truth), destripe=d) for d in (True, False))
    assert decibels(on, off, truth) > -0.1


def test_gaps_are_filled_without_stripes_and_ignored_entries_stay():
    truth = scene((128, 128))
    data, gaps, ignored = (
        truth + _offsets(128),
        chosen(truth.shape, 0.2),
        np.zeros((128, 128), bool),
    )
    ignored[:20, :20] = True
    filled = fastktd.complete(data, missing=gaps, ignore=ignored, destripe=True)
    np.testing.assert_array_equal(filled[ignored], data[ignored])
    assert rmse(filled[~ignored], truth[~ignored]) < 0.015


def test_strips_of_columns_agree_with_the_whole(monkeypatch):
    data = noisy(scene()) + _offsets(96)
    whole = fastktd.complete(data, destripe=True)
    monkeypatch.setattr("fastktd.defects.stripes._STRIP_ENTRIES", 96 * 11)
    np.testing.assert_allclose(fastktd.complete(data, destripe=True), whole, atol=1e-6)


def test_stripes_go_from_behind_a_low_fence():
    truth = scene((128, 128))
    truth[:24, np.arange(128) % 4 < 2] = 1
    data = noisy(truth) + _offsets(128)
    assert rmse(fastktd.denoise(data, destripe=True), truth) < 0.022


def test_a_still_scenes_lines_are_no_pattern_of_the_sensor():
    picture = scene()
    picture[10:70, 40] += 0.1
    clip = noisy(np.broadcast_to(picture, (20, 96, 96)))
    np.testing.assert_array_equal(fastktd.complete(clip, destripe=True), clip)


def test_blocks_are_destriped():
    truth = scene((256, 256))
    data = noisy(truth) + _offsets(256)
    lazy = fastktd.denoise(da.from_array(data, 128), destripe=True)
    assert decibels(lazy, fastktd.denoise(data, destripe=True), truth) > -1.5


@pytest.mark.parametrize(
    ("shape", "destripe", "error"),
    [((20, 20), 2, ValueError), ((20, 20), "x", ValueError), ((20, 20, 3), 2, ValueError),
     ((50,), 0, ValueError), ((20, 20), 0.5, TypeError)],
)  # fmt: skip
def test_a_bad_destripe_is_named(shape, destripe, error):
    with pytest.raises(error, match="destripe"):
        fastktd.denoise(np.ones(shape), destripe=destripe)
