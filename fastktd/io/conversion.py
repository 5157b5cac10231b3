"""Content that moves from one format to another."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fastktd.io import thumbnails
from fastktd.io.content import Content, Georeference, opaque
from fastktd.io.formats import JPEG, PNG, TIFF, Format
from fastktd.io.orientation import upright, without_orientation
from fastktd.problem.casting import cast
from fastktd.problem.masks import equals_nodata


def in_real_units(content: Content) -> Content:
    if (content.slope, content.intercept) == (1, 0):
        return content
    data = content.data * content.slope + content.intercept
    if content.nodata is not None:
        data = np.where(equals_nodata(content.data, content.nodata), np.nan, data)
    return replace(content, data=data, slope=1.0, intercept=0.0, nodata=None)


def _as_array(content: Content, georeference: Georeference) -> Content:
    """A map for a format with no metadata: in real units, with NaN for nodata if it was scaled."""
    data, notes = content.data, ["georeferencing left out"]
    if set(georeference.scales) != {1} or set(georeference.offsets) != {0}:
        gaps = np.zeros((), bool) if content.masked is None else content.masked
        gaps = gaps if content.nodata is None else gaps | equals_nodata(data, content.nodata)
        shape = [-1 if axis == content.channel_axis else 1 for axis in range(data.ndim)]
        scales, offsets = (
            np.reshape(
                values if content.alpha is None else np.delete(values, content.alpha_index), shape
            )
            for values in (georeference.scales, georeference.offsets)
        )
        dtype = np.result_type(data, np.float32)
        data = np.where(gaps, np.nan, data * scales + offsets).astype(dtype)
        notes.append("scale and offset applied")
    elif content.masked is not None and content.masked.any():
        notes.append("its mask band left out")
    return replace(content, data=data, georeference=None, notes=(*content.notes, *notes))


def _as_map(content: Content, georeference: Georeference, target: Format) -> Content:
    """A map for another format of pictures, which needs sidecars for what a GeoTIFF holds itself.

    It is not turned upright, because its georeferencing describes it as it is stored.
    """
    kinds = [".xml"] + [".msk"] * (content.masked is not None)
    sidecars = dict.fromkeys(kinds if target != TIFF else [], Path()) | georeference.sidecars
    return replace(content, georeference=replace(georeference, sidecars=sidecars), orientation=1)


def converted(content: Content, source: Format, target: Format) -> Content:
    """`content` as `target` must store it: upright, in real units, without `source`'s own parts."""
    if source == target:
        return content
    if not target.takes_others:
        raise ValueError(f"{source.name} cannot be written as {target.name}")
    note = f"converted to {target.name}; what only {source.name} holds is left behind"
    content = replace(content, notes=(note, *(n for n in content.notes if n == thumbnails.NOTE)))
    if content.georeference and target.gdal_driver:
        content = _as_map(content, content.georeference, target)
    elif content.georeference:
        content = _as_array(content, content.georeference)
    data, alpha = in_real_units(content).data, content.alpha
    if content.premultiplied and alpha is not None:
        data = cast(data / np.where(alpha, alpha / opaque(alpha.dtype), 1), data.dtype)
    if content.white_is_zero and target in (PNG, JPEG) and data.dtype.kind in "bu":
        data = ~data
    return replace(
        content,
        data=upright(data, content.orientation, content.plane),
        alpha=None if alpha is None else upright(alpha, content.orientation, content.plane),
        alpha_index=-1,
        premultiplied=False,
        exif=content.exif if content.orientation == 1 else without_orientation(content.exif),
        orientation=1,
        native=None,
    )
