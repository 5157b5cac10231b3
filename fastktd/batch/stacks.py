"""The files of a folder as one array, with an axis for them in front."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import DTypeLike

from fastktd.batch.files import Restored, check_writable, formats_of, restored, write_file
from fastktd.batch.jobs import Job, Options, Outcome
from fastktd.batch.resources import Resources
from fastktd.io.content import Content
from fastktd.problem.axes import Layout
from fastktd.runtime.arrays import Bools, Shape


def _grid(content: Content) -> tuple[Any, ...]:
    if not content.georeference:
        return (*content.grid, content.directions)
    from rasterio.crs import CRS

    description = ElementTree.fromstring(content.georeference.description)
    transform, system = (description.findtext(tag) for tag in ("GeoTransform", "SRS"))
    points = [point.attrib for point in description.iter("GCP")]
    numbers = transform and [f"{float(number):.11g}" for number in transform.split(",")]
    return numbers, system and CRS.from_wkt(system), points


def _traits(content: Content) -> dict[str, Any]:
    """What the files of a stack must share."""
    place = content.georeference
    return {
        "shape": (content.data.shape, content.channel_axis, content.alpha is None),
        "type": (content.data.dtype.name, content.colours, content.white_is_zero),
        "grid": (_grid(content), content.orientation),
        "nodata value": content.nodata,
        "scale": (content.slope, content.intercept, place and (place.scales, place.offsets)),
    }


def _read(jobs: Sequence[Job], options: Options, resources: Resources) -> list[Content]:
    claims: list[Shape] = []

    def admit(shape: Shape, dtype: DTypeLike) -> None:
        if not claims:
            resources.admit((len(jobs), *shape), dtype)
        claims.append(shape)
        if shape != claims[0]:
            raise ValueError(f"its shape is {shape}, but that of {jobs[0].source} is {claims[0]}")

    contents: list[Content] = []
    for job in jobs:
        try:
            contents.append(formats_of(job)[0].read(job.source, options.variable, admit))
            first, last = _traits(contents[0]), _traits(contents[-1])
            for trait in (trait for trait in first if first[trait] != last[trait]):
                raise ValueError(f"its {trait} differs from that of {jobs[0].source}")
        except ValueError as error:
            raise ValueError(f"cannot stack {job.source}: {error}") from None
    return contents


def _stack(masks: Sequence[Bools]) -> Bools:
    return np.stack(np.broadcast_arrays(*masks))


def _joined(contents: list[Content]) -> Content:
    first = contents[0]
    channel_axis = Layout.of(first.data.shape, first.channel_axis, ()).channel_axis
    masked = [np.False_ if content.masked is None else content.masked for content in contents]
    return replace(
        first,
        data=np.stack([content.data for content in contents]),
        channel_axis=None if channel_axis is None else channel_axis + 1,
        plane=first.plane and (first.plane[0] + 1, first.plane[1] + 1),
        alpha=None if first.alpha is None else np.stack([content.alpha for content in contents]),  # type: ignore[misc]
        masked=_stack(masked) if any(map(np.ndim, masked)) else None,  # type: ignore[arg-type]
    )


def _member(stack: Content, own: Content, place: int) -> Content:
    """The file `own`, with the values at its `place` in the stack."""
    axis = stack.channel_axis
    return replace(
        own,
        data=stack.data[place],
        channel_axis=axis - 1
        if own.channel_axis == "auto" and isinstance(axis, int) and axis
        else own.channel_axis,
        alpha=None if stack.alpha is None else stack.alpha[place],
        masked=None if stack.masked is None or own.masked is None else stack.masked[place],
        slope=stack.slope,
        intercept=stack.intercept,
    )


def restore_stack(
    jobs: Sequence[Job],
    options: Options,
    resources: Resources,
    draft: Callable[[Job, Path], AbstractContextManager[Path]],
) -> Outcome:
    contents, (source, target) = _read(jobs, options, resources), formats_of(jobs[0])

    def fit(stack: Content) -> dict[str, Bools]:
        masks, one = {}, _member(stack, contents[0], 0)
        for name, mask in jobs[0].masks.items():
            own = [job.masks[name] for job in jobs]
            marks = [resources.read_mask(each) for each in (own if len(set(own)) > 1 else [mask])]
            try:
                masks[name] = _stack([m.fitted(name, one, source.column_major) for m in marks])
            except ValueError:
                if marks[1:] or len(marks[0].marked) != len(jobs):
                    raise
                masks[name] = marks[0].fitted(name, stack, False)  # it has a slice for each file
        return masks

    def check(stack: Content) -> None:
        for place, job in enumerate(jobs):
            check_writable(job, options, _member(stack, contents[place], place))

    done = restored(_joined(contents), fit, check, options, resources, source == target)
    notes = [f"in a stack of {len(jobs)}", *done.outcome.notes]
    for place, (job, own) in enumerate(zip(jobs, contents, strict=True)):
        before, after = (_member(stack, own, place) for stack in (done.before, done.after))
        masks = {name: mask[place % len(mask)] for name, mask in done.masks.items()}
        lent = replace(resources, draft=partial(draft, job))
        std = None if done.std is None else done.std[place]
        notes += write_file(job, options, lent, Restored(before, masks, after, done.outcome, std))
    return replace(done.outcome, notes=tuple(notes))
