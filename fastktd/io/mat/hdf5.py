"""MATLAB's version 7.3, which is HDF5 with the axes reversed. One dataset of a copy is replaced."""

import shutil
from pathlib import Path

import h5py
import numpy as np

from fastktd.io.content import Content
from fastktd.io.hdf5_writing import opened_to_edit
from fastktd.io.limits import Admit
from fastktd.io.mat.variables import as_content, class_of, pick
from fastktd.runtime.arrays import Array, Shape


def _shape_and_class(node: h5py.Dataset | h5py.Group) -> tuple[Shape, str]:
    kind = np.bytes_(node.attrs.get("MATLAB_class", b"unknown")).decode()
    if not isinstance(node, h5py.Dataset):
        return (), "sparse" if "MATLAB_sparse" in node.attrs else kind
    if node.external or node.is_virtual:  # writing to it would change another file
        return (), "stored in another file"
    return (0, 0) if "MATLAB_empty" in node.attrs else node.shape[::-1], kind


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    with h5py.File(path, "r", locking=False) as file:
        variables = {
            name: _shape_and_class(file[name])
            for name in file
            if not name.startswith("#") and isinstance(file.get(name, getlink=True), h5py.HardLink)
        }
        chosen = pick(variables, variable)
        admit(file[chosen].shape[::-1], file[chosen].dtype)
        data = file[chosen][...].T
    if data.dtype.names:
        data = data["real"] + 1j * data["imag"]
    elif variables[chosen][1] == "logical":
        data = data.astype(bool)
    return as_content(data, (path, chosen))


def _as_stored(data: Array) -> Array:
    data = np.ascontiguousarray(data.T)
    if np.iscomplexobj(data):
        return data.view([("real", data.real.dtype), ("imag", data.real.dtype)])
    return data.view(np.uint8) if data.dtype == bool else data


def write(path: Path, content: Content) -> None:
    source, chosen = content.native
    stored = _as_stored(content.data)
    shutil.copyfile(source, path)
    with opened_to_edit(path) as file:
        old = file[chosen]
        if old.dtype == stored.dtype:
            old[...] = stored
        else:
            layout = {"chunks": old.chunks, "compression": old.compression}
            attributes = dict(old.attrs)
            old[...] = np.zeros((), old.dtype)  # HDF5 would leave the values in the freed space
            del old, file[chosen]
            file.create_dataset(chosen, data=stored, **layout).attrs.update(attributes)
        matlab_class = np.bytes_(class_of(content.data.dtype))
        if file[chosen].attrs["MATLAB_class"] != matlab_class:
            file[chosen].attrs["MATLAB_class"] = matlab_class
            file[chosen].attrs.pop("MATLAB_int_decode", None)
