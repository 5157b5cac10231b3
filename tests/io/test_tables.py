"""CSV, TSV and Parquet: only filled cells change, however the file was saved."""

import csv
import io
import re
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastktd.kernels.cells import find_cells, plain_numbers, with_numbers

HOURS = np.arange(60)
TIMES = pd.Timestamp("2024-02-01") + pd.to_timedelta(HOURS, "h")
WARMTH, LOAD = 5 + 8 * np.sin(HOURS / 6), 1500 + 400 * np.cos(HOURS / 6)


def table(warmth="NA", load=""):
    rows = [
        f"{time:%Y-%m-%d %H:%M},Oslo,{warmth if hour == 20 else f'{w:.2f}'},"
        f"{load if hour == 31 else f'{p:.0f}'}"
        for hour, time, w, p in zip(HOURS, TIMES, WARMTH, LOAD, strict=True)
    ]
    return "\n".join(["time,place,warmth,load", *rows]) + "\n"


def completed(run, text, options="", name="a.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    said = run(f"complete {name} -o out --overwrite {options}")
    return Path("out", name).read_bytes(), said


def fills(run):
    rows = completed(run, table())[0].decode().splitlines()
    return rows[21].split(",")[2], rows[32].split(",")[3]


def test_fills_have_their_columns_precision(run):
    warmth, load = fills(run)
    assert re.fullmatch(r"\d\.\d\d", warmth)
    assert float(warmth) == pytest.approx(WARMTH[20], abs=0.3)
    assert int(load) == pytest.approx(LOAD[31], abs=15)


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


SAVED = {
    "semicolons": lambda t: t.replace(",", ";"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs": lambda t: t.replace(",", "\t"),
    "spaces": lambda t: t.replace(",", ", "),
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted commas": each_line(lambda s: '"' + s.replace(",", '","').replace(".", ",") + '"'),
    "windows": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "old mac": lambda t: t.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "title": lambda t: "Weather, by the hour\n\n" + t,
    "padded title": lambda t: "Station,,,\nHeight,,94,\n,,,\n" + t,
    "units": lambda t: t.replace("load\n", "load\nUTC,,°C,kW\n"),
    "no header": lambda t: t.partition("\n")[2],
    "empty rows": lambda t: t.replace("\n2024-02-02 00", "\n\n,,,\n2024-02-02 00") + ",,,\n\n",
    "empty column": each_line(lambda line: line + ","),
    "total": lambda t: t + "Total,,300.5,90000\n",
    "day first": lambda t: re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", t),
    "month first": lambda t: re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\2/\3/\1", t),
    "compact dates": lambda t: re.sub(r"(\d{4})-(\d\d)-(\d\d) (\d\d):", r"\1\2\3\4", t),
    "blank lines between": lambda t: t.replace("\n", "\r\r\n"),
    "date and clock": lambda t: t.replace(" ", ",").replace("time", "date,clock"),
    "newest first": lambda t: "".join([t.splitlines(True)[0], *t.splitlines(True)[:0:-1]]),
    "awkward text": lambda t: t.replace("Oslo", '"a, ""b""\nc"', 3).replace("Oslo", '5" x', 1),
    "latin-1": lambda t: t.replace("Oslo", "Tromsø").encode("latin-1"),
    "utf-16": lambda t: t.replace("Oslo", "Tromsø").encode("utf-16"),
    "utf-16 big-endian": lambda t: ("\ufeff" + t).encode("utf-16-be"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_gets_the_same_fills_and_keeps_every_other_byte(run, way):
    expected = SAVED[way](table(*fills(run)))
    result, _ = completed(run, SAVED[way](table("n/a")))
    assert result == (expected if isinstance(expected, bytes) else expected.encode())


@pytest.mark.parametrize("word", ["trace", "#DIV/0!"])
def test_words_among_numbers_stay(run, word):
    result, said = completed(run, table(word))
    assert f",{word},".encode() in result
    assert b",\n" not in result
    assert "text among numbers, from line 22" in said


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (table(load='"1,234"'), "", "line 33: '1,234' in column 'load'"),
        (table("<0.5"), "", "line 22: '<0.5' in column 'warmth'"),
        (table("1,5"), "", "line 22 has 5 cells"),
        (table()[:-8], "", "cut short"),
        (table() + '"2024', "", "cut short"),
        (table()[:900] + "\0" * 900, "", "damaged"),
        ("", "", "empty"),
        ("time,load\n", "", "no rows"),
        (table(), "--columns wind", "choose from time, place, warmth, load"),
        (table(), "--columns place", "not a series of numbers"),
        (table(), "--dtype float32", "takes no --dtype"),
    ],
    ids=range(11),
)
def test_what_is_unclear_is_named(run, text, options, message):
    Path("a.csv").write_text(text)
    assert message in run(f"complete a.csv -o out {options}", status=1)
    assert not Path("out/a.csv").exists()


def test_columns_picks_what_changes(run):
    result = completed(run, table(load="<5"), "--columns warmth,load")[0].decode()
    assert "NA" not in result
    assert ",<5\n" in result
    assert ",NA," in completed(run, table(), "--columns load")[0].decode()


def test_denoising_spares_what_names_the_rows(run):
    noise = np.random.default_rng(0).normal(0, 1, (2, 60))
    frame = pd.DataFrame(
        {
            "hour": HOURS % 24,
            "code": "00501",
            "time (s)": np.cumsum(noise[0] ** 2),
            "a": WARMTH + noise[0],
        }
    )
    frame.assign(b=WARMTH + noise[1]).round(2).to_csv("a.tsv", sep="\t")
    run("denoise a.tsv --sigma 1 -o out")
    before, after = (pd.read_csv(path, sep="\t", dtype=str) for path in ("a.tsv", "out/a.tsv"))
    assert after.iloc[:, :4].equals(before.iloc[:, :4])
    assert np.std(after.a.astype(float) - WARMTH) < 0.85 * noise[0].std()


@pytest.mark.parametrize(("stations", "options"), [(["n", "s"], ""), ([7, 9], "--by station")])
def test_each_station_is_its_own_series(run, stations, options):
    truth = np.stack([WARMTH, 900 - 30 * WARMTH], 1).ravel().round(2)
    frame = pd.DataFrame({"time": TIMES.repeat(2), "station": stations * 60, "value": truth})
    frame.loc[[40, 71], "value"] = np.nan
    result = pd.read_csv(io.BytesIO(completed(run, frame.to_csv(index=False), options)[0]))
    np.testing.assert_allclose(result.value, truth, rtol=0.05)


def test_a_fill_is_never_rounded_to_nodata(run):
    values = [*range(-20, 21)]
    result, _ = completed(run, "x\n" + "".join(f"{v}\n" for v in values), "--nodata 0")
    assert abs(int(result.split()[21])) == 1


def test_a_matrix_with_no_header_has_its_first_and_its_empty_rows_filled(run):
    text = "".join(
        "," * (h == 9) + f"{w:.2f},{-w:.2f}" * (h != 9) + "\n" for h, w in enumerate(WARMTH)
    )
    result, _ = completed(run, text.replace("5.00", "", 1))
    np.testing.assert_allclose(
        np.loadtxt(io.BytesIO(result), delimiter=",")[:, 0], WARMTH, atol=1.5
    )


def test_cells_lie_where_the_csv_module_finds_them():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = rng.integers(2, 5, 2)
        rows = [
            ["".join(rng.choice(list('a,"\n\r '), rng.integers(4))) for _ in range(shape[1])]
            for _ in range(shape[0])
        ]
        stream = io.StringIO()
        csv.writer(stream).writerows(rows)
        text = stream.getvalue()[: rng.choice([-2, 999])]
        offsets, starts = find_cells(text.encode(), ",")
        cells = [text[a:b].rstrip(",\r\n") for a, b in pairwise(offsets)]
        assert [c[1:-1].replace('""', '"') if '"' in c else c for c in cells] == np.ravel(
            rows
        ).tolist()
        assert np.diff(starts).tolist() == [shape[1]] * shape[0]


@pytest.mark.parametrize("style", ["%.0f", "%.3f", "%.9f", "%.0e", "%.4E"])
def test_numbers_are_spelt_as_python_spells_them(style):
    rng, letter = np.random.default_rng(0), 0 if style[-1] == "f" else ord(style[-1])
    values = rng.normal(size=500) * 10.0 ** rng.integers(*(-150, 150) if letter else (-4, 4), 500)
    values[:3] = 0, 9.999999, 1000
    text = b"x;NA\r\n" * 500
    offsets, rows = find_cells(text, ";")
    columns = np.array([[1, int(style[2]), letter]])
    result = with_numbers(text, offsets, rows[:-1], columns, values[None], ";", ",")
    assert str(result, "ascii") == "".join(f"x;{style % v}\r\n" for v in values).replace(".", ",")


def test_plain_numbers_are_read_exactly_and_nothing_else_is():
    rng = np.random.default_rng(0)
    plain = [f"{rng.normal(0, 1000):.{rng.integers(11)}f}" for _ in range(500)] + [".5", "5."]
    others = ["", "-", ".", "1.2.3", "1e3", "12-3", "1 2", "0.1234567890123456"]
    text = ",".join(plain + others).encode()
    offsets, rows = find_cells(text, ",")
    values = plain_numbers(text, offsets, rows[:1], rows[1], ",", ".").ravel()
    np.testing.assert_array_equal(values, [*map(float, plain), *[np.nan] * len(others)])


def test_parquet_keeps_its_schema_and_layout(run):
    lost = np.isin(HOURS, [20, 31])
    columns = {
        "time": TIMES,
        "place": pa.array(["Oslo"] * 60).dictionary_encode(),
        "tags": [[1, 2]] * 60,
        "warmth": pa.array(WARMTH.astype(np.float32), mask=lost),
        "load": pa.array(LOAD.astype(np.int16), mask=lost),
        "price": pa.array([Decimal(f"{w:.2f}") for w in WARMTH], mask=lost),
        "serial": 2**60 + HOURS,
    }
    before = pa.table(columns, metadata={"source": "meter"})
    pq.write_table(before, "a.parquet", row_group_size=25, compression="zstd")
    run("complete a.parquet -o out")
    after, metadata = pq.read_table("out/a.parquet"), pq.read_metadata("out/a.parquet")
    assert after.schema.equals(pq.read_schema("a.parquet"), check_metadata=True)
    assert after.filter(~lost).to_pydict() == before.filter(~lost).to_pydict()
    for name, truth, error in (("warmth", WARMTH, 0.5), ("price", WARMTH, 0.5), ("load", LOAD, 25)):
        np.testing.assert_allclose(after[name].to_numpy().astype(float), truth, atol=error)
    assert (metadata.num_row_groups, metadata.row_group(0).column(3).compression) == (3, "ZSTD")
    Path("cut.parquet").write_bytes(Path("a.parquet").read_bytes()[:-30])
    assert "Parquet" in run("complete cut.parquet -o out", status=1)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_table_too_large_for_memory_is_refused(run, monkeypatch, name):
    frame = pd.DataFrame({"a": np.arange(5000.0)})
    frame.to_csv(name) if name == "a.csv" else frame.to_parquet(name)
    monkeypatch.setattr("fastktd.io.limits.memory", lambda: 10**5)
    monkeypatch.delattr("fastktd.batch.ledger.fingerprint")  # which would read it all first
    assert "of memory" in run(f"complete {name} -o out", status=1)
