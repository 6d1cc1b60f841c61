"""Files that cannot be read are refused with the place, the cause and the fix."""

import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.grammar.messages import KbError
from kb.grammar.model import Attribute
from kb.tables.binding import read_batches
from kb.tables.formats.source import MAX_COLUMNS
from kb.tables.options import ReadOptions
from kb.tables.training.examples import read_examples
from kb.tables.training.targets import MAX_CLASSES
from support.files import bound, learned, refused, saved

SIZE = [Attribute("size", "number")]
HEADER = "kind,size,y\n"
BODY = "".join(f"{'abc'[n % 3]},{n * 7 % 31}.5,{'pq'[n % 2]}\n" for n in range(30))
FAULTS = {
    "a word among numbers": (
        f"{HEADER}{BODY}a,twelve,p\n",
        "line 32, column `size`: `twelve` is not a number",
    ),
    "units": (f"{HEADER},cm,\n{BODY}", "line 2, column `size`: `cm`"),
    "units above few numbers": ("size,n,y\ncm,kg,-\n" + "1,2,p\n2,2,q\n" * 9, "line 2, column `size`: `cm`"),
    "units that are dashes": (
        f"{HEADER}-,-,-\n{BODY}",
        "line 2, column `size`: `-` .* units row.*--missing -",
    ),
    "a percentage among plain numbers": (
        f"{HEADER}{BODY}a,45%,p\n",
        "line 32, column `size`: `45%` is a percentage, but `0.5` above it is a plain number",
    ),
    "a share among percentages": (
        HEADER + BODY.replace(".5", "%") + "a,0.45,p\n",
        "line 32, column `size`: `0.45` is a plain number, but `7%` above it is a percentage",
    ),
    "two currencies": (
        HEADER + BODY.replace(".5", " EUR") + "a,3,p\nb,€4,p\nc,$5,q\n",
        r"line 34, column `size`: `\$5` is in \$, but `7 EUR` above it is in EUR",
    ),
    "totals": (f"{HEADER}{BODY}Total,480,\n", "line 32, column `kind`: `Total` marks a totals row"),
    "a repeated header": (HEADER + BODY + HEADER + BODY, "line 32, column `size`: `size`"),
    "lines counted as in the file": (
        f'Title\n\n{HEADER}"a\nb",1,p\n\n{BODY}a,x,p\n',
        "line 37, column `size`",
    ),
    "a short row": (f"{HEADER}{BODY}a,1\n{BODY}", "line 32: .* 2 cells, but the header has 3"),
    "a long row": (f"{HEADER}a,1,5,p\n{BODY}", "line 2: .* 4 cells, but the header has 3"),
    "a short header": (f"kind,size\n{BODY}", "line 2: .* 3 cells, but the header has 2"),
    "an open quote": (f'{HEADER}{BODY}"a,1,p\n{BODY}', "line 32: a quote"),
    "an open quote in the last column": (f'{HEADER}{BODY * 9}a,1,"p\n{BODY}', "line 272: a quote"),
    "two open quotes": (f'{HEADER}{BODY}a,1,"p\n{BODY}a,1,"q\n{BODY}', "line 32: a quote"),
    "an open quote in the header": (f'kind,size,"y\n{BODY}', "line 1: a quote"),
    "no rows": (HEADER, "no rows"),
    "nothing": ("", "empty"),
    "only blank lines": ("\n \n\n", "empty"),
    "1.234 among semicolons": ("size;y\n1.234;p\n2.500;q\n", "line 2, .* may be 1.234 or 1234.*--decimal"),
    "1,234 among tabs": ("size\ty\n1,234\tp\n2,500\tq\n", "line 2, .* may be 1234 or 1.234.*--decimal"),
    "a cut gzip file": (gzip.compress(BODY.encode())[:-9], "cannot read"),
    "a cut Parquet file": (b"PAR1\x15\x04", "cannot read"),
    "a cut workbook": (b"PK\x03\x04abc", "workbook"),
    "a bad ARFF row": ("@relation r\n@attribute size real\n@data\n1,2\n", "line 4"),
    "HTML": ("<html><table>", "XML or HTML"),
    "an image": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not a table"),
    "an endless line": ("x" * 17_000_000, "line 1 is longer than the limit"),
    "too many columns": ("1," * MAX_COLUMNS + "1\n", "limit is 100,000"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    "read", [learned, lambda path: list(read_batches(path, SIZE))], ids=["learn", "infer"]
)
def test_a_faulty_file(tmp_path, fault, read):
    content, message = FAULTS[fault]
    with refused(message):
        read(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1, 2, 3], "y": ["a", "a", None]}, "only one class, `a`"),
        ({"x": [1, 2], "y": ["", "?"]}, "empty in every row"),
        ({"x": [], "y": []}, "no rows"),
        ({"y": ["a", "b"]}, "only one column"),
        ({"x": range(50), "y": [f"id{n}" for n in range(50)]}, "50 classes.*--target"),
        ({"x": range(4000), "y": [f"c{n % (MAX_CLASSES + 1)}" for n in range(4000)]}, "limit is 1,000"),
        ({"x": ["a", "b"], "y": [1.0, float("inf")]}, "row 2, column `y`: `inf`"),
        ({"x": [*range(3, 23), 250], "y": ["a", "b"] * 10 + [None]}, "row 21, .* totals row"),
        ({"p": list("abap"), "q": list("abbq"), "y": list("abay")}, "row 4, .* repeats the header"),
        ({"x": [f"24/03/{day:02}" for day in range(1, 9)], "y": [0, 1] * 4}, "may have its year first"),
        ({"x": [1, 2], "y": ["a"]}, "differ in length"),
        ({"x": 1, "y": "a"}, "`x` must be a list"),
        (42, "cannot read a table from"),
    ],
)
def test_a_table_that_cannot_be_learned_from(columns, message):
    with refused(message):
        learned(columns)


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(KbError, match="nowhere.csv: No such file"):
        learned(tmp_path / "nowhere.csv")
    with pytest.raises(KbError, match="holds no files"):
        learned(tmp_path)


@pytest.mark.parametrize("tail", [b"", b",,\n"])
def test_a_wrong_encoding(tmp_path, tail):
    path = saved(tmp_path, (HEADER + BODY + "é,1,p\n").encode("cp1252") + tail)
    with pytest.raises(KbError, match="line 32: the text is not UTF-8"):
        learned(path, encoding="utf-8")
    with pytest.raises(KbError, match="no encoding `latin-99`"):
        learned(path, encoding="latin-99")


def test_the_option_that_an_error_names_settles_it(tmp_path):
    path = saved(tmp_path, FAULTS["1.234 among semicolons"][0])
    assert learned(path, decimal=".")[0]["size"] == bound(path, SIZE, decimal=".")[0]["size"] == [1.234, 2.5]
    assert learned(path, decimal=",")[0]["size"] == bound(path, SIZE, decimal=",")[0]["size"] == [1234, 2500]
    path = saved(tmp_path, FAULTS["a word among numbers"][0])
    assert learned(path, missing=("twelve",))[0]["size"][-1] is None
    assert learned(path, as_category=("size",))[0]["size"][-1] == "twelve"
    assert learned(saved(tmp_path, FAULTS["totals"][0]), as_category=("kind",))[0]["kind"][-1] == "c"


def test_a_quoted_cell_that_holds_whole_rows_gets_a_note(tmp_path):
    _, notes = bound(saved(tmp_path, f'{HEADER}{BODY}a,1,"p\nb,2,q\nc,3,p"\n'), SIZE)
    assert "lines 32 to 34" in notes


PIECES = [*'aab12,,,;\t""\n\n\n\r .-é\0', "size", "y", "1,5", "2024-01-02", "NA", "sep=;\n", "Total"]


@settings(max_examples=150)
@given(st.sampled_from(["", "size,y\n", HEADER + BODY]), st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_text_gives_a_table_or_a_kb_error(tmp_path, start, pieces):
    path = saved(tmp_path, start + "".join(pieces))
    for read in (learned, lambda path: bound(path, SIZE)):
        try:
            columns, _ = read(path)
        except KbError as error:
            assert "table.csv" in str(error)
        else:
            assert len({len(cells) for cells in columns.values()}) == 1


@pytest.mark.parametrize(("early", "late"), [("45%", "0.45"), ("0.45", "45%"), ("$45", "£45")])
def test_units_may_not_change_between_batches(tmp_path, monkeypatch, early, late):
    monkeypatch.setattr("kb.tables.formats.delimited._BLOCK_BYTES", 1)
    path = saved(tmp_path, "size,y\n" + f"{early},p\n" + "0,padding\n" * 200_000 + f"{late},p\n")
    batches = iter(read_batches(path, SIZE))
    assert next(batches).table.row_count < 200_000
    with pytest.raises(KbError, match="line 200003, column `size`.*one unit"):
        list(batches)


def test_dashes_are_a_row_if_they_are_categories_or_named_as_missing(tmp_path):
    signs = saved(tmp_path, "a,b,y\n-,-,-\n" + "+,-,+\n-,+,-\n" * 5)
    assert len(learned(signs)[0]["a"]) == 11
    path = saved(tmp_path, f"{HEADER}-,-,-\n{BODY}")
    (batch,) = read_batches(path, SIZE, options=ReadOptions(missing=("-",)))
    assert batch.table.row_count == 31


def test_bins_need_a_target_of_numbers():
    with refused("--bins needs numbers, and the target `y` holds none.*--target"):
        read_examples({"x": range(10), "y": ["live", "die"] * 5}, bins=2)
