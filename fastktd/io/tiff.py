"""TIFF, through tifffile: plain, ImageJ, OME and GeoTIFF.

A result of the input's own type goes into a copy of the file (`tiff_patching`), which keeps every
tag and every other series. Any other result needs a new file (`tiff_creating`).
"""

import logging
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from fastktd.io import tiff_creating, tiff_patching
from fastktd.io.content import Content, choose, describe, split_alpha
from fastktd.io.limits import Admit
from fastktd.problem.masks import equals_nodata
from fastktd.runtime.arrays import Array

_COLOURS = {PHOTOMETRIC.RGB: "RGB", PHOTOMETRIC.YCBCR: "RGB", PHOTOMETRIC.SEPARATED: "CMYK"}
_COLOUR_SAMPLES = {"RGB": 3, "CMYK": 4}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


@dataclass(frozen=True)
class _Native:
    path: Path
    series: int
    dtype: np.dtype
    alone: bool  # the file holds no other series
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
def _opened(path: Path, mode: Any = "r") -> Iterator[Any]:
    """The file on its own, even if it is one of an OME or Micro-Manager set."""
    tifffile.logger().addHandler(faults := _Faults())
    try:
        with tifffile.TiffFile(path) as file:
            members = set(re.findall(r'urn:uuid:[^"<]*', file.ome_metadata or ""))
            flags: Any = {"is_mmstack": False, "is_ndtiff": False}
            flags |= {"is_shaped": False} if _is_written_by_frame(file) else {}
        flags |= {"is_ome": False} if len(members) > 1 else {}
        with tifffile.TiffFile(path, mode=mode, **flags) as file:
            if not file.series or not len(file.pages) or faults.messages:
                raise ValueError(f"the file is truncated or damaged: {'; '.join(faults.messages)}")
            yield file
    finally:
        tifffile.logger().removeHandler(faults)


def _is_overview(level: Any) -> bool:
    return level.keyframe.is_reduced or level.keyframe.is_subifd


def _pyramids(file: Any) -> list[list[Any]]:
    """Each series, followed by its overviews.

    tifffile also takes an unmarked page of half the size for one, but that may be another picture.
    """
    pyramids = []
    for series in file.series:
        pyramids.append([series, *filter(_is_overview, series.levels[1:])])
        pyramids += [[level] for level in series.levels[1:] if not _is_overview(level)]
    return pyramids


def _chosen(pyramids: list[list[Any]], variable: str | None) -> int:
    """The series that the user names, or else the one that is larger than every other."""
    listed = {str(index): series for index, (series, *_) in enumerate(pyramids)}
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


def _nodata(page: Any) -> float | None:
    """GDAL's tag, unless it is NaN, which is a gap anyway, or the data could not hold it."""
    text = page.tags.valueof("GDAL_NODATA", "nan").strip()
    try:
        value = int(text) if text.lstrip("-").isdigit() else float(text)
        equals_nodata(np.zeros(1, page.dtype), value)
    except ValueError:
        return None
    return value if np.isfinite(value) else None


def _colour_palette(file: Any, page: Any, indices: Array) -> Array | None:
    """The palette, unless the indices are intensities and it only says how to display them."""
    if page.photometric != PHOTOMETRIC.PALETTE or file.is_imagej or page.colormap is None:
        return None
    palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    used = palette[: int(indices.max()) + 1].astype(int)
    steps = np.diff(used[:, 0])
    if (used == used[:, :1]).all() and ((steps >= 0).all() or (steps <= 0).all()):
        return None
    if "GDAL_NODATA" in page.tags or page.is_geotiff:
        raise ValueError("it is a map of classes with a colour table, not of measured values")
    return palette


def _extra_samples(page: Any) -> tuple[int, ...]:
    untagged = page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4  # as OpenCV writes
    return tuple(page.extrasamples) or (EXTRASAMPLE.UNASSALPHA,) * untagged


def _dpi(page: Any) -> tuple[float, float] | None:
    known = "XResolution" in page.tags and page.resolutionunit != tifffile.RESUNIT.NONE
    return page.get_resolution(tifffile.RESUNIT.INCH) if known else None


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    with _opened(path) as file:
        pyramids = _pyramids(file)
        index = _chosen(pyramids, variable)
        series, page = pyramids[index][0], pyramids[index][0].keyframe
        admit(series.shape, series.dtype)
        _check_whole(file, series)
        data, axes = series.asarray(maxworkers=1), series.axes
        palette = _colour_palette(file, page, data)
        content = Content(
            data,
            channel_axis=next((axes.index(a) for a in "SC" if a in axes), None),
            plane=(axes.index("Y"), axes.index("X")) if {"Y", "X"} <= set(axes) else None,
            colours=_COLOURS.get(page.photometric),
            white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
            nodata=_nodata(page),
            is_map=page.is_geotiff or "GDAL_NODATA" in page.tags,
            orientation=int(page.tags.valueof("Orientation", 1)),
            icc=page.iccprofile,
            dpi=_dpi(page),
            native=_Native(path, index, data.dtype, len(pyramids) == 1, palette),
            notes=(f"series {index} restored, the others copied",) * (len(pyramids) > 1),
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


def _indices(colours: Array, palette: Array) -> Array:
    from scipy.spatial import KDTree

    return np.asarray(KDTree(palette).query(colours)[1])


def check(content: Content) -> None:
    native = content.native
    if native and content.data.dtype != native.dtype and not native.alone:
        raise ValueError("--dtype cannot be changed in a TIFF that holds several series")


def write(path: Path, content: Content, suffix: str) -> list[str]:
    native = content.native
    if native is None:
        return tiff_creating.create(path, content, None, None)
    if content.data.dtype != native.dtype:
        with _opened(native.path) as file:
            return tiff_creating.create(path, content, file, file.series[native.series])
    samples, notes = content.with_alpha(), []
    if native.palette is not None:
        samples = _indices(samples, native.palette).astype(native.dtype)
        notes.append("kept to the file's palette (--format png keeps every colour)")
    shutil.copyfile(native.path, path)
    with _opened(path, "r+") as file:
        return notes + tiff_patching.replace_samples(file, _pyramids(file)[native.series], samples)
