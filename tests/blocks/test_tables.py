"""The low-rank method in blocks: as good as in memory, and with no jump where blocks meet."""

import dask.array as da
import numpy as np
import pytest
import zarr

import fastktd
from asv_benchmarks import samples

SIDE, MARGIN = 2000, 500
TRUTH = samples.table((6, 3 * SIDE)).T.copy()
OUTAGES = (np.random.default_rng(0).random((3 * SIDE // 40, 6)) < 0.06).repeat(40, 0)
OUTAGES[SIDE - 20 : SIDE + 20, 0] = OUTAGES[2 * SIDE - 10 : 2 * SIDE + 30, 3] = True  # at seams
DATA = np.where(OUTAGES, np.nan, samples.dropped(TRUTH, 0.2))
OPTIONS = {"unordered_axes": 1, "quality": "fast"}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid._LEAST_MARGINS", 1)
    monkeypatch.setattr("fastktd.methods.lowrank.method._LARGEST_UNCUT", 0)
    monkeypatch.setattr("fastktd.methods.lowrank.method._LONE_MARGIN", MARGIN)


def assert_as_in_memory(result):
    whole = fastktd.complete(DATA, **OPTIONS)
    assert not np.array_equal(result, whole), "it was not cut"
    for part, slack in ((~OUTAGES, 1.03), (OUTAGES, 1.1)):
        mine, theirs = (samples.rmse(each[part], TRUTH[part]) for each in (result, whole))
        assert mine < slack * theirs
    for seam, series in ((SIDE, 0), (2 * SIDE, 3)):
        steps = np.abs(np.diff((result - TRUTH)[seam - 9 : seam + 9, series]))
        assert steps[8] < 1.2 * np.delete(steps, 8).max()


def test_a_dask_table_is_filled_in_chunks():
    assert_as_in_memory(fastktd.complete(da.from_array(DATA, (SIDE, 2)), **OPTIONS).compute())


def test_both_blocks_take_the_same_rows_at_a_seam():
    result = fastktd.complete(da.from_array(DATA, (SIDE, 6)), **OPTIONS).compute()
    strip = fastktd.complete(DATA[SIDE - MARGIN : SIDE + MARGIN], **OPTIONS)
    np.testing.assert_allclose(
        result[SIDE - 3 : SIDE + 3, 0], strip[MARGIN - 3 : MARGIN + 3, 0], atol=1e-3
    )


def test_a_stored_table_is_filled_in_chunks(run, monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid.BLOCK_ENTRIES", SIDE * 6)
    zarr.create_array("in.zarr", data=DATA, chunks=(SIDE, 6))
    assert "lowrank" in run("complete in.zarr --unordered-axes 1 -o out.zarr")
    assert_as_in_memory(zarr.open_array("out.zarr")[...])
