"""A container whose parts are restored each on its own: stations, or a Dataset's variables."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from fastktd.problem.description import Description


class Part(NamedTuple):
    label: str  # for messages
    data: Any
    description: Mapping[str, Any]


class Split(NamedTuple):
    parts: list[Part]
    join: Callable[[list[Any]], Any]  # the container, from a result for each part
    join_new: Callable[[list[Any]], Any] | None = None  # for a new quantity, if that differs


def split_up(data: Any, description: Description, dtype: Any) -> Split | None:
    """The parts of `data`, unless it is one array. No library is imported that is not loaded."""

    def is_a(module: str, name: str) -> bool:
        return isinstance(data, getattr(sys.modules.get(module), name, ()))

    if is_a("xarray", "Dataset"):
        from fastktd.problem.datasets import split_dataset

        return split_dataset(data, description)
    if is_a("polars", "DataFrame") or is_a("pyarrow", "Table"):
        from fastktd.problem.frames import split_native

        return split_native(data, description, dtype)
    if is_a("pandas", "DataFrame"):
        from fastktd.problem.frames import is_measured, split_frame

        if len({is_measured(column) for _, column in data.items()}) > 1:
            return split_frame(data, description)
    return None
