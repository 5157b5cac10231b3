"""A denoising pass: each group of similar patches is shrunk toward its own low-rank model.

Groups are filtered a stack at a time. What is blended is the noise that a filter finds, which is
small however large the data is.
"""

from typing import NamedTuple

import numpy as np

from fastktd.kernels.dense import APART, ZERO
from fastktd.kernels.matching import Matches, Search, match, own_matches, reference_count
from fastktd.kernels.patches import SPAN, Patch
from fastktd.kernels.stacks import DEPTH, Lanes, factorise, grams, products, solve, stacks
from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.compiling import inlined, step
from fastktd.runtime.parallel import kernel
from fastktd.runtime.shuffles import RUN, across, add_runs, along, load_runs, repeated, store_runs
from fastktd.runtime.simd import at, load, maximum, minimum, put, splat, store, total

# A ridge of this share of the trace keeps a float32 Cholesky factorisation sound.
_LEAST_RIDGE = np.float32(2e-6)
# The noise taken off a group is at most this many times its variance. More would negate it.
_MOST_NOISE = np.float32(1.5)
_RUNS = RUN * DEPTH
_TINY, _LEAST_GAIN = np.float32(1e-30), np.float32(1e-6)


class Shrinkage(NamedTuple):
    """The filter Θ = I − pull·n·(g·G + ridge·n·I)⁻¹, G being the pilot's Gram matrix of n terms.

    g = max(1 − flat / the pilot's variance, 0), so that a flat group becomes its mean.
    """

    group: int
    kept: int  # the nearest patches, which are filtered and blended
    has_pilot: bool  # else the noisy patches are their own pilot
    mixes_patches: bool  # Θ combines the group's patches; else each patch's entries
    ridge: np.float32
    pull: np.float32
    flat: np.float32


class ShrinkScratch(NamedTuple):
    """Stacks, and their groups' bases."""

    noisy: Floats  # entries × patches
    pilot: Floats  # terms × what Θ combines; later the noise found by mixing patches
    factor: Floats
    inverse: Floats
    weights: Floats  # one row, of patches
    bases: Indices  # (patches, DEPTH)
    noisy_run: Indices  # the offsets of a run's entries, in `noisy` and in `pilot`
    pilot_run: Indices

    @classmethod
    def of(cls, workers: int, how: Shrinkage, size: int) -> "ShrinkScratch":
        terms, order = (size, how.group) if how.mixes_patches else (how.group, size)
        noisy, pilot = stacks(workers, size, how.group), stacks(workers, terms, order)
        inverse = stacks(workers, order * how.mixes_patches, how.kept)
        bases = np.zeros((workers, how.group * DEPTH + APART), np.int64)
        down, right = np.arange(RUN) * noisy.shape[2], np.arange(RUN) * DEPTH
        runs = down, down if how.mixes_patches else right
        factor, weights = stacks(workers, order, order), stacks(workers, 1, how.group)
        return cls(noisy, pilot, factor, inverse, weights, bases, *runs)


@step
def _gather(
    stack: Floats, run: Indices, apart: int, canvas: Floats, plane: int, bases: Indices,
    group: int, patch: Patch,
) -> Lanes:  # fmt: skip
    """Stack the groups' patches, `apart` from each other, less their mean. Returns their energy."""
    energy, runs = splat(0, DEPTH), patch.run_offsets.size
    for i in range(runs):
        first, sums = at(patch.run_columns, i), splat(0, _RUNS)
        source, target = plane + at(patch.run_offsets, i), first * at(run, 1)
        for member in range(group):
            entries = across(load_runs(canvas, source, bases, member * DEPTH, DEPTH, RUN))
            store_runs(stack, target + member * apart, run, 0, entries, DEPTH)
            sums = sums + entries
        spare = target + group * apart
        store_runs(stack, spare, run, 0, sums * np.float32(1 / group), DEPTH)
        stop = at(patch.run_columns, i + 1) if i + 1 < runs else patch.offsets.size
        for entry in range(stop - first):
            mean, squares = load(stack, spare + at(run, entry), DEPTH), splat(0, DEPTH)
            for member in range(group):
                place = target + at(run, entry) + member * apart
                centred = load(stack, place, DEPTH) - mean
                store(stack, place, centred)
                squares = squares + centred * centred
            energy = energy + squares
    return energy


@inlined
def _mix_patches(
    s: ShrinkScratch, out: Floats, noisy: Floats, size: int, how: Shrinkage, pull: Lanes
) -> None:
    """out = noisy · inverse. The squares in a row of Θ sum to the share of noise that it passes."""
    stride = s.inverse.shape[1]
    for row in range(how.group):
        for member in range(how.kept):
            store(s.inverse, row * stride + member * DEPTH, splat(row == member, DEPTH))
    solve(s.inverse, s.factor, how.group, how.kept)
    products(out, noisy, s.inverse, size, how.group, how.kept)
    for member in range(how.kept):
        passed = splat(0, DEPTH)
        for row in range(how.group):
            inverse = load(s.inverse, row * stride + member * DEPTH, DEPTH)
            theta = np.float32(row == member) - pull * inverse
            passed = passed + theta * theta
        store(s.weights, member * DEPTH, passed)


@inlined
def _mix_entries(s: ShrinkScratch, size: int, how: Shrinkage, pull: Lanes) -> None:
    """Replace `s.noisy` by inverse · noisy. The pivots say what share of the noise Θ passes."""
    solve(s.noisy, s.factor, size, how.kept)
    stopped = splat(0, DEPTH)
    for entry in range(size):
        scale = load(s.factor, entry * (s.factor.shape[1] + DEPTH), DEPTH)
        stopped = stopped + scale * scale
    passed = maximum(1 - stopped * pull * np.float32(1 / size), 0)
    for member in range(how.kept):
        store(s.weights, member * DEPTH, passed)


@inlined
def _blend(
    s: ShrinkScratch, noise: Floats, pull: Lanes, count: int, sums: Floats, totals: Floats,
    plane: int, patch: Patch, how: Shrinkage,
) -> None:  # fmt: skip
    """Blend pull · noise of `count` groups, each patch weighted by 1 / the noise left in it."""
    for member in range(how.kept):
        first = member * DEPTH
        store(s.weights, first, 1 / (load(s.weights, first, DEPTH) + np.float32(1 / how.group)))
        for lane in range(count, DEPTH):
            put(s.weights, first + lane, 0)
        weights = repeated(load(s.weights, first, DEPTH) * pull, RUN)
        for i in range(patch.run_offsets.size):
            place = first + at(patch.run_columns, i) * noise.shape[1]
            runs = along(load_runs(noise, place, s.noisy_run, 0, RUN, DEPTH) * weights)
            runs = runs * repeated(load(patch.run_tapers, i * RUN, RUN), DEPTH)
            add_runs(sums, plane + at(patch.run_offsets, i), s.bases, first, runs, RUN)
        for lane in range(first, first + count):
            base = plane + at(s.bases, lane)
            put(totals, base, at(totals, base) + at(s.weights, lane))


@inlined
def _shrink_stack(
    s: ShrinkScratch, count: int, patch: Patch, how: Shrinkage, noisy: Floats, pilot: Floats,
    sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    size, group = patch.offsets.size, how.group
    for member in range(0, group * DEPTH, DEPTH):
        for lane in range(count, DEPTH):  # these add zeros, which must fall in this task's tile
            put(s.bases, member + lane, at(s.bases, member))
    terms, order = (size, group) if how.mixes_patches else (group, size)
    apart = ZERO + DEPTH if how.mixes_patches else s.pilot.shape[1]
    model, share = pilot if how.has_pilot else noisy, np.float32(1 / max(size * (group - 1), 1))
    # Without a pilot, patches that are to be mixed are stacked only once.
    twice = how.has_pilot or not how.mixes_patches
    given, spare = (s.noisy, s.pilot) if twice else (s.pilot, s.noisy)
    for plane in range(0, noisy.size, noisy.shape[1]):
        energy = _gather(s.pilot, s.pilot_run, apart, model, plane, s.bases, group, patch)
        if twice:
            _gather(s.noisy, s.noisy_run, ZERO + DEPTH, noisy, plane, s.bases, group, patch)
        gain = maximum(1 - how.flat / maximum(energy * share, _TINY), 0)
        noise, pull = given, splat(1, DEPTH)
        if total(gain) > 0:
            scale = np.float32(terms) / maximum(gain, _LEAST_GAIN)
            pull = minimum(energy * share * _MOST_NOISE + how.ridge, how.pull) * scale
            store(s.weights, 0, maximum(how.ridge * scale, energy * _LEAST_RIDGE))
            grams(s.factor, s.pilot, terms, order)
            factorise(s.factor, order, s.weights)
            if how.mixes_patches:
                _mix_patches(s, spare, given, size, how, pull)
                noise = spare
            else:
                _mix_entries(s, size, how, pull)
        else:
            s.weights[0] = 0
        _blend(s, noise, pull, count, sums, totals, plane, patch, how)


@kernel
def shrink_groups(
    task: int, worker: int, search: Search, every: Matches, patch: Patch, how: Shrinkage,
    scratch: ShrinkScratch, noisy: Floats, pilot: Floats, sums: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Add one tile's weighted noise to `sums`, and each weight to `totals` at its patch's base.

    All four are (channels, plane) canvases. Patches are matched on the pilot's first channel,
    and each channel gets a filter of its own.
    """
    found, references, count = own_matches(every, worker), reference_count(search, task), ZERO
    s = ShrinkScratch(
        scratch.noisy[worker], scratch.pilot[worker], scratch.factor[worker],
        scratch.inverse[worker], scratch.weights[worker], scratch.bases[worker],
        scratch.noisy_run, scratch.pilot_run,
    )  # fmt: skip
    for number in range(references):
        if match(found, pilot, search, task, number, how.group):
            for member in range(how.group):
                put(s.bases, member * DEPTH + count, at(found.bases, member))
            count += 1
        if count == DEPTH or (count and number == references - 1):
            _shrink_stack(s, count, patch, how, noisy, pilot, sums, totals)
            count = ZERO


@kernel
def _settle(
    task: int, worker: int, noisy: Floats, pilot: Floats, sums: Floats, totals: Floats,
    keep: np.float32, leak: np.float32,
) -> None:  # fmt: skip
    for i in range(task * SPAN, min((task + 1) * SPAN, noisy.size)):
        weight, given = at(totals, i), at(noisy, i)
        blended = given - at(sums, i) / weight
        estimate = blended if weight > 0 else at(pilot, i)
        put(pilot, i, estimate + leak * keep * (given - estimate))
        put(noisy, i, estimate + keep * (given - estimate))
        put(sums, i, 0)
        put(totals, i, 0)


def settle(
    noisy: Floats, pilot: Floats, sums: Floats, totals: Floats, keep: float, leak: float
) -> None:
    """The estimate is noisy − sums / totals, or `pilot` where no patch fell. Clears the last two.

    `noisy` keeps only the share `keep` of its difference from the estimate, and `pilot` becomes
    the estimate plus the share `leak` of that.
    """
    shares = np.float32(keep), np.float32(leak)
    _settle(-(-noisy.size // SPAN), noisy, pilot, sums, totals, *shares)
