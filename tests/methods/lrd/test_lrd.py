import pickle

import numpy as np
import pytest

import fastktd
from asv_benchmarks import lrd_effects, samples
from asv_benchmarks.samples import dropped, noisy, rmse
from fastktd import LRD
from fastktd.methods.lrd import filters as banks
from tests.reference import lrd as reference

PICTURE = samples.grey(96)
NOISY = noisy(PICTURE, 0.1)
KINDS = {
    "signal": samples.signal(700),
    "grey": samples.grey((50, 41)),
    "colour": samples.photo((30, 37)),
    "volume": samples.volume((11, 14, 9)),
    "series": samples.series((6, 9, 7, 8)),
    "five axes": samples.series((5, 6, 5, 7, 5)),
}


def channels_first(name):
    shape = KINDS[name].shape
    return (3, *shape[:2]) if name == "colour" else (1, *shape)


def roughness(picture):
    return sum(np.sum(np.diff(picture, axis=axis) ** 2) for axis in range(picture.ndim))


@pytest.mark.parametrize("name", KINDS)
def test_denoising_gives_the_model_that_the_factors_describe(name):
    data = 40 * noisy(KINDS[name], 0.1) - 7
    model, result = LRD().fit(data, 4), fastktd.denoise(data, 4, method="lrd")
    np.testing.assert_array_equal(model.reconstruct(), result)
    rebuilt = model.restore(reference.rebuilt(model, channels_first(name)))
    np.testing.assert_allclose(rebuilt, result, atol=2e-3)
    assert rmse(result, 40 * KINDS[name] - 7) < 0.7 * 4


@pytest.mark.parametrize("name", KINDS)
def test_filling_gives_the_model_that_the_factors_describe(name):
    data = dropped(KINDS[name], 0.5)
    model, result = LRD().fit(data), fastktd.complete(data, method="lrd")
    rebuilt = model.restore(reference.rebuilt(model, channels_first(name)))
    np.testing.assert_allclose(np.where(np.isnan(data), rebuilt, data), result, atol=1e-4)
    assert rmse(result, KINDS[name]) < 0.4 * KINDS[name].std()


def test_a_model_with_no_noise_is_still_made_of_its_factors():
    model = LRD(rank=1, tile=96, tile_overlap=0).fit(PICTURE, 0)
    rebuilt = model.restore(reference.rebuilt(model, (1, 96, 96)))
    np.testing.assert_allclose(rebuilt, model.reconstruct(), atol=1e-3)
    assert np.linalg.matrix_rank(model.reconstruct(), 1e-3) == 9 + 1  # the filters, and the mean
    arrays = *model.factors, *model.filters, model.means
    assert model.parameter_count == sum(a.size for a in arrays) == 9 * 2 * 96 + 81 + 1


def test_tiles_with_their_own_gamma_beat_the_best_single_one():
    truth = samples.grey(192)
    data = noisy(truth, 0.1)
    linear = lrd_effects.best_linear_filter(truth, data)
    assert rmse(fastktd.denoise(data, 0.1, method="lrd"), truth) < 0.98 * rmse(linear, truth)


def test_gamma_follows_the_noise_which_is_estimated_if_not_given():
    gammas = [np.median(LRD().fit(noisy(PICTURE, s)).gammas) for s in (0.01, 0.05, 0.25)]
    assert 3 * gammas[0] < gammas[1] < gammas[2] / 3


def test_gamma_lowers_roughness():
    results = [fastktd.denoise(NOISY, 0.1, method=LRD(gamma=g)) for g in (0, 0.3, 3, 30)]
    assert (np.diff(np.log([roughness(result) for result in results])) < -1).all()


def test_zeta_lowers_slow_waves_and_leaves_the_mean_and_fast_ones():
    steps = 2 * np.pi * np.arange(128) / 128
    slow, fast = np.sin(steps), np.sin(40 * steps)
    settings = LRD(gamma=0, zeta=0.02, tile=128, tile_overlap=0)
    result = fastktd.denoise(5 + slow + fast, 0.1, method=settings)
    kept = [1 / (1 + 0.02 / (2 * np.pi * f / 128) ** 2) for f in (1, 40)]
    np.testing.assert_allclose(result, 5 + kept[0] * slow + kept[1] * fast, atol=2e-3)


@pytest.mark.parametrize("gamma", [None, 1, 20])
def test_a_ramp_shows_neither_tiles_nor_its_far_side(gamma):
    ramp = np.arange(200.0) * np.ones((30, 1))
    error = np.abs(fastktd.denoise(ramp, 2, method=LRD(gamma=gamma)) - ramp)
    reach = np.sqrt(gamma or 1)  # the most that mirroring bends the ends
    assert error.max() < 2 * reach
    assert error[:, 30:-30].max() < 0.5 * reach


@pytest.mark.parametrize("name", KINDS)
def test_faint_noise_raises_the_rank_until_the_signal_is_kept(name):
    data = noisy(KINDS[name], 0.002)
    assert rmse(fastktd.denoise(data, 0.002, method="lrd"), KINDS[name]) < 1.1 * 0.002


def test_the_cost_history_falls():
    for model in (LRD(sweeps=6).fit(NOISY, 0.1), LRD(sweeps=6).fit(dropped(PICTURE, 0.6))):
        assert len(model.costs) == 6
        assert (np.diff(model.costs) < 0).all()


def test_filling_finds_low_rank_texture_that_interpolation_cannot():
    rng = np.random.default_rng(0)
    plaid = np.outer(rng.normal(size=48), rng.normal(size=48))
    settings = LRD(filters=[[[1]]], rank=2, gamma=0, tile=48, tile_overlap=0, sweeps=100)
    assert rmse(fastktd.complete(dropped(plaid, 0.5), method=settings), plaid) < 0.15 * plaid.std()


def test_learned_filters_represent_a_picture_better_with_as_many_parameters():
    truth = samples.grey(256)
    built_in, learned = (lrd_effects.compact_model(truth, rounds) for rounds in (0, 10))
    assert learned.parameter_count == built_in.parameter_count
    assert rmse(learned.reconstruct(), truth) < 0.97 * rmse(built_in.reconstruct(), truth)


@pytest.mark.parametrize("name", ["signal", "colour", "volume"])
def test_learning_serves_denoising_and_filling(name):
    truth, settings = KINDS[name], LRD(learn=2)
    assert rmse(fastktd.denoise(noisy(truth, 0.1), 0.1, method=settings), truth) < 0.07
    assert rmse(fastktd.complete(dropped(truth, 0.3), method=settings), truth) < 0.4 * truth.std()


def test_a_filter_that_is_not_separable_explains_what_it_made():
    rng = np.random.default_rng(0)
    taps = rng.normal(size=(5, 4))
    data = reference.convolved(
        taps, np.outer(np.diff(rng.normal(size=31), prepend=0), rng.random(26))
    )
    data = reference.convolved(np.array([[1], [-1]]), data)
    shape = {"rank": 1, "tile": 32, "tile_overlap": 0, "sweeps": 40}
    own, other = (LRD(filters=[f], **shape).fit(data, 0) for f in (1e-9 * taps, np.ones((1, 1))))
    np.testing.assert_allclose(own.filters[0], taps / np.linalg.norm(taps))
    assert rmse(own.reconstruct(), data) < 0.01 * rmse(other.reconstruct(), data)


@pytest.mark.parametrize("shape", [(4,), (3, 5), (2, 3, 4), (2, 1, 3, 2)])
def test_separable_parts_sum_to_their_filter(shape):
    taps = np.random.default_rng(0).normal(size=shape)
    parts = banks.separable_parts(taps)
    np.testing.assert_allclose(sum(np.prod(np.meshgrid(*p, indexing="ij"), 0) for p in parts), taps)


@pytest.mark.parametrize(("modes", "count"), [(1, 3), (2, 9), (3, 7), (4, 9), (5, 11)])
def test_the_built_in_bank_is_small_and_separable(modes, count):
    assert [len(banks.separable_parts(taps)) for taps in banks.dct_bank((8,) * modes)] == [
        1
    ] * count


def test_the_result_depends_on_neither_threads_nor_units():
    data = noisy(samples.photo(128), 0.1)
    one, two = (fastktd.denoise(data, 0.1, method="lrd", threads=n) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
    scaled = fastktd.denoise(1e6 * data + 3e6, 1e5, method="lrd")
    assert rmse((scaled - 3e6) / 1e6, one) < 1e-3


def test_progress_rises_to_one():
    for data in (NOISY, dropped(PICTURE, 0.5)):
        seen = []
        LRD().fit(data, progress=seen.append)
        assert seen == sorted(seen)
        assert seen[-1] == 1


def test_settings_are_frozen_hashable_and_picklable():
    taps = np.ones((2, 2))
    settings = LRD(filters=[taps], tile=[8, 8])
    taps[0, 0] = 5
    assert {pickle.loads(pickle.dumps(settings))} == {LRD(filters=np.ones((1, 2, 2)), tile=(8, 8))}
    with pytest.raises(AttributeError):
        settings.rank = 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rank": 0}, "rank must be a whole number"),
        ({"rank": 1.5}, "rank must be a whole number"),
        ({"rank": 10**9}, "rank times the number of filters must be at most 512"),
        ({"sweeps": True}, "sweeps must"),
        ({"learn": -1}, "learn must"),
        ({"alpha": -1}, "alpha must"),
        ({"gamma": np.nan}, "gamma must"),
        ({"zeta": "1"}, "zeta must"),
        ({"tile": (8, 0)}, "tile must"),
        ({"tile": (8, 8, 8)}, "tile must have 2 entries"),
        ({"tile_overlap": -1}, "tile_overlap must"),
        ({"filters": []}, "filters must be a sequence"),
        ({"filters": "dct"}, "filters must be a sequence"),
        ({"filters": [[[1j]]]}, "filters must be a sequence"),
        ({"filters": np.ones((3, 3))}, "filters must have 2 axes"),
        ({"filters": [np.zeros((3, 3))]}, r"filters\[0\] must be finite and not all zero"),
        ({"filters": [np.eye(40)], "rank": 30}, "separable parts in filters must be at most"),
        ({"filters": [np.ones((40, 40))], "learn": 1}, "learn needs filters with at most"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        LRD(**settings).fit(NOISY, 0.1)


def test_a_bad_quality_or_a_huge_tile_is_named():
    with pytest.raises(ValueError, match="quality must be one of"):
        LRD().fit(NOISY, quality="good")
    with pytest.raises(ValueError, match="entries in a tile must be at most"):
        LRD(tile=2000).fit(np.zeros((1100, 1100), np.float32), 1)
