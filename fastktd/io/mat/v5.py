"""MATLAB's versions 5 to 7, through SciPy. Other variables are copied byte for byte."""

import io
import struct
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import scipy.io

from fastktd.io.content import Content
from fastktd.io.limits import Admit
from fastktd.io.mat.variables import DTYPE_OF_CLASS, as_content, pick
from fastktd.runtime.arrays import Shape

_HEADER_BYTES = 128
_OBJECTS_OFFSET = slice(116, 124)  # where the header points to the data of MATLAB objects
_COMPRESSED = 15
_PEEK_BYTES = 4096  # holds a variable's name, class and shape


@dataclass(frozen=True)
class _Variable:
    name: str
    shape: Shape
    matlab_class: str
    start: int
    stop: int
    compressed: bool


def _variables(stream: IO[bytes]) -> Iterator[_Variable]:
    stream.seek(0)
    header = stream.read(_HEADER_BYTES)
    if header[-2:] != struct.pack("=H", 0x4D49):
        raise ValueError("it has another machine's byte order; load and save it again in MATLAB")
    start, end = _HEADER_BYTES, stream.seek(0, io.SEEK_END)
    while start < end:
        stream.seek(start)
        kind, size = struct.unpack("=II", stream.read(8).ljust(8))
        stop = start + 8 + size
        if stop > end:
            raise ValueError("the file is truncated")
        stream.seek(start)
        peek = io.BytesIO(header + stream.read(min(stop - start, _PEEK_BYTES)))
        try:
            [(name, shape, matlab_class)] = scipy.io.whosmat(peek)
        except TypeError:  # SciPy cannot list a string, a table or another object
            name, shape, matlab_class = "an object", (), "opaque"
        if name != "__function_workspace__":
            yield _Variable(name, shape, matlab_class, start, stop, kind == _COMPRESSED)
        start = stop


def read(path: Path, variable: str | None, admit: Admit) -> Content:
    with path.open("rb") as stream:
        found = {each.name: each for each in _variables(stream)}
        chosen = found[pick({n: (v.shape, v.matlab_class) for n, v in found.items()}, variable)]
        dtype = np.dtype(DTYPE_OF_CLASS[chosen.matlab_class])
        admit(chosen.shape, dtype)
        stream.seek(0)
        header = stream.read(_HEADER_BYTES)
        stream.seek(chosen.start)
        alone = io.BytesIO(header + stream.read(chosen.stop - chosen.start))
    data = scipy.io.loadmat(alone)[chosen.name]
    if not isinstance(data, np.ndarray):
        raise ValueError(f"{chosen.name} is sparse; save it with full()")
    # MATLAB stores whole doubles as integers. SciPy's mat_dtype would drop imaginary parts.
    dtype = np.result_type(dtype, np.complex64) if np.iscomplexobj(data) else dtype
    return as_content(data.astype(dtype, copy=False), (path, chosen))


def _copy(source: IO[bytes], target: IO[bytes], count: int) -> None:
    while block := source.read(min(count, 1 << 20)):
        count -= target.write(block)


def write(path: Path, content: Content) -> None:
    source, chosen = content.native
    buffer = io.BytesIO()
    scipy.io.savemat(buffer, {chosen.name: content.data}, do_compression=chosen.compressed)
    element = buffer.getbuffer()[_HEADER_BYTES:]
    with source.open("rb") as old, path.open("wb") as new:
        header = bytearray(old.read(_HEADER_BYTES))
        objects = int.from_bytes(header[_OBJECTS_OFFSET], sys.byteorder)
        if chosen.stop <= objects < source.stat().st_size:
            objects += len(element) - (chosen.stop - chosen.start)
            header[_OBJECTS_OFFSET] = objects.to_bytes(8, sys.byteorder)
        new.write(header)
        _copy(old, new, chosen.start - _HEADER_BYTES)
        new.write(element)
        old.seek(chosen.stop)
        _copy(old, new, sys.maxsize)
