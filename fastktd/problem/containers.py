"""Labelled containers to plain arrays, and back.

A library is looked up among the loaded modules and never imported: whoever passes one of its
objects has loaded it.
"""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastktd.problem.axes import Layout
from fastktd.problem.casting import cast
from fastktd.problem.conventions import OF_VALUES, Validity, storable
from fastktd.problem.description import Description, described
from fastktd.problem.labels import as_labels, mask_of
from fastktd.problem.masks import aligned_shape, given_masks, is_masked, plain_mask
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
    if wanted := as_labels(description["ignore"]):
        description = description | {"ignore": mask_of("ignore", wanted, data)}
    if _is(data, "xarray", "DataArray"):
        return _from_xarray(data, description)
    if _is_pandas(data):
        return _from_pandas(data, description, dtype)
    if isinstance(data, list | tuple) and data and is_masked(data[0]):
        data = np.ma.stack(data)  # plain conversion would drop the masks
    elif hasattr(data, "set_auto_mask"):  # netCDF4 masks a variable as it reads it
        data = data[...]
    elif not is_masked(data) and isinstance(getattr(data, "mask", None), np.ndarray):  # Astropy
        values = np.asarray(data.unmasked if hasattr(data, "unmasked") else data.data)
        data = np.ma.MaskedArray(values, np.broadcast_to(data.mask != 0, values.shape))
    return Unwrapped(data, description, lambda result: result)


def labelled_like(data: Any, values: Any) -> Any:
    """`values`, a new quantity for each entry of `data`, with the labels of `data`."""
    if _is(data, "xarray", "DataArray"):
        labelled = data.copy(data=values)
        labelled.attrs = {name: v for name, v in data.attrs.items() if name not in OF_VALUES}
        labelled.encoding = {}
        return labelled
    if _is_pandas(data):
        return data._constructor(values, **dict(zip(("index", "columns"), data.axes, strict=False)))
    return values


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
    for name, mask in given_masks(description).items():
        if _is(mask, "xarray", "DataArray"):
            plain[name] = _by_dimension(name, mask, data)
    # xarray moves the marks out of attrs when it turns them into NaN.
    validity = Validity.of(data.attrs, data.encoding)
    if plain["nodata"] is None:
        plain["nodata"] = next(iter(validity.marks), None)
    else:
        validity = replace(validity, marks=())
    if validity.needs_mask and data.dtype.kind in "iuf":
        plain |= _with_gaps(plain, validity.invalid(data.data))
    low, high = storable(data.encoding) if data.dtype.kind == "f" else (-np.inf, np.inf)
    low, high = max(low, validity.low), min(high, validity.high)

    def wrap(result: Any) -> Any:
        if (
            result.dtype == data.dtype
            and data.dtype.kind in "iuf"
            and np.isfinite([low, high]).any()
        ):
            held = np.where(result == data.data, result, result.clip(low, high))
            result = held.astype(result.dtype)
        wrapped = data.copy(data=result)
        if result.dtype != data.dtype:  # or saving it would round it to the old dtype
            wrapped.encoding = {}
        return wrapped

    return Unwrapped(data.data, plain, wrap)


def _with_gaps(description: Description, gaps: Any) -> dict[str, Any]:
    """The mask of `description` that also marks `gaps`."""
    name = "missing" if description["observed"] is None else "observed"
    if (mask := given_masks(description).get(name)) is None:
        return {name: gaps}
    layout = Layout.of(gaps.shape, description["channel_axis"], description["unordered_axes"])
    mask = unlabelled(plain_mask(name, mask))
    mask = mask.reshape(aligned_shape(name, mask.shape, gaps.shape, layout.channel_axis)) != 0
    return {name: mask | gaps if name == "missing" else mask & ~gaps}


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
