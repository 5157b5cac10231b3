"""The grouped method's passes, one patch at a time in float64. Arrays are (channels, *shape)."""

from functools import reduce
from itertools import product

import numpy as np


def box(corner, patch):
    return tuple(slice(c, c + side) for c, side in zip(corner, patch, strict=True))


def window(patch, taper):
    return reduce(np.multiply.outer, [np.kaiser(side, taper) for side in patch])


def candidates(shape, patch, reach, corner):
    """The corners in a box of `reach` about `corner`, moved to lie inside the data, in C order."""
    spans = zip(shape, patch, reach, corner, strict=True)
    firsts = [min(max(c - r // 2, 0), n - p + 1 - r) for n, p, r, c in spans]
    return list(product(*(range(f, f + r) for f, r in zip(firsts, reach, strict=True))))


def distance(guide, patch, sampling, one, other):
    """The sum of squared differences on a grid of samples centred in the patch."""
    grid = tuple(slice((p - 1) % s // 2, None, s) for p, s in zip(patch, sampling, strict=True))
    return np.square(guide[box(one, patch)][grid] - guide[box(other, patch)][grid]).sum(dtype=float)


def nearest(guide, geometry, corner, count):
    """`corner`, then its nearest candidates. Of equals, the first in C order wins."""
    patch, sampling = geometry.patch, geometry.sampling
    return sorted(
        candidates(guide.shape, patch, geometry.window, corner),
        key=lambda other: (other != corner, distance(guide, patch, sampling, corner, other)),
    )[:count]


def rows(plane, corners, patch):
    return np.array([plane[box(corner, patch)].ravel() for corner in corners], float)


def _shrunk(noisy, model, how):
    """A group's filtered patches and their weights."""
    mean, model = noisy.mean(0), model - model.mean(0)
    if np.square(model).sum() <= how.flat * model.shape[1] * (how.group - 1):
        return np.broadcast_to(mean, noisy.shape), np.full(how.group, how.group)
    terms = model.T if how.mixes_patches else model
    identity = np.eye(terms.shape[1])
    theta = identity - how.pull * np.linalg.inv(terms.T @ terms / len(terms) + how.ridge * identity)
    if how.mixes_patches:
        return mean + theta @ (noisy - mean), 1 / (np.square(theta).sum(1) + 1 / how.group)
    left = max(np.trace(theta), 0) / len(theta)
    return mean + (noisy - mean) @ theta, np.full(how.group, 1 / (left + 1 / how.group))


def shrink(noisy, pilot, geometry, references, how, taper):
    """The tapered sums of weighted estimates, and the weights summed at each patch's corner."""
    sums, totals, patch = np.zeros(noisy.shape), np.zeros(noisy.shape), geometry.patch
    for corner in references:
        group = nearest(pilot[0], geometry, corner, how.group)
        for channel in range(len(noisy)):
            given, model = (rows(array[channel], group, patch) for array in (noisy, pilot))
            estimates, weights = _shrunk(given, model, how)
            for member, estimate, weight in zip(
                group[: how.kept], estimates, weights, strict=False
            ):
                sums[channel][box(member, patch)] += (
                    weight * window(patch, taper) * estimate.reshape(patch)
                )
                totals[channel][member] += weight
    return sums, totals


def condition(estimate, observed, wanted, guide, geometry, references, how, prior, taper):
    """The tapered sums of weighted conditional means, and of their weights."""
    sums, totals, patch = np.zeros(estimate.shape), np.zeros(guide.shape), geometry.patch

    def solvable(corner):
        return wanted[box(corner, patch)].any() and observed[box(corner, patch)].any()

    for corner in filter(solvable, references):
        group = nearest(guide, geometry, corner, how.group)
        patches = np.array([rows(plane, group, patch) for plane in estimate])
        modelled, others = patches[: how.modelled], patches[how.modelled :, : how.averaged]
        means = np.vstack([modelled.mean(1), others.mean(1)])
        sample = sum(np.cov(channel.T, bias=True) for channel in modelled)
        variance = sample.diagonal().mean() + 1e-12
        covariance, ridge = sample / variance + prior, how.ridge + how.noise / variance
        for number, member in enumerate(group[: how.solved]):
            if not solvable(member):
                continue
            seen = observed[box(member, patch)].ravel()
            known = covariance[seen][:, seen] + ridge * np.eye(seen.sum())
            gain = np.linalg.solve(known, covariance[seen])
            filled = means + (patches[:, number] - means)[:, seen] @ gain
            left = np.maximum(covariance.diagonal() - (gain * covariance[seen]).sum(0), 0)
            weights = window(patch, taper) * variance**-0.75 / (left.reshape(patch) + how.doubt)
            sums[:, *box(member, patch)] += weights * filled.reshape(-1, *patch)
            totals[box(member, patch)] += weights
    return sums, totals
