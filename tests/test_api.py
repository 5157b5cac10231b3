"""The guarantees that every public function gives, whatever the method."""

import doctest
import inspect
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import fastktd
from fastktd import api

TRUTH = 2 + np.sin(np.add.outer(np.arange(64) / 5, np.arange(72) / 7))
NOISY = TRUTH + np.random.default_rng(0).normal(0, 0.2, TRUTH.shape)
GAPS = np.random.default_rng(1).random(TRUTH.shape) < 0.5
HOLED = np.where(GAPS, np.nan, NOISY)
VERBS = [fastktd.complete, fastktd.denoise, fastktd.enhance]
FUNCTIONS = [*VERBS, fastktd.estimate_noise, fastktd.holdout_error]


def rmse(a, b):
    return np.sqrt(np.mean(np.square(a - b)))


class Idle:
    """A method that costs nothing, to show what the façade does by itself."""

    def for_filling(self, problem, quality):
        return self

    def fill(self, problem, report):
        return problem.values

    def overlap(self, shape):
        return None


@pytest.mark.parametrize("function", FUNCTIONS)
def test_docstrings_name_every_parameter_and_their_examples_run(function):
    for name in inspect.signature(function).parameters:
        assert f"{name} :" in function.__doc__ or f"\n{name}, " in function.__doc__
    [examples] = doctest.DocTestFinder().find(function, globs={}, module=api)
    assert doctest.DocTestRunner().run(examples).failed == 0


def test_every_exported_name_exists():
    assert all(getattr(fastktd, name).__name__ == name for name in fastktd.__all__)
    assert not hasattr(fastktd, "prepare")


def test_a_call_imports_only_what_it_uses():
    script = """
import sys, fastktd
assert "numpy" not in sys.modules
fastktd.complete([1.0, float("nan"), 2.0, 3.0], method="ktd")
print(*sys.modules)"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    unused = {
        "fastktd.methods.lrd",
        "fastktd.methods.grouped",
        "pyfftw",
        "dask",
        "xarray",
        "pandas",
        "tqdm",
    }
    assert "fastktd.methods.ktd" in loaded
    assert not unused & set(loaded)


def test_every_way_to_mark_gaps_gives_one_result():
    expected = fastktd.complete(HOLED)
    for result in (
        fastktd.complete(NOISY, missing=GAPS),
        fastktd.complete(NOISY, observed=255 * ~GAPS),
        fastktd.complete(np.where(GAPS, -9999, NOISY), nodata=-9999),
        fastktd.complete(np.ma.array(NOISY, mask=GAPS)).data,
    ):
        np.testing.assert_array_equal(result, expected)


def test_a_masked_array_stays_masked_where_nothing_was_filled():
    data, ignore = np.ma.array(NOISY, mask=GAPS, fill_value=7), np.tri(64, 72, -40, bool)
    filled = fastktd.complete(data, ignore=ignore)
    assert (filled.mask == GAPS & ignore).all()
    assert filled.fill_value == 7
    assert (fastktd.denoise(data).mask == GAPS).all()
    assert (data.mask == GAPS).all()


@pytest.mark.parametrize("method", ["auto", "lrd", "lowrank"])
def test_complete_with_sigma_also_denoises(method):
    plain, clean = (fastktd.complete(HOLED, sigma, method=method) for sigma in (None, 0.2))
    assert rmse(clean[~GAPS], TRUTH[~GAPS]) < 0.7 * 0.2
    assert rmse(clean, TRUTH) < 0.8 * rmse(plain, TRUTH)


def test_complete_with_sigma_denoises_by_the_named_method_or_refuses():
    named = fastktd.complete(NOISY + 1, 0.2, method="lrd")
    np.testing.assert_array_equal(named, fastktd.denoise(NOISY + 1, 0.2, method="lrd"))
    with pytest.raises(ValueError, match="to denoise, method must be"):
        fastktd.complete(HOLED, 0.2, method="ktd")


def test_complete_with_sigma_and_no_gaps_is_denoise():
    np.testing.assert_array_equal(fastktd.complete(NOISY + 1, 0.2), fastktd.denoise(NOISY + 1, 0.2))


def test_an_estimate_of_the_noise_can_be_passed_on():
    noise = fastktd.estimate_noise(NOISY)
    np.testing.assert_array_equal(fastktd.denoise(NOISY, noise), fastktd.denoise(NOISY))


def test_enhancing_adds_detail_in_proportion_to_the_gain():
    same, once, twice = (fastktd.enhance(HOLED, gain) for gain in (0, 1, 2))
    assert same.tobytes() == HOLED.tobytes()
    assert (np.isnan(once) == GAPS).all()
    assert np.nanstd(once - HOLED) > 0.01
    np.testing.assert_allclose(twice - HOLED, 2 * (once - HOLED), atol=1e-5)


@pytest.mark.parametrize(("verb", "data"), [(fastktd.complete, HOLED), (fastktd.denoise, NOISY)])
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (255, 0), (1e30, 0), (1, 1e4)])
def test_units_do_not_matter(verb, data, scale, offset):
    errors = rmse(verb(data), TRUTH), rmse((verb(data * scale + offset) - offset) / scale, TRUTH)
    assert abs(20 * np.log10(errors[0] / errors[1])) < 0.05


@pytest.mark.parametrize("verb", VERBS)
def test_threads_do_not_matter(verb):
    assert verb(HOLED, threads=1).tobytes() == verb(HOLED, threads=2).tobytes()


@pytest.mark.parametrize("function", [*VERBS, fastktd.holdout_error])
def test_progress_rises_to_one(function):
    seen = []
    function(HOLED, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[0] >= 0
    assert seen[-1] == 1


def test_progress_can_be_a_bar(capsys):
    fastktd.complete(HOLED, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("method", "magic"),
        ("method", Idle),
        ("quality", "good"),
        ("threads", 0),
        ("threads", 1.5),
        ("dtype", "U3"),
        ("dtype", complex),
        ("channel_axis", 2),
        ("channel_axis", "last"),
        ("unordered_axes", [0.5]),
        ("nodata", "0"),
        ("progress", "yes"),
    ],
)
def test_a_bad_argument_is_named(verb, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        verb(NOISY, **{name: value})


@pytest.mark.parametrize("data", [1.0, [], np.zeros((2,) * 6), [[1, 2], [3]]], ids=range(4))
def test_data_of_a_bad_shape_is_refused(data):
    with pytest.raises(ValueError, match="data"):
        fastktd.complete(data)


def test_what_a_function_cannot_use_is_refused():
    with pytest.raises(ValueError, match="to denoise, method must be"):
        fastktd.denoise(NOISY, method="ktd")
    with pytest.raises(ValueError, match="gain"):
        fastktd.enhance(NOISY, np.nan)
    with pytest.raises(ValueError, match="sigma"):
        fastktd.complete(HOLED, -1)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_the_facade_takes_little_memory(dtype):
    data, gaps = np.ones((1000, 1000, 3), dtype), np.resize(GAPS, (1000, 1000))
    tracemalloc.start()
    try:
        result = fastktd.complete(data, missing=gaps, method=Idle())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - result.nbytes < 1.75 * 4 * data.size
