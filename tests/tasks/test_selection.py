"""The default method on tables whose axes the user has not described."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from asv_benchmarks import samples
from fastktd import complete
from fastktd.problem.problem import prepare
from fastktd.tasks.selection import selected
from tests.reference.lowrank import outer_sum


def planted(shape, rank=3):
    rng = np.random.default_rng(0)
    return outer_sum([rng.normal(size=(length, rank)) for length in shape])


@pytest.mark.parametrize("shape", [(80, 90), (600, 8), (24, 25, 26)])
def test_low_rank_data_is_recovered_with_no_hint(shape):
    truth = planted(shape, 1 if min(shape) < 10 else 3)
    assert samples.rmse(complete(samples.dropped(truth, 0.3)), truth) < 0.01 * truth.std()


def chosen(data, **marks):
    return selected("auto", prepare(data, **marks), "balanced")[1]


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
@pytest.mark.parametrize("make", [samples.grey, samples.photo])
def test_a_photo_is_spared_the_trial(make, share, monkeypatch):
    monkeypatch.setattr("fastktd.methods.lowrank.filling.trial", None)
    assert chosen(samples.dropped(make(256), share, (0, 1))) == "grouped"


def test_columns_in_different_units_are_each_filled_in_their_own():
    plain = np.sin(np.arange(600)[:, None] / [300, 7, 11, 5])
    units, levels = np.array([1e6, 5, 100, 1]), np.array([1e9, 15, 1e5, 2])
    result = complete(samples.dropped(plain, 0.2) * units + levels)
    assert ((result - levels) / units - plain).std(0).max() < 0.05


def test_a_wild_entry_does_not_decide():
    truth = planted((80, 90))
    data = samples.dropped(truth, 0.3)
    data[5, 5] = 1e9
    assert np.median(np.abs(complete(data) - truth)[np.isnan(data)]) < 0.01


def test_a_dask_array_gives_the_same():
    data = samples.dropped(planted((160, 180)), 0.5)
    assert_array_equal(complete(da.from_array(data, 40)).compute(), complete(data))


def test_a_table_of_narrow_slices_is_spared_the_patches():
    assert chosen(samples.dropped(planted((4, 12, 10, 60)), 0.8), unordered_axes=0) == "lowrank"
