"""The settings that denoising, filling and enhancing share: the model's shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from fastktd.methods.checks import check_weight, checked_count
from fastktd.methods.lrd import filters as banks
from fastktd.methods.lrd.priors import Priors
from fastktd.methods.lrd.solver import Fit
from fastktd.methods.lrd.tiling import Tiling
from fastktd.methods.protocols import Quality
from fastktd.numerics.interpolation import guess
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Doubles, Floats, Shape

# Of a tile's side. More overlap averages more fits, and costs as many more.
_OVERLAP_SHARE = {"fast": 1 / 4, "balanced": 1 / 3, "best": 1 / 2}


def long_axes(shape: Shape, unordered: Sequence[int] = ()) -> list[bool]:
    """For each axis after the channels, whether its entries have neighbours."""
    return [size > 1 and axis not in unordered for axis, size in enumerate(shape)][1:]


def first_guess(problem: Problem) -> Floats:
    """`problem.values`, interpolated along the axes that have an order."""
    if problem.observed.all():
        return problem.values
    axes = [axis for axis in range(1, problem.values.ndim) if axis not in problem.unordered]
    return guess(problem.values, problem.observed, axes)


def per_axis(name: str, value: Any, modes: int) -> tuple[Any, ...]:
    """A setting that is one number, or a tuple with one for each axis, as the latter."""
    if not isinstance(value, tuple):
        return (value,) * modes
    if len(value) != modes:
        raise ValueError(
            f"{name} must have {modes} entries, one for each axis but the channels'; got {value}"
        )
    return value


@dataclass(frozen=True, kw_only=True)
class Tiled:
    """See `LRD` for the fields. None leaves a choice open."""

    rank: int | None = None
    filters: Any = None
    alpha: float = 1e-3  # only to keep factors bounded: more shrinks the signal with the noise
    sweeps: int | None = None
    tile: int | Sequence[int] | None = None
    tile_overlap: int | Sequence[int] | None = None

    def __post_init__(self) -> None:
        check_weight("alpha", self.alpha)
        for name, least in (("rank", 1), ("sweeps", 1), ("tile", 1), ("tile_overlap", 0)):
            value = getattr(self, name)
            if name.startswith("tile") and isinstance(value, list | tuple):
                counts = tuple(checked_count(name, each, least) for each in value)
                object.__setattr__(self, name, counts)
            elif value is not None:
                object.__setattr__(self, name, checked_count(name, value, least))
        if self.filters is not None:
            object.__setattr__(self, "filters", banks.frozen(self.filters))

    def overlap(self, shape: Shape) -> Shape | None:
        """The margin that a block needs along each axis of `shape` (channels first)."""
        if self.tile is None:
            return None
        return (0, *(size // 2 for size in per_axis("tile", self.tile, len(shape) - 1)))

    def _defaulted(self, **choices: Any) -> Self:
        return replace(self, **{k: v for k, v in choices.items() if getattr(self, k) is None})

    def _with_tiles(self, sides: Sequence[int], long: Sequence[bool], quality: Quality) -> Self:
        """With the tile's side from `sides`, by the number of `long` axes, if none was given."""
        side = sides[max(sum(long), 1) - 1]
        chosen = self._defaulted(tile=tuple(side if is_long else 1 for is_long in long))
        tile = per_axis("tile", chosen.tile, len(long))
        overlap = tuple(math.floor(size * _OVERLAP_SHARE[quality]) for size in tile)
        return chosen._defaulted(tile_overlap=overlap)

    def _tiling(self, shape: Shape) -> Tiling:
        tile = per_axis("tile", self.tile, len(shape) - 1)
        return Tiling.of(shape, tile, per_axis("tile_overlap", self.tile_overlap, len(tile)))

    def _built_in(self, tile: Shape) -> list[Doubles]:
        return banks.dct_bank(tile)

    def _bank(self, shape: Shape) -> list[Doubles]:
        if self.filters is None:
            return self._built_in(per_axis("tile", self.tile, len(shape) - 1))
        return banks.thawed(self.filters, len(shape) - 1)

    def _rank_for(self, components: int, shape: Shape) -> int:
        return -(-components // len(self._bank(shape)))

    def _start(self, shape: Shape, priors: Priors, most_tiles: int | None = None) -> Fit:
        assert self.rank is not None, "the settings have open choices"
        return Fit.start(self._tiling(shape), self._bank(shape), self.rank, priors, most_tiles)
