import math

import numpy as np
import pytest

from fastktd.numerics.tiling import even_sides, window_shape


@pytest.mark.parametrize("seed", range(20))
def test_sides_hold_the_entries_and_only_limits_make_them_unequal(seed):
    random = np.random.default_rng(seed)
    limits = (2 ** random.uniform(0, 10, random.integers(1, 6))).astype(int).tolist()
    entries = 2 ** random.uniform(0, 20)
    sides = even_sides(entries, limits)
    assert math.prod(sides) == pytest.approx(min(entries, math.prod(limits)))
    assert sides == pytest.approx(np.minimum(max(sides), limits))


def test_a_window_has_every_channel():
    assert window_shape(100 * 64, (50, 100, 50), channel_axis=1) == (8, 100, 8)
    assert window_shape(10, (100, 50)) == (100, 1)
    assert window_shape(1000, (2, 900), channel_axis=None) == (2, 500)
