"""Which module reads and writes which file. Importing this loads none of them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from fastktd.io.content import Content
from fastktd.io.limits import Admit


@dataclass(frozen=True)
class Format:
    """A format's module has `read(path, variable, admit)` and `write(path, content, suffix)`.

    `write` raises if any write fails, and returns notes for the user.
    A format that cannot hold every content also has `check(content)`, which raises if it cannot
    hold this one. Video is streamed instead. Each of `ARCHIVES` has an `Archive`, `Opened`.
    """

    name: str
    module_name: str
    suffixes: tuple[str, ...]
    takes_others: bool = False
    column_major: bool = False  # stacks grow along the last axes, not the first
    gdal_driver: str | None = None  # where a picture can be a map
    world_suffixes: tuple[str, ...] = ()  # of its world file, the usual one first

    def module(self) -> ModuleType:
        return import_module(f"fastktd.io.{self.module_name}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, ImportError, MemoryError):
            raise
        except Exception as error:  # each decoder has its own kinds
            raise ValueError(f"cannot read it as {self.name}: {error}") from None

    def read(self, path: Path, variable: str | None, admit: Admit, **table: Any) -> Content:
        """`table` holds any of the options that only `TABLES` take."""
        with self.reading():
            content = self.module().read(path, variable, admit, **table if self in TABLES else {})
            found = sidecars_read(path)
            if not (content.is_map or found):
                return content
            gdal = import_module("fastktd.io.gdal.reading")
            return gdal.georeferenced(content, path, self.gdal_driver, found)

    def write(self, path: Path, content: Content, suffix: str) -> list[str]:
        """Write `content` and its sidecars, and return notes for the user."""
        notes = self.module().write(path, content, suffix)
        if content.georeference:
            gdal = import_module("fastktd.io.gdal.writing")
            gdal.write_sidecars(path, content, self.world_suffixes[0])
        return notes


PNG = Format("PNG", "png", (".png",), True, gdal_driver="PNG", world_suffixes=(".pgw", ".pngw"))
JPEG = Format(
    "JPEG",
    "jpeg",
    (".jpg", ".jpeg"),
    True,
    gdal_driver="JPEG",
    world_suffixes=(".jgw", ".jpgw", ".jpegw"),
)
TIFF = Format(
    "TIFF",
    "tiff",
    (".tif", ".tiff"),
    True,
    gdal_driver="GTiff",
    world_suffixes=(".tfw", ".tifw", ".tiffw"),
)
NPY = Format("NumPy", "npy", (".npy",), takes_others=True)
NPZ = Format("NumPy archive", "npz", (".npz",))
MAT = Format("MATLAB", "mat", (".mat",), column_major=True)
NIFTI = Format("NIfTI", "nifti", (".nii", ".nii.gz"), column_major=True)
VIDEO = Format("video", "video", (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm"))
FITS = Format("FITS", "fits", (".fits", ".fit", ".fts", ".fits.gz", ".fits.fz"))
NETCDF = Format("NetCDF or HDF5", "netcdf", (".nc", ".nc4", ".h5", ".hdf5", ".he5"))
ARCHIVES = (FITS, NETCDF)
TABLES = (
    Format("CSV", "tables.csv", (".csv",)),
    Format("TSV", "tables.csv", (".tsv",)),
    Format("Parquet", "tables.parquet", (".parquet",)),
)
WITH_VARIABLES = (NPZ, MAT, *ARCHIVES, *TABLES)

_ALL = (PNG, JPEG, TIFF, NPY, NIFTI, VIDEO, *WITH_VARIABLES)
BY_SUFFIX = {suffix: kind for kind in _ALL for suffix in kind.suffixes}
_EXTRA_OF_PACKAGE = {
    **dict.fromkeys(("pandas", "pyarrow", "chardet", "clevercsv"), "tables"),
    **dict.fromkeys(("xarray", "netCDF4"), "netcdf"),
    "astropy": "fits",
    "h5py": "mat",
    "nibabel": "nifti",
    "av": "video",
    "zarr": "dask",
    "dask": "dask",
}
# GDAL finds some sidecars by the file's whole name, and others by its stem.
_AFTER_NAME = (".aux.xml", ".ovr", ".ovr.aux.xml", ".msk", ".msk.ovr")
_AFTER_STEM = (".wld", ".prj")


def suffix_of(path: Path) -> str:
    """The known suffix that `path` ends in, in lower case, or else ""."""
    name = path.name.lower()
    return next((suffix for suffix in BY_SUFFIX if name.endswith(suffix)), "")


def without_suffix(path: Path) -> Path:
    return path.with_name(path.name[: -len(suffix_of(path)) or None] or path.name)


def format_of(path: Path) -> Format:
    if not suffix_of(path):
        raise ValueError(f"{path.name} ends in none of {' '.join(BY_SUFFIX)}")
    return BY_SUFFIX[suffix_of(path)]


def _in_either_case(path: Path, endings: Iterable[str]) -> list[Path]:
    """The files that are named `path` and one of `endings`."""
    spellings = ((f"{path}{end}", f"{path}{end.upper()}") for end in endings)
    return [Path(file) for pair in spellings if (file := next(filter(os.path.isfile, pair), None))]


def sidecars_read(path: Path) -> list[Path]:
    """The files beside a picture that place it on a map, mask it or hold its overviews."""
    worlds = BY_SUFFIX.get(suffix_of(path), NPY).world_suffixes
    if not worlds:
        return []
    by_stem = _in_either_case(without_suffix(path), worlds + _AFTER_STEM)
    return _in_either_case(path, _AFTER_NAME) + by_stem


def sidecars(path: Path) -> list[Path]:
    """The sidecars of `path` that no other picture shares, and that may thus go when it does."""
    if not (found := sidecars_read(path)):
        return []
    others = _in_either_case(without_suffix(path), set(BY_SUFFIX) - {suffix_of(path)})
    shared = {file for other in others for file in sidecars_read(other)}
    if _in_either_case(without_suffix(path), [".shp"]):  # a shapefile has a .prj too
        shared.update(_in_either_case(without_suffix(path), [".prj"]))
    return [file for file in found if file not in shared]


def is_store(path: Path) -> bool:
    """Whether `path` is the folder of a Zarr array or group."""
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def install_hint(package: str | None) -> str | None:
    """What to tell a user who lacks the optional reader `package`."""
    if package not in _EXTRA_OF_PACKAGE:
        return None
    return (
        f"this format needs {package}: run `pip install {package}`, "
        f'or `pip install ".[{_EXTRA_OF_PACKAGE[package]}]"` in a clone of fastktd'
    )
