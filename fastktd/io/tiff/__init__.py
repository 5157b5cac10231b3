"""TIFF: plain, ImageJ and OME through tifffile, and GeoTIFF through GDAL.

A result of the input's own type goes into a copy of the file (`patching`), which keeps every tag
and every other series. Any other result needs a new file (`creating`).
"""

import shutil
from importlib import import_module
from pathlib import Path

import numpy as np

from fastktd.io.content import Content
from fastktd.io.tiff import creating, patching, previews
from fastktd.io.tiff.reading import opened, pyramids, read
from fastktd.runtime.arrays import Array

__all__ = ["check", "read", "write"]


def _indices(colours: Array, palette: Array) -> Array:
    from scipy.spatial import KDTree

    return np.asarray(KDTree(palette).query(colours)[1])


def _is_for_gdal(content: Content) -> bool:
    return content.native.by_gdal if content.native else content.georeference is not None


def check(content: Content) -> None:
    native = content.native
    if _is_for_gdal(content):
        import_module("fastktd.io.gdal.writing").check(content)
    elif native and content.data.dtype != native.dtype and not native.alone:
        raise ValueError("--dtype cannot be changed in a TIFF that holds several series")


def write(path: Path, content: Content, suffix: str) -> list[str]:
    native = content.native
    if _is_for_gdal(content):
        notes = import_module("fastktd.io.gdal.writing").write_geotiff(path, content)
        if native:
            with opened(native.path) as old, opened(path) as new:
                notes += creating.lost_tags(old.pages.first, new.pages.first)
        return notes
    if native is None or (content.is_std and (content.colours or not native.alone)):
        return creating.create(path, content, None, None)
    if content.data.dtype != native.dtype or content.is_std:
        with opened(native.path) as file:
            notes = creating.create(path, content, file, file.series[native.series])
        with opened(path, "r+") as file:
            return notes + previews.clean_tags(file)
    samples, notes = content.with_alpha(), []
    if native.palette is not None:
        samples = _indices(samples, native.palette).astype(native.dtype)
        notes.append("kept to the file's palette (--format png keeps every colour)")
    shutil.copyfile(native.path, path)
    with opened(path, "r+") as file:
        levels = pyramids(file)[native.series]
        remade, remarks = previews.remade(file, levels, samples)
        notes += remarks + previews.clean_tags(file)
        return notes + patching.replace_samples(file, levels, samples, remade)
