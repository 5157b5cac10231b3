"""Tables with columns of text, categories and times: which cells are series, and in what order."""

import re
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fastktd.problem.casting import cast
from fastktd.problem.containers import unwrap
from fastktd.problem.description import Description
from fastktd.problem.labels import as_labels, mask_of
from fastktd.problem.masks import checked_mask, given_masks
from fastktd.problem.parts import Part, Split
from fastktd.problem.times import is_calendar, numeric_time, plain_name, row_times
from fastktd.runtime.arrays import Array, Bools

_IDENTIFIER = re.compile(r"(.*[ _.-])?id|station|index|unnamed: 0")


def is_measured(column: pd.Series) -> bool:
    """Whether a column holds measurements, as opposed to text, times or numbers that name rows."""
    if column.dtype.kind not in "biufc":
        return False
    if numeric_time(column) is not None:
        return False
    names_rows = is_calendar(column.name) or _IDENTIFIER.fullmatch(plain_name(column.name))
    return not (names_rows and column.dtype.kind != "c" and (column.dropna() % 1 == 0).all())


def _stations(frame: pd.DataFrame, times: pd.Index | None) -> list[int]:
    """The column that tells apart the rows with one time, if this is a long table."""
    if times is None or times.duplicated(keep=False).mean() <= 0.5:
        return []
    for place, (_, column) in enumerate(frame.items()):
        if not is_measured(column):
            pairs = pd.MultiIndex.from_arrays([column.array, times])
            # Not exactly none, as an hour repeats each autumn. A station lasts for several rows.
            if pairs.duplicated().mean() < 0.01 and 2 * column.nunique() < len(column):
                return [place]
    warnings.warn(
        "its times repeat, so rows are taken in order as one series; restore each station on its "
        "own, with --by or groupby()",
        stacklevel=2,
    )
    return []


def _groups(frame: pd.DataFrame, by: Sequence[int]) -> dict[Any, Array]:
    if not by:
        return {"": np.arange(len(frame))}
    keys = [frame.iloc[:, place].astype(str).fillna("").to_numpy() for place in by]
    return pd.Series(0, range(len(frame))).groupby(keys).indices


def split_frame(
    frame: pd.DataFrame,
    description: Description,
    by: Sequence[int] = (),
    places: Sequence[int] | None = None,
) -> Split:
    """The columns at `places`, in order of time: a part for each label in the columns `by`."""
    if places is None:
        places = [place for place, (_, column) in enumerate(frame.items()) if is_measured(column)]
    if not places:
        raise TypeError(f"data must hold numbers; its columns are {frame.dtypes.to_dict()}")
    numbers, times = frame.iloc[:, places], row_times(frame)
    masks = {}
    for name, mask in given_masks(description).items():
        if wanted := as_labels(mask):
            mask = np.broadcast_to(mask_of(name, wanted, frame), frame.shape)
        if np.shape(mask)[1:] == frame.shape[1:]:
            mask = getattr(mask, "iloc", np.asarray(mask))[:, places]
        mask = unwrap(numbers, description | {name: mask}).description[name]  # type: ignore
        masks[name] = np.broadcast_to(checked_mask(name, mask, numbers.shape, None), numbers.shape)
    parts, taken = [], []
    for label, rows in _groups(frame, by or _stations(frame, times)).items():
        index = pd.RangeIndex(len(rows))
        if times is not None and not times[rows].hasnans:
            ordered = rows[times[rows].argsort(kind="stable")]
            if times[rows].is_unique:
                rows, index = ordered, times[ordered]
        own = {name: mask[rows] for name, mask in masks.items()}
        parts.append(Part(str(label), numbers.iloc[rows].set_axis(index), description | own))
        taken.append(rows)

    def join(results: list[Any]) -> pd.DataFrame:
        joined = pd.concat(results, ignore_index=True).iloc[np.argsort(np.concatenate(taken))]
        result = frame.copy()
        for place, (_, column) in zip(places, joined.items(), strict=True):
            result.isetitem(place, column.array)
        return result

    return Split(parts, join)


def changed(before: Array, after: Array) -> Bools:
    """Where a result has a new number."""
    return (before != after) & np.isfinite(after)


def split_native(data: Any, description: Description, dtype: Any) -> Split:
    """As `split_frame`, for a Polars frame. Only changed entries are written: nulls stay nulls."""
    import narwhals as nw

    table = nw.from_native(data, eager_only=True)
    frame = table.to_pandas()
    masks: Any = {
        name: as_labels(mask) or np.asarray(mask) for name, mask in given_masks(description).items()
    }
    parts, join_frame, _ = split_frame(frame, description | masks)

    def join(results: list[Any], retyped: bool = dtype is not None) -> Any:
        columns, restored = [], join_frame(results)
        for name in parts[0].data.columns:
            before, after, column = frame[name].to_numpy(), restored[name].to_numpy(), table[name]
            if not retyped:
                rows = np.flatnonzero(changed(before, after) | (np.isnan(after) > np.isnan(before)))
                kind = column.head(0).to_numpy().dtype  # pandas has made floats of integers
                columns.append(column.scatter(rows, cast(after[rows], kind, description["nodata"])))
            else:
                columns.append(nw.new_series(name, after, backend=table.implementation))
        return table.with_columns(*columns).to_native()

    return Split(parts, join, partial(join, retyped=True))
