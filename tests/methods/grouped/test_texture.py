import dask.array as da
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy.ndimage import gaussian_filter

import fastktd
from fastktd.cli.commands import main


def grain(shape, seed=0, width=1.0):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=shape), width)
    return (values / values.std()).astype(np.float32)


def hole_in(shape, side=28):
    hole = np.zeros(shape, bool)
    hole[tuple(slice(max(n - side, 0) // 2, (n + side) // 2) for n in shape)] = True
    return hole


def textured(data, hole, **keywords):
    return fastktd.complete(data, missing=hole, texture=True, **keywords)


def rmse(result, truth, where):
    return np.sqrt(np.mean(np.square(result - truth)[where]))


@pytest.mark.parametrize("shape", [(3000,), (96, 96), (1, 96, 96), (40, 48, 48)])
def test_a_hole_gets_the_grain_round_it(shape):
    truth, hole = grain(shape), hole_in(shape, 64 if len(shape) == 1 else 24)
    result = textured(truth, hole, channel_axis=None)
    within, around = (
        np.gradient(a, axis=-1)[at].std() for a, at in ((result, hole), (truth, ~hole))
    )
    assert 0.65 < within / around < 1.35


def test_a_pattern_continues_across_the_hole():
    truth, hole = np.tile(grain((19, 23)), (8, 7)), hole_in((152, 161), 50)
    assert rmse(textured(truth, hole), truth, hole) < 0.1


def test_a_gradient_of_light_has_no_seam():
    rows, columns = np.indices((128, 128))
    truth, hole = 2.0 * rows + columns + grain((128, 128)), hole_in((128, 128), 40)
    steps = np.abs(np.diff(textured(truth, hole), axis=0))
    assert steps.max() < 1.5 * np.abs(np.diff(truth, axis=0)).max()


@pytest.mark.parametrize("seed", range(8))
def test_any_hole_keeps_the_promises_of_complete(seed):
    rng = np.random.default_rng(seed)
    shape = [(90,), (70, 50), (3, 60, 40), (20, 30, 34), (5, 70), (9, 10, 20, 20)][seed % 6]
    data = np.abs(40 * grain((*shape, 1 + seed % 5), seed)).astype(["u1", "f4", "f8"][seed % 3])
    hole = np.roll(hole_in(shape, 40 // len(shape) + 4), rng.integers(40), -1)
    gaps = hole | (rng.random(shape) < 0.1)
    ignore = np.roll(hole, 9, -1) & ~gaps
    keywords = {"ignore": ignore, "channel_axis": -1, "quality": "fast"}
    result = textured(data, gaps, threads=1, **keywords)
    assert result.dtype == data.dtype
    assert result.min() >= 0
    np.testing.assert_array_equal(result[~gaps], data[~gaps])
    data[gaps | ignore] = 255
    np.testing.assert_array_equal(textured(data, gaps, threads=2, **keywords)[gaps], result[gaps])


@pytest.mark.parametrize("share", [0, 0.5, 0.97])
def test_scratches_and_scattered_gaps_get_the_default_fill(share):
    data, gaps = grain((96, 96), width=3), np.random.default_rng(1).random((96, 96)) < share
    gaps[40:46] = gaps[:, 20:24] = True
    np.testing.assert_array_equal(textured(data, gaps), fastktd.complete(data, missing=gaps))


@pytest.mark.parametrize(("pan", "walk"), [(2, 0), (0, 2)])
def test_video_takes_the_background_from_frames_where_it_shows(pan, walk):
    scene, hole = grain((56, 150), width=1.5), np.zeros((32, 56, 84), bool)
    clip = np.stack([scene[:, pan * t :][:, :84] for t in range(32)])
    for t in range(32):
        hole[t, 16:40, walk * t + 15 * pan :][:, :24] = True
    assert rmse(textured(clip, hole), clip, hole) < 0.15


def test_a_still_scene_does_not_flicker():
    noise, hole = 0.03 * grain((24, 72, 72), 1, width=0), hole_in((72, 72))
    result = textured(grain((72, 72)) + noise, hole)[:, hole]
    assert result.std() > 0.6
    assert result.std(0).mean() < 1.2 * noise.std()


def test_containers_get_the_same_fill_with_or_without_denoising():
    data, hole = grain((80, 80, 3)), hole_in((80, 80))
    expected, holed = textured(data, hole), np.where(hole[..., None], np.nan, data)
    for wrapped in (np.ma.masked_invalid(holed), xr.DataArray(holed), da.from_array(holed, 40)):
        result = fastktd.complete(wrapped, texture=True)
        assert type(result) is type(wrapped)
        np.testing.assert_allclose(np.asarray(result), expected, atol=1e-5)
    both = textured(data, hole, sigma=0.1)
    assert (both != data)[~hole].any()
    assert both[hole].std() > 0.6


def test_the_command_passes_the_option_on(tmp_path):
    data = np.where(hole_in((80, 80)), np.nan, grain((80, 80)))
    np.save(source := tmp_path / "in.npy", data)
    outcome = CliRunner().invoke(
        main, ["complete", str(source), "--texture", "-o", str(target := tmp_path / "out.npy")]
    )
    assert outcome.exit_code == 0
    np.testing.assert_array_equal(np.load(target), fastktd.complete(data, texture=True))


def test_what_cannot_get_texture_is_refused():
    data, hole = grain((64, 64)), hole_in((64, 64))
    with pytest.raises(ValueError, match="unordered_axes"):
        textured(data, hole, unordered_axes=1)
    with pytest.raises(TypeError, match="texture"):
        fastktd.complete(data, texture="no")
    with pytest.raises(ValueError, match="rechunk"):
        fastktd.complete(da.ones((1 << 15, 1 << 14), chunks=2048), texture=True)
