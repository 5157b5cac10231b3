"""What a container says of its axes: the names of its columns, and its time stamps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastktd.runtime.arrays import Indices


@dataclass(frozen=True)
class Labels:
    name: Any = None  # of the whole array
    slices: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # by the user's axis
    time_axis: int | None = None
    steps: Indices | None = None  # nanoseconds from each stamp to the next, all above 0
    siblings: Sequence[Any] = ()  # the names of the other arrays in the same container

    @classmethod
    def of(cls, data: Any) -> "Labels":
        """Those of a pandas or xarray object; anything else has none."""
        if hasattr(data, "indexes") and hasattr(data, "dims"):
            indexes = {a: data.indexes[d] for a, d in enumerate(data.dims) if d in data.indexes}
        elif hasattr(data, "iloc"):
            indexes = dict(enumerate(data.axes))
        else:
            return cls()
        name = None if hasattr(data, "columns") else data.name
        for axis, index in indexes.items():
            index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
            dated = index.dtype.kind in "Mm"
            if len(index) > 1 and (dated or hasattr(index, "calendar")) and not index.hasnans:
                steps = np.diff(index.asi8)  # cftime counts microseconds
                steps = steps * int(np.timedelta64(1, index.unit if dated else "us") / NANOSECOND)
                if (steps > 0).all() or (steps < 0).all():
                    return cls(name, indexes, axis, np.abs(steps))
        return cls(name, indexes)

    def place_of(self, label: Any) -> tuple[int, list[int]] | None:
        """The axis and the slices that have `label`, looking at columns before rows."""
        for axis, names in reversed([*self.slices.items()]):
            if axis != self.time_axis and (found := [i for i, n in enumerate(names) if n == label]):
                return axis, found
        return None


NANOSECOND = np.timedelta64(1, "ns")


def as_labels(mask: Any) -> list[str] | None:
    """The labels that stand in for a mask, if they do."""
    if isinstance(mask, str):
        return [mask]
    listed = isinstance(mask, list | tuple | set) or getattr(mask, "inferred_type", "") == "string"
    return list(mask) if listed and len(mask) and all(isinstance(m, str) for m in mask) else None


def mask_of(name: str, wanted: Sequence[str], data: Any) -> Any:
    """True at the slices of `data` that have one of the `wanted` labels."""
    labels, mask = Labels.of(data), np.zeros((1,) * np.ndim(data), bool)
    for label in wanted:
        if not (place := labels.place_of(label)):
            raise ValueError(f"{name} names {label!r}, but data has no such label")
        shape = [n if axis == place[0] else 1 for axis, n in enumerate(data.shape)]
        mask = mask | np.isin(np.arange(max(shape)), place[1]).reshape(shape)
    return mask
