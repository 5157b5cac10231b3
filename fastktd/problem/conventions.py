"""The CF conventions for values that mark gaps, and for those that a variable can hold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

#: The attributes that hold for a variable's own values, and not for a quantity derived from them.
OF_VALUES = frozenset(
    [
        "_FillValue",
        "missing_value",
        "valid_min",
        "valid_max",
        "valid_range",
        "actual_range",
        "scale_factor",
        "add_offset",
        "_Unsigned",
        "standard_name",
    ]
)


@dataclass(frozen=True)
class Validity:
    marks: tuple[Any, ...]  # the values that mark gaps; the first is the one to write
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, attrs: Mapping[str, Any], packing: Mapping[str, Any]) -> "Validity":
        """From a variable's attributes. `packing` is how its values were unpacked, if they were."""

        def numbers(*names: str) -> list[Any]:
            found = (np.ravel(attrs[name]) for name in names if name in attrs)
            return [value for each in found if each.dtype.kind in "iuf" for value in each.tolist()]

        ends = numbers("valid_range")
        if len(ends) != 2:
            ends = [*numbers("valid_min"), -math.inf][:1] + [*numbers("valid_max"), math.inf][:1]
        if any(isinstance(end, int) for end in ends):  # whole numbers are in the packed units
            ends = _unpacked(ends, packing, margin=0.25)
        marks = dict.fromkeys(
            m for m in numbers("_FillValue", "missing_value") if not math.isnan(m)
        )
        return cls(tuple(marks), *ends)

    @property
    def needs_mask(self) -> bool:
        """Whether one nodata value cannot say it all."""
        return len(self.marks) > 1 or math.isfinite(self.low) or math.isfinite(self.high)

    def invalid(self, array: Any) -> Any:
        """Where `array`, which may be lazy, holds a gap."""
        found = (array < self.low) | (array > self.high)
        for mark in self.marks:
            found = found | (array == mark)
        return found


def _unpacked(ends: list[Any], packing: Mapping[str, Any], margin: float = 0) -> list[float]:
    if not packing.keys() & {"scale_factor", "add_offset"}:
        return ends
    scale, offset = float(packing.get("scale_factor", 1)), float(packing.get("add_offset", 0))
    return sorted([(ends[0] - margin) * scale + offset, (ends[1] + margin) * scale + offset])


def storable(encoding: Mapping[str, Any]) -> list[float]:
    """The range that a variable can be saved with, by its xarray `encoding`, and not wrap."""
    dtype = np.dtype(encoding.get("dtype", float))
    if dtype.kind not in "iu":
        return [-math.inf, math.inf]
    unsigned = str(encoding.get("_Unsigned")).lower() == "true"
    limits = np.iinfo(f"u{dtype.itemsize}" if unsigned else dtype)
    ends = [limits.min, limits.max]
    for mark in np.array(Validity.of(encoding, {}).marks).astype(limits.dtype).tolist():
        if mark - limits.min < 3:  # such as −32767
            ends[0] = max(ends[0], mark + 1)
        elif limits.max - mark < 3:
            ends[1] = min(ends[1], mark - 1)
    return _unpacked(ends, encoding)
