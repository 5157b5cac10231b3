"""Texture for a hole, copied from the patches round it, from coarse to fine.

The scheme is Wexler, Shechtman and Irani's (2007), the search PatchMatch's (Barnes et al., 2009),
and the texture features Newson et al.'s (2014). A target is a patch on the hole, its source the
known patch that it copies, and its shift the way from one to the other.
"""

import numpy as np
from scipy import ndimage

from fastktd.kernels.convolution import convolve_axis
from fastktd.kernels.exemplars import choose, paste
from fastktd.kernels.matching import CANDIDATE_BLOCK, FAR
from fastktd.methods.grouped.canvas import Canvas, patch_on
from fastktd.methods.grouped.surroundings import Surroundings, fitting
from fastktd.methods.protocols import Quality
from fastktd.numerics.interpolation import blur, double, rough_fill
from fastktd.runtime.arrays import Bools, Floats, Indices, Shape
from fastktd.runtime.simd import LANES

# Passes at the coarsest scale, which lays out the structure, at the next ones, and at full size.
_PASSES = {"fast": (6, 3, 1), "balanced": (10, 5, 2), "best": (24, 12, 4)}
# The rows of candidates that a target tries at random in a pass: at the coarsest scale, and later.
_FIRST_TRIES, _TRIES = 32, 12
_STRIDE, _MOST_SAMPLES = 3, 256
# A mean of patches is smoother than any of them, and so is its nearest source. To offset that, a
# source is credited with this share of its variance, up to this many times the present source's.
_CONTRAST_CREDIT, _MOST_CONTRAST = 0.3, 2.0
# With a still axis, a source gives way only to one this many times nearer, or frames would differ.
_STILL_INERTIA = 3.0
# A target counts this many times more than one a step deeper, so that structure grows inward.
_RIM_WEIGHT, _DEEPEST = 5.0, 10
# The weight left to a target whose inherited shift leads to no known patch.
_ORPHAN_WEIGHT = 1e-3
# A source moves this share of the way to its target's mean, to follow gradients of light.
_RELIGHTING = 0.85
# Kaiser's β in the last blend, summed over the axes: each entry is then mostly one patch's.
_LAST_TAPER = 30.0
# The mismatch along the rim fades into the hole over about this width.
_SEAM_BLUR, _SEAM_FADE = 1.5, 0.05
_TINY = np.finfo(np.float32).tiny


class _Collage:
    """One scale on its canvas, with a grid of targets over the hole and a source for each."""

    def __init__(self, around: Surroundings) -> None:
        self.canvas = canvas = Canvas.of(around.hole.shape)
        self.patch, self.strides = around.patch, np.array(canvas.strides)
        self.random = np.random.default_rng(0)
        self._lay_targets(around.hole)
        self._describe_sources(around)
        self.planes = canvas.holding(around.planes)
        self.sums = canvas.zeros(len(self.planes) + 1)
        covered = np.zeros(canvas.plane, bool)
        for offset in patch_on(canvas, self.patch, 0).offsets:
            covered[self.targets + offset] = True
        self.unknown = np.flatnonzero(covered & canvas.holding(~around.known[None])[0])
        self.sources, self.weights = self.random.choice(self.usable, self.targets.size), self.trust

    def _lay_targets(self, hole: Bools) -> None:
        self.steps, last = np.minimum(_STRIDE, self.patch), np.subtract(hole.shape, self.patch)
        along = (np.r_[0:end:step, end] for end, step in zip(last, self.steps, strict=True))
        on_hole = ~fitting(~hole, self.patch)[np.ix_(*along)]
        cells = np.argwhere(on_hole)
        self.places = np.minimum(cells * self.steps, last)
        self.targets = self.places @ self.strides
        self.box = (slice(None), *map(slice, self.places.min(0), self.places.max(0) + self.patch))
        depth = ndimage.distance_transform_cdt(on_hole, "taxicab")[on_hole]
        self.trust = _RIM_WEIGHT ** -depth.clip(0, _DEEPEST).astype(np.float32)
        self.numbers = np.full(on_hole.shape, -1)
        self.numbers[on_hole] = np.arange(len(cells))
        moves = np.concatenate([np.eye(hole.ndim, dtype=int) * far for far in (-3, -1, 1, 3)])
        self.neighbours = self._numbers_at(cells[:, None] + moves)

    def _numbers_at(self, cells: Indices) -> Indices:
        """The number of the target in each of the grid's `cells`, or −1."""
        flat = np.ravel_multi_index(tuple(cells.T), self.numbers.shape, "clip")
        return self.numbers.take(flat.T)

    def _describe_sources(self, around: Surroundings) -> None:
        """Where patches are compared, which may be copied, and their credit for contrast."""
        canvas, channels = self.canvas, around.channels
        every = canvas.offsets([range(side) for side in self.patch])
        few = canvas.offsets([range(1 - side % 2, side, 2) for side in self.patch])
        offsets = [every] * channels + [few] * around.hole.ndim  # features are smooth
        samples = np.concatenate([own + i * canvas.plane for i, own in enumerate(offsets)])
        self.samples = np.sort(self.random.permutation(samples)[:_MOST_SAMPLES])
        self.last_row = canvas.plane - every[-1] - LANES
        usable = fitting(around.known, self.patch)
        bases, mean = tuple(map(slice, usable.shape)), around.planes[:channels].mean(0)
        square = mean * mean
        for axis, side in enumerate(self.patch):
            taps = np.repeat(np.array([0, 1 / side], np.float32), [side - 1, side])
            mean, square = convolve_axis(mean, taps, axis), convolve_axis(square, taps, axis)
        compared = int(np.count_nonzero(self.samples < channels * canvas.plane))
        credit = np.abs(square - mean * mean)[bases] * (_CONTRAST_CREDIT * compared)
        self.contrast = np.full((1, canvas.plane), -FAR)
        np.copyto(canvas.view(self.contrast)[0][bases], credit, where=usable)
        self.usable = np.flatnonzero(self.contrast >= 0)

    def inherit(self, coarse: "_Collage") -> None:
        """Give each target the shift of the coarser target at its place."""
        scale = 1 + np.not_equal(self.canvas.shape, coarse.canvas.shape)
        centres = (self.places + np.divide(self.patch, 2)) / scale - np.divide(coarse.patch, 2)
        parents = coarse._numbers_at(np.rint(centres / coarse.steps).astype(int))
        rest, ends = coarse.sources, np.empty_like(coarse.places)
        for axis, stride in enumerate(coarse.strides):
            ends[:, axis], rest = np.divmod(rest, stride)
        moved = self.targets + ((ends - coarse.places) * scale @ self.strides)[parents]
        self.sources = self.usable.take(np.searchsorted(self.usable, moved), mode="clip")
        orphans = (self.sources != moved) | (parents < 0)
        self.weights = np.where(orphans, self.trust * _ORPHAN_WEIGHT, self.trust)

    def _guesses(self, shifts: Indices, count: int) -> Indices:
        """`count` random bases for each target, of four kinds."""
        random, shape = self.random, np.array(self.canvas.shape)
        targets, size = self.targets[:, None], (self.targets.size, -(-count // 4))
        # In a pan or a pattern, a shift that suits one target suits others, as do its multiples.
        good = random.choice(shifts, size, p=self.weights / self.weights.sum())
        shared = targets + good * random.choice([-2, -1, 1, 1, 2], size)
        reach = shape * 2 ** random.uniform(-5, 0, (*size, 1))
        jumps = np.rint(reach * random.uniform(-1, 1, reach.shape)).astype(int) @ self.strides
        axes = random.integers(len(shape), size=size)
        along = random.integers(shape[axes]) - np.take_along_axis(self.places, axes, 1)
        near, in_line = self.sources[:, None] + jumps, targets + along * self.strides[axes]
        return np.hstack([shared, near, in_line, random.choice(self.usable, size)])[:, :count]

    def search(self, tries: int, inertia: float) -> None:
        """Seek better sources: beside the present ones, at neighbours' shifts, and at random."""
        shifts = self.sources - self.targets
        beside = self.sources[:, None] + np.r_[0, self.strides[:-1], -self.strides[:-1]]
        shifted = self.targets[:, None] + shifts[self.neighbours]
        tries -= (1 + beside.shape[1] + shifted.shape[1] + tries) % (CANDIDATE_BLOCK // LANES)
        middles = np.hstack([beside, shifted, self._guesses(shifts, tries)])
        rows = np.column_stack([self.sources, (middles - LANES // 2).clip(0, self.last_row)])
        wanted = self.contrast[0, self.sources] * _MOST_CONTRAST
        self.sources, distances = choose(
            self.planes, self.contrast, self.targets, wanted, rows, self.samples, inertia
        )
        self.weights = self.trust / np.square(1 + distances / (distances.mean() + _TINY))

    def vote(self, taper: float = 0) -> None:
        """Replace what is unknown by the weighted mean of the sources that cover it."""
        self.canvas.view(self.sums)[self.box] = 0
        patch = patch_on(self.canvas, self.patch, taper)
        paste(self.planes, self.targets, self.sources, self.weights, patch, _RELIGHTING, self.sums)
        sums = self.sums.take(self.unknown, 1)
        self.planes[:, self.unknown] = sums[:-1] / sums[-1]

    def hide_seam(self, known: Bools) -> None:
        """The last vote's sources overlap the rim too. Carry inward what they missed there."""
        planes, sums = (self.canvas.view(flat)[self.box] for flat in (self.planes, self.sums))
        unknown, axes = ~known[self.box[1:]], range(1, planes.ndim)
        rim = ndimage.binary_dilation(unknown, iterations=2) & ~unknown & (sums[-1] > 0)
        missed = (planes - sums[:-1] / np.maximum(sums[-1], _TINY)) * rim
        spread = blur(np.concatenate([missed, rim[None]]), _SEAM_BLUR, axes)
        planes += spread[:-1] * (unknown / (spread[-1] + _SEAM_FADE))


def _solved(around: Surroundings, passes: Shape, full_size: bool = False) -> _Collage:
    """Overwrites what is not known in `around`, with the start."""
    if (smaller := around.halved()) is None:
        features = around.planes[around.channels :]
        features[...] = rough_fill(features * around.known, around.known[None])
        collage, count, tries, inertia = _Collage(around), passes[0], _FIRST_TRIES, 1.0
    else:
        coarse, shape = _solved(smaller, passes), around.planes.shape
        axes = [axis for axis, n in enumerate(smaller.planes.shape) if n < shape[axis]]
        start = double(coarse.canvas.view(coarse.planes), shape, axes)
        np.copyto(around.planes, start, where=~around.known)
        del smaller, start, coarse.planes, coarse.sums, coarse.contrast, coarse.usable
        collage, count, tries = _Collage(around), passes[1 + full_size], _TRIES
        inertia = _STILL_INERTIA if around.still_axes() else 1.0
        collage.inherit(coarse)
        collage.vote()
    for _ in range(count):
        collage.search(tries, inertia)
        collage.vote()
    if full_size:
        collage.vote(_LAST_TAPER / around.hole.ndim)
    collage.hide_seam(around.known)
    return collage


def textured(values: Floats, known: Bools, hole: Bools, quality: Quality) -> Floats:
    """New values for `values[:, hole]`, made of patches that are wholly `known`.

    `values` holds a smooth fill to start from, which stays if there are too few such patches.
    """
    around = Surroundings.of(values, known, hole)
    if not around.has_sources():
        return values[:, hole]
    collage = _solved(around, _PASSES[quality], full_size=True)
    result = collage.canvas.view(collage.planes)[: len(values), hole]
    flat = values.reshape(len(values), -1)
    return result.clip(flat.min(1, keepdims=True), flat.max(1, keepdims=True))
