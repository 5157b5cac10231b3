import numpy as np
import pytest

import fastktd
from asv_benchmarks import samples
from fastktd.methods.lowrank import tiles
from tests.reference.lowrank import outer_sum


def noise_left(truth, sigma, **options):
    result = fastktd.denoise(samples.noisy(truth, sigma), sigma, method="lowrank", **options)
    return samples.rmse(result, truth) / sigma


@pytest.mark.parametrize("shape", [(100, 120), (30, 20, 25)])
def test_low_rank_data_keeps_little_more_noise_than_its_degrees_of_freedom(shape):
    rng = np.random.default_rng(0)
    truth = outer_sum([rng.standard_normal((n, 3)) for n in shape])
    least = np.sqrt(3 * sum(shape) / truth.size)
    assert noise_left(truth, 0.3, unordered_axes=0) < 1.5 * least


@pytest.mark.parametrize(
    "truth",
    [samples.table((20, 900)), samples.table((9, 7, 50)), samples.photo(64), samples.signal(3000)],
    ids=["matrix", "table", "photo", "signal"],
)
def test_it_removes_noise(truth):
    assert noise_left(truth, 0.1) < 0.55


def test_data_with_no_structure_is_not_harmed():
    assert noise_left(np.random.default_rng(0).standard_normal((60, 70)), 0.05) < 1.02


def test_tiles_cover_the_array(monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_ENTRIES", 1 << 12)
    assert noise_left(samples.table((100, 130)), 0.1, unordered_axes=0) < 0.4


@pytest.mark.parametrize("shape", [(1,), (2, 2), (1, 17), (3, 1, 5), (2, 3, 2, 3, 5)])
def test_tiny_shapes_work(shape):
    assert noise_left(np.ones(shape), 0.1) < 2
