"""The step to which JPEG rounded a picture's cosine coefficients, read from its pixels."""

import numpy as np

from fastktd.noise.floor import TINY, ramp, ratio
from fastktd.noise.tiles import Tiles, cosines
from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Doubles, Floats

_SIDE = 8
_LUMA = {1: (1,), 3: (0.299, 0.587, 0.114), 4: (0.299, 0.587, 0.114, 0)}
_BLOCKS = 384
# Steps to try, as shares of the picture's range. Larger ones would match blocky drawings.
_STEPS = np.geomspace(0.006, 0.45, 100, dtype=np.float32)
_MULTIPLES = 3  # of a step; further out, the steps tried are too far apart to stay in phase
# The mean of cos(2π · coefficient / step), less its error, without and with rounding.
_IN_PHASE = (0.3, 0.5)
# The best level is this share of the lowest frequencies' step, and less as steps grow beside the
# picture's range: what is rounded to zero errs by its own size.
_LEVEL, _COARSE = 0.9, 5.0
# JPEG's noise in grey levels: as cameras and editors save, and far above what a camera adds.
_FINE = (6, 12)


def _offset(windows: Floats) -> int:
    """Where blocks begin along the last axis: high frequencies are most often zero there."""
    runs = np.lib.stride_tricks.sliding_window_view(windows[:, ::4], _SIDE, 2)[:, :, :_SIDE]
    energy = np.square(runs.reshape(-1, _SIDE) @ cosines((_SIDE,))[:, _SIDE // 2 :])
    logs = np.log(energy + (np.quantile(energy[::7], 0.25) + TINY))
    return int(logs.reshape(-1, _SIDE, _SIDE // 2).sum((0, 2)).argmin())


def _lattice(coefficients: Floats, steps: Floats) -> Doubles:
    """The step that `coefficients` are most surely multiples of, and how well they keep to it."""
    multiples = np.abs(coefficients) / steps[:, None]
    near = (multiples > 0.5) & (multiples < _MULTIPLES + 0.5)
    sums, counts = (np.cos(np.float32(2 * np.pi) * multiples) * near).sum(1), near.sum(1)
    best = ratio(sums, np.sqrt(counts)).argmax()
    return np.array([steps[best], ratio(sums[best] - 2 * np.sqrt(counts[best]), counts[best])])


def noise(problem: Problem) -> float:
    """The level of white noise whose removal best undoes the rounding; 0 with no sign of JPEG."""
    channels, *shape = problem.values.shape
    if len(shape) != 2 or min(shape) < 4 * _SIDE or channels not in _LUMA or problem.unordered:
        return 0
    rows, columns = (n // _SIDE - 1 for n in shape)
    places = np.divmod(probes(rows * columns, _BLOCKS), columns)
    views = np.lib.stride_tricks.sliding_window_view(problem.values, (2 * _SIDE,) * 2, (1, 2))
    windows = views[:, _SIDE * places[0], _SIDE * places[1]]
    windows = np.tensordot(np.array(_LUMA[channels], np.float32), windows, 1)
    top, left = _offset(windows.mT), _offset(windows)
    blocks = windows[:, top : top + _SIDE, left : left + _SIDE].reshape(len(windows), -1)
    lowest = blocks @ cosines((_SIDE, _SIDE))[:, [1, _SIDE, _SIDE + 1]]
    span = np.ptp(blocks) + TINY
    step, in_phase = np.median([_lattice(each, _STEPS * span) for each in lowest.T], axis=0)
    return float(_LEVEL * step / (1 + _COARSE * step / span) * ramp(in_phase, _IN_PHASE))


def fineness(level: float, tiles: Tiles) -> float:
    """1 if JPEG's noise of this `level` is slight enough for a camera's to matter beside it."""
    greys = np.diff(np.unique(tiles.entries[0, :_BLOCKS])) if level else ()
    return float(1 - ramp(ratio(level, float(np.median(greys))), _FINE)) if len(greys) else 0
