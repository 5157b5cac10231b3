"""The small dense algebra against NumPy in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastktd.kernels import dense
from fastktd.runtime.compiling import compiled
from fastktd.runtime.simd import LANES

product, gram, scale_and_add, trace, invert = (
    compiled(step.py_func)
    for step in (dense.product, dense.gram, dense.scale_and_add, dense.trace, dense.invert)
)

# Between them, these take every width of register tile, and every remainder of a panel.
SIZES = [1, 2, 3, 15, 16, 17, 33, 50, 64, 79, 81, 110, 145]


def random(rows, columns, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, columns), np.float32).astype(float)


def used(rows, columns):
    """A buffer that an earlier, different matrix has left dirty."""
    return dense.matrices(1, rows, columns)[0] + np.float32(7)


def padded(matrix):
    result = dense.matrices(1, *matrix.shape)[0]
    result[: matrix.shape[0], : matrix.shape[1]] = matrix
    return result


def covariance(size, terms):
    samples = random(terms, size)
    return samples.T @ samples / terms


@pytest.mark.parametrize("size", SIZES)
def test_buffers_are_zero_aligned_and_padded(size):
    buffers = dense.matrices(3, size, size)
    assert buffers.ctypes.data % 64 == buffers.strides[1] % 64 == buffers.shape[1] % LANES == 0
    assert buffers.shape[1] >= size <= buffers.shape[2] - 8
    assert not buffers.any()


@pytest.mark.parametrize("columns", SIZES)
@pytest.mark.parametrize(("rows", "inner"), [(1, 1), (6, 37), (35, 5)])
def test_products(rows, inner, columns):
    a, b = random(rows, inner), random(inner, columns, 1)
    out = used(rows, columns)
    product(out, padded(a), padded(b), rows, inner, columns)
    assert_allclose(out[:rows, :columns], a @ b, atol=2e-5)


@pytest.mark.parametrize("columns", SIZES)
@pytest.mark.parametrize("rows", [1, 7, 49])
def test_gram(rows, columns):
    a, out = random(rows, columns), used(columns, columns)
    gram(out, padded(a), rows, columns)
    assert_allclose(out[:columns, :columns], a.T @ a, atol=1e-4)


@pytest.mark.parametrize("size", SIZES)
def test_scale_and_add_and_trace(size):
    a, b = random(size, size), random(size, size, 1)
    out = padded(a)
    assert trace(out, size) == pytest.approx(np.trace(a), abs=1e-4)
    scale_and_add(out, size, np.float32(-0.25), padded(b))
    assert_allclose(out, padded(b - a / 4), atol=1e-6)


@pytest.mark.parametrize("size", SIZES)
def test_invert_with_buffers_used_before(size):
    upper, lower, scales = *dense.matrices(2, size, size), dense.buffer(size + LANES)
    for terms in (2 * size, size // 3 + 1):  # the second is singular but for the ridge
        a = covariance(size, terms)
        out = padded(a)
        invert(out, size, np.float32(0.1), padded(np.eye(size)), upper, lower, scales)
        ridged = a + 0.1 * np.eye(size)
        assert_allclose(out[:size, :size], np.linalg.inv(ridged), atol=1e-3)
        assert_allclose(lower[:size, :size], np.linalg.inv(np.linalg.cholesky(ridged)), atol=1e-3)
