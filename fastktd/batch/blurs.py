"""What `--psf` and `--fwhm` say, and the PSF that this makes for each input."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastktd.batch.jobs import Mask
from fastktd.io import formats, limits
from fastktd.io.content import Content
from fastktd.io.conversion import in_real_units
from fastktd.io.orientation import as_stored, upright
from fastktd.numerics.psf import checked_psf, gaussian
from fastktd.runtime.arrays import Doubles

_MOST_AXES = 3


def _odd(taps: Doubles) -> Doubles:
    """With the same middle, which now stays where it is when the taps are flipped."""
    return np.pad(taps, [(0, 1 - length % 2) for length in taps.shape])


def _halved(taps: Doubles, axis: int) -> Doubles:
    """For a grid with half as many samples along `axis`."""
    taps = np.moveaxis(taps, axis, -1)
    places = (np.arange(taps.shape[-1]) - taps.shape[-1] // 2) / 2
    radius = taps.shape[-1] // 4 + 1
    shares = np.maximum(1 - np.abs(places[:, None] - np.arange(-radius, radius + 1)), 0)
    return np.moveaxis(taps @ shares, -1, axis)


@dataclass(frozen=True, repr=False, eq=False)
class Blur:
    """Either a Gaussian's widths, or taps as displayed: one array, or one for each channel."""

    widths: tuple[float, ...] = ()
    taps: tuple[Doubles, ...] = ()
    halved: tuple[int, ...] = ()  # of the stored rows (0) and columns (1), in a video's chroma

    @classmethod
    def gaussian(cls, fwhm: Any) -> "Blur":
        widths = tuple(np.ravel(fwhm).tolist())
        if len(widths) > _MOST_AXES or not all(0 <= width < np.inf for width in widths):
            raise ValueError(f"it takes 1 to {_MOST_AXES} widths, each finite and not negative")
        return cls(widths)

    @classmethod
    def read(cls, file: Mask) -> "Blur":
        if formats.is_store(file.path) or formats.format_of(file.path) == formats.VIDEO:
            raise ValueError("it must be a picture, a stack or an array in one file")
        content = formats.format_of(file.path).read(file.path, file.variable, limits.bytes_needed)
        content = in_real_units(content)
        data = upright(np.asarray(content.data), content.orientation, content.plane)
        axis = content.channel_axis
        taps = list(np.moveaxis(data, axis, 0)) if isinstance(axis, int) else [data]
        grey = all(np.array_equal(each, taps[0]) for each in taps)
        taps = [checked_psf(each) for each in (taps[:1] if grey else taps)]
        return cls(taps=tuple(taps))

    def __repr__(self) -> str:
        """It is part of a batch's recipe."""
        digest = hashlib.sha256(b"".join(each.tobytes() for each in self.taps)).hexdigest()
        return repr((self.widths, [each.shape for each in self.taps], digest))

    def subsampled(self, rows: bool, columns: bool) -> "Blur":
        return replace(self, halved=(0,) * rows + (1,) * columns)

    def fitted(self, content: Content, unordered: tuple[int, ...]) -> Doubles | list[Doubles]:
        """The PSF for `content`, which comes from `as_asked`."""
        ndim, plane = content.data.ndim, content.plane
        skipped = {content.channel_axis, *(axis % ndim for axis in unordered)}
        ordered = [axis for axis in range(ndim) if axis not in skipped]
        plane = plane if plane and set(plane) <= set(ordered) else None
        is_table = content.run is not None and not content.dims
        count = (
            1
            if is_table
            else min(len(ordered), 2 if plane and not content.directions else _MOST_AXES)
        )
        each = self.taps or [
            gaussian(self.widths * count if len(self.widths) == 1 else self.widths)
        ]
        # A table or a MATLAB file holds a vector as one column.
        if count == 1 and all(sum(n > 1 for n in taps.shape) <= 1 for taps in each):
            each = [taps.ravel() for taps in each]
        if plane and 2 <= each[0].ndim <= len(ordered):
            each = [self._turned(taps, content, ordered) for taps in each]
        return list(each) if len(each) > 1 else each[0]

    def _turned(self, taps: Doubles, content: Content, ordered: list[int]) -> Doubles:
        """`taps` as stored. NIfTI and MATLAB keep slices and time after the rows and columns."""
        assert content.plane
        later = len(ordered) - 1 - ordered.index(max(content.plane))
        taps = _odd(taps).reshape(_odd(taps).shape + (1,) * max(later + 2 - taps.ndim, 0))
        rows = taps.ndim - later - 2
        taps = as_stored(taps, content.orientation, (rows, rows + 1))
        for axis in self.halved:
            taps = _halved(taps, rows + axis)
        return taps
