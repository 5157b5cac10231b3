"""NumPy's .npy. Nothing is unpickled."""

from pathlib import Path
from types import SimpleNamespace
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from fastktd.io.content import Content
from fastktd.io.limits import Admit
from fastktd.runtime.arrays import Shape


def header(stream: IO[bytes]) -> tuple[Shape, np.dtype]:
    first = npy_format.read_magic(stream) == (1, 0)
    parse = npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0
    shape, _, dtype = parse(stream)
    return shape, dtype


def load(stream: IO[bytes], admit: Admit) -> Content:
    shape, dtype = header(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded")
    admit(shape, dtype)
    stream.seek(0)
    data = npy_format.read_array(stream, allow_pickle=False)
    return Content(data, native="F" if np.isfortran(data) else "C")


def save(stream: IO[bytes], content: Content) -> None:
    array = np.asarray(content.with_alpha(), order=content.native or "C")
    # Given a real file, NumPy writes through C's buffer and ignores an error in flushing it.
    npy_format.write_array(SimpleNamespace(write=stream.write), array, allow_pickle=False)


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    with path.open("rb") as stream:
        return load(stream, admit)


def write(path: Path, content: Content, suffix: str) -> list[str]:
    with path.open("wb") as stream:
        save(stream, content)
    return []
