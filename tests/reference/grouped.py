"""The grouped method's passes, one patch at a time in float64. Arrays are (channels, *shape)."""

from functools import reduce
from itertools import product

import numpy as np


def box(corner, patch):
    return tuple(slice(c, c + side) for c, side in zip(corner, patch, strict=True))


def window(patch, taper):
    return reduce(np.multiply.outer, [np.kaiser(side, taper) for side in patch])


def candidates(reach, origin):
    """The corners in a box of `reach` from `origin` on, in C order, each with its bucket."""
    padded = (*reach[:-1], -(-reach[-1] // 16) * 16)
    for steps in product(*map(range, reach)):
        deal, place = divmod(np.ravel_multi_index(steps, padded), 256)
        yield tuple(np.add(origin, steps).tolist()), (place // 16, (place - 5 * deal) % 16)


def distance(guide, patch, sampling, one, other):
    """The sum of squared differences on a grid of samples centred in the patch."""
    grid = tuple(slice((p - 1) % s // 2, None, s) for p, s in zip(patch, sampling, strict=True))
    return np.square(guide[box(one, patch)][grid] - guide[box(other, patch)][grid]).sum(dtype=float)


def nearest(guide, geometry, corner, origin, count):
    """`corner`, then the nearest of each bucket, nearest first. Of equals, the earlier wins,
    but of exact copies the more central."""
    patch, sampling, buckets = geometry.patch, geometry.sampling, {}
    middle = origin + np.array(geometry.window) // 2
    for other, bucket in sorted(
        candidates(geometry.window, origin),
        key=lambda pair: (
            distance(guide, patch, sampling, corner, pair[0])
            or 1e-30 * np.abs(middle - pair[0]).sum()
        ),
    ):
        buckets.setdefault(bucket, other)
    return [corner, *(c for c in buckets.values() if c != corner), *[corner] * count][:count]


def rows(plane, corners, patch):
    return np.array([plane[box(corner, patch)].ravel() for corner in corners], float)


def _noise(noisy, model, how):
    """The noise found in a group's patches, and their weights."""
    noisy, model = noisy - noisy.mean(0), model - model.mean(0)
    variance = np.square(model).sum() / (model.shape[1] * (how.group - 1))
    gain = max(1 - how.flat / max(variance, 1e-30), 0)
    terms = model.T if how.mixes_patches else model
    identity = np.eye(terms.shape[1])
    ridged = gain * terms.T @ terms / len(terms) + how.ridge * identity
    pull = min(how.pull, how.ridge + 1.5 * variance)
    removed = pull * np.linalg.inv(ridged)
    if how.mixes_patches:
        return removed @ noisy, 1 / (np.square(identity - removed).sum(1) + 1 / how.group)
    left = max(1 - pull * np.mean(np.linalg.cholesky(ridged).diagonal() ** -2), 0)
    return noisy @ removed, np.full(how.group, 1 / (left + 1 / how.group))


def shrink(noisy, pilot, geometry, references, how, taper):
    """The tapered sums of weighted noise, and the weights summed at each patch's corner."""
    sums, totals, patch = np.zeros(noisy.shape), np.zeros(noisy.shape), geometry.patch
    for corner, origin in references:
        group = nearest(pilot[0], geometry, corner, origin, how.group)
        for channel in range(len(noisy)):
            given, model = (rows(array[channel], group, patch) for array in (noisy, pilot))
            estimates, weights = _noise(given, model, how)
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

    for corner, origin in references:
        if not solvable(corner):
            continue
        group = nearest(guide, geometry, corner, origin, how.group)
        patches = np.array([rows(plane, group, patch) for plane in estimate])
        modelled, others = patches[: how.modelled], patches[how.modelled :]
        means = np.vstack([how.shares[0] @ modelled, how.shares[1] @ others])
        deviations = (modelled - means[: how.modelled, None]) * how.scales[:, None]
        sample = sum(channel.T @ channel for channel in deviations) / how.group
        variance = sample.diagonal().mean() + 1e-12
        covariance, ridge = sample / variance + prior, how.ridge + how.noise / variance
        for number, member in enumerate(group[: how.solved]):
            if not solvable(member):
                continue
            seen = observed[box(member, patch)].ravel()
            known = covariance[seen][:, seen] + ridge * np.eye(seen.sum())
            gain = np.linalg.solve(known, covariance[seen])
            filled = means + (patches[:, number] - means)[:, seen] @ gain
            explained = (np.square(covariance[seen]) / known.diagonal()[:, None]).max(0)
            left = np.maximum(covariance.diagonal() - explained, 0)
            weights = window(patch, taper) / (left.reshape(patch) + how.doubt)
            weights *= variance**-how.power * (1 if number else how.own)
            sums[:, *box(member, patch)] += weights * filled.reshape(-1, *patch)
            totals[box(member, patch)] += weights
    return sums, totals
