import tracemalloc

import numpy as np
import pytest

import fastktd
from asv_benchmarks import samples
from fastktd import LowRank
from fastktd.methods.lowrank import tiles
from tests.reference.lowrank import linear, outer_sum


def fill(data, unordered_axes=0, **options):
    return fastktd.complete(data, unordered_axes=unordered_axes, method="lowrank", **options)


def without(truth, where):
    data = truth.copy()
    data[where] = np.nan
    return data


def error(result, truth, data):
    gaps = np.isnan(data)
    return samples.rmse(result[gaps], truth[gaps])


@pytest.mark.parametrize("kind", ["standard_normal", "random"])
@pytest.mark.parametrize(
    ("shape", "rank", "share"),
    [((60, 50), 3, 0.5), ((900, 20), 3, 0.2), ((30, 20, 25), 6, 0.7), ((12, 10, 8, 6), 3, 0.6)],
)
def test_exactly_low_rank_data_is_recovered(shape, rank, share, kind):
    draw = getattr(np.random.default_rng(0), kind)
    truth = outer_sum([draw((n, rank)) for n in shape])
    data = samples.dropped(truth, share)
    assert error(fill(data), truth, data) < 1e-3 * truth.std()


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9, 0.99])
@pytest.mark.parametrize("kind", ["table", "walks"])
def test_it_is_not_behind_linear_interpolation(kind, share):
    walks = np.random.default_rng(0).standard_normal((10, 2000)).cumsum(1)
    truth = samples.table((10, 2000)) if kind == "table" else walks
    data = samples.dropped(truth, share)
    assert error(fill(data), truth, data) < 1.01 * error(linear(data), truth, data)


@pytest.mark.parametrize("settings", [LowRank(), LowRank(max_rank=0), LowRank(models=1, rounds=6)])
def test_lost_days_are_filled_from_other_sensors_and_days(settings):
    truth = samples.table((20, 14, 48))
    data = samples.dropped(truth, 0.3, (0, 1))
    result = fastktd.complete(data, unordered_axes=0, method=settings)
    assert error(result, truth, data) < 0.5 * error(linear(data, 1), truth, data)


@pytest.mark.parametrize("length", [1, 20])
def test_a_smooth_series_among_rough_ones_is_not_behind_linear_interpolation(length):
    rng = np.random.default_rng(0)
    truth = samples.table((8, 3000)) + rng.normal(0, 0.1, (8, 3000))
    truth[0] = np.cumsum(1 + rng.random(3000))  # a meter's reading
    lost = np.repeat(rng.random((8, 3000 // length)) < 0.2, length, axis=1)
    data = without(truth, lost)
    result, line = fill(data), linear(data)
    assert error(result[0], truth[0], data[0]) < 1.05 * error(line[0], truth[0], data[0])
    assert error(result[1:], truth[1:], data[1:]) < error(line[1:], truth[1:], data[1:])


def test_short_gaps_are_filled_well_among_long_ones():
    truth = samples.table((12, 1500))
    short = samples.dropped(truth, 0.01)
    both = without(short, np.s_[:4, 300:900])
    short = np.where(np.isnan(without(truth, np.s_[:4, 300:900])), truth, short)
    assert error(fill(both), truth, short) < error(linear(short), truth, short)


@pytest.mark.parametrize("unordered_axes", [0, (0, 1)])
def test_each_series_is_filled_on_its_own_scale(unordered_axes):
    scales = np.array([1e-3, 1, 1e6, 30, 1e3])[:, None]
    phases = np.arange(5)[:, None]
    truth = scales * (3 + np.sin(np.arange(400) / 9 + phases))
    data = without(truth, (np.arange(400) - 70 * phases - 30) // 25 == 0)
    assert np.abs((fill(data, unordered_axes) - truth) / scales).max() < 0.1


@pytest.mark.parametrize("unordered_axes", [0, 1, (0, 1)])
def test_quantities_in_different_units_are_each_filled_in_their_own(unordered_axes):
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 10)) + rng.normal(5, 0.1, (300, 10))
    units = rng.permutation(np.geomspace(1e-3, 1e6, 10))
    data = samples.dropped(plain, 0.2)
    assert error(fill(data * units, unordered_axes) / units, plain, data) < 0.2


def test_a_slice_on_an_ordered_axis_is_filled_from_its_neighbours():
    truth = samples.table((20, 9, 60))
    data = without(truth, np.s_[:, :, 31])
    assert error(fill(data), truth, data) < 1.01 * error(linear(data), truth, data)


@pytest.mark.parametrize("unordered_axes", [(), 0, (0, 1)])
def test_a_wild_entry_harms_no_fill(unordered_axes):
    truth = samples.table((12, 300)) + 1
    data = without(samples.dropped(truth, 0.3), np.s_[4, 100])
    plain = fill(data, unordered_axes)
    data[4, 100] = 1e9
    wild = fill(data, unordered_axes)
    assert wild[4, 100] == 1e9
    assert error(wild, truth, data) < 1.1 * error(plain, truth, data)


def test_a_narrow_peak_is_not_taken_for_wild():
    peak = 1e3 * np.exp(-0.5 * ((np.arange(2000) - 700) / 2) ** 2)
    truth = np.arange(1, 7)[:, None] * peak + np.random.default_rng(0).random((6, 2000))
    result = fill(without(truth, np.s_[2, 701]))
    assert result[2, 701] == pytest.approx(truth[2, 701], rel=0.1)


def test_a_constant_series_stays_constant_among_others():
    truth = samples.table((8, 200))
    truth[3], truth[5] = 7, 0
    result = fill(samples.dropped(truth, 0.4))
    np.testing.assert_allclose(result[[3, 5]], truth[[3, 5]], atol=1e-5)


def test_ignored_entries_have_no_influence():
    data, land = samples.dropped(samples.table((10, 200)), 0.2), np.zeros((10, 200), bool)
    land[:4, 50:120] = True
    first, second = (fill(np.where(land, v, data), ignore=land) for v in (-9999, 5))
    np.testing.assert_array_equal(first[~land], second[~land])
    assert (first[land] == -9999).all()


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e7, 0), (15, 273), (-3, 1)])
def test_units_do_not_matter(scale, offset):
    truth = samples.table((15, 7, 40)).astype(float)
    data = samples.dropped(truth, 0.5)
    moved = (fill(data * scale + offset) - offset) / scale
    assert abs(20 * np.log10(error(moved, truth, data) / error(fill(data), truth, data))) < 0.05


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(60))
def test_any_small_shape_and_mask_gives_a_sane_fill(seed):
    rng = np.random.default_rng(seed)
    ndim = rng.integers(1, 6)
    shape = rng.integers(1, [400, 30, 10, 6, 5][ndim - 1], ndim)
    truth = rng.integers(0, rng.choice([2, 1000]), shape).astype(float)
    data = without(truth, rng.random(shape) < rng.choice([0.05, 0.5, 0.97]))
    data.flat[0] = truth.flat[0]
    unordered = tuple(np.flatnonzero(rng.random(ndim) < 0.5))
    result, unseen = fill(data, unordered, quality="fast", channel_axis=None), np.zeros(shape, bool)
    for axis in unordered:
        unseen |= np.isnan(data).all(tuple({*range(ndim)} - {axis}), keepdims=True)
    assert np.isnan(result[unseen]).all()
    np.testing.assert_array_equal(result[np.isfinite(data)], data[np.isfinite(data)])
    assert np.abs(result - truth.mean())[~unseen].max() <= 3 * np.ptp(truth) + 1e-3


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_ENTRIES", 1 << 13)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("times", [500, 2503])
def test_the_thread_count_does_not_matter_and_tiles_fill_everything(times):
    truth = samples.table((10, times)).T
    data, fractions = samples.dropped(truth, 0.4), []
    result = fill(data, 1, threads=2, progress=fractions.append)
    np.testing.assert_array_equal(result, fill(data, 1, threads=1))
    assert error(result, truth, data) < error(linear(data, 0), truth, data)
    assert fractions == sorted(fractions)
    assert len(fractions) > 2


def test_memory_beyond_the_tiles_is_a_few_times_the_input():
    data = without(np.random.default_rng(0).random((200_000, 20), np.float32), np.s_[9, 3])
    fill(data[:50], 1)
    tracemalloc.start()
    fastktd.complete(data, unordered_axes=1, method=LowRank(rounds=2, max_rank=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * data.nbytes + 100e6


@pytest.mark.parametrize(
    "setting", [{"models": 0}, {"models": 5}, {"rounds": 1}, {"rounds": 2.5}, {"max_rank": None}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be a whole number"):
        LowRank(**setting)


@pytest.mark.parametrize("sigma", [None, 0.05])
@pytest.mark.parametrize("axes", [{"unordered_axes": 1}, {"unordered_axes": 0, "channel_axis": 1}])
def test_rain_beside_temperature_is_never_negative(axes, sigma):
    wave = np.sin(np.arange(600) / 20)
    truth = np.stack([np.maximum(wave, 0), wave, wave + 0.8, -wave], axis=1)
    lost = np.random.default_rng(0).random(truth.shape) < 0.2
    lost[:, 2] = False
    filled = fastktd.complete(np.where(lost, np.nan, truth), sigma, **axes)
    assert filled[:, 0].min() == 0
    assert (np.where(lost, filled, 0).min(0)[[1, 3]] < -0.9).all()


def test_a_sample_with_many_zeros_may_still_get_a_negative_fill():
    counts = np.random.default_rng(0).poisson(0.7, (200, 20)).astype(float)
    counts[:, 0] = -1 - counts[:, 1]
    counts[::5, 0] = np.nan
    assert fastktd.complete(counts, unordered_axes=(0, 1))[:, 0].max() < 0
