"""Finding the axis of a table along which the units change, where the user has not named it."""

from collections.abc import Callable

from fastktd.problem.axes import Layout
from fastktd.problem.description import Description
from fastktd.problem.problem import Problem
from fastktd.problem.series import unit_axes
from fastktd.runtime.arrays import Shape

# A matrix may be a table if a side is at most this long, and the other this many times longer.
_MOST_COLUMNS, _NARROW = 256, 2


def with_units_axis(
    description: Description, shape: Shape, sample: Callable[[], Problem]
) -> Description:
    """`description`, changed so that columns in different units are each taken on their own scale.

    They become unordered or, beside unordered samples, channels.
    """
    if not (len(shape) == 2 and 1 < min(shape) <= min(_MOST_COLUMNS, max(shape) / _NARROW)):
        return description
    layout = Layout.of(shape, description["channel_axis"], description["unordered_axes"])
    columns = shape.index(min(shape))
    if layout.channel_axis is not None or columns in layout.unordered_axes:
        return description
    problem = sample()
    found = unit_axes(problem.values, problem.observed, problem.unordered)
    if layout.inner_axis(columns) not in found:
        return description
    if problem.unordered:
        return description | {"channel_axis": columns}
    return description | {"unordered_axes": columns}
