"""Alternating least squares for a sum of outer products, on listed entries only.

`factors` stacks every axis's factor matrix, with `MOST_TERMS` columns of which those past `rank`
are zero. `rows[e, n]` is the row of `factors` that entry e takes from axis n.
"""

import numpy as np
from numpy.typing import NDArray

from fastktd.runtime.arrays import Doubles, Floats, Indices
from fastktd.runtime.compiling import compiled, inlined, step
from fastktd.runtime.simd import LANES, at, load, splat, store, total

MOST_TERMS = 2 * LANES
#: Entries whose products are summed into the normal equations together.
BATCH = 4

Rows = NDArray[np.int32]


@inlined
def _product(factors: Floats, rows: Rows, entry: int, skipped: int, column: int):  # type: ignore[no-untyped-def]
    product = splat(1.0, LANES)
    for axis in range(rows.shape[1]):
        if axis != skipped:
            row = at(rows, entry * rows.shape[1] + axis)
            product *= load(factors, row * MOST_TERMS + column, LANES)
    return product


@compiled
def evaluate(factors: Floats, rank: int, rows: Rows, out: Floats) -> None:
    """out[e] = Σ_r Π_n factors[rows[e, n], r]."""
    for entry in range(len(rows)):
        sums = splat(0.0, LANES)
        for column in range(0, rank, LANES):
            sums += _product(factors, rows, entry, -1, column)
        out[entry] = total(sums)


@step
def _add_batch(products: Floats, misses: Floats, rank: int, sums: Floats) -> None:
    """sums[:rank] += ZᵀZ, on and below the diagonal, and sums[MOST_TERMS] += missesᵀZ."""
    for column in range(0, rank, LANES):
        a = load(products, column, LANES)
        b = load(products, MOST_TERMS + column, LANES)
        c = load(products, 2 * MOST_TERMS + column, LANES)
        d = load(products, 3 * MOST_TERMS + column, LANES)
        for i in range(column, rank):
            new = a * at(products, i) + b * at(products, MOST_TERMS + i)
            new += c * at(products, 2 * MOST_TERMS + i) + d * at(products, 3 * MOST_TERMS + i)
            place = i * MOST_TERMS + column
            store(sums, place, load(sums, place, LANES) + new)
        new = a * misses[0] + b * misses[1] + c * misses[2] + d * misses[3]
        place = MOST_TERMS * MOST_TERMS + column
        store(sums, place, load(sums, place, LANES) + new)


@step
def _solve(system: Doubles, rank: int) -> None:
    """Cholesky in place on the lower triangle; row `rank` holds the right side, then the answer."""
    for i in range(rank + 1):
        for j in range(min(i + 1, rank)):
            rest = system[i, j]
            for k in range(j):
                rest -= system[i, k] * system[j, k]
            system[i, j] = rest * system[j, j] if j < i else 1 / np.sqrt(max(rest, 1e-30))
    for i in range(rank - 1, -1, -1):
        system[rank, i] *= system[i, i]
        for k in range(i):
            system[rank, k] -= system[rank, i] * system[i, k]


@compiled
def refit_axis(
    factors: Floats,
    rank: int,
    axis: int,
    first: int,
    rows: Rows,
    values: Floats,
    order: Rows,
    starts: Indices,
    ridge: Doubles,
    scratch: tuple[Floats, Floats, Floats, Doubles],
) -> None:
    """Overwrite each row u of one axis with the minimiser of ‖y − Zu‖² + Σ_r ridge[r]·u_r².

    Row `first + i` has the entries `order[starts[i]:starts[i + 1]]`. It moves by a slightly damped
    step computed from the residuals, so that float32 sums do not limit the final accuracy.
    """
    products, misses, sums, system = scratch
    for index in range(len(starts) - 1):
        row = first + index
        for place in range(0, sums.size, LANES):
            store(sums, place, splat(0.0, LANES))
        for start in range(starts[index], starts[index + 1], BATCH):
            for slot in range(BATCH):
                entry = at(order, min(start + slot, starts[index + 1] - 1))
                present = np.float32(start + slot < starts[index + 1])
                fit = splat(0.0, LANES)
                for column in range(0, rank, LANES):
                    product = _product(factors, rows, entry, axis, column) * present
                    store(products, slot * MOST_TERMS + column, product)
                    fit += product * load(factors, row * MOST_TERMS + column, LANES)
                misses[slot] = at(values, entry) - total(fit)
            _add_batch(products, misses, rank, sums)
        for i in range(rank):
            for j in range(i):
                system[i, j] = sums[i, j]
            system[i, i] = sums[i, i] * (1 + 1e-4) + ridge[i]
            system[rank, i] = sums[MOST_TERMS, i] - ridge[i] * factors[row, i]
        _solve(system, rank)
        for i in range(rank):
            factors[row, i] += system[rank, i]


def scratch() -> tuple[Floats, Floats, Floats, Doubles]:
    """The working arrays of `refit_axis`."""
    products, misses = np.empty((BATCH, MOST_TERMS), np.float32), np.empty(BATCH, np.float32)
    system = np.empty((MOST_TERMS + 1, MOST_TERMS))
    return products, misses, np.empty(system.shape, np.float32), system
