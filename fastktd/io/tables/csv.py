"""CSV and TSV: which lines are the table, and which of its columns are numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fastktd.io.content import Content
from fastktd.io.limits import Admit
from fastktd.io.tables import as_content, places_of, rounded
from fastktd.io.tables.cells import Cells
from fastktd.io.tables.numbers import (
    GAPS,
    NUMERAL,
    decimal_mark,
    evenly,
    notation,
    notation_of_std,
    parsed,
)
from fastktd.kernels.cells import plain_numbers
from fastktd.problem.frames import changed
from fastktd.runtime.arrays import Array, Bools

_HEAD_ROWS, _HEAD_COLUMNS = 200, 64  # among which the header and the decimal mark are found
_TYPICAL = 300  # cells that show whether a column holds numbers
_BYTES_A_CELL = 4  # at the least, for reckoning memory before the cells are counted
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average)\b", re.IGNORECASE)


def _row(cells: Cells, row: int, most: int | None = None) -> list[str]:
    return cells.decoded(cells.texts(np.arange(cells.rows[row], cells.rows[row + 1])[:most]))


def _is_numeral(text: str) -> bool:
    return bool(re.match(NUMERAL, text))


def _is_word(text: str) -> bool:
    return text not in GAPS and not _is_numeral(text)


def _header(head: list[list[str]], width: int) -> tuple[int | None, int]:
    """The row that names the columns, if one does, and the first row of data.

    The header has the most words above numbers. Titles come before it, and units may follow.
    """
    full = [number for number, row in enumerate(head) if len(row) == width and any(row)]
    columns = zip(*(head[number] for number in full), strict=True)
    numeric = [
        place
        for place, column in enumerate(columns)
        if sum(map(_is_numeral, column)) >= max(sum(map(_is_word, column[2:])), 1)
    ]
    under = [[row[place] for place in numeric if place < len(row)] for row in head]
    words = [len(set(filter(_is_word, row))) for row in under]
    words = [
        0 if row[0].startswith("#") and not row[1:] else n
        for row, n in zip(head, words, strict=True)
    ]
    # Once several rows in turn hold numbers, the data has begun, and words are notes in it.
    is_data = [n in full and 2 * sum(map(_is_numeral, r)) > len(r) for n, r in enumerate(under)]
    begun = next((n for n in range(len(head)) if sum(is_data[n : n + 8]) == 8), len(head))
    header = max(range(begun), key=lambda n: (words[n], n in full), default=0)
    if not words[header] or 2 * words[header] < len(numeric):
        # Names that are numbers, such as years or wavelengths, ascend beside any word.
        header = full[0] if full else 0
        values = [text for text in under[header] if _is_numeral(text)]
        rising = (
            len(values) > 1 and pd.Index(pd.to_numeric(values, "coerce")).is_monotonic_increasing
        )
        below = {text for row in head[header + 1 :] for text in row}
        named = any(t[:1].isalpha() and _is_word(t) and t not in below for t in head[header])
        whole = all(map(str.isdigit, values)) and len(set(values)) == len(values)
        if not (named or (rising and whole)):
            return None, header
    first = header + 1
    while first < len(head) and words[first] and not any(map(_is_numeral, under[first])):
        first += 1
    return header, first


def _data_rows(cells: Cells, first: int, width: int) -> Array:
    """The first cell of each row of data. Blank lines, comments and a total are passed over."""
    starts, widths = cells.rows[first:-1], np.diff(cells.rows[first:])
    odd = np.flatnonzero(widths != width)
    blank = (widths[odd] == 1) & (pc.binary_length(cells.texts(starts[odd])).to_numpy() == 0)
    for row in odd[~blank].tolist():
        texts = _row(cells, first + row)
        is_cut = row + 1 == len(starts) and not cells.text.endswith((b"\n", b"\r"))
        is_prose = texts[0].startswith("#") or not (texts[1:] or is_cut or _is_numeral(texts[0]))
        if any(texts) and not is_prose:
            raise ValueError(
                f"line {cells.line(starts[row])} has {len(texts)} cells where the others have "
                f"{width}, so the file is cut short or a cell lacks its quotes"
            )
    rows = first + np.flatnonzero(widths == width)
    last = next((row for row in rows[::-1] if any(_row(cells, row))), first - 1)
    rows = rows[rows <= last]
    for place, text in enumerate(_row(cells, last) if rows.size else []):
        if _SUMMARY.match(text) and text not in cells.decoded(
            cells.texts(cells.rows[rows[:-1]] + place).unique()
        ):
            return cells.rows[rows[:-1]]
    return cells.rows[rows]


def _column(
    cells: Cells, numbers: Array, values: Array, name: str, mark: str, strict: bool
) -> tuple[Any, Bools]:
    """A column as numbers, with the cells that are words among them; or else as text.

    `values` holds the plain numbers already, and gets the rest.
    """
    sample, words = cells.texts(evenly(numbers, _TYPICAL)), np.zeros(len(numbers), bool)
    sample = [text for text in cells.decoded(sample) if text not in GAPS]
    is_code = any(re.fullmatch(r"0\d{3,}", text) for text in sample)  # such as a postcode
    # Rain may be mostly "trace", but words with digits in them are names or dates.
    weight = sum(1.8 if re.search(r"\d", text) else 1 for text in filter(_is_word, sample))
    if is_code or weight > 0.9 * len(sample):
        texts = cells.texts(numbers)
        if pc.string_is_ascii(texts).false_count:
            distinct = texts.dictionary_encode()
            texts = pa.array(cells.decoded(distinct.dictionary)).take(distinct.indices)
        labels = pc.if_else(pc.equal(texts, ""), None, texts)
        return pd.array(labels, "string[pyarrow]"), words
    odd = np.flatnonzero(np.isnan(values))
    texts = cells.texts(numbers[odd])
    values[odd], words[odd] = parsed(texts, mark)
    unread = pc.match_substring_regex(texts.filter(words[odd]), r"^([^#].*)?\pN")  # not #DIV/0!
    if strict and unread.true_count:
        number = numbers[words][pc.index(unread, True).as_py()]
        raise ValueError(
            f"line {cells.line(number)}: {cells.decoded(cells.texts(np.array([number])))[0]!r} in "
            f"column {name!r} is not a plain number with the decimal mark {mark!r}. Correct it, "
            "give --decimal, or choose --columns, in which such cells stay as they are"
        )
    return values, words


def read(
    path: Path,
    variable: str | None,
    admit: Admit,
    columns: Sequence[str] = (),
    by: Sequence[str] = (),
    decimal: str | None = None,
) -> Content:
    columns = [variable] if variable else columns  # a column may be a mask
    admit((path.stat().st_size // _BYTES_A_CELL,), float)
    cells = Cells.of(path)
    widths = np.diff(cells.rows)
    if not widths.size:
        raise ValueError("it is empty")
    width = int(np.bincount(widths, widths).argmax())  # that of the most cells
    head = [_row(cells, row, _HEAD_COLUMNS) for row in range(min(len(widths), _HEAD_ROWS))]
    header, first = _header(head, min(width, _HEAD_COLUMNS))
    given = [] if header is None else _row(cells, header)
    names = [(given[place:] or [""])[0] or str(place + 1) for place in range(width)]
    mark = decimal or decimal_mark((text for row in head[first:] for text in row), cells.separator)
    rows, labels = _data_rows(cells, first, width), places_of(by, names)
    plain = plain_numbers(cells.text, cells.offsets, rows, width, cells.separator, mark)
    found = [
        _column(cells, rows + place, plain[place], name, mark, not columns and place not in labels)
        for place, name in enumerate(names)
    ]
    frame = pd.DataFrame({place: values for place, (values, _) in enumerate(found)}, copy=False)
    words, held = np.stack([words for _, words in found]).T, frame.notna().to_numpy()
    if given and held[:, len(given) :].any():
        raise ValueError(
            f"line {cells.line(cells.rows[header])} names {len(given)} columns, but the rows have "
            f"{width} cells between {cells.separator!r}; give each a name, or quote decimal commas"
        )
    used = held.any(1) | words.any(1)
    if not used.all() and any(
        kind.kind != "f" for kind in frame.dtypes
    ):  # else it is a lost sample
        frame, words, rows = frame[used], words[used], rows[used]
    frame.columns = pd.Index(names)
    unnamed = [place for place in range(width) if not any(given[place : place + 1])]
    if given and unnamed[:1] == [0]:  # as pandas and R write the rows' labels
        frame = frame.rename(columns={"1": "index"} if names.count("1") == 1 else {})
    if not columns:
        for place in set(unnamed) & set(np.flatnonzero(~held.any(0)).tolist()):
            frame.isetitem(place, frame.iloc[:, place].astype("category"))  # a stray separator
    content = as_content(frame, columns, by, (cells, rows, mark), words)
    places = content.native[1]
    if not (count := np.count_nonzero(words[:, places])):
        return content
    line = cells.line(rows[words[:, places].any(1).argmax()])
    return replace(content, notes=(f"kept {count} cells of text among numbers, from line {line}",))


def write(path: Path, content: Content, suffix: str) -> list[str]:
    (cells, rows, mark), places, old = content.native
    values, columns = np.full(old.T.shape, np.nan), np.zeros((len(places), 3), np.int64)
    for column, (before, after) in enumerate(zip(old.T, content.data.T, strict=True)):
        new = changed(before, after)
        known = np.isfinite(before) & (
            before != (np.nan if content.nodata is None else content.nodata)
        )
        if content.is_std:
            np.copyto(values[column], after, where=np.isfinite(after))
            columns[column] = places[column], *notation_of_std(after)
        elif new.any() and known.any():  # a column with nothing in it stays so
            models = cells.texts(evenly(rows[known]) + places[column])
            decimals, letter = notation(models, mark, np.abs(after).max(initial=0, where=new))
            after = after if letter else rounded(after, decimals, content.nodata)
            np.copyto(values[column], after, where=new & (after != before))
            columns[column] = places[column], decimals, letter
    path.write_bytes(cells.replaced(rows, columns, values, mark))
    return []
