"""A task on the user's data, whatever its container: unwrap, run, wrap."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fastktd.keywords import DEFAULTS, Measuring, Restoring
from fastktd.problem.axes import unseen_series
from fastktd.problem.casting import checked_dtype
from fastktd.problem.containers import Unwrapped, is_dask, labelled_like, remasked, unwrap
from fastktd.problem.description import UNSAID, Description, described
from fastktd.problem.labels import Labels
from fastktd.problem.parts import Split, split_up
from fastktd.problem.problem import NOTHING_OBSERVED, Problem, numeric, prepare
from fastktd.problem.time_grid import TimeGrid
from fastktd.problem.units import with_units_axis
from fastktd.runtime.progress import reporting, stages_of
from fastktd.runtime.threads import budget
from fastktd.tasks.deconvolving import Deconvolving
from fastktd.tasks.denoising import denoising
from fastktd.tasks.enhancing import Enhancing
from fastktd.tasks.filling import Filling
from fastktd.tasks.finding import Finding
from fastktd.tasks.noisy_filling import completing, spare_classes
from fastktd.tasks.task import Task
from fastktd.tasks.uncertain_filling import UncertainFilling

_TASKS: dict[str, Callable[..., Task]] = {
    "complete": completing,
    "denoise": denoising,
    "deconvolve": Deconvolving,
    "enhance": Enhancing,
}


def task_for(verb: str, keywords: Mapping[str, Any]) -> tuple[Task, Restoring]:
    """The task of `fastktd.<verb>(data, **keywords)`, and the keywords that `run` takes."""
    own = {name: value for name, value in keywords.items() if name not in DEFAULTS}
    shared: Any = {name: keywords.get(name, default) for name, default in DEFAULTS.items()}
    return _TASKS[verb](**own), shared


def description_in(keywords: Mapping[str, Any]) -> Description:
    return described({name: keywords[name] for name in UNSAID})


def _unwrapped(data: Any, keywords: Mapping[str, Any], task: Task | None = None) -> Unwrapped:
    array, given, wrap = unwrap(data, description_in(keywords), keywords.get("dtype"))
    array = array if hasattr(array, "shape") else numeric(array)
    description = with_units_axis(given, array.shape, lambda: _sample(array, given))
    if task:
        with budget(keywords["threads"]):
            sample = partial(_sample, array, description)
            description = task.described(description, array.shape, sample)
    return Unwrapped(array, description, wrap)


def _sample(array: Any, description: Description, with_gaps: bool = False) -> Problem:
    if is_dask(array):
        from fastktd.blocks.lazy import DaskSource

        return DaskSource(array, description).sample(with_gaps)
    return prepare(array, **description)


def sample_of(
    data: Any, keywords: Measuring, with_gaps: bool = False, task: Task | None = None
) -> Problem:
    """The problem in `data`; of a Dask array, a sample."""
    if split := split_up(data, description_in(keywords), None):
        if len(split.parts) > 1:
            labels = ", ".join(part.label for part in split.parts)
            raise TypeError(f"data has several parts, each in its own units; pass one of {labels}")
        data, keywords = split.parts[0].data, keywords | split.parts[0].description  # type: ignore
    array, description, _ = _unwrapped(data, keywords, task)
    if with_gaps and (grid := TimeGrid.of(Labels.of(data), array.shape)) and not grid.is_even:
        array, description = grid.spread(array, description, as_gaps=False)
    return _sample(array, description, with_gaps)


def run(task: Task, data: Any, keywords: Restoring) -> Any:
    """The result of `task`, in the container of `data`."""
    if split := split_up(data, description_in(keywords), keywords["dtype"]):
        return run_parts(task, split, keywords)
    return _run_whole(task, data, keywords)


def run_parts(task: Task, split: Split, keywords: Restoring, others: Sequence[str] = ()) -> Any:
    """Each part is restored as if it were alone. One that holds no data stays as it is.

    `others` names the container's arrays that are restored by other calls.
    """
    (parts, join, join_new), results, empty = split, [], []
    names = [part.label for part in parts] + list(others)
    with reporting(keywords["progress"]) as report:
        for part, stage in zip(parts, stages_of(report, len(parts)), strict=True):
            own: Any = {**keywords, **part.description, "progress": keywords["progress"] and stage}
            try:  # a task keeps the choices that it has made
                results.append(
                    _run_whole(deepcopy(task) if parts[1:] else task, part.data, own, names)
                )
            except ValueError as error:
                empty.append(part.label)
                if str(error) != NOTHING_OBSERVED or len(empty) == len(parts):
                    raise
                results.append(_of_nothing(task, part.data))
    if empty:
        warnings.warn(f"{', '.join(empty)} has no observed entry, and stays as it is", stacklevel=5)
    if isinstance(task, UncertainFilling):
        return join([fill for fill, _ in results]), (join_new or join)([std for _, std in results])
    return (join_new or join)(results) if isinstance(task, Finding) else join(results)


def _of_nothing(task: Task, data: Any) -> Any:
    """The result for `data`, which has no observed entry."""
    if isinstance(task, Finding):
        return labelled_like(data, np.zeros(data.shape, bool))
    if isinstance(task, UncertainFilling):
        return data, labelled_like(data, np.broadcast_to(np.float32("nan"), data.shape))
    return data


def _pair(data: Any, wrap: Callable[[Any], Any], records: Any) -> tuple[Any, Any]:
    """The fill and its standard deviation, each an array of its own."""
    return wrap(records["fill"].copy()), labelled_like(data, records["std"].copy())


def _marks(data: Any, marks: Any) -> Any:
    """A mask of `data`, which is False where that is masked, and not masked itself."""
    plain = marks.map_blocks(np.ma.getdata) if is_dask(marks) else np.ma.getdata(marks)
    return labelled_like(data, plain)


def _run_whole(task: Task, data: Any, keywords: Restoring, siblings: Sequence[str] = ()) -> Any:
    array, description, wrap = _unwrapped(data, keywords, task)
    if isinstance(task, UncertainFilling):
        wrap = partial(_pair, data, wrap)
    elif isinstance(task, Finding):
        wrap = partial(_marks, data)
    task.repairs.name_axes(getattr(data, "dims", ()))
    if isinstance(task, Filling):
        labels = replace(Labels.of(data), siblings=siblings)
        grid = TimeGrid.of(labels, array.shape)
        task.constraints = replace(
            task.constraints, labels=labels, step=grid.step if grid else None
        )
        if grid and not grid.is_even:
            even, said = grid.spread(array, description, task.constraints.max_gap is not None)
            task.move_onto(grid, array.ndim)
            said = task.described(said, even.shape, partial(_sample, even, said))
            result = grid.gathered(_run_array(task, even, said, keywords))
            return wrap(result.rechunk(array.chunks) if is_dask(array) else result)
    return wrap(_run_array(task, array, description, keywords))


def _run_array(task: Task, array: Any, description: Description, keywords: Restoring) -> Any:
    dtype, threads = keywords["dtype"], keywords["threads"]
    if is_dask(array):
        from fastktd.blocks.lazy import lazy_result

        if keywords["progress"]:
            raise ValueError("progress= cannot follow a lazy result; use Dask's progress bar")
        return lazy_result(task, array, description, dtype, threads)
    with budget(threads), reporting(keywords["progress"]) as report:
        problem = prepare(array, **description)
        checked_dtype(dtype, problem.data.dtype)
        spare_classes(task, problem)
        if isinstance(task, Filling):
            layout = replace(problem.layout, names=task.constraints.labels.slices)
            unseen = unseen_series(layout, problem.observed, problem.gaps, stacklevel=7)
            problem = task.constraints.applied(
                problem, tuple(slice(0, n) for n in layout.shape), unseen
            )
        problem = task.repairs.applied(problem)
        result = task.restored(problem, dtype, report)
        return remasked(array, problem, result, task.replaced(problem))
