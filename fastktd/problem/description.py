"""The keywords that say where the gaps are and what the axes mean."""

from collections.abc import Sequence
from typing import Any, TypedDict

from numpy.typing import ArrayLike

Axis = int | str


class Description(TypedDict, total=False):
    missing: ArrayLike | None
    observed: ArrayLike | None
    nodata: complex | None
    ignore: ArrayLike | None
    channel_axis: Axis | None
    unordered_axes: Axis | Sequence[Axis]


#: What holds where the user says nothing.
UNSAID: Description = {
    "missing": None,
    "observed": None,
    "nodata": None,
    "ignore": None,
    "channel_axis": "auto",
    "unordered_axes": (),
}


def described(keywords: Any) -> Description:
    """The user's `keywords`, with every default put in."""
    for name in keywords.keys() - UNSAID.keys():
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    return UNSAID | keywords
