"""ARFF files, as Weka's description of the format has them."""

from datetime import datetime, time

import pytest

from kb.tables.cells.untyped import to_arrow
from kb.tables.formats.opening import open_source
from kb.tables.options import DEFAULTS
from support.files import learned, refused, saved

HEAD = "% About.\n@RELATION 'a b'\n@attribute n integer [1,10]\n@attribute y{p, 'q r'} % Classes.\n@data\n"


def read(folder, text):
    with open_source(saved(folder, text), DEFAULTS) as source:
        cells = source.whole(source.names).cells
        return {name: to_arrow(each).to_pylist() for name, each in cells.items()}, source.weights


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,p\n0,'q r'\n?,p\n",
        '1.5 p\r\n\r\n0\t"q r"\r\n? p',
        "1.5,p%one\n% two\n0 , 'q r' % it's three\n?,p\n",
        "{0 1.5}\n{1 'q r'}\n{0 ?, 1 p}\n",
    ],
)
def test_every_way_to_write_rows(tmp_path, rows):
    assert read(tmp_path, HEAD + rows) == ({"n": [1.5, 0, None], "y": ["p", "q r", "p"]}, None)


def test_weights(tmp_path):
    columns, weights = read(tmp_path, HEAD + "1,p,{2.5}\n2,p\n{0 3}, {4}\n{} {0}\n")
    assert (columns["n"], list(weights)) == ([1, 2, 3, 0], [2.5, 1, 4, 0])


def test_quotes_and_backslashes(tmp_path):
    rows = [r"'it\'s'", r'"C:\\new"', r"C:\new", r"'5\% {a}, b\tc'", r"'\u00e9'", "O'Neil", "'?'", "?"]
    columns, _ = read(tmp_path, "@relation r\n@attribute 'a\\'b' string\n@data\n" + "\n".join(rows))
    assert columns == {"a'b": ["it's", "C:\\new", "C:\\new", "5% {a}, b\tc", "é", "O'Neil", "?", None]}


@pytest.mark.parametrize(
    ("pattern", "cell", "value"),
    [
        ("", "2001-04-03T12:12:13", datetime(2001, 4, 3, 12, 12, 13)),
        ("dd/MM/yyyy", "01/02/2024", datetime(2024, 2, 1)),
        ("MM/dd/yyyy", "1/2/1955", datetime(1955, 1, 2)),
        ("yyyyMMddHHmm", "202402011830", datetime(2024, 2, 1, 18, 30)),
        ("\"EEE, d MMM yyyy 'at' h:mm a\"", "'Thu, 1 Feb 2024 at 12:05 AM'", datetime(2024, 2, 1, 0, 5)),
        ("yyyy-DDD", "2024-060", datetime(2024, 2, 29)),
        ("HH:mm", "09:15", time(9, 15)),
    ],
)
def test_declared_date_formats(tmp_path, pattern, cell, value):
    assert read(tmp_path, f"@relation r\n@attribute d DATE {pattern}\n@data\n{cell}\n?\n")[0] == {
        "d": [value, None]
    }


def test_declared_values_are_never_merged(tmp_path):
    sounds = ["hid", "hId", "hed"] * 6
    rows = "".join(f"{at % 5},{sound}\n" for at, sound in enumerate(sounds))
    text = "@relation r\n@attribute x real\n@attribute y {hid,hId,hed}\n@data\n" + rows
    assert learned(saved(tmp_path, text))[0]["y"] == sounds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "1,p\n1,z\n", "line 7: in column `y`, `z` is not one of its declared values"),
        (HEAD + "one,p\n", "line 6: in column `n`, `one` is not a number"),
        (HEAD + "1,q r\n", "line 6: the row has 3 values"),
        (HEAD + "1,'q r\n", "line 6: a quote"),
        (HEAD + "1,p,{-1}\n", "line 6: the weight `-1`"),
        (HEAD + "{2 p}\n", "line 6: `2` is not an attribute's index"),
        (HEAD + "{0 1, 0 2}\n", "each index once"),
        (HEAD, "no rows"),
        ("@relation r\n@attribute bag relational\n", "line 2: `bag` is relational"),
        ("@relation r\n@attribute n real\n", "without a `@data`"),
        ("@relation r\n@attribute d date yyyy-MM\n@data\n2024-13\n", "line 4: .* form `yyyy-MM`"),
    ],
)
def test_faults_name_their_line(tmp_path, text, message):
    with refused(message):
        learned(saved(tmp_path, text))
