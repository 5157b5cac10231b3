"""Parquet, through PyArrow. The schema, its metadata, the codecs and the row groups are kept."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastktd.io.content import Content
from fastktd.io.limits import Admit
from fastktd.io.tables import as_content, rounded
from fastktd.problem.casting import cast
from fastktd.problem.frames import changed
from fastktd.runtime.arrays import Array


def read(
    path: Path,
    variable: str | None,
    admit: Admit,
    columns: Sequence[str] = (),
    by: Sequence[str] = (),
    decimal: str | None = None,
) -> Content:
    columns = [variable] if variable else columns  # a column may be a mask
    with path.open("rb") as stream:
        file = pq.ParquetFile(stream, page_checksum_verification=True)
        admit((file.metadata.num_rows, file.metadata.num_columns), float)
        table = file.read()
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    plain = []
    for field, column in zip(table.schema, table.columns, strict=True):
        if pa.types.is_nested(field.type):
            column = pa.nulls(len(table))
        elif pa.types.is_decimal(field.type):
            column = column.cast(pa.float64())
        elif field.name in index and not pa.types.is_temporal(field.type):
            column = column.dictionary_encode()  # labels, though they may be numbers
        plain.append(column)
    frame = pa.table(plain, table.column_names).to_pandas(date_as_object=False)
    return as_content(frame, columns, by, (table, file.metadata))


def _as_type(values: Array, kind: pa.DataType, nodata: float | None) -> pa.Array:
    if not pa.types.is_decimal(kind):
        return pa.array(cast(values, np.dtype(kind.to_pandas_dtype()), nodata))
    largest = 10.0 ** (kind.precision - kind.scale) - 10.0**-kind.scale
    return pa.array(rounded(values.clip(-largest, largest), kind.scale, nodata)).cast(kind)


def _without_pandas_types(table: pa.Table, places: Sequence[int]) -> pa.Table:
    """Or pandas would read the columns at `places` as the types that they had."""
    if not (stated := table.schema.pandas_metadata):
        return table
    names = {table.field(place).name for place in places}
    stated["columns"] = [each for each in stated["columns"] if each["field_name"] not in names]
    return table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(stated)})


def write(path: Path, content: Content, suffix: str) -> list[str]:
    (table, metadata), places, old = content.native
    for place, before, after in zip(places, old.T, content.data.T, strict=True):
        rows, field = changed(before, after), table.field(place)
        if content.is_std:
            table = table.set_column(place, field.name, pa.array(after, from_pandas=True))
            continue
        new = _as_type(after[rows], field.type, content.nodata)
        column = pc.replace_with_mask(table.column(place).combine_chunks(), pa.array(rows), new)
        table = table.set_column(place, field, column)
    if content.is_std:
        table = _without_pandas_types(table, places)
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = [groups[0].column(number) for number in range(metadata.num_columns)]
    layout = {
        "compression": {
            chunk.path_in_schema: chunk.compression.replace("UNCOMPRESSED", "NONE")
            for chunk in chunks
        },
        "use_deprecated_int96_timestamps": any(c.physical_type == "INT96" for c in chunks),
    }
    with (
        path.open("wb") as stream,
        pq.ParquetWriter(stream, table.schema, write_page_checksum=True, **layout) as writer,
    ):
        for group in groups:
            writer.write_table(table[: group.num_rows], max(group.num_rows, 1))
            table = table[group.num_rows :]
    return []
