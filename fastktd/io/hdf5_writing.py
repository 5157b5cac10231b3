"""Changing an HDF5 file so that a failed write is noticed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class _DeferringFile(io.FileIO):
    """Raises a failed write only as it closes. HDF5 can crash after one, or lose the error."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return 0 if self.error else super().truncate(size)

    def __exit__(self, *_: object) -> None:
        self.close()
        if self.error:
            raise self.error


@contextmanager
def opened_to_edit(path: Path) -> Iterator[h5py.File]:
    with _DeferringFile(path, "r+") as stream, h5py.File(stream, "r+") as file:
        yield file
