"""Plain arrays whose columns are in different units, with nothing said of that."""

import dask.array as da
import numpy as np
import pytest

from asv_benchmarks import samples
from fastktd import complete, denoise, estimate_noise

WAVES = 3 + np.sin(np.arange(600)[:, None] / np.arange(5, 15))
units = pytest.mark.parametrize("units", [[1e6, 5, 100, *[1] * 7], [1000, 3, 20, 1, 50]])


def table(values, units):
    return values[:, : len(units)] * units


def errors(result, units):
    return (result / units - WAVES[:, : len(units)]).std(0)


@units
@pytest.mark.parametrize("quality", ["fast", "balanced"])
def test_each_column_is_filled_in_its_own(units, quality):
    data = table(samples.dropped(WAVES, 0.2), units)
    assert errors(complete(data, quality=quality), units).max() < 0.03


@units
def test_each_column_is_denoised_in_its_own(units):
    data = table(samples.noisy(WAVES, 0.1), units)
    assert errors(denoise(data), units).max() < 0.05
    assert errors(denoise(data.T).T, units).max() < 0.05
    assert errors(denoise(data, estimate_noise(data)), units).max() < 0.05
    assert errors(denoise(da.from_array(data, -1)).compute(), units).max() < 0.05


@units
def test_small_columns_come_to_no_harm_beside_unordered_rows(units):
    data = table(samples.noisy(WAVES, 0.1), units)
    assert errors(denoise(data, unordered_axes=0), units).max() < 0.11


def test_a_narrow_picture_stays_a_picture():
    data = samples.noisy(samples.grey(256)[:, :40], 0.1)
    np.testing.assert_array_equal(denoise(data), denoise(data, method="grouped"))
