"""Which variables of a dataset are measurements, and what CF's conventions say of their axes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastktd.problem.containers import unwrap
from fastktd.problem.description import UNSAID, Description
from fastktd.problem.labels import as_labels
from fastktd.problem.masks import given_masks
from fastktd.problem.parts import Part, Split

# Attributes by which a variable names those that describe it.
_PLACES = ("bounds", "climatology", "coordinates", "grid_mapping")
_REFERENCES = (*_PLACES, "cell_measures", "ancillary_variables", "formula_terms")
_FLAGS = {"flag_values", "flag_masks", "flag_meanings"}
_NOT_MEASURED = re.compile(
    r"mask$|(^|[_/])(mask|flags?|qc|qa|bnds|bounds|class(es)?|lsm)(_|$)"
    r"|(^|/)(nav_)?(lat|lon|latitude|longitude|time)$",
    re.IGNORECASE,
)


def _said(variable: Any) -> dict[str, Any]:
    """A variable's attributes, with those that xarray moves as it decodes them."""
    return getattr(variable, "encoding", {}) | dict(variable.attrs)


def _is_time(variable: Any) -> bool:
    said = _said(variable)
    return (
        variable.dtype.kind in "Mm"
        or " since " in str(said.get("units"))
        or "T" in (str(said.get("axis")), str(said.get("cartesian_axis")))
        or str(said.get("standard_name")) == "time"
    )


def _referred(variables: Mapping[Any, Any], attributes: Sequence[str]) -> set[str]:
    return {
        word.rpartition("/")[2]
        for variable in variables.values()
        for attribute in attributes
        for word in str(_said(variable).get(attribute, "")).split()
        if not word.endswith(":")
    }


def coordinates(variables: Mapping[Any, Any]) -> list[Any]:
    """The names of the numbers that say where and when the others are."""
    referred = _referred(variables, _PLACES)
    return [
        name
        for name, variable in variables.items()
        if variable.dtype.kind in "iuf"
        and (name in variable.dims or str(name).rpartition("/")[2] in referred)
    ]


def measured(variables: Mapping[Any, Any]) -> list[Any]:
    """The names of the measurements: not coordinates, bounds, times, masks, flags or classes."""
    referred = _referred(variables, _REFERENCES)
    return [
        name
        for name, variable in variables.items()
        if variable.dtype.kind in "iufc"
        and np.prod(variable.shape, dtype=float) > 1
        and str(name).rpartition("/")[2] not in referred
        and name not in variable.dims
        and not (_is_time(variable) or _FLAGS & variable.attrs.keys())
        and not any(
            _NOT_MEASURED.search(str(n)) for n in (name, variable.attrs.get("standard_name"))
        )
    ]


def _never_observed(variable: Any, nodata: Any, axis: int) -> Any:
    """The cells that the variable's own marks leave without a value at every time."""
    array, marks, _ = unwrap(variable, UNSAID | {"nodata": nodata})
    seen = np.isfinite(array)
    if marks["nodata"] is not None:
        seen &= array != np.array(marks["nodata"]).astype(array.dtype)
    for name, mask in given_masks(marks).items():
        seen &= mask if name == "observed" else ~mask
    return ~np.asarray(seen.any(axis, keepdims=True))


def described_by_cf(variable: Any, description: Mapping[str, Any]) -> dict[str, Any]:
    """`description` for one DataArray: stations are unordered, and land is not a gap in the sea."""
    description = dict(description)
    along = {c.dims[0]: c for c in variable.coords.values() if c.ndim == 1 and _is_station(c)}
    if not np.size(description["unordered_axes"]) and description["channel_axis"] in ("auto", None):
        description["unordered_axes"] = [variable.dims.index(dimension) for dimension in along]
    for axis, dimension in enumerate(variable.dims):
        is_time = str(dimension).lower().endswith("time") or _is_time(variable[dimension])
        if is_time and 1 < variable.shape[axis] < variable.size:
            land = _never_observed(variable, description["nodata"], axis)
            if land.any():
                ignore = unwrap(variable, description).description["ignore"]  # type: ignore
                description["ignore"] = land if ignore is None else land | (ignore != 0)
            break
    return description


def _is_station(coordinate: Any) -> bool:
    is_text = coordinate.dtype.kind in "OSUT" and coordinate.name in coordinate.dims
    return "cf_role" in coordinate.attrs or (is_text and not _is_time(coordinate))


def split_dataset(data: Any, description: Description) -> Split:
    """A part for each measured variable. Masks and named axes count for those that have them."""
    left = [n for n in as_labels(description["ignore"]) or () if n in data.data_vars]
    if left:
        rest = [n for n in as_labels(description["ignore"]) or () if n not in left]
        description = description | {"ignore": rest or None}
    masks = given_masks(description)
    used = [getattr(mask, "name", None) for mask in masks.values()]
    names = [
        name for name in measured(data.variables) if name in data.data_vars and name not in left
    ]
    names = [
        n for n in names if n not in used or not any(data[n].identical(m) for m in masks.values())
    ]
    if not names:
        raise TypeError(f"data must hold measurements; its variables are {list(data.data_vars)}")
    parts = []
    for name in names:
        variable, own = data[name], dict[str, Any](description)
        absent = set(data.dims) - set(variable.dims)
        for keyword, mask in masks.items():
            own[keyword] = mask = mask.get(name) if isinstance(mask, type(data)) else mask
            if absent & set(getattr(mask, "dims", ())):
                own[keyword] = None
        axes = np.array(own["unordered_axes"], object).ravel()
        own["unordered_axes"] = [axis for axis in axes if axis not in absent]
        own["channel_axis"] = None if own["channel_axis"] in absent else own["channel_axis"]
        parts.append(Part(str(name), variable, described_by_cf(variable, own)))
    return Split(parts, lambda results: data.assign(dict(zip(names, results, strict=True))))
