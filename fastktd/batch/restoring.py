"""One array of a file through the library, with the marks that the file and the masks give."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from fastktd import running
from fastktd.batch.jobs import Options, Outcome
from fastktd.batch.masks import gaps_in
from fastktd.batch.noise_maps import NoiseMap
from fastktd.io.content import Content
from fastktd.keywords import Restoring
from fastktd.problem.axes import Layout
from fastktd.problem.masks import integer_range
from fastktd.problem.problem import numeric
from fastktd.runtime.arrays import Array, Bools
from fastktd.runtime.progress import Report
from fastktd.tasks.classes import Classes
from fastktd.tasks.deconvolving import Deconvolving
from fastktd.tasks.denoising import Denoising
from fastktd.tasks.selection import filler
from fastktd.tasks.task import Task

HOW_TO_MARK_GAPS = (
    "nothing marks its gaps, and whole numbers cannot be NaN: give --missing MASK, "
    "--observed MASK, --nodata VALUE or --missing alpha"
)


def asks_for_repairs(options: Options) -> bool:
    """Whether `complete` has work even in a file with no gaps."""
    return bool(options.keywords.get("despike")) or "destripe" in options.keywords


def as_asked(content: Content, options: Options) -> Content:
    """`content` with the channel axis and the nodata value that the user's options settle."""
    keywords, data = options.keywords, numeric(content.data)
    asked = keywords.get("channel_axis", content.channel_axis)
    channel_axis = Layout.of(data.shape, asked, keywords.get("unordered_axes", ())).channel_axis
    nodata: Any = keywords.get("nodata", content.nodata)
    if "nodata" in keywords and (content.slope, content.intercept) != (1, 0):
        nodata = (nodata - content.intercept) / content.slope
        nodata = round(nodata) if data.dtype.kind in "iu" else nodata
    return replace(content, channel_axis=channel_axis, nodata=nodata)


def channel_axis_of(content: Content, options: Options) -> Any:
    """That of `content`, or "auto" if it has none and a task may still find an axis of series."""
    said = content.channel_axis is not None or "channel_axis" in options.keywords
    guessed = Layout.of(content.data.shape, "auto", ()).channel_axis is not None
    return content.channel_axis if said or guessed else "auto"


def overruled(stored: Content, asked: Content) -> list[str]:
    """A note if `--nodata` turns the entries that the file marks as gaps into data."""
    if stored.nodata is None or stored.nodata == asked.nodata or not np.isfinite(stored.nodata):
        return []
    return [f"--nodata replaces its own nodata value, so {stored.nodata:g} counts as data"]


def _clipped(content: Content, masks: dict[str, Bools], dtype: np.dtype) -> list[str]:
    """A note if the result's dtype cannot hold the values."""
    if np.can_cast(content.data.dtype, dtype) or content.data.dtype.kind == "c":
        return []
    if dtype.kind in "biu":
        low, high = np.array(integer_range(dtype), float)
    else:
        low, high = np.array([np.finfo(dtype).min, np.finfo(dtype).max], float)
    beyond = (content.data < low - 0.5) | (content.data > high + 0.5)
    share = np.mean(beyond & ~gaps_in(content, masks))
    return [f"clipped {100 * share:.3g}% of its values to the range of {dtype}"] if share else []


def _for_classes(verb: str, keywords: dict[str, Any]) -> dict[str, Any]:
    """`keywords` for a file that says it holds classes: no number may be made up."""
    plain = not {"sigma", "texture", "despike", "destripe"} & keywords.keys()
    if plain and keywords.get("method", "auto") == "auto":
        if verb == "complete":
            return keywords | {"method": Classes(filler("grouped"))}
        if verb == "denoise":
            return keywords | {"sigma": 0}
    raise ValueError(
        "it is a map of classes, not of measured values, so only its gaps can be filled: "
        "use complete, without --method, --sigma or --texture"
    )


def task_of(content: Content, verb: str, keywords: dict[str, Any]) -> tuple[Task, Restoring]:
    """As `task_for`. Levels are given in the file's real units, and used in its stored ones."""
    keywords = _for_classes(verb, keywords) if content.is_classes else keywords
    if (sigma := keywords.get("sigma", "auto")) != "auto":
        sigma = sigma.levels(content) if isinstance(sigma, NoiseMap) else sigma
        sigma = np.divide(sigma, abs(content.slope))
        keywords = keywords | {"sigma": sigma if sigma.ndim > 1 else sigma.tolist()}
    if "psf" in keywords:
        psf = keywords["psf"].fitted(content, keywords.get("unordered_axes", ()))
        keywords = keywords | {"psf": psf}
    if (bounds := keywords.get("bounds")) is not None:

        def stored(pair: Any) -> list[float | None]:
            ends = [
                end if end is None else (end - content.intercept) / content.slope for end in pair
            ]
            return ends if content.slope > 0 else ends[::-1]

        named = isinstance(bounds, dict)
        bounds = {name: stored(pair) for name, pair in bounds.items()} if named else stored(bounds)
        keywords = keywords | {"bounds": bounds}
    return running.task_for(verb, keywords)


def outcome_of(task: Task, content: Content, filled: float | None, notes: Iterable[str]) -> Outcome:
    """What a finished `task` has to say of `content`."""
    sigma = None
    if isinstance(task, Denoising | Deconvolving) and task.found_noise:
        levels = task.sigma if isinstance(task.sigma, float) else task.found_noise.sigma
        sigma = tuple((np.atleast_1d(levels) * abs(content.slope)).tolist())
    return Outcome("done", filled, sigma, tuple(notes), task.findings() | task.repairs.findings())


def restore(
    content: Content, masks: dict[str, Bools], options: Options, threads: int, report: Report
) -> tuple[Array, Array | None, Outcome]:
    """The restored data, and its standard deviations if they were asked for.

    `content` comes from `as_asked`, and each mask has the data's axes.
    """
    keywords: dict[str, Any] = {**options.keywords, **masks, "threads": threads, "progress": report}
    keywords |= {"channel_axis": channel_axis_of(content, options), "nodata": content.nodata}
    ignore, notes = masks.get("ignore", np.zeros((), bool)), []
    filled = None
    if options.verb == "complete":
        marked = "missing" in masks or "observed" in masks or content.nodata is not None
        marked |= asks_for_repairs(options)
        if not (marked or content.run) and content.data.dtype.kind in "biu":
            raise ValueError(HOW_TO_MARK_GAPS)
        filled = float(np.mean(gaps_in(content, masks) & ~ignore))
        if not (marked or filled or ignore.any()):
            notes.append("it has no NaN; other gaps need --missing MASK or --nodata VALUE")
    task, shared = task_of(content, options.verb, keywords)
    result = (content.run or running.run)(task, content.data, shared)
    result, std = result if options.std else (result, None)
    if (
        content.run or "max_gap" in keywords
    ) and filled is not None:  # labels may mark other gaps, or leave some
        new = (result != content.data) & np.isfinite(result)
        filled = float(np.mean(new & gaps_in(content, masks) if "sigma" in keywords else new))
    notes += _clipped(content, masks, result.dtype)
    return result, std, outcome_of(task, content, filled, notes)
