"""A glance at whether anything but its neighbours could predict an entry."""

import math
from typing import Any

import numpy as np

from fastktd.problem.axes import MOST_COLOURS
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Bools, Floats

_SLICES, _SLICE_ENTRIES = 48, 512
# Neighbouring slices must predict each other with under this share of distant ones' squared error.
_NEARER = 0.5
# Distant slices may explain this share of the squared error that interpolation leaves.
_SHARED = 0.04
# Where interpolation errs by under this share of a step, the data is smooth and kriging may win.
_SMOOTH = 0.2
_STANDARD_ERRORS, _FEWEST_PAIRS = 3, 16


def is_local(values: Floats, observed: Bools) -> bool:
    """Whether neighbours predict along every axis, and distant slices add nothing, as in a photo.

    It costs about a millisecond at any size. The arrays are channels first.
    """
    axes = sorted((a for a, n in enumerate(values.shape) if n > 1), key=values.shape.__getitem__)
    # A few channels that are lost together have nothing to tell each other.
    corner = (slice(None), *[slice(64)] * (values.ndim - 1))
    if (
        0 in axes
        and (observed[corner] == observed[corner][:1]).all()
        and len(values) <= MOST_COLOURS
    ):
        values, observed = values[:1], observed[:1]
        axes.remove(0)
    return all(_is_ordered(values, observed, a) for a in axes if a) and not _has_pattern(
        values, observed, axes[0], max(a for a in axes[1:] if a)
    )


def _is_ordered(values: Floats, observed: Bools, axis: int) -> bool:
    flat, seen = values.ravel(), observed.ravel()
    length, stride = values.shape[axis], math.prod(values.shape[axis + 1 :])
    here = probes(flat.size, _SLICES * _SLICE_ENTRIES // 4)
    here = here[seen[here]]
    place, errors = here // stride % length, []
    for lags in ((1, 2), (length // 3 + 1, length // 2)):
        there = here[:, None] + ((place[:, None] + lags) % length - place[:, None]) * stride
        changes = np.abs(flat[there] - flat[here, None])[seen[there]]
        if changes.size < _FEWEST_PAIRS:
            return True
        errors.append(np.minimum(changes, np.sort(changes)[-1 - changes.size // 50]).mean() ** 2)
    return bool(errors[0] <= _NEARER * errors[1])


def _has_pattern(values: Floats, observed: Bools, across: int, along: int) -> bool:
    """Whether leave-one-out interpolation `along` rows errs very little, or alike `across` them."""
    slices, masks = (np.moveaxis(a, (across, along), (0, -1))[:, None] for a in (values, observed))
    count, length = min(len(slices), _SLICES), min(slices.shape[-1], _SLICE_ENTRIES)
    others, start = slices.shape[1:-1], (slices.shape[-1] - length) // 2
    rows = np.unique(probes(math.prod(others), _SLICES * _SLICE_ENTRIES // (count * length)))
    chosen = np.linspace(0, len(slices) - 1, count).astype(np.intp)[:, None]
    index: Any = chosen, *np.unravel_index(rows, others), slice(start, start + length)
    sample, places = slices[index].ravel(), np.flatnonzero(masks[index])
    known, steps = sample[places], np.diff(places)
    lines = (known[:-2] * steps[1:] + known[2:] * steps[:-1]) / (steps[1:] + steps[:-1])
    in_one_row = places[:-2] // length == places[2:] // length
    errors = (known[1:-1] - lines) * in_one_row
    if np.abs(errors).sum() < _SMOOTH * np.abs(np.diff(known)[1:] * in_one_row).sum():
        return True
    # Only the errors' signs are kept, so that no edge or outlier rules.
    signs = np.zeros((count, rows.size * length), np.float32)
    signs.ravel()[places[1:-1]] = np.sign(errors)
    distant = np.triu(np.ones((count, count), bool), max(count // 8, 1))
    agreeing, pairs = (signs @ signs.T)[distant], (np.abs(signs) @ np.abs(signs).T)[distant]
    # The mean squared correlation between slices, less what chance gives.
    excess, weight = (agreeing**2 - pairs).sum(), (pairs * (pairs - 1)).sum()
    return bool(excess > _SHARED * weight + _STANDARD_ERRORS * math.sqrt(2 * weight))
