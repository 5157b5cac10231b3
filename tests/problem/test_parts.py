"""Frames with text and times, and Datasets."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import fastktd
from tests.batch.making import noisy, rmse, scattered, smooth

HOURS = np.arange(80)
TIMES = pd.date_range("2024-01-01", periods=80, freq="h")
LOST = np.isin(HOURS, [20, 41])


@pytest.fixture
def numbers():
    warmth, load = 5 + 8 * np.sin(HOURS / 6), pd.array(900 + HOURS**2 // 9, "Int32")
    return pd.DataFrame({"warmth": np.where(LOST, np.nan, warmth), "load": load}).mask(
        np.outer(HOURS == 7, [False, True])
    )


def test_text_and_times_pass_through_and_times_give_the_order(numbers):
    frame = numbers.assign(time=TIMES, note="a", kind=pd.Categorical(["x", None] * 40))
    shuffled = frame.sample(frac=1, random_state=0)
    result = fastktd.complete(shuffled)
    expected = fastktd.complete(numbers.set_axis(TIMES)).reset_index(drop=True)
    pd.testing.assert_frame_equal(result, frame.assign(**expected).loc[shuffled.index])
    assert fastktd.holdout_error(shuffled) == fastktd.holdout_error(numbers.set_axis(TIMES))


def test_a_mask_may_have_every_column_or_only_the_numbers(numbers):
    frame = numbers.assign(note="a", time=TIMES)[::-1]
    spoilt = frame.fillna(-5)
    for mask in (frame.isna(), frame.isna().to_numpy(), numbers.isna()[::-1]):
        pd.testing.assert_frame_equal(
            fastktd.complete(spoilt, missing=mask), fastktd.complete(frame)
        )


def test_stations_are_told_apart_and_one_without_data_stays(numbers):
    one = numbers[["warmth"]].assign(time=TIMES)
    stations = {"n": one, "s": one.assign(warmth=one.warmth * 50), "w": one.assign(warmth=np.nan)}
    long = pd.concat([frame.assign(at=at) for at, frame in stations.items()]).sort_values("time")
    with pytest.warns(UserWarning, match="w has no observed entry"):
        result = fastktd.complete(long)
    np.testing.assert_array_equal(result.warmth[result["at"] == "n"], fastktd.complete(one).warmth)
    assert result.warmth.isna().sum() == 80


def test_a_polars_frame_works_alike(numbers):
    frame = numbers.assign(time=TIMES, note="a")
    table = pl.from_pandas(frame).with_columns(serial=pl.Series(2**60 + HOURS))
    result = fastktd.complete(table.drop("serial"))
    assert result.schema == table.drop("serial").schema
    assert result.equals(pl.from_pandas(fastktd.complete(frame)))
    assert fastktd.complete(table)["serial"].equals(table["serial"])
    assert fastktd.denoise(table, 0.1).null_count().equals(table.null_count())


@pytest.fixture
def dataset():
    dims, truth = ("time", "y", "x"), smooth(6, 24, 24)
    flags = (dims[1:], scattered(24, 24).astype(float))
    return xr.Dataset(
        {
            "heat": (dims, noisy(truth, 10, float), {"ancillary_variables": "count"}),
            "rain": (dims, noisy(truth, 10, float, seed=1) * 1e-6),
            "count": (dims, noisy(truth)),
            "land_mask": flags,
            "cover": (*flags, {"flag_values": [0, 1]}),
            "time_bnds": (("time", "ends"), noisy(smooth(6, 2), 1, float)),
            "crs": 0,
        },
        {"time": TIMES[:6]},
        {"title": "test"},
    )


def test_each_variable_is_denoised_in_its_own_units_and_the_rest_kept(dataset):
    result = fastktd.denoise(dataset, quality="fast")
    assert max(rmse(field, smooth(6, 24, 24)) for field in (result.heat, result.rain * 1e6)) < 4
    assert result.drop_vars(["heat", "rain"]).identical(dataset.drop_vars(["heat", "rain"]))


@pytest.mark.parametrize("lazy", [False, True])
def test_cells_never_observed_stay_gaps(dataset, lazy):
    land, clouds = np.tri(24, k=-14, dtype=bool), scattered(6, 24, 24, share=0.05)
    dataset["heat"] = dataset.heat.where(~(land | clouds))
    result = fastktd.complete(dataset.chunk() if lazy else dataset, quality="fast")
    assert (result.heat.isnull() == land).all()
    result = fastktd.complete(dataset, ignore=dataset.land_mask.T, quality="fast")
    assert (result.heat.isnull() == land | (clouds & scattered(24, 24))).all()
