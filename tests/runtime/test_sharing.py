"""Work in pieces gives what the plain NumPy call does."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastktd.runtime import sharing


@pytest.fixture(autouse=True)
def small_pieces_on_three_threads(monkeypatch):
    monkeypatch.setattr(sharing, "_PIECE_ENTRIES", 10)
    monkeypatch.setattr(sharing, "fair_share", lambda: 3)


@pytest.mark.parametrize(("shape", "whole"), [((97,), 0), ((3, 7, 23), 1), ((14, 2, 3), 0)])
def test_pieces_tile_the_array(shape, whole):
    visits = np.zeros(shape, int)
    for box in sharing.pieces(shape, whole):
        visits[box] += 1
        assert visits[box].size <= 10
        assert visits[box].shape[:whole] == shape[:whole]
    assert_array_equal(visits, 1)


def test_operands_broadcast():
    values, factors = np.arange(483.0).reshape(3, 7, 23), np.arange(7)[:, None]
    out = sharing.elementwise(np.multiply, values, factors, out=np.empty((23, 7, 3)).T)
    assert_array_equal(out, values * factors)


def test_results_come_in_order_from_other_threads_and_errors_are_raised():
    found = sharing.each(lambda item: (item, threading.get_ident()), range(50))
    items, threads = zip(*found, strict=True)
    assert items == tuple(range(50))
    assert threading.get_ident() not in threads
    with pytest.raises(ZeroDivisionError):
        sharing.each(lambda item: 1 / item, range(-40, 10))


def test_the_results_of_pieces_combine_to_that_of_the_whole():
    values = np.arange(483).reshape(3, 7, 23)
    sums = sharing.mapped(lambda a, b: (a * b).sum((1, 2)), values, values + 1, whole=1)
    assert_array_equal(sum(sums), (values * (values + 1)).sum((1, 2)))
