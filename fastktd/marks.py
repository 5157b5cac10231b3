"""The ways a user can mark entries as gaps or as ignored."""

from numbers import Number

import numpy as np
from numpy.typing import ArrayLike

from fastktd.arrays import Array, Bools, Shape


def aligned_shape(name: str, mask: Shape, shape: Shape, channel_axis: int | None) -> Shape:
    """The shape that makes a mask broadcast against the data.

    A mask may omit the channel axis, leading axes (one frame's mask serves a stack), or both.
    """
    candidates = [(1,) * (len(shape) - len(mask)) + mask]
    if channel_axis is not None and len(mask) < len(shape):
        padded = candidates[0][1:]
        candidates.insert(0, (*padded[:channel_axis], 1, *padded[channel_axis:]))
    for candidate in candidates:
        same_rank = mask and len(candidate) == len(shape)
        if same_rank and all(m in (1, n) for m, n in zip(candidate, shape, strict=True)):
            return candidate
    raise ValueError(
        f"{name} has shape {mask}, which does not fit data of shape {shape}: a mask has the "
        "data's shape, or omits the channel axis or leading axes"
    )


def _checked_mask(name: str, mask: ArrayLike, shape: Shape, channel_axis: int | None) -> Bools:
    array = np.asarray(mask)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold booleans or numbers; got dtype {array.dtype}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ValueError(f"{name} contains NaN; a mask holds true/false or zero/nonzero")
    array = array.reshape(aligned_shape(name, array.shape, shape, channel_axis))
    return array.astype(bool, copy=False)


def equals_nodata(data: Array, nodata: complex) -> Bools:
    """Where `data` holds `nodata`, as its own dtype would store it."""
    if not isinstance(nodata, Number | np.bool_):
        raise TypeError(f"nodata must be a number; got {nodata!r}")
    if data.dtype.kind in "biu" and np.isfinite(nodata):
        low, high = integer_range(data.dtype)
        if nodata != int(nodata.real) or not low <= int(nodata.real) <= high:
            raise ValueError(f"nodata={nodata!r} cannot occur in data of dtype {data.dtype}")
        return data == int(nodata.real)
    with np.errstate(over="ignore"):
        return data == (data.dtype.type(nodata) if data.dtype.kind in "fc" else nodata)


def integer_range(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def find_gaps(
    data: Array,
    channel_axis: int | None,
    masked: Bools | None,
    missing: ArrayLike | None,
    observed: ArrayLike | None,
    nodata: complex | None,
    ignore: ArrayLike | None,
) -> tuple[Bools, Bools]:
    """The observed entries and the gaps, each shaped like `data`. Ignored entries are in neither."""
    if missing is not None and observed is not None:
        raise ValueError("give missing= or observed=, not both")
    seen = np.isfinite(data)
    if masked is not None:
        seen &= ~masked
    if nodata is not None:
        seen &= ~equals_nodata(data, nodata)
    if missing is not None:
        seen &= ~_checked_mask("missing", missing, data.shape, channel_axis)
    if observed is not None:
        seen &= _checked_mask("observed", observed, data.shape, channel_axis)
    gaps = ~seen
    if ignore is not None:
        used = ~_checked_mask("ignore", ignore, data.shape, channel_axis)
        seen &= used
        gaps &= used
    return seen, gaps
