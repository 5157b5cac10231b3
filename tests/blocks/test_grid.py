import math

import numpy as np
import pytest

from fastktd.blocks.grid import BLOCK_ENTRIES, Grid, parts_of, shape_of


@pytest.mark.parametrize("seed", range(20))
def test_blocks_tile_the_array_in_whole_units(seed, monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid.BLOCK_ENTRIES", 2000)
    rng = np.random.default_rng(seed)
    shape, unit, margin = (tuple(rng.integers(*r, 3).tolist()) for r in ((1, 60), (1, 9), (0, 4)))
    visits = np.zeros(shape, int)
    for block in Grid.growing(shape, unit, margin):
        visits[block.core] += 1
        for core, padded, n, step, reach in zip(*block, shape, unit, margin, strict=True):
            assert core.start % step == 0
            assert padded == slice(max(core.start - reach, 0), min(core.stop + reach, n))
    assert (visits == 1).all()


def test_short_chunks_are_merged_and_long_ones_kept():
    grid = Grid.merging(((1,) * 20, (50, 50, 3), (1, 1, 1), (2, 0, 2)), (2, 8, 3, 0))
    assert grid.chunks == ((8, 8, 4), (50, 53), (3,), (2, 2))


@pytest.mark.parametrize(
    ("side", "chunk", "block"), [(512, 128, 128), (2048, 128, 512), (65536, 512, 1024)]
)
def test_small_chunks_are_joined_into_bounded_blocks_while_many_are_left(side, chunk, block):
    grid = Grid.merging(((chunk,) * (side // chunk),) * 2, (32, 32))
    assert set(grid.chunks[0]) == {block}
    assert len(grid) >= 16
    assert math.prod(map(max, grid.chunks)) <= BLOCK_ENTRIES / 8


def test_blocks_of_a_volume_are_cubes():
    assert next(iter(Grid.growing((4096,) * 3, (64,) * 3, (12,) * 3))).core == (slice(0, 256),) * 3


def test_a_stack_of_large_planes_is_restored_in_bounded_parts():
    shape, margin = (500, 2048, 2048), (12, 12, 12)
    block = next(iter(Grid.growing(shape, (1, 2048, 2048), margin)))
    sizes = [math.prod(shape_of(part.core)) for part in parts_of(block, shape, margin)]
    assert max(sizes) <= BLOCK_ENTRIES < sum(sizes) == math.prod(shape_of(block.core))
