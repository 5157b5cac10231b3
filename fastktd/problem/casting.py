"""Results to the user's dtype: rounded and clipped, never wrapped."""

import numpy as np
from numpy.typing import DTypeLike

from fastktd.problem.masks import integer_range
from fastktd.runtime.arrays import Array, Floats

# Irrational steps that no small multiples relate, from the last axis to the first.
_STEPS = np.sqrt([2, 3, 5, 7, 11, 13])


def checked_dtype(wanted: DTypeLike | None, given: np.dtype) -> np.dtype:
    """The result's dtype, from the user's `dtype=` and that of the data."""
    try:
        dtype = given if wanted is None else np.dtype(wanted)
    except TypeError:
        raise TypeError(f"dtype must be a NumPy dtype; got {wanted!r}") from None
    if dtype.kind not in "biufc" or (dtype.kind == "c") != (given.kind == "c"):
        raise TypeError(f"dtype={dtype} cannot hold a result for data of dtype {given}")
    return dtype


def even_thresholds(region: tuple[slice, ...]) -> Floats:
    """Values in (0, 1) for a `region` of an array, evenly spread over any small window.

    Plain rounding turns a smooth 0.4 into 0; rounding up past these turns two entries in five
    into 1. They form a Kronecker sequence, and stay clear of 0 and 1 so that a whole number with
    a rounding error is not moved.
    """
    places = np.ix_(*(np.arange(span.start, span.stop) for span in reversed(region)))
    phases = sum(
        (i * step % 1).astype(np.float32).T for i, step in zip(places, _STEPS, strict=False)
    )
    return (phases - np.floor(phases)) * np.float32(0.99) + np.float32(0.005)


def _to_integers(values: Array, dtype: np.dtype, thresholds: Floats | None) -> Array:
    low, high = integer_range(dtype)
    if values.dtype.kind != "f":
        own_low, own_high = integer_range(values.dtype)
        return np.clip(values, max(low, own_low), min(high, own_high)).astype(dtype)
    values = values.astype(np.result_type(values.dtype, dtype, np.float32), copy=False)
    with np.errstate(invalid="ignore"):  # NaN, in entries that the caller replaces
        if thresholds is None or dtype.kind == "b":
            whole = np.rint(values)
        else:
            whole = np.floor(values)
            whole += values - whole > thresholds
        ceiling = float(high) if float(high) <= high else np.nextafter(float(high), 0)
        return np.clip(whole, low, ceiling, out=whole).astype(dtype)


def _avoid(result: Array, exact: Array, nodata: complex) -> None:
    """Move each entry that equals `nodata` to the next value on the side it came from."""
    with np.errstate(over="ignore"):
        nodata = result.dtype.type(nodata) if result.dtype.kind == "f" else nodata
    hits = result == nodata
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
    values: Array, dtype: np.dtype, nodata: complex | None = None, thresholds: Floats | None = None
) -> Array:
    """Real `values` as `dtype`, none of them equal to `nodata`; may reuse their memory.

    Integers are rounded up where the fraction passes `thresholds`, or else to the nearest.
    """
    if values.dtype == dtype:
        result = values
    elif dtype.kind in "fc":
        with np.errstate(over="ignore"):
            result = values.astype(dtype)
        overflow = np.isinf(result) & np.isfinite(values)
        result[overflow] = np.sign(result[overflow]) * np.finfo(dtype).max
    else:
        result = _to_integers(values, dtype, thresholds)
    if nodata is not None and dtype.kind != "c":
        _avoid(result, values, nodata)
    return result
