"""Reading a TIFF's series, and refusing a file that has lost pages."""

import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from fastktd.io.content import Content, choose, describe, split_alpha
from fastktd.io.limits import Admit
from fastktd.runtime.arrays import Array

_COLOURS = {PHOTOMETRIC.RGB: "RGB", PHOTOMETRIC.YCBCR: "RGB", PHOTOMETRIC.SEPARATED: "CMYK"}
_COLOUR_SAMPLES = {"RGB": 3, "CMYK": 4}
# Pixel scale, tie points, transformation, GeoTIFF's keys, GDAL's metadata and nodata, and RPCs.
_MAP_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


@dataclass(frozen=True)
class _Origin:
    path: Path
    series: int
    dtype: np.dtype
    alone: bool  # the file holds no other series
    by_gdal: bool
    palette: Array | None  # colours by index, where the data was looked up in it


class _Faults(logging.Handler):
    """The errors that tifffile logs in this thread. It then carries on without the lost pages."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.thread, self.messages = threading.get_ident(), list[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread:
            self.messages.append(re.sub(r"^<.*?> ", "", record.getMessage()))


def _is_written_by_frame(file: Any) -> bool:
    """Whether tifffile wrote a stack in a loop, which makes each frame a series of its own."""
    if not file.is_shaped or len(file.series) < 2:
        return False
    return len({(s.shape, s.dtype) for s in file.series}) == 1 == len(file.series[0].pages)


@contextmanager
def opened(path: Path, mode: Any = "r") -> Iterator[Any]:
    """The file on its own, even if it is one of an OME or Micro-Manager set."""
    tifffile.logger().addHandler(faults := _Faults())
    try:
        with tifffile.TiffFile(path) as file:
            members = set(re.findall(r'urn:uuid:[^"<]*', file.ome_metadata or ""))
            flags: Any = {"is_mmstack": False, "is_ndtiff": False}
            flags |= {"is_shaped": False} if _is_written_by_frame(file) else {}
        flags |= {"is_ome": False} if len(members) > 1 else {}
        with tifffile.TiffFile(path, mode=mode, **flags) as file:
            # A directory that has been zeroed reads as one without tags, and ends the chain.
            if not len(file.pages) or not file.pages[-1].aspage().tags:
                faults.messages.append("its last page is empty")
            if faults.messages or not file.series or faults.messages:  # listing may log more
                raise ValueError(f"the file is truncated or damaged: {'; '.join(faults.messages)}")
            yield file
    finally:
        tifffile.logger().removeHandler(faults)


def is_overview(level: Any) -> bool:
    return level.keyframe.is_reduced or level.keyframe.is_subifd


def pyramids(file: Any) -> list[list[Any]]:
    """Each series, followed by its overviews.

    tifffile also takes an unmarked page of half the size for one, but that may be another picture.
    """
    found = []
    for series in file.series:
        stated = series.kind not in ("generic", "shaped")  # by the format, as in slide scans
        found.append([series, *(each for each in series.levels[1:] if stated or is_overview(each))])
        found += [[level] for level in series.levels[1:] if not (stated or is_overview(level))]
    return found


def _chosen(found: list[list[Any]], variable: str | None) -> int:
    """The series that the user names, or else the one that is larger than every other."""
    listed = {str(index): series for index, (series, *_) in enumerate(found)}
    if variable is None or len(listed) == 1:
        sizes = {i: 0 if s.keyframe.is_mask else s.size for i, s in listed.items()}
        listed, variable = (
            {i: s for i, s in listed.items() if sizes[i] == max(sizes.values())},
            None,
        )
    return int(choose({i: describe(s.shape, s.dtype) for i, s in listed.items()}, {}, variable))


def _check_whole(file: Any, series: Any) -> None:
    if series.transform is not None:
        raise ValueError("its samples are in a maker's own encoding, which cannot be written back")
    kind = series.keyframe.photometric
    undecoded = kind == PHOTOMETRIC.YCBCR and series.keyframe.compression != COMPRESSION.JPEG
    if undecoded or kind in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.CFA):
        raise ValueError(f"its colours are stored as {kind.name}; save it as RGB")
    for page in series.pages:
        if page is None or page.parent is not file:
            raise ValueError("some planes that its metadata lists are not in the file")
        ends = np.add(page.dataoffsets, page.databytecounts)
        if ends.max(initial=0) > file.filehandle.size:
            raise ValueError("the file is truncated")


def _is_map(page: Any) -> bool:
    return any(code in page.tags for code in _MAP_TAGS)


def _needs_gdal(file: Any) -> bool:
    """Whether it is one picture that is a map, or is stored in a way that tifffile gets wrong."""
    page = file.pages.first
    special = (
        page.compression == COMPRESSION.LERC
        or page.sampleformat == tifffile.SAMPLEFORMAT.COMPLEXINT
        or (page.predictor == 2 and page.dtype.kind in "fc")
    )
    if not (_is_map(page) or special) or file.series[0].size != page.size or page.imagedepth > 1:
        return False
    return all(other.aspage().is_reduced or other.aspage().is_mask for other in file.pages[1:])


def _samples(path: Path, series: Any, by_gdal: bool) -> Array:
    if not by_gdal:
        return series.asarray(maxworkers=1)
    if (page := series.keyframe).compression in (COMPRESSION.DEFLATE, COMPRESSION.ADOBE_DEFLATE):
        for segment, _ in page.parent.filehandle.read_segments(
            page.dataoffsets, page.databytecounts
        ):
            if segment:  # GDAL stops when a strip is full, and so skips its checksum
                imagecodecs.deflate_decode(
                    segment, out=math.prod(page.chunks) * page.dtype.itemsize
                )
    bands = import_module("fastktd.io.gdal.reading").samples(path)
    return (np.moveaxis(bands, 0, -1) if series.axes.endswith("S") else bands).reshape(series.shape)


def _colour_palette(file: Any, page: Any, indices: Array) -> Array | None:
    """The palette, unless the indices are intensities and it only says how to display them."""
    if page.photometric != PHOTOMETRIC.PALETTE or file.is_imagej or page.colormap is None:
        return None
    palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    used = palette[: int(indices.max()) + 1].astype(int)
    steps = np.diff(used[:, 0])
    if (used == used[:, :1]).all() and ((steps >= 0).all() or (steps <= 0).all()):
        return None
    return palette


def _extra_samples(page: Any) -> tuple[int, ...]:
    untagged = page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4  # as OpenCV writes
    return tuple(page.extrasamples) or (EXTRASAMPLE.UNASSALPHA,) * untagged


def _dpi(page: Any) -> tuple[float, float] | None:
    known = "XResolution" in page.tags and page.resolutionunit != tifffile.RESUNIT.NONE
    return page.get_resolution(tifffile.RESUNIT.INCH) if known else None


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    with opened(path) as file:
        found, by_gdal = pyramids(file), _needs_gdal(file)
        index = 0 if by_gdal else _chosen(found, variable)
        series, page = found[index][0], found[index][0].keyframe
        alone = by_gdal or all(is_overview(each[0]) for each in found if each[0] is not series)
        admit(series.shape, series.dtype)
        _check_whole(file, series)
        data, axes = _samples(path, series, by_gdal), series.axes
        palette = _colour_palette(file, page, data)
        is_classes = palette is not None and _is_map(page)
        palette = None if is_classes else palette
        content = Content(
            data,
            channel_axis=next((axes.index(a) for a in "SC" if a in axes), None),
            plane=(axes.index("Y"), axes.index("X")) if {"Y", "X"} <= set(axes) else None,
            colours=_COLOURS.get(page.photometric),
            white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
            is_map=by_gdal or _is_map(page),
            is_classes=is_classes,
            orientation=int(page.tags.valueof("Orientation", 1)),
            icc=page.iccprofile,
            dpi=_dpi(page),
            native=_Origin(path, index, data.dtype, alone, by_gdal, palette),
            notes=(f"series {index} restored, the others copied",) * (not alone),
        )
    if palette is not None:
        return replace(content, data=palette[data], channel_axis=data.ndim, colours="RGB")
    extras = _extra_samples(page)
    if alphas := [place for place in range(-len(extras), 0) if extras[place] in _ALPHAS]:
        place = alphas[-1]
        data, alpha = split_alpha(data, axes.index("S"), place)
        associated = extras[place] == EXTRASAMPLE.ASSOCALPHA
        content = replace(
            content, data=data, alpha=alpha, alpha_index=place, premultiplied=associated
        )
    samples = content.data.shape[axes.index("S")] if "S" in axes else 1
    if content.colours and samples != _COLOUR_SAMPLES[content.colours]:
        content = replace(content, colours=None)
    return content
