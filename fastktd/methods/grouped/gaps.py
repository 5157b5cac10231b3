"""The geometry of the gaps: where they are, how they clump, and what lies across empty slices."""

import math
from collections.abc import Sequence

import numpy as np

from fastktd.runtime.arrays import Bools, Floats, Shape

Box = tuple[slice, ...]

# What setting up a region costs, as a number of entries that take as long to copy and blur.
_REGION_OVERHEAD = 1 << 17
_FEW = 0.005  # a share of the observed pixels, and of those with gaps
_FIRST_SLICES = 32  # read at once, in search of a gap


def clumping(gaps: Bools, observed: Bools, axes: Sequence[int]) -> float:
    """0 where gaps are independent along at least one of `axes`, up to 1 for solid holes."""
    chance = np.count_nonzero(observed) / np.count_nonzero(observed | gaps)
    clumps = []
    for axis in axes:
        here, there = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        ends = np.count_nonzero(gaps[here] & observed[there])
        ends += np.count_nonzero(gaps[there] & observed[here])
        pairs = ends + 2 * np.count_nonzero(gaps[here] & gaps[there])
        if pairs:
            clumps.append(1 - ends / pairs / chance)
    return max(min(clumps, default=0), 0)


def shared_masks(observed: Bools, gaps: Bools) -> tuple[Bools, Bools] | None:
    """One plane of each mask for all channels, or None if they have gaps of their own.

    Channels that share their gaps are filled better and faster. A few pixels that lack only some
    channels, as where a spike was taken out, do not prevent that: they are taken to lack all.
    """
    whole = np.asarray(observed.all(0, keepdims=True))
    partly = np.asarray(observed.any(0, keepdims=True)) & ~whole
    wanted = np.asarray(gaps.any(0, keepdims=True)) | partly
    fewer = min(np.count_nonzero(whole), np.count_nonzero(wanted))
    return (whole, wanted) if np.count_nonzero(partly) <= _FEW * fewer else None


def _leading_empty(slices: Bools) -> int:
    """How many `slices` come before the first gap. Few are read beyond those."""
    start, others = 0, tuple(range(1, slices.ndim))
    while start < len(slices):
        held = np.flatnonzero(slices[start : 2 * start + _FIRST_SLICES].any(others))
        if held.size:
            return start + int(held[0])
        start = 2 * start + _FIRST_SLICES
    return len(slices)


def _bounds(gaps: Bools, box: Box) -> Box | None:
    """The smallest box that holds the gaps in `box`, with all its channels."""
    for axis, span in enumerate(box[1:], 1):
        slices = np.moveaxis(gaps[box], axis, 0)
        start = span.start + _leading_empty(slices)
        if start == span.stop:
            return None
        box = (
            *box[:axis],
            slice(start, span.stop - _leading_empty(slices[::-1])),
            *box[axis + 1 :],
        )
    return box


def _grown(box: Box, margin: Shape, shape: Shape) -> Box:
    """`box` with its margin, which is wider around a wide hole."""
    reach = min(s.stop - s.start for s in box) // 4
    spans = zip(box, margin, shape, strict=True)
    return tuple(
        slice(max(s.start - max(m, reach), 0), min(s.stop + max(m, reach), n)) for s, m, n in spans
    )


def _cost(boxes: Sequence[Box], margin: Shape, shape: Shape) -> int:
    sizes = (math.prod(s.stop - s.start for s in _grown(box, margin, shape)) for box in boxes)
    return sum(sizes) + _REGION_OVERHEAD * len(boxes)


def _cover(gaps: Bools, box: Box, margin: Shape) -> list[Box]:
    """Boxes that hold all the gaps in `box`, split for as long as that saves work."""
    bounds = _bounds(gaps, box)
    if bounds is None:
        return []
    axis = int(np.argmax([(s.stop - s.start) / m for s, m in zip(bounds, margin, strict=True)]))
    span, whole = bounds[axis], _cost([bounds], margin, gaps.shape)
    if whole < 4 * _REGION_OVERHEAD or span.stop - span.start < 4 * margin[axis]:
        return [bounds]
    middle = (span.start + span.stop) // 2
    halves = (slice(span.start, middle), slice(middle, span.stop))
    parts = [
        b
        for half in halves
        for b in _cover(gaps, (*bounds[:axis], half, *bounds[axis + 1 :]), margin)
    ]
    return parts if _cost(parts, margin, gaps.shape) < 0.75 * whole else [bounds]


def regions(gaps: Bools, observed: Bools, margin: Shape) -> list[tuple[Box, Box]]:
    """Disjoint boxes that hold all the gaps, each with the larger box that its fill needs."""
    whole = tuple(slice(0, length) for length in gaps.shape)
    pairs = [(box, _grown(box, margin, gaps.shape)) for box in _cover(gaps, whole, margin)]
    # Gaps amid ignored entries may have no data near them.
    enough = all(observed[box].any() for _, box in pairs)
    return pairs if enough else [(whole, whole)]


def bridge_empty_slices(estimate: Floats, observed: Bools, axis: int, widest: float) -> None:
    """Interpolate linearly across dead rows, lost frames and bands, which a blur would smear.

    Only slices within `widest` of data on both sides, or on the one side at an end, are changed.
    """
    filled = observed.any(tuple(other for other in range(observed.ndim) if other != axis))
    known, empty = np.flatnonzero(filled), np.flatnonzero(~filled)
    place = np.interp(empty, known, np.arange(known.size))
    before, after = known[place.astype(np.intp)], known[np.ceil(place).astype(np.intp)]
    near = np.abs(empty - before) + np.abs(after - empty) <= widest + 1
    slices, weight = np.moveaxis(estimate, axis, -1), (place[near] % 1).astype(np.float32)
    slices[..., empty[near]] = (
        slices[..., before[near]] * (1 - weight) + slices[..., after[near]] * weight
    )
