"""Putting new samples into an open TIFF, and touching nothing else in it."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from fastktd.runtime.arrays import Array

_LOSSLESS = {
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.PACKBITS,
    COMPRESSION.DEFLATE,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.LZMA,
    COMPRESSION.ZSTD,
}
_NOTES = {
    COMPRESSION.ADOBE_DEFLATE: "compressed without loss, by Deflate",
    COMPRESSION.NONE: "stored uncompressed",
}
_CLASSIC_LIMIT = 2**32


def lossless_compression(page: Any) -> int:
    """The page's own compression, or Deflate in place of one that is lossy or rare."""
    return page.compression if page.compression in _LOSSLESS else COMPRESSION.ADOBE_DEFLATE


def _packed_bits(page: Any) -> int | None:
    """The depth of unsigned samples that do not fill their type. It sets which value is white."""
    packed = page.dtype.kind == "u" and page.bitspersample in range(8 * page.dtype.itemsize)
    return page.bitspersample if packed else None


def _compression(page: Any) -> int:
    """tifffile cannot compress packed samples."""
    return COMPRESSION.NONE if _packed_bits(page) else lossless_compression(page)


class _Space:
    """Where new strips and tiles go: over the old ones, which are erased, or else at the end."""

    def __init__(self, file: Any, pages: list[Any]) -> None:
        self.file, self.free = file, list[list[int]]()
        spans = {s for p in pages for s in zip(p.dataoffsets, p.databytecounts, strict=True)}
        for start, size in sorted(spans):
            file.filehandle.seek(start)
            file.filehandle.write(bytes(size))
            if self.free and start <= self.free[-1][1]:
                self.free[-1][1] = max(self.free[-1][1], start + size)
            elif size:
                self.free.append([start, start + size])
        self.free.reverse()

    def put(self, segment: bytes) -> int:
        handle = self.file.filehandle
        while self.free and self.free[-1][0] + len(segment) > self.free[-1][1]:
            self.free.pop()
        if self.free:
            handle.seek(self.free[-1][0])
            self.free[-1][0] += len(segment)
        else:
            handle.seek(0, io.SEEK_END)
        offset = handle.tell()
        if not self.file.is_bigtiff and offset + len(segment) >= _CLASSIC_LIMIT:
            raise ValueError("the result passes the 4 GB that this kind of TIFF can hold")
        handle.write(segment)
        return offset


def _segments(samples: Array, page: Any, byteorder: Any) -> list[bytes]:
    """`samples` encoded in the strips or tiles that `page` has."""
    compression, bits = _compression(page), _packed_bits(page)
    samples = np.minimum(samples, 2**bits - 1) if bits else samples
    tile = (page.tiledepth,) * (page.imagedepth > 1) + (page.tilelength, page.tilewidth)
    tifffile.imwrite(
        buffer := io.BytesIO(),
        samples.reshape(page.shape),
        bitspersample=bits,
        bigtiff=True,
        byteorder=byteorder,
        photometric="minisblack",
        planarconfig=page.planarconfig if page.samplesperpixel > 1 else None,
        volumetric=page.imagedepth > 1,
        tile=tile if page.is_tiled else None,
        rowsperstrip=page.rowsperstrip,
        compression=compression,
        predictor=page.predictor if compression != COMPRESSION.NONE else None,
        metadata=None,
        maxworkers=1,
    )
    buffer.seek(0)
    written, encoded = tifffile.TiffFile(buffer).pages.first, buffer.getvalue()
    spans = zip(written.dataoffsets, written.databytecounts, strict=True)
    return [encoded[start : start + size] for start, size in spans]


def _retag(page: Any, offsets: list[int], sizes: list[int]) -> None:
    bits = _packed_bits(page) or (1 if page.dtype == bool else 8 * page.dtype.itemsize)
    encoding: dict[str, Any] = {"Compression": int(_compression(page)), "FillOrder": 1}
    if _packed_bits(page):
        encoding["Predictor"] = 1
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG:
        encoding["PhotometricInterpretation"] = int(PHOTOMETRIC.RGB)
        encoding["YCbCrSubSampling"] = (1, 1)
    for name, value in encoding.items():
        if page.tags.valueof(name, value) != value:
            page.tags[name].overwrite(value)
    if page.bitspersample != bits:
        page.tags["BitsPerSample"].overwrite([bits] * page.tags["BitsPerSample"].count)
    kind = "Tile" if page.is_tiled else "Strip"
    wide = "Q" if page.parent.is_bigtiff else "I"
    page.tags[f"{kind}Offsets"].overwrite(offsets, dtype=wide)
    page.tags[f"{kind}ByteCounts"].overwrite(sizes, dtype=wide)


def reduced(samples: Array, shape: tuple[int, ...]) -> Array:
    """The nearest samples for an overview of `shape`, so that no value mixes with nodata."""
    if shape == samples.shape:
        return samples
    sides = zip(samples.shape, shape, strict=True)
    return samples[np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for old, new in sides))]


def _pages_with_samples(level: Any, samples: Array) -> Iterator[tuple[Any, Array]]:
    planes = reduced(samples, level.shape).reshape(-1, *level.keyframe.shape)
    for page, plane in zip(level.pages, planes, strict=True):
        yield page.aspage(), plane


def replace_samples(
    file: Any, levels: list[Any], samples: Array, others: list[tuple[Any, Array]]
) -> list[str]:
    """Write `samples` over those of a series and its overviews, and new samples into `others`."""
    pending = list(others)
    for level in levels:
        if level.dataoffset is None:
            pending += _pages_with_samples(level, samples)
        else:  # one uncompressed run, which in a large ImageJ file has only one page to its name
            file.filehandle.seek(level.dataoffset)
            stored = samples.dtype.newbyteorder(file.byteorder)
            file.filehandle.write(np.ascontiguousarray(reduced(samples, level.shape), stored).data)
    space = _Space(file, [page for page, _ in pending])
    for page, plane in pending:
        segments = _segments(plane, page, file.byteorder)
        _retag(page, [space.put(segment) for segment in segments], list(map(len, segments)))
    changed = {_compression(page) for page, _ in pending if _compression(page) != page.compression}
    return [note for compression, note in _NOTES.items() if compression in changed]
