"""A denoising pass: each group of similar patches is shrunk toward its own low-rank model."""

from typing import NamedTuple

import numpy as np

from fastktd.arrays import Floats
from fastktd.kernels.compiling import inlined
from fastktd.kernels.dense import (
    ZERO, gram, invert, matrices, product, scale_and_add, squared_norm, trace, transpose,
)
from fastktd.kernels.parallel import kernel
from fastktd.kernels.patches import (
    Matches, Patch, Search, blend, centre, gather, match, own_matches, reference, reference_count,
)
from fastktd.kernels.simd import LANES, at, load, store

# A ridge of this share of the trace keeps a float32 Cholesky factorisation sound.
_LEAST_RIDGE = np.float32(2e-6)
_MEAN, _SCALES, _WEIGHTS = 0, 1, 2  # rows of the scratch `vectors`
_RUN_ENTRIES = 1 << 14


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
        turned, vectors = matrices(workers, size, how.group), matrices(workers, 3, max(size, order))
        return cls(noisy, pilot, turned, theta, upper, lower, identity, vectors)


@inlined
def _filter(s: ShrinkScratch, model: Floats, energy: float, size: int, how: Shrinkage) -> None:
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


@inlined
def _blend_group(
    s: ShrinkScratch, flat: bool, sums: Floats, totals: Floats, plane: int, found: Matches,
    patch: Patch, how: Shrinkage,
) -> None:  # fmt: skip
    """Blend the filtered patches, each weighted by the inverse of the noise left in it."""
    size, gain = patch.offsets.size, np.float32(0 if flat else 1)
    passed = np.float32(0) if flat or how.mixes_patches else trace(s.filter, size) / np.float32(size)
    for member in range(how.kept):
        if how.mixes_patches and not flat:
            passed = squared_norm(s.filter, member, member + 1, how.group)
        weight = np.float32(1) / (max(passed, np.float32(0)) + np.float32(1 / how.group))
        for column in range(0, size, LANES):
            place, weights = member * s.pilot.shape[1] + column, load(patch.taper, column, LANES) * weight
            value = load(s.vectors, column, LANES) + load(s.pilot, place, LANES) * gain
            store(s.pilot, place, value * weights)
            store(s.vectors, _WEIGHTS * s.vectors.shape[1] + column, weights)
        blend(sums, plane + at(found.bases, member), s.pilot, member, patch)
        blend(totals, plane + at(found.bases, member), s.vectors, ZERO + _WEIGHTS, patch)


@kernel
def shrink_groups(
    task: int, worker: int, search: Search, every: Matches, patch: Patch, how: Shrinkage,
    scratch: ShrinkScratch, noisy: Floats, pilot: Floats, sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Add one tile's weighted estimates to `sums` and their weights to `totals`.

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
    task: int, worker: int, noisy: Floats, pilot: Floats, sums: Floats, totals: Floats, keep: float
) -> None:
    for i in range(task * _RUN_ENTRIES, min((task + 1) * _RUN_ENTRIES, noisy.size)):
        i = np.uint64(i)
        estimate = sums[i] / totals[i] if totals[i] > 0 else noisy[i]
        pilot[i], noisy[i] = estimate, estimate + keep * (noisy[i] - estimate)
        sums[i] = totals[i] = 0


def settle(noisy: Floats, pilot: Floats, sums: Floats, totals: Floats, keep: float) -> None:
    """pilot = sums / totals, which are cleared; noisy keeps the share `keep` of what that removed."""
    flat = (array.reshape(-1) for array in (noisy, pilot, sums, totals))
    _settle(-(-noisy.size // _RUN_ENTRIES), *flat, np.float32(keep))
