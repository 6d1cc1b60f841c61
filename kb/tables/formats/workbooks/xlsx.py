"""The number formats of the cells in an xlsx sheet."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache, reduce
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from kb.tables.formats.workbooks.number_formats import FormattedCell, NumberFormat, formats_by_style

_ADDRESS = re.compile(rb"""\sr=["']([A-Za-z]*)(\d+)""")
_STYLE = re.compile(rb"""\ss=["'](\d+)""")
_ROW_OR_CELL = re.compile(rb"<(?:\w+:)?(row|c)\b([^>]*)")


def formatted_cells(path: Path, sheet: str) -> Iterator[FormattedCell]:
    with ZipFile(path) as archive:
        return _formatted_cells(archive, sheet)


def _formatted_cells(archive: ZipFile, sheet: str) -> Iterator[FormattedCell]:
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
    if styles and (formats := _formats(fromstring(read(styles)))):
        sheets = fromstring(read(f"{folder}/{book}")).iterfind("{*}sheets/*")
        attributes = {each.get("name"): each.attrib for each in sheets}[sheet]
        (link,) = (value for key, value in attributes.items() if key.endswith("}id"))
        target = {each.get("Id"): each.attrib["Target"] for each in links}[link]
        return _scan(read(posixpath.join(folder, target)), formats)
    return iter(())


def _formats(styles: Element) -> dict[bytes, NumberFormat]:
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
    for tag, attributes in _ROW_OR_CELL.findall(xml):
        address = _ADDRESS.search(attributes)
        if tag == b"row":
            row, column = int(address[2]) - 1 if address else row + 1, -1
            continue
        row, column = (int(address[2]) - 1, _column(address[1])) if address else (row, column + 1)
        style = _STYLE.search(attributes)
        if found := formats.get(style[1] if style else b"0"):
            yield row, column, found


@lru_cache(maxsize=1 << 14)
def _column(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0) - 1
