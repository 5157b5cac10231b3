"""A reduction of a Dask array that shares no task with the array's other users."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten, get, get_dependencies, istask

from fastktd.runtime.arrays import Array


def _evaluate(key: Any, task: Any, needs: list[Any], *values: Any) -> Any:
    """The result of `task`, given the `values` of the keys that it `needs`."""
    return get({key: task}, [key], dict(zip(needs, values, strict=True)))[0]


def reduced_apart(function: Callable[[list[Array]], Array], array: Any) -> Any:
    """`function` of the list of all chunks of `array`, as a lazy array of one object.

    Every task that leads to it gets a name of its own, so that Dask reads the data twice and
    does not hold all of it in between. (Dask's `clone` leaves the names inside tasks unchanged.)
    """
    name, keys = f"reduced-{array.name}", list(flatten(array.__dask_keys__()))
    optimised = getattr(array, "__dask_optimize__", lambda graph, keys: graph)  # it is optional
    whole = array.__dask_graph__()
    tasks = dict(optimised(whole, keys))
    old = dict(whole) | tasks  # optimising drops the keys of data on a cluster
    needs = {key: list(get_dependencies(old, key)) for key in tasks}
    # What is in memory already keeps its name.
    computed = (key for key in tasks if needs[key] != [key] and (needs[key] or istask(old[key])))
    names = {key: (f"{name}-part", i) for i, key in enumerate(sorted(computed, key=str))}
    kept = set(chain(*needs.values())) - names.keys()
    graph = {key: old[key] for key in kept}
    for key, new in names.items():
        inputs = (names.get(need, need) for need in needs[key])
        graph[new] = (partial(_evaluate, key, old[key], needs[key]), *inputs)
    empty = da.from_array(np.empty((1,) * array.ndim, object), -1, name=name)
    [last] = flatten(empty.__dask_keys__())
    graph[last] = function, [names[key] for key in keys]
    rebuild, arguments = empty.__dask_postpersist__()
    return rebuild(graph, *arguments)
