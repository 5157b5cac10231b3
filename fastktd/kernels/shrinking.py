"""A denoising pass: each group of similar patches is shrunk toward its own low-rank model."""

from typing import NamedTuple

import numpy as np

from fastktd.kernels.dense import (
    ZERO,
    gram,
    invert,
    matrices,
    product,
    scale_and_add,
    squared_norm,
    trace,
    transpose,
)
from fastktd.kernels.patches import (
    SPAN,
    Matches,
    Patch,
    Search,
    blend,
    centre,
    gather,
    match,
    own_matches,
    reference,
    reference_count,
)
from fastktd.runtime.arrays import Floats
from fastktd.runtime.compiling import inlined
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, put, store

# A ridge of this share of the trace keeps a float32 Cholesky factorisation sound.
_LEAST_RIDGE = np.float32(2e-6)
_MEAN, _SCALES = 0, 1  # rows of the scratch `vectors`


class Shrinkage(NamedTuple):
    """The filter Θ = I − pull·n·(G + ridge·n·I)⁻¹, G being the pilot's Gram matrix of n terms."""

    group: int
    kept: int  # the nearest patches, which are filtered and blended
    has_pilot: bool  # else the noisy patches are their own pilot
    mixes_patches: bool  # Θ combines the group's patches; else each patch's entries
    ridge: np.float32
    pull: np.float32
    flat: np.float32  # a group whose pilot has less variance than this becomes its mean


class ShrinkScratch(NamedTuple):
    noisy: Floats
    pilot: Floats  # later the filtered patches
    turned: Floats
    filter: Floats
    upper: Floats
    lower: Floats
    identity: Floats
    vectors: Floats

    @classmethod
    def of(cls, workers: int, how: Shrinkage, size: int) -> "ShrinkScratch":
        order = how.group if how.mixes_patches else size
        noisy, pilot = (matrices(workers, how.group, size) for _ in range(2))
        theta, upper, lower, identity = (matrices(workers, order, order) for _ in range(4))
        identity[:, range(order), range(order)] = 1
        turned, vectors = matrices(workers, size, how.group), matrices(workers, 2, max(size, order))
        return cls(noisy, pilot, turned, theta, upper, lower, identity, vectors)


@inlined
def _filter(s: ShrinkScratch, model: Floats, energy: np.float32, size: int, how: Shrinkage) -> None:
    """Make Θ from the centred `model` patches, and leave the filtered noisy ones in `s.pilot`."""
    order, terms = size, how.group
    if how.mixes_patches:
        transpose(s.turned, model, how.group, size)
        model, order, terms = s.turned, how.group, size
    gram(s.filter, model, terms, order)
    ridge = max(how.ridge * np.float32(terms), _LEAST_RIDGE * energy)
    invert(s.filter, order, ridge, s.identity, s.upper, s.lower, s.vectors[_SCALES])
    scale_and_add(s.filter, order, -how.pull * np.float32(terms), s.identity)
    if how.mixes_patches:
        product(s.pilot, s.filter, s.noisy, how.kept, how.group, size)
    else:
        product(s.pilot, s.noisy, s.filter, how.kept, size, size)
    for column in range(0, size, LANES):
        mean = load(s.vectors, column, LANES)
        for place in range(column, how.kept * s.pilot.shape[1], s.pilot.shape[1]):
            store(s.pilot, place, load(s.pilot, place, LANES) + mean)


@inlined
def _blend_group(
    s: ShrinkScratch, flat: np.bool_, sums: Floats, totals: Floats, plane: int, found: Matches,
    patch: Patch, how: Shrinkage,
) -> None:  # fmt: skip
    """Blend the filtered patches, each weighted by the inverse of the noise left in it."""
    size, least = patch.offsets.size, np.float32(1 / how.group)
    weight = np.float32(how.group)
    if not (flat or how.mixes_patches):
        passed = np.maximum(trace(s.filter, size), np.float32(0)) / np.float32(size)
        weight = np.float32(1) / (passed + least)
    for member in range(how.kept):
        base = plane + at(found.bases, member)
        if flat:
            blend(sums, base, s.vectors, ZERO + _MEAN, weight, patch)
        else:
            if how.mixes_patches:
                weight = np.float32(1) / (
                    squared_norm(s.filter, member, member + 1, how.group) + least
                )
            blend(sums, base, s.pilot, member, weight, patch)
        put(totals, base, at(totals, base) + weight)


@kernel
def shrink_groups(
    task: int, worker: int, search: Search, every: Matches, patch: Patch, how: Shrinkage,
    scratch: ShrinkScratch, noisy: Floats, pilot: Floats, sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Add one tile's weighted estimates to `sums` and each weight to `totals` at its patch's base.

    All four are (channels, plane) canvases. Patches are matched on the pilot's first channel,
    and each channel gets a filter of its own.
    """
    found, size = own_matches(every, worker), patch.offsets.size
    s = ShrinkScratch(
        scratch.noisy[worker], scratch.pilot[worker], scratch.turned[worker],
        scratch.filter[worker], scratch.upper[worker], scratch.lower[worker],
        scratch.identity[worker], scratch.vectors[worker],
    )  # fmt: skip
    model = s.pilot if how.has_pilot else s.noisy
    for number in range(reference_count(search, task)):
        base, origin, own = reference(search, task, number)
        match(found, pilot, search, base, origin, own, how.group)
        for plane in range(0, noisy.size, noisy.shape[1]):
            if how.has_pilot:
                gather(s.pilot, pilot, plane, found.bases, how.group, patch)
                centre(s.pilot, how.group, size, s.vectors, ZERO + _MEAN)
            gather(s.noisy, noisy, plane, found.bases, how.group, patch)
            centre(s.noisy, how.group, size, s.vectors, ZERO + _MEAN)
            energy = squared_norm(model, ZERO, how.group, size)
            flat = energy <= how.flat * np.float32(size * (how.group - 1))
            if not flat:
                _filter(s, model, energy, size, how)
            _blend_group(s, flat, sums, totals, plane, found, patch, how)


@kernel
def _settle(
    task: int,
    worker: int,
    noisy: Floats,
    earlier: Floats,
    sums: Floats,
    totals: Floats,
    keep: np.float32,
) -> None:
    for i in range(task * SPAN, min((task + 1) * SPAN, noisy.size)):
        total, given = at(totals, i), at(noisy, i)
        blended = at(sums, i) / total
        estimate = blended if total > 0 else at(earlier, i)
        put(sums, i, estimate)
        put(noisy, i, estimate + keep * (given - estimate))


def settle(noisy: Floats, earlier: Floats, sums: Floats, totals: Floats, keep: float) -> None:
    """Turn `sums` into the estimate sums / totals, or `earlier` where no patch fell.

    `noisy` keeps only the share `keep` of its difference from that.
    """
    _settle(-(-noisy.size // SPAN), noisy, earlier, sums, totals, np.float32(keep))
