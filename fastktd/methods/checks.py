"""Checks on the numbers in a method's settings."""

from numbers import Integral, Real
from typing import Any

#: Heavier weights overflow float32 sums, and already leave the data no say.
LARGEST_WEIGHT = 1e6


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def checked_count(name: str, value: Any, least: int) -> int:
    if not is_count(value, least):
        raise ValueError(f"{name} must be a whole number of {least} or more; got {value!r}")
    return int(value)


def check_weight(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= LARGEST_WEIGHT:
        raise ValueError(f"{name} must be a number from 0 to {LARGEST_WEIGHT:g}; got {value!r}")
