"""KTD on awkward input."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from asv_benchmarks import samples
from fastktd import KTD, complete

RAMP = np.add.outer(np.arange(40.0), np.arange(48.0))


def scattered(shape, share=0.3):
    return np.random.default_rng(0).random(shape) < share


def box(shape, index):
    gaps = np.zeros(shape, bool)
    gaps[index] = True
    return gaps


def fill(data, missing, method="ktd", **marks):
    """`complete`, checked for what must always hold."""
    result, data = complete(data, missing=missing, method=method, **marks), np.asarray(data)
    assert (result.shape, result.dtype.name) == (data.shape, data.dtype.name)
    assert np.isfinite(result).all()
    assert_array_equal(result[~missing], data[~missing])
    return result


@pytest.mark.parametrize("value", [0, 1, 128])
@pytest.mark.parametrize(
    ("side", "index"),
    [(5, np.s_[1:4, 1:4]), *((64, i) for i in np.s_[:16, -16:]), (64, np.s_[:, -16:])],
)
def test_a_constant_stays_constant(value, side, index):
    data = np.full((side, side), value, np.float32)
    assert_allclose(fill(data, box(data.shape, index)), value, rtol=1e-5, atol=1e-5)


def test_nothing_wraps_round():
    ramp = np.tile(np.arange(64.0), (20, 1))
    assert fill(ramp, box(ramp.shape, np.s_[:, :4]))[:, :4].max() < 8


@pytest.mark.parametrize(("side", "hole"), [(96, np.s_[:48]), (512, np.s_[100:400])])
def test_a_wide_hole_stays_in_range(side, hole):
    truth = samples.grey(side)
    filled = fill(truth, box(truth.shape, (hole, hole)))
    assert truth.min() - 0.05 < filled.min() < filled.max() < truth.max() + 0.05


def test_a_uint16_ramp_keeps_its_precision():
    ramp = (1000 + RAMP).astype(np.uint16)
    filled = fill(ramp, scattered(ramp.shape, 0.1))
    assert_array_equal(filled[4:-4, 4:-4], ramp[4:-4, 4:-4])
    assert_allclose(filled, ramp, atol=2)  # mirroring folds the ramp at its borders


def test_what_is_stored_in_a_gap_does_not_matter():
    gaps = scattered(RAMP.shape)
    for junk in (0, np.nan, np.inf, -np.inf, 1e30):
        assert_array_equal(fill(np.where(gaps, junk, RAMP), gaps), fill(RAMP, gaps))


def test_memory_layout_does_not_matter():
    volume, gaps = samples.volume((7, 9, 11)), scattered((7, 9, 11))
    frozen = volume.copy()
    frozen.flags.writeable = False
    strided = volume.repeat(2, 1)[:, ::2]
    for data in (np.asfortranarray(volume), strided, volume.astype(">f4"), frozen):
        assert_array_equal(fill(data, gaps), fill(volume, gaps))


def test_no_index_is_out_of_bounds():
    script = """
import numpy as np, fastktd
data = np.random.default_rng(0).random((7, 9, 11))
data[data < 0.4] = np.nan
settings = fastktd.KTD(ranks=5, smoothness=1e-3)
for part in (data, data[0, :2, :2], data[0, :1], np.ones((9, 9))):
    assert np.isfinite(settings.fit(part).reconstruct()).all()
"""
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize("index", [np.s_[5], np.s_[:, 5], np.s_[..., 5]])
def test_a_whole_slice_is_filled_from_its_neighbours(index):
    ramp = np.indices((12, 12, 12), float).sum(0)
    assert_allclose(fill(ramp, box(ramp.shape, index)), ramp, atol=1)


def test_a_whole_channel_is_reported():
    with pytest.warns(UserWarning, match="1"):
        filled = fill(samples.photo(16), box((16, 16, 3), np.s_[..., 1]))
    assert filled.min() > 0


@pytest.mark.parametrize(
    "shape", [(1, 17), (2, 2), (12, 12, 1), (31, 37), (3,), (100,), (5, 3, 4, 2, 5), (2, 1, 1, 3)]
)
def test_any_shape_works_even_with_oversized_settings(shape):
    data, gaps = 1 + np.random.default_rng(1).random(shape), box(shape, ())
    gaps.flat = np.arange(gaps.size) % 4 == 1
    for method in ("ktd", KTD(patterns=[(64,) * len(shape)], ranks=64, shifts=2)):
        assert_allclose(fill(data, gaps, method), 1.5, atol=0.8)


def test_one_observed_entry_fills_everything():
    assert_allclose(fill(RAMP, RAMP.size - 1 != np.arange(RAMP.size).reshape(RAMP.shape)), 86, 1e-5)


def test_ignored_entries_are_unchanged_and_without_influence():
    radius = np.hypot(*np.indices(RAMP.shape) - 20)
    outside, hole = radius > 17, radius < 3
    first, second = (fill(np.where(outside, v, RAMP), hole, ignore=outside) for v in (-9999, 5))
    assert_array_equal(first[hole], second[hole])
    assert_allclose(first[hole], RAMP[hole], atol=2)


def test_counts_get_nonnegative_fills():
    counts = np.random.default_rng(2).poisson(0.2, (40, 40)) * 50.0
    assert fill(counts, scattered(counts.shape)).min() == 0


def test_unordered_series_do_not_mix():
    series = (2 + np.sin(np.arange(200) / 9)) * np.array([[1e-3], [1], [1e2], [1e5], [1e6]])
    filled = fill(series, box(series.shape, np.s_[1:, 50:54]), unordered_axes=(0,))
    assert_allclose(filled[3:], series[3:], rtol=0.1)
    assert filled[:3].max() < 1e3


@pytest.mark.parametrize("wild", [1e9, -1e9])
def test_a_wild_entry_does_no_harm_far_from_it(wild):
    truth = samples.grey(160) + 0.5
    data, gaps = truth.copy(), scattered(truth.shape)
    data[3, 3], gaps[3, 3] = wild, False
    far = np.s_[80:, 80:]
    tame = samples.rmse(fill(truth, gaps)[far], truth[far])
    assert samples.rmse(fill(data, gaps)[far], truth[far]) < 1.2 * tame


def test_a_small_deep_region_keeps_its_depth():
    data = np.random.default_rng(3).normal(0, 1, (64, 64))
    data[20:36, 20:36] = -1e5
    assert_allclose(fill(data, scattered(data.shape))[24:32, 24:32], -1e5, rtol=0.1)


@pytest.mark.parametrize(
    "data",
    [RAMP > 40, RAMP.astype(np.float16), RAMP.astype(np.int64) + 2**40, RAMP * (1 - 2j)],
    ids=lambda data: data.dtype.name,
)
def test_every_kind_of_number_works(data):
    gaps = scattered(data.shape)
    assert np.mean(np.abs(fill(data, gaps) * 1.0 - data)) < 0.02 * np.std(data + np.float64(0))
