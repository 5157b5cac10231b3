"""A filling pass: each group of similar patches is a Gaussian, conditioned on what is observed.

Members wait in a queue until they fill a stack, so one stack may hold those of several groups.
"""

from typing import NamedTuple

import numpy as np

from fastktd.kernels.dense import APART, PANEL, ZERO, buffer, gram, matrices, scale_and_add, trace
from fastktd.kernels.matching import (
    BLOCK,
    COUNT,
    Matches,
    Search,
    locate,
    measure,
    own_matches,
    rank,
    reference_count,
)
from fastktd.kernels.patches import SPAN, Patch, blend, gather
from fastktd.kernels.stacks import DEPTH, factorise, solve, stacks
from fastktd.runtime.arrays import Array, Floats, Indices
from fastktd.runtime.compiling import inlined, step
from fastktd.runtime.parallel import kernel
from fastktd.runtime.shuffles import RUN
from fastktd.runtime.simd import LANES, at, load, lowest_bit, maximum, put, splat, store

#: The bits of an entry's state.
OBSERVED, WANTED = 1, 2
_LEAST_VARIANCE = np.float32(1e-12)
# Even a reference that stood still is taken this often, as its surroundings may have moved.
_LEAST_CHANCE = np.float32(0.1)
_WIDTH = 2 * LANES
# A 1 in each byte of a word, and the factor that gathers those bits in its top byte.
_EACH, _PACKING, _MASK_BITS = 0x0101010101010101, 0x0102040810204080, 63
_BASE, _MODEL, _SEEN, _PIVOTS = range(4)  # columns of the queue


class Conditioning(NamedTuple):
    """Covariances are in units of the group's mean variance, v."""

    group: int
    solved: int  # the nearest patches, which are filled and blended
    averaged: int  # the nearest patches, which give the mean of a channel that is not modelled
    ridge: np.float32
    noise: np.float32  # the variance of the noise on observed entries, in the data's units
    doubt: np.float32  # added to each entry's variance before it becomes a weight
    modelled: int  # the leading channels, which give the covariance
    busy: np.float32  # a reference whose last step has less energy than this may be passed over
    seed: int
    shares: Floats  # of each member in the mean, nearest first; a second row for the `averaged`
    scales: Floats  # of each member's deviation from that mean; their mean square is 1
    own: np.float32  # the weight in blending of a reference's fill, beside the other members'
    power: np.float32  # a group's weight in blending is 1 / v to this


class ConditionScratch(NamedTuple):
    """A model is kept for each group that has members in the queue."""

    rows: Floats
    covariances: Floats  # of each model
    means: Floats  # of each model: a row for each channel, C's diagonal, and 1 / (that + ridge)
    queue: Indices  # a row for each lane
    ridges: Floats  # of each lane, and then each one's weight
    factor: Floats  # a stack
    surprises: Floats  # a stack of observed entries × channels
    results: Floats

    @classmethod
    def of(cls, workers: int, how: Conditioning, size: int, channels: int) -> "ConditionScratch":
        models = (matrices(workers * DEPTH, rows, size) for rows in (size, channels + 2))
        covariances, means = (flat.reshape(workers, DEPTH, *flat.shape[1:]) for flat in models)
        rows = matrices(workers, how.group * how.modelled, size)
        queue = np.zeros((workers, DEPTH + 1, _PIVOTS + size + 1), np.int64)
        ridges, results = buffer(workers, APART), matrices(workers, channels + 1, size + _WIDTH)
        factor, surprises = stacks(workers, size, size), stacks(workers, size, channels)
        return cls(rows, covariances, means, queue, ridges, factor, surprises, results)


@inlined
def _run_states(state: Array, place: int) -> np.int64:
    """The states of RUN entries, a byte each. LLVM makes this one load."""
    states = np.int64(0)
    for entry in range(RUN):
        states |= np.int64(at(state, place + entry)) << 8 * entry
    return states


@inlined
def _list_bits(row: Indices, count: int, bits: int, first: int) -> int:
    """Add to the `count` pivots in `row` those of a mask that starts at entry `first`."""
    while bits:
        put(row, _PIVOTS + count, first + lowest_bit(bits))
        count, bits = count + 1, bits & bits - 1
    return count


@inlined
def _list_observed(row: Indices, state: Array, base: int, patch: Patch) -> bool:
    """Put a patch in a row of the queue. Returns whether it has both data and gaps to fill."""
    count = found = seen = first = 0
    for run in range(patch.run_offsets.size):
        column = at(patch.run_columns, run)
        if column + RUN > first + _MASK_BITS:
            count, seen, first = _list_bits(row, count, seen, first), 0, column
        states = _run_states(state, base + at(patch.run_offsets, run)) & at(patch.run_masks, run)
        found |= states
        seen |= ((states & _EACH * OBSERVED) * _PACKING >> 56 & 0xFF) << column - first
    put(row, _BASE, base)
    put(row, _SEEN, _list_bits(row, count, seen, first))
    return bool(found & _EACH * OBSERVED != 0 and found & _EACH * WANTED != 0)


@inlined
def _is_due(
    estimate: Floats, last: Floats, base: int, block: int, patch: Patch, how: Conditioning
) -> bool:
    """Draw a reference with the chance √(the energy of its last step / busy), by a hash.

    Those of a block share the hash, so that often none is drawn and their window is not searched.
    """
    energy = np.float32(0)
    for offset in patch.offsets:
        energy += (at(estimate, base + offset) - at(last, base + offset)) ** 2
    mixed = (block + (how.seed << 40)) * 0x2545F4914F6CDD1D
    draw = np.float32((mixed ^ mixed >> 32) * 0x2545F4914F6CDD1D >> 48 & 0xFFFF) / 0x10000
    return bool(draw < _LEAST_CHANCE or draw * draw * how.busy <= energy)


@inlined
def _free_model(queue: Indices, count: int) -> int:
    """The first model that no queued member needs, as that is the likeliest to be in the cache."""
    used = 0
    for lane in range(count):
        used |= 1 << queue[lane, _MODEL]
    return lowest_bit(~used)


@inlined
def _centre(
    rows: Floats, count: int, size: int, mean: Floats, shares: Floats, scales: Floats
) -> None:
    """Take from `rows[:count]` their `mean`, weighted by `shares`, and then scale each."""
    stride = rows.shape[1]
    for column in range(0, size, LANES):
        even = odd = splat(0, LANES)
        for member in range(0, count, 2):
            place = column + member * stride
            even = even + load(rows, place, LANES) * at(shares, member)
            if member + 1 < count:
                odd = odd + load(rows, place + stride, LANES) * at(shares, member + 1)
        middle = even + odd
        store(mean, column, middle)
        for member in range(count):
            place = column + member * stride
            store(rows, place, (load(rows, place, LANES) - middle) * at(scales, member))


@inlined
def _learn(
    rows: Floats, covariance: Floats, means: Floats, estimate: Floats, bases: Indices, patch: Patch,
    prior: Floats, how: Conditioning,
) -> np.float32:  # fmt: skip
    """Each channel's mean μ, and C = the modelled channels' covariance / v + prior. Returns v."""
    size, channels = patch.offsets.size, estimate.shape[0]
    for channel in range(channels - 1, -1, -1):  # the modelled last, so that they stay
        count, first = (
            (how.group, channel * how.group) if channel < how.modelled else (how.averaged, 0)
        )
        gather(rows[first:], estimate, channel * estimate.shape[1], bases, count, patch)
        shares = how.shares[0 if channel < how.modelled else 1]
        _centre(rows[first:], count, size, means[channel], shares, how.scales)
    gram(covariance, rows, how.modelled * how.group, size)
    variance = trace(covariance, size) / np.float32(size * how.group) + _LEAST_VARIANCE
    scale_and_add(covariance, size, np.float32(1 / how.group) / variance, prior)
    for entry in range(size):
        put(means[channels], entry, at(covariance, entry * covariance.shape[1] + entry))
    for entry in range(0, size, LANES):
        spread = load(means[channels], entry, LANES) + (how.ridge + how.noise / variance)
        store(means[channels + 1], entry, 1 / spread)
    return variance


@inlined
def _stack_up(s: ConditionScratch, count: int, data: Floats, patch: Patch) -> int:
    """Stack each member's C[o, o] and y[o] − μ[o], padded with zeros to the size returned."""
    order, channels = 0, data.shape[0]
    for lane in range(count):
        order = max(order, s.queue[lane, _SEEN])
    for i in range(order):
        for j in range(i & -PANEL, (order + PANEL - 1) & -PANEL):
            store(s.factor, i * s.factor.shape[1] + j * DEPTH, splat(0, DEPTH))
        for channel in range(channels):
            store(s.surprises, i * s.surprises.shape[1] + channel * DEPTH, splat(0, DEPTH))
    for lane in range(count):
        row = s.queue[lane]
        covariance, means = s.covariances[at(row, _MODEL)], s.means[at(row, _MODEL)]
        for j in range(at(row, _SEEN)):
            pivot = at(row, _PIVOTS + j)
            for i in range(j + 1):
                value = at(covariance, pivot * covariance.shape[1] + at(row, _PIVOTS + i))
                put(s.factor, i * s.factor.shape[1] + j * DEPTH + lane, value)
        for channel in range(channels):
            source, target = channel * data.shape[1] + at(row, _BASE), channel * DEPTH + lane
            for j in range(at(row, _SEEN)):
                pivot = at(row, _PIVOTS + j)
                value = at(data, source + at(patch.offsets, pivot)) - at(means[channel], pivot)
                put(s.surprises, target + j * s.surprises.shape[1], value)
    return order


@inlined
def _predict(s: ConditionScratch, lane: int, size: int, channels: int, doubt: np.float32) -> None:
    """results = each channel's μ + C[:, o] · its solution, times weights, and then the weights.

    A weight is 1 / (doubt + the variance that the most telling observed entry leaves). All of them
    together leave less, but finding how much would double the work.
    """
    row = s.queue[lane]
    covariance, means, seen = (
        s.covariances[at(row, _MODEL)],
        s.means[at(row, _MODEL)],
        at(row, _SEEN),
    )
    stride, width = covariance.shape[1], s.results.shape[1]
    for column in range(0, size, _WIDTH):
        explained, values = splat(0, _WIDTH), load(means, column, _WIDTH)
        for i in range(seen):
            pivot = at(row, _PIVOTS + i)
            shared = load(covariance, pivot * stride + column, _WIDTH)
            told = shared * shared * at(means, (channels + 1) * stride + pivot)
            explained = maximum(explained, told)
            values = values + shared * at(s.surprises[i], lane)
        left = load(means, channels * stride + column, _WIDTH) - explained
        weights = at(s.ridges, DEPTH + lane) / (maximum(left, 0) + doubt)
        store(s.results, column, values * weights)
        for channel in range(1, channels, 2):  # an odd one out fills the weights' row in vain
            one = load(means, channel * stride + column, _WIDTH)
            other = load(means, (channel + 1) * stride + column, _WIDTH)
            for i in range(seen):
                shared = load(covariance, at(row, _PIVOTS + i) * stride + column, _WIDTH)
                one = one + shared * at(s.surprises[i], channel * DEPTH + lane)
                other = other + shared * at(s.surprises[i], (channel + 1) * DEPTH + lane)
            store(s.results, channel * width + column, one * weights)
            store(s.results, (channel + 1) * width + column, other * weights)
        store(s.results, channels * width + column, weights)
    for place in range(size, (channels + 1) * width, width):  # a run may reach past the patch
        store(s.results, place, splat(0, LANES))


@step
def _fill_queued(
    s: ConditionScratch, count: int, patch: Patch, doubt: np.float32, estimate: Floats,
    sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Blend μ + C[:, o] (C[o, o] + ridge·I)⁻¹ (y[o] − μ[o]) for each member and channel."""
    channels, width, one = estimate.shape[0], s.results.shape[1], np.float32(1)
    order = _stack_up(s, count, estimate, patch)
    for lane in range(count, DEPTH):
        put(s.ridges, lane, 1)
    factorise(s.factor, order, s.ridges)
    solve(s.surprises, s.factor, order, channels)
    for lane in range(count):
        _predict(s, lane, patch.offsets.size, channels, doubt)
        base = s.queue[lane, _BASE]
        for run in range(patch.run_offsets.size):
            place, column = base + at(patch.run_offsets, run), at(patch.run_columns, run)
            taper = load(patch.run_tapers, run * RUN, RUN)
            weights = load(s.results, channels * width + column, RUN) * taper
            store(totals, place, load(totals, place, RUN) + weights)
            store(sums, place, load(sums, place, RUN) + load(s.results, column, RUN) * taper)
        for channel in range(1, channels):
            blend(sums, channel * estimate.shape[1] + base, s.results, channel, one, patch)


@kernel
def condition_groups(
    task: int, worker: int, search: Search, every: Matches, patch: Patch, how: Conditioning,
    scratch: ConditionScratch, prior: Floats, estimate: Floats, last: Floats, state: Array,
    guide: Floats, sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Add one tile's weighted conditional means to `sums` and their weights to `totals`.

    `estimate`, `last` and `sums` are (channels, plane) canvases, as `advance` leaves them. The
    channels share `guide`, one plane of `state` and `totals`, one covariance and its factor.
    """
    found, count = own_matches(every, worker), ZERO
    s = ConditionScratch(
        scratch.rows[worker], scratch.covariances[worker], scratch.means[worker],
        scratch.queue[worker], scratch.ridges[worker], scratch.factor[worker],
        scratch.surprises[worker], scratch.results[worker],
    )  # fmt: skip
    for block in range(reference_count(search, task) // BLOCK):
        locate(found, search, task, block)
        measured = False
        for which in range(at(found.references, COUNT)):
            base = at(found.references, which)
            if not _list_observed(s.queue[count], state, base, patch):
                continue
            if not _is_due(estimate, last, base, at(found.references, 0), patch, how):
                continue
            if not measured:
                measure(found, guide, search)
                measured = True
            rank(found, search, which, how.group)
            model = _free_model(s.queue, count)
            covariance, means = s.covariances[model], s.means[model]
            variance = _learn(s.rows, covariance, means, estimate, found.bases, patch, prior, how)
            ridge, weight = how.ridge + how.noise / variance, variance**-how.power
            for member in range(how.solved):
                if member and not _list_observed(
                    s.queue[count], state, at(found.bases, member), patch
                ):
                    continue
                s.queue[count, _MODEL] = model
                put(s.ridges, count, ridge)
                put(s.ridges, DEPTH + count, weight if member else weight * how.own)
                count += 1
                if count == DEPTH:
                    _fill_queued(s, count, patch, how.doubt, estimate, sums, totals)
                    count = ZERO
    if count:
        _fill_queued(s, count, patch, how.doubt, estimate, sums, totals)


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
