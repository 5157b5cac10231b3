"""Where the cells of a CSV file lie. Parsers give the cells' values, but not their places."""

import numpy as np

from fastktd.runtime.arrays import Array
from fastktd.runtime.compiling import compiled

_QUOTE, _SPACE, _LF, _CR = b'" \n\r'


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
    lines = text.count(b"\n") + text.count(b"\r") + 2
    cells = np.empty(lines + text.count(separator.encode()), np.int64)
    rows = np.empty(lines, np.int64)
    cells[0], rows[0] = start, 0
    cell, row = _scan(np.frombuffer(text, np.uint8), start, ord(separator), cells, rows)
    if row < 0:
        raise ValueError("a quote is never closed, so the file may be cut short")
    return cells[: cell + 1], rows[: row + 1]
