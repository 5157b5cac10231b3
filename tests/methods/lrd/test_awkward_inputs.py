"""LRD is safe on inputs that break other tools."""

import dask.array as da
import numpy as np
import pytest

import fastktd
from asv_benchmarks import samples

RNG = np.random.default_rng(0)
SHAPES = [(1,), (3,), (1, 17), (2, 2), (12, 12, 1), (31, 37), (7, 9, 11), (3, 4, 2, 5, 6)]


def spiked(data, value):
    data = data.copy()
    data.flat[0] = value
    return data


ARRAYS = {
    **{str(shape): RNG.normal(size=shape) for shape in SHAPES},
    "constant": np.full((5, 5), 128, np.float32),
    "zeros": np.zeros((30, 30), np.uint8),
    "uint16 ramp": np.linspace(1000, 1100, 1600).reshape(40, 40).astype(np.uint16),
    "int32": RNG.integers(-250, 250, 300, dtype=np.int32),
    "bright uint16": RNG.normal(60000, 20, (40, 40)).astype(np.uint16),
    "photons": spiked(RNG.poisson(0.4, (40, 40)).astype(np.uint16), 900),
    "one of 1e9": spiked(RNG.normal(1, 0.01, (60, 60)), 1e9),
    "one of 1e30": spiked(RNG.normal(1, 0.01, (9, 9, 9)), 1e30),
    "tiny": RNG.normal(0, 1e-30, (20, 20)),
    "half padding": np.pad(RNG.normal(100, [5, 10, 20], (30, 30, 3)), [(0, 30), (0, 0), (0, 0)]),
    "bool": RNG.random((20, 20)) < 0.5,
    "float16": RNG.normal(size=(20, 20)).astype(np.float16),
    "int64": RNG.integers(2**40, 2**40 + 99, (20, 20)),
    "complex": RNG.normal(size=(20, 20)) + 1j * RNG.normal(size=(20, 20)),
}


@pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
@pytest.mark.parametrize("name", ARRAYS)
def test_results_are_finite_and_like_the_input(name, quality):
    data = ARRAYS[name]
    missing = np.arange(data.size).reshape(data.shape) % 7 == 1
    filled = fastktd.complete(data, missing=missing, method="lrd", quality=quality)
    np.testing.assert_array_equal(filled[~missing], data[~missing])
    clean = fastktd.denoise(data, method="lrd", quality=quality)
    for result in (filled, clean, fastktd.enhance(data, quality=quality)):
        assert (result.shape, result.dtype) == (data.shape, data.dtype)
        assert np.isfinite(result).all()
        if name in ("constant", "zeros"):
            np.testing.assert_allclose(result, data, rtol=1e-6)


@pytest.mark.parametrize("weight", [0, 1e6])
@pytest.mark.parametrize("name", ["constant", "(31, 37)", "one of 1e30", "(3, 4, 2, 5, 6)"])
def test_extreme_weights_and_ranks_past_the_axes_stay_finite(name, weight):
    for weights in ({"alpha": 0, "gamma": weight, "zeta": weight}, {"alpha": weight, "gamma": 0}):
        settings = {"rank": 8, **weights}
        assert np.isfinite(fastktd.LRD(**settings).fit(ARRAYS[name], 0.01).reconstruct()).all()
        assert np.isfinite(
            fastktd.enhance(ARRAYS[name], method=fastktd.Enhancement(**settings))
        ).all()


@pytest.mark.parametrize("turns", range(4))
def test_nothing_wraps_into_a_missing_edge(turns):
    ramp = np.arange(64.0) * np.ones((64, 1))
    data = np.where(ramp < 16, np.nan, ramp)
    filled = np.rot90(fastktd.complete(np.rot90(data, turns), method="lrd"), -turns)
    assert 10 < filled[:, :16].min() <= filled[:, :16].max() < 32


@pytest.mark.parametrize("hole", [np.s_[:48, :48], np.s_[10:150, 10:150], np.s_[:, 30]], ids=str)
def test_wide_holes_are_filled_within_the_range(hole):
    data = samples.grey(160)
    data[hole] = np.nan
    filled = fastktd.complete(data, method="lrd")[hole]
    assert np.nanmin(data) - 0.05 < filled.min() <= filled.max() < np.nanmax(data) + 0.05


def test_layout_and_what_lies_under_the_mask_do_not_matter():
    data = samples.dropped(samples.volume((7, 9, 11)), 0.3)
    expected, gaps = fastktd.complete(data, method="lrd"), np.isnan(data)
    variants = [np.asfortranarray(data), data.repeat(2, 1)[:, ::2], data.astype(">f4")]
    for variant in [*variants, *(np.where(gaps, np.float32(v), data) for v in (0, np.inf, 1e30))]:
        variant.flags.writeable = False
        np.testing.assert_array_equal(
            fastktd.complete(variant, missing=gaps, method="lrd"), expected
        )


def test_ignored_entries_are_unchanged_and_without_influence():
    distance = np.hypot(*(np.indices((60, 60)) - 30))
    data, outside = np.where(distance < 5, np.nan, samples.grey(60)), distance > 25
    first, second = (
        fastktd.complete(np.where(outside, value, data), ignore=outside, method="lrd")
        for value in (-9999, 7)
    )
    np.testing.assert_array_equal(first[~outside], second[~outside])
    assert (first[outside] == -9999).all()


def test_unordered_series_are_each_filled_on_their_own_scale():
    scales = np.geomspace(1e-3, 1e6, 5)[:, None]
    truth = 2 + np.sin(np.arange(300) / 30)
    data = scales * truth
    data[:, 100:110] = np.nan
    filled = fastktd.complete(data, unordered_axes=(0,), method="lrd")
    assert np.abs(filled / scales - truth).max() < 0.15


def test_a_wild_entry_harms_no_distant_fill():
    filled = fastktd.complete(samples.dropped(spiked(np.ones((260, 260)), 1e9), 0.2), method="lrd")
    assert filled[0, 0] == 1e9
    np.testing.assert_allclose(filled[200:, 200:], 1, atol=1e-3)


def test_one_nan_stays_one_nan():
    data = spiked(samples.noisy(samples.grey(40), 0.1), np.nan)
    for result in (fastktd.denoise(data, method="lrd"), fastktd.enhance(data)):
        np.testing.assert_array_equal(np.isnan(result), np.isnan(data))


def test_denoising_keeps_a_clean_picture_and_each_volumes_mean():
    picture = samples.grey(96)
    assert samples.rmse(fastktd.denoise(picture, method="lrd"), picture) < 0.01
    means = np.array([-50, 0, 20, 300, 5, -7])
    clean = fastktd.denoise(RNG.normal(means, 1, (16, 16, 16, 6)), 1, method="lrd")
    np.testing.assert_allclose(clean.mean(axis=(0, 1, 2)), means, atol=0.1)


def test_blocks_leave_no_seams():
    truth = samples.grey((100, 130))
    data, seams = samples.noisy(truth, 0.1), np.s_[:, [31, 32, 63, 64, 95, 96]]
    whole, blocks = (
        np.asarray(fastktd.denoise(array, 0.1, method="lrd"))
        for array in (data, da.from_array(data, 32))
    )
    assert samples.rmse(blocks[seams], truth[seams]) < 1.05 * samples.rmse(
        whole[seams], truth[seams]
    )
