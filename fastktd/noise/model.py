"""What is known of the noise, in the user's units and free of any position in the array."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastktd.problem.problem import Problem
from fastktd.problem.sampling import probes
from fastktd.runtime.arrays import Array

Numbers = tuple[float, ...]

_SPARSE_PROBES = 1 << 11
# Counts that average under about 1 are zero this often, and a denoiser loses some of their mean.
_LONE_SHARE = 1 / 3


def frozen(array: Array) -> tuple[Any, ...]:
    """`array` as nested tuples, which compare and hash by value."""
    return tuple(array.tolist() if array.ndim == 1 else map(frozen, array))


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

    def amplified(self, factor: float) -> "Curve":
        """The same curve with stabilised values `factor` times as large."""
        stabilised, denoised = (frozen(np.multiply(line, factor)) for line in self[1:3])
        return self._replace(stabilised=stabilised, denoised=denoised)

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
        it depends on brightness, this is its root mean square. Complex data lists the real parts
        of its channels, then the imaginary ones.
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
    """

    sigma: Numbers
    curves: tuple[Curve, ...] = ()
    mixing: tuple[Numbers, ...] = ()
    spectra: tuple[Any, ...] = ()
    roughness: Numbers = ()
    sparse: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "sigma", _checked_levels(self.sigma))

    def __repr__(self) -> str:
        levels = [f"{level:.3g}" for level in self.sigma]
        if len(levels) > 4:
            levels = [f"{len(levels)} from {min(self.sigma):.3g} to {max(self.sigma):.3g}"]
        bends = any(curve.bends for curve in self.curves)
        traits = {
            ", depends on brightness": bends,
            ", clipped": self.curves and not bends,
            ", correlated between channels": self.mixing,
            ", correlated between neighbours": self.spectra,
            ", on each series' scale": self.roughness,
        }
        return f"Noise(sigma=({', '.join(levels)}){''.join(t for t in traits if traits[t])})"


def _checked_levels(sigma: Any) -> Numbers:
    try:
        levels = np.asarray(sigma)
    except ValueError:
        levels = np.asarray(None)
    if levels.dtype.kind not in "iuf":
        raise TypeError(f"sigma must be a real number, one per channel, or a Noise; got {sigma!r}")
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
    if count in (1, channels) and noise == Noise(noise.sigma):
        sparse = not isinstance(sigma, Noise) and _are_sparse_counts(problem)
        return Noise(noise.sigma * (planes // count), sparse=sparse)
    if count != planes:
        raise ValueError(
            f"sigma has levels for {count} channel(s), but data of shape {problem.data.shape} has "
            f"{channels}; channel_axis= says which axis holds them"
        )
    if noise.spectra and np.ndim(noise.spectra) != problem.values.ndim:
        raise ValueError(
            f"sigma describes noise correlated over {np.ndim(noise.spectra) - 1} axes, but the "
            f"data has {problem.values.ndim - 1} besides its channels"
        )
    return noise
