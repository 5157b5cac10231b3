"""Put back what was significant: a peak in what a denoiser removed is a spot, not noise.

The removed part is correlated with Gaussian spots, wide ones first, as source finders do.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastktd.kernels.convolution import gaussian_taps
from fastktd.noise.bands import MOST_COLOURS
from fastktd.noise.floor import ramp
from fastktd.numerics.interpolation import blur
from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.runtime import sharing
from fastktd.runtime.arrays import Box, Floats, Indices

_WIDTHS = (2.5, 1.2)
# In standard deviations: for a spot, for one in a volume or in one of its frames, and for a single
# entry. The more chances noise has, the higher. They cost about 0.02 dB.
_SPOT, _IN_VOLUME, _ENTRY = 3.5, 4.5, 5.2
# A spot goes back in part from this share of its threshold, and in full from this. A sharp edge
# would make the result jump with a small change in the data.
_PARTLY = (0.87, 1.1)
_PROBES = 1 << 11
_MEDIAN_TO_SIGMA = 1.4826


def _beyond(score: Floats, unit: float, threshold: float) -> tuple[Indices, float]:
    """Where |score| is `threshold` standard deviations, or at least `unit`s, high; and how high."""
    flat = score.ravel()
    spread = _MEDIAN_TO_SIGMA * float(np.median(np.abs(flat[probes(flat.size, _PROBES)])))
    least = np.float32(threshold * max(unit, spread))

    def beyond(box: Box) -> Indices:
        return np.flatnonzero(np.abs(flat[box]) > least) + box[0].start

    return np.concatenate(sharing.each(beyond, sharing.pieces(flat.shape))), float(least)


def _spots(removed: Floats, width: float, axes: Sequence[int], threshold: float) -> Floats | None:
    """The least-squares fit of a spot at each significant peak."""
    unit = float(np.linalg.norm(gaussian_taps(width))) ** len(axes)
    score = blur(removed, width, axes)
    flat, (places, least) = score.ravel(), _beyond(score, unit, _PARTLY[0] * threshold)
    strides = np.array([math.prod(score.shape[axis + 1 :]) for axis in axes])
    for offset in (np.indices((3,) * len(axes)).reshape(len(axes), -1).T - 1) @ strides:
        here, beside = np.abs(flat[places]), np.abs(flat.take(places + offset, mode="wrap"))
        places = places[here > beside if offset < 0 else here >= beside]
    if not places.size:
        return None
    fluxes = flat[places] / unit**2 * ramp(np.abs(flat[places]) / least * _PARTLY[0], _PARTLY)
    flat[:] = 0
    flat[places] = fluxes
    return blur(score, width, axes)


def put_back(noisy: Floats, clean: Floats, problem: Problem, skewed: bool) -> None:
    """Add to `clean` what is too strong in `noisy` − `clean` to be unit white noise.

    `skewed` noise, such as the logarithm of speckle, has single entries far below the rest.
    """
    if len(noisy) > MOST_COLOURS:  # bands vouch for each other, which is surer
        return
    axes = [axis - 1 for axis in problem.ordered if noisy.shape[axis] > 4 * _WIDTHS[0]]
    filters = [(width, axes[1:], _IN_VOLUME) for width in _WIDTHS if len(axes) > 2]
    filters += [(width, axes, _SPOT if len(axes) < 3 else _IN_VOLUME) for width in _WIDTHS if axes]
    for before, after, seen in zip(noisy, clean, problem.observed, strict=True):
        removed = sharing.elementwise(np.subtract, before, after, out=np.empty_like(before))
        sharing.update(removed, np.multiply, seen)
        for width, along, threshold in filters:
            if (spots := _spots(removed, width, along, threshold)) is not None:
                removed -= spots
                after += spots
        places, _ = _beyond(removed, 1, _ENTRY)
        places = places[removed.flat[places] > 0] if skewed else places
        after.flat[places] = before.flat[places]
