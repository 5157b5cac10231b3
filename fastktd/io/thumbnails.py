"""Taking the pictures out of metadata. They show the input, with whatever was masked in it."""

import re
import struct
from contextlib import suppress

NOTE = "embedded thumbnails and previews left out"
EXIF_HEADER = b"Exif\0\0"

_JPEG_START = re.compile(rb"\xd8(?=\xff[\xc0\xc4\xdb\xe0-\xef\xfe])")  # some makers spoil the \xff
_XMP_PICTURES = re.compile(
    rb"<(\w+:Thumbnails)>(?:(?!<\w+:Thumbnails>).)*?</\1>"
    rb"|(?<=[>\"'])(?:/9j/|iVBORw0KGgo)[^<\"']*",  # how JPEG and PNG begin in Base64
    re.DOTALL,
)
_PHOTOSHOP_THUMBNAILS = (1033, 1036)
_EXIF_SPANS = {273: 279, 513: 514}  # from the tag of a thumbnail's offsets to that of its sizes


def _erase(data: bytearray, start: int, stop: int) -> None:
    data[start:stop] = bytes(len(data[start:stop]))


def without_pictures(metadata: bytes) -> bytes:
    """Any metadata with its JPEG streams zeroed and XMP's pictures blanked. No offset moves."""
    data = bytearray(_XMP_PICTURES.sub(lambda found: b" " * len(found[0]), metadata))
    seen = set()
    for start in _JPEG_START.finditer(metadata):
        position = start.end()
        while data[position : position + 1] == b"\xff" and position not in seen:
            seen.add(position)
            if data[position + 1 : position + 2] == b"\xda":  # the scan, which has no length
                end = data.find(b"\xff\xd9", position)
                _erase(data, max(start.start() - 1, 0), end + 2 if end > 0 else len(data))
            position += 2 + int.from_bytes(data[position + 2 : position + 4])
    return bytes(data)


def exif_without_pictures(exif: bytes) -> bytes:
    """EXIF without its second directory, which is the thumbnail's, and a maker's previews.

    It is changed in place, because a maker's notes hold offsets that no library can adjust.
    """
    data, order = bytearray(exif), "<" if exif.startswith(b"II") else ">"

    def number(kind: str, position: int) -> int:
        return struct.unpack_from(order + kind, exif, position)[0]

    def values(entry: int) -> tuple[int, ...]:
        kind = f"{order}{number('I', entry + 4)}{'H' if number('H', entry + 2) == 3 else 'I'}"
        inline = struct.calcsize(kind) <= 4
        return struct.unpack_from(kind, exif, entry + 8 if inline else number("I", entry + 8))

    with suppress(struct.error):  # the EXIF is cut short
        first = number("I", 4)
        link = first + 2 + 12 * number("H", first)
        if second := number("I", link):
            _erase(data, link, link + 4)
            places = range(second + 2, second + 2 + 12 * number("H", second), 12)
            entries = {number("H", place): place for place in places}
            for offsets, sizes in _EXIF_SPANS.items():
                if offsets in entries and sizes in entries:
                    spans = zip(values(entries[offsets]), values(entries[sizes]), strict=False)
                    for start, size in spans:
                        _erase(data, start, start + size)
    return without_pictures(bytes(data))


def photoshop_without_pictures(resources: bytes) -> bytes:
    """Photoshop's image resources, which also hold IPTC, without their thumbnails."""
    kept, start = [], 0
    while start < len(resources):
        name = int.from_bytes(resources[start + 6 : start + 7])
        body = start + 6 + (name + 2) // 2 * 2 + 4  # names and bodies are padded to even lengths
        stop = body + (int.from_bytes(resources[body - 4 : body]) + 1) // 2 * 2
        if int.from_bytes(resources[start + 4 : start + 6]) not in _PHOTOSHOP_THUMBNAILS:
            kept.append(resources[start:stop])
        start = stop
    return without_pictures(b"".join(kept))
