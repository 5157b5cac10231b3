"""MATLAB's .mat, which is one of two formats. Only version 7.3 needs h5py."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from scipy.io.matlab import matfile_version

from fastktd.io.content import Content
from fastktd.io.limits import Admit
from fastktd.io.mat.variables import class_of


def _version(path: Path) -> ModuleType:
    with path.open("rb") as stream:
        if stream.read(128)[126:] not in (b"IM", b"MI"):
            raise ValueError("not a MAT-file of version 5 or later; save it with -v7")
        return import_module(f"{__name__}.{'hdf5' if matfile_version(stream)[0] == 2 else 'v5'}")


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    return _version(path).read(path, variable, admit)


def check(content: Content) -> None:
    class_of(content.data.dtype)


def write(path: Path, content: Content, suffix: str) -> list[str]:
    _version(content.native[0]).write(path, content)
    return []
