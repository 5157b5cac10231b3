"""Bands share their signal but not their noise, so a few components hold most of the signal."""

from dataclasses import replace

import numpy as np

from fastktd.noise.floor import highest, ramp, ratio
from fastktd.noise.tiles import Tiles, cosines, sample
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Doubles, Floats, Shape

MOST_COLOURS = 4  # more channels are bands, whose shared signal cannot be told from shared noise
_ROUNDS = 3
_ALONE = (0.6, 0.9)  # the share of a band that the strong components hold
_MOST_EXCESS = 3
_COPY = 1 - 1e-6  # bands that correlate like this are copies, and share their noise too
_LONGEST_SERIES, _SERIES_ENTRIES = 512, 1 << 17
_THIN = 5  # a slice's second side is not this many times shorter than the series
_RUN = 8  # slices in a patch, about
# A coefficient costs log(1 + square / _UNIT), whose mean for unit noise is the next number.
_UNIT, _NOISE_LENGTH = 4, 0.1940
_SLIGHT = 0.005  # a cost that is as good as none
_ADVANTAGE = 1.25  # patches also find their like along an axis, which cosines do not show


def strong_components(gram: Doubles, count: int) -> Doubles:
    """The eigenvectors, as columns, that pass the Marchenko–Pastur edge; at most half of them."""
    strengths, vectors = np.linalg.eigh(gram)
    half = len(gram) // 2
    # Uneven noise counts as fewer samples than there are.
    edge = strengths[half - 1] * (1 + np.sqrt(4 * len(gram) / count)) ** 2
    return vectors[:, max(np.count_nonzero(strengths <= edge), len(gram) - half) :]


def without_shared(tiles: Tiles, coefficients: Floats) -> Floats:
    """`coefficients` less what the bands share, scaled so that each band's noise keeps its size."""
    channels = len(coefficients)
    samples = coefficients[..., highest(tiles.frequency, 0.9)]
    # Loud tiles count no more than typical ones.
    loudness = np.einsum("ctk,ctk->ct", samples, samples, dtype=float)
    typical = np.sort(loudness)[:, -1 - loudness.shape[1] // 4, None]
    loudness = ratio(loudness, typical).mean(0)
    rows = (samples / np.sqrt(np.maximum(loudness, 0.1))[:, None]).reshape(channels, -1)
    count = rows.shape[1]
    if count < 4 * channels or not rows.any(1).all():
        return coefficients
    gram = rows @ rows.T
    norms = np.sqrt(np.diag(gram))
    correlations = gram / np.outer(norms, norms)
    if np.abs(np.triu(correlations, 1)).max() > _COPY:
        return coefficients
    # What the other bands cannot predict is a first bound on each one's noise.
    scales = norms / np.sqrt(np.diag(np.linalg.inv(correlations + 1e-10 * np.eye(channels))))
    for _ in range(_ROUNDS):
        even = gram / np.outer(scales, scales)
        strong = strong_components(even, count)
        rest = np.eye(channels) - strong @ strong.T
        kept = np.diag(rest)
        left = np.maximum(ratio(np.diag(rest @ even @ rest), kept), 1e-10)
        scales = scales * np.sqrt(left / np.median(left))
    # A band that is unlike the others, such as an unweighted volume among weighted ones, keeps its
    # own detail in that bound. It is drawn towards the others' level.
    excess = np.clip(scales / np.median(scales), 1, _MOST_EXCESS)
    lowered = scales / excess ** ramp(1 - kept, _ALONE)
    matrix = ratio(lowered, np.sqrt(kept.clip(0)))[:, None] * rest / scales
    return np.tensordot(matrix.astype(np.float32), coefficients, 1)


def _description_length(coefficients: Array) -> Doubles:
    """For each tile, about the nats that it takes to code what stands out of unit noise."""
    return np.log1p(np.square(coefficients) / _UNIT).mean((0, 2), float) - _NOISE_LENGTH


def _advantage(problem: Problem, axis: int) -> float:
    """How many times shorter the code is in principal components along `axis` than in cosines."""
    values, observed = (np.moveaxis(a[0], axis, 0) for a in (problem.values, problem.observed))
    tiles = sample(replace(problem, values=values, observed=observed), _SERIES_ENTRIES)
    if tiles is None or tiles.middles is None or tiles.entries[0].size < 8 * len(values):
        return 0
    coefficients = tiles.coefficients()[..., 1:]
    # Noise of variance 1 in every slice and every tile.
    rest = np.square(without_shared(tiles, tiles.coefficients())[..., highest(tiles.frequency)])
    slices = np.median(rest.mean(2), 1, keepdims=True)
    levels = slices * np.median(ratio(rest.mean(2), slices), 0)
    coefficients = np.where(
        levels[..., None] > 0, ratio(coefficients, np.sqrt(levels)[..., None]), 0
    )
    flat = coefficients.reshape(len(values), -1)
    runs = np.eye(len(values))
    for start in range(0, len(values), _RUN):
        run = runs[start : start + _RUN, start : start + _RUN]
        run[...] = cosines(run.shape[:1])
    learnt, whole, in_runs = (
        _description_length((basis.T @ flat).reshape(coefficients.shape))
        for basis in (np.linalg.eigh(flat @ flat.T)[1], cosines((len(values),)), runs)
    )
    live = (rest > 0).any(2).all(0)  # where a slice is blank, any basis that skips it wins
    lengths = np.stack([np.minimum(whole, in_runs), learnt])[:, live].sum(1).clip(0)
    return float(np.divide(*(lengths + _SLIGHT * live.size)))


def series_axis(sample: Problem, shape: Shape) -> int | None:
    """The first or last axis of data without channels, if its slices are better taken as bands."""
    axes = [axis for axis in (len(shape) - 1, 0) if MOST_COLOURS < shape[axis] <= _LONGEST_SERIES]
    axes = [axis for axis in axes if shape[axis] <= _THIN * np.sort(np.delete(shape, axis))[-2]]
    advantages = {axis: _advantage(sample, axis) for axis in axes}
    best = max(advantages, key=advantages.__getitem__, default=None)
    return best if best is not None and advantages[best] > _ADVANTAGE else None
