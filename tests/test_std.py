"""`complete(return_std=True)`."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter, gaussian_filter1d

import fastktd


def _picture(seed=0, side=160):
    """Smooth on the left and rough on the right, with lone gaps and square holes."""
    rng = np.random.default_rng(seed)
    truth = 40 * gaussian_filter(rng.normal(size=(side, side)), 3)
    truth += rng.normal(size=truth.shape) * np.where(np.arange(side) < side // 2, 0.1, 1)
    holes = np.kron(rng.random((side // 8, side // 8)) < 0.1, np.ones((8, 8), bool))
    return truth.astype(np.float32), rng.random(truth.shape) < 0.1, holes


def _table(seed=0, rows=4000):
    """Related series in different units, with lone gaps and outages."""
    rng = np.random.default_rng(seed)
    causes = gaussian_filter1d(rng.normal(size=(rows, 3)), 4, axis=0) * 4
    truth = (causes @ rng.normal(size=(3, 4)) + 0.1 * rng.normal(size=(rows, 4))) * [
        1,
        1e3,
        1e-2,
        5,
    ]
    outages = (rng.random((rows // 16, 4)) < 0.1).repeat(16, 0)
    return truth, rng.random(truth.shape) < 0.05, outages


@pytest.mark.parametrize(
    ("case", "keywords"),
    [(_picture, {}), (_table, {"unordered_axes": 1})],
    ids=["picture", "table"],
)
def test_intervals_cover_short_and_long_gaps(case, keywords):
    shares = []
    for truth, lone, long in map(case, range(4)):  # one has too few long gaps to judge by
        filled, std = fastktd.complete(truth, missing=lone | long, return_std=True, **keywords)
        covered = np.abs(filled - truth) <= 1.96 * std
        shares.append([covered[lone & ~long].mean(), covered[long].mean()])
    for share in np.mean(shares, axis=0):
        assert 0.92 <= share <= 0.97


def test_std_follows_roughness_depth_and_units():
    truth, lone, holes = _picture()
    _, std = fastktd.complete(truth, missing=lone | holes, return_std=True)
    smooth, rough = (std[:, side][(lone & ~holes)[:, side]] for side in (np.s_[:70], np.s_[90:]))
    assert rough.mean() > 4 * smooth.mean()
    assert std[:, :70][holes[:, :70]].mean() > 2 * smooth.mean()
    _, scaled = fastktd.complete(truth * 1024, missing=lone | holes, return_std=True)
    np.testing.assert_allclose(scaled, 1024 * std, rtol=1e-3)


@pytest.mark.parametrize("method", ["auto", "grouped", "lowrank", "ktd", "lrd"])
def test_the_fill_is_the_same_for_every_method(method):
    truth, lone, _ = _picture(side=64)
    data = np.where(lone, np.nan, truth)
    filled, std = fastktd.complete(data, method=method, return_std=True, quality="fast")
    np.testing.assert_array_equal(filled, fastktd.complete(data, method=method, quality="fast"))
    assert (std[~lone] == 0).all()
    assert (std[lone] > 0).all()
    assert np.mean(np.abs(filled - truth)[lone] <= 1.96 * std[lone]) > 0.9


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64", "complex64", "bool"])
def test_std_is_real_floats(dtype):
    truth, lone, _ = _picture(side=40)
    data = (truth > 0 if dtype == "bool" else 100 + 4 * truth).astype(dtype)
    filled, std = fastktd.complete(data, missing=lone, return_std=True)
    assert (filled.dtype, std.dtype) == (dtype, "float64" if dtype == "float64" else "float32")
    assert filled.flags.c_contiguous
    assert np.isfinite(std).all()


@pytest.mark.parametrize(
    "data", [[1.0, np.nan], [2.0, np.nan, 2.0, 2.0], [[1.0, 2.0]], [[np.nan, 3]]]
)
def test_tiny_data_has_a_finite_std(data):
    assert np.isfinite(fastktd.complete(data, return_std=True)[1]).all()


def test_what_is_not_filled_has_no_std():
    signal = np.sin(np.arange(300) / 5)
    signal[[20, 200]] = signal[100:130] = np.nan
    _, std = fastktd.complete(signal, max_gap=5, ignore=np.arange(300) == 200, return_std=True)
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(std)), [*range(100, 130), 200])


def test_a_masked_array_keeps_the_mask_of_what_is_left():
    truth, lone, holes = _picture(side=40)
    pair = fastktd.complete(np.ma.array(truth, mask=lone | holes), ignore=holes, return_std=True)
    for result in pair:
        np.testing.assert_array_equal(result.mask, holes)


@pytest.mark.filterwarnings("ignore:lost has no")
def test_a_data_array_loses_the_attributes_of_its_values():
    truth, lone, _ = _picture(side=40)
    attrs = {"units": "K", "valid_min": 200.0, "_FillValue": -1.0}
    data = xr.DataArray(np.where(lone, -1, truth + 280), dims=("y", "x"), attrs=attrs)
    filled, std = fastktd.complete(xr.Dataset({"t": data, "lost": data * np.nan}), return_std=True)
    assert (filled.t.attrs, std.t.attrs) == (attrs, {"units": "K"})
    assert 0 < std.t.max() < 10
    assert std.lost.isnull().all()


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_keeps_its_labels_and_gets_floats(kind):
    truth, lone, _ = _table(rows=320)
    counts = [None if lost else int(x) for lost, x in zip(lone[:, 3], truth[:, 3], strict=True)]
    times = np.datetime64("2020-01-01", "ns") + np.r_[:100, 105:325] * np.timedelta64(1, "h")
    counts = pd.array(counts) if kind is pd.DataFrame else counts
    data = kind({"time": times, "note": ["a"] * 320, "count": counts, "x": truth[:, 0]})
    filled, std = fastktd.complete(data, return_std=True)
    assert filled["count"].dtype == data["count"].dtype
    assert list(std["note"]) == list(data["note"])
    np.testing.assert_array_equal(std["count"].to_numpy() > 0, lone[:, 3])
    assert (std["count"].to_numpy() % 1).any()


def test_dask_gives_two_lazy_arrays(monkeypatch):
    monkeypatch.setattr("fastktd.tasks.uncertain_filling._TILE_ENTRIES", 1 << 12)
    truth, lone, holes = _picture()
    data = da.from_array(np.where(lone | holes, np.nan, truth), 80)
    filled, std = fastktd.complete(data, return_std=True)
    assert (filled.chunks, std.chunks, std.dtype) == (data.chunks, data.chunks, np.float32)
    filled, std, plain = da.compute(filled, std, fastktd.complete(data))
    np.testing.assert_array_equal(filled, plain)
    assert 0.92 <= np.mean((np.abs(filled - truth) <= 1.96 * std)[lone | holes]) <= 0.97


@pytest.mark.parametrize("keywords", [{"sigma": 1}, {"texture": True}])
def test_only_a_plain_fill_has_a_std(keywords):
    with pytest.raises(ValueError, match="plain fill"):
        fastktd.complete([1.0, np.nan, 2.0], return_std=True, **keywords)
