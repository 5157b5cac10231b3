"""Which method fills a problem: a race on hidden entries, which a clear winner ends early."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastktd.methods.protocols import Filler, Quality
from fastktd.methods.registry import settings_for
from fastktd.numerics.cross_validation import folds, gap_length, gap_size, windows
from fastktd.numerics.locality import is_local
from fastktd.problem.axes import MOST_COLOURS
from fastktd.problem.problem import Problem
from fastktd.problem.series import channels_differ, others, unit_axes
from fastktd.runtime.arrays import Bools, Floats
from fastktd.runtime.progress import silent
from fastktd.tasks.classes import Classes, is_class_map
from fastktd.tasks.fields import Separately, fields, filled

# The entries in each heat. A heat is run only on data this many times as large, the first on any.
_HEATS, _TIMES_LARGER = (1 << 15, 1 << 17), 8
# A heat tries further windows, up to this many, until it has hidden so many separate gaps.
_MOST_FOLDS, _ENOUGH_GAPS = 3, 100
# The blend takes several times as long as the grouped method. It runs if it cuts the squared error
# to this share, or if one of its own models is within the next factor of the grouped method.
_WORTHWHILE, _RIVAL = {"fast": 0.7, "balanced": 0.85, "best": 0.95}, 1.05
# Under wide gaps a heat is too short for the low-rank models to settle, so they get more leeway.
_RIVAL_IN_CLOUDS = 1.3
# Patches fill only the anomalies where persistence alone has under this share of their error.
_PERSISTENT = 0.7
# Rivals must be better still, by this share over the root of the entries that a heat sees.
_LUCK = 6
# Gaps longer than this in a stack are clouds or outages, under which neighbours may not be enough.
_SCATTERED = 4
# With under this share observed, a glance at a stack finds too few pairs to show what slices share.
_SPARSE = 0.03
# The grouped method stays in the blend if it has the first share of it, and needs the second to run
# alone: a few large errors can flatter its mean square.
_LEAST_SHARE, _SHARE_ALONE = 0.05, 0.25
# Patches carry a spike far into a signal's gap, so there they must cut the error to this share.
_SIGNAL_GAIN = 0.85
# Stacked fields are filled apart if they are no more than these, and correlate less than this.
_MOST_FIELDS, _RELATED = 32, 0.3
# A series with fewer entries, or without two sides this long, has too few patches to learn from.
_SMALLEST_PICTURE, _NARROWEST = 64 * 64, 32
_CLASSES = "nearest classes"


def suited_to(problem: Problem) -> str:
    """The denoiser for `problem`: patches need neighbours, and an unordered axis has none."""
    return "lowrank" if problem.unordered else "grouped"


def filler(method: str | Filler, auto: str = "grouped") -> Any:
    return settings_for("complete", method, auto, Filler)


@dataclass(frozen=True)
class _GroupedGuest:
    """The grouped method as a model in the low-rank blend; on each slice of `apart` by itself."""

    quality: Quality
    apart: tuple[int, ...]

    def __call__(self, values: Floats, observed: Bools, gaps: Bools) -> Floats:
        estimate = values.copy()
        for box, field in fields(values, observed, gaps, self.apart):
            if field:
                estimate[box] = filled(
                    field, filler("grouped").for_filling(field, self.quality), silent
                )
        return estimate


def _rival(errors: dict[str, float]) -> float:
    return min(error for name, error in errors.items() if name not in ("guest", "blend"))


def _wins(
    shares: dict[str, float], errors: dict[str, float], quality: Quality, window: Problem
) -> bool:
    """Whether the grouped method did well enough in a heat to run alone.

    The fewer entries are observed, the more the best of several rivals owes to luck.
    """
    own = errors["guest"] * max(1 - _LUCK / math.sqrt(np.count_nonzero(window.observed)), 0.5)
    near = _RIVAL_IN_CLOUDS if window.values.ndim > 3 and _is_clouded(window) else _RIVAL
    ahead = errors["blend"] >= _WORTHWHILE[quality] * own and _rival(errors) >= near * own
    return ahead and shares["guest"] >= _SHARE_ALONE


def _is_clouded(problem: Problem) -> bool:
    """Whether the gaps are wide. Slices that are lost whole do not count: no model can see them."""
    gaps, last = problem.gaps, problem.ordered[-1]
    if gap_length(gaps, last) <= _SCATTERED:
        return False
    for axis in problem.ordered:
        gaps = gaps & problem.observed.any(others(gaps, axis), keepdims=True)
    return bool(gaps.any())


def _needs_no_race(problem: Problem, spans: int) -> bool:
    """Whether the data is a picture, or the like, on which the grouped method is sure to win."""
    if problem.unordered or spans < 2 or channels_differ(problem.values, problem.observed):
        return False
    stack = spans + (len(problem.values) > MOST_COLOURS) > 2
    sparse = stack and np.count_nonzero(problem.observed) < _SPARSE * problem.observed.size
    if sparse or (stack and _is_clouded(problem)):
        return False
    return is_local(problem.values, problem.observed)


def _are_unrelated_fields(problem: Problem, window: Problem, axis: int) -> bool:
    """Whether the slices along `axis` are a few pictures that cannot help to fill each other."""
    count, shape = problem.values.shape[axis], window.values.shape
    if count > min(shape[axis], _MOST_FIELDS) or sum(length > 1 for length in shape) < 3:
        return False
    if not problem.observed.any(others(problem.observed, axis)).all():
        return False
    seen = np.moveaxis(window.observed, axis, 0)
    if (seen == seen[0]).all():  # lost together
        return True
    # The correlations of the fields' changes from one entry to the next.
    steps = np.diff(np.moveaxis(window.values, axis, 0).reshape(count, -1))
    signs = np.sign(steps) * (seen.reshape(count, -1)[:, 1:] & seen.reshape(count, -1)[:, :-1])
    # Fields that share few entries cannot show that they are unrelated.
    pairs = np.abs(signs) @ np.abs(signs).T + 1
    return bool(np.triu(np.abs(signs @ signs.T) / pairs + pairs**-0.5, 1).max() < _RELATED)


def _separately(problem: Problem, axis: int, quality: Quality) -> tuple[Filler, str]:
    parts = fields(problem.values, problem.observed, problem.gaps, [axis])
    choices = [selected("auto", field, quality) for _, field in parts if field]
    names = " or ".join(sorted({name for _, name in choices}))
    return Separately(axis, tuple(each for each, _ in choices)), f"{names}, field by field"


def _heat(
    problem: Problem, entries: int, guest: _GroupedGuest
) -> tuple[dict[str, float], dict[str, float]]:
    """Each model's share of the blend and its error, over folds that together try enough gaps."""
    verdicts, tried = [], 0.0
    for seed, fold in enumerate(folds(problem, entries, _MOST_FOLDS)):
        verdict = filler("lowrank").trial(fold.window, guest, seed)
        verdicts += [verdict] if verdict.errors else []
        tried += np.count_nonzero(fold.hidden) / gap_size(fold.hidden)
        if tried >= _ENOUGH_GAPS:
            break

    def means(tables: list[dict[str, float]]) -> dict[str, float]:
        shared = [name for first in tables[:1] for name in first if all(name in t for t in tables)]
        return {name: float(np.mean([table[name] for table in tables])) for name in shared}

    return means([each.shares for each in verdicts]), means([each.errors for each in verdicts])


def _holds_pictures(lengths: list[int]) -> bool:
    """Whether a series with these ordered axes has room for patches."""
    return sum(n >= _NARROWEST for n in lengths) > 1 and math.prod(lengths) >= _SMALLEST_PICTURE


def selected(method: str | Filler, problem: Problem, quality: Quality) -> tuple[Filler, str]:
    """`method` with its choices made, and what "auto" came to."""
    if method != "auto":
        name = _CLASSES if isinstance(method, Classes) else ""
        return filler(method).for_filling(problem, quality), name
    lengths = [problem.values.shape[axis] for axis in problem.ordered]
    spans = sum(length > 1 for length in lengths)
    if problem.unordered and not _holds_pictures(lengths):
        return filler("lowrank").for_filling(problem, quality), "lowrank"
    grouped = filler("grouped").for_filling(problem, quality)
    if is_class_map(problem):
        return Classes(grouped), _CLASSES
    if _needs_no_race(problem, spans):
        return grouped, "grouped"
    invited, guest, errors = True, _GroupedGuest(quality, ()), dict[str, float]()
    for heat, entries in enumerate(_HEATS):
        if heat and problem.values.size < _TIMES_LARGER * entries:
            break
        for window in windows(problem, entries, 1):
            units = unit_axes(window.values, window.observed, window.unordered)
            guest = _GroupedGuest(quality, apart := (*window.unordered, *units))
            shares, errors = _heat(problem, entries, guest)
            invited = shares.get("guest", 0) >= _LEAST_SHARE
            if errors and spans < 2 and not apart:
                invited &= errors["blend"] < _SIGNAL_GAIN * _rival(errors)
            wins = invited and _wins(shares, errors, quality, window) if errors else spans > 1
            if wins and not apart:
                return grouped, "grouped"
            if len(apart) == 1 and _are_unrelated_fields(problem, window, apart[0]):
                return _separately(problem, apart[0], quality)
    lasting = spans > 2 and errors.get("persistence", math.inf) < _PERSISTENT * errors.get(
        "guest", 0
    )
    blend = replace(
        filler("lowrank"),
        _guest=guest if invited else None,
        _dropped=frozenset(["guest"] * (lasting and quality == "balanced")),
    )
    return blend.for_filling(problem, quality), "lowrank + grouped" if invited else "lowrank"
