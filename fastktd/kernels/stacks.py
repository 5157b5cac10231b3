"""Algebra on DEPTH small matrices at once, one in each vector lane.

A factorisation of one small matrix waits on each pivot, and wastes lanes on its triangle. A stack
of them runs at the rate of a product, whatever their size.

A stack is a 2-D buffer in which entry (i, j) of matrix k is at [i, j · DEPTH + k]. Rows and
columns are worked on PANEL at a time, so it is padded to that, and holds only finite numbers.
"""

from typing import Any

import numpy as np

from fastktd.kernels.dense import PANEL, ZERO, buffer
from fastktd.runtime.arrays import Floats
from fastktd.runtime.compiling import inlined, step
from fastktd.runtime.shuffles import RUN, repeated
from fastktd.runtime.simd import MANY_REGISTERS, load, maximum, minimum, root, splat, store

DEPTH, _COLUMNS = (16, 4) if MANY_REGISTERS else (8, 2)
_WIDTH = DEPTH * _COLUMNS
#: One number for each matrix of a stack, or for each of _COLUMNS columns of them.
Lanes = Any


def stacks(count: int, rows: int, columns: int) -> Floats:
    """`count` stacks, with room for a run past either end. Odd rows spread over the cache."""
    return buffer(count, rows + RUN, (columns + RUN | 1) * DEPTH)


@inlined
def _entry(a: Floats, place: int) -> Lanes:
    return repeated(load(a, place, DEPTH), _COLUMNS)


@inlined
def _block(
    a: Floats, start: int, a_row: int, a_step: int, b: Floats, place: int, b_step: int, count: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Σ_i a[start + r · a_row + i · a_step] · b[place + i · b_step], for each row r of a panel."""
    sum0 = sum1 = sum2 = sum3 = splat(0, _WIDTH)
    for _ in range(count):
        values = load(b, place, _WIDTH)
        sum0 = sum0 + values * _entry(a, start)
        sum1 = sum1 + values * _entry(a, start + a_row)
        sum2 = sum2 + values * _entry(a, start + 2 * a_row)
        sum3 = sum3 + values * _entry(a, start + 3 * a_row)
        start, place = start + a_step, place + b_step
    return sum0, sum1, sum2, sum3


@step
def _panel(
    out: Floats, row: int, begin: int, end: int, a: Floats, start: int, a_row: int, a_step: int,
    b: Floats, count: int,
) -> None:  # fmt: skip
    stride = out.shape[1]
    for column in range(begin * DEPTH, end * DEPTH, _WIDTH):
        sum0, sum1, sum2, sum3 = _block(a, start, a_row, a_step, b, column, b.shape[1], count)
        store(out, row * stride + column, sum0)
        store(out, (row + 1) * stride + column, sum1)
        store(out, (row + 2) * stride + column, sum2)
        store(out, (row + 3) * stride + column, sum3)


@inlined
def products(out: Floats, a: Floats, b: Floats, rows: int, inner: int, columns: int) -> None:
    """out = a · b, with a of rows × inner and b of inner × columns."""
    for row in range(0, rows, PANEL):
        _panel(out, row, ZERO, columns, a, row * a.shape[1], a.shape[1], ZERO + DEPTH, b, inner)


@inlined
def grams(out: Floats, a: Floats, rows: int, columns: int) -> None:
    """The upper triangle of out = aᵀ · a, with a of rows × columns."""
    for row in range(0, columns, PANEL):
        _panel(out, row, row, columns, a, row * DEPTH, ZERO + DEPTH, a.shape[1], a, rows)


@step
def _substitute(
    b: Floats, first: int, b_step: int, begin: int, end: int, u: Floats, corner: int, u_row: int,
    u_step: int, done: int,
) -> None:  # fmt: skip
    """One panel of a triangular solve, in columns begin:end, after the `done` rows before it.

    The panel's rows start at `first` and are `b_step` apart. Row r's multiplier for row i of the
    panel is at corner + r · u_row + i · u_step. With negative steps this solves backward.
    """
    corner1, corner2, corner3 = corner + u_row, corner + 2 * u_row, corner + 3 * u_row
    for place in range(first + begin * DEPTH, first + end * DEPTH, _WIDTH):
        start, earliest = corner - done * u_step, place - done * b_step
        sum0, sum1, sum2, sum3 = _block(u, start, u_row, u_step, b, earliest, b_step, done)
        row0 = (load(b, place, _WIDTH) - sum0) * _entry(u, corner)
        row1 = load(b, place + b_step, _WIDTH) - sum1 - row0 * _entry(u, corner1)
        row2 = load(b, place + 2 * b_step, _WIDTH) - sum2 - row0 * _entry(u, corner2)
        row3 = load(b, place + 3 * b_step, _WIDTH) - sum3 - row0 * _entry(u, corner3)
        row1 = row1 * _entry(u, corner1 + u_step)
        row2 = (row2 - row1 * _entry(u, corner2 + u_step)) * _entry(u, corner2 + 2 * u_step)
        row3 = row3 - row1 * _entry(u, corner3 + u_step) - row2 * _entry(u, corner3 + 2 * u_step)
        store(b, place + 3 * b_step, row3 * _entry(u, corner3 + 3 * u_step))
        store(b, place + 2 * b_step, row2)
        store(b, place + b_step, row1)
        store(b, place, row0)


@step
def factorise(a: Floats, size: int, ridges: Floats) -> None:
    """Replace the upper triangle of a by U, where Uᵀ·U = a + ridge·I, with its diagonal inverted.

    A pivot that rounding has pushed under half the ridge is dropped: its row becomes zero.
    """
    stride, ridge = a.shape[1], load(ridges, 0, DEPTH)
    floor = ridge * np.float32(0.5)
    for row in range(0, size, PANEL):
        corner = row * stride + row * DEPTH
        for column in range(0, PANEL * DEPTH, _WIDTH):
            sums = _block(a, row * DEPTH, DEPTH, stride, a, row * DEPTH + column, stride, row)
            for r, explained in enumerate(sums):
                place = corner + r * stride + column
                store(a, place, load(a, place, _WIDTH) - explained)
        for r in range(PANEL):
            pivot = corner + r * (stride + DEPTH)
            left = load(a, pivot, DEPTH) + ridge
            used = minimum(maximum(left - floor, 0) * np.float32(1e30), np.float32(row + r < size))
            scale = used / root(maximum(left, floor))
            store(a, pivot, scale)
            for j in range(1, PANEL - r):
                multiplier = load(a, pivot + j * DEPTH, DEPTH) * scale
                store(a, pivot + j * DEPTH, multiplier)
                for i in range(1, j + 1):
                    place = pivot + i * stride + j * DEPTH
                    above = load(a, pivot + i * DEPTH, DEPTH)
                    store(a, place, load(a, place, DEPTH) - above * multiplier)
        _substitute(
            a, row * stride, stride, row + PANEL, size, a, corner, ZERO + DEPTH, stride, row
        )


@step
def solve(b: Floats, u: Floats, size: int, columns: int) -> None:
    """Replace b, of size × columns, by (Uᵀ·U)⁻¹ · b, for `u` from `factorise`."""
    b_step, down, right = b.shape[1], u.shape[1], ZERO + DEPTH
    for row in range(0, size, PANEL):
        _substitute(
            b, row * b_step, b_step, ZERO, columns, u, row * (down + right), right, down, row
        )
    last = (size - 1) | (PANEL - 1)
    for row in range(last, 0, -PANEL):
        corner = row * (down + right)
        _substitute(b, row * b_step, -b_step, ZERO, columns, u, corner, -down, -right, last - row)
