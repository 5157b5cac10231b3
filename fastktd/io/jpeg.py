"""JPEG, through Pillow. Metadata segments are copied, without the pictures in them."""

import io
import re
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from fastktd.io import thumbnails
from fastktd.io.content import Content, as_picture
from fastktd.io.limits import Admit
from fastktd.io.orientation import orientation_in
from fastktd.io.thumbnails import EXIF_HEADER
from fastktd.runtime.arrays import Array

_LEAST_QUALITY = 95
_START, _END, _JFIF = b"\xff\xd8", b"\xff\xd9", b"\xff\xe0"
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}
_PHOTOSHOP = b"Photoshop 3.0\0"
_PLAIN_SEGMENTS = (b"http://ns.adobe.com/xap/1.0/\0", b"Ducky")  # XMP, and "Save for Web"
_SEGMENT_BYTES = 65533
# The warnings with which libjpeg carries on past damage. Some encoders pad with a few bytes.
_DAMAGE = re.compile(r"Premature end|Corrupt JPEG data: (?!\d+ extra)|\d{2,} extra.* 0xd[0-79]")


@dataclass(frozen=True)
class _Original:
    segments: bytes
    steps: list[list[int]]  # each component's quantisation table


def _steps(image: JpegImageFile) -> list[list[int]]:
    return [image.quantization[table] for *_, table in image.layer]


def _cleaned(name: str, body: bytes) -> bytes | None:
    """A segment without its pictures. One of an unknown kind may hold any part of one, and goes."""
    if name == "APP0" and body.startswith(b"JFIF\0"):
        return body[:12] + b"\0\0"  # the size of its thumbnail
    if body.startswith(EXIF_HEADER):
        return EXIF_HEADER + thumbnails.exif_without_pictures(body.removeprefix(EXIF_HEADER))
    if body.startswith(b"ICC_PROFILE\0"):
        return body
    if name == "COM" or body.startswith(_PLAIN_SEGMENTS):
        return thumbnails.without_pictures(body)
    return None


def _segments(image: JpegImageFile) -> tuple[bytes, list[str]]:
    """The metadata segments to write, and notes on what was taken out of them."""
    kept, lost, resources, cleaned = [], {}, b"", False
    for name, body in image.applist:
        if body.startswith(_PHOTOSHOP):  # one resource may span several segments
            resources += body.removeprefix(_PHOTOSHOP)
        elif new := _cleaned(name, body):
            kept.append((0xFE if name == "COM" else 0xE0 + int(name[3:]), new))
            cleaned |= new != body
        elif name != "APP14":  # Adobe's describes the old encoding
            lost[name] = True
    new, room = thumbnails.photoshop_without_pictures(resources), _SEGMENT_BYTES - len(_PHOTOSHOP)
    kept += [(0xED, _PHOTOSHOP + new[start : start + room]) for start in range(0, len(new), room)]
    notes = [thumbnails.NOTE] * (cleaned or new != resources)
    notes += [f"makers' segments left out: {', '.join(lost)}"] * bool(lost)
    return b"".join(struct.pack(">BBH", 0xFF, k, len(body) + 2) + body for k, body in kept), notes


def _check_whole(file: bytes, scan: int, pixels: int) -> None:
    """Pillow ignores libjpeg's warnings, and returns grey or noise for what is lost."""
    end = file.find(_END, scan)
    if 8 * (end - scan) < pixels / 64:  # each block of 8 × 8 takes a bit at least
        raise ValueError("the file is truncated or damaged: it holds less than its header claims")
    try:  # at an eighth of the size, which still decodes every coefficient
        simplejpeg.decode_jpeg(file, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        if _DAMAGE.search(str(error)):
            raise ValueError(f"the file is truncated or damaged: {error}") from None


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    stream = io.BytesIO(file := path.read_bytes())
    with JpegImageFile(stream) as image:
        scan = stream.tell()  # past the thumbnail, which has an end marker of its own
        admit((image.height, image.width, len(image.mode)), np.uint8)
        _check_whole(file, scan, image.height * image.width)
        data = np.asarray(image)
    exif = thumbnails.exif_without_pictures(image.info.get("exif", b"").removeprefix(EXIF_HEADER))
    segments, notes = _segments(image)
    if file[scan:].partition(_END)[2].strip(b"\0\xff"):
        notes.append("what follows the picture, such as a depth map or a clip, is left out")
    return Content(
        data,
        channel_axis=2 if data.ndim == 3 else None,
        plane=(0, 1),
        colours=image.mode if data.ndim == 3 else None,
        orientation=orientation_in(exif),
        exif=exif or None,
        icc=image.info.get("icc_profile"),
        dpi=image.info.get("dpi"),
        native=_Original(segments, _steps(image)),
        notes=tuple(notes),
    )


@cache
def _steps_at(mode: str, quality: int) -> list[list[int]]:
    Image.new(mode, (1, 1)).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    buffer.seek(0)
    return _steps(JpegImageFile(buffer))


def _quality(mode: str, native: _Original | None) -> int:
    """The least high quality at which no frequency is quantised more coarsely than it was."""
    for quality in range(_LEAST_QUALITY, 100):
        if native is None or np.less_equal(_steps_at(mode, quality), native.steps).all():
            return quality
    return 100


def check(content: Content) -> Array:
    if content.alpha is not None:
        raise ValueError("JPEG cannot hold alpha; use --format png")
    return as_picture(content, "JPEG", ("uint8",))


def write(path: Path, content: Content, suffix: str) -> list[str]:
    samples = check(content)
    height, width, channels = samples.shape
    image = Image.frombytes(_MODES[channels], (width, height), samples.tobytes())
    quality, metadata = _quality(image.mode, content.native), {}
    if content.native is None:
        exif = EXIF_HEADER + content.exif if content.exif else b""
        metadata = {"exif": exif, "icc_profile": content.icc, "dpi": content.dpi or (0, 0)}
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality, subsampling=0, **metadata)
    body = buffer.getvalue().removeprefix(_START)
    if content.native is not None and content.native.segments:
        if body.startswith(_JFIF):  # the input's own takes its place
            body = body[2 + int.from_bytes(body[2:4]) :]
        body = content.native.segments + body
    path.write_bytes(_START + body)
    return [f"re-encoded as JPEG at quality {quality}, 4:4:4"]
