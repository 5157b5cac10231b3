"""The grouped method's settings, and the way from a problem's axes to the engine's and back."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from fastktd.methods.grouped import channels, denoising, filling
from fastktd.methods.grouped.canvas import Canvas, fast_order
from fastktd.methods.grouped.gappy import GappyArray
from fastktd.methods.grouped.gaps import Box, regions, shared_masks
from fastktd.methods.grouped.schedule import clean_passes
from fastktd.methods.grouped.shapes import Domain, dimensions
from fastktd.methods.grouped.variogram import Variogram
from fastktd.methods.protocols import DEFAULT_QUALITY, Quality
from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats, Shape
from fastktd.runtime.progress import Report, part, stages_of

if TYPE_CHECKING:
    from fastktd.numerics.blur import Inverse

# How far away an entry still matters to the result, by the number of axes.
_FILL_MARGINS, _CLEAN_MARGINS = {1: 1024, 2: 32, 3: 12}, {1: 1024, 2: 32, 3: 6}
# Channels up to this many are colours, and all their components are kept.
_MOST_COLOURS, _COLOUR_PROBES = 4, 1 << 15
# Neighbouring bands are taken to be this many times as alike as neighbouring pixels.
_BAND_ANISOTROPY = 5.0
# A fill allows for this share of the noise's variance: with all of it, it would lose the detail
# that the denoiser can save. The fill's own entries then carry this share of the noise's level.
_NOISE_ALLOWED, _NOISE_LEFT = 0.45, 0.66
# A smooth surface may go on past its range by this share, as over a summit. From this nugget on,
# that would only be ringing.
_ROOM, _ROUGH = 0.5, 0.25
# Scaled data is about 1, so this is no noise at all.
_LEAST_SIGMA = np.float32(1e-6)
# In units of the noise. Beyond it, sums of squares would overflow, and there is no noise to see.
_LARGEST = np.float32(1e14)


def _bounded(
    estimate: Floats, values: Floats, observed: Bools, zero: Doubles, room: float
) -> Floats:
    """`estimate` within the data's range, widened by the share `room`; `zero` is by channel."""
    spatial = tuple(range(1, values.ndim))
    seen = np.asarray(observed.any(spatial))
    if not seen.all():
        # An empty channel's offset is a guess: take its level from its neighbours'.
        between = np.interp(range(len(seen)), np.flatnonzero(seen), zero[seen].ravel())
        estimate += zero - between.reshape(zero.shape)
    ends = sharing.mapped(lambda piece: (piece.min(spatial), piece.max(spatial)), values, whole=1)
    levels = (np.array(ends) - zero.ravel())[..., seen]
    low, high = levels.min() - room * np.ptp(levels), levels.max() + room * np.ptp(levels)
    limits = ((end + zero).astype(np.float32) for end in (low, high))
    return sharing.elementwise(np.clip, estimate, *limits, out=estimate)


@dataclass(frozen=True)
class Grouped:
    """Grouped KTD, the default method: a Gaussian model for each group of similar patches.

    It has nothing to set. Patch shapes and passes follow from the data, its gaps and `quality=`.
    """

    _quality: Quality = field(default=DEFAULT_QUALITY, repr=False)
    _variogram: Variogram = field(default=Variogram(()), repr=False)
    _colours: tuple[tuple[float, ...], ...] = field(default=(), repr=False)
    _margins: dict[int, int] = field(default_factory=_FILL_MARGINS.copy, repr=False, hash=False)

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        variogram = Variogram.of_observed(problem.values, problem.observed)
        return replace(self, _quality=quality, _variogram=variogram)

    def for_denoising(self, values: Floats, quality: Quality) -> Self:
        # Blocks must agree on which mix of colours guides the matching. Among many bands each
        # finds its own subspace, since a sample may miss a material that one of them holds.
        few = len(values) <= _MOST_COLOURS
        colours: tuple[tuple[float, ...], ...] = ()
        if few:
            sample = values.reshape(len(values), -1)[:, probes(values[0].size, _COLOUR_PROBES)]
            axes = channels.principal_axes(sample.clip(-_LARGEST, _LARGEST))[1]
            colours = tuple(map(tuple, axes.tolist()))
        return type(self)(quality, Variogram.of_noisy(values), colours, _CLEAN_MARGINS)

    def overlap(self, shape: Shape) -> Shape:
        """Up to twice as wide along an axis like time, where patches and windows are long."""
        domain = Domain(shape[1:], self._variogram.anisotropy(range(len(shape) - 1)))
        margin = self._margins[dimensions(domain.shape)]
        return (0, *(round(margin * (1 + likeness)) for likeness in domain.time_likeness()))

    def fill(self, problem: Problem, report: Report) -> Floats:
        shape = problem.values.shape
        found = regions(problem.gaps, problem.observed, (shape[0], *self.overlap(shape)[1:]))
        fills = (
            self._fill_box(problem, box, None, stage)
            for (_, box), stage in zip(found, stages_of(report, len(found)), strict=True)
        )
        if [problem.gaps[box].shape for _, box in found] == [shape]:
            return next(fills)
        estimate = np.zeros(shape, np.float32)
        for (core, box), filled in zip(found, fills, strict=True):
            spans = zip(core, box, strict=True)
            estimate[core] = filled[*(slice(c.start - b.start, c.stop - b.start) for c, b in spans)]
        return estimate

    def fill_and_clean(self, problem: Problem, sigma: Floats, report: Report) -> Floats:
        units = np.maximum(sigma, _LEAST_SIGMA).reshape(problem.zero.shape)
        whole = (slice(None),) * problem.values.ndim
        filled = self._fill_box(problem, whole, units, part(report, 0, 0.6))
        units *= np.float32(_NOISE_LEFT ** (1 - problem.observed.mean()))
        filled /= units
        return self.for_denoising(filled, self._quality).clean(filled, part(report, 0.6, 1)) * units

    def clean(self, values: Floats, report: Report) -> Floats:
        if max(sharing.mapped(lambda piece: max(piece.max(), -piece.min()), values)) > _LARGEST:
            held = values.clip(-_LARGEST, _LARGEST)
            return np.where(held == values, self.clean(held, report), values)
        axes = (
            np.array(self._colours, np.float32)
            if self._colours
            else channels.signal_subspace(values)
        )
        domain, order = self._domain(values.shape, banded=False)
        canvas, passes = (
            Canvas.of(domain.shape),
            clean_passes(domain, len(self._colours), self._quality),
        )
        noisy = canvas.zeros(len(axes))
        channels.mixed(axes, values, canvas.view(noisy).transpose(np.argsort(order)))
        cleaned = canvas.view(denoising.clean(noisy, domain, passes, report))
        del noisy
        estimate = channels.mixed(axes.T, cleaned.transpose(np.argsort(order)))
        if len(axes) < len(values):
            channels.add_outside(estimate, values, axes)
        return estimate

    def sharpen(self, inverse: "Inverse", quality: Quality, report: Report) -> Floats:
        from fastktd.methods.grouped.deconvolving import sharpen  # SciPy's FFT is slow to import

        return sharpen(inverse, quality, report)

    def _domain(self, shape: Shape, banded: bool) -> tuple[Domain, Shape]:
        """The domain for channels-first data of `shape`, and the order it takes the axes in."""
        order = (0, *(axis + 1 for axis in fast_order(shape[1:])))
        lengths = tuple(shape[axis] for axis in order[not banded :])
        anisotropy = (_BAND_ANISOTROPY,) * banded + self._variogram.anisotropy(
            [a - 1 for a in order[1:]]
        )
        return Domain(lengths, anisotropy, banded, round(self._variogram.nugget, 2)), order

    def _fill_box(self, problem: Problem, box: Box, sigma: Floats | None, report: Report) -> Floats:
        """Fill a part of the problem, whose observed entries may have noise of `sigma`."""
        values, observed, gaps = problem.values[box], problem.observed[box], problem.gaps[box]
        shared = shared_masks(observed, gaps)
        banded = shared is None
        domain, order = self._domain(values.shape, banded)
        units = channels.channel_scales(values, observed) if sigma is None else sigma
        masks = shared or (observed, gaps)
        arrays: list[Array] = [values if (units == 1).all() else values / units, *masks]
        if shared and len(values) * np.count_nonzero(shared[0]) < np.count_nonzero(observed):
            arrays[0] = sharing.elementwise(
                np.multiply, arrays[0], shared[0], out=np.empty_like(values)
            )
        turned = [a.transpose(order) for a in arrays]
        turned = [a if a.flags.c_contiguous else sharing.copy(a) for a in turned]
        inner, seen, wanted = (array.reshape(-1, *domain.shape) for array in turned)
        whole = GappyArray(inner, seen, wanted, domain)
        estimate = filling.fill(
            whole, self._quality, report, 0 if sigma is None else _NOISE_ALLOWED
        )
        estimate = (estimate[0] if banded else estimate).transpose(np.argsort(order))
        if (units != 1).any():
            sharing.update(estimate, np.multiply, units)
        zero = -problem.scaling.offset / problem.scaling.scale
        room = _ROOM * max(1 - self._variogram.nugget / _ROUGH, 0)
        return _bounded(estimate, values, observed, zero.reshape(units.shape), room)
