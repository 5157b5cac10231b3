"""Tables: CSV, TSV and Parquet. Their data is rows × the columns that are to be restored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastktd import running
from fastktd.io.content import Content
from fastktd.keywords import Restoring
from fastktd.problem.frames import is_measured, split_frame
from fastktd.problem.parts import Split
from fastktd.runtime.arrays import Array, Bools
from fastktd.tasks.task import Task


def places_of(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where the columns that an option names are, counted from 0."""
    for name in set(wanted) - set(names):
        raise ValueError(f"it has no column named {name!r}; choose from {', '.join(names)}")
    return [place for place, name in enumerate(names) if name in wanted]


def as_content(
    frame: pd.DataFrame,
    columns: Sequence[str],
    by: Sequence[str],
    native: Any,
    texts: Bools | None = None,
) -> Content:
    """`texts` marks the cells of `frame` that hold words among numbers, and are no gaps.

    The content's `native` is the given one, the places of its columns, and their old values.
    """
    names = list(frame.columns)
    groups, places = places_of(by, names), places_of(columns, names)
    for place in places:
        if frame.dtypes.iloc[place].kind not in "iuf" or place in groups:
            raise ValueError(f"--columns names {names[place]!r}, which is not a series of numbers")
    places = places or [
        place
        for place, (_, column) in enumerate(frame.items())
        if is_measured(column) and column.dtype.kind != "b" and place not in groups
    ]
    if not places or frame.empty:
        raise ValueError("it has no column of numbers" if len(frame) else "it has no rows")
    data = frame.iloc[:, places].to_numpy(float, na_value=np.nan)

    def run(task: Task, data: Array, keywords: Restoring) -> Any:
        table, said = frame.copy(deep=False), dict[str, Any](keywords)
        table.isetitem(places, data)
        if texts is not None and texts.any():
            said["ignore"] = texts[:, places] | (said["ignore"] is not None and said["ignore"])
        parts, join, _ = split_frame(table, running.description_in(said), groups, places)
        split = Split(parts, lambda results: join(results).iloc[:, places].to_numpy())
        return running.run_parts(task, split, keywords)

    return Content(data, None, run=run, native=(native, places, data))


def rounded(values: Array, decimals: int, nodata: float | None) -> Array:
    """`values` to so many decimals, none of them `nodata`."""
    result = np.round(values, decimals)
    hits = result == (np.nan if nodata is None else nodata)
    result[hits] += np.where(values[hits] < result[hits], -1, 1) * 10.0**-decimals
    return result
