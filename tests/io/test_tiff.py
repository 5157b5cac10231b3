"""New samples go into every kind of TIFF, and the rest of the file stays."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

from fastktd.io import tiff
from fastktd.io.limits import bytes_needed

ENCODING_TAGS = {259, 262, 273, 279, 324, 325, 530}
GREY = {"photometric": "minisblack"}
KINDS = {
    "big-endian": ((5, 20, 30), "u2", {"byteorder": ">"}),
    "strips": ((50, 30, 3), "u2", {"compression": "lzw", "predictor": True, "rowsperstrip": 7}),
    "tiles": ((5, 40, 50), "f4", {"compression": "zstd", "predictor": True, "tile": (16, 32)}),
    "bare tiles": ((40, 50), "i2", {"tile": (16, 16), "bigtiff": True, "byteorder": ">"}),
    "planar": ((3, 20, 30), "u1", {"compression": "packbits", "photometric": "rgb"}),
    "bands": ((20, 30, 7), "u2", {"compression": "zlib", "planarconfig": "contig", **GREY}),
    "volumetric": ((20, 20, 30), "u1", {"volumetric": True, "tile": (16, 16, 16)}),
    "JPEG": ((48, 64, 3), "u1", {"compression": "jpeg"}),
    "12-bit": ((20, 30), "u2", {"bitspersample": 12}),
    "1-bit": ((20, 30), "?", {"compression": "zlib", **GREY}),
    "one page for a stack": ((5, 20, 30), "u2", {"imagej": True, "truncate": True}),
}


def random(shape, dtype):
    values = np.random.default_rng(0).integers(0, 200, shape)
    return values > 100 if dtype == "?" else values.astype(dtype)


def rewritten(path, samples, variable=None):
    content = tiff.read(path, variable, bytes_needed)
    tiff.write(target := path.with_name("out.tif"), replace(content, data=samples), ".tif")
    return target


def other_tags(path):
    with tifffile.TiffFile(path) as file:
        return [
            {tag.code: repr(tag.value) for tag in page.tags if tag.code not in ENCODING_TAGS}
            for page in file.pages
        ]


@pytest.mark.parametrize("growing", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_samples_are_replaced_and_tags_kept(tmp_path, kind, growing):
    shape, dtype, settings = KINDS[kind]
    old, new = (random(shape, dtype), np.ones(shape, dtype))[:: -1 if growing else 1]
    private = [(65000, "s", 0, "a maker's note", False)]
    tifffile.imwrite(path := tmp_path / "in.tif", old, extratags=private, **settings)
    target = rewritten(path, new)
    np.testing.assert_array_equal(tifffile.imread(target), new, strict=True)
    assert other_tags(target) == other_tags(path)
    if kind in ("big-endian", "planar", "JPEG", "1-bit"):  # libtiff agrees
        first = np.moveaxis(new, 0, -1) if kind == "planar" else new[0] if len(new) == 5 else new
        np.testing.assert_array_equal(np.asarray(Image.open(target)), first)


def test_the_old_samples_are_erased_and_their_room_reused(tmp_path):
    old = random((64, 64), "u1")
    tifffile.imwrite(path := tmp_path / "in.tif", old, compression="packbits", rowsperstrip=8)
    assert old[-1, 20:40].tobytes() in path.read_bytes()
    result = rewritten(path, np.zeros_like(old)).read_bytes()
    assert old[-1, 20:40].tobytes() not in result
    assert len(result) < path.stat().st_size + 100


def test_exif_is_kept(tmp_path):
    tags = {0x8769: {0x9003: "2020:01:02 03:04:05"}}
    Image.fromarray(random((20, 30, 3), "u1")).save(path := tmp_path / "in.tif", tiffinfo=tags)
    result = Image.open(rewritten(path, np.ones((20, 30, 3), "u1")))
    assert result.getexif().get_ifd(0x8769) == {0x9003: "2020:01:02 03:04:05"}


def test_other_series_are_copied_and_overviews_follow(tmp_path):
    first, second = random((5, 20, 30), "u2"), random((64, 64), "u1")
    with tifffile.TiffWriter(path := tmp_path / "in.ome.tif") as file:
        file.write(first, compression="zlib")
        file.write(second, subifds=1, tile=(16, 16), compression="zlib")
        file.write(second[::2, ::2], subfiletype=1, tile=(16, 16), compression="zlib")
    assert tiff.read(path, None, bytes_needed).data.shape == second.shape
    target = rewritten(path, second.T, "1")
    np.testing.assert_array_equal(tifffile.imread(target, series=0), first)
    np.testing.assert_array_equal(tifffile.imread(target, series=1), second.T)
    np.testing.assert_array_equal(tifffile.imread(target, series=1, level=1), second.T[1::2, 1::2])


def test_series_of_one_size_need_a_choice(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "in.ome.tif") as file:
        file.write(random((20, 30), "u2"))
        file.write(random((20, 30), "u1"))
    with pytest.raises(ValueError, match=r"0 \(20x30 uint16\), 1 \(20x30 uint8\)"):
        tiff.read(path, None, bytes_needed)


def test_a_page_of_half_the_size_is_not_taken_for_an_overview(tmp_path):
    large, small = random((64, 64), "u1"), random((32, 32), "u1")
    Image.fromarray(large).save(
        path := tmp_path / "in.tif", append_images=[Image.fromarray(small)], save_all=True
    )
    np.testing.assert_array_equal(tifffile.imread(rewritten(path, large.T), key=1), small)
    np.testing.assert_array_equal(tifffile.imread(rewritten(path, small.T, "1"), key=1), small.T)


def test_one_file_of_an_ome_set_is_read_alone(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(2)
    )
    for t in range(2):
        text = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{t}"><Image><Pixels DimensionOrder="XYZCT" '
            f'Type="uint8" SizeX="8" SizeY="6" SizeZ="1" SizeC="1" SizeT="2">{planes}'
            "</Pixels></Image></OME>"
        )
        plane = np.full((6, 8), t, "u1")
        tifffile.imwrite(tmp_path / f"{t}.ome.tif", plane, description=text, metadata=None)
    assert tifffile.imread(tmp_path / "1.ome.tif").shape == (2, 6, 8)
    content = tiff.read(tmp_path / "1.ome.tif", None, bytes_needed)
    np.testing.assert_array_equal(content.data, plane, strict=True)


def test_a_colour_palette_is_looked_up_and_a_grey_one_is_not(tmp_path):
    picture = Image.fromarray(random((20, 30, 3), "u1")).quantize(16)
    picture.save(path := tmp_path / "in.tif")
    colours = np.asarray(picture.convert("RGB"))
    np.testing.assert_array_equal(tiff.read(path, None, bytes_needed).data, colours)
    np.testing.assert_array_equal(
        Image.open(rewritten(path, colours[::-1])).convert("RGB"), colours[::-1]
    )
    ramp = np.tile(np.arange(256, dtype="u2") * 257, (3, 1))
    tifffile.imwrite(path, random((20, 30), "u1"), colormap=ramp)
    assert tiff.read(path, None, bytes_needed).data.shape == (20, 30)


def test_four_bits_stay_four_bits_and_do_not_wrap(tmp_path):
    samples = random((20, 31), "u1") // 10
    tifffile.imwrite(path := tmp_path / "in.tif", np.zeros_like(samples), bitspersample=4)
    shown = Image.open(rewritten(path, samples))
    np.testing.assert_array_equal(shown, 17 * np.minimum(samples, 15))


@pytest.mark.parametrize("mode", ["LAB", "YCbCr"])
def test_colours_that_would_be_misread_are_refused(tmp_path, mode):
    Image.new(mode, (30, 20)).save(path := tmp_path / "in.tif")
    with pytest.raises(ValueError, match="save it as RGB"):
        tiff.read(path, None, bytes_needed)
