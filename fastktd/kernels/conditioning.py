"""A filling pass: each group of similar patches is a Gaussian, conditioned on what is observed."""

from typing import NamedTuple

import numpy as np

from fastktd.kernels.dense import (
    APART,
    PANEL,
    ZERO,
    gram,
    matrices,
    partial_cholesky,
    scale_and_add,
    trace,
    transposed_product,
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
from fastktd.runtime.arrays import Array, Floats, Indices
from fastktd.runtime.compiling import inlined
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, maximum, put, store

#: The bits of an entry's state.
OBSERVED, WANTED = 1, 2
_LEAST_VARIANCE = np.float32(1e-12)
_SCALES, _VARIANCES, _WEIGHTS = 0, 1, 2  # rows of the scratch `vectors`


class Conditioning(NamedTuple):
    """Covariances are in units of the group's mean variance, v."""

    group: int
    solved: int  # the nearest patches, which are filled and blended
    averaged: int  # the nearest patches, which give the mean of a channel that is not modelled
    ridge: np.float32
    noise: np.float32  # the variance of the noise on observed entries, in the data's units
    doubt: np.float32  # added to each conditional variance before it becomes a weight
    modelled: int = 1  # the leading channels, which give the covariance


class ConditionScratch(NamedTuple):
    rows: Floats
    covariance: Floats
    factor: Floats
    means: Floats
    surprises: Floats
    results: Floats
    vectors: Floats
    pivots: Indices

    @classmethod
    def of(cls, workers: int, patches: int, size: int, channels: int) -> "ConditionScratch":
        rows, covariance, factor, means, results, vectors = (
            matrices(workers, count, size) for count in (patches, size, size, channels, channels, 3)
        )
        surprises = matrices(workers, size, channels)
        pivots = np.zeros((workers, size + APART), np.int64)
        return cls(rows, covariance, factor, means, surprises, results, vectors, pivots)


@inlined
def _is_wanted(state: Array, base: int, patch: Patch) -> bool:
    for entry in range(patch.offsets.size):
        if at(state, base + at(patch.offsets, entry)) & WANTED:
            return True
    return False


@inlined
def _list_observed(pivots: Indices, state: Array, base: int, patch: Patch) -> int:
    count = 0
    for entry in range(patch.offsets.size):
        put(pivots, count, entry)
        count += at(state, base + at(patch.offsets, entry)) & OBSERVED
    return count


@inlined
def _learn(
    s: ConditionScratch, estimate: Floats, found: Matches, patch: Patch, prior: Floats,
    how: Conditioning,
) -> np.float32:  # fmt: skip
    """Each channel's mean μ, and C = the modelled channels' covariance / v + prior. Returns v."""
    size = patch.offsets.size
    for channel in range(estimate.shape[0] - 1, -1, -1):  # the modelled last, so that they stay
        count, first = (
            (how.group, channel * how.group) if channel < how.modelled else (how.averaged, 0)
        )
        rows = s.rows[first:]
        gather(rows, estimate, channel * estimate.shape[1], found.bases, count, patch)
        centre(rows, count, size, s.means, channel)
    gram(s.covariance, s.rows, how.modelled * how.group, size)
    variance = trace(s.covariance, size) / np.float32(size * how.group) + _LEAST_VARIANCE
    scale_and_add(s.covariance, size, np.float32(1 / how.group) / variance, prior)
    for entry in range(size):
        diagonal = at(s.covariance, entry * s.covariance.shape[1] + entry)
        put(s.vectors, _VARIANCES * s.vectors.shape[1] + entry, diagonal)
    return variance


@inlined
def _predict(s: ConditionScratch, data: Floats, base: int, seen: int, patch: Patch) -> None:
    """results = C[:, o] (C[o, o] + ridge·I)⁻¹ (y[o] − μ[o]) for each channel, from the factor."""
    stride, width, channels = s.factor.shape[1], s.surprises.shape[1], data.shape[0]
    for channel in range(channels):
        for row in range(seen):
            pivot = at(s.pivots, row)
            value = at(data, channel * data.shape[1] + base + at(patch.offsets, pivot))
            put(s.surprises, row * width + channel, value - at(s.means, channel * stride + pivot))
    for channel in range(0, channels, PANEL):  # forward substitution, a channel in each lane
        for row in range(seen):
            pivot, left = at(s.pivots, row), load(s.surprises, row * width + channel, PANEL)
            for earlier in range(row):
                explained = load(s.surprises, earlier * width + channel, PANEL)
                left = left - explained * at(s.factor, earlier * stride + pivot)
            store(s.surprises, row * width + channel, left * at(s.vectors, row))
    transposed_product(s.results, s.surprises, s.factor, channels, seen, patch.offsets.size)


@inlined
def _weigh(s: ConditionScratch, seen: int, channels: int, size: int, doubt: np.float32) -> None:
    """weights = 1 / (conditional variance + doubt), and results = (μ + results) · weights."""
    stride = s.factor.shape[1]
    for column in range(0, size, LANES):
        left = load(s.vectors, _VARIANCES * stride + column, LANES)
        for row in range(seen):
            explained = load(s.factor, row * stride + column, LANES)
            left = left - explained * explained
        weights = np.float32(1) / (maximum(left, 0) + doubt)
        store(s.vectors, _WEIGHTS * stride + column, weights)
        for place in range(column, channels * stride, stride):
            value = load(s.results, place, LANES) + load(s.means, place, LANES)
            store(s.results, place, value * weights)


@kernel
def condition_groups(
    task: int, worker: int, search: Search, every: Matches, patch: Patch, how: Conditioning,
    scratch: ConditionScratch, prior: Floats, estimate: Floats, state: Array,
    guide: Floats, sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Add one tile's weighted conditional means to `sums` and their weights to `totals`.

    `estimate` and `sums` are (channels, plane) canvases. The
    channels share `guide`, one plane of `state` and `totals`, one covariance and its factor.
    """
    found, size, channels = own_matches(every, worker), patch.offsets.size, estimate.shape[0]
    s = ConditionScratch(
        scratch.rows[worker], scratch.covariance[worker], scratch.factor[worker],
        scratch.means[worker], scratch.surprises[worker], scratch.results[worker],
        scratch.vectors[worker], scratch.pivots[worker],
    )  # fmt: skip
    for number in range(reference_count(search, task)):
        base, origin, own = reference(search, task, number)
        if not (_is_wanted(state, base, patch) and _list_observed(s.pivots, state, base, patch)):
            continue
        match(found, guide, search, base, origin, own, how.group)
        variance = _learn(s, estimate, found, patch, prior, how)
        ridge, confidence = how.ridge + how.noise / variance, variance ** np.float32(-0.75)
        for member in range(how.solved):
            base = at(found.bases, member)
            seen = (
                _list_observed(s.pivots, state, base, patch)
                if _is_wanted(state, base, patch)
                else 0
            )
            if not seen:
                continue
            partial_cholesky(
                s.factor, s.vectors[_SCALES], s.covariance, size, s.pivots, seen, ridge
            )
            _predict(s, estimate, base, seen, patch)
            _weigh(s, seen, channels, size, how.doubt)
            for channel in range(channels):
                blend(
                    sums, channel * estimate.shape[1] + base, s.results, channel, confidence, patch
                )
            blend(totals, base, s.vectors, ZERO + _WEIGHTS, confidence, patch)


@kernel
def _advance(
    task: int, worker: int, estimate: Floats, last: Floats, sums: Floats, totals: Floats,
    state: Array, momentum: np.float32,
) -> None:  # fmt: skip
    start, stop = task * SPAN, min((task + 1) * SPAN, state.size)
    for plane in range(0, estimate.size, state.size):
        for i in range(start, stop):
            total, before = at(totals, i), at(last, plane + i)
            moved = (total > 0) & (at(state, i) & WANTED > 0)
            blended = at(sums, plane + i) / total
            now = blended if moved else before
            put(last, plane + i, now)
            put(estimate, plane + i, now + momentum * (now - before))
            put(sums, plane + i, 0)
    for i in range(start, stop):
        put(totals, i, 0)


def advance(
    estimate: Floats, last: Floats, sums: Floats, totals: Floats, state: Array, momentum: float
) -> None:
    """last = sums / totals where wanted, and estimate = that plus `momentum` times the step.

    Clears `sums` and `totals`.
    """
    tasks = -(-state.size // SPAN)
    _advance(tasks, estimate, last, sums, totals, state, np.float32(momentum))
