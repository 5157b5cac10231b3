"""Georeferenced rasters through the command, written and read back by GDAL."""

import sys
from pathlib import Path
from subprocess import check_output

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp, Resampling

from tests.batch.making import ROOT, load_png, noisy, rmse, save_png, scattered, smooth

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

PLACE = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
TRUTH = smooth(3, 96, 96).round()
HOLE = np.zeros((96, 96), bool)
HOLE[32:48, 48:64] = True
LOWEST = float(np.finfo("f4").min)


def save_map(path, bands, mask=None, overviews=(), driver="GTiff", **options):
    count, height, width = bands.shape
    options = {"dtype": bands.dtype, **PLACE} | options
    with rasterio.open(path, "w", driver, width, height, count, **options) as raster:
        raster.write(bands)
        if mask is not None:
            raster.write_mask(~mask)
        if overviews:
            raster.build_overviews(overviews, Resampling.average)


def holed(dtype, value, count=1):
    return np.where(HOLE, value, TRUTH[:count]).astype(dtype)


def facts(path):
    with rasterio.open(path) as raster:
        structure = raster.tags(ns="IMAGE_STRUCTURE") | raster.tags(1, ns="IMAGE_STRUCTURE")
        structure.pop("OVERVIEW_RESAMPLING", None)  # it tells of the old overviews
        return repr(
            (raster.profile, structure, raster.overviews(1), raster.colorinterp, raster.tags())
        )


def assert_filled_at_every_level(path):
    with rasterio.open(path) as raster:
        values, factors = raster.read(), raster.overviews(1)
        assert raster.read_masks().all()
    np.testing.assert_array_equal(values[:, ~HOLE], TRUTH[: len(values), ~HOLE])
    assert rmse(values[:, HOLE], TRUTH[: len(values), HOLE]) < 25
    for level, factor in enumerate(factors):
        blocks = values.reshape(-1, 96 // factor, factor, 96 // factor, factor)
        with rasterio.open(path, overview_level=level) as overview:
            assert overview.read_masks().all()
            np.testing.assert_allclose(overview.read(), blocks.mean((2, 4)), atol=1.01)


TILES = {"tiled": True, "blockxsize": 16, "blockysize": 16}
KINDS = {
    "predictor 2 on floats": (
        holed("f4", -9999),
        {"nodata": -9999, "compress": "lzw", "predictor": 2},
    ),
    "LERC": (holed("f4", np.nan), {"nodata": np.nan, "compress": "lerc"}),
    "sparse": (holed("f4", LOWEST), {"nodata": LOWEST, "sparse_ok": True, **TILES}),
    "overviews": (holed("f4", -1), {"nodata": -1, "overviews": [8, 16]}),
    "mask": (holed("u1", 0, 3), {"mask": HOLE, "overviews": [2, 4]}),
    "planar": (holed("i2", -1, 2), {"nodata": -1, "interleave": "band", "endianness": "big"}),
    "12 bits": (holed("u2", 0), {"nodata": 0, "nbits": 12, "compress": "zstd"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_gdal_reads_the_filled_values_in_the_same_layout(run, kind):
    save_map("in.tif", KINDS[kind][0], **KINDS[kind][1])
    output = run("complete in.tif -o out.tif")
    assert "filled 2.78%" in output
    assert "left out" not in output
    assert facts("out.tif") == facts("in.tif")
    assert_filled_at_every_level("out.tif")


@pytest.mark.parametrize("is_stated", [True, False])
def test_a_cloud_optimised_geotiff_stays_one(run, is_stated):
    save_map("plain.tif", holed("u1", 0, 3), HOLE, [2, 4])
    rasterio.shutil.copy("plain.tif", "in.tif", driver="COG", blocksize=32, predictor="YES")
    stated = facts("in.tif")
    if not is_stated:
        Path("in.tif").write_bytes(Path("in.tif").read_bytes().replace(b"GDAL_STRUCT", bytes(11)))
        assert facts("in.tif") != stated
    run("complete in.tif -o out.tif")
    assert "'LAYOUT': 'COG'" in facts("out.tif")
    assert facts("out.tif") == stated
    assert_filled_at_every_level("out.tif")
    with tifffile.TiffFile("out.tif") as file:
        starts = [page.dataoffsets[0] for page in file.pages if not page.is_mask]
        assert max(page.offset for page in file.pages) < min(starts)
    assert starts == sorted(starts, reverse=True)


def test_small_overviews_of_an_odd_size_are_all_kept(run):
    save_map("in.tif", noisy(TRUTH[:, :91, :77]), overviews=[2, 4, 8, 16, 32, 64])
    run("denoise in.tif -o out.tif")
    assert facts("out.tif") == facts("in.tif")


def test_lossy_compression_becomes_deflate(run):
    save_map("in.tif", TRUTH.astype("u1"), compress="jpeg", photometric="ycbcr", **TILES)
    assert "Deflate" in run("enhance in.tif --gain 0 -o out.tif")
    with rasterio.open("in.tif") as before, rasterio.open("out.tif") as after:
        np.testing.assert_array_equal(after.read(), before.read())
        assert after.colorinterp == before.colorinterp


def test_complex_integers_stay_so(run):
    save_map("in.tif", (TRUTH[:1] + 1j * TRUTH[1:2]).astype("c8"), dtype="complex_int16")
    np.save("hole.npy", HOLE)
    run("complete in.tif --missing hole.npy -o out.tif")
    assert facts("out.tif") == facts("in.tif")
    with rasterio.open("out.tif") as raster:
        np.testing.assert_array_equal(raster.read(1).imag[~HOLE], TRUTH[1][~HOLE])


def test_denoising_leaves_what_a_mask_band_hides(run):
    save_map("in.tif", noisy(TRUTH) * ~HOLE, HOLE)
    run("denoise in.tif -o out.tif")
    with rasterio.open("out.tif") as raster:
        np.testing.assert_array_equal(raster.read_masks(1) == 0, HOLE)
        assert not raster.read()[:, HOLE].any()
        assert rmse(raster.read()[:, ~HOLE], TRUTH[:, ~HOLE]) < 5


def test_overviews_of_classes_get_no_new_codes(run):
    save_map("in.tif", (TRUTH[:1] // 50 * 50).astype("u1"))
    with rasterio.open("in.tif", "r+") as raster:
        raster.build_overviews([4], Resampling.mode)
    run("enhance in.tif --gain 0 -o out.tif")
    with rasterio.open("out.tif", overview_level=0) as overview:
        assert not (overview.read() % 50).any()


def test_metadata_is_kept_and_statistics_are_not(run):
    points = [GroundControlPoint(r, c, 10 + c, 20 - r) for r, c in [(0, 0), (0, 9), (9, 0)]]
    bands = np.concatenate([noisy(TRUTH), np.full((1, 96, 96), 200, "u1")])
    save_map("in.tif", bands, transform=None, gcps=points, photometric="rgb", alpha="yes")
    with rasterio.open("in.tif", "r+") as raster:
        raster.descriptions, raster.units = ("r", "g", "b", "a"), ("K",) * 4
        raster.update_tags(ns="sensor", name="<é>")
        raster.update_tags(1, STATISTICS_MAXIMUM=255, wavelength=650)
    run("denoise in.tif -o out.tif")
    with rasterio.open("out.tif") as raster:
        assert [(p.row, p.col, p.x) for p in raster.gcps[0]] == [
            (p.row, p.col, p.x) for p in points
        ]
        assert (raster.descriptions[1], raster.units[1]) == ("g", "K")
        assert (raster.tags(ns="sensor"), raster.tags(1)) == (
            {"name": "<é>"},
            {"wavelength": "650"},
        )
        assert raster.colorinterp[3] == ColorInterp.alpha
        assert (raster.read(4) == 200).all()


def test_a_tag_that_gdal_drops_is_reported(run):
    tags = [(42113, "s", 0, "0", True), (271, "s", 0, "A maker", True)]
    tifffile.imwrite("in.tif", holed("u1", 0)[0], extratags=tags)
    assert "tags left out: Make" in run("complete in.tif -o out.tif")


def test_a_stack_with_a_nodata_tag_keeps_every_page(run):
    statistics = '<GDALMetadata><Item name="STATISTICS_MEAN" sample="0">1</Item></GDALMetadata>'
    tags = [(42113, "s", 0, "-1", True), (42112, "s", 0, statistics, True)]
    tifffile.imwrite("in.tif", holed("i2", -1, 3), photometric="minisblack", extratags=tags)
    run("complete in.tif -o out.tif")
    assert rmse(tifffile.imread("out.tif"), TRUTH) < 5
    assert b"STATISTICS" not in Path("out.tif").read_bytes()


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_scale_and_offset_reach_other_formats(run, interleave):
    save_map("in.tif", holed("u2", 0, 3), nodata=0, interleave=interleave)
    scales, offsets = (0.5, 0.25, 2), (1, 2, 3)
    with rasterio.open("in.tif", "r+") as raster:
        raster.scales, raster.offsets = scales, offsets
    for name in ("out.tif", "out.png"):
        run(f"enhance in.tif --gain 0 -o {name}")
        with rasterio.open(name) as raster:
            assert (raster.scales, raster.offsets, raster.nodata) == (scales, offsets, 0)
            assert {"crs": raster.crs, "transform": raster.transform} == PLACE
            np.testing.assert_array_equal(raster.read(), holed("u2", 0, 3))
    assert "georeferencing left out" in run("enhance in.tif --gain 0 -o out.npy")
    real = np.moveaxis(holed("f4", np.nan, 3), 0, -1) * scales + offsets
    real = real if interleave == "pixel" else np.moveaxis(real, -1, 0)
    np.testing.assert_array_equal(np.load("out.npy"), real)


@pytest.mark.parametrize("target", ["png", "jpg", "tif"])
@pytest.mark.parametrize("source", ["png", "jpg", "tif"])
def test_a_world_file_goes_along(run, source, target):
    save_png("plain.png", noisy(TRUTH[0]))
    run(f"enhance plain.png --gain 0 -o in/a.{source}")
    Path(f"in/a.{source[0]}{source[2]}w").write_text("30\n0\n0\n-30\n500015\n3999985\n")
    Path("in/a.prj").write_text("a projection")
    run(f"denoise in/a.{source} -o out/b.{target}")
    with rasterio.open(f"out/b.{target}") as raster:
        assert raster.transform == PLACE["transform"]
    assert Path("out/b.prj").read_text() == "a projection"


@pytest.mark.parametrize(("name", "driver"), [("a.png", "PNG"), ("a.tif", "GTiff")])
def test_sidecars_are_made_again_from_the_result(run, name, driver):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False, TIFF_USE_OVR=True):
        save_map("plain.tif", holed("u1", 0, 3), HOLE, [2, 4])
    options = {"profile": "baseline"} if driver == "GTiff" else {}
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        rasterio.shutil.copy("plain.tif", name, driver=driver, **options)
    Path("plain.tif.ovr").rename(f"{name}.ovr")
    with rasterio.open(name) as raster:
        raster.stats()
    assert "STATISTICS" in Path(f"{name}.aux.xml").read_text()
    run(f"complete {name} -o out")
    assert {p.name for p in Path("out").glob("a*")} == {p.name for p in Path().glob("a*")}
    assert "STATISTICS" not in Path(f"out/{name}.aux.xml").read_text()
    assert facts(f"out/{name}") == facts(name)
    assert_filled_at_every_level(f"out/{name}")


def test_a_palette_png_keeps_its_place_as_a_geotiff(run):
    with rasterio.open("in.png", "w", "PNG", 96, 96, 1, dtype="uint8", **PLACE) as raster:
        raster.write(TRUTH[:1].astype("u1"))
        raster.write_colormap(1, {n: (n, 255 - n, 0, 255) for n in range(256)})
    run("enhance in.png --gain 0 -o out.tif")
    with rasterio.open("out.tif") as raster:
        assert {"crs": raster.crs, "transform": raster.transform} == PLACE
        np.testing.assert_array_equal(np.moveaxis(raster.read(), 0, -1), load_png("in.png"))


@pytest.mark.parametrize("sidecar", ["in.tif.ovr", "in.tif.msk", "in.tif.aux.xml"])
def test_a_damaged_sidecar_is_refused(run, sidecar):
    save_map("in.tif", holed("f4", np.nan))
    Path(sidecar).write_text("<PAMDataset><SRS>")
    assert sidecar in run("complete in.tif -o out.tif", status=1)


def test_a_zeroed_geotiff_is_refused(run):
    save_map("in.tif", noisy(TRUTH), compress="deflate")
    file = Path("in.tif").read_bytes()
    Path("in.tif").write_bytes(file[:9000] + bytes(4096) + file[13096:])
    assert "cannot read it as TIFF" in run("denoise in.tif -o out.tif", status=1)


def test_other_pictures_do_not_load_gdal(tmp_path):
    tifffile.imwrite(path := tmp_path / "in.tif", TRUTH[0])
    program = (
        "import sys, pathlib; from fastktd.io.formats import TIFF;"
        "TIFF.read(pathlib.Path(sys.argv[1]), None, lambda *_: 0); print('rasterio' in sys.modules)"
    )
    assert check_output([sys.executable, "-c", program, path], cwd=ROOT).strip() == b"False"


@pytest.fixture(params=["nodata", "mask"])
def scene(run, request):
    """A tilted scene in a collar, with a wide hole and stripes that run out into the collar."""
    y, x = np.indices((128, 128))
    outside = abs(y - 64) + abs(x - 64) > 70
    gaps = ~outside & ((y % 32 < 3) | ((abs(y - 80) < 10) & (abs(x - 60) < 10)))
    truth = smooth(128, 128).astype(np.int16)
    marks = {"nodata": -9999} if request.param == "nodata" else {"mask": outside | gaps}
    save_map("in.tif", np.where(outside | gaps, -9999, truth)[None].astype(np.int16), **marks)
    return truth, gaps & (abs(y - 64) + abs(x - 64) < 66) & (y > 3), outside


@pytest.mark.parametrize("more", ["", "--dtype float32"])
def test_a_map_is_filled_inside_its_collar(run, scene, more):
    truth, gaps, outside = scene
    assert "collar" in run(f"complete in.tif -o out.tif {more}")
    with rasterio.open("out.tif") as raster:
        result = raster.read(1, masked=True)
    assert rmse(result[gaps], truth[gaps]) < 30
    assert (result.data[outside] == -9999).all()
    assert result.mask[outside].all()
    assert not result.mask[gaps].any()


def test_the_collar_is_filled_on_request(run, scene):
    run("complete in.tif --fill-collar -o out.tif")
    with rasterio.open("out.tif") as raster:
        assert raster.read_masks().all()


def test_scattered_nodata_and_clouds_at_the_edge_are_filled(run):
    y, x = np.indices((96, 96))
    gaps = scattered(96, 96, share=0.5) | (np.hypot(y, x) < 25) | (np.hypot(y - 60, x - 96) < 20)
    save_map("in.tif", np.where(gaps, -9999, TRUTH[:1]), nodata=-9999)
    run("complete in.tif -o out.tif")
    assert tifffile.imread("out.tif").min() > -9999


def test_a_dtype_that_cannot_be_kept_is_refused(run):
    save_map("in.tif", holed("i2", -9999), nodata=-9999)
    assert "-9999" in run("complete in.tif --dtype uint8 -o out.tif", status=1)


def test_half_precision_is_written(run):
    save_map("in.tif", holed("f4", np.nan))
    run("complete in.tif --dtype float16 -o out.tif")
    with rasterio.open("out.tif") as raster:
        assert raster.dtypes == ("float16",)
    assert_filled_at_every_level("out.tif")
