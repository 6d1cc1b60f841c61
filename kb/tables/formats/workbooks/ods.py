"""The number formats and the merged cells of an ods sheet. The file holds the text that each cell shows."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from kb.tables.cells.numbers import readings, unit_of
from kb.tables.formats.workbooks.number_formats import FormattedCell, number_format

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of a merged range's first cell and of its last, from 0."""

_ROW_OR_CELL = re.compile(
    r"<table:(?:covered-)?table-(row|cell)(?=[\s/>])([^>]*+)>"
    r"(?:\s*<office:annotation.*?</office:annotation>)?(?:\s*<text:p\b[^>/]*>([^<]*+(?:<text:[^<]*)*))?",
    re.DOTALL,
)
_SHEET = re.compile(r"<table:table[\s>]")
_COUNT = re.compile(r"""number-(\w+-\w+)=["'](\d+)""")
_CURRENCY = re.compile(r"""office:currency=["'](\w+)""")
_CODE = re.compile(r"[A-Za-z]*\d+(?:-\d+)*")
_PADDED_DECIMAL = re.compile(r"-?(0\d+[.,]\d+|\d+[.,]\d*0)")
_ONES = str.maketrans("23456789", "1" * 8)


def read_layout(path: Path, sheet: int, rows: list[list[Any]]) -> tuple[list[FormattedCell], list[Merge]]:
    """`rows` has the sheet's values. One element may stand for several rows or cells that are alike."""
    with ZipFile(path) as archive:
        xml = _SHEET.split(archive.read("content.xml").decode())[sheet + 1]
    formatted, merges = [], []
    top = bottom = right = 0
    for tag, attributes, shown in _ROW_OR_CELL.findall(xml):
        counts = dict(_COUNT.findall(attributes)) if "number-" in attributes else {}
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
    if not code and (currency := _CURRENCY.search(attributes)):
        return f'"{currency[1]}"#'
    # In `1,200` the mark may be a thousands mark.
    return "" if "." in code and float(_plain(shown).replace(",", ".")) != value else code


@lru_cache(maxsize=1024)
def _code_of_shape(shown: str) -> str:
    shown = _plain(shown)
    if unit := unit_of(shown):
        return f'"{unit}"#'
    if _PADDED_DECIMAL.fullmatch(shown):
        return re.sub(r"\d", "0", shown.lstrip("-").replace(",", "."))
    if _CODE.fullmatch(shown) and (shown[0] == "0" or not shown.isdigit()):
        return re.sub(r"\D+", r'"\g<0>"', re.sub(r"\d", "0", shown))
    return ""


def _plain(markup: str) -> str:
    return re.sub("<[^>]*>", "", markup).strip() if "<" in markup else markup
