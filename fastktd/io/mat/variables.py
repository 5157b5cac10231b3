"""MATLAB's classes, and which variable to restore, in a file of any version."""

import math

import numpy as np

from fastktd.io.content import Content, choose, describe
from fastktd.runtime.arrays import Array, Shape

DTYPE_OF_CLASS = {"double": "float64", "single": "float32", "logical": "bool"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def class_of(dtype: np.dtype) -> str:
    real = np.empty(0, dtype).real.dtype.name
    if real not in DTYPE_OF_CLASS.values():
        raise ValueError(f"MATLAB has no class for {dtype.name}")
    return next(name for name, held in DTYPE_OF_CLASS.items() if held == real)


def pick(variables: dict[str, tuple[Shape, str]], variable: str | None) -> str:
    """The name of the array to restore, among variables of these shapes and classes."""
    arrays: dict[str, str] = {}
    others: dict[str, str] = {}
    for name, (shape, kind) in variables.items():
        numeric = kind in DTYPE_OF_CLASS and math.prod(shape) > 1
        (arrays if numeric else others)[name] = describe(shape, kind) if shape else kind
    if not arrays and any(kind in ("struct", "cell") for _, kind in variables.values()):
        raise ValueError(
            f"no variable is a numeric array, and structs and cells are not looked into "
            f"({', '.join(others)}); save the array as a variable of its own"
        )
    return choose(arrays, others, variable)


def as_content(data: Array, native: object) -> Content:
    colour_frames = data.ndim == 4 and data.shape[2] == 3  # MATLAB's layout for video
    plane = (0, 1) if data.shape[0] > 4 else None
    return Content(data, 2 if colour_frames else "auto", plane, native=native)
