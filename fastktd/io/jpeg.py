"""JPEG, through Pillow. The metadata segments are copied byte for byte."""

import io
import struct
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from fastktd.io.content import Content, as_picture
from fastktd.io.limits import Admit
from fastktd.io.orientation import orientation_in
from fastktd.runtime.arrays import Array

_LEAST_QUALITY = 95
_EXIF = b"Exif\0\0"
_START, _END, _JFIF = b"\xff\xd8", b"\xff\xd9", b"\xff\xe0"
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}


@dataclass(frozen=True)
class _Native:
    segments: bytes
    steps: list[list[int]]  # each component's quantisation table


def _steps(image: JpegImageFile) -> list[list[int]]:
    return [image.quantization[table] for *_, table in image.layer]


def _is_appendix(name: str, body: bytes) -> bool:
    """Whether a segment indexes further pictures, stored after the main one."""
    return name == "APP2" and body.startswith(b"MPF\0")


def _segments(image: JpegImageFile) -> bytes:
    """Every metadata segment but Adobe's, which describes the old encoding."""
    return b"".join(
        struct.pack(">BBH", 0xFF, 0xFE if name == "COM" else 0xE0 + int(name[3:]), len(body) + 2)
        + body
        for name, body in image.applist
        if name != "APP14" and not _is_appendix(name, body)
    )


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    stream = io.BytesIO(file := path.read_bytes())
    with JpegImageFile(stream) as image:
        scan = stream.tell()  # past the thumbnail, which has an end marker of its own
        admit((image.height, image.width, len(image.mode)), np.uint8)
        data = np.asarray(image)
    exif = image.info.get("exif", b"").removeprefix(_EXIF) or None
    appendix = file[scan:].partition(_END)[2].strip(b"\0\xff")
    return Content(
        data,
        channel_axis=2 if data.ndim == 3 else None,
        plane=(0, 1),
        colours=image.mode if data.ndim == 3 else None,
        orientation=orientation_in(exif),
        exif=exif,
        icc=image.info.get("icc_profile"),
        dpi=image.info.get("dpi"),
        native=_Native(_segments(image), _steps(image)),
        notes=("what follows the picture, such as a depth map or a clip, is left out",)
        if appendix
        else (),
    )


@cache
def _steps_at(mode: str, quality: int) -> list[list[int]]:
    Image.new(mode, (1, 1)).save(buffer := io.BytesIO(), "JPEG", quality=quality)
    buffer.seek(0)
    return _steps(JpegImageFile(buffer))


def _quality(mode: str, native: _Native | None) -> int:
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
        exif = _EXIF + content.exif if content.exif else b""
        metadata = {"exif": exif, "icc_profile": content.icc, "dpi": content.dpi or (0, 0)}
    image.save(buffer := io.BytesIO(), "JPEG", quality=quality, subsampling=0, **metadata)
    body = buffer.getvalue().removeprefix(_START)
    if content.native is not None and content.native.segments:
        if body.startswith(_JFIF):  # the input's own takes its place
            body = body[2 + int.from_bytes(body[2:4]) :]
        body = content.native.segments + body
    path.write_bytes(_START + body)
    return [f"re-encoded as JPEG at quality {quality}, 4:4:4"]
