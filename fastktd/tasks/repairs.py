"""Spikes and stripes: what `despike` and `destripe` do to a problem before its task sees it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastktd.defects.frames import Frames, step_of
from fastktd.defects.lone import Points
from fastktd.numerics.outliers import without
from fastktd.numerics.tiling import tiles_with_halos
from fastktd.problem.problem import Problem
from fastktd.runtime.arrays import Bools, Floats, Indices, Shape
from fastktd.tasks.classes import is_class_map

_MARGIN, _FRAMES = 12, 2  # round a block, so that its edges are judged as its middle is
_LIKELY = 0.5  # the chance above which an entry is marked
_TILE_ENTRIES = 1 << 20  # the search takes two dozen copies of what it looks at


def _is_switch(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _in_both_parts(marks: Bools, problem: Problem) -> Bools:
    """A complex entry is marked if its real or its imaginary part is."""
    return marks | np.roll(marks, len(marks) // 2, 0) if np.iscomplexobj(problem.data) else marks


def marked(problem: Problem, chance: Floats) -> Bools:
    return _in_both_parts(chance > _LIKELY, problem)


def _counted(count: int, scale: float, thing: str) -> str:
    number = math.ceil(count * scale)
    return f"{'about ' * (scale > 1)}{number} {thing}{'s' * (number != 1)}"


def _with_values(problem: Problem, values: Floats, changed: Bools) -> Problem:
    return replace(problem, values=values, data=problem.merged(values, changed))


@dataclass
class Repairs:
    """Like a task, it makes its choices on the first problem that it meets."""

    despike: Any = False
    destripe: Any = False
    fills: bool = False  # the task fills gaps
    cleans: bool = False  # it replaces observed entries
    pilot: Callable[[], Callable[[Problem], Floats]] | None = None  # makes a quick denoiser
    _frames: Frames | None = None
    _stuck: tuple[float, ...] = ()  # the values of salt and pepper
    _findings: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if not (_is_switch(self.despike) or (isinstance(self.despike, str) and self.is_cautious)):
            raise TypeError(f'despike must be True, False or "auto"; got {self.despike!r}')
        if not (_is_switch(self.destripe) or isinstance(self.destripe, str | int | np.integer)):
            raise TypeError(f"destripe must be True, False or an axis; got {self.destripe!r}")

    @property
    def is_cautious(self) -> bool:
        return bool(self.despike == "auto")

    @property
    def destripes(self) -> bool:
        return bool(self.destripe) or not _is_switch(self.destripe)

    @property
    def _seeks(self) -> bool:
        return bool(self._stuck or (self.despike and not self.is_cautious))

    def name_axes(self, names: Sequence[Any]) -> None:
        if isinstance(self.destripe, str):
            if self.destripe not in names:
                raise ValueError(
                    f"destripe names {self.destripe!r}, but the dimensions are {tuple(names)}"
                )
            self.destripe = names.index(self.destripe)

    def _stripe_axis(self, problem: Problem) -> int | None:
        """The axis of the problem that the user says stripes run along."""
        if _is_switch(self.destripe):
            return None
        ndim = len(problem.layout.shape)
        if isinstance(self.destripe, str) or not -ndim <= self.destripe < ndim:
            raise ValueError(
                f"destripe must name an axis from {-ndim} to {ndim - 1}; got {self.destripe!r}"
            )
        axis = problem.layout.inner_axis(int(self.destripe) % ndim)
        if axis not in problem.ordered or len(problem.ordered) < 2:
            raise ValueError(
                f"destripe={self.destripe} needs that axis and another to be ordered, as a "
                "picture's rows and columns are"
            )
        return axis

    def _frames_of(self, problem: Problem) -> Frames:
        self._frames = self._frames or Frames.of(problem, self._stripe_axis(problem))
        return self._frames

    def spikes(self, problem: Problem) -> tuple[Floats, Floats]:
        """The probability that each entry is a spike, and the values with the spikes mended."""
        self._frames_of(problem)
        chance, mended = np.zeros_like(problem.values), problem.values.copy()
        for core, box, inner in tiles_with_halos(chance.shape, _TILE_ENTRIES, _MARGIN):
            if problem.observed[core].any():
                found, expected = (a[inner] for a in self._sought(problem.window(box)))
                chance[core] = found = found * problem.observed[core]
                if found.max() > _LIKELY:  # with no spike at all, mere doubts change nothing
                    blend = expected + (1 - found) * (mended[core] - expected)
                    np.copyto(mended[core], blend, where=found > 0)
        return chance, mended

    def _sought(self, problem: Problem) -> tuple[Floats, Floats]:
        """The probability that each entry is a spike, and the value to expect there if it is."""
        from fastktd.defects import blots, spikes

        frames, shape, step = self._frames_of(problem), problem.values.shape, step_of(problem)
        values, observed = frames.inward(problem.values), frames.inward(problem.observed)
        if self.is_cautious:
            stuck = np.isin(problem.layout.inward(problem.data), self._stuck)
            certain, possible = np.zeros_like(observed), frames.inward(stuck) & observed
        else:
            tracks, stars = blots.tracks_and_stars(values, observed, step)
            certain, possible = tracks | blots.dust(values, observed, step), observed & ~stars
        assert self.pilot
        pilot = self.pilot()

        def denoised(mended: Floats) -> Floats:
            mended = frames.outward(mended, shape) * problem.observed
            posed = _with_values(problem, mended, problem.observed)
            return frames.inward(pilot(posed))

        chance, expected = spikes.chances(values, observed, step, certain, possible, denoised)
        return frames.outward(chance, shape), frames.outward(expected, shape)

    def _stripes(self, problem: Problem, values: Floats) -> dict[int, Floats]:
        """The offsets of the stripes that run along each axis."""
        from fastktd.defects import stripes

        frames, named, found = self._frames_of(problem), self._stripe_axis(problem), {}
        for along, across in zip(frames.sides, frames.sides[::-1], strict=True):
            shortest = min(values.shape[along], values.shape[across])
            if along != across and named in (None, along) and shortest >= stripes.SHORTEST:
                turned = replace(frames, sides=(along, across))
                offsets = stripes.offsets_of(turned.inward(values), turned.inward(problem.observed))
                if offsets.any():
                    shape = tuple(1 if a == along else n for a, n in enumerate(values.shape))
                    found[along] = turned.outward(offsets, shape)
                    values = values - found[along]
        return found

    def _checked(self, problem: Problem) -> tuple[Indices, int]:
        """The default's check: the points to keep from the task, and how many are likely spikes."""
        nothing = np.zeros(0, np.intp)
        if not self.is_cautious:
            return nothing, 0
        frames = self._frames_of(problem)
        points, is_picture = Points.of(problem, frames), len(frames.sides) > 1
        if not points.places.size or is_class_map(problem):
            return nothing, 0
        if not is_picture or problem.unordered:
            # A fill falls back from a peak in a series as fast as the series does.
            return points.lone if self.cleans else nothing, points.likely.size
        if self._findings is None:
            self._stuck = points.salt_and_pepper(problem)
        return points.lone if self.cleans else points.misleading(problem), points.likely.size

    def applied(self, problem: Problem, entries: int | None = None) -> Problem:
        """`problem` as the task should see it. If it is a sample, it stands for so many `entries`.

        Spikes that are to go become gaps, or get their expected values if the task fills none.
        Those that are to stay are ignored.
        """
        if not (self.despike or self.destripes) or not problem.observed.any():
            return problem
        scale, findings = (entries or problem.data.size) / problem.data.size, {}
        (kept, likely), mended, spikes = self._checked(problem), problem.values, None
        if self._seeks:
            chance, mended = self.spikes(problem)
            spikes = marked(problem, chance)
            likely = int(np.count_nonzero(spikes[: len(problem.layout.inward(problem.data))]))
            kept = kept[~spikes.ravel()[kept]]
            if self.is_cautious and not self.cleans:
                kept, spikes = np.r_[kept, np.flatnonzero(spikes)], None
        if spikes is not None:
            findings["spikes"] = f"replaced {_counted(likely, scale, 'spike')}"
        elif likely:
            findings["spikes"] = f"kept {_counted(likely, scale, 'likely spike')} (see --despike)"
        if self.destripes:
            stripes = self._stripes(problem, mended)
            names = problem.layout.in_order(range(problem.data.ndim), None)
            axes = " and ".join(str(names[axis]) for axis in stripes)
            findings["stripes"] = f"removed stripes along axis {axes}" if axes else "no stripes"
            if stripes:
                offsets = sum(stripes.values()) * problem.observed
                mended = mended - offsets
                problem = _with_values(problem, problem.values - offsets, problem.observed)
        if spikes is not None:
            problem = (
                problem.hiding(spikes) if self.fills else _with_values(problem, mended, spikes)
            )
        if kept.size:
            unused = np.zeros_like(problem.observed)
            unused.ravel()[kept] = True
            unused = _in_both_parts(unused, problem)
            problem = replace(without(problem, unused), spared=unused)
        if self._findings is None:
            self._findings = findings
        return problem

    def widened(self, overlap: Shape | None, sample: Problem) -> Shape | None:
        """A task's margins for blocks, with room to seek spikes."""
        if overlap is None or not self._seeks:
            return overlap
        frames = self._frames_of(sample)
        needed = dict.fromkeys(frames.stacked, _FRAMES) | dict.fromkeys(frames.sides, _MARGIN)
        return tuple(max(margin, needed.get(axis, 0)) for axis, margin in enumerate(overlap))

    def findings(self) -> dict[str, str]:
        return self._findings or {}
