"""Uneven time stamps on an even grid, by inserting empty rows where time passes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastktd.problem.axes import Layout
from fastktd.problem.containers import unlabelled
from fastktd.problem.description import Description
from fastktd.problem.labels import Labels
from fastktd.problem.masks import aligned_shape, given_masks, plain_mask
from fastktd.runtime.arrays import Indices, Shape

# A step suits if most intervals are this near a whole number of it. Months are then even.
_NEAR, _MOST = 0.15, 0.9
# The grid may double the rows, or add so many entries. For uneven stamps alone it may be no more
# than so many times as fine. Past that, the longest intervals are shortened.
_SPARE_ENTRIES, _FINEST = 1 << 20, 16


@dataclass(frozen=True)
class TimeGrid:
    axis: int
    step: float  # nanoseconds
    places: Indices  # where each of the user's rows lies

    @classmethod
    def of(cls, labels: Labels, shape: Shape) -> "TimeGrid | None":
        if labels.time_axis is None or labels.steps is None:
            return None
        steps, rows = labels.steps, shape[labels.time_axis]
        room = rows + max(rows, _SPARE_ENTRIES * rows // math.prod(shape))
        usual, short = np.quantile(steps, [0.5, 0.1], method="lower")
        step = float(usual)
        for finer in (usual, short, np.gcd.reduce(steps), usual / _FINEST):
            ratios = steps / finer
            if finer * _FINEST < usual or (finer < usual and ratios.sum() > room):
                continue
            step = float(finer)
            if np.mean(np.abs(ratios - np.maximum(ratios.round(), 1)) < _NEAR) >= _MOST:
                break
        counts = np.maximum(np.rint(steps / step), 1)
        while counts.sum() >= room:
            counts = np.minimum(counts, np.ceil(counts.max() / 2))
        return cls(labels.time_axis, step, np.append(0, counts.cumsum()).astype(np.int64))

    @property
    def is_even(self) -> bool:
        return bool(self.places[-1] < len(self.places))

    def spread(self, array: Any, description: Description, as_gaps: bool) -> tuple[Any, Any]:
        """The array and its description on the grid. New rows are ignored, or else are gaps."""
        layout = Layout.of(array.shape, description["channel_axis"], description["unordered_axes"])
        rows, masks = np.arange(self.places[-1] + 1), {}
        for name, given in given_masks(description).items():
            mask = unlabelled(plain_mask(name, given))
            mask = mask.reshape(aligned_shape(name, mask.shape, array.shape, layout.channel_axis))
            masks[name] = self.repeated(mask, array.ndim)
        old = np.isin(rows, self.places).reshape(-1, *[1] * (array.ndim - 1 - self.axis))
        old = old.reshape((1,) * self.axis + old.shape)
        if as_gaps and "observed" in masks:
            masks["observed"] = masks["observed"] * old
        else:
            name = "missing" if as_gaps else "ignore"
            masks[name] = masks.get(name, False) + ~old
        said = {**description, **masks, "channel_axis": layout.channel_axis}
        return self.repeated(array, array.ndim), said

    def repeated(self, array: Any, ndim: int) -> Any:
        """`array`, which broadcasts against `ndim` axes, with each row repeated until the next."""
        axis = self.axis - ndim + np.ndim(array)
        if axis < 0 or np.shape(array)[axis] != len(self.places):
            return array
        rows = np.searchsorted(self.places, np.arange(self.places[-1] + 1), "right") - 1
        return unlabelled(array)[(*[slice(None)] * axis, rows)]

    def gathered(self, result: Any) -> Any:
        return result[(*[slice(None)] * self.axis, self.places)]
