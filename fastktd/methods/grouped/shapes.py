"""Patch and window shapes, from how far the data stays alike along each axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from fastktd.kernels.matching import MAX_CANDIDATES
from fastktd.methods.grouped.presets import Pass
from fastktd.methods.grouped.sweep import Sweep
from fastktd.runtime.arrays import Shape
from fastktd.runtime.simd import LANES

# A box may be up to √2 times the size asked for.
_MOST_CANDIDATES = MAX_CANDIDATES * 0.7
# An axis this short is a few frames or slices, and does not make the data any more a volume.
_THIN = 4
# Bands cannot be searched along, so a patch takes in many: what they share is most of the gain.
_BAND_PROPORTION, _MOST_BANDS = 16, 32
# An axis is fully time-like if its correlation length is this many times the others', or as short.
_TIME_LIKE = 3.8


def dimensions(shape: Shape) -> int:
    """1 for a signal, 2 for a picture, 3 for anything more."""
    return min(max(sum(length > _THIN for length in shape), 1), 3)


def _box(volume: float, proportions: Sequence[float], limits: Sequence[int]) -> Shape:
    """The box of about `volume` that is nearest to `proportions`, with sides within `limits`."""
    if len(limits) == 1:  # growing a long side by ones would be slow
        return (max(min(round(volume), limits[0]), 1),)
    sides = [1] * len(limits)
    while growing := [axis for axis in range(len(sides)) if sides[axis] < limits[axis]]:
        axis = min(growing, key=lambda a: ((sides[a] + 0.5) / proportions[a], a))
        if math.prod(sides) * math.sqrt(1 + 1 / sides[axis]) > volume:
            break
        sides[axis] += 1
    return tuple(sides)


def _window(candidates: float, proportions: Sequence[float], positions: Sequence[int]) -> Shape:
    """A box of about `candidates` positions whose rows fill whole vectors."""
    even = _box(min(candidates, _MOST_CANDIDATES), proportions, positions)
    row = min(max(round(even[-1] / LANES), 1) * LANES, positions[-1])
    rows = min(candidates / row, _MOST_CANDIDATES / (-(-row // LANES) * LANES))
    return (*_box(rows, proportions[:-1], positions[:-1]), row)


@dataclass(frozen=True)
class Domain:
    """The shape that a pass runs over, and what the variogram says of each of its axes."""

    shape: Shape
    anisotropy: tuple[float, ...]  # each axis's correlation length, relative to their mean
    banded: bool = False  # the first axis holds bands, and a patch is never matched to other bands
    nugget: float = 0

    def time_likeness(self) -> list[float]:
        """For each axis 0, but up to 1 for the axis of a volume that is most unlike the others."""
        axes = [axis for axis in range(self.banded, len(self.shape)) if self.shape[axis] > _THIN]
        logs, likeness = [math.log(self.anisotropy[axis]) for axis in axes], [0.0] * len(self.shape)
        if len(axes) > 2:
            apart = [abs(len(logs) * log - sum(logs)) / (len(logs) - 1) for log in logs]
            likeness[axes[apart.index(max(apart))]] = min(max(apart) / math.log(_TIME_LIKE), 1)
        return likeness


@lru_cache(maxsize=256)
def sweep_over(domain: Domain, step: Pass, number: int) -> Sweep:
    """The shapes that come nearest, on `domain`, to the sizes that a pass asks for."""
    shape, bands, entries = domain.shape, int(domain.banded), step.entries
    leans = [step.lean * likeness for likeness in domain.time_likeness()]
    # In thirds of an octave, so that axes which are nearly alike get equal sides.
    pairs = zip(domain.anisotropy, leans, strict=True)
    octaves = (step.following * math.log2(anisotropy) + lean for anisotropy, lean in pairs)
    proportions = [2 ** (round(3 * octave) / 3) for octave in octaves]
    if domain.banded:
        proportions[0] = _BAND_PROPORTION
        entries *= min(shape[0], _MOST_BANDS) ** (1 / 3)
    # Of equal axes the last grows first, as patches are moved in runs along it.
    favouring = [*proportions[:-1], proportions[-1] * 1.001]
    patch = _box(entries, favouring, [*shape[:bands], *((n + 1) // 2 for n in shape[bands:])])
    positions = [n - side + 1 for n, side in zip(shape[bands:], patch[bands:], strict=True)]
    reaches = [2 ** (-lean / 2) for lean in leans[bands:]]  # a flat patch looks further in time
    window = (1,) * bands + _window(step.candidates, reaches, positions)
    # Along an axis that is not searched, only the references themselves cover the data.
    longest = [2 * side if w > side else side for side, w in zip(patch, window, strict=True)]
    stride = _box(math.prod(patch) / step.cover, patch, longest)
    sampling = _box(math.prod(patch) / step.samples, proportions, [max(p // 2, 1) for p in patch])
    return Sweep(patch, stride, window, sampling, number)
