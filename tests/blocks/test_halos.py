import numpy as np
import pytest

from fastktd.blocks.grid import Grid
from fastktd.blocks.halos import Halos, halos_pay


class WrittenOnce:
    """An array that refuses a second write to a chunk, since two writers in one lose data."""

    def __init__(self, name, shape, chunks):
        self.values, self.chunks, self.written = np.full(shape, -1), chunks, set()

    def __getitem__(self, region):
        return self.values[region]

    def __setitem__(self, region, values):
        (first, last) = (
            tuple(end(span) // side for span, side in zip(region, self.chunks, strict=True))
            for end in (lambda span: span.start, lambda span: span.stop - 1)
        )
        assert first == last
        assert first not in self.written
        self.written.add(first)
        self.values[region] = values


@pytest.mark.parametrize("seed", range(40))
def test_padded_blocks_are_those_of_the_data(seed, monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid.BLOCK_ENTRIES", 1)
    rng = np.random.default_rng(seed)
    shape, unit, margin = (
        tuple(rng.integers(low, high, 1 + seed % 4).tolist())
        for low, high in ((1, 30), (3, 9), (0, 4))
    )
    data, grid = np.arange(np.prod(shape)).reshape(shape), Grid.growing(shape, unit, margin)
    halos = Halos.of(data, grid, WrittenOnce)
    for block in grid:
        halos[block.core] = data[block.core]
    for block in grid:
        np.testing.assert_array_equal(halos[block.padded], data[block.padded])


def test_margins_come_from_the_halos_alone():
    data, grid = np.ones((30, 30), int), Grid((30, 30), ((0, 10, 20, 30),) * 2, (2, 2))
    halos = Halos.of(data, grid, WrittenOnce)
    for block in grid:
        halos[block.core] = np.zeros((10, 10))
    np.testing.assert_array_equal(halos[grid.block((1, 1)).padded], np.pad(data[:10, :10], 2))


@pytest.mark.parametrize(
    ("chunk", "pay"), [((64,) * 3, False), ((1, 4096, 4096), False), ((128,) * 3, True)]
)
def test_only_large_chunks_need_halos(chunk, pay):
    assert halos_pay(Grid.growing((4096,) * 3, chunk, (6, 6, 6)), chunk) == pay
