"""A noise level for each entry, as the user gives it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastktd.noise.model import Noise, frozen
from fastktd.numerics.interpolation import blur
from fastktd.problem.axes import Layout
from fastktd.problem.containers import unlabelled
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Box, Floats

_SAMPLED_SIDE = 64
_WIDTH = 2.0  # of the blur that makes a map smooth enough to divide by
_LEAST_GAIN = np.float32(1e-4)
_ERROR = 0.15  # a denoiser's squared error, as a share of the noise's variance


def is_map(sigma: Any, layout: Layout) -> bool:
    """Whether `sigma` is an array that broadcasts against the data, and varies in a channel."""
    try:
        shape = np.shape(sigma)
        fits = np.broadcast_shapes(shape, layout.shape) == layout.shape
    except ValueError:
        return False
    channels, *others = layout.in_order((1,) * (len(layout.shape) - len(shape)) + shape, 1)
    per_channel = len(shape) == 1 and shape[0] == layout.in_order(layout.shape, 1)[0]
    return fits and not per_channel and max(others, default=channels) > 1


def _read(sigma: Any, layout: Layout, box: Box) -> Array:
    """The part of a map for the data's `box`, channels first; it may be lazy or on disk."""
    sigma = unlabelled(sigma)
    spans = zip(box[len(box) - len(sigma.shape) :], sigma.shape, strict=True)
    part = np.asarray(sigma[tuple(span if n > 1 else slice(None) for span, n in spans)])
    if part.dtype.kind not in "iuf":
        raise TypeError(f"a map of sigma must hold real numbers; got dtype {part.dtype}")
    return layout.inward(part.reshape((1,) * (len(box) - part.ndim) + part.shape))


def typical(sigma: Any, layout: Layout) -> Noise:
    """The root mean square of a sample of the map, for each channel that it has."""
    steps = tuple(slice(None, None, -(-n // _SAMPLED_SIDE)) for n in layout.shape)
    steps = tuple(slice(None) if a == layout.channel_axis else s for a, s in enumerate(steps))
    for box in (steps, (slice(None),) * len(steps)):  # all of it only if the sample is blank
        squares = np.ma.masked_invalid(np.square(_read(sigma, layout, box), dtype=float))
        levels = np.sqrt(squares.reshape(len(squares), -1).mean(1).filled(0))
        if levels.any():
            break
    return Noise(frozen(np.where(levels > 0, levels, levels.max())))


def gains(sigma: Any, layout: Layout, box: Box, level: Noise, problem: Problem) -> Floats:
    """The map over `problem`, which is the data's `box`, as factors on its `typical` level."""
    part = _read(sigma, layout, box)
    valid = np.isfinite(part) & (part >= 0)
    if (~valid & problem.observed[: layout.in_order(layout.shape, 1)[0]]).any():
        raise ValueError("a map of sigma must be finite and not negative where data is observed")
    levels = np.reshape(level.sigma[: len(part)], (-1, *[1] * (part.ndim - 1)))
    part = np.where(valid, part / np.where(levels > 0, levels, 1), 1).astype(np.float32)
    return np.concatenate([part, part]) if 1 < len(part) < len(problem.values) else part


def _mean(values: Floats, weights: Array, width: float, problem: Problem) -> Array:
    axes = [axis for axis in problem.ordered if values.shape[axis] > 1]
    weights = np.broadcast_to(weights, np.broadcast_shapes(weights.shape, (1, *values.shape[1:])))
    return blur(values * weights, width, axes) / np.maximum(blur(weights, width, axes), 1e-30)


def smoothed(problem: Problem, gains: Floats) -> tuple[Problem, Floats, Callable[[Floats], Floats]]:
    """A problem with a smooth map, that map, and the way back from its denoised values.

    Dividing by a rough map would make the signal rough. So entries that are noisier than those
    around them are drawn towards their neighbours, and quieter ones keep more of their value.
    """
    smooth = np.maximum(
        _mean(np.sqrt(gains), np.ones_like(gains), _WIDTH, problem) ** 2, _LEAST_GAIN
    )
    relative = gains / smooth
    weights = problem.observed / (np.square(relative) + np.float32(_ERROR))
    # Without their local level, the map's ripples do not show in the values.
    base = _mean(problem.values, weights, 6 * _WIDTH, problem)
    values = _mean(problem.values, weights, _WIDTH / 4, problem)
    values += (problem.values - values) / np.maximum(relative, 1)
    values -= base
    values *= problem.observed

    def back(clean: Floats) -> Floats:
        clean += base
        squares = np.square(relative)
        clean += (problem.values - clean) * (np.maximum(1 - squares, 0) / (1 + squares / _ERROR))
        return clean

    return replace(problem, values=values), smooth, back
