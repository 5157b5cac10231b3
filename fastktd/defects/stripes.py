"""Stripes: an offset for each column of a frame, independent of its neighbours'.

The typical step from one column to the next is the difference of two offsets, plus the scene's
own. A stripe steps up and straight down again, by the same amount all along it. The scene's steps
do neither, so a fence stays. Bands then show each other what is left.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter, uniform_filter1d

from fastktd.numerics.interpolation import guess
from fastktd.runtime.arrays import Array, Bools, Doubles, Floats

SHORTEST = 8  # along and across
_SHORTEST_LONE = 32  # the scene has many even lines that are shorter
_PARTS = 8  # a column is cut into these, whose differences show the scene without the stripes
_CLIP = 2.2  # in median absolute deviations: Huber's 1.5 σ
_EDGE = 8  # a step this many times the lower quartile of steps is an edge of the scene
# The variance of stripes must be this many times what chance gives, and their own unevenness.
_SIGNIFICANT, _EVEN = 2.5, 8
# The same for the squared height of a lone stripe, which must also be this many times as steep as
# its flanks.
_LONE_SIGNIFICANT, _LONE_EVEN, _STEEPER = 30, 36, 2
_HIDDEN = 0.4  # the share of the scene's variance along a line that a post lacks
# The variance of a step of the scene, as weights on: its standard error, its own square, and the
# squares of the median size over a short run and of the median slope over a long one.
_ERROR, _OWN, _NEAR, _SLOPE = 10, 0.25, 0.5, 1
_RUN, _LONG_RUN = 5, 15
_ROUNDS, _BAND_ROUNDS = 8, 4
_MOST_JOINED = 256  # bands
_STRIP_ENTRIES = 1 << 19
_TINY = 1e-30


class Steps(NamedTuple):
    """From each column to the next, with a row for each frame."""

    typical: Doubles
    parts: Doubles  # (frames, parts, steps): how far each part of the column is from `typical`
    uneven: Doubles  # for each inner column, the variance along it of its height above both sides
    doubt: Doubles  # the same, mostly from its quiet parts: a fence that crosses it does not count
    scene: Doubles  # the variance along it of those sides


def _in_parts(columns: Array) -> Array:
    """(frames, rows, columns) as (frames, parts, rows, columns), less a few last rows."""
    count = min(_PARTS, columns.shape[1] // 2)
    rows = columns.shape[1] // count
    return columns[:, : count * rows].reshape(len(columns), count, rows, -1)


def _middle(columns: Floats, seen: Bools) -> Floats:
    """The median of the seen entries of each column; 0 if there is none."""
    ordered, counts = np.sort(np.where(seen, columns, np.inf), -2), seen.sum(-2, keepdims=True)
    low, high = (np.take_along_axis(ordered, (counts - odd) // 2, -2) for odd in (1, 0))
    return np.nan_to_num((low + high) / 2, posinf=0)


def _mean(columns: Array, seen: Bools) -> Doubles:
    return (columns * seen).sum(-2, float) / np.maximum(seen.sum(-2), 1)


def _steps_in_strip(frames: Floats, observed: Bools) -> Steps:
    steps, seen = np.diff(frames), observed[..., 1:] & observed[..., :-1]
    energy = _mean(_in_parts(np.square(steps, dtype=float)), _in_parts(seen))
    quiet = 1 / (energy[..., 1:] + energy[..., :-1] + _TINY) * _in_parts(seen).any(2)[..., 1:]
    middle = _middle(steps, seen)
    steps -= middle
    limit = _CLIP * _middle(np.abs(steps), seen)
    clipped = np.clip(steps, -limit, limit)
    shift = _mean(clipped, seen)
    parts = _mean(_in_parts(clipped - shift[:, None]), _in_parts(seen))
    # Even and odd rows share a line that comes and goes, but not their noise.
    even, odd = (
        _middle(_in_parts(steps)[:, :, first::2], _in_parts(seen)[:, :, first::2])[:, :, 0]
        for first in (0, 1)
    )
    lines = -(even[..., 1:] * odd[..., :-1] + even[..., :-1] * odd[..., 1:]) / 2
    doubt = (lines * quiet**2).sum(1) / (np.square(quiet).sum(1) + _TINY)
    along = _mean(_in_parts(frames), _in_parts(observed)).var(1)
    return Steps(
        middle[:, 0] + shift, parts, lines.mean(1, float), doubt, (along[:, 2:] + along[:, :-2]) / 2
    )


def _steps(frames: Floats, observed: Bools) -> Steps:
    """A strip of columns at a time, since each takes several copies."""
    width = max(_STRIP_ENTRIES // frames[..., 0].size, SHORTEST)
    strips = []
    for start in range(0, frames.shape[-1] - 2, width):
        columns = np.s_[..., start : start + width + 2]
        strip = _steps_in_strip(frames[columns], observed[columns])
        new = slice(start > 0, None)  # the first step is the last of the strip before
        strips.append(strip._replace(typical=strip.typical[..., new], parts=strip.parts[..., new]))
    return Steps(*(np.concatenate(field, -1) for field in zip(*strips, strict=True)))


def _variances(steps: Steps, rows: int) -> Doubles:
    """The variance of each column's offset: what all columns share, and a lone stripe's own."""
    before, after = steps.typical[:, :-1], steps.typical[:, 1:]
    chance = np.square(steps.parts).mean(1) / (steps.parts.shape[1] - 1)
    small = np.abs(steps.typical) <= _EDGE * np.quantile(np.abs(steps.typical), 0.25, 1)[:, None]
    plain = small[:, :-1] & small[:, 1:]
    count = np.maximum(plain.sum(1), 1)
    shared, runs = ((a * plain).sum(1) / count for a in (-before * after, (before + after) ** 2))
    sure = shared > _SIGNIFICANT * (np.median(chance, 1) + runs / np.sqrt(count)) / 2
    sure &= shared > _EVEN * np.median(steps.uneven, 1)
    height = np.where(before * after < 0, np.minimum(np.abs(before), np.abs(after)), 0)
    padded = np.pad(steps.typical, ((0, 0), (1, 1)))
    flank = np.maximum(np.sign(before) * (padded[:, :-3] - padded[:, 3:]) / 2, 0)
    doubt = (
        _LONE_EVEN * np.maximum(steps.uneven, 0)
        + _LONE_SIGNIFICANT * (chance[:, 1:] + chance[:, :-1]) / 2
    )
    lone = np.square(height) * (height > _STEEPER * flank + np.sqrt(doubt))
    # A post hides the scene behind it, where a stripe shows it.
    noise = steps.parts.shape[1] * np.median(chance, 1, keepdims=True)
    lone *= (steps.uneven <= _HIDDEN * steps.scene + noise) & (rows >= _SHORTEST_LONE)
    return (shared * sure)[:, None] + np.pad(lone, ((0, 0), (1, 1)))


def _across(steps: Steps, rows: int) -> Doubles:
    """The offsets that minimise Σ offset² / its variance + Σ (scene's step)² / its variance.

    The scene's variances follow its steps from round to round, which leaves it its edges.
    """
    variances = _variances(steps, rows)
    offsets = np.zeros_like(variances)
    if not (striped := variances.any(1)).any():
        return offsets
    typical, roots = steps.typical[striped], np.sqrt(variances[striped])
    # Over a run, the steps that are noise cancel, and those of the scene add up.
    runs = uniform_filter1d(steps.parts[striped], _RUN)
    least = (
        _ERROR * np.square(runs).mean(1) / (runs.shape[1] - 1)
        + 1e-8 * roots.max(1, keepdims=True) ** 2
    )
    uneven = np.pad(np.maximum(steps.doubt[striped], 0), ((0, 0), (1, 1)))
    least += np.maximum(uneven[:, 1:], uneven[:, :-1])
    found = np.zeros_like(roots)
    for _ in range(_ROUNDS):
        left = typical - np.diff(found)
        near = median_filter(np.abs(left), (1, _RUN)) ** 2
        slope = median_filter(left, (1, _LONG_RUN)) ** 2
        scene = least + _OWN * left**2 + _NEAR * near + _SLOPE * slope
        # In units of each offset's own deviation, which may be zero.
        weights, pulls = (np.pad(a, ((0, 0), (1, 1))) for a in (1 / scene, typical / scene))
        diagonal = 1 + roots**2 * (weights[:, 1:] + weights[:, :-1])
        above = -roots * np.roll(roots, 1, 1) * weights[:, :-1]
        solved = solveh_banded([above.ravel(), diagonal.ravel()], (-roots * np.diff(pulls)).ravel())
        found = roots * solved.reshape(roots.shape)
    offsets[striped] = found
    return offsets


def _between_bands(bands: Floats, offsets: Doubles) -> Doubles:
    """Better `offsets` for the bands of one frame, by factor analysis of their column means.

    The scene's spectra are those seen along the columns, and the strongest of those across them.
    """
    means, parts = bands.mean(1, float), _in_parts(bands).mean(2, float)
    means -= means.mean(1, keepdims=True)
    parts = (parts - parts.mean(1, keepdims=True)).reshape(len(bands), -1)
    along = parts @ parts.T / parts.shape[1]
    along += np.diag(1e-6 * (along.diagonal() + means.var(1)) + _TINY)
    edge = (1 + np.sqrt(len(bands) / means.shape[1])) ** 2  # Marchenko and Pastur's
    for _ in range(_BAND_ROUNDS):
        scene, stripes = means - offsets, np.mean(np.square(offsets), 1)
        powers, spectra = np.linalg.eigh(scene @ scene.T / scene.shape[1])
        across = spectra * np.maximum(powers - edge * stripes.max(), 0) @ spectra.T
        offsets = stripes[:, None] * np.linalg.solve(along + across + np.diag(stripes), means)
    return offsets


def _joined(frames: Array, count: int) -> Array:
    """Each `count` frames as one, row by row, so that a column's parts differ by a still scene."""
    rows, columns = frames.shape[2:]
    return (
        frames.reshape(-1, count, rows, columns).swapaxes(1, 2).reshape(-1, count * rows, columns)
    )


def offsets_of(frames: Floats, observed: Bools) -> Floats:
    """The offset of each column of `frames`, shaped to broadcast against them."""
    series, count, rows, columns = frames.shape
    total = np.zeros((series, count, 1, columns), np.float32)
    # A sensor's own pattern is in every frame, and is surest from all of them together.
    for joined in dict.fromkeys((count, 1)):
        left, seen = _joined(frames - total, joined), _joined(observed, joined)
        found = _across(_steps(left, seen), rows)
        if series > 2 and found.any():
            whole = left if seen.all() else guess(left * seen, seen, [1])
            for frame in range(count // joined):
                planes = np.arange(frame, len(left), count // joined)
                for bands in np.array_split(planes, -(-series // _MOST_JOINED)):
                    found[bands] = _between_bands(whole[bands], found[bands])
            # Stripes that the bands share look like a material to them.
            found += _across(_steps(left - found[:, None].astype(np.float32), seen), rows)
        total += found.reshape(series, -1, 1, columns).astype(np.float32)
    return total
