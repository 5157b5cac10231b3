"""Fills that could not be true, which the default method must not give at any quality."""

import tracemalloc
from functools import partial
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

import fastktd
from asv_benchmarks import samples
from fastktd.methods.lowrank import tiles

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(params=["fast", "balanced", "best"])
def fill(request):
    return partial(fastktd.complete, quality=request.param)


def wandering(shape, memory=20, seed=0):
    """Series along the first axis, of unit variance."""
    shocks = np.random.default_rng(seed).normal(size=shape)
    series = signal.lfilter([1], [1, 1 / memory - 1], shocks, axis=0)
    return series / series.std(0)


def surface(shape, width=4, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), width)
    return field / field.std()


def without(truth, where):
    data = np.array(truth, float)
    data[where] = np.nan
    return data


def outages(shape, length=10, share=0.2):
    lost = np.random.default_rng(1).random((shape[0] // length, *shape[1:])) < share
    return lost.repeat(length, 0)


def test_no_concentration_is_negative_though_temperature_is(fill):
    common = wandering((600, 1))
    truth = np.hstack([common, np.exp(1.5 * common + 0.3 * wandering((600, 3), seed=1))])
    filled = fill(pd.DataFrame(without(truth, outages(truth.shape))))
    assert filled.iloc[:, 1:].min().min() >= 0
    assert filled[0].where(outages(truth.shape)[:, 0]).min() < -0.5


@pytest.mark.parametrize("table", [False, True])
def test_no_fill_passes_a_limit_that_its_series_rests_on(fill, table):
    wave = 3 + 2.5 * np.sin(np.arange(600) / 9)
    truth = np.stack([wave.clip(1, 5), wave.clip(max=4) - 9, wave], 1) if table else wave.clip(1, 5)
    gaps = outages(truth.shape)
    filled = fill(without(truth, gaps), unordered_axes=(1,) * table).reshape(600, -1)
    assert (filled[:, 0].min(), filled[:, 0].max()) == (1, 5)
    assert not table or filled[:, 1].max() == -5


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("table", [False, True])
def test_a_downpour_does_not_flood_the_next_day(fill, table, seed):
    rain = np.maximum(wandering(3000, 3, seed) - 1.5, 0) ** 2
    rain[1499] = 3 * rain.max()
    data = without(rain, np.s_[1500:1524])
    data = np.stack([data, *wandering((3000, 2), seed=9).T], 1) if table else data
    filled = fill(data, unordered_axes=(1,) * table).reshape(3000, -1)[1500:1524, 0]
    assert filled.sum() < 2 * rain[1499]  # the sum of a decay by 2/3 a step, the rain's own
    assert filled[8:].max() < 0.1 * rain[1499]


@pytest.mark.parametrize("method", ["auto", "grouped", "lowrank", "ktd", "lrd"])
def test_a_column_with_nothing_observed_stays_a_gap_and_is_named(method):
    frame = pd.DataFrame(wandering((80, 3)), columns=["wind", "rain", "heat"]).assign(rain=np.nan)
    frame.iloc[5, 0] = np.nan
    with pytest.warns(UserWarning, match="'rain' has no observed entry, so it stays") as caught:
        filled = fastktd.complete(frame, method=method)
    assert caught[0].filename == __file__
    assert filled.isna().sum().tolist() == [0, 80, 0]


@pytest.mark.parametrize("chunks", [None, 2000])
def test_a_meter_lost_across_many_tiles_follows_a_line(chunks, monkeypatch):
    monkeypatch.setattr(tiles, "_LONGEST_SIDE", 2048)
    monkeypatch.setattr("fastktd.methods.lowrank.method._LARGEST_UNCUT", 0)
    monkeypatch.setattr("fastktd.methods.lowrank.method._LONE_MARGIN", 256)
    truth = wandering((14_000, 3))
    truth[:, 0] = np.random.default_rng(0).random(14_000).cumsum()
    data = without(truth, np.s_[4000:9000, 0])
    given = da.from_array(data, (chunks, 3)) if chunks else data
    filled = np.asarray(fastktd.complete(given, unordered_axes=1, quality="fast"))[:, 0]
    line = np.linspace(truth[3999, 0], truth[9000, 0], 5002)
    assert np.abs(filled[3999:9001] - line).max() < 1e-3 * np.ptp(line)
    assert np.abs(np.diff(filled)).max() < 5


def hours(*stamps):
    return pd.Timestamp("2020-03-01") + pd.to_timedelta(stamps, "h")


@pytest.mark.parametrize("kind", ["series", "frame", "xarray", "dask", "descending"])
def test_time_stamps_count(fill, kind):
    series = pd.Series([0, 1, 2, np.nan, 100, 101], hours(0, 1, 2, 3, 100, 101))
    labelled = series.rename_axis("time").to_xarray()
    data = {
        "series": series,
        "frame": series.to_frame(),
        "xarray": labelled,
        "dask": labelled.chunk(3),
        "descending": series[::-1],
    }[kind]
    assert_allclose(np.sort(np.ravel(fill(data))), [0, 1, 2, 3, 100, 101], atol=0.01)


def test_dropped_rows_keep_the_rhythm_and_months_are_even(fill):
    stamps = np.flatnonzero(~outages((960,), 5))
    truth = pd.Series(np.sin(stamps * np.pi / 12), hours(*stamps))
    lost = outages((len(stamps) + 7,), 7)[: len(stamps)]
    assert_allclose(fill(truth.mask(lost)), truth, atol=0.05)
    values = without(wandering(60), outages((60,), 2))
    monthly = pd.Series(values, pd.date_range("2001", periods=60, freq="MS"))
    assert_array_equal(fill(monthly), fill(values))


def test_a_noise_map_follows_uneven_stamps():
    stamps = np.flatnonzero(~outages((400,), 5))
    truth, sigma = np.sin(stamps / 20), np.where(stamps < 200, 0.01, 0.3)
    noisy = truth + np.random.default_rng(0).normal(0, sigma)
    series = pd.Series(without(noisy, np.s_[::9]), hours(*stamps))
    errors = fastktd.complete(series, sigma).to_numpy() - truth
    assert errors[stamps < 190].std() < 0.02
    assert errors[stamps > 200].std() < 0.15


@pytest.mark.parametrize("length", [12, 300])
def test_a_trend_goes_on(fill, length):
    line = 5 + 2 * np.arange(length)
    assert_allclose(fill(without(line, np.s_[-length // 6 :])), line, rtol=1e-3)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize(("shape", "count"), [((90, 100), 5), ((90, 100), 2), ((40, 40, 40), 30)])
def test_a_map_of_classes_gets_only_its_own_codes(fill, shape, count, dtype):
    codes = np.random.default_rng(0).permutation(250)[:count].astype(dtype)
    truth = codes[np.argmax([surface(shape, 5, seed) for seed in range(count)], 0)]
    gaps = surface(shape, 2, 99) > 0.8
    filled = fill(truth, missing=gaps)
    assert np.isin(filled, codes).all()
    assert np.mean((filled == truth)[gaps]) > 0.7
    assert_array_equal(fastktd.denoise(truth), truth)


@pytest.mark.parametrize("count", [2, 3, 6])
@pytest.mark.parametrize("shared", [False, True])
def test_fields_in_different_units_are_each_as_good_as_alone(fill, count, shared):
    units = np.array([5, 500, 1e-3, 8, 0.2, 40])[:count, None, None]
    levels = np.array([280, 1e5, 0.01, 0, 1, 50])[:count, None, None]
    truth = np.stack([surface((64, 72), 2 + seed % 3, seed) for seed in range(count)])
    gaps = np.stack([surface((64, 72), 1.5, 50 + n * (not shared)) > 0.5 for n in range(count)])
    data = without(truth * units + levels, gaps)
    together, alone = fill(data), np.stack([fill(field) for field in data])
    errors = [((each - levels) / units - truth).std((1, 2)) for each in (together, alone)]
    assert (errors[0] < 1.1 * errors[1]).all()


def test_a_code_of_999_harms_no_other_fill(fill):
    truth = 60 * np.exp(0.6 * wandering((2000, 1)) + 0.15 * wandering((2000, 8), 5, 1))
    gaps = outages(truth.shape, 4)
    spoilt = np.where(np.random.default_rng(2).random(truth.shape) < 0.001, 999, truth)
    plain, coded = (fill(without(each, gaps), unordered_axes=1) for each in (truth, spoilt))
    assert np.abs(coded - truth)[gaps].mean() < 1.03 * np.abs(plain - truth)[gaps].mean()


@pytest.mark.parametrize("unordered_axes", [(), 1])
@pytest.mark.parametrize("value", [1e20, -3.4e38])
@pytest.mark.parametrize("rows", [3, 20])
def test_an_unmarked_strip_harms_no_other_fill(fill, rows, value, unordered_axes):
    truth = surface((120, 60), 2).astype(np.float32)
    gaps = np.random.default_rng(1).random(truth.shape) < 0.3
    strip = np.arange(120)[:, None] < rows
    marks = {"missing": gaps & ~strip, "unordered_axes": unordered_axes}
    plain = fill(truth, ignore=strip, **marks)
    filled = fill(np.where(strip, np.float32(value), truth), **marks)
    assert (filled[:rows] == np.float32(value)).all()
    assert (filled - truth)[rows:].std() < 1.1 * (plain - truth)[rows:].std()


class NetcdfVariable:
    """As in netCDF4: the mask comes with reading."""

    shape, set_auto_mask = (30,), None

    def __getitem__(self, region):
        return np.ma.masked_equal(RAMP, -9999)[region]


RAMP = np.where(np.arange(30) == 7, -9999, np.arange(30.0))


@pytest.mark.parametrize(
    "data",
    [
        NetcdfVariable(),
        SimpleNamespace(unmasked=RAMP, mask=RAMP < 0),  # as Astropy's Masked
        SimpleNamespace(data=RAMP, mask=RAMP < 0),  # as its CCDData
    ],
)
def test_the_masks_of_other_libraries_count(data):
    assert fastktd.complete(data)[7] == pytest.approx(7, abs=1e-3)


@pytest.mark.parametrize("keyword", ["missing", "observed"])
def test_what_a_mask_itself_masks_is_not_observed(keyword):
    mask = np.ma.MaskedArray(np.full(30, keyword == "observed"), RAMP < 0)
    assert fastktd.complete(RAMP, **{keyword: mask})[7] == pytest.approx(7, abs=1e-3)


CF_MARKS = [
    {"missing_value": [-9999.0, 888.0]},
    {"_FillValue": -9999.0, "missing_value": 888.0},
    {"valid_range": [0.0, 100.0]},
    {"valid_min": 0.0, "missing_value": 888.0},
]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("attrs", CF_MARKS)
def test_every_cf_mark_is_a_gap(attrs, lazy):
    data = xr.DataArray(np.where(np.arange(30) == 20, 888, RAMP), attrs=attrs)
    assert_allclose(fastktd.complete(data.chunk(10) if lazy else data), range(30), atol=1e-3)


@pytest.mark.parametrize("restore", [fastktd.complete, partial(fastktd.enhance, gain=3)])
def test_a_packed_array_does_not_wrap_when_it_is_saved(restore):
    truth = np.minimum(np.arange(60.0), 50)[::-1] * np.ones((8, 1)) - 10
    data = xr.DataArray(without(truth, np.s_[:, -10:]), name="rain")
    data.encoding = {"dtype": "i2", "scale_factor": 0.001, "add_offset": 32.7, "_FillValue": -32767}
    result = restore(data)
    saved = xr.conventions.encode_cf_variable(result.variable)
    assert_allclose(xr.conventions.decode_cf_variable("rain", saved), result, atol=1e-3)


def test_the_named_method_also_removes_the_noise_or_says_that_it_cannot():
    data = samples.dropped(
        surface((40, 40)) + np.random.default_rng(1).normal(0, 0.3, (40, 40)), 0.1
    )
    filled = fastktd.complete(data, method="lrd")
    both, seen = fastktd.complete(data, 0.3, method="lrd"), np.isfinite(data)
    own, other = (fastktd.denoise(filled, 0.3, method=name) for name in ("lrd", "grouped"))
    assert (both - own)[seen].std() < 0.2 * (both - other)[seen].std()
    with pytest.raises(ValueError, match="to denoise, method must be one of"):
        fastktd.complete(data, 0.3, method="ktd")


def test_a_long_signal_takes_bounded_memory():
    data = np.random.default_rng(0).random(4_000_000, np.float32).cumsum(dtype=np.float32)
    data[::400_000] = np.nan
    fastktd.complete(data[:3000])  # compiling is slow when it is traced
    tracemalloc.start()
    try:
        fastktd.complete(data, threads=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 7 * data.nbytes
