"""A task on the user's data, whatever its container: unwrap, run, wrap."""

from collections.abc import Callable, Mapping
from typing import Any

from fastktd.keywords import DEFAULTS, Measuring, Restoring
from fastktd.problem.axes import warn_of_empty_slices
from fastktd.problem.casting import checked_dtype
from fastktd.problem.containers import Unwrapped, is_dask, remasked, unwrap
from fastktd.problem.description import UNSAID, Description, described
from fastktd.problem.problem import Problem, numeric, prepare
from fastktd.problem.units import with_units_axis
from fastktd.runtime.progress import reporting
from fastktd.runtime.threads import budget
from fastktd.tasks.denoising import Denoising
from fastktd.tasks.enhancing import Enhancing
from fastktd.tasks.filling import Filling
from fastktd.tasks.noisy_filling import completing
from fastktd.tasks.task import Task

_TASKS: dict[str, Callable[..., Task]] = {
    "complete": completing,
    "denoise": Denoising,
    "enhance": Enhancing,
}


def task_for(verb: str, keywords: Mapping[str, Any]) -> tuple[Task, Restoring]:
    """The task of `fastktd.<verb>(data, **keywords)`, and the keywords that `run` takes."""
    own = {name: value for name, value in keywords.items() if name not in DEFAULTS}
    shared: Any = {name: keywords.get(name, default) for name, default in DEFAULTS.items()}
    return _TASKS[verb](**own), shared


def _unwrapped(data: Any, keywords: Mapping[str, Any]) -> Unwrapped:
    said = described({name: keywords[name] for name in UNSAID})
    array, given, wrap = unwrap(data, said, keywords.get("dtype"))
    array = array if hasattr(array, "shape") else numeric(array)
    description = with_units_axis(given, array.shape, lambda: _sample(array, given))
    return Unwrapped(array, description, wrap)


def _sample(array: Any, description: Description, with_gaps: bool = False) -> Problem:
    if is_dask(array):
        from fastktd.blocks.lazy import DaskSource

        return DaskSource(array, description).sample(with_gaps)
    return prepare(array, **description)


def sample_of(data: Any, keywords: Measuring, with_gaps: bool = False) -> Problem:
    """The problem in `data`; of a Dask array, a sample."""
    array, description, _ = _unwrapped(data, keywords)
    return _sample(array, description, with_gaps)


def run(task: Task, data: Any, keywords: Restoring) -> Any:
    """The result of `task`, in the container of `data`."""
    dtype, threads = keywords["dtype"], keywords["threads"]
    array, description, wrap = _unwrapped(data, keywords)
    if is_dask(array):
        from fastktd.blocks.lazy import lazy_result

        if keywords["progress"]:
            raise ValueError("progress= cannot follow a lazy result; use Dask's progress bar")
        return wrap(lazy_result(task, array, description, dtype, threads))
    with budget(threads), reporting(keywords["progress"]) as report:
        problem = prepare(array, **description)
        checked_dtype(dtype, problem.data.dtype)
        if isinstance(task, Filling):
            warn_of_empty_slices(problem.layout, problem.observed, problem.gaps, stacklevel=5)
        result = task.merged(problem, task.estimate(problem, report), dtype)
        return wrap(remasked(array, problem, result, task.replaced(problem)))
