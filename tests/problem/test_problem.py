import numpy as np
import pytest

from fastktd.problem.axes import Layout, slabs
from fastktd.problem.problem import prepare

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("shape", "unordered", "expected"),
    [
        ((9, 3), (), None),
        ((9, 9, 3), (), 2),
        ((3, 9, 9), (), 0),
        ((4, 9, 4), (), 2),
        ((5, 9, 5), (), None),
        ((3, 9, 3), -1, 0),
    ],
)
def test_the_automatic_channel_axis(shape, unordered, expected):
    assert Layout.of(shape, "auto", unordered).channel_axis == expected


@pytest.mark.parametrize("shape", [(1, 200_000), (3, 300, 301), (40, 3, 70, 90), (70_000, 2)])
def test_slabs_cover_each_entry_once(shape):
    visits = np.zeros(shape, int)
    for slab in slabs(shape):
        visits[slab] += 1
    assert (visits == 1).all()


@pytest.mark.parametrize("share", [0.002, 0.5])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "f8", "c8"])
@pytest.mark.parametrize(
    ("shape", "channel_axis"), [((300, 301), None), ((260, 270, 3), 2), ((120, 7, 130), 1)]
)
def test_there_and_back(shape, channel_axis, dtype, share):
    data = (RNG.random(shape) * (100 + 50j if dtype == "c8" else 100) + 3).astype(dtype)
    gaps = RNG.random(shape) < share
    problem = prepare(data, missing=gaps, channel_axis=channel_axis)
    planes = np.stack(problem.layout.planes(data)).astype(float)
    offset = problem.scaling.offset.reshape(problem.zero.shape)
    scaled = (planes - offset) / problem.scaling.scale
    np.testing.assert_allclose(problem.values, scaled * problem.observed, atol=1e-5)
    assert all(a.flags.c_contiguous for a in (problem.values, problem.observed, problem.gaps))

    result = problem.filled(np.float32(scaled + 7 / problem.scaling.scale))
    assert result.dtype == data.dtype
    assert result[~gaps].tobytes() == data[~gaps].tobytes()
    np.testing.assert_allclose(result[gaps], data[gaps] + (7 + 7j if dtype == "c8" else 7), 1e-5)


@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 3), (5, 6, 7), (5, 1, 1, 1)])
def test_a_mask_may_omit_channels_and_leading_axes(shape):
    mask = np.arange(np.prod(shape)).reshape(shape) % 3 == 1
    problem = prepare(np.ones((5, 6, 7, 3)), missing=mask)
    full = mask if shape[-1] in (1, 3) else mask[..., None]
    assert (problem.layout.outward(problem.gaps) == full).all()


def test_the_scale_survives_a_wild_entry_and_a_sample_of_zeros():
    data = RNG.normal(size=(300, 300))
    data[0, 0] = 1e30
    assert prepare(data).scaling.scale == pytest.approx(1.64, rel=0.1)
    data[...], data[0, 1] = 0, 1e-20
    assert prepare(data).values.max() == 1


def test_one_negative_entry_allows_negative_fills():
    data = np.ones((300, 300))
    assert prepare(data).scaling.nonnegative
    data[0, 1] = -1
    assert not prepare(data).scaling.nonnegative
    assert prepare(data, nodata=-1).scaling.nonnegative


@pytest.mark.parametrize("dtype", ["u1", "i1", "i8", "u8", "f2", "f4"])
def test_results_are_clipped_and_never_wrap(dtype):
    problem = prepare(np.array([1, 2, 3], dtype))
    low, _, high = problem.merged(np.float32([[-3e38, 0, 3e38]]), problem.observed)
    limits = np.finfo(dtype) if dtype[0] == "f" else np.iinfo(dtype)
    assert (low, high) == pytest.approx((limits.min, limits.max), rel=0.2 * (dtype == "f4") + 1e-9)


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 0), ("u1", 255), ("i2", 7), ("f4", 7.0)])
def test_a_valid_entry_never_becomes_nodata(dtype, nodata):
    problem = prepare(np.array([8, nodata, 10], dtype), nodata=nodata)
    estimate = np.full((1, 3), (nodata - problem.scaling.offset) / problem.scaling.scale, "f4")
    assert 0 < abs(float(problem.filled(estimate)[1]) - nodata) <= 1


def test_another_dtype_keeps_gaps_and_data_apart():
    problem = prepare([0.2, np.nan, 0.0, 5.0], nodata=0)
    assert problem.merged(problem.values, problem.observed, "u1").tolist() == [1, 0, 0, 5]
    assert problem.filled(problem.values, "u1")[0] == 1
    for problem in (prepare([1, np.nan]), prepare([1, -9999], nodata=-9999)):
        with pytest.raises(ValueError, match="dtype=uint8 cannot mark the gaps"):
            problem.merged(problem.values, problem.observed, "u1")


def test_nodata_that_the_dtype_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="nodata=-1 cannot occur"):
        prepare(np.ones(3, "u1"), nodata=-1)


@pytest.mark.parametrize("shape", [(90_000,), (304, 304), (48, 48, 48)])
@pytest.mark.parametrize("level", [0.4, 60000.25, 128])
def test_rounding_can_keep_local_means(shape, level):
    problem = prepare(np.full(shape, int(level), np.uint16))
    estimate = problem.values + np.float32((level % 1 - 1e-6) / problem.scaling.scale)
    result = problem.merged(estimate, problem.observed, keep_means=True)
    assert np.abs(result - level).max() < 1
    side = {1: 60, 2: 8, 3: 4}[len(shape)]
    windows = result.reshape([n for length in shape for n in (length // side, side)])
    assert np.abs(windows.mean(tuple(range(1, windows.ndim, 2))) - level).max() < 0.1
