import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.impute import KNNImputer
from sklearn.utils.estimator_checks import parametrize_with_checks

from asv_benchmarks import samples
from fastktd import Imputer

WINE = load_wine().data
HOLED = samples.dropped(WINE, 0.2)
SERIES = samples.table((6, 3000)).T.astype(float)
both_orders = pytest.mark.parametrize("time_ordered", [False, True])


def error(filled, truth=WINE):
    return samples.rmse(filled / truth.std(0), truth / truth.std(0))


@parametrize_with_checks([Imputer(), Imputer(time_ordered=True)])
def test_it_is_a_scikit_learn_transformer(estimator, check):
    check(estimator)


def test_it_beats_nearest_neighbours_and_keeps_what_was_observed():
    filled, scale = Imputer().fit_transform(HOLED), np.nanstd(HOLED, 0)
    assert error(filled) < error(KNNImputer().fit_transform(HOLED / scale) * scale)
    assert (filled == WINE)[~np.isnan(HOLED)].all()


def test_a_row_is_filled_alike_alone_among_others_and_after_pickling():
    model = Imputer().fit(HOLED[::2])
    stored = pickle.dumps(model)
    together = model.transform(np.vstack([HOLED[1:20:2], 1000 * HOLED]))[:10]
    assert pickle.dumps(model) == stored
    alone = [pickle.loads(stored).transform(row[None])[0] for row in HOLED[1:20:2]]
    assert np.allclose(alone, together)


@both_orders
def test_one_new_row_gets_plausible_values(time_ordered):
    model = Imputer(time_ordered=time_ordered).fit(SERIES + 1000)
    for row in ([np.nan] * 6, [*SERIES[9, :5] + 1000, np.nan]):
        filled = model.transform([row]) - 1000
        assert ((SERIES.min(0) <= filled) & (filled <= SERIES.max(0))).all()


def test_neighbours_in_time_count_on_request():
    holed = samples.dropped(SERIES[2000:], 0.4)
    plain, timed = (
        Imputer(time_ordered=t).fit(SERIES[:2000]).transform(holed) for t in (False, True)
    )
    lines = pd.DataFrame(holed).interpolate(limit_direction="both").to_numpy()
    assert error(timed, SERIES[2000:]) < min(error(f, SERIES[2000:]) for f in (plain, lines))


@both_orders
def test_neither_threads_nor_runs_of_rows_change_the_result(time_ordered, monkeypatch):
    holed = samples.dropped(np.tile(SERIES, (3, 1)), 0.3)
    one, two = (Imputer(time_ordered=time_ordered, threads=n).fit_transform(holed) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    monkeypatch.setattr("fastktd.imputer._RUN_ENTRIES", 6000)
    assert np.allclose(Imputer(time_ordered=time_ordered).fit_transform(holed), one)


@both_orders
@pytest.mark.parametrize("seed", range(12))
def test_any_table_gets_finite_fills_in_its_own_units(seed, time_ordered):
    random = np.random.default_rng(seed)
    shape = random.choice([2, 5, 40, 400]), random.choice([1, 3, 60])
    table = random.lognormal(size=shape).round(random.integers(3))
    table[:, 0] = table[:, -1] if seed % 2 else 7
    table[1:][random.random(shape)[1:] < random.uniform(0.1, 0.9)] = np.nan
    units = 2.0 ** random.integers(-600, 600, shape[1])
    filled, scaled = (
        Imputer(time_ordered=time_ordered).fit_transform(t) for t in (table, table * units)
    )
    assert ((np.nanmin(table, 0) <= filled) & (filled <= np.nanmax(table, 0))).all()
    assert np.allclose(scaled / units, filled)


def test_a_row_beyond_the_fitted_range_is_followed_but_not_below_zero():
    x = np.linspace(0, 1, 300)
    model = Imputer().fit(np.column_stack([x, 2 * x]))
    assert model.transform([[1.5, np.nan], [-0.5, np.nan]])[:, 1] == pytest.approx([3, 0], abs=0.1)


def test_masked_and_infinite_entries_are_gaps():
    model, gaps = Imputer().fit(HOLED), np.isnan(HOLED)
    for rows in (np.where(gaps, np.inf, WINE), np.ma.masked_array(np.where(gaps, -9, WINE), gaps)):
        np.testing.assert_array_equal(model.transform(rows), model.transform(HOLED))


def test_an_empty_column_is_named_and_stays_empty_in_a_labelled_result():
    frame = pd.DataFrame(HOLED[:, :3], index=range(5, 183), columns=list("abc")).assign(rain=np.nan)
    with pytest.warns(UserWarning, match="column rain"):
        filled = Imputer().set_output(transform="pandas").fit_transform(frame)
    assert filled.isna().mean().to_dict() == {"a": 0, "b": 0, "c": 0, "rain": 1}
    assert filled.index.equals(frame.index)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="at most 1024 columns"):
        Imputer().fit(np.zeros((2, 5000)))
    with pytest.raises(TypeError, match="time_ordered"):
        Imputer(time_ordered="no").fit(WINE)


def test_only_the_imputer_needs_scikit_learn():
    script = """
import sys, fastktd
sys.modules["sklearn"] = None
fastktd.complete([1, float("nan"), 3])
print("filled")
fastktd.Imputer"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "filled\n"
    assert "the extra `sklearn`" in done.stderr
