"""Small dense float32 algebra, blocked in registers.

A matrix is a C-contiguous 2-D buffer, usually larger than its contents. Rows are worked on
PANEL at a time and columns LANES at a time, so buffers are padded to those and hold only finite
numbers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastktd.runtime.arrays import Floats
from fastktd.runtime.compiling import inlined, step
from fastktd.runtime.shuffles import RUN, transpose_tile
from fastktd.runtime.simd import LANES, MANY_REGISTERS, at, load, put, splat, store

PANEL = 4
#: Unused entries between two workers' scratch, so that neither prefetches the other's.
APART = 128 * LANES
Four = tuple[int, int, int, int]


def buffer(*shape: int) -> Floats:
    """Zeros that start on a cache line, as do rows that are whole vectors long."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LANES, np.float32)
    skip = -(memory.ctypes.data // 4) % LANES
    return memory[skip : skip + size].reshape(shape)


def matrices(count: int, rows: int, columns: int) -> Floats:
    """`count` padded buffers. An odd number of cache lines a row spreads rows over the cache."""
    stride = (-(-(columns + 8) // LANES) | 1) * LANES
    spare = -(-APART // stride) if count > 1 else 0
    return buffer(count, -(-(rows + spare) // LANES) * LANES, stride)


@inlined
def whole_lanes(count: int) -> int:
    return (count + LANES - 1) & -LANES


def _tile(left: int, right: int) -> Callable[..., None]:
    """A PANEL × (left + right) block of a product. LLVM splits only power-of-two widths well."""

    @inlined
    def tile(
        out: Floats, row: int, column: int, a: Floats, picks: Four, a_step: int, b: Floats,
        first: int, last: int,
    ) -> None:  # fmt: skip
        left0 = left1 = left2 = left3 = splat(0, left)
        right0 = right1 = right2 = right3 = splat(0, right)
        for inner in range(first, last):
            place, shift = inner * b.shape[1] + column, inner * a_step
            b_left, b_right = load(b, place, left), load(b, place + left, right)
            a0, a1 = at(a, picks[0] + shift), at(a, picks[1] + shift)
            a2, a3 = at(a, picks[2] + shift), at(a, picks[3] + shift)
            left0, right0 = left0 + b_left * a0, right0 + b_right * a0
            left1, right1 = left1 + b_left * a1, right1 + b_right * a1
            left2, right2 = left2 + b_left * a2, right2 + b_right * a2
            left3, right3 = left3 + b_left * a3, right3 + b_right * a3
        to0, to1, to2, to3 = _evenly(row * out.shape[1] + column, out.shape[1])
        store(out, to0, left0)
        store(out, to1, left1)
        store(out, to2, left2)
        store(out, to3, left3)
        store(out, to0 + left, right0)
        store(out, to1 + left, right1)
        store(out, to2 + left, right2)
        store(out, to3 + left, right3)

    return tile


_tile1, _tile2, _tile3, _tile4 = _tile(8, 8), _tile(16, 16), _tile(32, 16), _tile(32, 32)


@step
def _panel_product(
    out: Floats, row: int, begin: int, end: int, a: Floats, picks: Four, a_step: int, b: Floats,
    first: int, last: int,
) -> None:  # fmt: skip
    """out[row + r, begin:end] = Σ_i a.flat[picks[r] + i·a_step] · b[i], for first ≤ i < last."""
    while begin < end:
        vectors = (end - begin) // LANES
        if not MANY_REGISTERS or vectors == 1:
            _tile1(out, row, begin, a, picks, a_step, b, first, last)
            begin += LANES
        elif vectors == 2:
            _tile2(out, row, begin, a, picks, a_step, b, first, last)
            begin += 2 * LANES
        elif vectors in (3, 5):
            _tile3(out, row, begin, a, picks, a_step, b, first, last)
            begin += 3 * LANES
        else:
            _tile4(out, row, begin, a, picks, a_step, b, first, last)
            begin += 4 * LANES


@inlined
def _evenly(start: int, spacing: int) -> Four:
    return start, start + spacing, start + 2 * spacing, start + 3 * spacing


#: Not a literal, for which Numba would compile each callee once more.
ZERO: Any = np.int64(0)


@step
def product(out: Floats, a: Floats, b: Floats, rows: int, inner: int, columns: int) -> None:
    """out = a · b, with a of rows × inner and b of inner × columns."""
    for row in range(0, rows, PANEL):
        picks = _evenly(row * a.shape[1], a.shape[1])
        _panel_product(out, row, ZERO, whole_lanes(columns), a, picks, ZERO + 1, b, ZERO, inner)


@step
def _gram(out: Floats, a: Floats, rows: int, columns: int, triangular: int) -> None:
    width, stride = whole_lanes(columns), out.shape[1]
    for row in range(0, columns, PANEL):
        first = row * triangular
        end = (row & -LANES) + LANES
        _panel_product(out, row, ZERO, end, a, _evenly(row, 1), a.shape[1], a, first, rows)
    for row in range(LANES, width, RUN):
        for column in range(0, row & -LANES, RUN):
            transpose_tile(out, row * stride + column, stride, out, column * stride + row, stride)


@inlined
def gram(out: Floats, a: Floats, rows: int, columns: int) -> None:
    """out = aᵀ · a, with a of rows × columns."""
    _gram(out, a, rows, columns, ZERO)


@step
def scale_and_add(a: Floats, size: int, scale: np.float32, b: Floats) -> None:
    """a = scale · a + b, for square matrices in buffers of one shape."""
    for row in range(size):
        for place in range(row * a.shape[1], row * a.shape[1] + size, LANES):
            store(a, place, load(a, place, LANES) * scale + load(b, place, LANES))


@inlined
def trace(a: Floats, size: int) -> np.float32:
    result = np.float32(0)
    for entry in range(size):
        result += at(a, entry * a.shape[1] + entry)
    return result


@inlined
def _inverse_root(variance: np.float32, floor: np.float32, used: bool) -> np.float32:
    """A pivot's scale. One that rounding has pushed under the floor is dropped."""
    return np.float32(1) / np.sqrt(variance) if used and variance > floor else np.float32(0)


@inlined
def _panel_pivots(
    a: Floats, picks: Four, factor: Floats, row: int, ridge: np.float32, count: int, scales: Floats
) -> tuple[np.float32, ...]:
    """Factor a panel's 4 × 4 block, a[picks, picks] less the products held in `factor`'s rows.

    Returns the six multipliers under the diagonal, and stores the diagonal's inverse in `scales`.
    """
    p0, p1, p2, p3 = picks
    a0, a1, a2, a3 = p0 * a.shape[1], p1 * a.shape[1], p2 * a.shape[1], p3 * a.shape[1]
    f0, f1, f2, f3 = _evenly(row * factor.shape[1], factor.shape[1])
    floor = np.float32(0.5) * ridge
    s0 = _inverse_root(at(a, a0 + p0) - at(factor, f0 + p0) + ridge, floor, row < count)
    m10 = (at(a, a0 + p1) - at(factor, f0 + p1)) * s0
    m20 = (at(a, a0 + p2) - at(factor, f0 + p2)) * s0
    m30 = (at(a, a0 + p3) - at(factor, f0 + p3)) * s0
    left = at(a, a1 + p1) - at(factor, f1 + p1) + ridge
    s1 = _inverse_root(left - m10 * m10, floor, row + 1 < count)
    m21 = (at(a, a1 + p2) - at(factor, f1 + p2) - m20 * m10) * s1
    m31 = (at(a, a1 + p3) - at(factor, f1 + p3) - m30 * m10) * s1
    left = at(a, a2 + p2) - at(factor, f2 + p2) + ridge - m20 * m20
    s2 = _inverse_root(left - m21 * m21, floor, row + 2 < count)
    m32 = (at(a, a2 + p3) - at(factor, f2 + p3) - m30 * m20 - m31 * m21) * s2
    left = at(a, a3 + p3) - at(factor, f3 + p3) + ridge - m30 * m30 - m31 * m31
    s3 = _inverse_root(left - m32 * m32, floor, row + 3 < count)
    put(scales, row, s0)
    put(scales, row + 1, s1)
    put(scales, row + 2, s2)
    put(scales, row + 3, s3)
    return m10, m20, m30, m21, m31, m32


@inlined
def _panel_solve(
    a: Floats, picks: Four, factor: Floats, row: int, begin: int, end: int,
    multipliers: tuple[np.float32, ...], scales: Floats,
) -> None:  # fmt: skip
    """Replace the products in a panel of `factor` by L⁻¹ (a[picks] − products)."""
    m10, m20, m30, m21, m31, m32 = multipliers
    s0, s1, s2, s3 = at(scales, row), at(scales, row + 1), at(scales, row + 2), at(scales, row + 3)
    f0, f1, f2, f3 = _evenly(row * factor.shape[1], factor.shape[1])
    stride = a.shape[1]
    for i in range(begin, end, LANES):
        r0 = (load(a, picks[0] * stride + i, LANES) - load(factor, f0 + i, LANES)) * s0
        r1 = load(a, picks[1] * stride + i, LANES) - load(factor, f1 + i, LANES)
        r2 = load(a, picks[2] * stride + i, LANES) - load(factor, f2 + i, LANES)
        r3 = load(a, picks[3] * stride + i, LANES) - load(factor, f3 + i, LANES)
        r1 = (r1 - r0 * m10) * s1
        r2 = (r2 - r0 * m20 - r1 * m21) * s2
        store(factor, f0 + i, r0)
        store(factor, f1 + i, r1)
        store(factor, f2 + i, r2)
        store(factor, f3 + i, (r3 - r0 * m30 - r1 * m31 - r2 * m32) * s3)


@step
def invert(
    a: Floats, size: int, ridge: np.float32, identity: Floats, upper: Floats, lower: Floats,
    scales: Floats,
) -> None:  # fmt: skip
    """Replace a by (a + ridge·I)⁻¹ = L⁻ᵀ·L⁻¹, overwriting `upper` with Lᵀ and `lower` with L⁻¹."""
    width, stride = whole_lanes(size), upper.shape[1]
    for row in range(0, size, PANEL):
        picks, diagonal = _evenly(row, 1), row & -LANES
        _panel_product(upper, row, diagonal, width, upper, picks, stride, upper, ZERO, row)
        _panel_product(lower, row, ZERO, diagonal + LANES, upper, picks, stride, lower, ZERO, row)
        multipliers = _panel_pivots(a, picks, upper, row, ridge, size, scales)
        _panel_solve(a, picks, upper, row, diagonal, width, multipliers, scales)
        _panel_solve(identity, picks, lower, row, ZERO, diagonal + LANES, multipliers, scales)
    _gram(a, lower, size, size, ZERO + 1)
