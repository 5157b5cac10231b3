"""Blots: clusters of wrong entries, which vouch for each other and so pass for no spike.

A track is far stronger than the scene and has sharper edges than optics allow. Dust shows in one
frame, where the frames before and after agree.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from fastktd.defects import prediction
from fastktd.defects.frames import other_frames, quantiles, sides_of
from fastktd.numerics.interpolation import blur
from fastktd.runtime.arrays import Bools, Floats

_BACKGROUND = 7  # the side of a median that sees past a track three entries wide
_DETAIL_SHARE = 0.95  # the quantile that stands for the scene's own detail, or its motion
_ABOVE_DETAIL, _STAR = 4, 2  # the heights of a track and of a star, in that detail
_CORE = 0.3  # a track's core is above this share of its peak nearby
# The geometric mean of an entry's two neighbours, over the entry. All across a Gaussian star it is
# 2^(-4 / FWHM²), so this spares stars down to 1.75 entries wide. A bar 3 entries wide has a third.
_SHARP = 0.4
_LARGEST_TRACK = 150  # entries; more is a line of the scene
_MOTION_WIDTH, _ABOVE_MOTION = 4.0, 5
_LARGEST_DUST = 0.02  # as a share of a frame; more is a flash


def _in_frame(diagonals: bool) -> Bools:
    """The structure that joins an entry to its neighbours in the same frame."""
    structure = np.zeros((3, 3, 3, 3), bool)
    structure[1, 1] = ndimage.generate_binary_structure(2, 1 + diagonals)
    return structure


def _grown(marks: Bools, diagonals: bool) -> Bools:
    return ndimage.binary_dilation(marks, _in_frame(diagonals)[1:2, 1:2])


def _flanks(heights: Callable[[int], Floats], frames: Floats) -> list[Floats]:
    """Along each side, the geometric mean of the `heights` at the two neighbouring offsets."""
    offsets = (1, frames.shape[3])[: len(sides_of(frames))]
    return [np.sqrt(heights(offset) * heights(-offset)) for offset in offsets]


def _blurred(excess: Floats, detail: Floats) -> Bools:
    """The entries of stars: well above the scene's detail, and no sharper than optics allow."""
    blurred = excess > _STAR * detail
    places = np.flatnonzero(blurred)
    flanks = _flanks(lambda offset: excess.take(places + offset, mode="clip").clip(0), excess)
    blurred.flat[places] = np.min(flanks, 0) > _SHARP * excess.take(places)
    return blurred


def _tracks(frames: Floats, excess: Floats, detail: Floats, least: Floats) -> Bools:
    """The sharp-edged clusters whose `excess` over the background reaches above `least`."""
    if not (seeds := excess > least).any():
        return seeds
    core = (excess > _CORE * ndimage.maximum_filter(excess, (1, 1, 5, 5))) & (excess > least / 2)
    inner = _grown(core, False)
    labels, count = ndimage.label(inner, _in_frame(True))
    labels = np.where(inner, labels, ndimage.maximum_filter(labels, (1, 1, 5, 5)))
    sizes = np.bincount(labels[core], None, count + 1)
    outside = (labels > 0) & ~inner
    levels = np.bincount(labels[outside], frames[outside], count + 1)
    levels /= np.maximum(np.bincount(labels[outside], None, count + 1), 1)
    places, owners = np.flatnonzero(core), labels[core]

    def heights(offset: int) -> Floats:
        return np.maximum(frames.take(places + offset, mode="clip") - levels[owners], 0)

    flanks = [np.bincount(owners, flank, count + 1) for flank in _flanks(heights, frames)]
    sharp = np.min(flanks, 0) < _SHARP * np.bincount(owners, heights(0), count + 1)
    sharp &= (sizes > 1) & (sizes <= _LARGEST_TRACK)
    core &= (sharp & (np.bincount(labels[seeds & core], None, count + 1) > 0))[labels]
    return core | (_grown(core, True) & (excess > detail))


def tracks_and_stars(frames: Floats, observed: Bools, step: float) -> tuple[Bools, Bools]:
    """Tracks include clumps of hot or dead pixels, and glitches up to three entries long."""
    frames = np.ascontiguousarray(frames)
    background = prediction.running_median(frames, _BACKGROUND)
    excess = (frames - background) * observed
    (detail,) = quantiles(np.abs(excess), observed, _DETAIL_SHARE)
    low, high = quantiles(background, observed, 0.02, 0.98)
    detail = np.maximum(detail, step)
    # Without noise or detail to go by, there is no telling a track from a drawn line.
    least = np.where(detail > step, np.maximum(_ABOVE_DETAIL * detail, high - low), np.inf)
    tracks = _tracks(frames, excess, detail, least) | _tracks(-frames, -excess, detail, least)
    return tracks, _blurred(excess, detail)


def dust(frames: Floats, observed: Bools, step: float) -> Bools:
    """What lies far outside the two nearest frames, for how little those differ round it."""
    if frames.shape[1] < 3 or frames.shape[2] == 1:
        return np.zeros_like(observed)
    before, after = other_frames(frames)
    beyond = np.abs(frames - np.clip(frames, np.minimum(before, after), np.maximum(before, after)))
    beyond *= observed
    change, sides = np.abs(before - after), sides_of(frames)
    motion = blur(change, _MOTION_WIDTH, sides) / blur(
        np.ones_like(change[:1, :1]), _MOTION_WIDTH, sides
    )
    least = _ABOVE_MOTION * np.maximum(
        motion, np.maximum(quantiles(motion, observed, 0.5)[0], step)
    )
    if not (seeds := beyond > 2 * least).any():
        return seeds
    labels, count = ndimage.label(beyond > least / 2, _in_frame(True))
    small = np.bincount(labels.ravel()) < max(_LARGEST_DUST * frames[0, 0].size, _BACKGROUND**2)
    return (small & (np.bincount(labels[seeds], None, count + 1) > 0))[labels]
