"""The first guess at the gaps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from fastktd.numerics.interpolation import blur, double, halve, rough_fill
from fastktd.runtime import sharing

SHAPES = [(1, 301), (3, 21, 34), (2, 1, 45), (1, 9, 12, 7), (2, 5, 3, 6, 7)]


def random(shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def test_blur_is_gaussian_with_a_width_for_each_axis():
    values = random((2, 13, 5, 19))
    expected = ndimage.gaussian_filter(values, (0, 1, 0, 2), mode="constant", truncate=3)
    assert_allclose(blur(values, [1, 2], [1, 3]), expected, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("piece", [7, 50, 1 << 17])
def test_halve_sums_cells_and_double_repeats_them(shape, piece, monkeypatch):
    monkeypatch.setattr(sharing, "_PIECE_ENTRIES", piece)
    values, axes = random(shape), range(1, len(shape))
    channel, *places = np.indices(shape)
    cells = (channel, *(place // 2 for place in places))
    sums = np.zeros([cell.max() + 1 for cell in cells])
    np.add.at(sums, cells, values)
    assert_allclose(halve(values, axes), sums, rtol=1e-6)
    assert_array_equal(double(sums, shape, axes), sums[cells])
    assert_array_equal(values, random(shape))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("share", [0, 0.05, 0.9])
def test_a_fill_keeps_what_is_observed_and_stays_in_each_channels_range(shape, share):
    observed = random(shape, 1) < share
    observed.reshape(shape[0], -1)[:, 0] = True
    truth = random(shape) + np.float32(10 * np.indices(shape)[0] + 5)
    values = truth * observed
    filled = rough_fill(values, observed)
    assert_array_equal(values, truth * observed)
    assert_array_equal(filled[observed], truth[observed])
    for result, given, seen in zip(filled, truth, observed, strict=True):
        assert given[seen].min() - 1e-4 <= result.min() <= result.max() <= given[seen].max() + 1e-4


def test_smooth_data_is_filled_better_than_by_the_nearest_entry():
    rows, columns = np.indices((70, 90), np.float32)
    truth, observed = np.sin(rows / 7) * np.cos(columns / 9), random((70, 90)) < 0.2
    nearest = ndimage.distance_transform_edt(~observed, return_distances=False, return_indices=True)
    filled = rough_fill((truth * observed)[None], observed[None])[0]
    assert np.std(filled - truth) < 0.8 * np.std(truth[*nearest] - truth)


def test_stretch_follows_stripes():
    truth = np.float32(np.sin(np.indices((1, 60, 60))[1]))
    observed = random(truth.shape) < 0.3
    along, even = (rough_fill(truth * observed, observed, stretch=s) for s in ([0.4, 3], 1))
    assert np.std(along - truth) < 0.5 * np.std(even - truth)


def test_an_empty_channel_stays_zero_unless_channels_are_an_axis():
    observed = np.ones((3, 8, 9), bool)
    observed[1] = False
    assert not rough_fill(np.float32(observed), observed)[1].any()
    assert_allclose(rough_fill(np.float32(observed), observed, axes=(0, 1, 2)), 1, rtol=1e-5)
