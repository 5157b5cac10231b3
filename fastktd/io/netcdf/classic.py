"""NetCDF 3, through netCDF4. Values are overwritten in a copy of the file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

import netCDF4
import numpy as np

from fastktd.io.netcdf.variables import Variable
from fastktd.runtime.arrays import Array
from fastktd.runtime.forks import fork_safe

_READ_AHEAD = 1 << 14  # bytes
LOCK = fork_safe()  # the C library is not safe for threads, even on different files


@contextmanager
def _opened(path: Path, mode: Literal["r", "r+"]) -> Iterator[Any]:
    with LOCK:
        file = netCDF4.Dataset(path, mode)
        file.set_auto_maskandscale(False)
    try:
        yield file
    finally:
        with LOCK:
            file.close()


def _check_whole(path: Path, file: Any) -> None:
    """The C library reads what a cut file lacks as zeros, unless the file is in memory.

    There it also fails if little follows the header, so a small file goes to SciPy's reader.
    """
    from scipy.io import netcdf_file

    claimed = sum(math.prod(v.shape) * v.dtype.itemsize for v in file.variables.values())
    with suppress(ValueError, TypeError, IndexError, RuntimeError, PermissionError):
        if claimed > _READ_AHEAD:
            with netCDF4.Dataset("mapped", memory=np.memmap(path, mode="r").data) as mapped:
                mapped.set_auto_maskandscale(False)
                for variable in filter(np.size, mapped.variables.values()):
                    variable[(-1,) * variable.ndim]
        elif file.data_model != "NETCDF3_64BIT_DATA":  # which SciPy does not know
            netcdf_file(path, mmap=False).close()
        if claimed < path.stat().st_size:
            return
    raise ValueError("it is cut short: its header claims more than it holds")


def _read(variable: Any, region: Any) -> Array:
    with LOCK:
        return variable[region]


@contextmanager
def variables(path: Path) -> Iterator[dict[str, Variable]]:
    with _opened(path, "r") as file:
        with LOCK:
            _check_whole(path, file)
            found = {}
            for name, v in file.variables.items():
                # Entries that were never written hold a default, which in bytes is ordinary data.
                default = netCDF4.default_fillvals[v.dtype.str[1:]]
                attrs = {"_FillValue": v.dtype.type(default)} if v.dtype.itemsize > 1 else {}
                attrs = vars(v) if "missing_value" in vars(v) else attrs | vars(v)
                found[name] = Variable(v.shape, v.dtype, v.dimensions, attrs, partial(_read, v))
        yield found


class Editor:
    def __init__(self, file: Any) -> None:
        self._file = file

    def clear(self, name: str) -> None:
        """Nothing to do: every value has a fixed place."""

    def write(self, name: str, region: Any, values: Array) -> None:
        with LOCK:
            self._file[name][region] = values

    def set(self, name: str, attribute: str, value: Array) -> None:
        with LOCK:
            self._file[name].setncattr(attribute, value)


@contextmanager
def editing(path: Path) -> Iterator[Editor]:
    with _opened(path, "r+") as file:
        yield Editor(file)
