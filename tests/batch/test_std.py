"""`complete --std`: floats in real units, beside an output that is the same as without it."""

from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
import xarray as xr
from astropy.io import fits
from PIL import Image

import fastktd
from tests.batch.making import noisy, save_png, scattered, smooth

GAPS = scattered(24, 28)
STORED = np.where(GAPS, -1, noisy(smooth(24, 28)).astype(np.int16))
SCALE = 0.25


@pytest.fixture(scope="module")
def expected():
    return SCALE * fastktd.complete(STORED, nodata=-1, return_std=True, quality="fast")[1]


def _packed():
    attrs = {"scale_factor": SCALE, "add_offset": 270.0, "_FillValue": np.int16(-1), "units": "K"}
    coords = {"y": np.arange(24.0), "x": np.arange(28.0)}
    return xr.Dataset({"t": (("y", "x"), STORED, attrs)}, coords)


def test_a_picture_gets_a_tiff_and_a_fourth_panel(run):
    picture = noisy(smooth(24, 28, 3))
    save_png("in.png", picture)
    save_png("mask.png", GAPS.astype(np.uint8))
    run("complete in.png --missing mask.png -o out.png --preview")
    plain, width = Path("out.png").read_bytes(), Image.open("out.png.preview.png").width
    assert "filled" in run("complete in.png --missing mask.png -o out.png --preview --std")
    assert "skipped" in run("complete in.png --missing mask.png -o out.png --preview --std")
    assert Path("out.png").read_bytes() == plain
    assert Image.open("out.png.preview.png").width > 1.3 * width
    _, std = fastktd.complete(picture, missing=GAPS, return_std=True, quality="fast")
    np.testing.assert_array_equal(tifffile.imread("out.std.tif"), std)


def test_a_packed_map_keeps_its_place_and_loses_its_packing(run, expected):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    with rasterio.open(
        "in.tif", "w", "GTiff", 28, 24, 1, dtype="int16", nodata=-1, **place
    ) as file:
        file.write(STORED, 1)
        file.scales, file.offsets = [SCALE], [270]
    run("complete in.tif -o out.tif --std")
    with rasterio.open("out.std.tif") as file:
        assert (file.crs, file.transform) == tuple(place.values())
        assert (file.scales, file.offsets, np.isnan(file.nodata)) == ((1,), (0,), True)
        np.testing.assert_allclose(file.read(1), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF4", "blocks"])
def test_netcdf(run, expected, kind, monkeypatch):
    _packed().to_netcdf("in.nc", format="NETCDF4" if kind == "blocks" else kind)
    if kind == "blocks":
        monkeypatch.setattr("fastktd.batch.archives._if_too_large", lambda f, n: f.lazy_content(n))
    run("complete in.nc -o out.nc --std")
    std = xr.load_dataset("out.std.nc").t
    assert (std.attrs, std.x.values.tolist()) == ({"units": "K"}, list(range(28)))
    np.testing.assert_allclose(std, expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_store(run, expected, version):
    xr.decode_cf(_packed()).to_zarr("in.zarr", zarr_format=version)
    run("complete in.zarr -o out.zarr --std")
    assert "skipped" in run("complete in.zarr -o out.zarr --std")
    np.testing.assert_allclose(xr.open_zarr("out.std.zarr").t, expected, rtol=1e-6)
    assert xr.open_zarr("out.zarr").t.min() > 270


def test_fits_and_nifti(run, expected):
    image = fits.PrimaryHDU(STORED)
    image.header.update(BSCALE=SCALE, BZERO=270, BLANK=-1)
    Path("in").mkdir()
    image.writeto("in/a.fits")
    volume = nibabel.Nifti1Image(STORED, np.eye(4))
    volume.header.set_slope_inter(SCALE, 270)
    volume.to_filename("in/b.nii.gz")
    run("complete in -o out/ --std --nodata 269.75")
    for std in (fits.getdata("out/a.std.fits"), nibabel.load("out/b.std.nii.gz").get_fdata()):
        np.testing.assert_allclose(std, expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_table_of_whole_numbers_gets_fractions(run, kind):
    counts = pd.DataFrame(np.where(GAPS, np.nan, STORED // 20).T[:, :3], columns=[*"abc"])
    table = counts.astype("Int64").assign(note="x")
    getattr(table, f"to_{kind}")(f"in.{kind}", index=False)
    run(f"complete in.{kind} -o out.{kind} --std")
    std = getattr(pd, f"read_{kind}")(f"out.std.{kind}")
    assert std.pop("note").tolist() == ["x"] * 28
    _, expected = fastktd.complete(counts, return_std=True, quality="fast")
    np.testing.assert_allclose(std, expected, rtol=5e-3)


def test_each_file_of_a_stack_gets_its_own(run):
    stack = np.where(scattered(5, 24, 28), np.nan, noisy(smooth(5, 24, 28)))
    Path("in").mkdir()
    for number, frame in enumerate(stack):
        np.save(f"in/{number}.npy", frame)
    run("complete in --stack -o out/ --std")
    _, std = fastktd.complete(stack, return_std=True, quality="fast")
    np.testing.assert_array_equal([np.load(f"out/{n}.std.npy") for n in range(5)], std)


def test_it_overwrites_no_other_file(run):
    for name in ("a.npy", "a.std.npy"):
        np.save(name, [1.0, np.nan, 2.0])
    assert "would both write" in run("complete a.npy a.std.npy -o out/ --std", status=2)
    assert "overwrite an input" in run("complete a.std.npy -o a.npy --std --overwrite", status=2)
