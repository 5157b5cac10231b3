"""The ways a user can mark entries as gaps or as ignored."""

import sys
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastktd.runtime.arrays import Array, Bools, Shape

#: The keywords that take a mask.
MASKS = ("missing", "observed", "ignore")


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


def plain_mask(name: str, mask: Any) -> Any:
    """`mask` with its own masked entries, which say nothing, taken as not observed."""
    return mask.filled(name != "observed") if is_masked(mask) else mask


def checked_mask(name: str, mask: ArrayLike, shape: Shape, channel_axis: int | None) -> Bools:
    """`mask` as booleans that broadcast against data of `shape`."""
    array = np.asarray(plain_mask(name, mask))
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
    data: Array, masks: dict[str, Bools], nodata: complex | None, seen: Bools, gaps: Bools
) -> None:
    """Mark the observed entries of `data` in `seen`, and its gaps in `gaps`.

    `masks` holds any of `MASKS`, and a MaskedArray's own as "masked". Ignored entries are marked
    in neither result.
    """
    if data.dtype.kind in "fc":
        np.isfinite(data, out=seen)
    else:
        seen[...] = True
    if nodata is not None:
        seen &= ~equals_nodata(data, nodata)
    for name, mask in masks.items():
        seen &= mask if name == "observed" else ~mask
    np.logical_not(seen, out=gaps)
    if "ignore" in masks:
        gaps &= ~masks["ignore"]


def given_masks(description: Mapping[str, Any]) -> dict[str, Any]:
    """The masks among the user's keywords."""
    masks = {name: description[name] for name in MASKS if description.get(name) is not None}
    if "missing" in masks and "observed" in masks:
        raise ValueError("give missing= or observed=, not both")
    return masks


def is_masked(data: Any) -> bool:
    """Whether `data` is a MaskedArray, without the cost of importing `numpy.ma` to ask."""
    return "numpy.ma" in sys.modules and np.ma.isMaskedArray(data)
