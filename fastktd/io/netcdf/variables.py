"""A variable of a NetCDF or HDF5 file, as it is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastktd.runtime.arrays import Array, Shape

_MARKS = ("_FillValue", "missing_value", "valid_min", "valid_max", "valid_range")


def _plain(value: Any) -> Any:
    """An attribute as text or a number, where the file has bytes or an array of one."""
    value = value.ravel()[0] if isinstance(value, np.ndarray) and value.size == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@dataclass
class Variable:
    shape: Shape
    dtype: np.dtype
    dims: tuple[str, ...]  # the path of each one's coordinate; "" where it has no name
    attrs: dict[str, Any]
    read: Callable[[Any], Array]
    chunks: Shape | None = None
    is_hollow: Callable[[], bool] = lambda: False  # it stores next to nothing of what it claims

    def __post_init__(self) -> None:
        self.attrs = {name: _plain(value) for name, value in self.attrs.items()}
        self._stored = self.dtype = self.dtype.newbyteorder("=")
        if self.dtype.kind == "i" and str(self.attrs.pop("_Unsigned", "")).lower() == "true":
            self.dtype = np.dtype(f"u{self.dtype.itemsize}")  # NetCDF 3 has only signed ones
            for name in self.attrs.keys() & _MARKS:
                self.attrs[name] = np.array(self.attrs[name]).astype(self.dtype)[()]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, region: Any) -> Array:
        return np.asarray(self.read(region)).astype(self.dtype, copy=False)

    def as_stored(self, values: Array) -> Array:
        return values.view(self._stored)
