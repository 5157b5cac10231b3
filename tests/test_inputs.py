"""Inputs of the kinds that break other tools.

The default method must get each right at every quality. A named method need only be safe.
"""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import fastktd

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def waves(*shape):
    """Smooth, between 1 and 3."""
    phases = (i / (7 + 2 * axis) for axis, i in enumerate(np.indices(shape)))
    return 2 + np.sin(sum(phases))


def lost(shape, share=0.3):
    return np.random.default_rng(0).random(shape) < share


def box(shape, region):
    mask = np.zeros(shape, bool)
    mask[region] = True
    return mask


def rmse(a, b):
    return np.sqrt(np.mean(np.abs(np.subtract(a, b, dtype=complex)) ** 2))


def noisy(truth, sigma):
    return truth + np.random.default_rng(1).normal(0, sigma, truth.shape)


class Fill:
    """`complete`, checked for safety. `accurate` says whether more may be asked of it."""

    def __init__(self, choice):
        self.accurate = choice in ("fast", "balanced", "best")
        self.options = {"quality" if self.accurate else "method": choice}

    def __call__(self, data, missing=None, **options):
        before = np.array(data)
        result = fastktd.complete(data, missing=missing, **self.options, **options)
        assert (result.shape, result.dtype) == (before.shape, before.dtype)
        assert np.array(data).tobytes() == before.tobytes()
        kept = np.isfinite(before) & (before != options.get("nodata", np.nan))
        if missing is not None:
            kept &= ~missing
        assert result[kept].tobytes() == before[kept].tobytes()
        assert np.isfinite(result).all()
        return result


@pytest.fixture(params=["fast", "balanced", "best", "lowrank", "ktd", "lrd"])
def fill(request):
    return Fill(request.param)


class Clean(Fill):
    def __call__(self, data, sigma=None, **options):
        before = data.copy()
        result = fastktd.denoise(data, sigma, **self.options, **options)
        assert (result.shape, result.dtype) == (data.shape, data.dtype)
        assert data.tobytes() == before.tobytes()
        assert (np.isfinite(result) == np.isfinite(data)).all()
        return result


@pytest.fixture(params=["fast", "balanced", "best", "lowrank", "lrd"])
def clean(request):
    return Clean(request.param)


@pytest.mark.parametrize("value", [128, 0, 1])
def test_a_constant_stays_constant(fill, value):
    result = fill(np.full((5, 5), value, np.float32), box((5, 5), np.s_[1:4, 1:4]))
    if fill.accurate:
        np.testing.assert_allclose(result, value, atol=1e-4)


@pytest.mark.parametrize("side", [np.s_[:16], np.s_[-16:], np.s_[:, :16], np.s_[:, -16:]])
def test_a_missing_edge_of_a_constant(fill, side):
    result = fill(np.full((64, 64), 128, np.uint8), box((64, 64), side))
    if fill.accurate:
        assert (result == 128).all()


def test_nothing_wraps_in_from_the_far_side(fill):
    ramp = np.tile(np.linspace(0, 1, 64), (48, 1))
    result = fill(ramp, box(ramp.shape, np.s_[:, :6]))
    if fill.accurate:
        assert result[:, :6].max() < 0.2


@pytest.mark.parametrize(
    ("size", "hole"),
    [(96, np.s_[:48, :48]), (512, np.s_[100:400, 100:400])],
    ids=["corner", "wide"],
)
def test_a_wide_hole_is_filled_in_range_and_in_bounded_memory(fill, size, hole):
    truth = waves(size, size).astype(np.float32)
    fill(truth[:40, :40], box((40, 40), np.s_[:20, :20]))  # compiling is slow when it is traced
    tracemalloc.start()
    try:
        result = fill(truth, box(truth.shape, hole))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * truth.nbytes + 200e6
    if fill.accurate:
        assert 0.8 < result.min() < result.max() < 3.2


def test_sixteen_bits_keep_their_precision(fill):
    ramp = np.tile(np.arange(1000, 1101, dtype=np.uint16), (40, 1))
    result = fill(ramp, lost(ramp.shape, 0.1))
    if fill.accurate:
        assert np.abs(result.astype(int) - ramp).max() <= 1


def test_what_lies_under_the_mask_is_irrelevant(fill):
    truth, gaps = waves(32, 32), lost((32, 32))
    first, *others = (fill(np.where(gaps, x, truth), gaps) for x in (0, np.nan, np.inf, 1e30))
    for other in others:
        np.testing.assert_array_equal(other, first)


def holes_on_every_face():
    gaps = lost((7, 9, 11), 0.2)
    gaps[::6, 3:6, 4:7] = gaps[2:5, ::8, 4:7] = gaps[2:5, 3:6, ::10] = True
    return np.where(gaps, np.nan, waves(7, 9, 11))


def test_memory_layout_is_irrelevant(fill):
    data = holes_on_every_face()
    expected = fill(data)
    strided = data.repeat(2, 1)[::-1, ::2][::-1]
    read_only = np.broadcast_to(data, data.shape)
    for variant in (np.asfortranarray(data), strided, data.astype(">f8"), read_only):
        np.testing.assert_array_equal(fill(variant), expected)


def test_no_index_is_out_of_bounds(tmp_path):
    np.save(tmp_path / "data.npy", data := holes_on_every_face())
    script = (
        "import sys, fastktd, numpy as np; data = np.load(sys.argv[1]); np.save(sys.argv[1], "
        "[fastktd.complete(data, quality=q) for q in ('fast', 'balanced', 'best')])"
    )
    command = [sys.executable, "-c", script, tmp_path / "data.npy"]
    subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True)
    expected = [fastktd.complete(data, quality=q) for q in ("fast", "balanced", "best")]
    np.testing.assert_allclose(np.load(tmp_path / "data.npy"), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "gone", "channel_axis"),
    [((40, 40), np.s_[:, 20], None), ((24, 24, 12), np.s_[..., 5], -1), ((12, 24, 24), 5, None)],
    ids=["column", "band", "frame"],
)
def test_a_missing_slice_is_filled_from_its_neighbours(fill, shape, gone, channel_axis):
    truth = waves(*shape)
    result = fill(truth, box(shape, gone), channel_axis=channel_axis)
    assert result[gone].mean() > 1
    if fill.accurate:
        assert rmse(result[gone], truth[gone]) < 0.05


def test_a_missing_colour_is_named(fill):
    with pytest.warns(UserWarning, match="channel 1 along axis 2") as caught:
        result = fill(waves(24, 24, 3), box((24, 24, 3), np.s_[..., 1]))
    assert caught[0].filename == __file__
    if fill.accurate:
        assert 1 < result[..., 1].mean() < 3


@pytest.mark.parametrize(
    "shape", [(1, 17), (2, 2), (12, 12, 1), (31, 37), (2,), (200,), (5, 5, 6, 5, 6)], ids=str
)
def test_odd_shapes(fill, shape):
    gaps = lost(shape, 0.3 if max(shape) > 2 else 0)
    gaps.flat[:2] = False, True
    result = fill(truth := waves(*shape), gaps)
    if fill.accurate:
        assert rmse(result, truth) < 0.15


@pytest.mark.parametrize(
    "method",
    [lambda: fastktd.KTD(patterns=[(16, 16)]), lambda: fastktd.LRD(rank=40)],
    ids=["pattern", "rank"],
)
def test_a_model_larger_than_an_axis(method):
    Fill(method())(waves(6, 9), lost((6, 9)))


def test_no_gaps_gives_a_copy(fill):
    data = waves(8, 8)
    assert not np.shares_memory(fill(data), data)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"missing": np.ones((8, 8), bool)}, "no observed entry"),
        ({"missing": np.ones((8, 7), bool)}, r"missing has shape \(8, 7\)"),
        ({"observed": np.full((8, 8), np.nan)}, "observed contains NaN"),
        ({"missing": lost((8, 8)), "observed": lost((8, 8))}, "not both"),
    ],
)
def test_bad_marks_are_explained(fill, options, cause):
    with pytest.raises(ValueError, match=cause):
        fastktd.complete(waves(8, 8), **fill.options, **options)


def test_ignored_entries_are_unchanged_and_without_influence(fill):
    truth = waves(48, 48)
    outside = np.hypot(*(np.indices(truth.shape) - 24)) > 20
    hole = box(truth.shape, np.s_[22:27, 7:12])
    first, second = (fill(np.where(outside, x, truth), hole, ignore=outside) for x in (-9999, 5))
    np.testing.assert_array_equal(first[hole], second[hole])
    if fill.accurate:
        assert rmse(first[hole], truth[hole]) < 0.1


def test_zeros_are_data_unless_they_are_nodata(fill):
    counts = np.random.default_rng(2).poisson(np.maximum(8 * (waves(40, 40) - 2), 0.05))
    counts = np.where(lost(counts.shape), np.nan, counts)
    assert fill(counts).min() == 0
    assert fill(counts, nodata=0).min() > 0


def test_series_are_filled_on_their_own_scales(fill):
    scales = np.geomspace(1e-3, 1e6, 5)[:, None]
    truth, gaps = waves(5, 300), np.zeros((5, 300), bool)
    for row in range(5):
        gaps[row, 30 + 50 * row : 45 + 50 * row] = True
    result = fill(truth * scales, gaps, unordered_axes=(0,))
    if fill.accurate:
        assert np.abs(result / scales - truth).max() < 0.3


def test_one_wild_entry_does_no_harm_far_away(fill):
    truth, gaps = waves(128, 128), lost((128, 128))
    data = truth.copy()
    data[5, 5], gaps[5, 5] = 1e9, False
    result = fill(data, gaps)
    if fill.accurate:
        assert np.abs(result - truth)[80:, 80:].max() < 0.1


def test_infinities_are_gaps(fill):
    truth, gaps = waves(24, 24), lost((24, 24))
    marks = np.where(np.arange(24) % 2, np.inf, -np.inf)
    np.testing.assert_array_equal(fill(np.where(gaps, marks, truth)), fill(truth, gaps))


@pytest.mark.parametrize(
    ("truth", "tolerance"),
    [
        (waves(32, 32) > 2, 0.15),
        (waves(32, 32).astype(np.float16), 0.05),
        ((1000 * waves(32, 32)).astype(np.int64) + 2**55 + 1, 50),
        (np.exp(1j * waves(32, 32)), 0.05),
        (waves(32, 32).tolist(), 0.05),
    ],
    ids=["bool", "float16", "int64", "complex", "list"],
)
def test_every_kind_of_number(fill, truth, tolerance):
    result = fill(truth, lost((32, 32)))
    if fill.accurate:
        assert rmse(result, truth) < tolerance


@pytest.mark.parametrize("data", [["a", "b"], [1, None], np.array([1, 2], "M8[s]")], ids=str)
def test_what_is_not_a_number_is_refused(fill, data):
    with pytest.raises(TypeError, match="data must hold numbers"):
        fastktd.complete(data, **fill.options)


def test_a_signed_integer_signal_keeps_its_units(clean):
    truth = 250 * np.sin(np.arange(2000) / 40)
    result = clean(noisy(truth, 20).astype(np.int32))
    if clean.accurate:
        assert rmse(result, truth) < 10


def test_a_black_frame_is_unchanged(clean):
    for dtype in (np.uint8, np.float32):
        assert not clean(np.zeros((40, 40, 3), dtype)).any()


def test_a_picture_without_noise_is_nearly_unchanged(clean):
    picture = (60 * waves(64, 64) + 50 * box((64, 64), np.s_[20:40, 10:30])).astype(np.uint8)
    result = clean(picture)
    if clean.accurate:
        assert rmse(result, picture) < 0.7


def test_one_nan_spreads_nowhere(clean):
    truth = waves(48, 48)
    data = noisy(truth, 0.1)
    data[20, 20] = np.nan
    result = clean(data)
    if clean.accurate:
        assert np.nanmax(np.abs(result - truth)[17:24, 17:24]) < 0.15


def test_a_large_offset_costs_nothing(clean):
    truth = 40 * (waves(64, 64) - 2)
    low, high = (
        rmse(clean(noisy(truth + level, 20).clip(0).round().astype(np.uint16)), truth + level)
        for level in (100, 60000)
    )
    if clean.accurate:
        assert high < min(1.05 * low, 10)


def test_photon_counts_keep_their_spots_and_their_background(clean):
    truth, spots = np.full((128, 128), 0.4), box((128, 128), np.s_[16::32, 16::32])
    for shift in np.ndindex(3, 3):
        truth[np.roll(spots, np.subtract(shift, 1), (0, 1))] = 60
    counts = np.random.default_rng(3).poisson(truth).astype(np.uint16)
    result = clean(counts)
    assert result.max() < 200
    if clean.accurate:
        assert result[spots].min() > 35
        assert result[truth < 1].mean() == pytest.approx(0.4, abs=0.04)
        assert result[truth < 1].std() < 0.9 * counts[truth < 1].std()


def test_each_volume_of_a_series_keeps_its_mean(clean):
    means = np.array([-30, 5, -2, 40, 0, 12])
    result = clean(noisy(np.zeros((16, 16, 16, 6)) + means, 1))
    if clean.accurate:
        np.testing.assert_allclose(result.mean((0, 1, 2)), means, atol=0.1)
        assert rmse(result, means) < 0.5


@pytest.mark.parametrize("quality", ["fast", "balanced", "best"])
def test_seams_between_blocks_are_no_worse_than_the_rest(quality, monkeypatch):
    import dask.array as da

    monkeypatch.setattr("fastktd.blocks.grid._LEAST_MARGINS", 1)  # or they would be merged
    truth = waves(100, 130)
    result = fastktd.denoise(da.from_array(noisy(truth, 0.2), 32), quality=quality).compute()
    rows, columns = (np.isin(np.arange(n) % 32, (31, 0)) for n in truth.shape)
    seams = (rows[:, None] | columns)[1:, 1:]
    errors = (result - truth)[1:, 1:]
    assert rmse(errors[seams], 0) < 1.1 * rmse(errors[~seams], 0) < 0.1


def test_booleans_can_be_filled_as_floats():
    data, missing = np.eye(9, dtype=bool), np.eye(9, dtype=bool)[::-1]
    result = fastktd.complete(data, missing=missing, dtype="f4")
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result[~missing], data[~missing])


def test_a_one_bit_picture_keeps_its_shapes_and_loses_its_specks():
    drawing = waves(96, 96) > 2
    np.testing.assert_array_equal(fastktd.denoise(drawing), drawing)
    specks = lost(drawing.shape, 0.1)
    assert np.mean(fastktd.denoise(drawing ^ specks, 0.3) != drawing) < specks.mean() / 2


@pytest.mark.parametrize("level", [1e9, -1e9])
def test_a_table_far_from_zero_keeps_its_variation(level):
    truth = level + waves(12, 200)
    filled = fastktd.complete(truth, missing=lost(truth.shape), unordered_axes=0)
    assert rmse(filled, truth) < 0.02
    assert rmse(fastktd.denoise(noisy(truth, 0.2), unordered_axes=0), truth) < 0.1
