"""The number formats of xlsx, ods and xls sheets, which calamine leaves out.

A number is spelled as its format shows it, but never rounded, and without thousands marks.
"""

import operator
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial, reduce
from itertools import islice
from pathlib import Path
from struct import unpack, unpack_from
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from kb.tables.cells.numbers import readings
from kb.tables.cells.spelling import cell_text
from kb.tables.cells.units import PERCENT, currency_in
from kb.wording import with_unit

NumberFormat = Callable[[float], str]
FormattedCell = tuple[int, int, NumberFormat]
"""A cell's row and column, from 0, and its format."""

_BUILT_IN = {2: "0.00", **dict.fromkeys((9, 10, 67, 68), "0%"), **dict.fromkeys((5, 6, 7, 8, 42, 44), "$#")}
"""The formats that a file need not define, as far as they change how a number is spelled."""
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[([<>=]+)\s*(-?\d*\.?\d+)\]")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_DIGIT = "\0"
"""Stands for a digit in a layout, whose literal text may hold digits too."""

_XLSX_ADDRESS = re.compile(rb"""\sr=["']([A-Za-z]*)(\d+)""")
_XLSX_STYLE = re.compile(rb"""\ss=["'](\d+)""")
_XLSX_ROW_OR_CELL = re.compile(rb"<(?:\w+:)?(row|c)\b([^>]*)")

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of a merged range's first cell and of its last, from 0."""

_ODS_ROW_OR_CELL = re.compile(
    r"<table:(?:covered-)?table-(row|cell)(?=[\s/>])([^>]*+)>"
    r"(?:\s*<office:annotation.*?</office:annotation>)?(?:\s*<text:p\b[^>/]*>([^<]*+(?:<text:[^<]*)*))?",
    re.DOTALL,
)
_ODS_SHEET = re.compile(r"<table:table[\s>]")
_ODS_COUNT = re.compile(r"""number-(\w+-\w+)=["'](\d+)""")
_ODS_CURRENCY = re.compile(r"""office:currency=["'](\w+)""")
_CODE = re.compile(r"[A-Za-z]*\d+(?:-\d+)*")
_PADDED_DECIMAL = re.compile(r"-?(0\d+[.,]\d+|\d+[.,]\d*0)")
_ONES = str.maketrans("23456789", "1" * 8)

_START_RECORD, _END_RECORD, _SHEET_RECORD, _FORMAT_RECORD, _STYLE_RECORD = 0x809, 0x0A, 0x85, 0x41E, 0xE0
_ONE_NUMBER, _MANY_NUMBERS = (0x203, 0x27E, 0x06), 0xBD
"""The records NUMBER, RK and FORMULA, and MULRK."""
_EXCEL_97 = 0x600
_LAST_SECTOR = 0xFFFFFFFA
_ENTRY_BYTES, _SMALL_SECTOR_BYTES, _SMALL_STREAM_BYTES = 128, 64, 4096


class _Section(NamedTuple):
    """The part of a format between two semicolons. It `applies` to some numbers."""

    applies: Callable[[float], bool]
    spell: NumberFormat


def formats_by_style(numbers: Sequence[int], codes: Mapping[int, str]) -> dict[int, NumberFormat]:
    """The styles that change how a number is spelled. `numbers` has each style's key into `codes`."""
    formats = (number_format(codes.get(number) or _BUILT_IN.get(number, "")) for number in numbers)
    return {style: each for style, each in enumerate(formats) if each}


@lru_cache(maxsize=1024)
def number_format(code: str) -> NumberFormat | None:
    """None if the code shows nothing but the number."""
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    parts = [tokens for tokens in parts[:3] if "@" not in tokens]
    by_sign = [">=0"] if len(parts) == 2 else [">0", "<0"]
    sections = []
    for place, tokens in enumerate(parts):
        is_last = place == len(parts) - 1
        sections.append(_Section(_condition(tokens, "" if is_last else by_sign[place]), _spelling(tokens)))
    if all(each.spell is cell_text for each in sections):
        return None
    return sections[0].spell if len(sections) == 1 else partial(_by_section, sections)


def _by_section(sections: Sequence[_Section], value: float) -> str:
    for applies, spell in sections:
        if applies(value):
            return spell(value)
    return cell_text(value)


def _condition(tokens: Sequence[str], default: str) -> Callable[[float], bool]:
    found = next(filter(None, map(_CONDITION.fullmatch, [*tokens, f"[{default}]"])), None)
    if found is None:
        return lambda _: True
    compare, limit = _COMPARISONS.get(found[1], operator.ne), float(found[2])
    return lambda value: compare(value, limit)


def _spelling(tokens: Sequence[str]) -> NumberFormat:
    if PERCENT in tokens:
        return _as_percentage
    layout = "".join(map(_shown, tokens)).strip()
    if _DIGIT not in layout:
        return cell_text
    if unit := currency_in(layout):
        return partial(_with_unit, unit)
    if not {",", "/", "?", "E", "e"}.isdisjoint(tokens):
        return cell_text
    whole, _, fraction = "".join(each for each in tokens if each in ("0", ".")).partition(".")
    code = layout[: layout.rindex(_DIGIT) + 1]
    if len(whole) > 1 and "." not in tokens and code.strip(_DIGIT):
        return partial(_as_code, code, len(whole))
    return partial(_padded, len(whole), len(fraction)) if len(whole) > 1 or fraction else cell_text


def _shown(token: str) -> str:
    """What a token puts on the screen. `[$€-407]` is a currency, and other brackets show nothing."""
    if token.lower() in ("0", "#", "?", "general"):
        return _DIGIT
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.removeprefix("\\").strip('"')


def _as_percentage(value: float) -> str:
    """A spreadsheet's 15 digits leave out the error of the multiplication."""
    return f"{value * 100:.15g}%"


def _with_unit(unit: str, value: float) -> str:
    return cell_text(value) + unit if unit == PERCENT else with_unit(cell_text(value), unit)


def _padded(whole_digits: int, decimals: int, value: float) -> str:
    text = cell_text(abs(value))
    if "e" not in text:
        whole, _, fraction = text.partition(".")
        text = f"{whole.zfill(whole_digits)}.{fraction.ljust(decimals, '0')}".removesuffix(".")
    return "-" + text if value < 0 else text


def _as_code(layout: str, least_digits: int, value: float) -> str:
    """Fills a layout such as `00000-0000` from the right. Its first place takes any digits that are over."""
    if value < 0 or value % 1:
        return cell_text(value)
    digits, (text, *pieces) = str(int(value)).zfill(least_digits), layout.split(_DIGIT)
    for left, piece in zip(range(len(pieces) - 1, -1, -1), pieces, strict=True):
        taken = max(len(digits) - left, 0)
        text, digits = text + digits[:taken] + piece, digits[taken:]
    return text


def xlsx_formats(path: Path, sheet: str) -> Iterator[FormattedCell]:
    with ZipFile(path) as archive:
        return _formats_in_archive(archive, sheet)


def _formats_in_archive(archive: ZipFile, sheet: str) -> Iterator[FormattedCell]:
    parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}

    def read(name: str) -> bytes:
        return archive.read(parts[posixpath.normpath(name).lstrip("/").lower()])

    folder, book = posixpath.split(next((each for each in parts if each.endswith("workbook.xml")), ""))
    if not book:
        raise ValueError("kb does not read those of .xlsb")
    links = fromstring(read(f"{folder}/_rels/{book}.rels"))
    styles = next(
        (each for each in parts if each.endswith("styles.xml") and posixpath.dirname(each) == folder), None
    )
    if styles and (formats := _style_formats(fromstring(read(styles)))):
        sheets = fromstring(read(f"{folder}/{book}")).iterfind("{*}sheets/*")
        attributes = {each.get("name"): each.attrib for each in sheets}[sheet]
        (link,) = (value for key, value in attributes.items() if key.endswith("}id"))
        target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
        return _scan(read(posixpath.join(folder, target)), formats)
    return iter(())


def _style_formats(styles: Element) -> dict[bytes, NumberFormat]:
    codes = {
        int(each.attrib["numFmtId"]): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/*")
    }
    numbers = [int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/*")]
    return {b"%d" % style: each for style, each in formats_by_style(numbers, codes).items()}


def _scan(xml: bytes, formats: dict[bytes, NumberFormat]) -> Iterator[FormattedCell]:
    """Searches the text, since an XML parser would take longer than calamine takes for the whole sheet."""
    is_usual = b"<sheetData" in xml and not re.search(rb'<c(?:>|\s(?!r="\w+"(?: s="|(?![^>]*\ss=))))', xml)
    if is_usual and b"0" not in formats:
        styled = re.compile(rb'<c r="([A-Za-z]+)(\d+)" s="(%b)"' % b"|".join(formats))
        return (
            (int(row) - 1, _column(letters), formats[style]) for letters, row, style in styled.findall(xml)
        )
    return _scan_every_cell(xml, formats)


def _scan_every_cell(xml: bytes, formats: dict[bytes, NumberFormat]) -> Iterator[FormattedCell]:
    """A row or a cell without an address follows the one before it, and one without a style has style 0."""
    row = column = -1
    for tag, attributes in _XLSX_ROW_OR_CELL.findall(xml):
        address = _XLSX_ADDRESS.search(attributes)
        if tag == b"row":
            row, column = int(address[2]) - 1 if address else row + 1, -1
            continue
        row, column = (int(address[2]) - 1, _column(address[1])) if address else (row, column + 1)
        style = _XLSX_STYLE.search(attributes)
        if found := formats.get(style[1] if style else b"0"):
            yield row, column, found


@lru_cache(maxsize=1 << 14)
def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0) - 1


def ods_layout(path: Path, sheet: int, rows: list[list[Any]]) -> tuple[list[FormattedCell], list[Merge]]:
    """The formatted numbers and the merged cells of an ods sheet, from the text that each cell shows.

    `rows` has the sheet's values. One element may stand for several rows or cells that are alike.
    """
    with ZipFile(path) as archive:
        xml = _ODS_SHEET.split(archive.read("content.xml").decode())[sheet + 1]
    formatted, merges = [], []
    top = bottom = right = 0
    for tag, attributes, shown in _ODS_ROW_OR_CELL.findall(xml):
        counts = dict(_ODS_COUNT.findall(attributes)) if "number-" in attributes else {}
        if tag == "row":
            top, bottom, right = bottom, bottom + int(counts.get("rows-repeated", 1)), 0
            continue
        left, right = right, right + int(counts.get("columns-repeated", 1))
        if top >= len(rows) or left >= len(rows[top]):
            continue
        if "rows-spanned" in counts:
            merges.append(((top, left), (top + int(counts["rows-spanned"]) - 1, left)))
        value = rows[top][left]
        if type(value) in (int, float) and (found := number_format(_code(value, attributes, shown))):
            for row in range(top, bottom):
                for column in range(left, right):
                    formatted.append((row, column, found))
    return formatted, merges


def _code(value: float, attributes: str, shown: str) -> str:
    """An Excel format under which the value shows as this cell does."""
    if 'value-type="percentage"' in attributes:
        return "0%"
    if "%" in shown:
        number = next(filter(None, readings(_plain(shown))), 100 * value)
        return "0%" if abs(number - 100 * value) < abs(number - value) else '0"%"'
    code = _code_of_shape(shown.translate(_ONES))
    if not code and (currency := _ODS_CURRENCY.search(attributes)):
        return f'"{currency[1]}"#'
    # In `1,200` the mark may be a thousands mark.
    return "" if "." in code and float(_plain(shown).replace(",", ".")) != value else code


@lru_cache(maxsize=1024)
def _code_of_shape(shown: str) -> str:
    shown = _plain(shown)
    if unit := currency_in(shown):
        return f'"{unit}"#'
    if _PADDED_DECIMAL.fullmatch(shown):
        return re.sub(r"\d", "0", shown.lstrip("-").replace(",", "."))
    if _CODE.fullmatch(shown) and (shown[0] == "0" or not shown.isdigit()):
        return re.sub(r"\D+", r'"\g<0>"', re.sub(r"\d", "0", shown))
    return ""


def _plain(markup: str) -> str:
    return re.sub("<[^>]*>", "", markup).strip() if "<" in markup else markup


def xls_formats(file: bytes, sheet: int) -> Iterator[FormattedCell]:
    """The formatted numbers of an xls sheet. See Microsoft's [MS-XLS] and [MS-CFB]."""
    stream = _workbook_stream(file)
    is_unicode = unpack_from("<H", stream, 4)[0] >= _EXCEL_97
    starts, numbers, codes = [], [], {}
    for kind, record in _records(stream, 0):
        if kind == _SHEET_RECORD:
            starts.append(unpack_from("<I", record)[0])
        elif kind == _STYLE_RECORD:
            numbers.append(unpack_from("<H", record, 2)[0])
        elif kind == _FORMAT_RECORD:
            encoding = "utf-16-le" if is_unicode and record[4] & 1 else "latin-1"
            codes[unpack_from("<H", record)[0]] = record[5 if is_unicode else 3 :].decode(encoding, "replace")
    formats = formats_by_style(numbers, codes)
    for kind, record in _records(stream, starts[sheet]) if formats else ():
        if kind in _ONE_NUMBER or kind == _MANY_NUMBERS:
            row, first = unpack_from("<HH", record)
            places = range(4, len(record) - 2, 6) if kind == _MANY_NUMBERS else (4,)
            for column, place in enumerate(places, first):
                if found := formats.get(record[place] | record[place + 1] << 8):
                    yield row, column, found


def _records(stream: bytes, place: int) -> Iterator[tuple[int, bytes]]:
    """The records of the part that starts here, without those of the charts inside it."""
    depth = 0
    while place + 4 <= len(stream):
        kind, size = unpack_from("<HH", stream, place)
        place += 4 + size
        depth += (kind == _START_RECORD) - (kind == _END_RECORD)
        if not depth:
            return
        if depth == 1:
            yield kind, stream[place - size : place]


def _workbook_stream(file: bytes) -> bytes:
    """The file is a small file system, in which a table links each sector to the next."""
    size = 1 << unpack_from("<H", file, 30)[0]
    directory, _, _, small_table, _, more, more_count = unpack_from("<7I", file, 48)
    sectors, table_sectors = _split(file[size:], size), list(unpack_from("<109I", file, 76))
    for _ in range(min(more_count, len(sectors))):
        *listed, more = _numbers(sectors[more])
        table_sectors += listed
    table = _numbers(
        b"".join(sectors[each] for each in table_sectors[: len(sectors)] if each <= _LAST_SECTOR)
    )
    entries = _split(_linked(sectors, table, directory), _ENTRY_BYTES)
    names = [each[:64].decode("utf-16-le", "replace").partition("\0")[0].lower() for each in entries]
    first, length = unpack_from(
        "<II", entries[names.index("workbook" if "workbook" in names else "book")], 116
    )
    if length >= _SMALL_STREAM_BYTES:
        return _linked(sectors, table, first)
    small = _split(_linked(sectors, table, unpack_from("<I", entries[0], 116)[0]), _SMALL_SECTOR_BYTES)
    return _linked(small, _numbers(_linked(sectors, table, small_table)), first)


def _linked(sectors: Sequence[bytes], table: Sequence[int], first: int) -> bytes:
    def chain(number: int) -> Iterator[bytes]:
        while number <= _LAST_SECTOR:
            yield sectors[number]
            number = table[number]

    return b"".join(islice(chain(first), len(sectors)))  # In a damaged file, the links may form a circle.


def _split(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def _numbers(data: bytes) -> tuple[int, ...]:
    return unpack(f"<{len(data) // 4}I", data)
