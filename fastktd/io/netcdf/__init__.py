"""NetCDF and plain HDF5, read by CF's conventions. Values stay as stored, packed or not."""

import math
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fastktd import running
from fastktd.io.archives import Archive, Put
from fastktd.io.content import Content, usable_nodata
from fastktd.io.limits import Admit
from fastktd.io.netcdf.variables import Variable
from fastktd.keywords import Restoring
from fastktd.problem.datasets import coordinates, described_by_cf, measured
from fastktd.problem.parts import Part, Split
from fastktd.runtime.arrays import Array
from fastktd.tasks.task import Task

_PACKING = ("scale_factor", "add_offset")
_CHUNK_BYTES = 1 << 24


def _decoded(coordinate: Variable, dimension: str) -> xr.Variable:
    """A coordinate, with dates in place of CF's "days since …"."""
    attrs = {
        k: v
        for k, v in coordinate.attrs.items()
        if k in ("units", "calendar", "axis", "standard_name")
    }
    variable = xr.Variable(dimension, coordinate[...], attrs)
    with suppress(ValueError, OverflowError):  # such as "months since", which are even anyway
        return xr.coders.CFDatetimeCoder().decode(variable).load()
    return variable


def _run(
    labels: dict[str, Any], others: list[str], task: Task, data: Any, keywords: Restoring
) -> Any:
    labelled = xr.DataArray(data, **labels)
    said = described_by_cf(labelled, running.description_in(keywords))
    split = Split([Part("", labelled, said)], lambda results: results[0].data)
    return running.run_parts(task, split, keywords, others)


class Opened(Archive):
    def __init__(self, path: Path) -> None:
        super().__init__()
        with path.open("rb") as stream:
            version = "classic" if stream.read(3) == b"CDF" else "hdf5"
        self._path, self._version = path, import_module(f"{__name__}.{version}")
        self._all: dict[str, Variable] = self.enter_context(self._version.variables(path))
        self.arrays = {n: v for n, v in self._all.items() if v.dtype.kind in "biufc" and v.ndim}
        self.measured = measured(self._all)

    def _labels(self, variable: Variable) -> dict[str, Any]:
        """The keywords that make a DataArray of its values."""
        names = [path.rpartition("/")[2] for path in variable.dims]
        dims = [n if n and names.count(n) == 1 else f"axis {a}" for a, n in enumerate(names)]
        coords = {}
        for dim, path, length in zip(dims, variable.dims, variable.shape, strict=True):
            if path in self._all and self._all[path].shape == (length,):
                coords[dim] = _decoded(self._all[path], dim)
            for other in self._all.values():
                if "cf_role" in other.attrs and other.dims[:1] == (path,):
                    coords[dim] = xr.Variable(dim, np.arange(length), other.attrs)
        attrs = {name: value for name, value in variable.attrs.items() if name not in _PACKING}
        return {"coords": coords, "dims": dims, "attrs": attrs}

    def _content(self, name: str, data: Any) -> Content:
        variable = self.arrays[name]
        attrs, axes = variable.attrs, len(variable.shape)
        marks = np.ravel(attrs.get("_FillValue", attrs.get("missing_value", np.nan)))
        return Content(
            data,
            channel_axis=None if any(variable.dims) else "auto",
            plane=(axes - 2, axes - 1) if axes > 1 and any(variable.dims) else None,
            nodata=usable_nodata(
                marks[0].item() if marks.dtype.kind in "iuf" else None, data.dtype
            ),
            slope=float(attrs.get("scale_factor", 1)),
            intercept=float(attrs.get("add_offset", 0)),
            dims=variable.dims,
            run=partial(_run, self._labels(variable) | {"name": name}, list(self.arrays)),
        )

    def content(self, name: str) -> Content:
        return self._content(name, self.arrays[name][...])

    def lazy_content(self, name: str) -> Content:
        import dask.array as da

        variable = self.arrays[name]
        if variable.is_hollow():
            raise ValueError(
                f"{name} claims {math.prod(variable.shape):.3g} entries, but stores next to none"
            )
        chunks = da.core.normalize_chunks(
            "auto", variable.shape, _CHUNK_BYTES, variable.dtype, variable.chunks
        )
        meta = np.empty((0,) * variable.ndim, variable.dtype)
        return self._content(name, da.from_array(variable, chunks, name=False, meta=meta))

    def _put(self, editor: Any, name: str, content: Content) -> None:
        variable, extremes = self.arrays[name], list[Array]()

        def write(values: Array, block_info: Any = None) -> Array:
            spans = block_info[0]["array-location"] if block_info else [(None,)]
            editor.write(name, tuple(slice(*span) for span in spans), variable.as_stored(values))
            if "actual_range" in variable.attrs:
                known = values[np.isfinite(values) & (values != content.nodata)]
                extremes.extend([known.min(), known.max()] if known.size else [])
            return np.zeros((1,) * values.ndim)

        editor.clear(name)
        if isinstance(data := content.data, np.ndarray):
            write(data)
        else:
            data.map_blocks(
                write, chunks=(1,) * data.ndim, meta=np.zeros((0,) * data.ndim)
            ).compute()
        if extremes and (old := np.asarray(variable.attrs["actual_range"])).dtype.kind in "iuf":
            real = np.array(extremes, float)
            real = real if old.dtype == data.dtype else real * content.slope + content.intercept
            editor.set(name, "actual_range", np.array([real.min(), real.max()], old.dtype))

    @contextmanager
    def copied_to(self, path: Path, suffix: str) -> Iterator[Put]:
        shutil.copyfile(self._path, path)
        with self._version.editing(path) as editor:
            yield partial(self._put, editor)

    @contextmanager
    def std_to(self, path: Path, suffix: str) -> Iterator[Put]:
        from fastktd.io.netcdf.creating import add, created  # plain HDF5 needs no netCDF4 else

        def put(name: str, content: Content) -> None:
            add(file, name, self.arrays[name], content.data, derived=True)

        with created(path, {name: self._all[name] for name in coordinates(self._all)}) as file:
            yield put


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    with Opened(path) as file:
        return file.read(variable, admit)
