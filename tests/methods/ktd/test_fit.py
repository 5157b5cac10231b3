"""The fitted model, and the settings that shape it."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from asv_benchmarks import samples
from fastktd import KTD, complete
from fastktd.numerics.interpolation import rough_fill
from fastktd.problem.problem import prepare
from tests.reference import ktd as reference

TRUTH = samples.photo((61, 75))
DATA = samples.dropped(TRUTH, 0.7, (0, 1))
QUICK = {"shifts": 3, "warmup": 2}


def error(method):
    return samples.rmse(complete(DATA, method=method), TRUTH)


@pytest.mark.parametrize(
    ("data", "marks", "patterns"),
    [
        (DATA[:21, :26], {}, None),
        (DATA[:21, :26] * 1e3 - 900, {}, [(2, 1, 1), (4, 8, 3), (8, 4, 1)]),
        (np.moveaxis(DATA[:21, :26], 2, 1), {"channel_axis": 1}, [(4, 6)]),
        (DATA[:21, :26, 0] - 2j * DATA[:21, :26, 1], {}, None),
        (DATA[:, 0, 0], {}, None),
        (samples.dropped(samples.series((6, 7, 5, 9)), 0.5), {"unordered_axes": 1}, None),
    ],
)
def test_the_result_is_rebuilt_from_the_factors(data, marks, patterns):
    settings, gaps = KTD(patterns=patterns, **QUICK), np.isnan(data)
    model = settings.fit(data, **marks)
    rebuilt, close = reference.rebuild(model), {"atol": 1e-4 * np.nanstd(data), "rtol": 0}
    assert_allclose(complete(data, method=settings, **marks)[gaps], rebuilt[gaps], **close)
    assert_allclose(model.reconstruct(), rebuilt, **close)


def test_factors_are_nonnegative_and_patterns_have_unit_norm():
    model = KTD(patterns=[(4, 4), (8, 8)], ranks=[5, 12], **QUICK).fit(DATA - 7)
    assert model.sizes == [(8, 8, 1), (4, 4, 1)]
    assert len({terms[0].shift for terms in model.terms}) == 3
    for patterns, intensities in zip(model.patterns, model.intensities, strict=True):
        assert [len(x) for x in patterns] == [len(a) for a in intensities] == [12, 5]
        assert min(factor.min() for factor in patterns + intensities) >= 0
        assert_allclose(np.concatenate([(x**2).sum((1, 2, 3)) for x in patterns]), 1, rtol=1e-5)


def test_data_without_gaps_is_represented_by_fewer_parameters():
    truth = TRUTH[:56, :72]
    few, many = (KTD(patterns=[(8, 8)], ranks=n, shifts=1).fit(truth) for n in (4, 16))
    assert many.parameter_count == 16 * (7 * 9 * 3 + 64) + 3 < truth.size / 2
    errors = [samples.rmse(model.reconstruct(), truth) for model in (few, many)]
    assert errors[1] < 0.7 * errors[0] < 0.5 * truth.std()


@pytest.mark.parametrize("seed", range(8))
def test_the_cost_falls(seed):
    rng = np.random.default_rng(seed)
    ridge, smoothness, damping = rng.choice([0, 1e-3, 0.1, 10], 3)
    sizes = rng.integers(1, 9, (rng.integers(1, 4), 2))
    weights = {"ridge": ridge, "smoothness": smoothness, "damping": damping}
    costs = KTD(patterns=sizes, ranks=16, sweeps=12, **weights, **QUICK).fit(DATA).costs
    assert costs.shape == (3, 12)
    assert (np.diff(costs) < 0).all()


def test_the_cost_is_the_papers_in_the_datas_units():
    data = DATA[:16, :24] * 255
    model = KTD(ridge=0.01, smoothness=0.02, shifts=1).fit(data)
    cost = np.nansum((data - model.reconstruct()) ** 2)
    for term in model.terms[0]:
        a = term.intensities.reshape(len(term.patterns), -1).T
        operator = reference.roughness_operator(term.intensities.shape[1:], term.size)
        cost += np.trace(a.T @ (0.01 * a + 0.02 * operator @ a))
    assert model.costs[0, -1] == pytest.approx(cost / 2, rel=1e-4)


def test_the_fit_improves_on_its_start():
    problem = prepare(DATA)
    rough = samples.rmse(problem.filled(rough_fill(problem.values, problem.observed)), TRUTH)
    assert error(KTD()) < 0.9 * rough
    assert error(KTD(warmup=0, shifts=4, sweeps=8)) < error(KTD(warmup=0, shifts=4, sweeps=0))


def test_averaging_shifts_lowers_the_error():
    assert error(KTD(warmup=0, shifts=8)) < 0.97 * error(KTD(warmup=0, shifts=1))


def test_each_weight_lowers_what_it_penalises():
    def measures(**weights):
        model = KTD(patterns=[(4, 4)], shifts=1, warmup=0, sweeps=20, **weights).fit(DATA[..., 0])
        a = model.intensities[0][0]
        along = (a @ reference.laplacian(a.shape[2]).T, reference.laplacian(a.shape[1]) @ a)
        return np.sum(np.square(along)), np.sum(a**2)

    roughness = [measures(smoothness=gamma)[0] for gamma in (0, 0.01, 0.1)]
    assert roughness[0] > 1.2 * roughness[1] > 1.44 * roughness[2]
    assert measures(ridge=0.1)[1] < 0.99 * measures()[1]


def test_patterns_grow_with_the_share_missing():
    sizes = [
        KTD().for_filling(prepare(samples.dropped(TRUTH, share, (0, 1))), "fast").patterns
        for share in (0.4, 0.955)
    ]
    assert sizes == [((8, 8, 1), (4, 4, 1)), ((16, 16, 1), (8, 8, 1))]


def test_neither_threads_nor_units_change_the_result():
    data = samples.dropped(samples.photo(160), 0.7, (0, 1))
    settings = KTD(smoothness=1e-3, **QUICK)
    filled = complete(data, method=settings, threads=1)
    assert_array_equal(complete(data, method=settings, threads=2), filled)
    assert_allclose(complete(data * 500 + 6e4, method=settings), filled * 500 + 6e4, atol=0.5)


def test_settings_are_frozen_values():
    settings = KTD(patterns=[[8, 8]], ranks=[4])
    assert {settings} == {pickle.loads(pickle.dumps(KTD(patterns=np.array([(8, 8)]), ranks=(4,))))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        settings.ridge = 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("patterns", v) for v in ([], (8, 8), 8, "88", [(8, 0)], [(2.5, 2)], [()], [(2,) * 4])],
        *[("ranks", v) for v in (0, 1.5, [4], True, 257)],
        *[("ridge", v) for v in (-1, np.nan, np.inf, "1")],
        ("smoothness", -1e-3),
        ("damping", None),
        ("shifts", 0),
        ("warmup", -1),
        ("sweeps", 2.0),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        KTD(**{name: value}).fit(DATA)
