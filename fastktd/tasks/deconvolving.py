"""The task of `deconvolve`: measure the noise, and undo the blur a tile at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fastktd.methods.protocols import Deconvolver
from fastktd.methods.registry import settings_for
from fastktd.numerics.psf import laid_out, reach
from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.problem.scaling import none_negative
from fastktd.runtime.arrays import Array, Bools, Box, Doubles, Floats, Shape
from fastktd.runtime.progress import Report, stages_of
from fastktd.tasks.task import Task

if TYPE_CHECKING:
    from fastktd.noise import Noise
    from fastktd.numerics.blur import Inverse

# Noise is taken to be at least this share of a channel's mean deviation. Below that, rounding and
# any error in the PSF matter more.
_QUIETEST = 5e-3
# An entry's noise is taken to be at least this share of its channel's.
_QUIETEST_ENTRY = 0.05
# Whitening may mix this many neighbouring channels.
_MIXED_CHANNELS = 4
# Channels are deconvolved together if their mean correlation, on this many entries, is this high.
_PROBES, _RELATED = 1 << 12, 0.5
# Plain rounding can change the flux of a background of fewer integer steps than this by 1%.
_FEW_STEPS = 50
# The highest value is a sensor's limit if this many entries have it.
_PILED_UP = 3
# A margin is this many times the PSF's reach, and by the number of axes this much for patches.
_MARGIN_PER_REACH, _PATCH_MARGINS = 2, {1: 256, 2: 16, 3: 4}
# A solve holds about twenty arrays, so a tile is at most this share of the data, within these
# numbers of entries. It is at least this many margins long, or most of the work would be lost.
_TILE_SHARE, _TILE_ENTRIES, _LEAST_MARGINS = 1 / 12, (1 << 20, 1 << 22), 4


def _noise_variances(problem: Problem, noise: "Noise") -> Floats:
    """Each entry's noise variance in scaled units: the slope of the way back from whitening."""
    from scipy.ndimage import uniform_filter

    from fastktd.noise import whiten

    # For sparse counts the way back would restore local means, and so undo the step.
    white, restore = whiten(problem, replace(noise, sparse=False))
    uniform_filter(white, 3, white, axes=problem.ordered)
    variances = np.zeros_like(white)
    for first in range(min(len(white), _MIXED_CHANNELS)):
        step = np.zeros_like(problem.zero)
        step[first::_MIXED_CHANNELS] = 0.5
        change = restore(white + step)
        change -= restore(white - step)
        variances += np.square(change, out=change)
    return variances


def _nonnegative(problem: Problem) -> Bools:
    """Whether each channel is real, and has no negative entry."""
    pairs = zip(problem.layout.planes(problem.data), problem.observed, strict=True)
    real = not np.iscomplexobj(problem.data)
    return np.array([real and none_negative([plane], seen[None]) for plane, seen in pairs])


def _tiles(shape: Shape, margin: Shape, apart: Shape) -> Iterator[tuple[Box, Box]]:
    """The core of each tile, and that with its `margin`. Axes in `apart` are cut into slices."""
    entries = np.clip(_TILE_SHARE * math.prod(shape), *_TILE_ENTRIES)
    counts = np.array([n if axis in apart else 1 for axis, n in enumerate(shape)])
    while math.prod(shape) / counts.prod() > entries:
        # In margins, the length of tiles if there were one more along each axis.
        lengths = np.divide(shape, counts + 1) / [m or np.inf for m in margin]
        if lengths.max() < _LEAST_MARGINS:
            break
        counts[lengths.argmax()] += 1
    edges = ([n * i // c for i in range(c + 1)] for n, c in zip(shape, counts, strict=True))
    for spans in product(*map(pairwise, edges)):
        padded = (slice(max(a - m, 0), b + m) for (a, b), m in zip(spans, margin, strict=True))
        yield tuple(slice(*span) for span in spans), tuple(padded)


def _are_related(problem: Problem) -> bool:
    """Whether the channels show one scene, as colours do and different dyes may not."""
    flat = problem.values.reshape(len(problem.values), -1)
    sample = flat[:, probes(flat.shape[1], _PROBES)].astype(np.float64)
    sample -= sample.mean(1, keepdims=True)
    sample /= np.linalg.norm(sample, axis=1, keepdims=True) + 1e-30
    return bool(
        np.abs(sample @ sample.T).sum() - len(flat) >= _RELATED * len(flat) * (len(flat) - 1)
    )


class _Choices(NamedTuple):
    method: Deconvolver
    psf: Doubles
    noise: "Noise"
    apart: Shape  # the axes whose slices are deconvolved one by one


@dataclass
class Deconvolving(Task):
    psf: Any = None
    sigma: Any = None
    found_noise: "Noise | None" = None
    _choices: _Choices | None = None

    def _settled(self, problem: Problem) -> _Choices:
        from fastktd.noise import estimate, given

        if self._choices is None:
            method = settings_for("deconvolve", self.method, "grouped", Deconvolver)
            psf = laid_out(self.psf, problem.layout)
            if len(psf) > 1 and np.iscomplexobj(problem.data):
                psf = np.concatenate([psf, psf])
            self.found_noise = (
                estimate(problem) if self.sigma is None else given(self.sigma, problem)
            )
            apart = problem.unordered if _are_related(problem) else (0, *problem.unordered)
            self._choices = _Choices(method, psf, self.found_noise, apart)
        return self._choices

    def settle(self, sample: Problem) -> Shape:
        long = sum(sample.values.shape[axis] > 1 for axis in sample.ordered)
        patches = _PATCH_MARGINS[min(max(long, 1), 3)]
        margins = enumerate(reach(self._settled(sample).psf), 1)
        return 0, *((a in sample.ordered) * (_MARGIN_PER_REACH * r + patches) for a, r in margins)

    def estimate(self, problem: Problem, report: Report) -> Floats:
        method, _, noise, apart = self._settled(problem)
        variances = _noise_variances(problem, noise)
        nonnegative = _nonnegative(problem).reshape(problem.zero.shape)
        floor = np.where(nonnegative, problem.zero, np.float32(-np.inf))
        estimate = np.zeros_like(variances)
        tiles = list(_tiles(estimate.shape, self.settle(problem), apart))
        for (core, box), stage in zip(tiles, stages_of(report, len(tiles)), strict=True):
            if not problem.observed[core].any():
                continue
            posed = partial(self._posed, problem, box, floor[box[0]])
            inverse, level, centre = posed(variances[box])
            if self.sigma is None and noise.spectra:  # blurred texture can pass for such noise
                share = np.minimum(inverse.stopband_variance(), 1)
                inverse, level, centre = posed(variances[box] * share)
            sharp = inverse.finished(method.sharpen(inverse, self.quality, stage))
            spans = zip(core, box, strict=True)
            inside = (slice(c.start - b.start, c.stop - b.start) for c, b in spans)
            estimate[core] = sharp[*inside] * level + centre
            del inverse, sharp
        return estimate

    def _posed(
        self, problem: Problem, box: Box, floor: Floats, variances: Floats
    ) -> tuple["Inverse", Floats, Floats]:
        """A tile's problem, with the noise level and the mean that set its units."""
        from fastktd.numerics.blur import Blurred, Inverse
        from fastktd.numerics.interpolation import guess

        values, observed, psf = (
            problem.values[box],
            problem.observed[box],
            self._settled(problem).psf,
        )
        axes = tuple(range(1, values.ndim))
        count = np.maximum(observed.sum(axes, keepdims=True), 1).astype(np.float32)

        def mean(array: Floats) -> Floats:
            return array.sum(axes, keepdims=True, where=observed) / count

        centre = mean(values)
        values = (values - centre) * observed
        extra = np.square(_QUIETEST * mean(np.abs(values))) + np.float32(1e-20)
        level = np.sqrt(mean(variances) + extra)
        variances = np.maximum((variances + extra) / level**2, _QUIETEST_ENTRY**2)
        values /= level
        saturated = observed & (values == values.max(axes, keepdims=True))
        saturated &= saturated.sum(axes, keepdims=True) >= _PILED_UP
        values = values if observed.all() else guess(values, observed, problem.ordered)
        psf, floor = psf[box[0]] if len(psf) > 1 else psf, (floor - centre) / level
        data = Blurred(values, observed & ~saturated, saturated, variances, psf, floor)
        return Inverse(data), level, centre

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        scaling = replace(problem.scaling, nonnegative=bool(_nonnegative(problem).all()))
        problem = replace(problem, scaling=scaling)
        faint = bool(np.abs(scaling.offset).min() < _FEW_STEPS)
        return problem.merged(estimate, problem.observed, dtype, keep_sign=True, keep_means=faint)
