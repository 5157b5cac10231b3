"""A FITS, NetCDF or HDF5 file: each of its arrays restored in turn, into a copy of it."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastktd.batch.files import check_writable, restored
from fastktd.batch.jobs import Job, Mask, Options, Outcome
from fastktd.batch.masks import Marks, checked_masks, name_and_value
from fastktd.batch.resources import Resources
from fastktd.batch.restoring import as_asked, outcome_of, task_of
from fastktd.io import formats, limits
from fastktd.io.archives import Archive
from fastktd.io.content import Content
from fastktd.io.deviations import std_content
from fastktd.problem.problem import NOTHING_OBSERVED
from fastktd.runtime.arrays import Bools
from fastktd.runtime.progress import stages_of

_BLOCK_BYTES = 1 << 30  # the most that restoring one block takes


def _if_too_large(file: Archive, name: str) -> Content | None:
    """An array as blocks, if memory cannot hold it."""
    try:
        limits.bytes_needed(file.arrays[name].shape, file.arrays[name].dtype)
    except ValueError:
        if (content := file.lazy_content(name)) is None:
            raise
        return content
    return None


def _read_mask(job: Job, file: Archive, resources: Resources, mask: Mask) -> Marks:
    name, value = name_and_value(mask)
    if mask.path == job.source and name in file.arrays and (own := _if_too_large(file, str(name))):
        return Marks(own.data != 0 if value is None else own.data == value, False, None, own.dims)
    return resources.read_mask(mask)


def _in_blocks(
    content: Content,
    masks: dict[str, Bools],
    options: Options,
    resources: Resources,
    put: Callable[[Content, Any], None],
) -> Outcome:
    import dask
    from dask.callbacks import Callback

    def report(key: object, result: object, graph: dict, state: dict, worker: object) -> None:
        resources.report(len(state["finished"]) / len(graph))

    empty = np.broadcast_to(np.zeros((), content.data.dtype), content.data.shape)
    asked = as_asked(replace(content, data=empty), options)
    keywords = (
        options.keywords | masks | {"channel_axis": asked.channel_axis, "nodata": asked.nodata}
    )
    task, shared = task_of(asked, options.verb, keywords)
    assert content.run
    most = max(limits.memory() // _BLOCK_BYTES, 1)
    # Dask's settings are the whole process's; but this file has all the memory, so runs alone.
    with resources.threads() as threads, dask.config.set(num_workers=min(threads, most)):
        result = content.run(task, content.data, shared)
        result, std = result if options.std else (result, None)
        with Callback(posttask=report):
            put(replace(content, data=result), std)
    return outcome_of(task, content, None, ["restored in blocks"])


def _together(outcomes: dict[str, Outcome], file: Archive, notes: list[str]) -> Outcome:
    shares = {name: o.filled for name, o in outcomes.items() if o.filled is not None}
    sizes = [math.prod(file.arrays[name].shape) for name in shares]
    named = (lambda name, text: f"{name}: {text}") if len(outcomes) > 1 else lambda _, text: text
    return Outcome(
        filled=float(np.average(list(shares.values()), weights=sizes)) if shares else None,
        sigma=sum((outcome.sigma or () for outcome in outcomes.values()), ()) or None,
        notes=(
            *[f"restored {', '.join(outcomes)}"] * (len(file.arrays) > 1),
            *(named(name, note) for name, o in outcomes.items() for note in o.notes),
            *notes,
        ),
        findings={
            named(n, k): named(n, v) for n, o in outcomes.items() for k, v in o.findings.items()
        },
    )


def restore_archive(job: Job, options: Options, resources: Resources) -> Outcome:
    kind, outcomes = formats.format_of(job.source), dict[str, Outcome]()
    own = {
        keyword: name_and_value(m)[0] for keyword, m in job.masks.items() if m.path == job.source
    }

    def fit(content: Content) -> dict[str, Bools]:
        """A mask in the file itself is for the variables that have its dimensions."""
        for_others = [k for k in own if any(marks[k].dims) and not marks[k].has_dims_of(content)]
        notes.extend(f"--{keyword} has dimensions that {name} lacks" for keyword in for_others)
        return {k: m.fitted(k, content, False) for k, m in marks.items() if k not in for_others}

    def put(after: Content, std: Any, changed: bool = True) -> None:
        if changed:
            put_result(name, after)
        if options.std:
            put_std(name, std_content(after, std))

    with ExitStack() as held:
        with kind.reading():
            file: Archive = held.enter_context(kind.module().Opened(job.source))
            names = file.chosen(options.variable, list(own.values()))
            lazy = {name: _if_too_large(file, name) for name in names}
        if any(lazy.values()):
            resources.admit((limits.memory() // limits.bytes_needed((1,), bool),), bool)
        else:
            sizes = {name: (file.arrays[name].shape, file.arrays[name].dtype) for name in names}
            resources.admit(*max(sizes.values(), key=lambda size: limits.bytes_needed(*size)))
        marks, notes = checked_masks(job, partial(_read_mask, job, file, resources))
        draft = held.enter_context(resources.draft(job.target))
        check, shown = partial(check_writable, job, options), None
        with ExitStack() as writing:
            suffix = formats.suffix_of(job.target)
            if options.std:
                std_draft = held.enter_context(resources.draft(job.std))
                put_std = writing.enter_context(file.std_to(std_draft, suffix))
            put_result = writing.enter_context(file.copied_to(draft, suffix))
            for name, report in zip(names, stages_of(resources.report, len(names)), strict=True):
                lent = replace(resources, report=report)
                if content := lazy[name]:
                    check(content)
                    outcomes[name] = _in_blocks(content, fit(content), options, lent, put)
                    continue
                with kind.reading():
                    content = file.content(name)
                try:
                    done = restored(content, fit, check, options, lent)
                except ValueError as error:
                    if str(error) != NOTHING_OBSERVED or len(names) == 1:
                        raise ValueError(f"{name}: {error}") from None
                    notes.append(f"{name} has no observed entry, so it is left as it is")
                    continue
                outcomes[name] = done.outcome
                put(done.after, done.std, done.after.data.tobytes() != content.data.tobytes())
                shown = shown or (done if options.preview else None)
        if shown:
            with resources.draft(job.preview) as picture:
                shown.draw(picture)
    return _together(
        outcomes, file, notes + ["it gets no preview"] * (options.preview and not shown)
    )
