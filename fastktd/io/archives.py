"""Files of several arrays that are all restored, one after the other: FITS, NetCDF and HDF5."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from fastktd.io.content import Content, choose, describe
from fastktd.io.limits import Admit

#: Replaces one array in a copy of the file.
Put = Callable[[str, Content], None]


class Archive(ExitStack, ABC):
    """An open file, which is closed as a context manager."""

    arrays: dict[str, Any]  # the numeric ones; each has a shape and a dtype
    measured: list[str]  # those that are restored unless the user names others

    @abstractmethod
    def content(self, name: str) -> Content: ...

    @abstractmethod
    def copied_to(self, path: Path, suffix: str) -> AbstractContextManager[Put]: ...

    @abstractmethod
    def std_to(self, path: Path, suffix: str) -> AbstractContextManager[Put]:
        """As `copied_to`, for arrays from `std_content`."""

    def lazy_content(self, name: str) -> Content | None:
        """As `content`, with a Dask array, if the format can be read and written in blocks."""
        return None

    def _described(self, names: Any) -> dict[str, str]:
        return {n: describe(self.arrays[n].shape, self.arrays[n].dtype.name) for n in names}

    def chosen(self, variable: str | None, masks: list[str | None]) -> list[str]:
        """The arrays to restore, given `--variable` and those that serve as masks."""
        if variable is None and (names := [name for name in self.measured if name not in masks]):
            return names
        if variable is None and self.arrays:
            raise ValueError(
                "it holds only coordinates, masks and the like; --variable restores one of "
                + ", ".join(self.arrays)
            )
        asked = [variable] if variable is None or variable in self.arrays else variable.split(",")
        return [choose(self._described(self.arrays), {}, name) for name in dict.fromkeys(asked)]

    def read(self, variable: str | None, admit: Admit) -> Content:
        """One array, as a mask or for another format."""
        among = self.measured if variable is None and self.measured else self.arrays
        name = choose(self._described(among), {}, variable)
        admit(self.arrays[name].shape, self.arrays[name].dtype)
        return self.content(name)
