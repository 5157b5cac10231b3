"""The task of `denoise`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastktd.methods.protocols import Denoiser
from fastktd.methods.registry import is_a_model, settings_for
from fastktd.problem.axes import Layout
from fastktd.problem.description import Description
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Array, Box, Floats, Shape
from fastktd.runtime.progress import Report, silent
from fastktd.tasks.repairs import Repairs
from fastktd.tasks.selection import suited_to
from fastktd.tasks.task import Task

if TYPE_CHECKING:
    from fastktd.noise import Noise

# Under noise of fewer integer steps than this, plain rounding would shift a flat region by a
# quarter of the noise that was removed, or more.
_COARSE_STEPS = 2.0
_PILOT_STRENGTH = 1.5  # enough to flatten the spikes that were missed, so that they stand out


@dataclass
class Denoising(Task):
    sigma: Any = None
    strength: float = 1.0
    rician: bool = False
    found_noise: "Noise | None" = None  # as measured or given, before `strength`
    _denoiser: Denoiser | None = None
    _whole: Layout | None = None  # of the array that the problems are parts of
    _box: Box | None = None  # the part at hand
    _series_axis: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.strength, bool) or not isinstance(self.strength, Real):
            raise TypeError(f"strength must be a number; got {self.strength!r}")
        if not 0 <= float(self.strength) < math.inf:
            raise ValueError(f"strength must be finite and not negative; got {self.strength!r}")
        if self.rician not in (False, True):
            raise TypeError(f"rician must be True or False; got {self.rician!r}")
        if isinstance(self.sigma, str) and self.sigma == "auto":
            self.sigma = None

    def described(
        self, description: Description, shape: Shape, sample: Callable[[], Problem]
    ) -> Description:
        """An axis of series becomes the channel axis, unless the user has said what that is."""
        from fastktd.noise import Noise, bands

        asked, unordered = description["channel_axis"], description["unordered_axes"]
        self._whole = Layout.of(shape, asked, unordered)
        plain = self._whole.channel_axis is None and not self._whole.unordered_axes
        if asked == "auto" and plain and len(shape) > 2:
            if self.sigma is None:
                self._series_axis = bands.series_axis(sample(), shape)
            elif isinstance(self.sigma, Noise):
                self._series_axis = self.sigma.series_axis
        if self._series_axis is None:
            return description
        self._whole = Layout.of(shape, self._series_axis, unordered)
        return description | {"channel_axis": self._series_axis}

    def within(self, box: Box) -> Self:
        return replace(self, _box=box)

    def noise(self, problem: Problem) -> "Noise":
        """The noise to remove: that of the whole array, times `strength`."""
        from fastktd.noise import estimate, given, maps

        if self.found_noise is None:
            whole = self._whole or problem.layout
            if self.rician and np.iscomplexobj(problem.data):
                raise ValueError("rician=True is for magnitudes, but the data is complex")
            if self.sigma is None:
                noise = estimate(problem, self.rician)
                # A sample is spread evenly over the array, so its map stretches over that.
                extent = whole.in_order(whole.shape, 1)[1:] if noise.waves else ()
                self.found_noise = replace(noise, extent=extent, series_axis=self._series_axis)
            elif maps.is_map(self.sigma, whole):
                self.found_noise = given(maps.typical(self.sigma, whole), problem)
            else:
                self.found_noise = given(self.sigma, problem).over(whole)
        return self.found_noise.times(self.strength)

    def _gains(self, problem: Problem) -> tuple[Floats | None, bool]:
        """The factors on the noise's level over `problem`, and whether they may be rough."""
        from fastktd.noise import maps

        noise, whole = self.noise(problem), self._whole or problem.layout
        box = self._box or tuple(map(slice, problem.layout.shape))
        if maps.is_map(self.sigma, whole):
            assert self.found_noise
            return maps.gains(self.sigma, whole, box, self.found_noise, problem), True
        return (noise.map(whole.in_order(box, None)[1:])[None] if noise.waves else None), False

    def chosen(self, problem: Problem) -> Denoiser:
        return settings_for("denoise", self.method, suited_to(problem), Denoiser)

    def _settled(self, problem: Problem, white: Floats) -> Denoiser:
        if self._denoiser is None:
            self._denoiser = self.chosen(problem).for_denoising(white, self.quality)
        return self._denoiser

    def settle(self, sample: Problem) -> Shape | None:
        from fastktd.noise import coarse, whiten

        noise, shape = self.noise(sample), sample.values.shape
        overlap = self._settled(sample, whiten(sample, noise)[0]).overlap(shape)
        axes = coarse.halved_axes(noise, shape)
        return overlap and tuple(2 * n if axis in axes else n for axis, n in enumerate(overlap))

    def estimate(self, problem: Problem, report: Report) -> Floats:
        from fastktd.noise import coarse

        def clean(white: Floats) -> Floats:
            axes = coarse.halved_axes(self.noise(problem), white.shape)
            return coarse.at_two_sizes(self._settled(problem, white).clean, white, axes, report)

        return self.cleaned(problem, clean)

    def cleaned(self, problem: Problem, clean: Callable[[Floats], Floats]) -> Floats:
        """`problem.values` without noise, given a function that removes unit white noise."""
        from fastktd.noise import maps, phase, rician, series, whiten
        from fastktd.noise.significance import put_back

        noise, (gains, rough) = self.noise(problem), self._gains(problem)
        posed, smooth, ways_back = problem, gains, []
        if phase.is_circular(problem, noise):
            posed, back = phase.unwound(posed)
            ways_back.append(back)
        if gains is not None and rough:
            posed, smooth, back = maps.smoothed(posed, gains)
            ways_back.append(back)
        white, restore = whiten(posed, noise, smooth)
        del posed, smooth
        values = clean(white)
        if not is_a_model(self.method):
            put_back(white, values, problem, skewed=any(curve.bends for curve in noise.curves))
        del white
        for back in (restore, *ways_back[::-1]):
            values = back(values)
        if problem.unordered:
            series.keep_in_range(values, problem)
        if self.rician:
            rician.take_bias_off(values, problem, noise, gains)
        return values

    def keeps_means(self, problem: Problem) -> bool:
        return bool(np.min(self.noise(problem).sigma) < _COARSE_STEPS)

    def merged(self, problem: Problem, estimate: Floats, dtype: DTypeLike | None) -> Array:
        keep_means = self.keeps_means(problem)
        return problem.merged(
            estimate, problem.observed, dtype, keep_sign=self.rician, keep_means=keep_means
        )

    def findings(self) -> dict[str, str]:
        if self.found_noise is None or self.sigma is not None:
            return {}
        plain = "white noise" if any(self.found_noise.sigma) else "no noise"
        return {"noise": ", ".join(self.found_noise.traits) or plain}


def _pilot() -> Callable[[Problem], Floats]:
    """A quick denoiser, which measures the noise once."""
    return partial(Denoising(quality="fast", strength=_PILOT_STRENGTH).estimate, report=silent)


def repairs(despike: Any, destripe: Any, *, fills: bool = False, cleans: bool = True) -> Repairs:
    """`Repairs` that can call on a denoiser."""
    return Repairs(despike, destripe, fills, cleans, _pilot)


def denoising(*, despike: Any = "auto", destripe: Any = False, **settings: Any) -> Denoising:
    """The task of `denoise`."""
    return Denoising(**settings, repairs=repairs(despike, destripe))
