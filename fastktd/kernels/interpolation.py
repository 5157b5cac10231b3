"""Interpolation along rows."""

import math

from fastktd.runtime.arrays import Bools, Doubles, Floats
from fastktd.runtime.compiling import compiled, step


@step
def _extend(row: Floats, last: int, span: int, rate: float) -> None:
    """Fill `row` past `last`, with the slope that three stretches of the `span` before it share."""
    length, slope = min(len(row) - 1 - last, span // 3), 0.0
    if length:
        a, b, c = row[last - length], row[last - 2 * length], row[last - 3 * length]
        low, high = min(row[last] - a, a - b, b - c), max(row[last] - a, a - b, b - c)
        least, most = (low, high) if low > 0 else (high, low)
        steadiness = (least / most) ** 2 if low * high > 0 else 0.0
        slope, rate = least * steadiness / length, rate * (1 - steadiness)
    for place in range(last + 1, len(row)):
        row[place] = (row[last] + slope * (place - last)) * math.exp(-rate * (place - last))


@compiled
def bridge_rows(rows: Floats, observed: Bools, rates: Doubles) -> None:
    """Fill each row in place with the mean of an Ornstein–Uhlenbeck bridge across each gap.

    An end at distance d of a gap of length L has the weight sinh(rate·(L − d)) / sinh(rate·L). That
    is a straight line as the rate nears 0, and otherwise sags toward zero.
    """
    for index in range(len(rows)):
        row, rate, first, last = rows[index], rates[index] + 1e-12, -1, -1
        for place in range(len(row)):
            if not observed[index, place]:
                continue
            if last < 0:
                first = place
            elif place > last + 1:
                whole = math.expm1(-2 * rate * (place - last))
                for gap in range(last + 1, place):
                    before, after = rate * (gap - last), rate * (place - gap)
                    left = math.exp(-before) * math.expm1(-2 * after)
                    right = math.exp(-after) * math.expm1(-2 * before)
                    row[gap] = (left * row[last] + right * row[place]) / whole
            last = place
        if last >= 0:
            _extend(row[::1], last, last - first, rate)
            _extend(row[::-1], len(row) - 1 - first, last - first, rate)
