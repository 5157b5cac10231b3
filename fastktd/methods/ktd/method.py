"""KTD's settings, and the choices made for those left open."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastktd.methods.checks import check_weight, checked_count, is_count
from fastktd.methods.ktd.fitting import Schedule, decompositions, observed_share, spanned_axes
from fastktd.methods.ktd.model import KTDModel
from fastktd.methods.ktd.updates import Penalties
from fastktd.methods.protocols import DEFAULT_QUALITY, Quality, checked_quality
from fastktd.numerics.tiling import even_sides
from fastktd.problem.containers import prepared
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Floats, Shape
from fastktd.runtime.progress import Report, reporting
from fastktd.runtime.threads import budget

_EFFORT = {
    "fast": {"warmup": 4, "shifts": 4, "sweeps": 1},
    "balanced": {"warmup": 16, "shifts": 8, "sweeps": 2},
    "best": {"warmup": 48, "shifts": 16, "sweeps": 2},
}
# The large pattern has at least the entries of the paper's 8×8, and grows until a tile holds a
# few observed ones. Past the cap its patterns are too few to follow it.
_FEWEST_PLACES, _OBSERVED_PER_TILE, _MOST_PLACES = 64, 10, 1024
# Patterns in a large and in a small group; both fill whole vectors.
_MANY_PATTERNS, _FEW_PATTERNS = 64, 16
# A tile's intensities are compiled as one vector, which must stay near the registers' size.
_MOST_PATTERNS = 256


@dataclass(frozen=True, kw_only=True)
class KTD:
    """Kronecker tensor decomposition: data ≈ offset + Σ_p A_p ⊗ X_p, averaged over shifts.

    Nonnegative patterns X_p of several sizes and their intensities A_p are fitted to the observed
    entries W by multiplicative updates, which lower
    ½‖W ∘ (Y − Σ_p A_p ⊗ X_p)‖² + ½λ Σ_p ‖A_p‖² + ½γ Σ_p Σ_n ‖A_p ×_n L_n‖².
    Pass it to `complete` as `method=`, or call `fit` for the model.

    Parameters
    ----------
    patterns : sequence of tuples of int, optional
        Each group's pattern size, in the data's axis order; the channel axis may be left out.
        A size is cut to the data's. By default two sizes follow from the share missing.
    ranks : int or sequence of int, optional
        The number of patterns in every group, or in each. At most twice a pattern's entries are
        used, and 256 allowed. By default, up to 64.
    ridge : float
        λ, the weight of the intensities' squares.
    smoothness : float
        γ, the weight of the intensities' squared second differences.
    damping : float
        Shortens the updates that rest on few observed entries. 0 gives the paper's full steps.
    shifts : int, optional
        How many shifted decompositions are averaged. By default it follows `quality`.
    warmup : int, optional
        How many are fitted before those, only to improve their start.
    sweeps : int, optional
        Updates of every group at each averaged shift; a warm-up shift has at most one.

    References
    ----------
    A.-H. Phan, A. Cichocki, P. Tichavský, G. Luta and A. Brockmeier, "Tensor completion through
    multiple Kronecker product decomposition", ICASSP 2013.

    Examples
    --------
    >>> import numpy as np
    >>> from fastktd import KTD
    >>> data = np.add.outer(np.arange(32.0), np.arange(32.0))
    >>> data[5, 7] = np.nan
    >>> model = KTD(patterns=[(8, 8), (4, 4)]).fit(data)
    >>> round(model.reconstruct()[5, 7])
    12
    """

    patterns: Sequence[Sequence[int]] | None = None
    ranks: int | Sequence[int] | None = None
    ridge: float = 0.0
    smoothness: float = 0.0
    damping: float = 1.0
    shifts: int | None = None
    warmup: int | None = None
    sweeps: int | None = None

    def __post_init__(self) -> None:
        for name in ("ridge", "smoothness", "damping"):
            check_weight(name, getattr(self, name))
        for name, least in (("shifts", 1), ("warmup", 0), ("sweeps", 0)):
            if getattr(self, name) is not None:
                checked_count(name, getattr(self, name), least)
        if self.patterns is not None:
            sizes = list(self.patterns) if np.iterable(self.patterns) else []
            if not sizes or not all(map(_are_counts, sizes)):
                raise ValueError(
                    "patterns must list sizes of whole numbers of 1 or more, such as "
                    f"[(8, 8), (4, 4)]; got {self.patterns!r}"
                )
            object.__setattr__(self, "patterns", tuple(tuple(map(int, size)) for size in sizes))
        if self.ranks is not None and not is_count(self.ranks):
            ranks: Any = self.ranks
            if not _are_counts(ranks) or len(ranks) != len(self.patterns or ()):
                raise ValueError(
                    "ranks must be a whole number of 1 or more, or one for each size in patterns; "
                    f"got {ranks!r}"
                )
            object.__setattr__(self, "ranks", tuple(map(int, ranks)))
        if np.max(self.ranks or 1) > _MOST_PATTERNS:
            raise ValueError(f"ranks must be at most {_MOST_PATTERNS}; got {self.ranks!r}")

    def fit(
        self,
        data: ArrayLike,
        *,
        quality: Quality = DEFAULT_QUALITY,
        threads: int | None = None,
        progress: bool | Report = False,
        **marks: Any,
    ) -> KTDModel:
        """Fit the model to the observed entries of `data`, which need have no gaps.

        Parameters
        ----------
        data : array_like
            Numbers with one to five axes. NaN or a MaskedArray marks gaps.
        quality, threads, progress
            As in `complete`.
        **marks
            `missing`, `observed`, `nodata`, `ignore`, `channel_axis` and `unordered_axes`, as in
            `complete`.

        Returns
        -------
        KTDModel
            Its `reconstruct()` is what `complete` puts in the gaps, before rounding and clipping.
        """
        checked_quality(quality)
        with budget(threads), reporting(progress) as report:
            problem = prepared(data, marks)
            schedule = self.for_filling(problem, quality)._schedule(problem)
            return KTDModel.of(problem, decompositions(problem, schedule, report))

    def for_filling(self, problem: Problem, quality: Quality) -> Self:
        """These settings with every open choice made."""
        effort = _EFFORT[quality] | ({} if problem.gaps.any() else {"warmup": 0})
        chosen: Any = {name: n for name, n in effort.items() if getattr(self, name) is None}
        return replace(self, patterns=self.patterns or _default_sizes(problem), **chosen)

    def fill(self, problem: Problem, report: Report) -> Floats:
        """The mean of the shifted decompositions, holding only one of them at a time."""
        schedule, mean = self._schedule(problem), np.zeros_like(problem.values)
        for fit in decompositions(problem, schedule, report):
            mean += fit.values
        mean /= schedule.shifts
        return mean

    def overlap(self, shape: Shape) -> Shape:
        """Two tiles, past which an entry has next to no influence."""
        assert self.patterns, "for_filling comes first"
        return (0, *[2 * max(map(max, self.patterns))] * (len(shape) - 1))

    def _schedule(self, problem: Problem) -> Schedule:
        assert self.patterns and self.shifts, "for_filling comes first"  # noqa: PT018
        sizes = [_inner_size(size, problem) for size in self.patterns]
        ranks: Any = self.ranks if np.iterable(self.ranks) else [self.ranks] * len(sizes)
        groups = [(size, _count(size, rank)) for size, rank in zip(sizes, ranks, strict=True)]
        groups.sort(key=lambda group: -math.prod(group[0]))
        return Schedule(
            tuple(size for size, _ in groups),
            tuple(count for _, count in groups),
            Penalties(float(self.ridge), float(self.smoothness), float(self.damping)),
            self.warmup or 0,
            self.shifts,
            self.sweeps or 0,
        )


def _are_counts(values: Any) -> bool:
    listed = isinstance(values, Sequence | np.ndarray) and np.iterable(values)
    return listed and len(values) > 0 and all(map(is_count, values))


def _default_sizes(problem: Problem) -> list[Shape]:
    """A large pattern, as near a cube as the data allows, and one of half its side."""
    shape, layout = problem.values.shape, problem.layout
    places = np.clip(_OBSERVED_PER_TILE / observed_share(problem), _FEWEST_PLACES, _MOST_PLACES)
    limits = [length if axis in spanned_axes(problem) else 1 for axis, length in enumerate(shape)]
    sides = zip(even_sides(places, limits), limits, strict=True)
    large = [min(2 * max(round(side / 2), 1), limit) for side, limit in sides]
    size = tuple(large[layout.inner_axis(axis)] for axis in range(len(layout.shape)))
    half = tuple(-(-side // 2) for side in size)
    return [size, half] if math.prod(half) > 1 else [size]


def _inner_size(size: Sequence[int], problem: Problem) -> Shape:
    """A user's pattern size in the problem's axis order, cut to the data's own size."""
    layout, shape = problem.layout, problem.values.shape
    if len(size) == len(shape) - 1:
        inner = [1, *size]
    elif len(size) == len(layout.shape):
        inner = [size[axis] for axis in sorted(range(len(size)), key=layout.inner_axis)]
    else:
        raise ValueError(
            f"patterns must give a length for each axis of data of shape {layout.shape}; got {size}"
        )
    if inner[0] > 1 and np.iscomplexobj(problem.data):
        raise ValueError(f"patterns cannot span the channels of complex data; got {size}")
    return tuple(map(min, inner, shape))


def _count(size: Shape, rank: int | None) -> int:
    """Each singular vector after the flat one makes two patterns."""
    places = math.prod(size)
    wanted = rank or (_MANY_PATTERNS if places >= _MANY_PATTERNS else _FEW_PATTERNS)
    return int(min(wanted, max(2 * (places - 1), 1)))
