"""The grouped method's settings, and the way from a problem's axes to the engine's and back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from fastktd.arrays import Array, Floats, Shape
from fastktd.grouped import channels, denoising, filling, presets
from fastktd.grouped.canvas import fast_order
from fastktd.grouped.filling import Field
from fastktd.grouped.gaps import regions
from fastktd.grouped.shapes import Terrain, roughness, stretches
from fastktd.method import DEFAULT_QUALITY, Quality
from fastktd.problem import Problem
from fastktd.progress import Report, part

# About how far an entry's result depends on others, by the number of axes.
_MARGINS = {1: 1024, 2: 32, 3: 12}
# Neighbouring bands are taken to be this many times as alike as neighbouring pixels.
_BAND_STRETCH = 5.0
_LEAST_SIGMA = np.float32(1e-4)


@dataclass(frozen=True)
class Grouped:
    """Grouped KTD, the default method: a Gaussian model for each group of similar patches.

    It has nothing to set. Patch shapes and passes follow from the data, its gaps and `quality=`.
    """

    _quality: Quality = field(default=DEFAULT_QUALITY, repr=False)
    _roughness: tuple[float, ...] = field(default=(), repr=False)

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        slopes = roughness(problem.values, problem.observed)
        return replace(self, _quality=quality, _roughness=tuple(slopes))

    def for_denoising(self, values: Floats, quality: Quality) -> Self:
        return replace(self, _quality=quality, _roughness=tuple(roughness(values, noise=1)))

    def overlap(self, shape: Shape) -> Shape:
        margin = _MARGINS[Terrain(shape[1:], ()).dimensions]
        return (0, *(margin for _ in shape[1:]))

    def fill(self, problem: Problem, report: Report) -> Floats:
        estimate = np.zeros_like(problem.values)
        margin = (len(estimate), *self.overlap(estimate.shape)[1:])
        found = list(regions(problem.gaps, margin))
        if not all(problem.observed[box].any() for _, box in found):
            found = [((slice(0, None),) * estimate.ndim,) * 2]
        for number, (core, box) in enumerate(found):
            stage = part(report, number / len(found), (number + 1) / len(found))
            inner = (slice(c.start - b.start, c.stop and c.stop - b.start) for c, b in zip(core, box, strict=True))
            estimate[core] = self._fill_box(problem, box, stage)[*inner]
        return estimate

    def fill_and_clean(self, problem: Problem, sigma: Floats, report: Report) -> Floats:
        units = np.maximum(sigma, _LEAST_SIGMA).reshape(problem.zero.shape)
        whole = (slice(0, None),) * problem.values.ndim
        return self._fill_box(problem, whole, report, units)

    def clean(self, values: Floats, report: Report) -> Floats:
        subspace = channels.signal_subspace(values)
        inside = channels.mixed(subspace, values)
        terrain, order = self._terrain(values.shape, banded=False)
        passes = presets.CLEANING[terrain.dimensions, self._quality]
        cleaned = denoising.clean(inside.transpose(order), terrain, passes, report)
        estimate = channels.mixed(subspace.T, cleaned.transpose(np.argsort(order)))
        channels.add_outliers(estimate, values, subspace, inside)
        return estimate

    def _terrain(self, shape: Shape, banded: bool) -> tuple[Terrain, Shape]:
        """The terrain for channels-first data of `shape`, and the order it takes the axes in."""
        order = (0, *(axis + 1 for axis in fast_order(shape[1:])))
        lengths = tuple(shape[axis] for axis in order)
        stretch = stretches([self._roughness[axis - 1] for axis in order[1:]])
        if banded:
            return Terrain(lengths, (_BAND_STRETCH, *stretch), banded), order
        return Terrain(lengths[1:], stretch), order

    def _fill_box(self, problem: Problem, box: tuple[slice, ...], report: Report, noise: Floats | None = None) -> Floats:
        values, observed, gaps = (a[box] for a in (problem.values, problem.observed, problem.gaps))
        banded = not (observed == observed[:1]).all()
        terrain, order = self._terrain(values.shape, banded)
        units = channels.evening_units(values, observed) if noise is None else noise
        arrays: list[Array] = [a.transpose(order) for a in (values / units, observed, gaps)]
        if banded:
            arrays = [array[None] for array in arrays]
        else:
            arrays[1:] = arrays[1][:1], arrays[2].any(0, keepdims=True)
        field = Field(*map(np.ascontiguousarray, arrays), terrain)
        if noise is None:
            estimate = filling.fill(field, self._quality, report)
        else:
            def clean(v, r):
                t = Terrain(terrain.shape[banded:], terrain.stretch[banded:])
                v = v[0] if banded else v
                sub = channels.signal_subspace(v)
                v = channels.mixed(sub.T, denoising.clean(channels.mixed(sub, v), t, presets.CLEANING[t.dimensions, presets.NOISY["q"]], r))
                return v[None] if banded else v
            estimate = filling.fill_and_clean(field, self._quality, report, clean if presets.NOISY["q"] else lambda v, r: v)
        estimate = (estimate[0] if banded else estimate).transpose(np.argsort(order)) * units
        zero, seen = problem.zero[box[0]], observed.any(tuple(range(1, observed.ndim)))
        if not seen.all():
            # An empty channel's offset is a guess: take its level from its neighbours'.
            between = np.interp(range(len(seen)), np.flatnonzero(seen), zero[seen].ravel())
            estimate += zero - between.reshape(zero.shape).astype(np.float32)
        spatial = tuple(range(1, values.ndim))
        low, high = (end((end(values, spatial, keepdims=True) - zero)[seen]) + zero for end in (np.min, np.max))
        return np.clip(estimate, low, high, out=estimate)
