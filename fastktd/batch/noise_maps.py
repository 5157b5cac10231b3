"""A file that holds the noise's level at each entry."""

from dataclasses import dataclass
from typing import Any

from fastktd.batch.jobs import Mask
from fastktd.batch.masks import Marks
from fastktd.io import formats, limits
from fastktd.io.content import Content
from fastktd.io.orientation import upright
from fastktd.problem.problem import numeric


@dataclass(frozen=True)
class NoiseMap:
    file: Mask
    stamp: tuple[int, int]  # its size and time, so that a changed map changes the recipe

    @classmethod
    def of(cls, file: Mask) -> "NoiseMap":
        if not file.path.is_file():
            raise ValueError(f"a noise map must be one file, and {file.path} is a folder")
        status = file.path.stat()
        return cls(Mask(file.path.resolve(), file.variable), (status.st_size, status.st_mtime_ns))

    def levels(self, content: Content) -> Any:
        """In real units, with as many axes as `content` and turned as it is stored."""
        kind = formats.format_of(self.file.path)
        if kind == formats.VIDEO:
            raise ValueError("a noise map must be a picture or an array, not a video")
        own = kind.read(self.file.path, self.file.variable, limits.bytes_needed)
        levels = upright(numeric(own.data) * own.slope + own.intercept, own.orientation, own.plane)
        marks = Marks(levels, levels.ndim == 2, own.directions)
        return marks.fitted("sigma", content, kind.column_major)
