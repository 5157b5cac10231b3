"""What GDAL reads in a raster and its sidecars."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from fastktd.io.content import Content, Georeference, usable_nodata
from fastktd.io.thumbnails import without_pictures
from fastktd.runtime.arrays import Array

# Parts of GDAL's description that hold the input's values, point to them or summarise them.
_STALE_ELEMENTS = {"SimpleSource", "ComplexSource", "MaskBand", "OverviewList", "Histograms"}
_STALE_KEYS = ("STATISTICS_", "EXIF_", "Raw_profile", "Raw profile")
_XMP = re.compile(rb'<Metadata domain="xml:XMP".*?</Metadata>', re.DOTALL)
_DERIVED_MASKS = {MaskFlags.all_valid, MaskFlags.nodata, MaskFlags.alpha}
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@contextmanager
def _opened(path: Path, driver: str) -> Iterator[Any]:
    # Masks and overviews have no place on a map. Set here, because each batch resets the filters.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
    # The driver is named: a virtual raster called .tif would send GDAL to other files.
    with rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=True):
        try:
            with rasterio.open(path.absolute(), driver=driver) as raster:
                yield raster
        except RasterioIOError as error:
            raise ValueError(f"the file is damaged: {error.__cause__ or error}") from None


def samples(path: Path) -> Array:
    """A GeoTIFF's bands × rows × columns."""
    with _opened(path, "GTiff") as raster:
        return raster.read()


def _description(raster: Any) -> bytes:
    """All that GDAL knows of `raster` but its values, as the XML of a virtual raster."""
    with rasterio.MemoryFile(ext=".vrt") as memory:
        rasterio.shutil.copy(raster, memory.name, driver="VRT", copy_src_mdd=True)
        root = ElementTree.fromstring(_XMP.sub(b"", memory.read()).decode(errors="replace"))
    if raster.driver == "GTiff" and (xmp := raster.tags(ns="xml:XMP").get("xml:XMP")):
        # It stays text, as it is often not well formed. GDAL joins a key and its value with "=".
        key, _, value = without_pictures(xmp.encode()).decode().partition("=")
        domain = ElementTree.SubElement(root, "Metadata", domain="xml:XMP")
        ElementTree.SubElement(domain, "MDI", key=key).text = value
    for parent in list(root.iter()):
        parent[:] = [
            child
            for child in parent
            if child.tag not in _STALE_ELEMENTS
            and child.get("domain") not in ("IMAGE_STRUCTURE", "EXIF")
            and not child.get("key", "").startswith(_STALE_KEYS)
        ]
    return ElementTree.tostring(root)


def _has_overviews_first(raster: Any) -> bool:
    """Whether it is cloud-optimised, which files from before GDAL 3.1 do not state."""
    levels = (None, 0) if raster.overviews(1) else ()
    starts = [int(raster.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1, n) or 0) for n in levels]
    return bool(starts) and 0 < starts[1] < starts[0]


def _layout(raster: Any) -> dict[str, Any]:
    """The creation options that store a GeoTIFF as `raster` is stored."""
    found = raster.tags(ns="IMAGE_STRUCTURE") | raster.tags(1, ns="IMAGE_STRUCTURE")
    layout = {key: found[key] for key in ("PREDICTOR", "NBITS") if key in found}
    rows, columns = raster.block_shapes[0]
    return layout | {
        "COPY_SRC_OVERVIEWS": found.get("LAYOUT") == "COG" or _has_overviews_first(raster),
        "COMPRESS": found.get("COMPRESSION", "NONE"),
        "INTERLEAVE": found.get("INTERLEAVE", "PIXEL"),
        "TILED": not (rows % 16 or columns % 16) and (columns != raster.width or rows == columns),
        "BLOCKXSIZE": columns,
        "BLOCKYSIZE": rows,
    }


def _overview_factors(raster: Any) -> list[int]:
    """rasterio gives ratios of widths, which for small overviews miss the usual powers of two."""
    factors = [1]
    for ratio in raster.overviews(1):
        powers = (2**n for n in range(factors[-1].bit_length(), 32))
        fitting = (p for p in powers if round(raster.width / -(-raster.width // p)) == ratio)
        factors.append(next(fitting, ratio))
    return factors[1:]


def _resampling(raster: Any, content: Content) -> str:
    """Averages, unless the overviews hold only the band's own values, as those of classes do."""
    if content.is_classes:
        return "nearest"
    if not raster.overviews(1) or content.colours:
        return "average"
    reduced = raster.read(1, out_shape=tuple(-(-n // raster.overviews(1)[0]) for n in raster.shape))
    own = np.isin(reduced[reduced == reduced], raster.read(1)).all()  # NaN equals nothing
    return "nearest" if own else "average"


def _masked(raster: Any, content: Content) -> Array | None:
    """Where the raster's mask band hides the data, on the data's axes."""
    flags = set(raster.mask_flag_enums[0])
    if flags & _DERIVED_MASKS or not content.is_one_picture():
        return None
    hidden = raster.read_masks([1] if MaskFlags.per_dataset in flags else None) == 0
    axis = content.channel_axis
    return np.moveaxis(hidden, 0, axis) if isinstance(axis, int) else hidden[0]


def _check_local(raster: Any, sidecars: list[Path]) -> None:
    """GDAL would follow overviews or a mask that point to any other file or address."""
    if "OVERVIEW_FILE" in map(str.upper, raster.tags(ns="OVERVIEWS")):
        raise ValueError("its metadata points to overviews in another file; remove OVERVIEW_FILE")
    for sidecar in sidecars:
        if sidecar.suffix.lower() in (".ovr", ".msk"):
            with sidecar.open("rb") as file:
                if file.read(4) not in _TIFF_MARKS:
                    raise ValueError(f"its sidecar {sidecar.name} is not a TIFF")
        elif sidecar.suffix.lower() == ".xml":  # GDAL would pass over a damaged one
            try:
                ElementTree.fromstring(sidecar.read_text("latin-1"))
            except ElementTree.ParseError as error:
                raise ValueError(f"its sidecar {sidecar.name} is damaged: {error}") from None


def georeferenced(content: Content, path: Path, driver: str, sidecars: list[Path]) -> Content:
    """`content`, read from `path`, with its place on the map, its nodata value and its mask."""
    with _opened(path, driver) as raster:
        _check_local(raster, sidecars)
        # GDAL takes a PNG's transparent colour or index for nodata, and `content` has it as alpha.
        if driver == "GTiff" or (
            raster.count * raster.height * raster.width == content.data.size
            and content.alpha is None
        ):
            content = replace(content, nodata=usable_nodata(raster.nodata, content.data.dtype))
        georeference = Georeference(
            _description(raster),
            content.data.dtype,
            _layout(raster) if driver == "GTiff" else {"COMPRESS": "DEFLATE"},
            _overview_factors(raster),
            _resampling(raster, content),
            raster.scales,
            raster.offsets,
            {sidecar.suffix.lower(): sidecar for sidecar in reversed(sidecars)},
        )
        return replace(
            content, is_map=True, georeference=georeference, masked=_masked(raster, content)
        )
