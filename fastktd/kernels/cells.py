"""Finding and replacing the cells of a CSV file. Parsers do not say where a cell lies."""

import math
from functools import partial

import numpy as np

from fastktd.runtime.arrays import Array
from fastktd.runtime.compiling import compiled, step

_QUOTE, _SPACE, _LF, _CR = b'" \n\r'
_ZERO, _PLUS, _MINUS = b"0+-"
_EXACT_DIGITS = 15  # that a float holds
_LONGEST = 32  # bytes in a number that is written, with its quotes


@compiled
def _scan(text: Array, start: int, separator: int, cells: Array, rows: Array) -> tuple[int, int]:
    """Fill `cells` and `rows` from their second entries on, and return how many there are of each.

    A quote opens only at the start of a cell, or just after the quote that closed it.
    The count of rows is -1 if a quote is never closed.
    """
    cell, row, quoted, may_open = 0, 0, False, True
    for i in range(start, text.size):
        byte, last = text[i], i + 1 == text.size
        ends_cell = ends_row = False
        if quoted:
            quoted, may_open = byte != _QUOTE, True
        elif byte == _QUOTE and may_open:
            quoted = True
        else:
            ends_row = byte == _LF or (byte == _CR and (last or text[i + 1] != _LF))
            ends_cell = byte == separator
            may_open = ends_cell or ends_row or (may_open and byte == _SPACE)
        for _ in range(ends_cell + (ends_row or last)):
            cell += 1
            cells[cell] = i + 1
        if ends_row or last:
            row += 1
            rows[row] = cell
    return cell, -1 if quoted else row


def find_cells(text: bytes, separator: str, start: int = 0) -> tuple[Array, Array]:
    """The offset of each cell, and the number of each row's first cell; both end with the total.

    A cell includes the separator or line end that follows it.
    """
    source = np.frombuffer(text, np.uint8)
    # Only the entries that are written take memory.
    cells, rows = (np.empty(len(text) + 2, np.int64) for _ in range(2))
    cells[0], rows[0] = start, 0
    cell, row = _scan(source, start, ord(separator), cells, rows)
    if row < 0:
        raise ValueError("a quote is never closed, so the file may be cut short")
    return cells[: cell + 1], rows[: row + 1]


@step
def _ends_cell(byte: int, separator: int) -> bool:
    return (byte == separator) | (byte == _LF) | (byte == _CR)


@partial(compiled, fastmath=False)  # so that the division is correctly rounded
def _parse(text: Array, offsets: Array, rows: Array, separator: int, mark: int, out: Array) -> None:
    for row in range(rows.size):
        for column in range(len(out)):
            at, stop = offsets[rows[row] + column], offsets[rows[row] + column + 1]
            negative = at < stop and text[at] == _MINUS
            at += negative
            digits, count, divisor, marked = 0, 0, 1.0, False
            while at < stop and count < _EXACT_DIGITS:
                if _ZERO <= text[at] < _ZERO + 10:
                    digits, count = 10 * digits + text[at] - _ZERO, count + 1
                    divisor *= 10.0 if marked else 1.0
                elif text[at] == mark and mark != separator and not marked:
                    marked = True
                else:
                    break
                at += 1
            is_plain = count > 0 and (at == stop or _ends_cell(text[at], separator))
            out[column, row] = (-digits if negative else digits) / divisor if is_plain else np.nan


def plain_numbers(
    text: bytes, offsets: Array, rows: Array, width: int, separator: str, mark: str
) -> Array:
    """Columns × rows: each cell's value if it is as plain as -12.5, and otherwise NaN."""
    out = np.empty((width, len(rows)))
    _parse(np.frombuffer(text, np.uint8), offsets, rows, ord(separator), ord(mark), out)
    return out


@step
def _put_digits(out: Array, at: int, number: int, fewest: int, decimals: int, mark: int) -> int:
    """Write `number`, with `mark` before its last `decimals` digits; returns where it ends."""
    count, rest = 0, number
    while rest or count < fewest:
        count, rest = count + 1, rest // 10
    place = end = at + count + (decimals > 0)
    for digit in range(count):
        place -= 1
        out[place], number = _ZERO + number % 10, number // 10
        if digit + 1 == decimals:
            place -= 1
            out[place] = mark
    return end


@step
def _put_number(out: Array, at: int, value: float, decimals: int, letter: int, mark: int) -> int:
    """As "%.*f"; or as "%.*e", given the exponent's `letter`."""
    if value < 0:
        out[at], at, value = _MINUS, at + 1, -value
    exponent = math.floor(math.log10(value)) if letter and value > 1e-300 else 0
    digits = round((value / 10.0**exponent if exponent else value) * 10.0**decimals)
    if letter and digits >= 10 ** (decimals + 1):
        digits, exponent = digits // 10, exponent + 1
    at = _put_digits(out, at, digits, decimals + 1, decimals, mark)
    if not letter:
        return at
    out[at], out[at + 1] = letter, _MINUS if exponent < 0 else _PLUS
    return _put_digits(out, at + 2, abs(exponent), 2, 0, mark)


@compiled
def _replace(
    text: Array,
    offsets: Array,
    rows: Array,
    columns: Array,
    values: Array,
    separator: int,
    mark: int,
    out: Array,
) -> int:
    at = done = 0
    for row in range(rows.size):
        for column in range(len(columns)):
            value = values[column, row]
            if math.isnan(value):
                continue
            cell = rows[row] + columns[column, 0]
            start, stop = offsets[cell], offsets[cell + 1]
            while start < stop and text[start] == _SPACE:
                start += 1
            while start < stop and _ends_cell(text[stop - 1], separator):
                stop -= 1
            for i in range(done, start):
                out[at + i - done] = text[i]
            at, done = at + start - done, stop
            quoted = mark == separator or (start < stop and text[start] == _QUOTE)
            out[at] = _QUOTE  # overwritten if the cell has none
            at = _put_number(out, at + quoted, value, columns[column, 1], columns[column, 2], mark)
            out[at] = _QUOTE
            at += quoted
    for i in range(done, text.size):
        out[at + i - done] = text[i]
    return at + text.size - done


def with_numbers(
    text: bytes,
    offsets: Array,
    rows: Array,
    columns: Array,
    values: Array,
    separator: str,
    mark: str,
) -> memoryview:
    """`text` with `values`, columns × rows, in its cells; NaN leaves one. Quotes stay.

    `rows` holds the number of each row's first cell. `columns` holds, for each, its place in a row,
    its decimals, and its exponent's letter or else 0. No number may need over 18 digits.
    """
    out = np.empty(len(text) + _LONGEST * (np.count_nonzero(values == values) + 1), np.uint8)
    source = np.frombuffer(text, np.uint8)
    size = _replace(source, offsets, rows, columns, values, ord(separator), ord(mark), out)
    return out[:size].data
