"""Tables in which float32 could not hold a series' variation beside its level."""

import dask.array as da
import numpy as np
import pytest

import fastktd
from asv_benchmarks import samples

TIME = np.arange(400)
NEAR = np.column_stack([TIME / 400, *(np.sin(TIME / 20 + phase) for phase in (0, 1, 2))])
UNITS, LEVELS = np.array([400, 1e-5, 1, 1e-3]), np.array([1.7e9, -47.1, 1e9, 0])
FAR = NEAR * UNITS + LEVELS


def near(table):
    return (np.asarray(table) - LEVELS) / UNITS


@pytest.mark.parametrize("unordered_axes", [0, 1])
def test_they_are_filled_as_well_as_series_near_zero(unordered_axes):
    gaps = np.isnan(samples.dropped(NEAR, 0.1))
    far, usual = (
        fastktd.complete(table, missing=gaps, unordered_axes=unordered_axes)
        for table in (FAR, NEAR * UNITS)
    )
    assert np.array_equal(far[~gaps], FAR[~gaps])
    assert ((near(far) - NEAR).std(0) < 2 * (usual / UNITS - NEAR).std(0) + 1e-3).all()


def test_they_are_denoised():
    noisy = FAR + np.random.default_rng(0).normal(0, 0.1, FAR.shape) * UNITS
    assert (near(fastktd.denoise(noisy, unordered_axes=1)) - NEAR).std(0).max() < 0.05


def test_a_constant_series_is_filled_exactly():
    table = np.column_stack([np.full(400, 8.5417234), NEAR])
    table[::7, 0] = np.nan
    assert (fastktd.complete(table, unordered_axes=1)[:, 0] == 8.5417234).all()


def test_a_dask_array_gives_the_same():
    table = np.where(np.isnan(samples.dropped(NEAR, 0.1)), np.nan, FAR)
    lazy = fastktd.complete(da.from_array(table, -1), unordered_axes=1)
    assert np.array_equal(lazy.compute(), fastktd.complete(table, unordered_axes=1))


def test_a_fitted_model_has_their_levels():
    rebuilt = fastktd.KTD().fit(FAR, unordered_axes=1).reconstruct()
    assert np.abs(rebuilt - FAR).max() < np.ptp(FAR, axis=0).max()
