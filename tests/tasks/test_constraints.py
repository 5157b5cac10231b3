"""`max_gap=`, `bounds=` and labels."""

import datetime

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import ndimage

from fastktd import complete
from fastktd.numerics.gap_kinds import wide_gaps

WAVE = np.sin(np.arange(240) / 10)
LOST = np.isin(np.arange(240), [*range(13, 19), *range(100, 107), *range(233, 240)])
TIMES = pd.date_range("2020", periods=240, freq="30min")
FRAME = pd.DataFrame({"a": WAVE, "b": -WAVE, "c": WAVE + 3}, TIMES).mask(LOST[:, None].repeat(3, 1))
LONG = LOST & (np.arange(240) > 50)


@pytest.mark.parametrize("seed", range(10))
def test_wide_gaps_are_a_morphological_opening(seed):
    rng = np.random.default_rng(seed)
    gaps = rng.random(rng.integers(1, 25, 3)) < 0.93
    widths = {axis: rng.integers(0, 6) for axis in range(3) if rng.random() < 0.7}
    box = np.ones([widths.get(axis, 0) + 1 for axis in range(3)], bool)
    assert_array_equal(wide_gaps(gaps, widths), ndimage.binary_opening(gaps, box))


@pytest.mark.parametrize(
    "max_gap", [6, "3h", "200min", datetime.timedelta(hours=3), np.timedelta64(3, "h")], ids=str
)
def test_longer_runs_stay_gaps(max_gap):
    assert_array_equal(complete(FRAME, max_gap=max_gap).isna().T, [LONG] * 3)


def test_dropped_rows_lengthen_a_gap():
    assert complete(FRAME.drop(TIMES[19:21]), max_gap="3h").isna().sum().tolist() == [20] * 3


@pytest.mark.parametrize("sigma", [None, 0.01])
@pytest.mark.parametrize("chunks", [None, 100])
def test_a_wide_hole_stays_and_a_long_scratch_goes(chunks, sigma):
    data = np.add.outer(WAVE, WAVE)
    data[70:150, 60:140] = data[20:23] = np.nan
    given = da.from_array(data, chunks) if chunks else data
    left = np.isnan(np.asarray(complete(given, sigma, max_gap=70, quality="fast")))
    assert left[70:150, 60:140].all()
    assert left.sum() == 80 * 80


def test_gaps_that_stay_keep_their_marks():
    counts = np.where(LOST, -1, 100 * WAVE + 200).astype(np.int16)
    assert_array_equal(complete(counts, nodata=-1, max_gap=6) == -1, LONG)
    assert_array_equal(complete(np.ma.masked_less(counts, 0), max_gap=6).mask, LONG)


@pytest.mark.parametrize("lazy", [False, True])
def test_bounds_hold_the_fills_and_leave_the_data(lazy):
    data = np.where(LOST, np.nan, WAVE)
    filled = np.asarray(complete(da.from_array(data, 50) if lazy else data, bounds=(-0.6, 0.5)))
    assert (filled[LOST].min(), filled[LOST].max()) == (-0.6, 0.5)
    assert_array_equal(filled[~LOST], WAVE[~LOST])


def test_whole_numbers_are_not_rounded_past_a_bound():
    counts = (10 * WAVE).astype(int)
    assert complete(counts, missing=LOST, bounds=(None, 4.9))[LOST].max() == 4


@pytest.mark.parametrize("kind", ["frame", "mixed", "dataset", "array", "lazy"])
def test_bounds_go_by_label(kind):
    dataset = FRAME.rename_axis("time").to_xarray()
    array = dataset.to_dataarray("station").T
    data = {"frame": FRAME, "mixed": FRAME.assign(note="x"), "dataset": dataset, "array": array}
    marks = {"unordered_axes": "station"} if kind in ("array", "lazy") else {}
    data = data.get(kind, array.chunk(time=60))
    filled = complete(data, bounds={"a": (None, 0.5), "c": (3, 9)}, **marks)
    a, b, c = (np.asarray(filled.sel(station=n) if marks else filled[n])[LOST] for n in "abc")
    assert (a.max(), c.min()) == (0.5, 3)
    assert b.max() > 0.5
    with pytest.raises(ValueError, match="bounds names 'z'"):
        complete(data, bounds={"z": (0, 1)}, **marks)


@pytest.mark.parametrize("ignore", ["b", ["b"]])
@pytest.mark.parametrize(
    "data", [FRAME, FRAME.assign(note="x"), xr.Dataset.from_dataframe(FRAME)], ids=type
)
def test_ignore_takes_labels(data, ignore):
    filled = complete(data, ignore=ignore)
    assert [int(np.isnan(filled[name]).sum()) for name in "abc"] == [0, LOST.sum(), 0]
    with pytest.raises(ValueError, match="ignore names 'z'"):
        complete(data, ignore="z")


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"max_gap": -1}, "max_gap must be"),
        ({"max_gap": 2.5}, "max_gap must be"),
        ({"max_gap": "soon"}, "max_gap must be"),
        ({"max_gap": "3h"}, "no axis of time stamps"),
        ({"max_gap": 3, "unordered_axes": 0}, "needs an ordered axis"),
        ({"bounds": (1, 0)}, "low <= high"),
        ({"bounds": (np.nan, 1)}, "low <= high"),
        ({"bounds": 3}, "bounds must be"),
        ({"bounds": {"a": (0, 1)}}, "no such label"),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, da.asarray])
def test_bad_constraints_are_explained(convert, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        complete(convert(np.where(LOST, np.nan, WAVE)), **keywords)
