"""What is known of the noise, in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastktd.problem.axes import Layout
from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Array, Doubles, Floats

Numbers = tuple[float, ...]

_VERSION = 2  # of a pickled Noise; the first has no number, map or series axis
_MAP_RUN = 1 << 16  # places whose cosines are in memory at once
_SPARSE_PROBES = 1 << 11
# Counts that average under about 1 are zero this often, and a denoiser loses some of their mean.
_LONE_SHARE = 1 / 3


def frozen(array: Array) -> tuple[Any, ...]:
    """`array` as nested tuples, which compare and hash by value."""
    return tuple(array.tolist() if array.ndim == 1 else map(frozen, array))


def waves_at(places: Array, length: int, count: int) -> Doubles:
    """The first `count` cosines along an axis of `length`, a row for each of `places`."""
    return np.cos(np.pi / length * np.outer(places + 0.5, np.arange(count)))


class Curve(NamedTuple):
    """Two increasing broken lines for one channel, continued straight beyond their ends."""

    values: Numbers
    stabilised: Numbers  # what `values` become, so that the noise is the same at any brightness
    denoised: Numbers
    restored: Numbers  # the true value at which the stabilised entries average `denoised`

    @property
    def bends(self) -> bool:
        """Whether it changes values on the way in, and not only on the way back."""
        return self.values != self.stabilised

    def rescaled(self, scale: float, offset: float) -> "Curve":
        """The same curve for data in the units `scale · x + offset`."""
        return Curve(*(frozen(np.multiply(line, scale) + offset) for line in self))


STRAIGHT = Curve(*[(0.0, 1.0)] * 4)


@dataclass(frozen=True, repr=False)
class Noise:
    """The noise in an array, as `estimate_noise` finds it and `denoise` takes it.

    Attributes
    ----------
    sigma : tuple of float
        The standard deviation of one entry's noise, for each channel, in the data's units. Where
        it varies, this is its root mean square; `curve` and `map` give the factors on it. Complex
        data lists the real parts of its channels, then the imaginary ones.
    curves : tuple
        For each channel, the change of values that evens out the noise, and the way back. Empty
        unless the noise depends on brightness or is clipped.
    mixing : tuple
        The matrix that turns channels, each divided by its `sigma`, into components with
        independent noise of variance 1. Empty if the channels' noise is independent already.
    spectra : tuple
        For each component, the noise's relative variance at the frequencies of a small DCT.
        Empty unless the noise is correlated between neighbours.
    roughness : tuple of float
        For each channel, the mean absolute second difference of a series whose noise is `sigma`;
        other series have noise in proportion. Empty unless series differ widely in scale.
    sparse : bool
        Whether the data is counts so small that most are zero.
    waves : tuple
        The cosine series of the logarithm of `map`. Empty unless the noise varies with position.
    extent : tuple of int
        The shape that the map covers: the data's, without its channel axis.
    series_axis : int or None
        An axis of bands, time points or diffusion directions that was found, and whose slices
        count as channels.
    """

    sigma: Numbers
    curves: tuple[Curve, ...] = ()
    mixing: tuple[Numbers, ...] = ()
    spectra: tuple[Any, ...] = ()
    roughness: Numbers = ()
    sparse: bool = False
    waves: tuple[Any, ...] = ()
    extent: tuple[int, ...] = ()
    series_axis: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "sigma", _checked_levels(self.sigma))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"version": _VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("version", 1) > _VERSION:
            raise ValueError("this Noise was pickled by a newer fastktd; upgrade to read it")
        self.__dict__.update(vars(Noise(**state)))

    def __repr__(self) -> str:
        levels = [f"{level:.3g}" for level in self.sigma]
        if len(levels) > 4:
            levels = [f"{len(levels)} from {min(self.sigma):.3g} to {max(self.sigma):.3g}"]
        return f"Noise(sigma=({', '.join(levels)}){''.join(f', {each}' for each in self.traits)})"

    @property
    def traits(self) -> list[str]:
        """In words, how the noise differs from white noise of one level."""
        bends = any(curve.bends for curve in self.curves)
        traits = {
            "depends on brightness": bends,
            "clipped": self.curves and not bends,
            "varies with position": self.waves,
            "correlated between channels": self.mixing,
            "correlated between neighbours": self.spectra,
            "on each series' scale": self.roughness,
            f"axis {self.series_axis} is a series": self.series_axis is not None,
        }
        return [trait for trait, holds in traits.items() if holds]

    def curve(self, brightness: ArrayLike, channel: int = 0) -> Doubles:
        """The factor on a channel's `sigma` where its true value is `brightness`."""
        values, stabilised = map(np.array, (self.curves[channel] if self.curves else STRAIGHT)[:2])
        slopes = np.diff(values) / np.diff(stabilised)
        return np.interp(np.asarray(brightness, float), (values[1:] + values[:-1]) / 2, slopes)

    def map(self, region: Sequence[slice] | None = None) -> Floats:
        """The factor on `sigma` at each position of `extent`, or of a `region` of it.

        It is a plain 1 if the noise does not vary with position.
        """
        logs = np.array(self.waves or 0, np.float32)
        for axis, length in enumerate(self.extent):
            places = np.arange(length)[region[axis] if region else ...]
            runs = np.array_split(places, 1 + places.size // _MAP_RUN)
            cosines = (waves_at(run, length, len(logs)).astype(np.float32) for run in runs)
            logs = np.concatenate([np.tensordot(logs, each, (0, 1)) for each in cosines], axis=-1)
        return np.exp(logs, out=logs)

    def over(self, layout: Layout) -> "Noise":
        """For data of another shape, the map is kept along those last axes that are as long."""
        extent = layout.in_order(layout.shape, 1)[1:]
        if extent == self.extent or not self.waves:
            return self
        waves = np.array(self.waves, ndmin=len(extent))
        pairs = zip_longest(self.extent[::-1], extent[::-1])
        waves = waves[*reversed([slice(None if own == other else 1) for own, other in pairs])]
        waves = waves.reshape(waves.shape[-len(extent) :])
        return replace(self, waves=frozen(waves), extent=extent)

    def times(self, factor: float) -> "Noise":
        return replace(self, sigma=frozen(np.multiply(self.sigma, factor)))


def _checked_levels(sigma: Any) -> Numbers:
    try:
        levels = np.asarray(sigma)
    except ValueError:
        levels = np.asarray(None)
    if levels.dtype.kind not in "iuf":
        raise TypeError(
            f'sigma must be "auto", a real number, one per channel, a map or a Noise; got {sigma!r}'
        )
    if levels.squeeze().ndim > 1:
        raise ValueError(f"sigma must be one number or one per channel; got shape {levels.shape}")
    listed = tuple(map(float, levels.flat))
    if not listed or not all(0 <= level < np.inf for level in listed):
        raise ValueError(f"sigma must be finite and not negative; got {sigma!r}")
    return listed


def _are_sparse_counts(problem: Problem) -> bool:
    """Whether entries above the lowest value are mostly lone: next to one that has it."""
    values = problem.values.reshape(len(problem.values), -1)
    seen = problem.observed.reshape(values.shape)
    places = probes(values.shape[1] - 1, _SPARSE_PROBES // len(values) + 1)
    here, beside = values[:, places], values[:, places + 1]
    pairs = seen[:, places] & seen[:, places + 1]
    lowest = here.min(1, where=pairs, initial=np.inf, keepdims=True)
    raised = pairs & (here > lowest)
    return bool(np.count_nonzero(raised & (beside == lowest)) > _LONE_SHARE * raised.sum())


def given(sigma: ArrayLike | Noise, problem: Problem) -> Noise:
    """The user's `sigma=`, checked against `problem`. Plain numbers mean white noise."""
    noise = sigma if isinstance(sigma, Noise) else Noise(_checked_levels(sigma))
    count, planes = len(noise.sigma), len(problem.values)
    channels = planes // 2 if np.iscomplexobj(problem.data) else planes
    if count in (1, channels) and noise == Noise(noise.sigma, series_axis=noise.series_axis):
        sparse = not isinstance(sigma, Noise) and _are_sparse_counts(problem)
        return replace(noise, sigma=noise.sigma * (planes // count), sparse=sparse)
    if count != planes:
        raise ValueError(
            f"sigma has levels for {count} channel(s), but data of shape {problem.data.shape} has "
            f"{channels}; channel_axis= says which axis holds them, and a map must broadcast"
        )
    if noise.spectra and np.ndim(noise.spectra) != problem.values.ndim:
        raise ValueError(
            f"sigma describes noise correlated over {np.ndim(noise.spectra) - 1} axes, but the "
            f"data has {problem.values.ndim - 1} besides its channels"
        )
    return noise
