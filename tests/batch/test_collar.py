import numpy as np
import pytest
from scipy import ndimage

from fastktd.batch.collar import collar

Y, X = np.indices((200, 200)) - 100
TILTED = np.maximum(abs(Y + X / 5), abs(X - Y / 5)) > 82
COLLARS = {
    "a tilted scene": TILTED,
    "a globe": np.hypot(Y, X) > 99,
    "a swath's ragged edge": X + Y / 4 > 40 + Y % 3,
    "a swath's edge across a corner": X + Y > 140,
    "a catchment": np.hypot(Y, X) > 75 + 12 * np.sin(4 * np.arctan2(Y, X)),
}


@pytest.mark.parametrize("kind", COLLARS)
def test_a_collar_is_found_whole(kind):
    blank = COLLARS[kind]
    found = collar(blank | (np.hypot(Y, X) < 20), (0, 1))
    assert not (found & ~blank).any()
    assert found.sum() > 0.98 * blank.sum()


@pytest.mark.parametrize("centre", [(0, 100), (100, 100), (-90, 80)])
@pytest.mark.parametrize("radius", [8, 20, 50])
def test_a_cloud_on_an_edge_or_a_corner_is_no_collar(centre, radius):
    assert not collar(np.hypot(Y - centre[0], X - centre[1]) < radius, (0, 1)).any()


def test_a_cloud_that_touches_the_collar_is_not_part_of_it():
    found = collar(TILTED | (np.hypot(Y, X - 80) < 30), (0, 1))
    assert found[TILTED].all()
    assert not found[ndimage.binary_erosion(~TILTED, iterations=8)].any()


def test_random_clouds_are_almost_never_taken_for_one():
    random, left = np.random.default_rng(5), []
    for _ in range(40):
        field = ndimage.gaussian_filter(random.normal(size=(128, 128)), random.uniform(2, 10))
        clouds = field > np.quantile(field, random.uniform(0.6, 0.9))
        left.append(collar(clouds, (0, 1)).sum() / clouds.sum())
    assert np.mean(left) < 0.01


@pytest.mark.parametrize("shape", [(1, 90), (90, 1), (2, 3), (40, 40)])
def test_a_scene_may_be_a_line_or_a_point(shape):
    blank = np.ones(shape, bool)
    blank[0, 0] = False
    assert not collar(blank, (0, 1))[0, 0]
