import csv
import gzip
import io
import json
import re
import stat
import sys
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.files import whole_file
from kb.grammar.messages import KbError
from kb.tables.cells.numbers import guard_formula
from kb.tables.writer import open_output

BATCH = pa.record_batch(
    {
        "row": [1, 2, 3],
        "decision": pa.array(["a, b", None, "=1+1"]).dictionary_encode(),
        "confidence": [0.1 + 0.2, None, -1e-9],
        "day": [date(2024, 3, 1), None, None],
        "note": ['say "hi"\nthere', "北京", None],
    }
)


def write(path, *batches, **options):
    with open_output(path, **options) as output:
        for batch in batches:
            output.write(batch)
    return output.notes


def read_csv(path, **dialect):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **dialect))


def test_csv_quotes_only_where_it_must(tmp_path):
    write(tmp_path / "out.csv", BATCH[:1], BATCH[1:])
    assert (tmp_path / "out.csv").read_text("utf-8") == (
        "row,decision,confidence,day,note\n"
        '1,"a, b",0.30000000000000004,2024-03-01,"say ""hi""\nthere"\n'
        "2,,,,北京\n"
        "3,'=1+1,-1e-9,,\n"
    )


@settings(max_examples=40)
@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1), st.integers(1, 2)
)
def test_any_text_survives_csv_tsv_and_json(tmp_path, texts, width):
    batch = pa.record_batch([texts, pa.array(texts).dictionary_encode()][:width], names=["a", "b"][:width])
    write(tmp_path / "out.csv", batch)
    assert read_csv(tmp_path / "out.csv")[1:] == [[guard_formula(text)] * width for text in texts]
    write(tmp_path / "out.tsv", batch, raw=True)
    assert read_csv(tmp_path / "out.tsv", delimiter="\t")[1:] == [[text] * width for text in texts]
    write(tmp_path / "out.json", batch)
    assert json.loads((tmp_path / "out.json").read_bytes()) == batch.to_pylist()


def test_formulas_get_an_apostrophe_and_a_note(tmp_path):
    formulas, harmless = ["=A1", "+A1", "-2+3", "@SUM(A1)", "\t=A1"], ["-5", "+1e3", "-1,5", "-", "+", "a=b"]
    batch = pa.record_batch({"=name": formulas + harmless})
    (note,) = write(tmp_path / "out.csv", batch)
    assert read_csv(tmp_path / "out.csv") == [[f"'{t}"] for t in ["=name", *formulas]] + [
        [t] for t in harmless
    ]
    assert "6 cells" in note and "--raw" in note.command_line
    assert not write(tmp_path / "out.csv", batch, raw=True)
    assert read_csv(tmp_path / "out.csv") == [[text] for text in ["=name", *formulas, *harmless]]


def test_other_formats_are_never_altered(tmp_path):
    rows = BATCH.to_pylist() * 2
    write(tmp_path / "out.parquet", BATCH, BATCH)
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows
    write(tmp_path / "out.jsonl.gz", BATCH, BATCH)
    lines = gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines()
    assert list(map(json.loads, lines)) == json.loads(json.dumps(rows, default=str))


def test_numbers_are_spelled_in_their_shortest_form(tmp_path):
    draws = np.random.default_rng(0).uniform(0.001, 1, 3000)
    counts = [10**power + step for power in range(9) for step in (-1, 0, 23)] + [999_999_999]
    shares = np.concatenate(
        [[0, 1e-6, 0.999999999], counts, *(draws.round(digits) for digits in (1, 4, 8, 9))]
    )
    expected = pa.array(shares).cast(pa.string()).to_pylist()
    write(tmp_path / "out.csv", pa.record_batch({"a": [*shares, np.nan], "b": [*shares, 1 / 3]}))
    assert read_csv(tmp_path / "out.csv")[1:] == [*([text] * 2 for text in expected), ["", repr(1 / 3)]]


CELLS = st.none() | st.text('ab é,"\n', max_size=4)


@given(st.lists(st.tuples(CELLS, CELLS, st.none() | st.integers(-9, 9)), max_size=5), st.integers(1, 3))
def test_lines_are_those_that_python_writes(tmp_path, rows, width):
    plain, coded, whole = (
        pa.array([None, *(row[at] for row in rows)], kind)[1:] for at, kind in enumerate(["str", "str", "i8"])
    )
    names, columns = ["a", "b", "c"][-width:], [plain, coded.dictionary_encode(), whole][-width:]
    write(tmp_path / "out.csv", pa.record_batch(columns, names=names))
    expected = io.StringIO()
    csv.writer(expected, lineterminator="\n").writerows([names, *(row[-width:] for row in rows)])
    assert (tmp_path / "out.csv").read_bytes().decode() == expected.getvalue()


def test_json_has_no_nan(capsysbinary):
    write(None, pa.record_batch({"x": [float("nan"), float("inf"), 1.0]}), format="json")
    assert json.loads(capsysbinary.readouterr().out) == [{"x": None}, {"x": None}, {"x": 1}]


def test_control_characters_do_not_reach_a_terminal(monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Terminal()))
    write(None, pa.record_batch({"x": ["\x1b[2Jgone"]}))
    assert sys.stdout.buffer.getvalue() == b"x\n\\u001b[2Jgone\n"


def test_no_rows(tmp_path):
    for name in ("out.csv", "out.json", "out.parquet"):
        write(tmp_path / name, BATCH[:0])
    assert read_csv(tmp_path / "out.csv") == [BATCH.schema.names]
    assert json.loads((tmp_path / "out.json").read_text()) == []
    assert pq.read_table(tmp_path / "out.parquet").column_names == BATCH.schema.names


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_interrupted_output_leaves_the_old_file_and_nothing_else(tmp_path, name):
    path = tmp_path / name
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_output(path) as output:
        output.write(BATCH)
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_an_input_is_never_replaced(tmp_path):
    source, link = tmp_path / "in.csv", tmp_path / "link.csv"
    source.write_text("data")
    link.symlink_to(source)
    with pytest.raises(KbError, match="is an input"):
        write(link, BATCH, inputs=[{"a": [1]}, str(source)])
    assert source.read_text() == "data"


def test_a_replaced_file_keeps_its_mode_and_its_links(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with whole_file(link) as draft:
        draft.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == ("new", 0o600, True)


@pytest.mark.parametrize(
    ("name", "message"),
    [("no/out.csv", "there is no folder"), (".", "is a folder"), ("out.ods", "does not write")],
)
def test_an_output_that_cannot_be_written(tmp_path, name, message):
    with pytest.raises(KbError, match=message):
        write(tmp_path / name, BATCH)


@pytest.mark.parametrize("format", ["csv", "tsv", "json", "jsonl"])
def test_amounts_are_written_in_full(tmp_path, format):
    spelled = ["4.3", "12345678901.23", "-123456789012.34", "20000000000000000", "0.00000025", "1e-300"]
    write(tmp_path / f"out.{format}", pa.table({"due": [*map(float, spelled), None], "n": [None] * 7}))
    assert re.findall(r"-?\d[\d.e+-]*", (tmp_path / f"out.{format}").read_text()) == spelled
