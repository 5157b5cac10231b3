"""What the façade asks of a method's settings object."""

from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, get_args, runtime_checkable

from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Floats, Shape
from fastktd.runtime.progress import Report

if TYPE_CHECKING:
    from fastktd.numerics.blur import Inverse

Quality = Literal["fast", "balanced", "best"]
DEFAULT_QUALITY: Quality = "balanced"


def checked_quality(quality: Any) -> Quality:
    if quality not in get_args(Quality):
        raise ValueError(f"quality must be one of {get_args(Quality)}; got {quality!r}")
    return quality


@runtime_checkable
class Filler(Protocol):
    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        """These settings with every open choice made, so that blocks of one array agree."""

    def fill(self, problem: Problem, report: Report) -> Floats:
        """An estimate of `problem.values`, finite and right at least at its gaps."""

    def overlap(self, shape: Shape) -> Shape | None:
        """The margin that a block needs along each axis of `shape` (channels first).

        None where the method must see the whole array.
        """


@runtime_checkable
class Denoiser(Protocol):
    """Sees only white noise of standard deviation 1: `fastktd.noise` makes it so."""

    def for_denoising(self, values: Floats, quality: Quality) -> Self:
        """These settings with every open choice made, so that blocks of one array agree."""

    def clean(self, values: Floats, report: Report) -> Floats:
        """`values`, finite and shaped (channels, *other axes), without their noise."""

    def overlap(self, shape: Shape) -> Shape | None:
        """As `Filler.overlap`."""


@runtime_checkable
class NoisyFiller(Filler, Protocol):
    """A filler that can denoise as it fills."""

    def fill_and_clean(self, problem: Problem, sigma: Floats, report: Report) -> Floats:
        """`problem.values` without gaps or noise; `sigma` is scaled, with one entry a channel."""


@runtime_checkable
class Enhancer(Protocol):
    def for_enhancing(self, problem: Problem, quality: Quality) -> Self:
        """These settings with every open choice made, so that blocks of one array agree."""

    def detail(self, problem: Problem, report: Report) -> Floats:
        """What a gain of 1 adds to `problem.values`."""

    def overlap(self, shape: Shape) -> Shape | None:
        """As `Filler.overlap`."""


@runtime_checkable
class Deconvolver(Protocol):
    def sharpen(self, inverse: "Inverse", quality: Quality, report: Report) -> Floats:
        """The scene behind `inverse.data`, with the shape `inverse.shape`."""
