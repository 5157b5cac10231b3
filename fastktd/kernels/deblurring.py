"""A denoising pass for the noise that inverting a blur leaves: correlated, and uneven in level."""

import numpy as np

from fastktd.kernels.dense import gram, invert, product, scale_and_add, trace
from fastktd.kernels.matching import Matches, Search, match, own_matches, reference_count
from fastktd.kernels.patches import Patch, blend, gather
from fastktd.runtime.arrays import Floats
from fastktd.runtime.compiling import inlined
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, put, splat, store, total

# A ridge of this share of the trace keeps a float32 Cholesky factorisation sound.
_LEAST_RIDGE = np.float32(2e-6)
MATRICES = 7


@inlined
def _shift(
    rows: Floats, row: int, size: int, ones: Floats, amount: np.float32, scale: np.float32
) -> None:
    """rows[row] = (rows[row] + amount) · scale, leaving the zeros that pad it."""
    for column in range(0, size, LANES):
        place = row * rows.shape[1] + column
        store(rows, place, (load(rows, place, LANES) + load(ones, column, LANES) * amount) * scale)


@inlined
def _mean(rows: Floats, count: int, size: int, ones: Floats) -> np.float32:
    sums = splat(0, LANES)
    for row in range(count):
        for column in range(0, size, LANES):
            values = load(rows, row * rows.shape[1] + column, LANES)
            sums = sums + values * load(ones, column, LANES)
    return total(sums) / np.float32(count * size)


@kernel
def filter_groups(
    task: int, worker: int, search: Search, every: Matches, patch: Patch, shares: Floats,
    kept: int, noise: Floats, scratch: Floats, variances: Floats, noisy: Floats,
    pilot: Floats, sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    """As `shrinking.shrink_groups`, with the Wiener filter Θ = I − (G / v + N)⁻¹·N on entries.

    N is the matrix `noise`. G averages the pilot patches' outer products and v the `variances` at
    their middles, nearest first with the weights `shares`. Only the group's level is spared, since
    its mean patch has correlated noise too. `scratch` has MATRICES for each worker.
    """
    found, size, group = own_matches(every, worker), patch.offsets.size, shares.size
    own, one = scratch[worker], np.float32(1)
    rows, model, inverse, removed, lower, identity = own[0], own[1], own[2], own[3], own[4], own[5]
    ones, scales = own[6, 0], own[6, 1]
    for entry in range(size):
        identity[entry, entry] = 1
    ones[:size] = 1
    for number in range(reference_count(search, task)):
        if not match(found, pilot, search, task, number, group):
            continue
        for plane in range(0, noisy.size, noisy.shape[1]):
            gather(model, pilot, plane, found.bases, group, patch)
            gather(rows, noisy, plane, found.bases, kept, patch)
            level, variance = _mean(rows, kept, size, ones), np.float32(0)
            middle = plane + at(patch.offsets, size // 2)
            for member in range(group):
                variance += at(shares, member) * at(variances, middle + at(found.bases, member))
                _shift(model, member, size, ones, -level, np.sqrt(at(shares, member)))
            for member in range(kept):
                _shift(rows, member, size, ones, -level, one)
            gram(inverse, model, group, size)
            scale_and_add(inverse, size, one / variance, noise)
            invert(
                inverse, size, _LEAST_RIDGE * trace(inverse, size), identity, removed, lower, scales
            )
            product(removed, inverse, noise, size, size, size)
            product(model, rows, removed, kept, size, size)
            passed = np.maximum(np.float32(size) - trace(removed, size), np.float32(0))
            weight = one / ((passed + one) * variance)
            for member in range(kept):
                start = plane + at(found.bases, member)
                blend(sums, start, model, member, weight, patch)
                put(totals, start, at(totals, start) + weight)
