"""Entries that are no measurements: kept in the result, but not learnt from."""

from dataclasses import replace

import numpy as np

from fastktd.problem.problem import Problem
from fastktd.problem.series import FEWEST_TO_JUDGE, others, sums
from fastktd.runtime.arrays import Bools, Floats

# A series' few largest deviations are wild if they exceed the next one this many times over. A
# real peak has flanks, and so no such jump. Up to half a series is wild beyond the vast jump.
_JUMP, _VAST_JUMP, _MOST_WILD, _ENTRIES_PER_WILD = 30, 1e6, 8, 100
# Most scaled values are within 1 of zero, so up to here nothing is wild.
_PLAUSIBLE = 30
# A code such as 999 is rare but recurs, and stands this many times as high as the changes round it.
_RAREST_CODE, _COMMONEST_CODE, _SPIKE = 3, 0.01, 4
_MOST_CODES = 4


def wild_entries(values: Floats, observed: Bools, axis: int) -> Bools:
    """The entries that dwarf the rest of their series, which are the slices along `axis`."""
    wild = np.zeros_like(observed)
    for series, seen, marks in zip(
        *(np.moveaxis(a, axis, 0)[:, None] for a in (values, observed, wild)), strict=True
    ):
        deviations = series[seen]
        if deviations.size < FEWEST_TO_JUDGE:
            continue
        deviations.sort()
        median = deviations[(deviations.size - 1) // 2]
        np.abs(np.subtract(deviations, median, out=deviations), out=deviations).sort(kind="stable")
        ranked = deviations[deviations.size // 2 :][::-1]
        few = ranked[: 2 + min(deviations.size // _ENTRIES_PER_WILD, _MOST_WILD - 1)]
        vast = (ranked[:-1] / _VAST_JUMP > ranked[1:]) & (ranked[1:] > 0)
        jumps = np.concatenate([few[:-1][few[:-1] > _JUMP * few[1:]], ranked[:-1][vast]])
        if jumps.size:
            marks |= (np.abs(series - median) >= jumps.min()) & seen
    if wild.any():
        for across in others(values, axis):  # a whole column of them is a quantity in larger units
            found = sums(wild, across)
            wild &= (
                (found < 3)
                | (2 * found < sums(observed, across))
                | (np.abs(values) > _VAST_JUMP**2 / 2)
            )
    return wild


def coded_entries(problem: Problem) -> Bools:
    """Where a table holds a code like 999: an extreme that is a lone spike wherever it is."""
    data, observed = problem.layout.inward(problem.data), problem.observed
    coded = np.zeros_like(observed)
    if np.iscomplexobj(data):
        return coded
    along = int(np.argmax(data.shape))
    ends = [
        extreme.reduce(data, along, float, initial=start, where=observed).ravel()
        for extreme, start in ((np.minimum, np.inf), (np.maximum, -np.inf))
    ]
    candidates, counts = np.unique(np.concatenate(ends), return_counts=True)
    for code in candidates[np.argsort(-counts, kind="stable")[:_MOST_CODES]]:
        found = (data == code) & observed
        if _RAREST_CODE <= np.count_nonzero(found) <= _COMMONEST_CODE * np.count_nonzero(observed):
            places = np.array(np.nonzero(found))[..., None].repeat(4, -1)
            places[along] = (places[along] + [-2, -1, 1, 2]) % data.shape[along]
            near = np.where(observed[*places], data[*places], np.nan)
            heights = np.fmin(*np.abs(near[:, 1:3] - code).T)
            flanks = np.fmax(*np.abs(near[:, ::2] - near[:, 1::2]).T)
            if np.count_nonzero(heights > _SPIKE * flanks) > np.count_nonzero(
                heights <= _SPIKE * flanks
            ):
                coded |= found
    return coded


def without(problem: Problem, unused: Bools) -> Problem:
    """`problem` with the `unused` entries ignored."""
    if not unused.any():
        return problem
    return replace(problem, values=problem.values * ~unused, observed=problem.observed & ~unused)


def without_wild(problem: Problem) -> Problem:
    """`problem` with the wild entries of its channels ignored; quick where there are none."""
    if max(problem.values.max(), -problem.values.min()) <= _PLAUSIBLE:
        return problem
    return without(problem, wild_entries(problem.values, problem.observed, 0))
