"""Numbers as a table's cells spell them."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastktd.runtime.arrays import Array, Bools

#: The spellings of a gap.
GAPS = frozenset(
    spelling
    for word in (
        "",
        "NA",
        "N/A",
        "#N/A",
        "<NA>",
        "NaN",
        "-NaN",
        "Null",
        "None",
        "-",
        "--",
        "?",
        ".",
    )
    for spelling in (word, word.lower(), word.upper())
)
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
#: What people take for a number, though it may have separators or signs that are not read.
NUMERAL = r"^[-+(−]?(\d*[.,]?\d+|\d+\.|\d{1,3}([^\d:/-]{1,3}\d{3})+([.,]\d+)?)([eE][-+]?\d+)?[-)]?$"
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SAMPLE = 2000  # cells that show a column's precision
_MOST_DIGITS = 17
_SURE_DIGITS = 13  # further ones are binary rounding, as in 12.658579999999999


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The mark that most numbers have, of those that cannot be thousands like 1,234."""
    sure = (cell for cell in cells if not _MAY_BE_THOUSANDS.fullmatch(cell))
    marks = [found[1] for cell in sure if (found := re.fullmatch(r"[-+]?\d*([.,])[-+eE\d]+", cell))]
    return max(",." if separator == ";" else ".,", key=marks.count)


def _with_points(texts: pa.Array, mark: str) -> pa.Array:
    if mark == ".":
        return texts
    return pc.replace_substring(pc.replace_substring(texts, ".", "'"), ",", ".")


def parsed(texts: pa.Array, mark: str) -> tuple[Array, Bools]:
    """The cells' values, with NaN where there is none; and the cells that are words, not gaps."""
    gaps, nothing = pc.is_in(texts, pa.array(GAPS, texts.type)), pa.scalar(None, texts.type)
    texts = _with_points(pc.if_else(gaps, nothing, texts), mark)
    try:
        texts[:100].cast(pa.float64())  # Arrow is slow to fail on many cells
        values, words = texts.cast(pa.float64()), np.zeros(len(texts), bool)
    except pa.ArrowInvalid:
        is_number = pc.match_substring_regex(texts, _NUMBER)
        values = pc.if_else(is_number, texts, nothing).cast(pa.float64())
        words = ~is_number.fill_null(True).to_numpy(zero_copy_only=False)
    return values.to_numpy(zero_copy_only=False), words


def notation(models: pa.Array, mark: str, largest: float) -> tuple[int, int]:
    """The decimals of `models`, which are one column's numbers, and its exponent's letter or 0."""
    texts = _with_points(pc.unique(models), mark).to_pylist()
    numbers = [Decimal(text).as_tuple() for text in texts]
    numbers = [
        Decimal(f"{float(text):.{_SURE_DIGITS}g}").as_tuple() if len(n.digits) > 15 else n
        for text, n in zip(texts, numbers, strict=True)
    ]
    decimals = max(0, *(-int(number.exponent) for number in numbers))
    digits = max(len(number.digits) for number in numbers)
    letters = [letter for text in texts for letter in "eE" if letter in text]
    if len(letters) == len(texts):
        return digits - 1, ord(letters[0])
    if decimals + math.log10(max(largest, 1)) > _MOST_DIGITS:
        return max(digits, _SURE_DIGITS) - 1, ord("e")
    return decimals, 0


def notation_of_std(std: Array) -> tuple[int, int]:
    """As `notation`: enough decimals for three digits of the least of `std` that is not zero."""
    least = np.min(std, initial=100, where=std > 0)
    decimals = 2 - math.floor(math.log10(least))
    digits = decimals + math.log10(np.max(std, initial=1, where=std > 0))
    return (2, ord("e")) if digits > _SURE_DIGITS else (decimals, 0)


def evenly(rows: Array, count: int = _SAMPLE) -> Array:
    """At most `count` of `rows`, from all over."""
    return rows[:: len(rows) // count + 1]
