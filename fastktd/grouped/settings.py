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
from fastktd.grouped.shapes import Terrain, Texture
from fastktd.method import DEFAULT_QUALITY, Quality
from fastktd.problem import Problem
from fastktd.progress import Report, part

# About how far an entry's result depends on others, by the number of axes.
_MARGINS = {1: 1024, 2: 32, 3: 12}
# Neighbouring bands are taken to be this many times as alike as neighbouring pixels.
_BAND_STRETCH = 5.0
_NOISE_ALLOWED, _NOISE_LEFT = 0.25, 0.75
_LEAST_SIGMA = np.float32(1e-4)


@dataclass(frozen=True)
class Grouped:
    """Grouped KTD, the default method: a Gaussian model for each group of similar patches.

    It has nothing to set. Patch shapes and passes follow from the data, its gaps and `quality=`.
    """

    _quality: Quality = field(default=DEFAULT_QUALITY, repr=False)
    _texture: Texture = field(default=Texture(()), repr=False)
    _colours: tuple[tuple[float, ...], ...] = field(default=(), repr=False)

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        texture = Texture.of_observed(problem.values, problem.observed)
        return replace(self, _quality=quality, _texture=texture)

    def for_denoising(self, values: Floats, quality: Quality) -> Self:
        # Blocks must agree on which mix of colours guides the matching. Among many bands each
        # finds its own subspace, since a sample may miss a material that one of them holds.
        few = len(values) <= channels.FEW_CHANNELS
        colours = tuple(map(tuple, channels.principal_axes(values)[1].tolist())) if few else ()
        return replace(self, _quality=quality, _texture=Texture.of_noisy(values), _colours=colours)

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
            inner = (
                slice(c.start - b.start, c.stop and c.stop - b.start)
                for c, b in zip(core, box, strict=True)
            )
            estimate[core] = self._fill_box(problem, box, stage)[*inner]
        return estimate

    def fill_and_clean(self, problem: Problem, sigma: Floats, report: Report) -> Floats:
        units = np.maximum(sigma, _LEAST_SIGMA).reshape(problem.zero.shape)
        whole = (slice(0, None),) * problem.values.ndim
        filled = self._fill_box(problem, whole, part(report, 0, 0.6), units)
        units = units * np.float32(_NOISE_LEFT ** (1 - problem.observed.mean()))
        filled /= units
        return self.for_denoising(filled, self._quality).clean(filled, part(report, 0.6, 1)) * units

    def clean(self, values: Floats, report: Report) -> Floats:
        subspace = np.float32(self._colours) if self._colours else channels.signal_subspace(values)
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
        stretch = self._texture.stretch([axis - 1 for axis in order[1:]])
        grain = round(self._texture.grain, 2)
        if banded:
            return Terrain(lengths, (_BAND_STRETCH, *stretch), banded, grain), order
        return Terrain(lengths[1:], stretch, banded, grain), order

    def _fill_box(
        self, problem: Problem, box: tuple[slice, ...], report: Report, noise: Floats | None = None
    ) -> Floats:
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
        estimate = filling.fill(
            field, self._quality, report, 0 if noise is None else _NOISE_ALLOWED
        )
        estimate = (estimate[0] if banded else estimate).transpose(np.argsort(order)) * units
        zero, seen = (
            (-problem.scaling.offset / problem.scaling.scale).reshape(problem.zero.shape)[box[0]],
            observed.any(tuple(range(1, observed.ndim))),
        )
        if not seen.all():
            # An empty channel's offset is a guess: take its level from its neighbours'.
            between = np.interp(range(len(seen)), np.flatnonzero(seen), zero[seen].ravel())
            estimate += zero - between.reshape(zero.shape)
        spatial = tuple(range(1, values.ndim))
        low, high = (
            end((end(values, spatial, keepdims=True) - zero)[seen]) + zero
            for end in (np.min, np.max)
        )
        return np.clip(estimate, np.float32(low), np.float32(high), out=estimate)
