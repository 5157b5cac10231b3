"""The keywords that the public functions share: their types, defaults and documentation."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, get_args

from numpy.typing import DTypeLike

from fastktd.problem.description import UNSAID, Description
from fastktd.runtime.progress import Report


class Measuring(Description, total=False):
    threads: int | None


class Running(Measuring, total=False):
    progress: bool | Report


class Restoring(Running, total=False):
    dtype: DTypeLike | None


DEFAULTS: dict[str, Any] = {**UNSAID, "threads": None, "progress": False, "dtype": None}

_DOCS = {
    "data": """data : array_like, MaskedArray, DataArray, DataFrame, Series or Dask array
    Numbers on 1 to 5 axes. NaN, ±inf and masked entries are gaps. It is not changed.""",
    "description": """missing, observed : array_like of bool, optional
    True at further gaps, or true everywhere else; give one at most. A mask may omit the
    channel axis, and one frame's mask serves a stack.
nodata : number, optional
    A value that marks gaps. No valid entry of the result has it.
ignore : array_like of bool, optional
    True at entries that are neither used nor changed.
channel_axis : int, str, None or "auto"
    The axis of colours or bands. With three or more axes, "auto" takes a last, or else a
    first, axis of length 4 or less. A DataArray's axes may be given by name.
unordered_axes : int, str or sequence of them
    Axes whose order means nothing, such as stations. A DataFrame's columns are unordered.""",
    "dtype": """dtype : dtype, optional
    The result's dtype; by default the input's. Integers are rounded and clipped.""",
    "quality": """quality : {"fast", "balanced", "best"}
    How much time to spend.""",
    "threads": """threads : int, optional
    The most threads to use; by default every CPU that the process may use, or one for each
    block of a Dask array. The result does not depend on it.""",
    "progress": """progress : bool or callable
    True draws a bar; a callable receives the fraction done.""",
    "result": """array
    With the shape, units and container of `data`; lazy if that is a Dask array.""",
}


def public[**Parameters, Returned](
    function: Callable[Parameters, Returned],
) -> Callable[Parameters, Returned]:
    """Spell out `**keywords: Unpack[...]` in the signature, and fill in the docstring.

    The function then receives every shared keyword, and no unknown one.
    """
    signature = inspect.signature(function)
    *own, packed = signature.parameters.values()
    kinds = get_args(packed.annotation)[0].__annotations__
    defaults = {name: DEFAULTS[name] for name in kinds}
    shared = [
        inspect.Parameter(name, packed.KEYWORD_ONLY, default=defaults[name], annotation=kind)
        for name, kind in kinds.items()
    ]
    signature = signature.replace(parameters=own + shared)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Returned:
        for name in keywords.keys() - signature.parameters.keys():
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}")
        return function(*arguments, **defaults | keywords)

    call.__doc__ = inspect.cleandoc(function.__doc__ or "").format_map(_DOCS)
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call
