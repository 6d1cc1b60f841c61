"""Finds the delimiter, and reads rows in Python: slowly, but with line numbers and strict quotes."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from kb.grammar.messages import KbError, option
from kb.tables.cells.numbers import is_number
from kb.tables.formats.headers import HEAD_ROWS, Row, is_empty, usual_width
from kb.tables.options import ReadOptions

MAX_LINE, MAX_CELL = 16_000_000, 64_000_000
_DELIMITERS = "\t;|,"
_HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 1 << 18, 12
"""Once the head of a wide table has this many characters, this many lines are enough."""
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


def read_lines(label: str, path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise KbError(
                    "line-too-long",
                    f"{label}, line {number} is longer than the limit of {MAX_LINE:,} characters",
                )
            yield line


def read_rows(
    label: str,
    lines: Iterable[str],
    delimiter: str,
    skip: int,
    strict: bool = False,
    one_column: bool = False,
) -> Iterator[Row]:
    """The rows that are not empty, after `skip` lines. With `one_column`, `""` is a row."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    reader = csv.reader(islice(lines, skip, None), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = skip + 1
    try:
        for cells in reader:
            if not is_empty(cells) or (one_column and cells == [""]):
                yield Row(line, skip + reader.line_num, cells)
            line = skip + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            fault = f"a quoted cell is not closed within the limit of {MAX_CELL:,} characters"
            raise KbError("cell-too-long", f"{label}, line {line}: {fault}") from None
        raise quote_error(label, line) from None


def quote_error(label: str, line: int) -> KbError:
    return KbError(
        "open-quote",
        f'{label}, line {line}: a quote (") opens a cell and is not closed at its end. '
        'Close it; a quote inside a quoted cell is written twice ("")',
    )


def read_head(label: str, path: Path) -> list[str]:
    lines, size = [], 0
    for line in read_lines(label, path):
        lines.append(line)
        size += len(line)
        enough = _FEWEST_HEAD_LINES if size > _HEAD_CHARACTERS else HEAD_ROWS
        if len(lines) >= enough and line.strip(",;\t\r\n"):
            break
    return lines


def find_dialect(
    label: str, head: Sequence[str], expected: Sequence[str], options: ReadOptions
) -> tuple[str, int]:
    """The delimiter, and how many lines to pass over."""
    skip = options.skip_lines or 0
    stated = _SEP_LINE.fullmatch(head[0]) if head else None
    if stated:
        skip = max(skip, 1)
    delimiter = options.delimiter or (stated[1] if stated else _likeliest(label, head[skip:], expected))
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise KbError(
            "bad-option", option("delimiter") + f" takes one character, such as `;`, not `{delimiter}`"
        )
    return delimiter, skip


class _Fit(NamedTuple):
    """How well a delimiter suits some lines, with what counts most first."""

    finds_the_names: bool = False
    even_rows: int = 0
    share_of_numbers: float = 0


def _likeliest(label: str, head: Sequence[str], expected: Sequence[str]) -> str:
    """The delimiter that fits the lines best. Commas lose a tie, since numbers and text hold them too."""
    text = "".join(head)
    fits = {
        mark: _fit(list(read_rows(label, head, mark, 0)), expected) for mark in _DELIMITERS if mark in text
    }
    best = max(fits, key=fits.__getitem__, default=None)
    is_one_column = bool(head) and Row(1, 1, [head[0].strip('"\r\n')]).has_names(expected)
    if best is not None and fits[best].even_rows and (fits[best].finds_the_names or not is_one_column):
        return best
    if not is_one_column and _is_spaced(head):
        return " "
    return next((mark for mark in ",\t;|" if mark not in text), ",")


def _fit(rows: Sequence[Row], expected: Sequence[str]) -> _Fit:
    split = [row for row in rows if len(row.cells) > 1]
    finds_the_names = any(row.has_names(expected) for row in split[:_FEWEST_HEAD_LINES])
    if not finds_the_names and len(split) <= len(rows) / 4:
        return _Fit()
    cells = split[-1].cells[:100]
    return _Fit(
        finds_the_names, usual_width(split)[1], sum(is_number(each.strip()) for each in cells) / len(cells)
    )


def _is_spaced(head: Sequence[str]) -> bool:
    rows = [line.split() for line in head if line.strip()]
    return len({len(row) for row in rows}) == 1 and len(rows[0]) > 1 and any(map(is_number, rows[-1]))
