"""What was masked in a picture shows nowhere in its result."""

import base64
import io
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, PngImagePlugin

from tests.batch.making import noisy, rmse, smooth

FACE = np.zeros((64, 96), bool)
FACE[16:40, 32:56] = True
PICTURE = np.where(FACE[..., None], 255, smooth(64, 96, 3, high=120)).astype(np.uint8)
Image.fromarray(noisy(PICTURE[::2, ::2])).save(_buffer := io.BytesIO(), "JPEG")
THUMBNAIL = _buffer.getvalue()
PART = THUMBNAIL[-200:-140]  # of its scan
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><dc:title>Kept</dc:title><xmp:Thumbnails><xmpGImg:image>'
    + base64.b64encode(THUMBNAIL)
    + b"</xmpGImg:image></xmp:Thumbnails></x:xmpmeta>"
)


def resource(number, body):
    return b"8BIM" + struct.pack(">HHI", number, 0, len(body)) + body + bytes(len(body) % 2)


PHOTOSHOP = resource(1036, bytes(28) + THUMBNAIL) + resource(1028, b"\x1c\x02\x05\0\4Kept")


def exif(thumbnail=THUMBNAIL, tags=(513, 514)):
    first = struct.pack("<IHHHIIHHI4sI", 8, 2, 274, 3, 1, 1, 315, 2, 4, b"Kept", 38)
    second = struct.pack("<HHHIIHHIII", 2, tags[0], 4, 1, 68, tags[1], 4, 1, len(thumbnail), 0)
    return b"Exif\0\0II*\0" + first + second + thumbnail


def maker_note():
    tags = Image.Exif()
    tags.update({315: "Kept", 34665: {37500: b"Nikon\0" + THUMBNAIL}})
    return tags.tobytes()


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def assert_clean(path):
    file = Path(path).read_bytes()
    for part in (PART, PART.hex().encode(), base64.b64encode(THUMBNAIL)[-200:-140]):
        assert part not in file


@pytest.fixture
def mend(run):
    np.save("face.npy", FACE)
    return lambda name, target, more="": run(
        f"complete {name} --missing face.npy -o {target} {more}"
    )


SEGMENTS = {
    "EXIF": segment(0xE1, exif()),
    "EXIF, uncompressed": segment(0xE1, exif(PART, (273, 279))),
    "EXIF, cut": segment(0xE1, exif()[:-50]),
    "a maker's note": segment(0xE1, maker_note()),
    "XMP": segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + XMP),
    "Photoshop": b"".join(
        segment(0xED, b"Photoshop 3.0\0" + p) for p in (PHOTOSHOP[:700], PHOTOSHOP[700:])
    ),
    "JFIF": segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\5\4" + PART) + segment(0xFE, b"Kept"),
    "FlashPix": segment(0xE2, b"FPXR\0" + PART) + segment(0xFE, b"Kept"),
}


@pytest.mark.parametrize("target", ["out.jpg", "out.png", "out.tif"])
@pytest.mark.parametrize("kind", SEGMENTS)
def test_a_jpegs_thumbnail_is_left_out(mend, kind, target):
    Image.fromarray(PICTURE).save(buffer := io.BytesIO(), "JPEG")
    Path("in.jpg").write_bytes(buffer.getvalue()[:2] + SEGMENTS[kind] + buffer.getvalue()[2:])
    Path("in.jgw").write_text("1\n0\n0\n-1\n5\n5\n")  # GDAL too would carry metadata over
    output = mend("in.jpg", target)
    assert_clean(target)
    assert not Image.open(target).getexif().get_ifd(ExifTags.IFD.IFD1)
    assert "left out" in output or "left behind" in output
    assert b"Kept" in Path(target).read_bytes() or target != "out.jpg"


def test_a_second_picture_after_a_jpeg_is_left_out(mend):
    picture = Image.fromarray(PICTURE)
    picture.save("in.jpg", "MPO", save_all=True, append_images=[picture])
    assert "left out" in mend("in.jpg", "out.jpg")
    assert Path("out.jpg").read_bytes().count(b"\xff\xd8") == 1


@pytest.mark.parametrize("target", ["out.png", "out.jpg"])
def test_a_pngs_thumbnails_are_left_out(mend, target):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    chunks.add_text("Raw profile type exif", f"\nexif\n{len(exif())}\n{exif().hex()}\n", zip=True)
    chunks.add(b"prVW", PART)
    Image.fromarray(PICTURE).save("in.png", pnginfo=chunks, exif=exif())
    assert "thumbnails and previews left out" in mend("in.png", target)
    assert_clean(target)
    Path("texts").write_text(repr(Image.open(target).info))
    assert_clean("texts")
    assert Path("texts").read_text().count("Kept") >= (2 if target == "out.png" else 1)


@pytest.mark.parametrize("more", ["", "--dtype uint16"])
@pytest.mark.parametrize("is_map", [False, True])
def test_a_tiffs_tags_lose_their_pictures(mend, is_map, more):
    tags = [(700, 1, len(XMP), XMP), (34377, 1, len(PHOTOSHOP), PHOTOSHOP), (37724, 7, 60, PART)]
    tags += [(42113, "s", 0, "0")] * is_map
    tifffile.imwrite("in.tif", PICTURE, extratags=[(*tag, True) for tag in tags])
    assert "left out" in mend("in.tif", "out.tif", more)
    assert_clean("out.tif")
    assert Path("out.tif").read_bytes().count(b"Kept") == (1 if is_map else 2)


def test_a_tiffs_maker_note_loses_its_preview(mend):
    Image.fromarray(PICTURE).save("in.tif", tiffinfo={34665: {37500: b"Nikon\0" + THUMBNAIL}})
    assert "previews left out" in mend("in.tif", "out.tif")
    assert_clean("out.tif")


SMALL = PICTURE[4::8, 4::8]
PAGES = {
    "a reduced page": ({}, SMALL, {"subfiletype": 1}),
    "a JPEG page": ({}, PICTURE[::4, ::4], {"subfiletype": 1, "compression": "jpeg"}),
    "a SubIFD": ({"subifds": 1}, SMALL, {}),
    "an unmarked page": ({}, np.asarray(Image.fromarray(PICTURE).reduce(4)), {}),
    "an unmarked half": ({}, PICTURE[::2, ::2], {}),
    "a grey page": ({}, SMALL[..., 0], {"subfiletype": 1}),
}


@pytest.mark.parametrize("metadata", [None, {}])
@pytest.mark.parametrize("kind", PAGES)
def test_a_tiffs_reduced_pages_show_the_result_or_nothing(mend, kind, metadata):
    main, small, settings = PAGES[kind]
    with tifffile.TiffWriter("in.tif") as file:
        file.write(PICTURE, metadata=metadata, **main)
        file.write(small, metadata=metadata, **settings)
    output = mend("in.tif", "out.tif")
    with tifffile.TiffFile("out.tif") as file:
        result = file.pages[0].asarray()
        page = (file.pages[0].pages[0] if main else file.pages[1]).asarray()
    step = len(PICTURE) // len(small)
    if small.ndim == 2:
        assert "blanked" in output
        assert not page.any()
    else:
        assert rmse(page, result[step // 2 :: step, step // 2 :: step]) == 0
