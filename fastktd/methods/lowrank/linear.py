"""Linear interpolation along one axis: the model that every other has to beat."""

from dataclasses import dataclass

import numpy as np

from fastktd.numerics.interpolation import rough_fill
from fastktd.runtime.arrays import Bools, Floats


def interpolated(values: Floats, observed: Bools, axis: int, ordered: tuple[int, ...]) -> Floats:
    """Level beyond a fibre's last entries. Empty fibres are filled along all `ordered` axes."""
    if not (reached := observed.any(axis, keepdims=True)).all():
        values = np.where(reached, values, rough_fill(values * observed, observed, ordered))
        observed = observed | ~reached
    length = values.shape[axis]
    places = np.arange(length, dtype=np.int32).reshape(-1, *[1] * (values.ndim - axis - 1))
    left = np.maximum.accumulate(np.where(observed, places, -1), axis)
    right = np.flip(
        np.minimum.accumulate(np.flip(np.where(observed, places, length), axis), axis), axis
    )
    left = np.where(left < 0, right, left)
    right = np.where(right == length, left, right)
    share = np.divide(places - left, np.maximum(right - left, 1), dtype=np.float32)
    first, second = (np.take_along_axis(values, end, axis) for end in (left, right))
    return first + share * (second - first)


@dataclass(frozen=True)
class Linear:
    values: Floats
    seen: Bools
    axis: int
    ordered: tuple[int, ...]

    def try_out(self) -> Floats:
        return self.finish(self.values, self.seen)

    def finish(self, values: Floats, observed: Bools) -> Floats:
        return interpolated(values, observed, self.axis, self.ordered)
