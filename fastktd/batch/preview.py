"""Pictures of a restoration: before, after and their difference."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fastktd.io.content import Content
from fastktd.io.orientation import upright
from fastktd.problem.masks import equals_nodata
from fastktd.runtime.arrays import Array, Bools

_SMALLEST_SIDE, _LARGEST_SIDE = 256, 1024
_CAPTION_HEIGHT, _MARGIN = 24, 4
_GAP_COLOUR = (255, 0, 255)
_SHOWN_PERCENTILES = (0.5, 99.5)  # a few wild entries must not flatten the rest


def sheet(rows: Sequence[Sequence[tuple[str, Image.Image]]]) -> Image.Image:
    """Captioned pictures of one size, in a grid."""
    width, height = rows[0][0][1].size
    width, height = max(width, _SMALLEST_SIDE) + _MARGIN, height + _CAPTION_HEIGHT
    page = Image.new("RGB", (width * len(rows[0]) - _MARGIN, height * len(rows)), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(14)
    for y, row in enumerate(rows):
        for x, (caption, picture) in enumerate(row):
            pen.text((x * width + _MARGIN, y * height + _MARGIN), caption, "black", font)
            page.paste(picture, (x * width, y * height + _CAPTION_HEIGHT))
    return page


def _middle_slice(array: Array, content: Content) -> Array:
    """Rows × columns × (1 or 3) values from the middle of every other axis."""
    array = np.broadcast_to(array, content.data.shape)
    array = upright(array, content.orientation, content.plane)
    channel = content.channel_axis if isinstance(content.channel_axis, int) else None
    others = [axis for axis in range(array.ndim) if axis != channel]
    longest = sorted(sorted(others, key=lambda axis: array.shape[axis])[-2:])
    plane = content.plane if content.plane and channel not in content.plane else longest
    shown = [*plane] if channel is None else [*plane, channel]
    array = array[tuple(slice(None) if a in shown else n // 2 for a, n in enumerate(array.shape))]
    array = array.transpose([sorted(shown).index(axis) for axis in shown])
    array = array[..., None] if channel is None else array
    array = array if array.ndim == 3 else array[None]
    bands = array.shape[2]
    return array[..., :3] if bands in (3, 4) else array[..., [bands // 2]]


def _picture(values: Array, low: float, high: float) -> Image.Image:
    height, width = values.shape[:2]
    if 1 in (height, width):
        return _curve((values.mean(2).ravel() - low) / (high - low))
    levels = np.nan_to_num(np.clip((values - low) / (high - low), 0, 1)) * 255
    pixels = np.broadcast_to(levels.round(), (height, width, 3)).astype(np.uint8)
    pixels[np.isnan(values).any(2)] = _GAP_COLOUR
    zoom = max(_SMALLEST_SIDE // max(height, width), 1)
    return Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1))


def _curve(heights: Array) -> Image.Image:
    picture = Image.new("RGB", (2 * _SMALLEST_SIDE, _SMALLEST_SIDE), "whitesmoke")
    pen, places = ImageDraw.Draw(picture), np.linspace(0, picture.width - 1, len(heights))
    points = np.stack([places, (1 - np.clip(heights, 0, 1)) * (picture.height - 1)], axis=1)
    for run in np.ma.clump_unmasked(np.ma.masked_invalid(heights)):
        pen.line(points[run].ravel().tolist(), "black")
        pen.point(points[run].ravel().tolist(), "black")
    return picture


def _values(array: Array, content: Content) -> Array:
    """What is shown of `array`, NaN at its gaps. A large picture is cropped, to keep its grain."""
    array = _cropped(_middle_slice(array, content))
    values = (np.abs(array) if np.iscomplexobj(array) else array).astype(np.float64)
    values[np.isinf(values)] = np.nan
    if content.nodata is not None:
        values[equals_nodata(array, content.nodata)] = np.nan
    return 255 - values if content.colours == "CMYK" or content.white_is_zero else values


def _cropped(array: Array) -> Array:
    top, left = (max(side - _LARGEST_SIDE, 0) // 2 for side in array.shape[:2])
    return array[top : top + _LARGEST_SIDE, left : left + _LARGEST_SIDE]


def draw(
    path: Path, content: Content, result: Array, masks: dict[str, Bools], std: Array | None = None
) -> None:
    before, after = _values(content.data, content), _values(result, content)
    change = after - np.nan_to_num(before)
    for name in masks.keys() & {"missing", "observed"}:
        before[_cropped(_middle_slice(masks[name], content)) == (name == "missing")] = np.nan
    known = after[~np.isnan(after)]
    low, high = np.percentile(known, _SHOWN_PERCENTILES) if known.size else (0, 1)
    if content.data.dtype == np.uint8 and content.colours:
        low, high = 0, 255
    high = high if high > low else low + max(abs(low), 1)
    reach = float(np.percentile(np.abs(np.nan_to_num(change)), _SHOWN_PERCENTILES[1]))
    reach = reach or float(np.abs(np.nan_to_num(change)).max()) or 1.0
    panels = [
        ("before", _picture(before, low, high)),
        ("after", _picture(after, low, high)),
        (f"difference (white: +{reach * abs(content.slope):.3g})", _picture(change, -reach, reach)),
    ]
    if std is not None:
        sizes = _cropped(_middle_slice(std, content))
        most = (
            float(np.percentile(sizes[sizes > 0], _SHOWN_PERCENTILES[1]))
            if (sizes > 0).any()
            else 1
        )
        panels.append((f"std (white: {most * abs(content.slope):.3g})", _picture(sizes, 0, most)))
    sheet([panels]).save(path, "PNG")
