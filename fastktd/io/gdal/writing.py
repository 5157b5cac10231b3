"""Writing a GeoTIFF, and the sidecars of any picture.

GDAL writes only to memory, because it does not report every failed write. Python writes the files.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.dtypes import check_dtype, dtype_rev, typename_fwd
from rasterio.enums import Resampling

from fastktd.io.content import Content, Georeference
from fastktd.runtime.arrays import Array

_LOSSLESS = {"NONE", "LZW", "PACKBITS", "DEFLATE", "LZMA", "ZSTD"}
_LOSSLESS |= {"LERC", "LERC_DEFLATE", "LERC_ZSTD"}  # GDAL allows them no error unless asked
_SIDECAR = {"driver": "GTiff", "COMPRESS": "DEFLATE", "TILED": True, "COPY_SRC_OVERVIEWS": True}
_COLOURS = {"RGB": ["Red", "Green", "Blue"], "CMYK": ["Cyan", "Magenta", "Yellow", "Black"]}


def _bands_first(array: Array, content: Content) -> Array:
    """`array`, which is on the data's axes, as bands × rows × columns."""
    assert content.plane is not None
    array = np.moveaxis(array, content.plane, (-2, -1))
    array = array.reshape(-1, *array.shape[-2:])
    return array.astype(np.uint8 if array.dtype == bool else array.dtype.name, copy=False)


def _described(content: Content, georeference: Georeference, count: int) -> Element:
    """The input's description, with new bands if a palette or a transparent colour was expanded."""
    root = ElementTree.fromstring(georeference.description)
    if len(root.findall("VRTRasterBand")) != count:
        root[:] = [child for child in root if child.tag != "VRTRasterBand"]
        for index, colour in enumerate([*_COLOURS.get(content.colours or "", ["Gray"]), "Alpha"]):
            if index < count:
                band = SubElement(root, "VRTRasterBand", band=str(index + 1))
                SubElement(band, "ColorInterp").text = colour
    return root


def _add_source(band: Element, name: str, index: int) -> None:
    source = SubElement(band, "SimpleSource")
    SubElement(source, "SourceFilename").text = name
    SubElement(source, "SourceBand").text = str(index)


@contextmanager
def _in_memory(bands: Array, **tags: object) -> Iterator[Any]:
    count, height, width = bands.shape
    with rasterio.MemoryFile() as memory:
        with memory.open(
            "GTiff", width, height, count, dtype=bands.dtype, photometric="MINISBLACK"
        ) as raster:
            raster.write(bands)
            raster.update_tags(**tags)
        yield memory


@contextmanager
def _staged(
    content: Content, georeference: Georeference, overviews: bool, **options: Any
) -> Iterator[Any]:
    """A GeoTIFF in memory, with the result's values, metadata and mask."""
    bands = _bands_first(content.with_alpha(), content)
    root = _described(content, georeference, len(bands))
    settings = rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_TIFF_INTERNAL_MASK=True)
    with settings, _in_memory(bands) as values, rasterio.MemoryFile() as staged:
        for index, band in enumerate(root.findall("VRTRasterBand"), 1):
            if bands.dtype != np.complex64 or band.get("dataType") != "CInt16":  # NumPy has none
                band.set("dataType", typename_fwd[dtype_rev[bands.dtype.name]])
            _add_source(band, values.name, index)
        virtual = ElementTree.tostring(root, "unicode")
        rasterio.shutil.copy(virtual, staged.name, driver="GTiff", BIGTIFF="IF_SAFER", **options)
        with rasterio.open(staged.name, "r+") as raster:
            # The option COPY_SRC_MDD would copy these, but makes GDAL lose the bands' metadata.
            for index, owner in enumerate([root, *root.findall("VRTRasterBand")]):
                for domain in owner.findall("Metadata[@domain][MDI]"):
                    items = {item.attrib["key"]: item.text or "" for item in domain}
                    if not raster.tags(index, domain.attrib["domain"]):
                        raster.update_tags(index, domain.attrib["domain"], **items)
            factors = georeference.overviews if overviews else []
            if content.masked is not None and (factors or ".msk" not in georeference.sidecars):
                raster.write_mask(~_bands_first(content.masked, content).all(0))
            if factors:
                raster.build_overviews(factors, Resampling[georeference.resampling])
        yield staged


def _encoded(raster: Any, **options: Any) -> bytes:
    with rasterio.MemoryFile() as memory:
        rasterio.shutil.copy(raster, memory.name, BIGTIFF="IF_SAFER", **options)
        return memory.read()


def _lost_domains(path: Path, georeference: Georeference) -> list[str]:
    stated = ElementTree.fromstring(georeference.description).findall("Metadata[@domain]")
    with rasterio.open(path.absolute(), driver="GTiff") as raster:
        lost = {each.attrib["domain"] for each in stated} - set(raster.tag_namespaces())
    return [f"metadata left out: {', '.join(sorted(lost))}"] if lost else []


def check(content: Content) -> None:
    dtype = content.data.dtype
    if dtype.kind != "b" and not check_dtype(dtype.name):
        raise ValueError(f"GeoTIFF cannot hold {dtype.name} values; choose another --dtype")


def write_geotiff(path: Path, content: Content) -> list[str]:
    georeference = content.georeference
    assert georeference is not None
    options, notes = dict(georeference.layout), []
    if options["COMPRESS"] not in _LOSSLESS:
        options["COMPRESS"] = "DEFLATE"
        notes.append("compressed without loss, by Deflate")
    if content.data.dtype != georeference.dtype:
        options = {
            key: value for key, value in options.items() if key not in ("NBITS", "PREDICTOR")
        }
    options |= {"ALPHA": "PREMULTIPLIED"} if content.premultiplied else {}
    options |= {"PHOTOMETRIC": "MINISWHITE"} if content.white_is_zero else {}
    is_cog, overviews = (
        options.pop("COPY_SRC_OVERVIEWS", False),
        ".ovr" not in georeference.sidecars,
    )
    with _staged(content, georeference, overviews, **({} if is_cog else options)) as staged:
        if is_cog:  # only a copy can put the overviews before the picture
            path.write_bytes(
                _encoded(staged.name, driver="GTiff", COPY_SRC_OVERVIEWS=True, **options)
            )
        else:
            path.write_bytes(staged.read())
    return notes + _lost_domains(path, georeference)


def _auxiliary(content: Content, georeference: Georeference) -> bytes:
    """An .aux.xml, which is a virtual raster's description under other names."""
    root = _described(content, georeference, len(_bands_first(content.with_alpha(), content)))
    root.tag, root.attrib = "PAMDataset", {}
    for band in root.findall("VRTRasterBand"):
        band.tag, band.attrib = "PAMRasterBand", {"band": band.attrib["band"]}
    return ElementTree.tostring(root)


def write_sidecars(path: Path, content: Content, world_suffix: str) -> None:
    """Give `path` the kinds of sidecar that the input had, made again from the result."""
    georeference = content.georeference
    assert georeference is not None
    for kind, source in georeference.sidecars.items():
        if kind == ".xml":
            Path(f"{path}.aux.xml").write_bytes(_auxiliary(content, georeference))
        elif kind == ".ovr":
            if georeference.overviews and content.is_one_picture():
                with (
                    _staged(content, georeference, True) as staged,
                    rasterio.open(staged.name, overview_level=0) as first,
                ):
                    Path(f"{path}.ovr").write_bytes(_encoded(first, **_SIDECAR))
        elif kind == ".msk":
            if content.masked is not None:
                shown = 255 * _bands_first(~content.masked, content)
                count = len(_bands_first(content.with_alpha(), content))
                flags = {
                    f"INTERNAL_MASK_FLAGS_{n + 1}": 2 * (len(shown) == 1) for n in range(count)
                }
                with _in_memory(shown, **flags) as mask:
                    Path(f"{path}.msk").write_bytes(_encoded(mask.name, **_SIDECAR))
        else:
            shutil.copyfile(source, path.with_suffix(kind if kind == ".prj" else world_suffix))
