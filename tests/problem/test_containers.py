import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastktd

VALUES = 2 + np.sin(sum(np.indices((20, 6, 24))) / 6)
GAPS = np.random.default_rng(0).random((20, 24)) < 0.3


@pytest.fixture
def cube():
    coords = {"y": np.arange(20) * 0.5, "band": list("abcdef"), "when": 3}
    return xr.DataArray(VALUES, coords, ("y", "band", "x"), "radiance", {"units": "W"})


@pytest.fixture
def frame():
    table = pd.DataFrame(10 * VALUES[:, 0, :4], pd.date_range("2020", periods=20), list("wxyz"))
    table.attrs["site"] = "roof"
    return table


@pytest.mark.parametrize("verb", [fastktd.complete, fastktd.denoise, fastktd.enhance])
def test_a_data_array_keeps_its_labels_and_takes_axis_names(cube, verb):
    result = verb(cube, missing=xr.DataArray(GAPS.T, dims=("x", "y")), channel_axis="band")
    xr.testing.assert_identical(result, cube.copy(data=verb(VALUES, missing=GAPS, channel_axis=1)))


def test_unordered_axes_by_name(cube):
    result = fastktd.complete(cube, missing=GAPS[:, None], unordered_axes="band")
    expected = fastktd.complete(VALUES, missing=GAPS[:, None], unordered_axes=1)
    np.testing.assert_array_equal(result, expected)


def test_a_chunked_data_array_stays_lazy(cube):
    holed = cube.where(~GAPS[:, None])
    result = fastktd.complete(holed.chunk(band=2), channel_axis="band")
    assert result.chunksizes["band"] == (2, 2, 2)
    xr.testing.assert_identical(result.compute(), fastktd.complete(holed, channel_axis="band"))


def test_labels_that_do_not_fit_are_refused(cube, frame):
    with pytest.raises(ValueError, match="channel_axis names 'colour'"):
        fastktd.denoise(cube, channel_axis="colour")
    with pytest.raises(ValueError, match="different 'y' coordinates"):
        fastktd.complete(cube, missing=(cube > 2.5)[::-1])
    with pytest.raises(ValueError, match="missing has dimensions"):
        fastktd.complete(cube, missing=xr.DataArray(GAPS))
    with pytest.raises(ValueError, match="different labels"):
        fastktd.complete(frame, missing=frame[list("zyxw")] > 25)
    with pytest.raises(TypeError, match="must hold numbers"):
        fastktd.complete(frame.astype(str))


def test_a_data_frame_keeps_its_labels_and_its_columns_are_unordered(frame):
    holed = frame.mask(GAPS[:, :4])
    result = fastktd.complete(holed)
    expected = fastktd.complete(holed.to_numpy(), unordered_axes=1)
    pd.testing.assert_frame_equal(result, pd.DataFrame(expected, frame.index, frame.columns))
    assert result.attrs == {"site": "roof"}
    pd.testing.assert_frame_equal(fastktd.complete(frame, missing=holed.isna()), result)


def test_each_column_keeps_its_dtype_and_its_exact_values(frame):
    mixed = frame.round().astype({"w": "Int64", "x": "float32", "y": "int64"})
    mixed["y"] += 2**60 + 1
    holed = mixed.copy()
    holed.iloc[7, [0, 1, 3]] = np.nan
    result = fastktd.complete(holed)
    pd.testing.assert_frame_equal(
        result.drop(frame.index[7]), mixed.drop(frame.index[7]), check_exact=True
    )
    assert not result.isna().any(axis=None)
    assert holed.isna().to_numpy().sum() == 3
    assert set(fastktd.complete(holed, dtype="f4").dtypes) == {np.dtype("f4")}


@pytest.mark.parametrize("dtype", ["float64", "Float32"])
def test_a_series(frame, dtype):
    series = frame["x"].astype(dtype)
    result = fastktd.complete(series.mask(np.arange(20) == 9))
    pd.testing.assert_series_equal(result, series, atol=0.5)


def test_a_data_array_that_is_not_decoded_names_its_own_gaps(cube):
    holed = cube.where(~GAPS[:, None], -9999)
    result = fastktd.complete(holed.assign_attrs(_FillValue=-9999.0))
    np.testing.assert_array_equal(result, fastktd.complete(holed, nodata=-9999))


@pytest.mark.parametrize("labelled", [xr.DataArray, pd.DataFrame])
def test_a_labelled_mask_fits_a_dask_array(labelled):
    result = fastktd.complete(da.from_array(VALUES[:, 0]), missing=labelled(GAPS))
    np.testing.assert_array_equal(result, fastktd.complete(VALUES[:, 0], missing=GAPS))


def test_a_list_of_masked_frames_keeps_its_masks():
    frames = list(np.ma.MaskedArray(np.where(GAPS, 1e20, VALUES[:, 0]), GAPS))
    np.testing.assert_array_equal(
        fastktd.complete(frames), fastktd.complete(VALUES[:, 0], missing=GAPS)
    )


def test_a_sparse_frame_is_told_how_to_become_dense(frame):
    with pytest.raises(TypeError, match=r"column 'w' needs \.sparse\.to_dense"):
        fastktd.denoise(frame.astype(pd.SparseDtype(float)))


@pytest.mark.parametrize("settings", [fastktd.KTD(), fastktd.LRD()])
def test_a_fit_reads_a_container_as_complete_does(settings, frame, cube):
    cube = cube.where(~GAPS[:, None], -9999).assign_attrs(_FillValue=-9999)
    cases = [(frame, GAPS[:, :4], {"missing": GAPS[:, :4]})]
    cases += [(cube, cube.data < 0, {"channel_axis": "band"})]
    for data, gaps, marks in cases:
        filled = np.asarray(fastktd.complete(data, method=settings, **marks))
        model = settings.fit(data, **marks)
        free = gaps & (filled != filled[~gaps].min())  # `complete` keeps to the data's floor
        np.testing.assert_allclose(model.reconstruct()[free], filled[free], rtol=1e-4)
