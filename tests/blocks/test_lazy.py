import threading
import weakref

import dask
import dask.array as da
import numpy as np
import pytest
import skimage.data

import fastktd
from asv_benchmarks import samples

TRUTH = np.float32(skimage.data.camera()[100:400, 100:440] / 255)  # Lav Varshney, CC0
NOISY = samples.noisy(TRUTH, 0.08)
HOLED = samples.dropped(TRUTH, 0.6)


@pytest.fixture(autouse=True)
def _keep_small_chunks(monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid._LEAST_MARGINS", 1)


@pytest.fixture
def _small_sample(monkeypatch):
    monkeypatch.setattr("fastktd.blocks.source._SAMPLE_ENTRIES", 128 * 128)


def decibels_lost(result, in_memory, truth):
    return 20 * np.log10(samples.rmse(result, truth) / samples.rmse(in_memory, truth))


@pytest.mark.parametrize(
    ("verb", "data", "options"),
    [
        (fastktd.denoise, NOISY, {}),
        (fastktd.denoise, NOISY, {"method": "lrd"}),
        (fastktd.complete, HOLED, {}),
        (fastktd.complete, HOLED, {"method": "ktd"}),
        (fastktd.complete, HOLED + NOISY - TRUTH, {"sigma": 0.08}),
        (fastktd.enhance, NOISY, {}),
    ],
    ids=["denoise", "lrd", "complete", "ktd", "both", "enhance"],
)
def test_blocks_match_the_result_in_memory(verb, data, options):
    lazy = da.from_array(data, (150, 120))
    result = verb(lazy, **options)
    assert (result.chunks, result.dtype) == (lazy.chunks, lazy.dtype)
    assert decibels_lost(result.compute(), verb(data, **options), TRUTH) < 0.05


def test_colour_blocks_match_the_result_in_memory():
    truth = skimage.data.astronaut()[:384, :384] / 255  # NASA, public domain
    noisy = samples.noisy(truth, 0.1)
    result = fastktd.denoise(da.from_array(noisy, 128)).compute()
    assert decibels_lost(result, fastktd.denoise(noisy), truth) < 0.05


def test_one_chunk_gives_the_result_in_memory_with_any_method():
    data = HOLED[:40, :60]
    result = fastktd.complete(da.from_array(data), method="lowrank")
    np.testing.assert_array_equal(result.compute(), fastktd.complete(data, method="lowrank"))


class WholeArray(fastktd.LowRank):
    def overlap(self, shape):
        return None


def test_what_cannot_be_done_is_refused_at_once():
    lazy = da.from_array(HOLED, 100)
    with pytest.raises(ValueError, match="cannot work in blocks"):
        fastktd.complete(lazy, method=WholeArray())
    with pytest.raises(ValueError, match="unknown size"):
        fastktd.complete(
            lazy.map_blocks(np.ravel, chunks=((np.nan,) * 3, (np.nan,) * 4), meta=HOLED[:0, :0])
        )
    with pytest.raises(ValueError, match="progress="):
        fastktd.complete(lazy, progress=True)
    with pytest.raises(ValueError, match="missing has shape"):
        fastktd.complete(lazy, missing=da.ones((3, 3)))


@pytest.mark.usefixtures("_small_sample")
def test_only_a_sample_is_read_before_computing():
    read = []

    def chunk(block_id):
        read.append(block_id)
        return HOLED[:200, :200]

    huge = da.map_blocks(chunk, chunks=((200,) * 40,) * 2, meta=HOLED[:0, :0])
    fastktd.complete(huge)
    assert 0 < len(read) <= 16


class CountedChunks:
    """Makes chunks, and counts how many of them are alive each time."""

    def __init__(self):
        self.alive, self.counts, self.lock = weakref.WeakValueDictionary(), [], threading.Lock()

    def __dask_tokenize__(self):
        return id(self)

    def __call__(self, block_id):
        with self.lock:
            self.alive[len(self.counts)] = array = HOLED[:80, :8].copy()
            self.counts.append(len(self.alive))
        return array


def test_filling_does_not_hold_the_whole_input():
    chunk = CountedChunks()
    data = da.map_blocks(chunk, chunks=((80,) * 60, (8,)), meta=HOLED[:0, :0])
    total = fastktd.complete(data, method="grouped", quality="fast").sum()
    chunk.counts.clear()
    assert np.isfinite(total.compute(scheduler="synchronous"))
    assert max(chunk.counts) < 20


@pytest.mark.usefixtures("_small_sample")
def test_the_noise_is_measured_once_for_all_blocks():
    lazy = da.from_array(NOISY, (150, 120))
    noise = fastktd.estimate_noise(lazy)
    assert noise.sigma[0] == pytest.approx(0.08, rel=0.15)
    np.testing.assert_array_equal(
        *dask.compute(fastktd.denoise(lazy), fastktd.denoise(lazy, noise))
    )


@pytest.mark.usefixtures("_small_sample")
@pytest.mark.parametrize("blank", [0, np.nan])
def test_data_that_the_sample_misses_is_found(blank):
    data = np.full((1600, 1600), blank, np.float32)
    data[:250, :250] = NOISY[:250, :250]
    noise = fastktd.estimate_noise(da.from_array(data, 400))
    assert noise.sigma[0] == pytest.approx(0.08, rel=0.2)
    with pytest.raises(ValueError, match="no observed entry"):
        fastktd.denoise(da.full((400, 400), np.nan, chunks=200))


@pytest.mark.usefixtures("_small_sample")
def test_a_gap_and_a_sign_that_the_sample_misses():
    truth = TRUTH + 1
    truth[:16, :16] = -2
    data = truth.copy()
    data[6:8, 6:8] = np.nan
    result = fastktd.complete(da.from_array(data, 150)).compute()
    np.testing.assert_allclose(result, truth, atol=0.3)
    np.testing.assert_array_equal(fastktd.complete(da.from_array(truth, 150)).compute(), truth)


@pytest.mark.usefixtures("_small_sample")
@pytest.mark.parametrize("method", ["auto", "ktd", "lrd"])
def test_a_missing_frame_that_is_a_chunk_of_its_own(method):
    truth = samples.video((60, 48, 48))
    data = truth.copy()
    data[4] = np.nan
    result = fastktd.complete(da.from_array(data, (1, 48, 48)), method=method).compute()
    # The blocks follow settings that were made on a ninth of the data.
    assert decibels_lost(result, fastktd.complete(data, method=method), truth) < 0.6


def test_a_hole_wider_than_a_block_is_filled_without_seams():
    truth = np.add.outer(np.linspace(1, 2, 500), np.linspace(0, 1, 500))
    data = truth.copy()
    data[60:440, 60:440] = np.nan
    result = fastktd.complete(da.from_array(data, 100), quality="fast").compute()
    assert samples.rmse(result, truth) < 0.15
    steps = np.abs(np.diff(result[150:350], axis=1))
    assert steps[:, 99::100].max() <= 1.05 * np.delete(steps, np.s_[99::100], 1).max()
    assert steps.max() < 0.03


def test_masks_may_be_lazy_and_may_omit_axes():
    photo = (255 * samples.photo(160)).astype(np.uint8)
    gaps, ignore = np.isnan(HOLED[:160, :160]), np.tri(160, k=-100, dtype=bool)
    lazy = da.from_array(photo, (80, 80, 1))
    options = {"ignore": ignore, "quality": "fast"}
    result = fastktd.complete(lazy, missing=da.from_array(gaps, 37), **options).compute()
    np.testing.assert_array_equal(result[~gaps | ignore], photo[~gaps | ignore])
    assert 0 < samples.rmse(result.astype(float), photo) < 25
    masked = lazy.map_blocks(
        np.ma.masked_array,
        da.from_array(gaps[..., None].repeat(3, 2), lazy.chunks),
        meta=np.ma.masked_array(photo[:0]),
    )
    again = fastktd.complete(masked, **options).compute()
    np.testing.assert_array_equal(again.data, result)
    assert (again.mask == (gaps & ignore)[..., None]).all()


def test_an_oversized_chunk_is_restored_in_parts(monkeypatch):
    monkeypatch.setattr("fastktd.blocks.grid.BLOCK_ENTRIES", 160 * 160)
    result = fastktd.complete(da.from_array(HOLED)).compute()
    assert decibels_lost(result, fastktd.complete(HOLED), TRUTH) < 0.05


def test_a_missing_channel_is_named():
    photo = samples.photo(64).copy()
    photo[..., 2] = np.nan
    with pytest.warns(UserWarning, match="channel 2"):
        assert np.isfinite(fastktd.complete(da.from_array(photo, 32)).compute()).all()
