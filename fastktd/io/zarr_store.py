"""Zarr stores, with or without OME metadata: which array to restore, and a copy to hold it."""

import base64
import math
import os
import posixpath
import shutil
import struct
import warnings
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from fastktd.io.content import Content, choose, describe
from fastktd.problem.casting import cast
from fastktd.problem.conventions import OF_VALUES, Validity
from fastktd.runtime.arrays import Array, Shape
from fastktd.runtime.quotas import memory

_NANOSECONDS = {"days": 864e11, "hours": 36e11, "minutes": 6e10, "seconds": 1e9}
_STAMPS_READ = 1 << 16
_METADATA = ("zarr.json", ".zarray", ".zattrs")
# Absent chunks cost as much to restore as stored ones. An array with more entries than the first
# of these, which take hours, must have the second as the share of its chunks that are stored.
_LARGE, _LEAST_STORED = 10**10, 1e-4


def few_chunks_at_once() -> AbstractContextManager[Any]:
    """Zarr's default of ten takes half as much CPU again, and much memory if chunks are large."""
    return zarr.config.set({"async.concurrency": 2})


@dataclass(frozen=True)
class StoredArray:
    """An array named by its folder, so that a worker that cannot see it fails.

    An open one would read absent chunks as its fill value.
    """

    folder: Path
    shape: Shape
    dtype: np.dtype
    chunk: Shape  # is decoded whole
    unit: Shape  # a chunk, or a shard: two writers in one would lose data

    @classmethod
    def at(cls, folder: Path) -> "StoredArray":
        array = zarr.open_array(folder, mode="r")
        unit = array.shards or array.chunks
        return cls(folder.absolute(), array.shape, array.dtype, array.chunks, unit)

    def check_size(self) -> None:
        """Refuse an array whose metadata claims far more than it holds, or than memory can."""
        entries, in_unit = math.prod(self.shape), math.prod(self.unit)
        if in_unit * self.dtype.itemsize > memory():
            raise ValueError(f"its chunks or shards of {in_unit:.3g} entries do not fit in memory")
        least = math.ceil(_LEAST_STORED * entries / in_unit) if entries > _LARGE else 0
        walk = os.walk(self.folder, followlinks=True)
        chunks = (name for _, _, names in walk for name in names if name not in _METADATA)
        if (stored := sum(1 for _ in islice(chunks, least))) < least:
            raise ValueError(
                f"it claims {entries:.3g} entries, but stores only {stored} of its chunks; "
                "copy the part that holds data to a smaller array"
            )

    def scratch(self, folder: Path, name: str, shape: Shape, chunk: Shape) -> "StoredArray":
        """An array for entries of this one, as an earlier run may have left it."""
        zarr.open_array(folder / name, mode="a", shape=shape, chunks=chunk, dtype=self.dtype)
        return self.at(folder / name)

    def __getitem__(self, region: tuple[slice, ...]) -> Array:
        array = zarr.open_array(self.folder, mode="r")
        try:
            return np.asarray(array[region])
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own, and none names the chunk
            spans = ", ".join(f"{span.start}:{span.stop}" for span in region)
            raise ValueError(f"cannot read [{spans}] of {self.folder}: {error}") from error

    def __setitem__(self, region: tuple[slice, ...], values: Array) -> None:
        """Write whole units, and wait until they are on the disk."""
        array = zarr.open_array(self.folder, mode="r+")
        array[region] = values
        pairs = zip(region, self.unit, strict=True)
        for index in product(*(range(s.start // u, -(-s.stop // u)) for s, u in pairs)):
            path = self.folder / array.metadata.encode_chunk_key(index)
            with suppress(FileNotFoundError), path.open("r+b") as file:  # absent if all fill value
                os.fsync(file.fileno())


@dataclass(frozen=True)
class Image:
    """The array to restore in a store."""

    levels: list[str]  # its path in the store, then those of its ever smaller copies
    content: Content  # what the store says of it; `data` has its shape and dtype, and no values
    validity: Validity | None = None
    time: tuple[int, float] | None = None  # its time axis, and the usual step in nanoseconds


def _nodes(store: Path) -> dict[str, Any]:
    """Every group and array by its path; the root's is empty."""
    try:
        root = zarr.open(store, mode="r")
        if isinstance(root, zarr.Array):
            return {"": root}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Object at ")  # other files, such as OME-XML
            root = zarr.open_group(store, mode="r", use_consolidated=False)
            return {"": root} | dict(sorted(root.members(max_depth=None)))
    except (ValueError, TypeError, KeyError) as error:
        raise ValueError(f"cannot read it as Zarr: {error}") from None


def _pyramids(nodes: dict[str, Any]) -> dict[str, tuple[list[str], list[Any]]]:
    """The levels and axes of each OME image, by the path of its full-size array."""
    found = {}
    for path, node in nodes.items():
        attributes = node.attrs.get("ome", node.attrs)
        for pyramid in attributes.get("multiscales", ()):
            levels = [f"{path}/{level['path']}".strip("/") for level in pyramid["datasets"]]
            if absent := [name for name in levels if not isinstance(nodes.get(name), zarr.Array)]:
                raise ValueError(
                    f"its OME metadata lists {absent[0]!r}, which is not an array in it"
                )
            found[levels[0]] = levels, pyramid.get("axes", "tczyx")  # the oldest have no list
    return found


def _coordinates(nodes: dict[str, Any]) -> set[str]:
    """The names that the CF conventions give to dimensions, coordinates and their bounds."""
    names: set[str] = set()
    for node in nodes.values():
        tags = node.attrs
        names.update(
            tags.get("_ARRAY_DIMENSIONS") or getattr(node.metadata, "dimension_names", ()) or ()
        )
        names.update(f"{tags.get('coordinates', '')} {tags.get('bounds', '')}".split())
    return names


def _nodata(array: Any) -> Any:
    """The value that marks gaps, by the CF conventions as xarray stores them."""
    in_version_2 = array.metadata.fill_value if "_ARRAY_DIMENSIONS" in array.attrs else None
    value = array.attrs.get("_FillValue", array.attrs.get("missing_value", in_version_2))
    value = value[0] if isinstance(value, list) and value else value
    if isinstance(value, str):  # eight bytes in base 64, or a number such as "NaN"
        encoded = value.endswith("=")
        value = struct.unpack("<d", base64.b64decode(value))[0] if encoded else float(value)
    return value if isinstance(value, int | float | np.integer | np.floating) else None


def _time_axis(path: str, nodes: Any) -> tuple[int, float] | None:
    """The axis whose coordinate is in CF's "hours since …", and its usual step in nanoseconds."""
    array = nodes[path]
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", ())
    for axis, name in enumerate(names or ()):
        stamps = nodes.get(posixpath.join(posixpath.dirname(path), str(name)))
        unit, since, _ = str(getattr(stamps, "attrs", {}).get("units")).partition(" since ")
        if since and unit in _NANOSECONDS and stamps.ndim == 1 and stamps.size > 1:
            steps = np.abs(np.diff(stamps[:_STAMPS_READ]))
            return axis, float(np.median(steps)) * _NANOSECONDS[unit]
    return None


def find_image(store: Path, variable: str | None) -> Image:
    nodes = _nodes(store)
    pyramids = _pyramids(nodes)
    smaller = {name for levels, _ in pyramids.values() for name in levels[1:]}
    arrays = {p: a for p, a in nodes.items() if isinstance(a, zarr.Array) and p not in smaller}
    described = {path: describe(array.shape, array.dtype) for path, array in arrays.items()}
    coordinates = _coordinates(nodes)
    candidates = {
        path: described[path]
        for path, array in arrays.items()
        if array.ndim and array.dtype.kind in "biufc"
        if path == variable
        or not ("labels" in path.split("/")[:-1] or Path(path).name in coordinates)
    }
    path = choose(candidates, described, variable)
    array: Any = arrays[path]
    data = np.broadcast_to(np.zeros((), array.dtype), array.shape)
    if path not in pyramids:
        slope, intercept = array.attrs.get("scale_factor", 1), array.attrs.get("add_offset", 0)
        content = Content(data, nodata=_nodata(array), slope=slope, intercept=intercept)
        validity = Validity.of({**array.attrs, "_FillValue": content.nodata}, {})
        return Image([path], content, validity, _time_axis(path, nodes))
    levels, axes = pyramids[path]
    kinds = [axis if isinstance(axis, str) else axis.get("type") for axis in axes][-array.ndim :]
    channels = [axis for axis, kind in enumerate(kinds) if kind in ("c", "channel")]
    return Image(levels, Content(data, channel_axis=channels[0] if channels else None))


def copy_without_values(
    source: Path, target: Path, levels: list[str], dtype: np.dtype, is_std: bool = False
) -> None:
    """Copy a store file for file, but leave the arrays at `levels` empty and give them `dtype`.

    Standard deviations keep neither the packing nor the marks of gaps.
    """
    emptied = {source / level for level in levels}
    target.mkdir()
    pending = [source]
    for folder in pending:  # not copytree, which goes on past a full disk and copies permissions
        for path in map(folder.joinpath, _METADATA) if folder in emptied else folder.iterdir():
            copy = target / path.relative_to(source)
            if path.is_dir():
                copy.mkdir()
                pending.append(path)
            elif folder not in emptied or path.exists():
                shutil.copyfile(path, copy)
    if is_std or zarr.open_array(source / levels[0], mode="r").dtype != dtype:
        for level in levels:
            _retype(target / level, dtype, is_std)
        root = zarr.open(target, mode="r")
        if isinstance(root, zarr.Group) and root.metadata.consolidated_metadata:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Consolidated metadata")  # the input's choice
                zarr.consolidate_metadata(target)


def _retype(folder: Path, dtype: np.dtype, is_std: bool) -> None:
    """The codecs become the default ones: those of the old dtype may not suit the new."""
    old: Any = zarr.open_array(folder, mode="r")
    attributes, fill = old.attrs.asdict(), old.metadata.fill_value
    if is_std:
        attributes, fill = {k: v for k, v in attributes.items() if k not in OF_VALUES}, np.nan
    if "_FillValue" in attributes and (nodata := _nodata(old)) is not None:
        as_text = base64.b64encode(struct.pack("<d", nodata)).decode()
        attributes["_FillValue"] = as_text if dtype.kind == "f" else int(nodata)
    version = old.metadata.zarr_format
    zarr.create_array(
        folder,
        shape=old.shape,
        dtype=dtype,
        chunks=old.chunks,
        shards=old.shards,
        fill_value=None if fill is None else cast(np.array([fill]), dtype)[0],
        attributes=attributes,
        zarr_format=version,
        dimension_names=getattr(old.metadata, "dimension_names", None),
        chunk_key_encoding=old.metadata.chunk_key_encoding
        if version == 3
        else {"name": "v2", "separator": old.metadata.dimension_separator},
        overwrite=True,
    )


def remove_partial_writes(store: Path) -> None:
    """Delete the temporary files that Zarr leaves when it is killed."""
    for path in store.rglob("*.partial"):
        path.unlink()
