import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage
from scipy.signal import fftconvolve

import fastktd
from fastktd.numerics.psf import gaussian
from fastktd.tasks import deconvolving

METHODS = ["auto", "lrd"]
STREAK = np.eye(9) + np.eye(9, k=1) * np.arange(9) / 4


def scene(shape, seed=0):
    """Patches of four shades, with a little texture."""
    rng = np.random.default_rng(seed)
    fields = [ndimage.gaussian_filter(rng.normal(size=shape), width) for width in (4, 7, 1.5)]
    return 0.2 + 0.3 * (fields[0] > 0) + 0.3 * (fields[1] > 0) + 0.02 * fields[2] / fields[2].std()


def blurred(truth, psf, sigma=0.01):
    """The part of `truth` that is in the frame, and what is seen of it."""
    psf = np.reshape(psf / psf.sum(), (1,) * (truth.ndim - psf.ndim) + psf.shape)
    frame = tuple(
        slice((n - 1) // 2, m - n // 2) for n, m in zip(psf.shape, truth.shape, strict=True)
    )
    return truth[frame], np.random.default_rng(1).normal(fftconvolve(truth, psf, "valid"), sigma)


def gain(truth, data, result, where=...):
    """In decibels."""
    before, after = (np.nanmean(np.square(each - truth)[where]) for each in (data, result))
    return 10 * np.log10(before / after)


@pytest.mark.parametrize(("method", "least"), [("auto", 2.5), ("lrd", 1.2)])
@pytest.mark.parametrize(
    ("shape", "psf"),
    [
        ((2000,), gaussian(6)),
        ((90, 100), gaussian((4, 3))),
        ((90, 100), STREAK),
        ((90, 100), np.triu(np.ones((6, 4)))),
        ((90, 100), np.ones((1, 7))),
        ((30, 40, 44), gaussian((4, 3, 3))),
        ((6, 60, 60), STREAK),
    ],
    ids=["signal", "defocus", "shake", "even", "rows", "volume", "clip"],
)
def test_a_blur_is_undone_and_flux_is_kept(shape, psf, method, least):
    truth, data = blurred(scene(shape), psf)
    result = fastktd.deconvolve(data, psf * 37, method=method)
    assert gain(truth, data, result) > least
    assert result.sum() == pytest.approx(truth.sum(), rel=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_borders_do_not_ring(method):
    truth, data = blurred(scene((110, 110)) + np.linspace(0, 3, 110), STREAK)
    error = np.square(fastktd.deconvolve(data, STREAK, method=method) - truth)
    border = np.pad(np.zeros((85, 85), bool), (8, 9), constant_values=True)
    assert np.sqrt(error[border].mean()) < 2 * np.sqrt(error[~border].mean())


@pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
def test_counts_stay_nonnegative_and_keep_their_flux(quality):
    psf, light = gaussian((3.5, 3.5)), np.pad((scene((90, 90)) - 0.45).clip(0) * 60, 16) + 0.2
    truth, mean = blurred(light, psf, 0)
    counts = np.random.default_rng(0).poisson(mean).astype(np.uint16)
    result = fastktd.deconvolve(counts, psf, quality=quality, dtype=float)
    assert result.min() >= 0
    assert result.sum() == pytest.approx(counts.sum(), rel=0.01)
    assert gain(truth, counts, result) > 2.5
    assert fastktd.deconvolve(counts, psf).sum(dtype=float) == pytest.approx(counts.sum(), rel=0.01)


def test_counts_that_are_mostly_zero_are_smoothed():
    psf = gaussian((3, 3))
    truth, mean = blurred(scene((110, 110)) * 0.6, psf, 0)
    counts = np.random.default_rng(0).poisson(mean)
    result = fastktd.deconvolve(counts, psf, dtype=float)
    assert np.std(result - truth) < np.std(truth)
    assert result.sum() == pytest.approx(counts.sum(), rel=0.01)


def test_faint_stars_survive_beside_a_blinding_one():
    sky, psf = np.full((130, 130), 100.0), gaussian((4, 4))
    sky[30, 30], sky[95, 20:120:20] = 1e7, 3000
    truth, mean = blurred(sky, psf, 0)
    result = fastktd.deconvolve(np.random.default_rng(0).poisson(mean), psf, dtype=float)
    assert (result[80:97] - 100).sum() == pytest.approx((truth[80:97] - 100).sum(), rel=0.2)
    assert result[88, 13:113:20].min() > 1.5 * mean[88, 13]


@pytest.mark.parametrize("method", METHODS)
def test_gaps_stay_and_harm_nothing(method):
    truth, data = blurred(scene((100, 100)), STREAK)
    gaps = np.random.default_rng(0).random(data.shape) < 0.1
    gaps[30:45, 30:50] = True
    result = fastktd.deconvolve(np.where(gaps, np.nan, data), STREAK, method=method)
    np.testing.assert_array_equal(np.isnan(result), gaps)
    whole = gain(truth, data, fastktd.deconvolve(data, STREAK, method=method), ~gaps)
    assert gain(truth, data, result, ~gaps) > whole - 1.5
    marked = fastktd.deconvolve(np.where(gaps, 1e30, data), STREAK, missing=gaps, method=method)
    np.testing.assert_array_equal(marked[~gaps], result[~gaps])


def test_saturated_entries_are_only_lower_bounds(monkeypatch):
    light = scene((100, 100))
    light[20:80:15, 20:80:15] = 12
    truth, data = blurred(light, STREAK)
    data, dim = data.clip(max=1), truth < 1
    aware = gain(truth, data, fastktd.deconvolve(data, STREAK), dim)
    monkeypatch.setattr(deconvolving, "_PILED_UP", data.size)
    assert aware > max(gain(truth, data, fastktd.deconvolve(data, STREAK), dim), 0) + 2


@pytest.mark.parametrize("sigma", [0, 0.003, 0.02])
@pytest.mark.parametrize("factor", [0.85, 1.15])
def test_a_psf_of_the_wrong_width_still_helps(factor, sigma):
    def disc(radius):
        return (radius + 0.5 - np.hypot(*np.mgrid[-6:7, -6:7])).clip(0, 1)

    for psf in (lambda f: gaussian((4.5 * f, 4.5 * f)), lambda f: disc(4 * f)):
        truth, data = blurred(scene((120, 120)), psf(1), sigma)
        assert gain(truth, data, fastktd.deconvolve(data, psf(factor))) > 0


@pytest.mark.parametrize("spoil", [np.asarray, np.abs, lambda psf: psf.clip(0)])
def test_noise_in_the_psf_costs_little(spoil):
    psf = gaussian((4, 4))
    truth, data = blurred(scene((100, 100)), psf)
    noisy = spoil(np.random.default_rng(0).normal(np.pad(psf, 12), 0.01))
    exact, measured = (gain(truth, data, fastktd.deconvolve(data, p)) for p in (psf, noisy))
    assert measured > exact - 0.3


@pytest.mark.parametrize("method", METHODS)
def test_each_channel_may_have_its_own_psf(method):
    psfs = [STREAK, STREAK[::-1], np.pad(np.ones((5, 5)), 2)]
    pairs = [blurred(scene((80, 80), seed), psf) for seed, psf in enumerate(psfs)]
    truth, data = np.stack(pairs, -1)
    result = fastktd.deconvolve(data, [*psfs[:2], np.ones((5, 5))], method=method)
    assert all(gain(truth, data, result, (..., channel)) > 2 for channel in range(3))
    for stacked in (np.stack(psfs, -1), np.stack(psfs)):
        np.testing.assert_allclose(
            fastktd.deconvolve(data, stacked, method=method), result, atol=0.02
        )


@pytest.mark.parametrize(
    ("psf", "message"),
    [
        (np.ones((3, 3, 3)), "psf has shape"),
        (np.ones(5), "psf has shape"),
        (np.ones((70, 70)), "wider than data"),
        (np.zeros((3, 3)), "sum is zero"),
        ([[1, -1]], "sum is zero"),
        ([[1, np.nan]], "NaN"),
        (np.ones((0, 3)), "at least one entry"),
        (2.0, "at least one entry"),
        ("gaussian", "real numbers"),
        (None, "real numbers"),
        ([[1j]], "real numbers"),
    ],
)
def test_a_bad_psf_is_explained(psf, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastktd.deconvolve(scene((32, 32)), psf)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(12))
def test_any_array_comes_back_finite_in_its_shape_and_dtype(seed, method):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 5, 9], 1 + seed % 5)
    dtype = [bool, np.uint8, np.int64, np.float16, np.complex64, float][seed % 6]
    data = (rng.random(shape) * 100 * (seed % 4 > 0)).astype(dtype)
    psf = rng.random(rng.integers(1, 4, min(len(shape), 3)))
    result = fastktd.deconvolve(data, psf, method=method, channel_axis=None)
    assert (result.shape, result.dtype) == (data.shape, data.dtype)
    assert np.isfinite(result).all()


def test_a_constant_stays_and_units_do_not_matter():
    np.testing.assert_allclose(fastktd.deconvolve(np.full((20, 20), 7.0), STREAK), 7)
    truth, data = blurred(scene((70, 70)), STREAK)
    plain = gain(truth, data, fastktd.deconvolve(data, STREAK))
    for scale, offset in ((1e-20, 0), (1e20, 0), (100, 6e4)):
        result = (fastktd.deconvolve(data * scale + offset, STREAK) - offset) / scale
        assert gain(truth, data, result) == pytest.approx(plain, abs=0.2)


@pytest.mark.parametrize("method", METHODS)
def test_threads_change_nothing(method):
    _, data = blurred(scene((150, 150)), STREAK)
    one, two = (fastktd.deconvolve(data, STREAK, method=method, threads=n) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_containers_come_back():
    psf = gaussian(6)
    truth, data = np.stack([blurred(scene((900,), seed), psf) for seed in (0, 1)], -1) * [1, 1e4]
    table = fastktd.deconvolve(pd.DataFrame(data, columns=["a", "b"]), psf)
    assert all(gain(truth[:, i], data[:, i], table[name]) > 2 for i, name in enumerate("ab"))
    labelled = xr.DataArray(data[:, 0], dims="t", name="v")
    assert fastktd.deconvolve(labelled, xr.DataArray(psf)).name == "v"
    masked = np.ma.masked_array(data[:, 0], np.arange(len(data)) % 50 == 0)
    np.testing.assert_array_equal(fastktd.deconvolve(masked, psf).mask, masked.mask)


def test_blocks_and_tiles_leave_no_seams(monkeypatch):
    truth, data = blurred(scene((264, 264)), STREAK)
    whole = gain(truth, data, fastktd.deconvolve(data, STREAK))
    lazy = fastktd.deconvolve(da.from_array(data, 128), STREAK)
    assert lazy.chunks == ((128, 128), (128, 128))
    monkeypatch.setattr(deconvolving, "_TILE_ENTRIES", (1 << 14, 1 << 14))
    for result in (lazy.compute(), fastktd.deconvolve(data, STREAK)):
        assert gain(truth, data, result) > whole - 0.1
        error = np.square(result - truth)
        assert error[125:131].mean() + error[:, 125:131].mean() < 3 * error.mean()


def test_memory_is_within_eight_times_the_data(monkeypatch):
    monkeypatch.setattr(deconvolving, "_TILE_ENTRIES", (1, 1 << 22))
    data = np.tile(blurred(scene((136, 136)), STREAK)[1], (8, 8)).astype(np.float32)
    fastktd.deconvolve(data[:64, :64], STREAK)
    tracemalloc.start()
    fastktd.deconvolve(data, STREAK, quality="fast")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * data.nbytes
