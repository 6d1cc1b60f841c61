"""A workbook's cell means what it shows, with all its digits."""

import re
import struct
import zipfile

import pytest
import xlsxwriter

import kb
from kb.grammar.model import Attribute
from kb.tables.binding import read_batches
from support.files import bound, learned, refused, saved

X, PERCENT = Attribute("x", "number"), Attribute("x", "number", percent=True)
CELLS = [
    (1.2, "0%", "120%"),
    (0.07, "0.00%", "7%"),
    (0.123456, "0%", "12.3456%"),
    (-0.05, "0%;[Red](0%)", "-5%"),
    (45, '0"%"', "45%"),
    (3, "0_%", "3"),
    (0.5, "[<1]0%;0", "50%"),
    (5, "[<1]0%;0", "5"),
    (2134, "00000", "02134"),
    (21341234, "[<=99999]00000;00000-0000", "02134-1234"),
    (7, '"A"000', "A007"),
    (250.1, "0.00", "250.10"),
    (1.23456, "0.00", "1.23456"),
    (-1234.567, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "-$1234.567"),
    (0, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$0"),
    (30, "#,##0.00\\ [$€-407]", "€30"),
    (12000, '#,##0,"k"', "12000"),
    (12000, "0.00E+00", "12000"),
]


def xlsx(folder, cells):
    with xlsxwriter.Workbook(folder / "book.xlsx") as book:
        book.add_worksheet("Cover").write(0, 0, "Loans")
        sheet = book.add_worksheet("R&D")
        sheet.write_row(0, 0, ["x", "y"])
        for row, (value, code, *_) in enumerate(cells, 1):
            sheet.write(row, 0, value, book.add_format({"num_format": code}))
            sheet.write(row, 1, "pq"[row % 2])
    return folder / "book.xlsx"


def rewritten(pattern, replacement):
    """Writes the sheet's XML as other programs may."""

    def write(folder, cells):
        with zipfile.ZipFile(xlsx(folder, cells)) as old, zipfile.ZipFile(folder / "new.xlsx", "w") as new:
            for name in old.namelist():
                data = old.read(name)
                new.writestr(name, re.sub(pattern, replacement, data) if "sheets/" in name else data)
        return folder / "new.xlsx"

    return write


def xls(folder, cells):
    """The least that an Excel 97 file needs, with the rows in one run of sectors."""

    def record(kind, layout, *values, text=""):
        data = struct.pack("<" + layout, *values) + text.encode("utf-16-le")
        return struct.pack("<HH", kind, len(data)) + data

    def label(row, column, text):
        return record(0x204, "HHHHB", row, column, 0, len(text), 1, text=text)

    head = record(0x809, "HH12x", 0x600, 5) + record(0xE0, "HH16x", 0, 0)
    body = record(0x809, "HH12x", 0x600, 16) + label(0, 0, "x") + label(0, 1, "y")
    for row, (value, code, *_) in enumerate(cells, 1):
        head += record(0x41E, "HHB", 200 + row, len(code), 1, text=code) + record(0xE0, "HH16x", 0, 200 + row)
        body += record(0x203, "HHHd", row, 0, row, value) + label(row, 1, "pq"[row % 2])
    end, last = record(0x0A, ""), 0xFFFFFFFE
    stream = head + record(0x85, "IHBB", len(head) + 18, 0, 1, 1, text="S") + end + body + end
    table = struct.pack("<128I", last - 1, last, *range(3, 10), last, *[last + 1] * 118)
    entries = b"".join(
        struct.pack("<64sHBB3i36xIQ", name.encode("utf-16-le"), 2 * len(name) + 2, kind, 1, -1, -1, *rest)
        for name, kind, *rest in [("Root Entry", 5, 1, last, 0), ("Workbook", 2, -1, 2, 4096)]
    )
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x117I", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, last, 0, last, 0, 0, *[last + 1] * 108
    )
    return saved(folder, header + table + entries.ljust(512, b"\0") + stream.ljust(4096, b"\0"), "book.xls")


def spelled(path, name="x"):
    (batch,) = read_batches(path, [], keep=[name])
    return batch.kept[name].to_pylist()


@pytest.mark.parametrize(
    "write",
    [
        xlsx,
        xls,
        rewritten(rb' r="\w+"', b""),
        rewritten(rb'<c (r="\w+") (s="\d+")', rb"<c \2 \1"),
        rewritten(rb"(</?)(?=\w)|\b(xmlns)(?==)", lambda found: found[0] + (b"x:" if found[1] else b":x")),
    ],
)
def test_a_number_is_spelled_as_its_format_shows_it(tmp_path, write):
    assert spelled(write(tmp_path, CELLS)) == [text for *_, text in CELLS]


def test_ods_formats_repeats_and_merges(tmp_path):
    def cell(value, shown, kind="float", more=""):
        own = f'office:value-type="{kind}"' + ("" if kind == "string" else f' office:value="{value}"')
        return f"<table:table-cell {more} {own}><text:p>{shown}</text:p></table:table-cell>"

    rows = [
        ("", cell("", "x", "string") + cell("", "y", "string")),
        (
            'table:number-rows-repeated="2"',
            cell(1.204, "120%", "percentage", 'table:number-columns-repeated="2"'),
        ),
        ("", cell(2134, "02134", more='table:number-rows-spanned="2"') + cell(30, "30,00 €", "currency")),
        ("", "<table:covered-table-cell/>" + cell(1200, "1,200")),
        ("", cell(250.1, "250,10") + cell(45, "45%")),
    ]
    table = "".join(f"<table:table-row {more}>{cells}</table:table-row>" for more, cells in rows)
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml", f'<office:body><table:table table:name="S">{table}</table:table></office:body>'
        )
    assert spelled(path) == ["120.4%", "120.4%", "02134", "02134", "250.10"]
    assert spelled(path, "y") == ["120.4%", "120.4%", "€30", "1200", "45%"]


def test_percentages_are_decided_and_learned_as_they_show(tmp_path):
    path = xlsx(tmp_path, [(value, "0%") for value in (1.2, 0.9, 1.05, 0.005)])
    assert bound(path, [PERCENT])[0]["x"] == [120, 90, 105, 0.5]
    assert "attribute x: number; in %" in kb.learn(path, validate=False).text
    with refused("row 2, column `x`: `120%` is a percentage, but the rules expect a fraction"):
        bound(path, [Attribute("x", "number", highest=1.0)])


@pytest.mark.parametrize("codes", [("0%", "General"), ('"$"0', "0 [$€-407]")])
def test_a_column_cannot_mix_units(tmp_path, codes):
    with refused("row 3, column `x`.* one unit"):
        learned(xlsx(tmp_path, [(0.5, code) for code in codes]))


def test_a_number_finds_a_code_by_its_value_and_text_does_not(tmp_path):
    path = xlsx(tmp_path, [(250.1, "General"), ("250.1", "@"), (7, "000"), (1, "0.00")])
    codes = Attribute("x", "category", ("250.10", "7", "1"))
    assert bound(path, [codes])[0]["x"] == ["250.10", "250.1", "7", "1"]


def test_a_true_number_keeps_its_decimal_point_among_commas(tmp_path):
    path = xlsx(tmp_path, [(1.234, "General"), (1.5, "0.000"), *((f"{at},5", "@") for at in range(3))])
    assert bound(path, [X])[0]["x"] == [1.234, 1.5, 0.5, 1.5, 2.5]
    assert bound(xlsx(tmp_path, [(0.01234, "0%")] * 2), [PERCENT], decimal=",")[0]["x"] == [1.234] * 2
