"""Blots: clusters of wrong entries, which vouch for each other and so pass for no spike.

A track is far stronger than the scene and has sharper edges than optics allow. Dust shows in one
frame, where the frames before and after agree.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import ndimage

from fastktd.defects import prediction
from fastktd.defects.frames import other_frames, quantiles, sides_of
from fastktd.numerics.interpolation import blur
from fastktd.problem.axes import MOST_COLOURS
from fastktd.runtime.arrays import Bools, Floats, Indices

_BACKGROUND = 7  # the side of a median that sees past a track three entries wide
_DETAIL_SHARE = 0.95  # the quantile that stands for the scene's own detail, or its motion
_ABOVE_DETAIL, _STAR = 6, 2  # the heights of a track and of a star, in that detail
_ABOVE_RANGE = 1.5  # a track's height in the range of the scene, which bounds its own lines
_SHARED = 0.3  # other bands or frames show this much of what is part of the scene
_CORE = 0.3  # a track's core is above this share of its peak nearby
# The geometric mean of an entry's two neighbours, over the entry. All across a Gaussian star it is
# 2^(-4 / FWHM²), so this spares stars down to 1.7 entries wide. A bar 3 entries wide has a third.
_SHARP = 0.37
_RIM = 0.17  # the entries round a track's core are below this share of it; a filament's are not
_LARGEST_TRACK = 150  # entries; more is a line of the scene
_MOTION_WIDTH = 4.0
# In the usual change between frames: how far dust lies beyond all that may have moved there, and
# how far its edge lies beyond what was there.
_ABOVE_MOTION, _DUST_EDGE = 4, 2
_ABOVE_SURROUNDINGS = 6  # its height, in how far the entries round it differ from those frames
_MOVED = (1, 1, 5, 5)
_LARGEST_DUST = 0.02  # as a share of a frame; more is a flash


def _in_frame(diagonals: bool) -> Bools:
    """The structure that joins an entry to its neighbours in the same frame."""
    structure = np.zeros((3, 3, 3, 3), bool)
    structure[1, 1] = ndimage.generate_binary_structure(2, 1 + diagonals)
    return structure


def _grown(marks: Bools, diagonals: bool) -> Bools:
    return ndimage.binary_dilation(marks, _in_frame(diagonals)[1:2, 1:2])


def _flanks(
    frames: Floats, places: Indices, levels: Floats | float, mirrored: bool = False
) -> Iterator[Floats]:
    """Along each side, the geometric mean of the two neighbours' heights above `levels`.

    What lies on a frame's border may go on beyond it. So it is its own neighbour there, unless
    the frame is `mirrored`.
    """
    for axis in sides_of(frames):
        stride = math.prod(frames.shape[axis + 1 :])
        along = places // stride % frames.shape[axis]
        inward = stride * ((along == 0).astype(int) - (along == frames.shape[axis] - 1)) * mirrored
        inner = (along > 0) & (along < frames.shape[axis] - 1)
        steps = (np.where(inner, step, inward) for step in (-stride, stride))
        before, after = ((frames.take(places + step) - levels).clip(0) for step in steps)
        yield np.sqrt(before * after)


def _stars(excess: Floats, detail: Floats) -> Bools:
    """What is well above the scene's detail, and no sharper than optics allow."""
    stars = excess > _STAR * detail
    places = np.flatnonzero(stars)
    flanks = np.min([*_flanks(excess, places, 0, mirrored=True)], 0)
    stars.flat[places] = flanks > _SHARP * excess.take(places)
    return stars


def _tracks(frames: Floats, excess: Floats, detail: Floats, least: Floats) -> Bools:
    """The sharp-edged clusters whose `excess` over the background reaches above `least`."""
    if not (seeds := excess > least).any():
        return seeds
    core = (excess > _CORE * ndimage.maximum_filter(excess, (1, 1, 5, 5))) & (excess > least / 3)
    inner = _grown(core, False)
    labels, count = ndimage.label(inner, _in_frame(True))
    labels = np.where(inner, labels, ndimage.maximum_filter(labels, (1, 1, 5, 5)))
    inside, rim, levels = (
        np.bincount(labels[part], frames[part], count + 1)
        / np.maximum(np.bincount(labels[part], None, count + 1), 1)
        for part in (core, inner & ~core, (labels > 0) & ~inner)
    )
    places, owners = np.flatnonzero(core), labels[core]
    sums = partial(np.bincount, owners, minlength=count + 1)
    flanks = np.min([sums(flank) for flank in _flanks(frames, places, levels[owners])], 0)
    found = flanks < _SHARP * sums(frames[core] - levels[owners])
    found &= rim - levels < _RIM * (inside - levels)
    found &= (sums() > 1) & (sums() <= _LARGEST_TRACK) & (sums(seeds[core]) > 0)
    if found.any():  # a camera's colours share their damage, but bands and frames do not
        for guide in prediction.guides_for(excess, series=len(frames) > MOST_COLOURS):
            found &= sums(guide[core]) < _SHARED * sums(excess[core])
    core &= found[labels]
    return core | (_grown(core, True) & (excess > detail))


def tracks_and_stars(frames: Floats, observed: Bools, step: float) -> tuple[Bools, Bools]:
    """Tracks include clumps of hot or dead pixels, and glitches up to three entries long."""
    frames = np.ascontiguousarray(frames)
    background = prediction.running_median(frames, _BACKGROUND)
    excess = (frames - background) * observed
    (detail,) = quantiles(np.abs(excess), observed, _DETAIL_SHARE)
    low, high = quantiles(background, observed, 0.02, 0.98)
    detail = np.maximum(detail, step)
    least = np.maximum(_ABOVE_DETAIL * detail, _ABOVE_RANGE * (high - low))
    # Without noise or detail to go by, there is no telling a track from a drawn line.
    least = np.where(detail > step, least, np.inf)
    tracks = _tracks(frames, excess, detail, least) | _tracks(-frames, -excess, detail, least)
    return tracks, _stars(excess, detail)


def dust(frames: Floats, observed: Bools, step: float) -> Bools:
    """What lies far outside the two nearest frames, for how little those differ round it."""
    if frames.shape[1] < 3 or frames.shape[2] == 1:
        return np.zeros_like(observed)
    before, after = other_frames(frames)
    low, high, sides = np.minimum(before, after), np.maximum(before, after), sides_of(frames)
    motion = blur(high - low, _MOTION_WIDTH, sides)
    motion /= blur(np.ones_like(motion[:1, :1]), _MOTION_WIDTH, sides)
    motion[:, [0, -1]] *= 2  # their two nearest frames are half as far apart, and on one side
    motion = np.maximum(motion, np.maximum(quantiles(motion, observed, 0.5)[0], step))
    beyond = np.maximum(frames - high, low - frames) * observed
    if not (seeds := beyond > _ABOVE_MOTION * motion).any():
        return seeds
    low, high = ndimage.minimum_filter(low, _MOVED), ndimage.maximum_filter(high, _MOVED)
    seeds &= np.maximum(frames - high, low - frames) > _ABOVE_MOTION * motion
    labels, count = ndimage.label(beyond > _DUST_EDGE * motion, _in_frame(True))
    sizes = np.bincount(labels.ravel())
    found = sizes < max(_LARGEST_DUST * frames[0, 0].size, _BACKGROUND**2)
    found &= np.bincount(labels[seeds], None, count + 1) > 0
    # Round something that moves, the frame differs from the others too.
    round_it = ndimage.maximum_filter(labels, _MOVED) * (labels == 0) * observed
    differences = np.bincount(
        round_it.ravel(), np.abs(frames - (before + after) / 2).ravel(), count + 1
    )
    differences /= np.maximum(np.bincount(round_it.ravel(), None, count + 1), 1)
    heights = np.bincount(labels.ravel(), beyond.ravel()) / np.maximum(sizes, 1)
    return (found & (heights > _ABOVE_SURROUNDINGS * differences))[labels]
