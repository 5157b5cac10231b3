"""Detail enhancement: priors on each filter's output split the data into a base and details."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.ndimage import gaussian_filter

from fastktd.methods.checks import LARGEST_WEIGHT
from fastktd.methods.lrd.filters import detail_bank, nested
from fastktd.methods.lrd.priors import Priors
from fastktd.methods.lrd.tiled import Tiled, first_guess, long_axes, per_axis
from fastktd.methods.protocols import Quality
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Doubles, Floats, Shape
from fastktd.runtime.progress import Report, part

# Tuples are indexed by the number of axes.
_SIDES = (256, 24, 12, 8, 6)
_COMPONENTS = (1, 24, 48, 60, 60)
_SWEEPS = {"fast": 2, "balanced": 3, "best": 5}
# The base gives up wavelengths under about 2π√γ entries.
_BASE_GAMMA = 4.0
# A detail gives up the shortest wavelengths, which hold more noise than signal ...
_DETAIL_GAMMA = 0.5
# ... and the long ones, which would make halos. More than this makes edges ring.
_DETAIL_ZETA = 0.1
# Blurs of this width hold what a tile would wrap, and little that looks like detail.
_TREND, _WIDEST_TREND = 2.0, 100
# A sum of taps this small is zero.
_CANCELLED = 1e-6
# The least and greatest value of each setting, and the most axes that it may have.
_RANGES = {
    "gamma": (0, LARGEST_WEIGHT, 2),
    "zeta": (0, LARGEST_WEIGHT, 2),
    "delta": (-LARGEST_WEIGHT, LARGEST_WEIGHT, 1),
    "trend": (0, _WIDEST_TREND, 1),
}


@dataclass(frozen=True, kw_only=True)
class Enhancement(Tiled):
    """Settings for `enhance`, which adds gain · Σ_m δ_m U_m to the data S.

    The filters' outputs U_m = D_m ∗ ⟦X_m⁽¹⁾ … X_m⁽ᴺ⁾⟧ minimise
    ½‖Σ_m U_m − S‖² + Σ_m γ_m/2 ‖U_m‖²_TV + Σ_m ζ_m/2 ‖U_m‖²_TI + α/2 Σ‖X‖².
    By default a filter whose taps sum to zero carries detail, and any other carries the base.

    Parameters
    ----------
    filters : sequence of arrays, optional
        As for `LRD`. By default a low-pass filter, then a difference along each axis.
    gamma, zeta : float or sequence, optional
        γ_m keeps high frequencies out of U_m, and ζ_m low ones. One number, one for each filter,
        or an array of shape (filters, axes) that weighs each axis's derivative or integral.
    delta : float or sequence of float, optional
        δ_m, how much of each U_m is added: by default 1 for details and 0 for the base.
    trend : float or sequence of float, optional
        The standard deviation, in entries, of a Gaussian blur of the data that is taken out before
        the fit. It bounds the scale of the detail. With 0, tiles leave ghosts of strong edges.
        One number, or one for each axis. By default, with three or more axes, the blur leaves out
        the first: a video's changes of exposure are then no detail, and flicker does not grow.
    rank, alpha, sweeps, tile, tile_overlap
        As for `LRD`.

    Examples
    --------
    Sharpen along the second axis alone:

    >>> import numpy as np, fastktd
    >>> stripes = np.sin(np.arange(64.0)) * np.ones((48, 1))
    >>> sharp = fastktd.enhance(stripes, method=fastktd.Enhancement(delta=[0, 0, 1]))
    >>> bool(sharp.std() > 1.2 * stripes.std())
    True
    """

    gamma: Any = None
    zeta: Any = None
    delta: Any = None
    trend: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _RANGES:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _checked(name, value))

    def for_enhancing(self, problem: Problem, quality: Quality) -> Self:
        """These settings with every open choice made."""
        shape = problem.values.shape
        long = long_axes(shape, problem.unordered)
        chosen = self._with_tiles(_SIDES, long, quality)
        bank = chosen._bank(shape)
        # Only along these axes does a filter's output have an integral.
        cancels = np.array([[_cancels(taps, axis) for axis in range(taps.ndim)] for taps in bank])
        details = np.array([_cancels(taps, None) for taps in bank])
        cancels[details & ~cancels.any(axis=1)] = True
        chosen = chosen._defaulted(
            rank=chosen._rank_for(_COMPONENTS[max(sum(long), 1) - 1], shape),
            sweeps=_SWEEPS[quality],
            gamma=np.where(details, _DETAIL_GAMMA, _BASE_GAMMA),
            zeta=_DETAIL_ZETA * cancels,
            delta=details.astype(float),
            trend=[_TREND * (axis > 0 or sum(long) < 3) for axis in range(len(long))],
        )
        chosen._weights(shape)  # wrong lengths are an error even at gain 0
        per_axis("trend", chosen.trend, len(long))
        return chosen

    def detail(self, problem: Problem, report: Report) -> Floats:
        """Σ_m δ_m U_m."""
        gamma, zeta, delta = self._weights(problem.values.shape)
        priors = Priors(self.alpha, own_gamma=gamma, own_zeta=zeta, relative=True)
        fit = self._start(problem.values.shape, priors)
        values = first_guess(problem)
        trend = per_axis("trend", self.trend, values.ndim - 1)
        widths = np.where(np.greater(fit.tiling.tile, 1), trend, 0.0)
        if widths.any():
            values = values - gaussian_filter(values, [0, *widths], truncate=3)
        fit.sweep(fit.tiling.padded(values), self.sweeps or 1, part(report, 0, 0.9))
        return fit.blended(delta[:, 0])

    def overlap(self, shape: Shape) -> Shape | None:
        """The margin that a block needs along each axis of `shape` (channels first)."""
        margins = super().overlap(shape)
        reach = math.ceil(np.max(self.trend or 0))
        return margins and tuple(size and size + reach for size in margins)

    def _built_in(self, tile: Shape) -> list[Doubles]:
        return detail_bank(tile)

    def _weights(self, shape: Shape) -> list[Doubles]:
        """γ, ζ and δ, each as (filters, axes)."""
        full, tables = (len(self._bank(shape)), len(shape) - 1), []
        for name in ("gamma", "zeta", "delta"):
            value = np.array(getattr(self, name))
            if value.shape != full[: value.ndim]:
                raise ValueError(
                    f"{name} must have shape {full[: value.ndim]}, for {full[0]} filters"
                    f" of {full[1]} axes; got {value.shape}"
                )
            tables.append(np.broadcast_to(value.T, full[::-1]).T)
        return tables


def _cancels(taps: Doubles, axis: int | None) -> bool:
    return bool(np.abs(taps.sum(axis)).max() < _CANCELLED)


def _checked(name: str, value: Any) -> Any:
    least, most, most_axes = _RANGES[name]
    problem = (
        f"{name} must be a number from {least:g} to {most:g}, or a list of them; got {value!r}"
    )
    try:
        array = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(problem) from None
    if array.ndim > most_axes or not ((least <= array) & (array <= most)).all():
        raise ValueError(problem)
    return nested(array) if array.ndim else float(array)
