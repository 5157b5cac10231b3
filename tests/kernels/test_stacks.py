"""Stacks of small matrices against NumPy in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastktd.kernels import stacks
from fastktd.kernels.stacks import DEPTH
from fastktd.runtime.compiling import compiled

products, grams, factorise, solve = (
    compiled(step.py_func)
    for step in (stacks.products, stacks.grams, stacks.factorise, stacks.solve)
)
every_size = pytest.mark.parametrize("size", [1, 2, 3, 4, 9, 16, 22, 67])


def random(rows, columns, seed=0):
    return np.random.default_rng(seed).standard_normal((DEPTH, rows, columns))


def matrices(stack, rows, columns):
    return stack.reshape(len(stack), -1, DEPTH).transpose(2, 0, 1)[:, :rows, :columns]


def stacked(values):
    """In a stack whose padding earlier work has left dirty."""
    stack = stacks.stacks(1, *values.shape[1:])[0] + np.float32(7)
    matrices(stack, *values.shape[1:])[...] = values
    return stack


@every_size
@pytest.mark.parametrize(("rows", "inner"), [(1, 1), (6, 37), (35, 5)])
def test_products_and_grams(rows, inner, size):
    a, b = random(rows, inner), random(inner, size, 1)
    out, square = stacked(random(rows, size)), stacked(random(size, size))
    products(out, stacked(a), stacked(b), rows, inner, size)
    assert_allclose(matrices(out, rows, size), a @ b, atol=2e-5)
    grams(square, stacked(b), inner, size)
    assert_allclose(np.triu(matrices(square, size, size)), np.triu(b.swapaxes(1, 2) @ b), atol=1e-4)


@every_size
@pytest.mark.parametrize("columns", [1, 7])
def test_each_matrix_is_solved_with_its_own_ridge(size, columns):
    terms, b = random(size // 2 + 1, size), random(size, columns, 1)
    a, ridges = terms.swapaxes(1, 2) @ terms / size, np.linspace(0.1, 2, DEPTH, dtype=np.float32)
    factor, out = stacked(np.triu(a)), stacked(b)
    factorise(factor, size, ridges)
    solve(out, factor, size, columns)
    expected = np.linalg.solve(a + ridges[:, None, None] * np.eye(size), b)
    assert_allclose(matrices(out, size, columns), expected, atol=1e-3)


def test_a_pivot_with_no_variance_left_is_dropped():
    ridges = np.full(DEPTH, 1e-3, np.float32)  # all of which the matrix lacks, as if by rounding
    factor, out = stacked(np.ones((DEPTH, 6, 6)) - 1e-3 * np.eye(6)), stacked(np.ones((1, 6, 1)))
    factorise(factor, 6, ridges)
    solve(out, factor, 6, 1)
    assert_allclose(matrices(out, 1, 1), 1, rtol=1e-6)
    assert_array_equal(matrices(out, 6, 1)[:, 1:], 0)
