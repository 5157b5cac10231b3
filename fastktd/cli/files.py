"""One file, from reading it to publishing its result."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

import numpy as np

from fastktd.cli import preview
from fastktd.cli.jobs import Job, Mask, Options, Outcome
from fastktd.cli.masks import Marks
from fastktd.cli.restoring import as_asked, restore
from fastktd.io import formats
from fastktd.io.content import Content, opaque
from fastktd.io.conversion import converted, in_real_units
from fastktd.io.limits import Admit
from fastktd.problem.masks import equals_nodata
from fastktd.runtime.arrays import Bools
from fastktd.runtime.progress import Report


@dataclass(frozen=True)
class Means:
    """What the batch lends to one job."""

    admit: Admit
    read_mask: Callable[[Mask], Marks]
    threads: Callable[[], AbstractContextManager[int]]  # waits for this job's share
    report: Report
    draft: Callable[[Path], AbstractContextManager[Path]]


def checked_masks(job: Job, means: Means) -> tuple[dict[str, Marks], list[str]]:
    """The job's masks, and a note on any that looks wrong. One that leaves no data is an error."""
    masks, notes = {name: means.read_mask(mask) for name, mask in job.masks.items()}, []
    for name, marks in masks.items():
        unused = ~marks.marked if name == "observed" else marks.marked
        state = f"the --{name} mask is {'full' if marks.marked.all() else 'empty'}"
        if unused.all():
            raise ValueError(f"{state}, which leaves no data to work from")
        if not unused.any():
            notes.append(f"{state}, so it changes nothing")
        elif name != "ignore" and marks.is_picture and unused.mean() > 0.5:
            other = "observed" if name == "missing" else "missing"
            notes.append(f"the mask makes most of it a gap; if it is inverted, use --{other}")
    return masks, notes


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


def restore_file(job: Job, options: Options, means: Means) -> Outcome:
    source, target = formats.format_of(job.source), formats.format_of(job.target)
    if source == formats.VIDEO:
        return import_module("fastktd.cli.clips").restore_clip(job, options, means)
    stored = source.read(job.source, options.variable, means.admit)
    dtype = options.keywords.get("dtype")
    if (
        dtype
        and np.dtype(dtype).kind in "biu"
        and (dtype, target) != (stored.data.dtype.name, source)
    ):
        stored = in_real_units(stored)  # it is the real values that the new type is chosen to hold
    content = as_asked(stored, options)
    if stored.channel_axis == "auto":
        stored = replace(stored, channel_axis=content.channel_axis)
    marks, notes = checked_masks(job, means)
    masks = {name: m.fitted(name, content, source.column_major) for name, m in marks.items()}
    if options.alpha_is_missing:
        solid, masks["missing"] = _alpha_as_gaps(stored)
        stored = solid if options.verb == "complete" else stored
    result = _retyped(stored, dtype)
    refit = converted(result, source, target)
    if check := getattr(target.module(), "check", None):
        check(refit)  # before the work, not after it
    with means.threads() as threads:
        data, outcome = restore(content, masks, options, threads, means.report)
    result = converted(replace(result, data=data), source, target)
    with means.draft(job.target) as draft:
        notes += target.module().write(draft, result, formats.suffix_of(job.target))
        if options.preview:
            with means.draft(job.preview) as picture:
                preview.draw(picture, content, data, masks)
    return replace(outcome, notes=(*outcome.notes, *result.notes, *notes))
