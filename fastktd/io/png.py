"""PNG, through libpng: Pillow would cut 16-bit colour to 8 bits."""

import io
import logging
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from fastktd.io import thumbnails
from fastktd.io.content import Content, as_picture, split_alpha
from fastktd.io.limits import Admit
from fastktd.io.orientation import orientation_in
from fastktd.runtime.arrays import Array

Chunk = tuple[bytes, bytes]  # type, body

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PALETTE = 3
_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type
# These describe the samples as they were stored.
_NOT_COPIED = {b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"hIST", b"iDOT"}
_COPIED_AT_SAME_DEPTH = {b"bKGD", b"sBIT"}
# A chunk whose name ends in a capital depends on the samples, so only known ones may be copied.
_KNOWN = {b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"tIME", b"sPLT", b"sCAL"}
_KNOWN |= {b"pCAL", b"sTER", *_NOT_COPIED, *_COPIED_AT_SAME_DEPTH}
_LONGEST_TEXT = 1 << 26  # bytes, of all the compressed chunks of a file once inflated
_INCH = 0.0254
# On photographs the default, 6, takes three times as long for files a few percent smaller.
_DEFLATE_LEVEL = 3

# libpng remarks on every interlaced file; real faults raise.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def _chunks(file: bytes) -> Iterator[Chunk]:
    position = len(_SIGNATURE)
    while position + 12 <= len(file):
        size, kind = struct.unpack_from(">I4s", file, position)
        yield kind, file[position + 8 : position + 8 + size]
        if kind == b"IEND":
            return
        position += size + 12
    raise ValueError("the file is truncated")


def _packed(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def _inflated(compressed: bytes, most: int = _LONGEST_TEXT) -> bytes:
    if len(text := zlib.decompressobj().decompress(compressed, most + 1)) > most:
        raise ValueError(f"its metadata inflates to over {_LONGEST_TEXT >> 20} MB")
    return text


def _cleaned_text(keyword: bytes, text: bytes) -> bytes:
    if not keyword.startswith(b"Raw profile type"):
        return thumbnails.without_pictures(text)
    # ImageMagick and GIMP store EXIF and its like as a name, a length and hexadecimal digits.
    name, _, digits = [*text.split(maxsplit=2), b"", b"", b""][:3]
    old = bytes.fromhex(digits.decode("latin-1").rstrip("\0"))
    header, found, exif = old.partition(thumbnails.EXIF_HEADER)
    if old.startswith(b"8BIM"):
        new = thumbnails.photoshop_without_pictures(old)
    elif found and not header:
        new = found + thumbnails.exif_without_pictures(exif)
    else:
        new = thumbnails.without_pictures(old)
    return text if new == old else b"\n%b\n%8d\n%b\n" % (name, len(new), new.hex().encode())


def _without_pictures(chunks: list[Chunk]) -> Iterator[Chunk]:
    room = _LONGEST_TEXT
    for kind, body in chunks:
        if kind in (b"tEXt", b"zTXt", b"iTXt"):
            keyword, _, text = body.partition(b"\0")
            compressed = kind == b"zTXt" or (kind == b"iTXt" and text.startswith(b"\1"))
            text = text[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else text[compressed:]
            head = body[: len(body) - len(text)]
            room -= len(text := _inflated(text, room) if compressed else text) * compressed
            if (new := _cleaned_text(keyword, text)) != text:
                body = head + (zlib.compress(new) if compressed else new)
        elif kind == b"eXIf":
            body = thumbnails.exif_without_pictures(body.removeprefix(thumbnails.EXIF_HEADER))
        elif kind not in _KNOWN:
            body = thumbnails.without_pictures(body)
        yield kind, body


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    file = path.read_bytes()
    if not file.startswith(_SIGNATURE):
        raise ValueError("not a PNG file")
    width, height, depth, colour_type = struct.unpack_from(">IIBB", file, 16)
    admit((height, width, _CHANNELS[colour_type]), np.uint16 if depth == 16 else np.uint8)
    chunks = [chunk for chunk in _chunks(file) if chunk[0] != b"IDAT"]
    if b"acTL" in dict(chunks):
        raise ValueError("animated PNG is not supported; save the frames as a TIFF stack")
    data, alpha = imagecodecs.png_decode(file), None
    if data.ndim == 3 and data.shape[2] in (2, 4):
        data, alpha = split_alpha(data, 2)
    lost = {kind for kind, _ in chunks if kind[3:].isupper()} - _KNOWN
    chunks = [chunk for chunk in chunks if chunk[0] not in lost]
    cleaned = list(_without_pictures(chunks))
    notes = [thumbnails.NOTE] * (cleaned != chunks)
    notes += [f"private chunks left out: {b', '.join(sorted(lost)).decode('latin-1')}"] * bool(lost)
    if colour_type == _PALETTE:
        notes.append("palette expanded to full colour")
    elif depth == 1 and alpha is None:
        data = data.astype(bool)
    elif depth < 8:
        notes.append(f"{depth}-bit grey widened to 8 bits")
    exif, profile, density = map(dict(cleaned).get, (b"eXIf", b"iCCP", b"pHYs"))
    across, down, in_metres = struct.unpack_from(">IIB", density or bytes(9))
    return Content(
        data,
        channel_axis=2 if data.ndim == 3 else None,
        plane=(0, 1),
        colours="RGB" if data.shape[2:] == (3,) else None,
        alpha=alpha,
        orientation=orientation_in(exif),
        exif=exif,
        icc=_inflated(profile.partition(b"\0")[2][1:]) if profile else None,
        dpi=(across * _INCH, down * _INCH) if in_metres else None,
        native=cleaned,
        notes=tuple(notes),
    )


def check(content: Content) -> Array:
    if content.colours == "CMYK":
        raise ValueError("PNG cannot hold CMYK; use --format tiff")
    one_bit = content.with_alpha().ndim == 2
    return as_picture(content, "PNG", ("bool", "uint8", "uint16")[not one_bit :])


def _encoded(samples: Array) -> bytes:
    if samples.dtype == bool:
        Image.fromarray(samples[..., 0]).save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue()
    samples = samples[..., 0] if samples.shape[2] == 1 else samples
    samples = samples.astype(samples.dtype.newbyteorder("="), order="C")
    return bytes(imagecodecs.png_encode(samples, _DEFLATE_LEVEL))


def _metadata(content: Content, header: bytes) -> Iterator[Chunk]:
    if content.native is not None:
        same_depth = content.native[0][1][8:10] == header[8:10]
        dropped = _NOT_COPIED if same_depth else _NOT_COPIED | _COPIED_AT_SAME_DEPTH
        yield from (chunk for chunk in content.native if chunk[0] not in dropped)
        return
    if content.icc:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(content.icc)
    if content.exif:
        yield b"eXIf", content.exif
    if content.dpi:
        yield b"pHYs", struct.pack(">IIB", *(round(d / _INCH) for d in content.dpi), 1)


def write(path: Path, content: Content, suffix: str) -> list[str]:
    header, *rest = _chunks(_encoded(check(content)))
    chunks = [header, *_metadata(content, header[1]), *rest]
    path.write_bytes(_SIGNATURE + b"".join(_packed(*chunk) for chunk in chunks))
    return []
