"""Labelled containers to plain arrays, and back.

A library is looked up among the loaded modules and never imported: whoever passes one of its
objects has loaded it.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastktd.problem.casting import cast
from fastktd.problem.description import Description, described
from fastktd.problem.masks import given_masks, is_masked
from fastktd.problem.problem import Problem, prepare
from fastktd.runtime.arrays import Array, Bools


class Unwrapped(NamedTuple):
    array: Any  # a Dask array, a MaskedArray, or anything that NumPy converts
    description: Description
    wrap: Callable[[Any], Any]  # puts a result into the container


def _is(thing: Any, module: str, name: str) -> bool:
    return isinstance(thing, getattr(sys.modules.get(module), name, ()))


def _is_pandas(thing: Any) -> bool:
    return _is(thing, "pandas", "DataFrame") or _is(thing, "pandas", "Series")


def is_dask(thing: Any) -> bool:
    return _is(thing, "dask.array", "Array")


def unwrap(data: Any, description: Description, dtype: DTypeLike | None = None) -> Unwrapped:
    """Take `data` out of its container. The result's `dtype` matters to a mixed DataFrame."""
    if _is(data, "xarray", "DataArray"):
        return _from_xarray(data, description)
    if _is_pandas(data):
        return _from_pandas(data, description, dtype)
    if isinstance(data, list | tuple) and data and is_masked(data[0]):
        data = np.ma.stack(data)  # plain conversion would drop the masks
    return Unwrapped(data, description, lambda result: result)


def prepared(data: Any, marks: Mapping[str, Any]) -> Problem:
    """The problem in all of `data`, as its container and `prepare`'s keywords describe it."""
    array, description, _ = unwrap(data, described(marks))
    return prepare(array, **description)


def unlabelled(mask: Any) -> Any:
    """A mask that is sliced by position, and is still lazy or on disk if it was."""
    if _is(mask, "xarray", "DataArray"):
        return mask.data
    return mask if hasattr(mask, "shape") and not _is_pandas(mask) else np.asarray(mask)


def remasked(data: Any, problem: Problem, result: Array, replaced: Bools) -> Array:
    """`result`, masked where `data` is and nothing has been filled in."""
    if not is_masked(data):
        return result
    channels = len(problem.layout.inward(result))
    mask = np.ma.getmaskarray(data) & ~problem.layout.outward(replaced[:channels])
    fill_value = data.fill_value if result.dtype == data.dtype else None
    return np.ma.MaskedArray(result, mask, fill_value=fill_value)


def _from_xarray(data: Any, description: Description) -> Unwrapped:
    def number(keyword: str, axis: Any) -> Any:
        if not isinstance(axis, str) or (keyword, axis) == ("channel_axis", "auto"):
            return axis
        if axis not in data.dims:
            raise ValueError(f"{keyword} names {axis!r}, but the dimensions are {data.dims}")
        return data.dims.index(axis)

    axes: Any = description["unordered_axes"]
    axes = axes if np.iterable(axes) and not isinstance(axes, str) else [axes]
    plain: Any = description | {
        "channel_axis": number("channel_axis", description["channel_axis"]),
        "unordered_axes": [number("unordered_axes", axis) for axis in axes],
    }
    if plain["nodata"] is None:  # xarray moves these out of attrs when it turns them into NaN
        plain["nodata"] = data.attrs.get("_FillValue", data.attrs.get("missing_value"))
    for name, mask in given_masks(description).items():
        if _is(mask, "xarray", "DataArray"):
            plain[name] = _by_dimension(name, mask, data)

    def wrap(result: Any) -> Any:
        wrapped = data.copy(data=result)
        if result.dtype != data.dtype:  # or saving it would round it to the old dtype
            wrapped.encoding = {}
        return wrapped

    return Unwrapped(data.data, plain, wrap)


def _by_dimension(name: str, mask: Any, data: Any) -> Any:
    """A labelled mask as an array that broadcasts against `data`."""
    if not set(mask.dims) <= set(data.dims):
        raise ValueError(f"{name} has dimensions {mask.dims}, but the data has {data.dims}")
    for dimension, index in mask.indexes.items():
        if dimension in mask.dims and not index.equals(data.indexes.get(dimension, index)):
            raise ValueError(f"{name} and the data have different {dimension!r} coordinates")
    return mask.variable.set_dims(data.dims).data


def _from_pandas(data: Any, description: Description, dtype: DTypeLike | None) -> Unwrapped:
    pandas = sys.modules["pandas"]
    frame = pandas.DataFrame(data)
    for label, kind in frame.dtypes.items():
        if kind.kind not in "biufc":
            raise TypeError(f"data must hold numbers; column {label!r} has dtype {kind}")
        if isinstance(kind, pandas.SparseDtype):
            raise TypeError(f"data must be dense; column {label!r} needs .sparse.to_dense()")
    plain: Any = dict(description)
    for name, mask in given_masks(description).items():
        if _is_pandas(mask):
            plain[name] = _by_label(name, mask, data)
    if data.ndim == 2 and description["channel_axis"] not in (1, -1):
        plain["unordered_axes"] = [1, *np.ravel(plain["unordered_axes"]).tolist()]
    uniform = len(set(frame.dtypes)) == 1 and isinstance(frame.dtypes.iloc[0], np.dtype)
    common = complex if any(kind.kind == "c" for kind in frame.dtypes) else float
    array = data.to_numpy() if uniform else data.astype(common).to_numpy()

    def wrap(result: Array) -> Any:
        labels = dict(zip(("index", "columns"), data.axes, strict=False))
        if uniform or dtype is not None:
            wrapped = data._constructor(result, **labels)
        else:
            wrapped = _with_column_dtypes(frame, array, result, description["nodata"])
            wrapped = wrapped if data.ndim == 2 else wrapped.iloc[:, 0]
        return wrapped.__finalize__(data)

    return Unwrapped(array, plain, wrap)


def _by_label(name: str, mask: Any, data: Any) -> Array:
    """A labelled mask as an array; a Series marks whole rows of a DataFrame."""
    if not all(ours.equals(theirs) for ours, theirs in zip(mask.axes, data.axes, strict=False)):
        raise ValueError(f"{name} and the data have different labels")
    array = mask.astype(float).to_numpy()
    return array[:, None] if mask.ndim < data.ndim else array


def _with_column_dtypes(frame: Any, before: Array, after: Array, nodata: complex | None) -> Any:
    """`frame` with only the changed entries written, so that long integers stay exact."""
    result = frame.copy()
    before, after = before.reshape(frame.shape), after.reshape(frame.shape)
    changed = (before != after) & np.isfinite(after)
    for column, kind in enumerate(frame.dtypes):
        rows = changed[:, column]
        values = after[rows, column] if kind.kind == "c" else after[rows, column].real
        entries = frame.iloc[:, column].array.copy()
        entries[rows] = cast(values, getattr(kind, "numpy_dtype", kind), nodata)
        result.isetitem(column, entries)
    return result
