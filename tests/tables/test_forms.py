"""One table in many forms. Each must read as the clean one does, for learning and for inferring."""

import gzip
import io
import random
import sys
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from kb.grammar.messages import KbError
from kb.grammar.model import Attribute
from kb.tables.binding import read_batches, read_table
from kb.tables.training.examples import read_examples
from support.files import bound, csv_text, learned, lists_of, refused, saved

ROWS = 40
draw = random.Random(0)
TABLE = {
    "city": [draw.choice(["Zürich", "São Paulo", "Besançon"]) for _ in range(ROWS)],
    "income": [draw.randint(500, 90_000) for _ in range(ROWS)],
    "rate": [None if row % 9 == 4 else round(draw.uniform(-3, 9), 2) for row in range(ROWS)],
    "joined": [date(2023, 1, 1) + timedelta(draw.randint(0, 500)) for _ in range(ROWS)],
    "zip": [draw.choice(["02134", "10001"]) for _ in range(ROWS)],
    "grade": [draw.choice(["good", "bad"]) for _ in range(ROWS)],
}
EXPECTED = TABLE | {"joined": [(day - date(1970, 1, 1)).days for day in TABLE["joined"]]}
ATTRIBUTES = [
    Attribute("city", "category", ("Besançon", "São Paulo", "Zürich")),
    Attribute("income", "number"),
    Attribute("rate", "number"),
    Attribute("joined", "date"),
    Attribute("zip", "category", ("02134", "10001")),
    Attribute("grade", "category"),
]
CLEAN = csv_text(TABLE)
HEADER, BODY = CLEAN.split("\n", 1)


def spelled(delimiter=",", **spellers):
    changed = {name: ["" if c is None else how(c) for c in TABLE[name]] for name, how in spellers.items()}
    return csv_text(TABLE | changed, delimiter)


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def assert_reads_clean(data, note=""):
    for columns, notes in (learned(data, "grade"), bound(data, ATTRIBUTES)):
        assert columns == EXPECTED
        assert note in notes if note else not notes


QUIET = {
    "clean": CLEAN,
    "semicolons": spelled(";"),
    "tabs": spelled("\t"),
    "pipes": spelled("|"),
    "decimal commas": spelled(";", rate=german),
    "quoted decimal commas": spelled(rate=german),
    "thousands commas": spelled(income="{:,}".format),
    "thousands commas with tabs": spelled("\t", income="{:,}".format),
    "thousands points": spelled(";", income=german, rate=german),
    "thousands spaces": spelled(income=lambda n: f"{n:,}".replace(",", "\u202f")),
    "thousands apostrophes": spelled(income=lambda n: f"{n:,}".replace(",", "'")),
    "currency": spelled(income="${:,}".format, rate="{} €".format),
    "exponents": spelled(income="{:.6e}".format),
    "debits in brackets": spelled(rate=lambda n: f"({-n})" if n < 0 else n),
    "minus last": spelled(rate=lambda n: f"{-n:.2f}-" if n < 0 else n),
    "true minus sign": spelled(rate=lambda n: str(n).replace("-", "−")),
    "day first": spelled(joined="{:%d/%m/%Y}".format),
    "month first": spelled(joined="{:%m/%d/%y}".format),
    "dotted dates": spelled(joined="{:%d.%m.%Y}".format),
    "month names": spelled(joined="{:%B %d, %Y}".format),
    "short month names": spelled(joined="{:%d-%b-%y}".format),
    "times": spelled(joined="{} 00:00:00".format),
    "times with zones": spelled(joined="{}T00:00:00+09:00".format),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "all quoted": csv_text(TABLE, quoting=1),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": csv_text(TABLE, quoting=1).replace(",", ", "),
    "gzip": gzip.compress(CLEAN.encode()),
}
NOTED = {
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "UTF-16 without BOM": (CLEAN.encode("utf-16-le"), "not UTF-8"),
    "cp1252": (CLEAN.encode("cp1252"), "cp1252"),
    "titles": ("Customer report\nMade on:,Monday\n\n" + CLEAN, "Skipped 2 title lines"),
    "padded titles": ("Customer report,,,,,\n,,,,,\n" + CLEAN, "Skipped 1 title line"),
    "a title with commas": ("Customers, north, all, 2024\n" + CLEAN, "title"),
    "a title as wide as the table": ("a, b, c, d, e, f\n" + CLEAN, "title"),
    "comments": ("# one, two, three, four\n" + CLEAN, "title"),
    "sep line": ("sep=;\n" + spelled(";"), "sep="),
    "empty lines": (f"{HEADER}\n\n{BODY}\n", "Skipped 2 empty rows"),
    "padded rows": (f"{HEADER}\n,,,,,\n{BODY},,,,,\n  \n", "Skipped 3 empty rows"),
    "empty columns": (each_line(",{},,".format), "Skipped 3 empty columns"),
    "a delimiter ends each row": (HEADER + "\n" + BODY.replace("\n", ",\n"), "empty column"),
    "pandas index": (pd.DataFrame(TABLE).to_csv(), "unnamed first column"),
    "R row names": (pd.DataFrame(TABLE, range(1, ROWS + 1)).to_csv(index_label=False), "unnamed first"),
}
FRAMES = {
    "lists": lambda: TABLE,
    "records": lambda: pa.table(TABLE).to_pylist(),
    "arrays": lambda: {name: np.array(cells) for name, cells in TABLE.items()},
    "pandas": lambda: pd.DataFrame(TABLE, range(ROWS, 0, -1)),
    "pandas objects": lambda: pd.DataFrame(TABLE, dtype=object),
    "pandas nullable": lambda: pd.DataFrame(TABLE).convert_dtypes(),
    "pandas Arrow types": lambda: pd.DataFrame(TABLE).convert_dtypes(dtype_backend="pyarrow"),
    "pandas typed": lambda: pd.DataFrame(TABLE).astype(
        {"city": "category", "grade": "category", "joined": "datetime64[ns]", "rate": "float32"}
    ),
    "pandas with a zone": lambda: pd.DataFrame(TABLE).assign(
        joined=lambda frame: pd.to_datetime(frame.joined).dt.tz_localize("Asia/Tokyo")
    ),
    "polars": lambda: pl.DataFrame(TABLE),
    "polars typed": lambda: pl.DataFrame(TABLE).cast({"city": pl.Categorical, "rate": pl.Decimal(5, 2)}),
    "Arrow": lambda: pa.table(TABLE),
    "Arrow in pieces": lambda: pa.concat_tables([pa.table(TABLE)[:7], pa.table(TABLE)[7:]]),
    "Arrow sliced": lambda: pa.table({name: cells[-3:] + cells for name, cells in TABLE.items()})[3:],
}


@pytest.mark.parametrize("form", QUIET)
def test_a_regional_form_reads_as_the_clean_file(tmp_path, form):
    assert_reads_clean(saved(tmp_path, QUIET[form]))


@pytest.mark.parametrize("form", NOTED)
def test_what_is_skipped_or_guessed_gets_a_note(tmp_path, form):
    content, note = NOTED[form]
    assert_reads_clean(saved(tmp_path, content), note)


@pytest.mark.parametrize("form", FRAMES)
def test_a_frame_reads_as_the_clean_file(form):
    assert_reads_clean(FRAMES[form]())


@pytest.mark.parametrize("form", QUIET)
def test_streaming_reads_as_the_whole_table_does(tmp_path, form):
    (batch,) = read_batches(saved(tmp_path, QUIET[form]), ATTRIBUTES)
    assert lists_of(batch.table) == EXPECTED


def test_parquet_with_a_pandas_index(tmp_path):
    pd.DataFrame(TABLE, draw.sample(range(ROWS), ROWS)).to_parquet(tmp_path / "table")
    assert_reads_clean(tmp_path / "table")


def test_an_empty_parquet_file_gives_one_empty_batch(tmp_path):
    pq.write_table(pa.table(TABLE)[:0], tmp_path / "table")
    assert [batch.table.row_count for batch in read_batches(tmp_path / "table", ATTRIBUTES)] == [0]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert learned("-") == (EXPECTED, "")


def test_workbook(tmp_path):
    book, path = Workbook(), tmp_path / "book.xlsx"
    for row in [["Customers"], [], list(TABLE), *zip(*TABLE.values(), strict=True)]:
        book.active.append([None, *row])
    other = book.create_sheet("Other")
    for row in [["income", "y"], *([n * n, n % 2] for n in range(20)), ["lots", 1]]:
        other.append(row)
    book.save(path)
    assert_reads_clean(path, "--sheet")
    with pytest.raises(KbError, match="row 22, column `income`: `lots`"):
        learned(path, sheet="other")
    with pytest.raises(KbError, match="no sheet `Third`.*`Other`"):
        learned(path, sheet="Third")


def test_merged_and_failed_cells_in_a_workbook(tmp_path):
    book, path = Workbook(), tmp_path / "book.xlsx"
    for row in [["city", "income"], ["Oslo", 1], [None, "#N/A"], ["Rome", "#DIV/0!"]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(path)
    columns, _ = bound(path, ATTRIBUTES[:2])
    assert columns == {"city": ["Oslo", "Oslo", "Rome"], "income": [1, None, None]}


def test_a_workbook_with_a_cover_sheet_and_numbers_typed_as_text(tmp_path):
    book, path = Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Exported on Monday"])
    book.active.append(["by the office"])
    sheet = book.create_sheet("Data")
    for row in [["income", "rate"], ["75.106", 1.234], ["2.500", 2.345]]:
        sheet.append(row)
    book.save(path)
    with refused("--decimal"):
        bound(path, ATTRIBUTES[1:3])
    assert bound(path, ATTRIBUTES[1:3], decimal=",")[0] == {"income": [75106, 2500], "rate": [1.234, 2.345]}


def test_arff(tmp_path):
    head = """% Made up.
@RELATION customers
@attribute city {Zürich, 'São Paulo', Besançon}
@attribute income integer
@attribute rate\treal
@attribute joined date "yyyy-MM-dd"
@attribute zip {02134, 10001}
@attribute grade string
@data
"""
    body = BODY.replace(",,", ",?,").replace("São Paulo", "'São Paulo'")
    assert_reads_clean(saved(tmp_path, head + body, "table.arff"))


@pytest.mark.parametrize(
    ("encoding", "columns"),
    [
        ("gbk", {"城市": ["北京", "上海", "广州"] * 4, "结果": ["通过", "拒绝"] * 6}),
        ("cp1251", {"город": ["Москва", "Казань", "Самара"] * 4, "итог": ["принят", "отказ"] * 6}),
        ("cp932", {"都市": ["とうきょう", "大阪", "サッポロ"] * 4, "結果": ["合格", "不合格"] * 6}),
    ],
)
def test_other_scripts_in_their_own_encodings(tmp_path, encoding, columns):
    path = saved(tmp_path, csv_text(columns).encode(encoding))
    assert learned(path)[0] == learned(path, encoding=encoding)[0] == columns


@pytest.mark.parametrize(
    ("encoding", "name", "words"),
    [
        ("gbk", "gb18030", ["是", "否"]),
        ("cp1251", "cp1251", ["да", "нет"]),
        ("cp1252", "cp1252", ["O’Neil", "Li"]),
    ],
)
def test_a_few_short_words_show_the_encoding_and_the_note_shows_one(tmp_path, encoding, name, words):
    table = {"age": [20 + row % 7 for row in range(40)], "smoker": words * 20, "y": ["p", "q"] * 20}
    columns, notes = learned(saved(tmp_path, csv_text(table).encode(encoding)))
    assert columns == table
    assert f"read it as {name}, which gives `{words[0]}`" in notes


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_ascii_head_says_nothing_about_the_encoding(tmp_path, encoding):
    path = saved(tmp_path, ("city,y\n" + "Oslo,a\nRome,b\n" * 60_000 + "Zürich,a\n").encode(encoding))
    training = read_examples(path)
    assert training.examples.table["city"].attribute.categories == ("Oslo", "Rome", "Zürich")
    assert ("not UTF-8" in str(training.notes)) == (encoding != "utf-8")


@pytest.mark.parametrize("delimiter", [",", ";", "   "])
def test_without_a_header_columns_are_numbered(tmp_path, delimiter):
    path = saved(tmp_path, BODY.replace("São ", "").replace(",,", ",?,").replace(",", delimiter))
    for columns, notes in (learned(path), bound(path, [Attribute("x2", "number")])):
        assert columns["x2"] == TABLE["income"]
        assert "x1, x2" in notes


def test_a_header_among_words_alone(tmp_path):
    rows = "low,2,no\nhigh,5more,yes\nlow,5more,no\nhigh,2,no\nlow,2,yes\n"
    assert list(learned(saved(tmp_path, rows))[0]) == ["x1", "x2", "x3"]
    assert list(learned(saved(tmp_path, "low,doors,sold\n" + rows))[0]) == ["low", "doors", "sold"]


@pytest.mark.parametrize("header", ["0,1,2,3", "2021,2022,2023,sold", "400.5,410.5,7,sold"])
def test_a_header_of_numbers(tmp_path, header):
    rows = "".join(
        f"{n % 7}.5,{n % 5},{n % 3},{n % 2 if header[-1] == '3' else 'ab'[n % 2]}\n" for n in range(20)
    )
    columns, notes = learned(saved(tmp_path, f"{header}\n{rows}"))
    assert list(columns) == header.split(",")
    assert "--no-header" in notes


def test_a_delimiter_that_also_stands_in_every_line(tmp_path):
    assert learned(saved(tmp_path, "n,a;b,y\n1,p;q,a\n2,q;p,b\n"))[0]["n"] == [1, 2]
    assert learned(saved(tmp_path, "size, cm;y\n1,5;a\n2,5;b\n"))[0]["size, cm"] == [1.5, 2.5]


def test_options_settle_the_layout(tmp_path):
    path = saved(tmp_path, "a:b:c\n5:7\n1:8\n2:7\n")
    assert learned(path, delimiter=":", skip_lines=1, header=True)[0] == {"5": [1, 2], "7": ["8", "7"]}
    assert learned(path, delimiter=":", skip_lines=1, header=False)[0]["x1"] == [5, 1, 2]


def test_the_fingerprint_knows_a_table_in_any_format_and_sees_a_change(tmp_path):
    training = read_examples(saved(tmp_path, CLEAN))
    target = training.examples.target
    reordered = pl.DataFrame(TABLE).select(reversed(TABLE))
    for same in (tmp_path / "table.csv", pd.DataFrame(TABLE), reordered):
        assert read_table(same, ATTRIBUTES[:1], target).fingerprint == training.fingerprint
    changed = TABLE | {"income": [*TABLE["income"][:-1], 1]}
    assert read_table(changed, ATTRIBUTES[:1], target).fingerprint != training.fingerprint


@pytest.mark.parametrize(("name", "value"), [("x", 0.5), ("kind", "b")])
def test_the_fingerprint_sees_one_changed_cell_in_a_long_table(name, value):
    table = {"x": [row % 7 for row in range(9000)], "kind": ["a", "b", "c"] * 3000, "y": ["p", "q"] * 4500}
    before = read_examples(table).fingerprint
    table[name][2] = value
    assert read_examples(table).fingerprint != before
