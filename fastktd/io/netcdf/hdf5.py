"""NetCDF 4 and plain HDF5, through h5py. Values are overwritten in a copy of the file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from fastktd.io.hdf5_writing import opened_to_edit
from fastktd.io.netcdf.variables import Variable
from fastktd.runtime.arrays import Array

_LEAST_STORED = 1e-4  # as a share of the chunks


def _is_hollow(node: h5py.Dataset) -> bool:
    if not node.chunks:
        return not node.id.get_storage_size()
    return node.id.get_num_chunks() < _LEAST_STORED * math.prod(node.shape) / math.prod(node.chunks)


def _is_plain(node: h5py.Dataset, attribute: str) -> bool:
    kind = node.attrs.get_id(attribute).get_type().get_class()
    return kind in (h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.STRING)


def _variable(node: h5py.Dataset) -> Variable:
    attrs = {name: node.attrs[name] for name in node.attrs if _is_plain(node, name)}
    dims = tuple(dim[0].name[1:] if len(dim) else dim.label for dim in node.dims)
    # This is where NetCDF keeps its default. HDF5's own default is 0, which is ordinary data.
    if node.dtype.kind in "iuf" and node.dtype.itemsize > 1 and node.fillvalue:
        attrs = attrs if "missing_value" in attrs else {"_FillValue": node.fillvalue} | attrs
    dims = (node.name[1:],) if node.is_scale and node.ndim == 1 else dims
    is_hollow = partial(_is_hollow, node)
    return Variable(node.shape, node.dtype, dims, attrs, node.__getitem__, node.chunks, is_hollow)


@contextmanager
def variables(path: Path) -> Iterator[dict[str, Variable]]:
    def visit(name: str, node: Any) -> None:
        if (
            isinstance(node, h5py.Dataset)
            and node.shape
            and not (node.external or node.is_virtual)  # writing would change another file
            and not h5py.check_enum_dtype(node.dtype)
            and "not a netCDF variable" not in str(node.attrs.get("NAME"))  # only a dimension
        ):
            found[name] = _variable(node)

    found: dict[str, Variable] = {}
    with h5py.File(path, "r", locking=False) as file:
        file.visititems(visit)
        yield found


class Editor:
    def __init__(self, file: h5py.File) -> None:
        self._file = file

    def clear(self, name: str) -> None:
        """Erase and free compressed chunks. New ones go elsewhere, and would leave the old."""
        node, chunks = self._file[name], list[Any]()
        if node.chunks and node.id.get_create_plist().get_nfilters():
            node.id.chunk_iter(chunks.append)
            for chunk in chunks:
                node.id.write_direct_chunk(chunk.chunk_offset, bytes(chunk.size), chunk.filter_mask)
            shape = node.shape
            node.resize((0,) * node.ndim)
            node.resize(shape)

    def write(self, name: str, region: Any, values: Array) -> None:
        self._file[name][region] = values

    def set(self, name: str, attribute: str, value: Array) -> None:
        self._file[name].attrs.modify(attribute, value)


@contextmanager
def editing(path: Path) -> Iterator[Editor]:
    with opened_to_edit(path) as file:
        yield Editor(file)
