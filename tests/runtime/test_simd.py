"""The vector operations against NumPy.

These functions are not cached on disk: the cache would not see a change to the operations.
"""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from fastktd.runtime import simd
from fastktd.runtime.simd import LANES, at, load, put, splat, store


def random(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("width", [4, LANES, 64])
def test_arithmetic_on_unaligned_vectors(width):
    @njit
    def work(values, out):
        a, b, row = load(values, 1, width), load(values, 70, width), out.shape[1]
        store(out, 1, a + b * 3)
        store(out, 1 + row, (2 - a) / b)
        store(out, 1 + 2 * row, simd.minimum(a, b) - splat(0.5, width))
        store(out, 1 + 3 * row, simd.maximum(a, 0))
        store(out, 1 + 4 * row, simd.root(a * a))
        return simd.total(a)

    values, out = random(140), np.zeros((5, width + 2), np.float32)
    values[70] = values[1]
    a, b = values[1 : 1 + width], values[70 : 70 + width]
    total = work(values, out)
    expected = [a + b * 3, (2 - a) / b, np.minimum(a, b) - 0.5, np.maximum(a, 0), abs(a)]
    assert_allclose(out, np.pad(expected, [(0, 0), (1, 1)]), rtol=1e-5, atol=1e-6)
    assert total == pytest.approx(a.sum(), abs=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_entries_are_indexed_flat(dtype):
    values = np.arange(15, dtype=dtype).reshape(3, 5)
    njit(lambda array: put(array, 13, at(array, 6)))(values)
    assert values.ravel().tolist() == [*range(13), 6, 14]


def test_bits():
    lowest = njit(lambda bits: simd.lowest_bit(bits))
    assert [lowest(bits) for bits in (1, 0b101000, -1, -(2**63))] == [0, 3, 0, 63]
    convert = njit(lambda value: simd.to_bits(value))
    for value in np.float32([0, 1e-35, 1.5, 1e35]):
        assert convert(value) == value.view(np.uint32)


def test_numbers_replace_the_low_bits():
    values = np.abs(random(LANES))
    expected = values.view(np.int32) & ~0xFFF | np.arange(4080, 4096)
    njit(lambda array: store(array, 0, simd.numbered(load(array, 0, LANES), 4080, 0xFFF)))(values)
    assert_array_equal(values.view(np.int32), expected)


def test_bounds_checks_see_both_ends_of_a_vector(monkeypatch):
    monkeypatch.setattr("numba.config.BOUNDSCHECK", 1)
    read = njit(lambda array, index: simd.total(load(array, index, LANES)))
    values = np.ones(40, np.float32)[8:28]
    assert read(values, 4) == LANES
    for index in (-1, 5):
        with pytest.raises(IndexError):
            read(values, index)
