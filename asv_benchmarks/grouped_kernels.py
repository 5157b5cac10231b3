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
from fastktd.kernels import dense, patches
from fastktd.kernels.conditioning import Conditioning
from fastktd.kernels.shrinking import Shrinkage
from fastktd.methods.grouped.sweep import Sweep

from . import samples

_LOST, _SIGMA = 0.8, 0.1
_CALLS = 2000  # made by compiled code, so that Python's overhead does not count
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


def product(rows, inner, columns):
    arrays = (_padded(_random(*s)) for s in [(rows, columns), (rows, inner), (inner, columns)])
    rate = _rate(2 * rows * inner * columns, dense.product, *arrays, rows, inner, columns)
    return "product", f"{rows} × {inner} × {columns}", rate, sgemm(rows, inner, columns)


def invert(order):
    """Each call inverts the result of the last, which the ridge keeps well conditioned."""
    scratch = *dense.matrices(2, order, order), dense.buffer(order + dense.PANEL)
    arguments = _covariance(order), order, np.float32(1), _padded(np.eye(order)), *scratch
    rate = _rate(order**3, dense.invert, *arguments)
    return "invert", f"{order} × {order}", rate, sgemm(order, order, order)


def partial_cholesky(seen, size):
    """A factorisation of the observed block, and a triangular solve for the other columns."""
    pivots, scales = np.random.default_rng(0).permutation(size), dense.buffer(size)
    arguments = _covariance(size), scales, _covariance(size), size, pivots, seen, np.float32(0.01)
    rate = _rate(seen**3 / 3 + seen**2 * (size - seen), dense.partial_cholesky, *arguments)
    return "partial_cholesky", f"{seen} of {size}", rate, sgemm(seen, seen, size)


@njit(_nrt=False)
def _match_all(search, found, guide, group):
    count = 0
    for task in range(len(search.tiles)):
        for number in range(patches.reference_count(search, task)):
            base, origin, own = patches.reference(search, task, number)
            patches.match(found, guide, search, base, origin, own, group)
            count += 1
    return count


def matching(canvas, sweep, group, picture):
    """Three operations for each sample compared. The time includes choosing the nearest."""
    launches = []
    sweep.run(canvas, lambda _, *launch: launches.append(launch), group, lambda done: None)
    search, every = launches[0]
    found = patches.Matches(*(rows[0] for rows in every))
    arguments = search, found, canvas.holding(picture[None]), group
    candidates, compared = math.prod(sweep.window), search.samples.size
    operations = 3 * candidates * compared * _match_all(*arguments)
    rate = operations / _seconds(lambda: _match_all(*arguments)) / 1e9
    return "matching", f"{group} of {candidates}, on {compared} samples", rate, None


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
    yield "complete", *matching(canvas, sweep, how.group, truth)
    yield "complete", *gram(how.group, size)
    yield "complete", *partial_cholesky(round((1 - _LOST) * size), size)

    canvas, sweep, how = _last_pass(fastktd.denoise, samples.noisy(truth, _SIGMA))
    size = math.prod(sweep.patch)
    terms, order = (size, how.group) if how.mixes_patches else (how.group, size)
    yield "denoise", *matching(canvas, sweep, how.group, truth)
    yield "denoise", *gram(terms, order)
    yield "denoise", *invert(order)
    yield "denoise", *product(how.kept, order, size)


def main():
    print("| Task | Kernel | Size | Useful GFLOP/s | `sgemm` at that size |")
    print("|---|---|---|--:|--:|")
    with threadpool_limits(1):
        for task, name, size, rate, rival in rows():
            print(f"| {task} | {name} | {size} | {rate:.0f} | {f'{rival:.0f}' if rival else '–'} |")
        print(f"| | `sgemm` | {_LARGE} × {_LARGE} × {_LARGE} | | {sgemm(*[_LARGE] * 3):.0f} |")


if __name__ == "__main__":
    main()
