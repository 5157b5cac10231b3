"""A new NetCDF 4 file, which is HDF5 too, for floats that the input's own types cannot hold."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from fastktd.io.netcdf.classic import LOCK
from fastktd.io.netcdf.variables import Variable
from fastktd.problem.conventions import OF_VALUES

# HDF5's record of a dimension. Names that begin with "_" are NetCDF's own.
_RESERVED = ("CLASS", "NAME", "DIMENSION_LABELS")


def _dimension(file: Any, path: str, length: int) -> Any:
    group, _, name = path.rpartition("/")
    owner = file.createGroup(group) if group else file
    return owner.dimensions.get(name) or owner.createDimension(name, length)


def add(file: Any, name: str, like: Variable, values: Any, derived: bool) -> None:
    """Write `values`, which may be a Dask array, on the axes of `like` and with its attributes."""
    attrs = {k: v for k, v in like.attrs.items() if not (derived and k in OF_VALUES)}
    fill = np.nan if derived else attrs.get("_FillValue")
    with LOCK:
        dims = [
            _dimension(file, path or f"axis{axis}_{length}", length)
            for axis, (path, length) in enumerate(zip(like.dims, like.shape, strict=True))
        ]
        new = file.createVariable(name, values.dtype, dims, "zlib", complevel=1, fill_value=fill)
        new.set_auto_maskandscale(False)
        new.setncatts({k: v for k, v in attrs.items() if k[0] != "_" and k not in _RESERVED})
        if isinstance(values, np.ndarray):
            new[...] = values
            return
    values.store(new, lock=LOCK)


@contextmanager
def created(path: Path, coordinates: Mapping[str, Variable]) -> Iterator[Any]:
    with LOCK:
        file = netCDF4.Dataset(path, "w")
    try:
        for name, variable in coordinates.items():
            add(file, name, variable, variable[...], derived=False)
        yield file
    finally:
        with LOCK:
            file.close()
