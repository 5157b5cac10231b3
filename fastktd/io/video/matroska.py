"""What PyAV cannot do with Matroska and WebM: find damage, and state HDR mastering data."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from fastktd.io.video.hdr import LightLevels

#: Added to a track's title, to reserve the room that `state_light_levels` needs.
ROOM = "~" * 400

_SEGMENT, _CLUSTER, _BLOCK_GROUP, _TRACKS = 0x18538067, 0x1F43B675, 0xA0, 0x1654AE6B
_TRACK, _NAME, _VIDEO, _COLOUR, _CRC, _VOID = 0xAE, 0x536E, 0xE0, 0x55B0, 0xBF, 0xEC
_MAX_CLL, _MASTERING = 0x55BC, 0x55D0  # the elements of each follow on from these


def _number(file: IO[bytes]) -> tuple[int, int]:
    """An EBML number with the bit that marks its length, and that bit alone."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    if length > 8 or len(rest := file.read(length - 1)) < length - 1:
        raise ValueError(f"the video is truncated or damaged at byte {file.tell():,}")
    return int.from_bytes(first + rest), 1 << 7 * length


def _elements(file: IO[bytes], stop: int) -> Iterator[tuple[int, int, int]]:
    """The identifier, start and end of each element up to `stop`, with `file` at its body."""
    while (start := file.tell()) < stop:
        identifier, (size, mark) = _number(file)[0], _number(file)
        if size == 2 * mark - 1:  # a live recording states no size; its children follow
            continue
        if (end := file.tell() + size - mark) > stop:
            raise ValueError(f"the video is truncated or damaged at byte {start:,}")
        yield identifier, start, end
        file.seek(end)


def _check(file: IO[bytes], stop: int) -> None:
    for identifier, start, end in _elements(file, stop):
        if identifier in (_SEGMENT, _CLUSTER, _BLOCK_GROUP):
            _check(file, end)
            if identifier == _SEGMENT:
                return  # players ignore what follows it
        elif identifier == _CRC and end - start == 6:
            stated, found = int.from_bytes(file.read(4), "little"), 0
            while block := file.read(min(stop - file.tell(), 1 << 20)):
                found = zlib.crc32(block, found)
            if found != stated:
                raise ValueError(f"the video is damaged: the checksum at byte {start:,} is wrong")


def check_whole(path: Path) -> None:
    """Hold the file against its own sizes and checksums. FFmpeg skips to the next good cluster."""
    with path.open("rb") as file:
        _check(file, path.stat().st_size)


def _element(identifier: int, body: bytes) -> bytes:
    name = identifier.to_bytes((identifier.bit_length() + 7) // 8)
    return name + (1 << 21 | len(body)).to_bytes(3) + body


def _with_colour(file: IO[bytes], stop: int, colour: bytes, parent: int) -> bytes:
    """The children of `parent`, with `colour` in the video track in place of the reserved room."""
    parts = []
    for identifier, _, end in _elements(file, stop):
        if identifier in (_TRACK, _VIDEO):
            parts.append(_element(identifier, _with_colour(file, end, colour, identifier)))
        elif identifier == _COLOUR:
            colour = file.read(end - file.tell()) + colour
        elif identifier != _CRC:
            body = file.read(end - file.tell())
            if identifier != _NAME or (body := body.removesuffix(ROOM.encode())):
                parts.append(_element(identifier, body))
    return b"".join(parts) + _element(_COLOUR, colour) * (parent == _VIDEO)


def state_light_levels(path: Path, levels: LightLevels) -> None:
    """Rewrite the tracks' header of a finished file, whose video track has `ROOM` in its title."""
    colour = b"".join(_element(_MAX_CLL + n, v.to_bytes(4)) for n, v in enumerate(levels.content))
    values = (
        _element(_MASTERING + n, struct.pack(">d", v)) for n, v in enumerate(levels.display, 1)
    )
    colour += _element(_MASTERING, b"".join(values)) if levels.display else b""
    with path.open("r+b") as file:
        stop = path.stat().st_size
        for wanted in (_SEGMENT, _TRACKS):
            _, start, stop = next(each for each in _elements(file, stop) if each[0] == wanted)
        tracks = _element(_TRACKS, _with_colour(file, stop, colour, _TRACKS))
        file.seek(start)
        file.write(tracks + _element(_VOID, bytes(stop - start - len(tracks) - 4)))
