"""Gaussian models of a table's rows, conditioned on each row's observed entries."""

import math
from typing import NamedTuple

import numpy as np

from fastktd.runtime.arrays import Doubles, Indices
from fastktd.runtime.compiling import compiled, step
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import at, put


class Gaussians(NamedTuple):
    means: Doubles  # (components, columns)
    precisions: Doubles  # (components, columns, columns)


class Conditioned(NamedTuple):
    """For each row and each of its picked components; `covariances` has a sum for each task."""

    fills: Doubles  # (rows, picks, columns)
    distances: Doubles  # (rows, picks): the squared Mahalanobis distance of the observed entries
    log_determinants: Doubles  # (rows, picks): of the gaps' precision
    covariances: Doubles  # (tasks, columns, columns), or empty if it is not wanted


@step
def _dot(a: Doubles, a_start: int, b: Doubles, b_start: int, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += at(a, a_start + i) * at(b, b_start + i)
    return total


@step
def _inverse_factor(out: Doubles, precision: Doubles, gaps: Indices, count: int) -> float:
    """out = L⁻¹, lower and count × count, where L·Lᵀ = precision[gaps, gaps]. Returns log det."""
    columns, log_determinant, determinant = precision.shape[0], 0.0, 1.0
    spare = count * count  # row i of L lies here while row i of L⁻¹ is made
    for i in range(count):
        left = at(precision, at(gaps, i) * (columns + 1))
        for j in range(i):
            put(out, i * count + j, at(precision, at(gaps, i) * columns + at(gaps, j)))
        for j in range(i):
            entry = _dot(out, j * count, out, i * count, j + 1)
            put(out, spare + j, entry)
            left -= entry * entry
        left = max(left, 1e-12 * at(precision, at(gaps, i) * (columns + 1)))
        scale = 1 / math.sqrt(left)
        for j in range(i):
            put(out, i * count + j, 0.0)
        for k in range(i):
            weight = -scale * at(out, spare + k)
            for j in range(k + 1):
                put(out, i * count + j, at(out, i * count + j) + weight * at(out, k * count + j))
        put(out, i * count + i, scale)
        determinant *= left
        if i % 16 == 15:  # before the product can overflow
            log_determinant, determinant = log_determinant + math.log(determinant), 1.0
    return log_determinant + math.log(determinant)


@step
def _add_covariance(sums: Doubles, factor: Doubles, gaps: Indices, count: int) -> None:
    """sums[gaps, gaps] += L⁻ᵀ·L⁻¹."""
    for i in range(count):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, count):
                total += at(factor, k * count + i) * at(factor, k * count + j)
            place = at(gaps, i) * sums.shape[1] + at(gaps, j)
            total += at(sums, place)
            put(sums, place, total)
            put(sums, at(gaps, j) * sums.shape[1] + at(gaps, i), total)


@kernel
def condition_rows(
    task: int, worker: int, rows: Doubles, per_task: int, models: Gaussians, picks: Indices,
    out: Conditioned, places: Indices, scratch: Doubles,
) -> None:  # fmt: skip
    """x[m] = μ[m] − P[m, m]⁻¹ P[m, o] (x[o] − μ[o]), where m are a row's NaN entries.

    A worker's row of `places` holds one entry a column, and of `scratch` columns · (columns + 3).
    """
    columns, gaps, own = rows.shape[1], places[worker], scratch[worker]
    centred, pull, factor = own[:columns], own[columns : 2 * columns], own[2 * columns :]
    for row in range(task * per_task, min((task + 1) * per_task, len(rows))):
        count = 0
        for column in range(columns):
            put(gaps, count, column)
            count += np.isnan(at(rows, row * columns + column))
        for pick in range(picks.shape[1]):
            mean, precision = models.means[picks[row, pick]], models.precisions[picks[row, pick]]
            fill = out.fills[row, pick]
            for column in range(columns):
                value = at(rows, row * columns + column)
                put(fill, column, value)
                put(centred, column, 0.0 if np.isnan(value) else value - at(mean, column))
            for i in range(count):
                put(pull, i, _dot(precision, at(gaps, i) * columns, centred, 0, columns))
                put(fill, at(gaps, i), at(mean, at(gaps, i)))
            out.log_determinants[row, pick] = _inverse_factor(factor, precision, gaps, count)
            distance = 0.0
            for i in range(count):
                white = _dot(factor, i * count, pull, 0, i + 1)
                distance -= white * white
                for j in range(i + 1):
                    change = white * at(factor, i * count + j)
                    put(fill, at(gaps, j), at(fill, at(gaps, j)) - change)
            if out.covariances.size:
                _add_covariance(out.covariances[task], factor, gaps, count)
            if picks.shape[1] > 1:  # a lone component needs no likelihood
                for column in range(columns):
                    lower = _dot(precision, column * columns, centred, 0, column)
                    value, diagonal = at(centred, column), at(precision, column * (columns + 1))
                    distance += value * (2 * lower + value * diagonal)
            out.distances[row, pick] = distance


@compiled
def normal_equations(
    band: Doubles,
    sides: Doubles,
    precisions: Doubles,
    rows: Doubles,
    gaps: Indices,
    starts: Indices,
) -> None:
    """The gaps' equations under an autoregression, added to a lower `band` matrix and its `sides`.

    Row t adds ½ wᵀ·precisions[k]·w to the cost, where w is rows t − k to t end to end, and k is t
    or the order, whichever is less. `rows` is zero at the flat places `gaps`, of which those in
    row t begin at `starts[t]`. `band[j, i − j]` is the matrix's entry (i, j).
    """
    columns, size = rows.shape[1], precisions.shape[1]
    for row in range(len(rows)):
        back = min(row, len(precisions) - 1)
        precision, first, stop = precisions[back], (row - back) * columns, starts[row + 1]
        for j in range(starts[row - back], stop):
            line = (gaps[j] - first) * size
            sides[j] -= _dot(precision, line, rows, first, (back + 1) * columns)
            for i in range(j, stop):
                band[j, i - j] += at(precision, line + gaps[i] - first)
