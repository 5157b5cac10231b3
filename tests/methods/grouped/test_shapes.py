"""How patch shapes follow the data."""

import math
from dataclasses import replace

from fastktd.methods.grouped import presets
from fastktd.methods.grouped.shapes import Domain, sweep_over


def patches(domain):
    steps = (replace(presets.VOLUME_FILLING.last, lean=lean) for lean in presets.VOLUME_LEANS)
    return [sweep_over(domain, step, 0).patch for step in steps]


def test_patches_lean_along_the_axis_that_is_unlike_the_others():
    flat, long = patches(Domain((60, 60, 60), (0.7, 2, 0.7)))
    assert flat[1] < min(flat[::2])
    assert long[1] > 4 * max(long[::2])
    assert 0.7 < math.prod(flat) / math.prod(long) < 1.4


def test_even_volumes_and_pictures_have_no_such_axis():
    for domain in (Domain((60, 60, 60), (1, 1, 1)), Domain((60, 60), (2, 0.5))):
        flat, long = patches(domain)
        assert flat == long
