"""The posterior of the gaps in series that follow a vector autoregression.

Entries are numbered row by row in a table of time × series, and `places` lists the unknown ones,
in rising order. Their precision matrix is kept as a skyline: of row u, the columns up to u that
can be nonzero, in `skyline[ends[u] : ends[u + 1]]`.
"""

import numpy as np

from fastktd.runtime.arrays import Doubles, Indices
from fastktd.runtime.compiling import compiled


@compiled
def add_windows(
    form: Doubles,
    times: Indices,
    weights: Doubles,
    table: Doubles,
    series: int,
    firsts: Indices,
    places: Indices,
    ends: Indices,
    skyline: Doubles,
    pull: Doubles,
) -> None:
    """Add weight · ½zᵀ·form·z for the window z = (1, table[t · series :]) at each t of `times`.

    Its Hessian goes to `skyline` and its negative gradient to `pull`. `firsts[t]` counts the
    unknown entries before time t.
    """
    width = len(form) - 1
    for n in range(len(times)):
        start, first = times[n] * series, firsts[times[n]]
        inside, window = places[first : firsts[times[n] + width // series]], table[start:]
        for u in range(len(inside)):
            row, gradient = form[1 + inside[u] - start, 1:], form[1 + inside[u] - start, 0]
            for k in range(width):
                gradient += row[k] * window[k]
            pull[first + u] -= weights[n] * gradient
            target = skyline[ends[first + u + 1] - 1 - u :]
            for v in range(u + 1):
                target[v] += weights[n] * row[np.uint64(inside[v] - start)]


@compiled
def factorise(ends: Indices, skyline: Doubles) -> None:
    """Cholesky's L in place, its diagonal inverted. No row may start left of the one above."""
    for u in range(len(ends) - 1):
        row = skyline[ends[u] : ends[u + 1]]
        diagonal = row[-1]
        for k in range(len(row)):
            other = skyline[ends[u - len(row) + k + 2] - 1 - k :]
            rest = row[k]
            for j in range(k):
                rest -= row[j] * other[j]
            row[k] = rest * other[k] if k + 1 < len(row) else max(rest, 1e-14 * diagonal) ** -0.5


@compiled
def solve(ends: Indices, skyline: Doubles, mean: Doubles, draw: Doubles) -> None:
    """mean ← (LLᵀ)⁻¹ mean, and draw ← L⁻ᵀ draw, which turns white noise into a posterior error."""
    for u in range(len(mean)):
        row = skyline[ends[u] : ends[u + 1]]
        earlier, rest = mean[u + 1 - len(row) :], mean[u]
        for k in range(len(row) - 1):
            rest -= row[k] * earlier[k]
        mean[u] = rest * row[-1]
    for side in (mean, draw):
        for u in range(len(side) - 1, -1, -1):
            row = skyline[ends[u] : ends[u + 1]]
            earlier, found = side[u + 1 - len(row) :], side[u] * row[-1]
            side[u] = found
            for k in range(len(row) - 1):
                earlier[k] -= row[k] * found
