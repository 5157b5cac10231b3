"""The speed of the grouped method's hot kernels, beside NumPy's sgemm, on one thread.

`python -m asv_benchmarks.grouped_kernels` prints a Markdown table. The sizes are those of the last
pass of a default call. Only useful operations count: not padding, nor the mirrored half of a
symmetric matrix.
"""

import math
import timeit
from functools import cache
from unittest.mock import patch as replaced

import numpy as np
from numba import njit
from threadpoolctl import threadpool_limits

import fastktd
from fastktd.kernels import dense, matching, stacks
from fastktd.kernels.conditioning import Conditioning
from fastktd.kernels.shrinking import Shrinkage
from fastktd.methods.grouped.sweep import Sweep

from . import samples

_LOST, _SIGMA = 0.8, 0.1
_CALLS = 500  # made by compiled code, so that Python's overhead does not count
_LARGE = 1024  # where sgemm is near the core's limit


@cache
def _repeater(step):
    @njit(_nrt=False)
    def repeat(*arguments):
        for _ in range(_CALLS):
            step(*arguments)

    return repeat


def _seconds(call):
    call()
    return min(timeit.repeat(call, number=1, repeat=7))


def _rate(operations, step, *arguments):
    return operations * _CALLS / _seconds(lambda: _repeater(step)(*arguments)) / 1e9


def _random(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _padded(matrix):
    result = dense.matrices(1, *matrix.shape)[0]
    result[: matrix.shape[0], : matrix.shape[1]] = matrix
    return result


def _covariance(size):
    terms = _random(2 * size, size)
    return _padded(terms.T @ terms / len(terms))


def sgemm(rows, inner, columns):
    """NumPy's matmul, on a stack of products small enough to stay in the cache."""
    count = max((1 << 16) // (rows * inner + inner * columns + rows * columns), 1)
    a, b, out = (
        _random(count, rows, inner),
        _random(count, inner, columns),
        _random(count, rows, columns),
    )
    calls = range(max(_CALLS // count, 1) if count > 1 else 1)
    seconds = _seconds(lambda: [np.matmul(a, b, out) for _ in calls])
    return 2 * rows * inner * columns * count * len(calls) / seconds / 1e9


def gram(terms, order):
    arguments = _covariance(order), _padded(_random(terms, order)), terms, order
    rate = _rate(terms * order * (order + 1), dense.gram, *arguments)
    return "gram", f"{terms} × {order}", rate, sgemm(order, terms, order)


def _stacked(matrix):
    """A stack of copies of `matrix`."""
    result = stacks.stacks(1, *matrix.shape)[0]
    result[: matrix.shape[0], : matrix.shape[1] * stacks.DEPTH] = matrix.repeat(stacks.DEPTH, 1)
    return result


def grams(terms, order):
    arguments = stacks.stacks(1, order, order)[0], _stacked(_random(terms, order)), terms, order
    rate = _rate(stacks.DEPTH * terms * order * (order + 1), stacks.grams, *arguments)
    return "grams", f"{terms} × {order}", rate, sgemm(order, terms, order)


def factorise(order):
    """Each call factorises the result of the last, which stays diagonal."""
    arguments = _stacked(np.eye(order)), order, np.ones(stacks.DEPTH, np.float32)
    rate = _rate(stacks.DEPTH * order**3 / 3, stacks.factorise, *arguments)
    return "factorise", f"{order} × {order}", rate, sgemm(order, order, order)


def solve(order, columns):
    arguments = _stacked(_random(order, columns)), _stacked(np.eye(order)), order, columns
    rate = _rate(stacks.DEPTH * 2 * order**2 * columns, stacks.solve, *arguments)
    return "solve", f"{order} × {order} × {columns}", rate, sgemm(order, order, columns)


@njit(_nrt=False)
def _match_all(search, found, guide, group):
    count = 0
    for task in range(len(search.tiles)):
        for number in range(matching.reference_count(search, task)):
            count += matching.match(found, guide, search, task, number, group)
    return count


def match(canvas, sweep, group, picture):
    """Three operations for each sample compared. The time includes choosing the nearest."""
    launches = []
    sweep.run(canvas, lambda _, *launch: launches.append(launch), group, lambda done: None)
    search, every = launches[0]
    found = matching.Matches(*(rows[0] for rows in every))
    arguments = search, found, canvas.holding(picture[None]), group
    candidates, compared = math.prod(sweep.window), search.samples.size
    operations = 3 * candidates * compared * _match_all(*arguments)
    rate = operations / _seconds(lambda: _match_all(*arguments)) / 1e9
    return "match", f"{group} of {candidates}, on {compared} samples", rate, None


def _last_pass(function, data):
    """The canvas, the geometry and the kernel's settings in the last pass of `function(data)`."""
    with replaced.object(Sweep, "run", autospec=True, side_effect=Sweep.run) as run:
        function(data, threads=1)
    sweep, canvas, *rest = run.call_args.args
    return canvas, sweep, next(a for a in rest if isinstance(a, Conditioning | Shrinkage))


def rows():
    """(task, kernel, size, its GFLOP/s, sgemm's on a product of that size)."""
    truth = samples.grey(384)
    canvas, sweep, how = _last_pass(fastktd.complete, samples.dropped(truth, _LOST))
    size = math.prod(sweep.patch)
    yield "complete", *match(canvas, sweep, how.group, truth)
    yield "complete", *gram(how.group, size)
    yield "complete", *factorise(round((1 - _LOST) * size))

    canvas, sweep, how = _last_pass(fastktd.denoise, samples.noisy(truth, _SIGMA))
    size = math.prod(sweep.patch)
    terms, order = (size, how.group) if how.mixes_patches else (how.group, size)
    yield "denoise", *match(canvas, sweep, how.group, truth)
    yield "denoise", *grams(terms, order)
    yield "denoise", *factorise(order)
    yield "denoise", *solve(order, how.kept)


def main():
    print("| Task | Kernel | Size | Useful GFLOP/s | `sgemm` at that size |")
    print("|---|---|---|--:|--:|")
    with threadpool_limits(1):
        for task, name, size, rate, rival in rows():
            print(f"| {task} | {name} | {size} | {rate:.0f} | {f'{rival:.0f}' if rival else '–'} |")
        print(f"| | `sgemm` | {_LARGE} × {_LARGE} × {_LARGE} | | {sgemm(*[_LARGE] * 3):.0f} |")


if __name__ == "__main__":
    main()
