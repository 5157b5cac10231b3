"""Which gaps are holes, wide enough that a smooth fill shows, and texture for each of them."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from fastktd.methods.grouped.exemplars import textured
from fastktd.methods.grouped.gaps import Box
from fastktd.methods.grouped.surroundings import SIDES, fitting
from fastktd.methods.grouped.variogram import Variogram
from fastktd.methods.protocols import Quality
from fastktd.numerics.interpolation import rough_fill
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Floats
from fastktd.runtime.progress import Report

# In patches. In narrower gaps the smooth fill is sharp enough, and nearer the truth than a copy.
_NARROWEST = 2
# Where under this share of the entries beside a hole are observed, it may be scattered gaps that
# met by chance, and there is little texture to copy.
_LEAST_OBSERVED = 1 / 3
# Patches are sought within this many times a hole's width of it, and at least this far. A signal
# needs a longer stretch to offer as many.
_REACH, _LEAST_REACH, _LEAST_SIGNAL_REACH = 1.5, 64, 2048


def _wide(gaps: Bools, anisotropy: Sequence[float]) -> Bools:
    """The `gaps` that lie in a hole: their opening by a box, with the corners that it cuts off.

    In a volume the box is thinner along an axis of quick change, such as time in a fast pan.
    """
    lengths = np.minimum(np.divide(anisotropy, np.median(anisotropy)), 1) if gaps.ndim > 2 else 1
    widths = np.ceil(_NARROWEST * SIDES[gaps.ndim] * lengths)
    sides = np.minimum(widths, gaps.shape).astype(int).tolist()
    pads = [(side - 1 + side // 2,) * 2 for side in sides]
    elsewhere = np.pad(~fitting(gaps, sides), pads, constant_values=True)
    return gaps & ~fitting(elsewhere, [side + side // 2 * 2 for side in sides])


def _with_margin(box: Box, margin: int) -> Box:
    return tuple(slice(max(span.start - margin, 0), span.stop + margin) for span in box)


def _within_reach(bounds: Box) -> Box:
    width = sorted(span.stop - span.start for span in bounds)[(len(bounds) - 1) // 2]
    least = _LEAST_REACH if len(bounds) > 1 else _LEAST_SIGNAL_REACH
    return _with_margin(bounds, max(round(_REACH * width), least))


def _each_hole(holes: Bools, gaps: Bools, observed: Bools) -> Iterator[tuple[Box, Bools]]:
    """For each connected part of `holes`, the box to take its patches from, and its mask there."""
    labels, _ = ndimage.label(holes)
    for number, bounds in enumerate(ndimage.find_objects(labels), 1):
        near, box = _with_margin(bounds, SIDES[holes.ndim]), _within_reach(bounds)
        seen = np.count_nonzero(observed[near])
        if seen > _LEAST_OBSERVED * (seen + np.count_nonzero(gaps[near] & ~holes[near])):
            yield box, labels[box] == number


def add_texture(
    estimate: Floats, problem: Problem, replaced: Bools, quality: Quality, report: Report
) -> None:
    """Overwrite the holes in `estimate`, which holds a smooth fill at the `replaced` entries.

    A hole is where no channel is observed. Each is filled on its own, and never from another.
    """
    long = (slice(None), *(slice(None) if n > 1 else 0 for n in estimate.shape[1:]))
    gaps = np.asarray(replaced[long].any(0) & ~problem.observed[long].any(0))
    if not gaps.any():
        return
    crop = (slice(None), *_within_reach(ndimage.find_objects(gaps.view(np.uint8))[0]))
    estimate, replaced, gaps = estimate[long][crop], replaced[long][crop], gaps[crop[1:]]
    values, observed = problem.values[long][crop], problem.observed[long][crop]
    seen = np.asarray(observed.any(0))
    holes = _wide(gaps, Variogram.of_observed(values, observed).anisotropy(range(gaps.ndim)))
    done, total = 0, np.count_nonzero(holes)
    for box, hole in _each_hole(holes, gaps, seen):
        planes = (slice(None), *box)
        start = np.where(replaced[planes], estimate[planes], values[planes])
        if not (given := observed[planes] | replaced[planes]).all():
            start = rough_fill(start, given)
        known = (seen[box] | gaps[box]) & ~holes[box]
        estimate[planes][:, hole] = textured(start, known, hole, quality)
        done += int(np.count_nonzero(hole))
        report(done / total)
