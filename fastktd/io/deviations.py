"""The standard deviations of a result's fills, as content for a file of their own."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

from fastktd.io.content import Content, Georeference
from fastktd.runtime.arrays import Array


def _of_map(result: Content, place: Georeference, std: Array) -> tuple[Array, Georeference]:
    """The same place and bands, but no alpha, packing or colours, and NaN for nodata."""
    root, scales = ElementTree.fromstring(place.description), np.abs(place.scales)
    bands = root.findall("VRTRasterBand")
    count = std.shape[result.channel_axis] if isinstance(result.channel_axis, int) else 1
    if len(bands) != count + (result.alpha is not None):  # a palette was expanded
        bands, scales = [ElementTree.Element("VRTRasterBand") for _ in range(count)], np.ones(count)
    elif result.alpha is not None:
        del bands[result.alpha_index]
        scales = np.delete(scales, result.alpha_index)
    root[:] = [child for child in root if child.tag != "VRTRasterBand"]
    for number, band in enumerate(bands, 1):
        new = ElementTree.SubElement(root, "VRTRasterBand", band=str(number))
        new.extend(child for child in band if child.tag in ("Description", "UnitType"))
        ElementTree.SubElement(new, "NoDataValue").text = "nan"
    shape = [-1 if axis == result.channel_axis else 1 for axis in range(std.ndim)]
    return std * scales.reshape(shape).astype(std.dtype), replace(
        place,
        description=ElementTree.tostring(root),
        resampling="average",
        scales=(1.0,) * count,
        offsets=(0.0,) * count,
        sidecars={},
    )


def std_content(result: Content, std: Array) -> Content:
    """`std` is in the units that `result` is stored in; the content is in real ones."""
    std, place = std * abs(result.slope), result.georeference
    if place:
        std, place = _of_map(result, place, std)
    return replace(
        result,
        data=std,
        is_std=True,
        georeference=place,
        slope=1.0,
        intercept=0.0,
        nodata=None,
        masked=None,
        alpha=None,
        premultiplied=False,
        white_is_zero=False,
        icc=None,
        notes=(),
    )
