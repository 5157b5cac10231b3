"""Results to the user's dtype: rounded and clipped, never wrapped."""

import numpy as np
from numpy.typing import DTypeLike

from fastktd.arrays import Array, Doubles, Shape
from fastktd.marks import integer_range


def checked_dtype(wanted: DTypeLike | None, given: np.dtype) -> np.dtype:
    """The result's dtype, from the user's `dtype=` and that of the data."""
    try:
        dtype = given if wanted is None else np.dtype(wanted)
    except TypeError:
        raise TypeError(f"dtype must be a NumPy dtype; got {wanted!r}") from None
    if dtype.kind not in "biufc" or (dtype.kind == "c") != (given.kind == "c"):
        raise TypeError(f"dtype={dtype} cannot hold a result for data of dtype {given}")
    return dtype


def _even_thresholds(shape: Shape) -> Doubles:
    """Values in [0, 1) that are evenly spread over any small window (a Kronecker sequence)."""
    steps = np.sqrt([2, 3, 5, 7, 11])
    return sum(i * step for i, step in zip(np.indices(shape, sparse=True), steps, strict=False)) % 1


def _to_integers(values: Array, dtype: np.dtype, keep_means: bool) -> Array:
    low, high = integer_range(dtype)
    if values.dtype.kind != "f":
        own_low, own_high = integer_range(values.dtype)
        return np.clip(values, max(low, own_low), min(high, own_high)).astype(dtype)
    values = values.astype(np.result_type(values.dtype, dtype, np.float32), copy=False)
    whole = np.floor(values + _even_thresholds(values.shape)) if keep_means else np.rint(values)
    ceiling = float(high) if float(high) <= high else np.nextafter(float(high), 0)
    with np.errstate(invalid="ignore"):  # NaN, in entries that the caller replaces
        return np.clip(whole, low, ceiling, out=whole).astype(dtype)


def _avoid(result: Array, exact: Array, nodata: complex) -> None:
    """Move each entry that equals `nodata` to the next value on the side it came from."""
    with np.errstate(over="ignore"):
        hits = result == (result.dtype.type(nodata) if result.dtype.kind == "f" else nodata)
    if not hits.any():
        return
    upward = exact[hits] >= nodata.real
    if result.dtype.kind == "f":
        limits = np.finfo(result.dtype).min, np.finfo(result.dtype).max
        down, up = (np.nextafter(result[hits][0], limit) for limit in limits)
    else:
        low, high = integer_range(result.dtype)
        down, up = max(int(nodata.real) - 1, low), min(int(nodata.real) + 1, high)
    down, up = (result.dtype.type(value) for value in (down, up))
    result[hits] = np.where((upward & (up != nodata)) | (down == nodata), up, down)


def cast(
    values: Array, dtype: np.dtype, nodata: complex | None = None, keep_means: bool = False
) -> Array:
    """Real `values` as `dtype`, none of them equal to `nodata`; may reuse their memory.

    Plain rounding turns a smooth 0.4 into 0. `keep_means` rounds two entries in five up.
    """
    if values.dtype == dtype:
        result = values
    elif dtype.kind == "f":
        with np.errstate(over="ignore"):
            result = values.astype(dtype)
        overflow = np.isinf(result) & np.isfinite(values)
        result[overflow] = np.sign(values[overflow]) * np.finfo(dtype).max
    else:
        result = _to_integers(values, dtype, keep_means)
    if nodata is not None:
        _avoid(result, values, nodata)
    return result
