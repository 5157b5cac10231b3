"""One file, from reading it to publishing its result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastktd.batch import preview
from fastktd.batch.jobs import Job, Options, Outcome
from fastktd.batch.masks import checked_masks, still_masked, with_own_marks
from fastktd.batch.resources import Resources
from fastktd.batch.restoring import as_asked, overruled, restore
from fastktd.io import formats
from fastktd.io.content import Content, opaque
from fastktd.io.conversion import converted, in_real_units
from fastktd.io.deviations import std_content
from fastktd.problem.masks import equals_nodata
from fastktd.runtime.arrays import Array, Bools


def _alpha_as_gaps(content: Content) -> tuple[Content, Bools]:
    """`content` made opaque, so that the fill shows, and where it was transparent."""
    if content.alpha is None:
        raise ValueError("--missing alpha was given, but it has no alpha channel")
    solid = np.full_like(content.alpha, opaque(content.alpha.dtype))
    return replace(content, alpha=solid), content.alpha == 0


def _retyped(content: Content, dtype: str | None) -> Content:
    """`content` with the result's dtype, and no values yet: enough to ask a format about."""
    if dtype is None or dtype == content.data.dtype.name:
        return content
    data = np.broadcast_to(np.zeros((), dtype), content.data.shape)
    if content.nodata is not None:
        equals_nodata(np.zeros(1, dtype), content.nodata)  # raises if the tag could not be kept
    alpha = content.alpha
    if alpha is not None:  # unlike the data, it is a share of its type's range
        alpha = alpha * (opaque(data.dtype) / opaque(alpha.dtype))
        alpha = (alpha if data.dtype.kind in "fc" else alpha.round()).astype(dtype)
    return replace(content, data=data, alpha=alpha)


class Restored(NamedTuple):
    before: Content
    masks: dict[str, Bools]
    after: Content  # not yet converted to another format
    outcome: Outcome
    std: Array | None = None  # in the units of `after`

    def draw(self, path: Path) -> None:
        preview.draw(path, self.before, self.after.data, self.masks, self.std)


def restored(
    stored: Content,
    fit: Callable[[Content], dict[str, Bools]],
    check: Callable[[Content], object],
    options: Options,
    resources: Resources,
    keeps_format: bool = True,
) -> Restored:
    """One array restored. `fit` gives its masks, and `check` raises if it could not be written."""
    dtype = options.keywords.get("dtype")
    if (
        dtype
        and np.dtype(dtype).kind in "biu"
        and (dtype != stored.data.dtype.name or not keeps_format)
    ):
        stored = in_real_units(stored)  # it is the real values that the new type is chosen to hold
    content = as_asked(stored, options)
    if stored.channel_axis == "auto":
        stored = replace(stored, channel_axis=content.channel_axis)
    masks, notes = fit(content), [] if stored.run else overruled(stored, content)
    if options.alpha_is_missing:
        solid, masks["missing"] = _alpha_as_gaps(stored)
        stored = solid if options.verb == "complete" else stored
    masks, remarks = with_own_marks(content, masks, options)
    if stored.masked is not None and options.verb == "complete":
        stored = replace(stored, masked=still_masked(stored.masked, masks))
    if stored.run and stored.nodata is None:  # a fill must not be rounded to it
        stored = replace(stored, nodata=content.nodata)
    result = _retyped(stored, dtype)
    check(result)  # before the work, not after it
    with resources.threads() as threads:
        data, std, outcome = restore(content, masks, options, threads, resources.report)
    outcome = replace(outcome, notes=(*remarks, *outcome.notes, *notes))
    return Restored(content, masks, replace(result, data=data), outcome, std)


def formats_of(job: Job) -> tuple[formats.Format, formats.Format]:
    return formats.format_of(job.source), formats.format_of(job.target)


def check_writable(job: Job, options: Options, result: Content) -> None:
    source, target = formats_of(job)
    refit = converted(result, source, target)
    if "dtype" in options.keywords and target in (formats.NETCDF, *formats.TABLES):
        raise ValueError(f"{target.name} keeps its own types, so it takes no --dtype")
    if check := getattr(target.module(), "check", None):
        check(refit)


def write_file(job: Job, options: Options, resources: Resources, done: Restored) -> list[str]:
    """Publish a result, its standard deviations and its preview, and return notes for the user."""
    source, target = formats_of(job)
    result = converted(done.after, source, target)
    with resources.draft(job.target) as draft:
        notes = target.write(draft, result, formats.suffix_of(job.target))
        if done.std is not None:
            kind = formats.format_of(job.std)
            std = converted(std_content(done.after, done.std), source, kind)
            with resources.draft(job.std) as path:
                kind.write(path, std, formats.suffix_of(job.std))
        if options.preview:
            with resources.draft(job.preview) as picture:
                done.draw(picture)
    return [*result.notes, *notes]


def restore_file(job: Job, options: Options, resources: Resources) -> Outcome:
    source, target = formats_of(job)
    stored = source.read(job.source, options.variable, resources.admit, **options.table)
    marks, notes = checked_masks(job, resources.read_mask)

    def fit(content: Content) -> dict[str, Bools]:
        return {name: m.fitted(name, content, source.column_major) for name, m in marks.items()}

    check = partial(check_writable, job, options)
    done = restored(stored, fit, check, options, resources, source == target)
    notes = [*done.outcome.notes, *notes, *write_file(job, options, resources, done)]
    return replace(done.outcome, notes=tuple(notes))
