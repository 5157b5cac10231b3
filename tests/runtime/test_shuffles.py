"""The operations across lanes against NumPy."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_array_equal

from fastktd.runtime import shuffles
from fastktd.runtime.shuffles import RUN
from fastktd.runtime.simd import LANES, load, store


@pytest.mark.parametrize("count", [8, 16])
def test_runs_are_transposed_and_added_back_where_they_overlap(count):
    @njit
    def work(values, starts, turned, sums, copies):
        entries = shuffles.across(shuffles.load_runs(values, 3, starts, 1, count, RUN))
        store(turned, 0, entries)
        shuffles.add_runs(sums, 3, starts, 1, shuffles.along(entries), RUN)
        shuffles.store_runs(copies, 3, starts, 1, shuffles.along(entries), RUN)

    values, starts = np.arange(60, dtype="f4"), np.random.default_rng(0).integers(49, size=20)
    turned, (sums, copies) = np.zeros((RUN, count), "f4"), np.zeros((2, 60), "f4")
    work(values, starts, turned, sums, copies)
    places = 3 + starts[1 : 1 + count, None] + np.arange(RUN)
    assert_array_equal(turned, values[places].T)
    times = np.bincount(places.ravel(), minlength=60)
    assert_array_equal(sums, times * values)
    assert_array_equal(copies, (times > 0) * values)


def test_repeating_and_rotating():
    values = np.arange(4 * LANES, dtype=np.float32)
    expected = np.tile(np.roll(values[:LANES], shuffles.TURN), 4)
    njit(lambda a: store(a, 0, shuffles.rotated(shuffles.repeated(load(a, 0, LANES), 4))))(values)
    assert_array_equal(values, expected)


def test_a_square_is_sorted_down_its_columns():
    sort, random = njit(lambda array: shuffles.sort_square(array, 1)), np.random.default_rng(1)
    for distinct in (2, 9, 10**6) * 20:
        values = np.float32(random.integers(distinct, size=LANES * LANES + 2))
        expected = np.sort(values[1:-1]).reshape(LANES, LANES).T.ravel()
        expected = np.r_[values[0], expected, values[-1]]
        sort(values)
        assert_array_equal(values, expected)


def test_a_tile_is_transposed_between_different_strides():
    source, target = (
        np.arange(399, dtype=np.float32).reshape(19, 21),
        np.zeros((18, 35), np.float32),
    )
    njit(lambda a, b: shuffles.transpose_tile(a, 2 * 21 + 3, 21, b, 35 + 7, 35))(source, target)
    assert_array_equal(target, np.pad(source[2:10, 3:11].T, [(1, 9), (7, 20)]))
