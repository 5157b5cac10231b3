import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyfftw
import pytest

from fastktd.kernels import fourier


def half_complex(array, axis):
    size = array.shape[axis]
    spectrum = np.moveaxis(np.fft.fft(array, axis=axis, norm="ortho"), axis, 0)
    rows = [
        spectrum[f].real
        if 2 * f % size == 0
        else np.sqrt(2) * (spectrum[f].real if 2 * f < size else spectrum[size - f].imag)
        for f in range(size)
    ]
    return np.stack(rows, axis)


def transformed(seed, tile=(12, 10)):
    array = np.random.default_rng(seed).normal(size=(40, *tile, 16)).astype(np.float32)
    fourier.transform(array)
    return array


@pytest.mark.parametrize("tile", [(1,), (2,), (7,), (8, 5), (3, 1, 4), (2, 3, 4, 3, 2)])
def test_transform_equals_numpy_and_inverts(tile):
    original = np.random.default_rng(0).normal(size=(2, *tile, 6)).astype(np.float32)
    array, expected = original.copy(), original
    for axis in range(len(tile)):
        expected = half_complex(expected, axis + 1)
    fourier.transform(array)
    np.testing.assert_allclose(array, expected, atol=1e-5)
    fourier.transform(array, inverse=True)
    np.testing.assert_allclose(array, original, atol=1e-5)


def test_plans_are_made_once(monkeypatch):
    first = transformed(0)
    monkeypatch.delattr(pyfftw, "FFTW")
    np.testing.assert_array_equal(transformed(0), first)


def test_idle_plans_are_bounded():
    for size in range(1, 2 * fourier._MOST_IDLE_PLANS):
        transformed(0, (size,))
    assert len(fourier._idle) == fourier._MOST_IDLE_PLANS


def test_threads_do_not_share_buffers():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(transformed, range(16)))
    for seed, result in enumerate(results):
        np.testing.assert_array_equal(result, transformed(seed))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_use_old_plans_and_make_new_ones():
    transformed(0)
    jobs = [(0, (12, 10)), (1, (37, 3))]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results = pool.starmap_async(transformed, jobs).get(60)
    for job, result in zip(jobs, results, strict=True):
        np.testing.assert_array_equal(result, transformed(*job))


def test_pyfftw_is_loaded_only_when_lrd_runs():
    code = "import sys, fastktd; fastktd.LRD(); fastktd.denoise; sys.exit('pyfftw' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
