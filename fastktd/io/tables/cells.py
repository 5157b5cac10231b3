"""A CSV file as cells that can be read and replaced, with every other byte left as it is."""

import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

import chardet
import clevercsv
import pyarrow as pa
import pyarrow.compute as pc

from fastktd.kernels.cells import find_cells, with_numbers
from fastktd.runtime.arrays import Array

_SAMPLE_BYTES = 1 << 13  # from which the encoding and the separator are told


def _is_wide(encoding: str) -> bool:
    return encoding.lower().startswith(("utf-16", "utf-32"))


@dataclass(frozen=True)
class Cells:
    """Cells are known by their number in the file."""

    text: bytes  # as in the file; but in UTF-8, if the file's encoding does not extend ASCII
    encoding: str
    separator: str
    offsets: Array
    rows: Array  # the first cell of each, then the number of cells

    @classmethod
    def of(cls, path: Path) -> "Cells":
        text = path.read_bytes()
        if bytes(256) in text:
            raise ValueError("it holds a run of zeros, so it is damaged or is not text")
        encoding = chardet.detect(text, max_bytes=8 * _SAMPLE_BYTES)["encoding"] or "utf-8"
        if _is_wide(encoding):  # Python would write a big-endian file back as little-endian
            encoding = "utf-16-be" if text.startswith(codecs.BOM_UTF16_BE) else encoding
            text = text.decode(encoding).encode()
        sample = text[: text.find(b"\n", _SAMPLE_BYTES) + 1 or 32 * _SAMPLE_BYTES].decode("latin-1")
        dialect = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=list(",;\t|"))
        separator = (dialect and dialect.delimiter) or ","
        start = len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8)
        return cls(text, encoding, separator, *find_cells(text, separator, start))

    def texts(self, numbers: Array) -> pa.Array:
        """Cells without their quotes and padding. They are not decoded."""
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.text)]
        cells = pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers)
        return pc.ascii_trim(cells.take(numbers), f'" \t\r\n\0{self.separator}')

    def decoded(self, texts: pa.Array) -> list[str]:
        encoding = "utf-8" if _is_wide(self.encoding) or self.encoding == "ascii" else self.encoding
        binary = texts.view(pa.large_binary()).to_pylist()
        return [normalize("NFC", text.decode(encoding, "backslashreplace")) for text in binary]

    def line(self, number: Any) -> int:
        return len(self.text[: self.offsets[number] + 1].splitlines())

    def replaced(self, rows: Array, columns: Array, values: Array, mark: str) -> bytes | memoryview:
        """The file with new numbers, as `with_numbers` takes them."""
        text = with_numbers(self.text, self.offsets, rows, columns, values, self.separator, mark)
        return str(text, "utf-8").encode(self.encoding) if _is_wide(self.encoding) else text
