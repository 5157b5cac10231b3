"""A new TIFF, for a result from another format or of another dtype."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from fastktd.io.content import Content
from fastktd.io.tiff.patching import lossless_compression

# Tags that tifffile writes itself, that point into the old file, or that depend on the old dtype.
_NOT_COPIED = {*tifffile.TIFF.TAG_FILTERED, 263, 270, 296, 305, 320, 340, 341, 347, 34675}
_NOT_COPIED |= {*range(280, 284), *range(512, 533)}
_POINTERS = {34665: "EXIF", 34853: "GPS"}
_IMAGEJ_DTYPES = ("uint8", "uint16", "int16", "float32")
_OME_TYPES = {"float32": "float", "float64": "double", "bool": "bit", "complex64": "complex"}


def _layout(content: Content) -> dict[str, Any]:
    """Spelt out, because tifffile would take a stack of three or four slices for colour."""
    samples, axis = content.with_alpha(), content.channel_axis
    photometric = {"RGB": "rgb", "CMYK": "separated", None: "minisblack"}[content.colours]
    layout: dict[str, Any] = {"photometric": photometric}
    several = isinstance(axis, int) and samples.ndim >= 3 and samples.shape[axis] > 1
    together = several and axis in (samples.ndim - 1, samples.ndim - 3)
    if together and (content.colours or content.alpha is not None or axis == samples.ndim - 1):
        layout["planarconfig"] = "contig" if axis == samples.ndim - 1 else "separate"
    if content.alpha is not None:
        layout["extrasamples"] = ["unassalpha"]
    return layout


def _copied_tags(page: Any) -> list[tuple[Any, ...]]:
    return [(*tag.astuple()[:4], True) for tag in page.tags if tag.code not in _NOT_COPIED]


def _described(file: Any, series: Any, dtype: np.dtype) -> dict[str, Any]:
    """How the axes and the calibration are stated, in the input's own convention."""
    page = series.keyframe
    if file.is_imagej and dtype.name not in _IMAGEJ_DTYPES:
        raise ValueError(f"ImageJ cannot hold {dtype.name}, only {', '.join(_IMAGEJ_DTYPES)}")
    if page.is_shaped:
        stated = file.shaped_metadata[0] if file.is_shaped else {}  # not if written by frame
        return {"metadata": {k: v for k, v in stated.items() if k != "shape"}}
    text = page.description
    if page.is_ome:
        kind = _OME_TYPES.get(dtype.name, dtype.name)
        text = re.sub(r'(<(?:\w+:)?Pixels\b[^>]*?\s(?:Pixel)?Type=")\w+', rf"\g<1>{kind}", text)
        text = re.sub(r'\sSignificantBits="\d+"', "", text)
    return {"description": text.encode() or None, "metadata": None}


def _like(file: Any, series: Any, content: Content) -> dict[str, Any]:
    page = series.keyframe
    settings = _described(file, series, content.data.dtype) | {
        "byteorder": file.byteorder,
        "compression": lossless_compression(page),
        "tile": (page.tilelength, page.tilewidth) if page.is_tiled else None,
        "resolution": [page.tags.valueof(f"{axis}Resolution", (1, 1)) for axis in "XY"],
        "resolutionunit": page.resolutionunit if "XResolution" in page.tags else "none",
        "software": page.software.encode() or False,
        "extratags": _copied_tags(page),
    }
    if file.is_bigtiff:
        settings["bigtiff"] = True
    if page.samplesperpixel > 1:
        settings["planarconfig"] = page.planarconfig
    if page.extrasamples:
        settings["extrasamples"] = page.extrasamples
    if page.photometric not in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.YCBCR):
        settings["photometric"] = page.photometric
    return settings


def lost_tags(old: Any, new: Any) -> list[str]:
    """A note on the tags of the page `old` that GDAL did not write to `new`."""
    # GDAL states these in its own way: the encoding, the georeferencing and the statistics.
    restated = (_NOT_COPIED - {270, 305, 34675, *_POINTERS}) | {266, 33550, 33922, 34264}
    restated |= {34736, 34737, 42112, 50674}
    lost = [tag.name for tag in old.tags if tag.code not in restated and tag.code not in new.tags]
    return [f"tags left out: {', '.join(lost)}"] if lost else []


def create(path: Path, content: Content, file: Any, series: Any) -> list[str]:
    """Write `content`, with the tags of `series` in the open `file` if it came from a TIFF."""
    settings, lost = _layout(content), []
    if file is None:
        settings |= {"compression": "zlib", "resolution": content.dpi}
        lost += ["EXIF"] if content.exif else []
    else:
        settings |= _like(file, series, content)
        lost += [name for code, name in _POINTERS.items() if code in series.keyframe.tags]
        lost += ["overviews"] if len(series.levels) > 1 or len(file.series) > 1 else []
        lost += ["palette"] if series.keyframe.colormap is not None else []
    # In memory: to a real file tifffile writes through NumPy, which ignores an error in flushing.
    samples, buffer = content.with_alpha(), io.BytesIO()
    tifffile.imwrite(buffer, samples, iccprofile=content.icc, maxworkers=1, **settings)
    path.write_bytes(buffer.getbuffer())
    return [f"{' and '.join(lost)} left out of the new TIFF"] if lost else []
