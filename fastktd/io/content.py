"""What a reader hands over, and a writer takes back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fastktd.problem.masks import equals_nodata
from fastktd.runtime.arrays import Array, Bools, Shape


@dataclass(frozen=True)
class Georeference:
    """A raster's place on the map, and whatever else GDAL knows about it."""

    description: bytes  # the XML of a virtual raster with no sources
    dtype: np.dtype  # the input's
    layout: dict[str, Any]  # creation options for a GeoTIFF
    overviews: list[int]  # the factor by which each is reduced
    resampling: str
    scales: tuple[float, ...]  # for each band; a real value is stored value × scale + offset
    offsets: tuple[float, ...]
    sidecars: dict[str, Path]  # by last suffix


@dataclass(frozen=True)
class Content:
    """One array of a file, as stored, and what the file says about it."""

    data: Array
    channel_axis: int | Literal["auto"] | None = "auto"
    plane: tuple[int, int] | None = None  # the axes of rows and columns, where the file names them
    colours: str | None = None  # "RGB" or "CMYK", where the channels are colours
    white_is_zero: bool = False
    alpha: Array | None = None  # shaped like `data`, with one channel
    alpha_index: int = -1  # where among the channels alpha is stored
    premultiplied: bool = False  # the data has been multiplied by alpha
    nodata: float | None = None
    masked: Bools | None = None  # the gaps that a mask band marks; it broadcasts to `data`
    is_map: bool = False  # a scene that may lie in a collar of nodata
    is_classes: bool = False  # its numbers are only names, as in a map of land cover
    georeference: Georeference | None = None
    slope: float = 1.0  # a real value is stored value × slope + intercept
    intercept: float = 0.0
    orientation: int = 1  # EXIF's code for how the stored picture is turned for display
    directions: str | None = None  # where a volume's axes point in the body, such as "RAS"
    dims: tuple[str, ...] = ()  # the axes' names, by which a mask is matched; "" for none
    grid: tuple[Any, ...] = ()  # its place in the sky, which the files of a stack must share
    # In place of `running.run`, for data that it must be given with labels such as times.
    run: Callable[[Any, Any, Any], Any] | None = None
    exif: bytes | None = None
    icc: bytes | None = None
    dpi: tuple[float, float] | None = None
    native: Any = None  # whatever else the same format's writer needs; None in another format
    is_std: bool = False  # the standard deviations of fills, which keep no type or precision
    notes: tuple[str, ...] = ()

    def is_one_picture(self) -> bool:
        return self.data.ndim == 2 + isinstance(self.channel_axis, int)

    def with_alpha(self) -> Array:
        """The data with alpha among its channels."""
        if self.alpha is None:
            return self.data
        assert isinstance(self.channel_axis, int)
        place = self.alpha_index % (self.data.shape[self.channel_axis] + 1)
        before, after = np.split(self.data, [place], self.channel_axis)
        return np.concatenate([before, self.alpha, after], self.channel_axis)


def opaque(dtype: np.dtype) -> float:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def usable_nodata(value: float | None, dtype: np.dtype) -> float | None:
    """A file's nodata value, unless it is NaN, which is a gap anyway, or cannot occur."""
    if value is None or not np.isfinite(value):
        return None
    try:
        equals_nodata(np.zeros(1, dtype), value)
    except ValueError:
        return None
    return value


def split_alpha(samples: Array, channel_axis: int, index: int = -1) -> tuple[Array, Array]:
    return np.delete(samples, index, channel_axis), samples.take([index], channel_axis)


def describe(shape: Shape, kind: object) -> str:
    return f"{'x'.join(map(str, shape)) or 'scalar'} {kind}"


def choose(arrays: Mapping[str, str], others: Mapping[str, str], variable: str | None) -> str:
    """The name of the array to restore. Both mappings go from a name to its description."""
    if variable in arrays or (variable is None and len(arrays) == 1):
        return variable or next(iter(arrays))
    listed = ", ".join(f"{name} ({kind})" for name, kind in (arrays or others).items())
    if not arrays:
        raise ValueError(f"no variable is a numeric array; it holds {listed or 'nothing'}")
    if variable is None:
        raise ValueError(f"it holds several arrays; choose one with --variable: {listed}")
    raise ValueError(f"it holds no numeric array named {variable!r}; choose from {listed}")


def as_picture(content: Content, name: str, dtypes: tuple[str, ...]) -> Array:
    """The samples as rows × columns × channels, for the format `name`, which holds `dtypes`."""
    samples = content.with_alpha()
    if samples.dtype.name not in dtypes:
        raise ValueError(
            f"{name} cannot hold {samples.dtype.name} values, only {' or '.join(dtypes)}; "
            "use --format tiff"
        )
    if samples.ndim == 2:
        return samples[..., None]
    if samples.ndim == 3 and isinstance(content.channel_axis, int):
        channels = content.data.shape[content.channel_axis]
        if channels in (1, 3) or content.colours:
            return np.moveaxis(samples, content.channel_axis, -1)
    raise ValueError(
        f"{name} holds one grey or colour picture, not an array of shape {samples.shape}; "
        "use --format tiff"
    )
