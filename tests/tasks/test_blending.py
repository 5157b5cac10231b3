"""The default method on tables whose axes the user has not described."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from asv_benchmarks import samples
from fastktd import complete
from fastktd.problem.problem import prepare
from fastktd.runtime.progress import silent
from fastktd.tasks import blending
from tests.reference.lowrank import outer_sum


def planted(shape, rank=3):
    rng = np.random.default_rng(0)
    return outer_sum([rng.normal(size=(length, rank)) for length in shape])


class Erring:
    """A method that knows the truth, and adds noise of its own."""

    def __init__(self, truth, sigma, seed):
        self.estimate = truth + np.random.default_rng(seed).normal(0, sigma, truth.shape)

    def for_filling(self, problem, quality):
        return self

    def fill(self, problem, report):
        return ((self.estimate - problem.origin) / problem.scaling.scale).astype(np.float32)


@pytest.mark.parametrize("shape", [(80, 90), (600, 8), (24, 25, 26)])
def test_low_rank_data_is_recovered_with_no_hint(shape):
    truth = planted(shape, 1 if min(shape) < 10 else 3)
    assert samples.rmse(complete(samples.dropped(truth, 0.3)), truth) < 0.01 * truth.std()


def test_weights_are_inverse_to_independent_errors():
    truth = planted((200, 200))
    problem = prepare(samples.dropped(truth, 0.3))
    blend = blending.tried([Erring(truth, 0.1, 1), Erring(truth, 0.15, 2)], problem, "balanced")
    assert [weight for weight, _ in blend.parts] == pytest.approx([9 / 13, 4 / 13], abs=0.03)
    error = (blend.fill(problem, silent) * problem.scaling.scale + problem.origin - truth).std()
    assert error == pytest.approx(0.3 / np.sqrt(13), rel=0.02)


def test_a_method_that_adds_little_is_left_out():
    truth = planted((200, 200))
    methods = [Erring(truth, 0.1, 1), Erring(truth, 1, 2)]
    assert blending.tried(methods, prepare(samples.dropped(truth, 0.3)), "balanced") is methods[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: samples.grey(96),
        lambda: samples.volume((24, 32, 32)),
        lambda: np.random.default_rng(1).random((64, 64)),
    ],
    ids=["picture", "volume", "noise"],
)
def test_other_data_is_spared_the_trial(make, monkeypatch):
    monkeypatch.setattr(blending, "tried", None)
    data = samples.dropped(make(), 0.5)
    assert_array_equal(complete(data), complete(data, method="grouped"))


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
