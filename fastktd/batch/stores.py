"""One Zarr store, restored block by block on this machine or on a cluster."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastktd.batch.jobs import Job, Mask, Options, Outcome
from fastktd.batch.masks import read_mask
from fastktd.batch.restoring import (
    HOW_TO_MARK_GAPS,
    as_asked,
    asks_for_repairs,
    channel_axis_of,
    outcome_of,
    overruled,
    task_of,
)
from fastktd.batch.store_drafts import BlockWriter, PairWriter, StoreDraft
from fastktd.blocks.grid import Block, Grid
from fastktd.blocks.halos import halos_pay
from fastktd.blocks.overview import Overview
from fastktd.blocks.plan import Plan
from fastktd.blocks.pyramid import Reduction
from fastktd.blocks.stored import StoredSource
from fastktd.blocks.workers import Work, Workers, workers
from fastktd.io import formats, limits
from fastktd.io.content import Content
from fastktd.io.zarr_store import (
    StoredArray,
    copy_without_values,
    few_chunks_at_once,
    find_image,
    remove_partial_writes,
)
from fastktd.problem.description import described
from fastktd.problem.labels import Labels
from fastktd.runtime.arrays import Array
from fastktd.runtime.progress import Report, part, silent
from fastktd.runtime.threads import budget
from fastktd.tasks.filling import Filling

_HALOS_SHARE = 0.02  # of the progress bar


def _mask(name: str, mask: Mask, content: Content) -> Any:
    if formats.is_store(mask.path):
        return StoredArray.at(mask.path / find_image(mask.path, mask.variable).levels[0])
    return read_mask(mask).fitted(name, content, column_major=False)


def _description(job: Job, options: Options, content: Content, has_ranges: bool) -> Any:
    if options.alpha_is_missing:
        raise ValueError("--missing alpha was given, but it has no alpha channel")
    marked = job.masks.keys() - {"ignore"} or content.nodata is not None or has_ranges
    marked = marked or asks_for_repairs(options)
    if options.verb == "complete" and not marked and content.data.dtype.kind in "biu":
        raise ValueError(HOW_TO_MARK_GAPS)
    return {name: _mask(name, mask, content) for name, mask in job.masks.items()} | {
        "nodata": content.nodata,
        "channel_axis": channel_axis_of(content, options),
        "unordered_axes": options.keywords.get("unordered_axes", ()),
    }


def _grid(plan: Plan, source: StoredSource) -> Grid:
    grid = Grid.growing(plan.layout.shape, source.unit, plan.margin)
    if not plan.divisible:
        try:
            limits.bytes_needed(grid.shape, plan.dtype)
        except ValueError as error:
            raise ValueError(f"this method cannot work in blocks, and {error}") from None
    return grid


def _write(
    work: Work, writer: BlockWriter | PairWriter, grid: Grid, pool: Workers, report: Report
) -> int:
    """Write the blocks that are still to do, and return how many were not."""
    pending = [block for block in grid if not writer.is_done(block)]
    earlier = len(grid) - len(pending)
    work = work._replace(write=writer.write, is_done=writer.is_done)
    for done, _ in enumerate(pool.run(work, pending), earlier + 1):
        report(done / len(grid))
    return earlier


def _core(data: StoredArray, block: Block) -> Array:
    return data[block.core]


def _with_halos(
    source: StoredSource, grid: Grid, draft: StoreDraft, pool: Workers, report: Report
) -> StoredSource:
    """`source`, with halos for the data and for each mask whose chunks call for them."""
    arrays = {"data": source.data} | source.masks
    for name, array in arrays.items():
        whole = isinstance(array, StoredArray) and array.shape == grid.shape
        if whole and halos_pay(grid, array.chunk):
            writer = draft.halos_writer(array, grid)
            _write(Work(partial(_core, array)), writer, grid, pool, report)
            arrays[name], report = writer.array, silent
    data = arrays.pop("data")
    return StoredSource(
        data, described(source.keywords | arrays), source.unit, pool, source.validity
    )


def _write_smaller_levels(
    draft: StoreDraft, levels: list[str], nodata: float | None, pool: Workers
) -> None:
    for above, name in pairwise(levels):
        larger, level = StoredArray.at(draft.store / above), StoredArray.at(draft.store / name)
        reduction = Reduction(larger, level.shape, nodata)
        work = Work(reduction.read, reduction.means)
        _write(work, draft.writer(name), reduction.grid(level.unit), pool, silent)


def restore_store(job: Job, options: Options, drafts: list[StoreDraft], report: Report) -> Outcome:
    """Restore one array of a store, into a copy of that store; with `--std`, into two."""
    draft, *of_std = drafts
    image = find_image(job.source, options.variable)
    content = as_asked(image.content, options)
    validity = None if "nodata" in options.keywords else image.validity
    description = _description(job, options, content, bool(validity and validity.needs_mask))
    data = StoredArray.at(job.source / image.levels[0])
    data.check_size()
    with workers(options.scheduler, options.threads) as pool, few_chunks_at_once():
        task, _ = task_of(content, options.verb, options.keywords)
        sample = StoredSource(data, description, data.unit, pool, validity).sample
        with budget(options.threads):
            description = task.described(description, data.shape, sample)
        source = StoredSource(data, description, data.unit, pool, validity)
        if isinstance(task, Filling):
            axis, step = image.time or (None, None)
            labels = Labels(image.levels[0], time_axis=axis)
            task.constraints = replace(task.constraints, labels=labels, step=step)
        plan = Plan.of(task, source, options.keywords.get("dtype"), options.threads)
        grid = _grid(plan, source)
        overview = Overview.of(source.each(plan.tally), plan.layout) if plan.tally else None
        copy, first = partial(copy_without_values, job.source, levels=image.levels), image.levels[0]
        draft.begin(partial(copy, dtype=plan.dtype))
        writer: Any = draft.writer(first)
        for std in of_std:
            std.begin(partial(copy, dtype=task.result_dtype(plan.dtype)["std"], is_std=True))
            writer = PairWriter(writer, std.writer(first), abs(content.slope))
        source = _with_halos(source, grid, draft, pool, part(report, 0, _HALOS_SHARE))
        work = Work(source.padded, partial(plan.result, overview=overview, threads=pool.threads))
        earlier = _write(work, writer, grid, pool, part(report, _HALOS_SHARE, 1))
        for each, nodata in zip(drafts, (content.nodata, None), strict=False):
            _write_smaller_levels(each, image.levels, nodata, pool)
    for each in drafts:
        remove_partial_writes(each.store)
    notes = {
        f"carried on after {earlier} of {len(grid)} blocks": earlier,
        "made the smaller levels anew, from local means": len(image.levels) > 1,
        "a store gets no preview": options.preview,
        f"any value beyond the range of {plan.dtype} is clipped": not np.can_cast(
            data.dtype, plan.dtype
        ),
    } | dict.fromkeys(overruled(image.content, content), True)
    filled = overview.gap_share if overview else None
    return outcome_of(task, content, filled, (note for note, applies in notes.items() if applies))
