"""CSV and its kin.

Arrow streams the rows. Python finds the delimiter, and checks for the faults that Arrow lets through: it is
slower, but has line numbers and strict quotes.
"""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from kb.engine.threads import thread_count
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Kind
from kb.tables.cells import numbers
from kb.tables.cells.numbers import is_number
from kb.tables.cells.spelling import DASHES, missing_numbers
from kb.tables.formats.encoding import Survey, encoding_error
from kb.tables.formats.layout import HEAD_ROWS, LaidOutSource, Row, cells_at, is_empty, usual_width
from kb.tables.formats.source import Block
from kb.tables.options import ReadOptions
from kb.wording import counted

MAX_LINE, MAX_CELL = 16_000_000, 64_000_000
_DELIMITERS = "\t;|,"
_HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 1 << 18, 12
"""Once the head of a wide table has this many characters, this many lines are enough."""
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)

_BLOCK_BYTES = 1 << 22
"""Arrow reads some thirty blocks ahead, so this size bounds memory."""
_TAIL_BYTES, _TAIL_LINES = 1 << 16, 200
"""How much of the file's end is searched for a totals row."""
_MARK_SAMPLE = 300
"""This many cells with a point or a comma decide the file's decimal mark."""
_CATEGORIES = pa.dictionary(pa.int32(), pa.string())


class DelimitedSource(LaidOutSource):
    """A delimited UTF-8 file. If Arrow would misread it, a tidied copy is written to `spare` and read."""

    def __init__(
        self, label: str, survey: Survey, spare: Path, expected: Sequence[str], options: ReadOptions
    ) -> None:
        head = _read_head(label, survey.path)
        self._delimiter, skip = _find_dialect(label, head, expected, options)
        rows = list(_read_rows(label, head, self._delimiter, skip))
        if rows and rows[0].last_line == len(head) > rows[0].line:
            raise _quote_error(label, rows[0].line)
        super().__init__(label, "line", rows, expected, options)
        if skip and not options.skip_lines:
            self.notes.insert(0, Note("sep-line", "Skipped the `sep=` line."))
        self._survey, self._spare = survey, spare
        self._block_bytes = max(_BLOCK_BYTES, 2 * survey.longest_chunk)
        # Looking for dashes slows Arrow by a seventh on negative numbers, so it does so only if it has to.
        unused_dashes = DASHES.difference(*(row.cells for row in self.layout.body))
        self._missing_numbers = missing_numbers(options) - unused_dashes
        self._skip = self.layout.header.last_line if self.layout.header else self.layout.body[0].line - 1
        self._empty_above = sum(1 for line in head[: self._skip] if not line.strip("\r\n"))
        self._needs_copy = (
            survey.has_padded_lines
            or self._delimiter == " "
            or any(f'{self._delimiter} "' in line or line.endswith("\r") for line in head)
        )
        self.marks = numbers.BY_DECIMAL[options.decimal] if options.decimal else self._find_marks()
        self.refuse_units()
        if total := self.find_total(self._last_rows()):
            raise self.total_error(deque(self._rows(), maxlen=1)[0].line, *total)

    def place(self, row: int) -> str:
        found = next(islice(self._rows(), row, None), None)
        return f"{self.label}, line {found.line}" if found else super().place(row)

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        row_count = 0
        try:
            for batch in self._batches(names, kinds):
                row_count += batch.num_rows
                yield Block(dict(zip(names, batch.columns, strict=False)), batch.num_rows)
        except (pa.ArrowInvalid, OSError) as error:
            if not self._survey.is_utf8:
                raise encoding_error(self.label, self._survey.path, "UTF-8") from None
            longest = max((len("".join(row.cells).encode()) for row in self._checked_rows()), default=0)
            if 2 * longest <= self._block_bytes:
                raise KbError("cannot-read", f"cannot read {self.label}: {error}") from None
            # A row must fit in one of Arrow's blocks, and a cell of many lines made this one too long.
            self._block_bytes = _BLOCK_BYTES + 2 * longest
            for batch in _after(row_count, self._batches(names, kinds)):
                yield Block(dict(zip(names, batch.columns, strict=False)), batch.num_rows)
            return
        if self._needs_copy:
            return
        empty_rows = self._survey.empty_lines - self._empty_above
        # An open quote swallows the rows after it, so it leaves fewer rows than lines.
        if self._survey.has_quotes and row_count != self._survey.lines - self._skip - empty_rows:
            deque(self._checked_rows(), maxlen=0)
        else:
            self.note_empty_rows(empty_rows)

    def _batches(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[pa.RecordBatch]:
        """Arrow parses numbers until it meets one that it cannot. From that batch on, they come as text."""
        path = self._plain_copy() if self._needs_copy else self._survey.path
        as_text = {name: _CATEGORIES if kinds.get(name) == "category" else pa.string() for name in names}
        parsed = [name for name in kinds if kinds[name] == "number" and self._starts_with_plain_numbers(name)]
        rows_done = 0
        if parsed:
            with suppress(pa.ArrowInvalid):
                for batch in self._open(path, as_text | dict.fromkeys(parsed, pa.float64())):
                    rows_done += batch.num_rows
                    yield batch
                return
        yield from _after(rows_done, self._open(path, as_text))

    def _starts_with_plain_numbers(self, name: str) -> bool:
        """Whether the decimal mark is known, and the column's first cells are numbers that Arrow parses."""
        if not (self.marks.point or self.marks.comma):
            return False
        plain = re.compile(rf"[-+0-9eE{',' if self.marks.comma else '.'}]+")
        cells = cells_at(self.layout.body, self.positions[name])
        return all(cell in self._missing_numbers or plain.fullmatch(cell) for cell in cells)

    def _open(self, path: Path, types: Mapping[str, pa.DataType]) -> Iterator[pa.RecordBatch]:
        survey = self._survey
        by_place = {str(self.positions[name]): each for name, each in types.items()} or {"0": pa.string()}
        reader: Iterator[pa.RecordBatch] = pyarrow.csv.open_csv(
            str(path),
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(self.layout.width)],
                skip_rows=0 if self._needs_copy else self._skip,
                block_size=self._block_bytes,
                use_threads=thread_count() > 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                quote_char='"' if survey.has_quotes else False,
                newlines_in_values=survey.has_quotes,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=not survey.is_utf8,
                include_columns=list(by_place),
                column_types=by_place,
                null_values=list(self._missing_numbers),
                decimal_point="," if self.marks.comma else ".",
            ),
        )
        return reader

    def _rows(self, strict: bool = False) -> Iterator[Row]:
        lines = _read_lines(self.label, self._survey.path)
        if self._delimiter == " ":
            lines = (line.strip() + "\n" for line in lines)
        return _read_rows(self.label, lines, self._delimiter, self._skip, strict, self.layout.width == 1)

    def _checked_rows(self) -> Iterator[Row]:
        """Every row, or an error at the first that is malformed."""
        used_lines, suspect = self._skip, None
        for row in self._rows(strict=True):
            if len(row.cells) != self.layout.width:
                raise self._ragged_error(row)
            if row.last_line > row.line and suspect is None and self._seems_to_hold_rows(row):
                suspect = row
            used_lines += 1 + row.last_line - row.line
            yield row
        self.note_empty_rows(self._survey.lines - used_lines)
        if suspect:
            self.note(
                "multiline-cell",
                f"A quoted cell makes one row of lines {suspect.line} to {suspect.last_line}. "
                "If they are separate rows, remove the stray quotes.",
            )

    def _seems_to_hold_rows(self, row: Row) -> bool:
        inner_lines = [line for cell in row.cells for line in cell.split("\n")[1:]]
        return any(line.count(self._delimiter) == self.layout.width - 1 > 1 for line in inner_lines)

    def _ragged_error(self, row: Row) -> KbError:
        if row.last_line > row.line:
            return _quote_error(self.label, row.line)
        size, width = len(row.cells), self.layout.width
        model = "the header has" if self.layout.header else "the other rows have"
        fix = "Quote any cell that holds the delimiter" if size > width else "Complete or delete it"
        see_also = "(see also " + option("delimiter") + " and " + option("skip_lines") + ")"
        return KbError(
            "ragged-row",
            f"{self.label}, line {row.line}: the row is ragged: it has {counted(size, 'cell')}, "
            f"but {model} {width}. {fix} " + see_also,
        )

    def _plain_copy(self) -> Path:
        with self._spare.open("w", encoding="utf-8", errors="surrogateescape", newline="") as copy:
            csv.writer(copy, delimiter=self._delimiter).writerows(row.cells for row in self._checked_rows())
        return self._spare

    def _find_marks(self) -> numbers.Marks:
        cells = (cell.strip() for row in self.layout.body for cell in row.cells if "." in cell or "," in cell)
        shown = numbers.marks_shown(islice(cells, _MARK_SAMPLE))
        if self._delimiter == "," and self.layout.width > 1:
            # Here a quoted `1,5` may be a list, so each column must show its own convention.
            return numbers.UNSURE if shown == numbers.COMMA else numbers.POINT
        return shown or (numbers.UNSURE if self._delimiter == ";" else numbers.UNSURE_OF_COMMA)

    def _last_rows(self) -> list[Row]:
        """The last rows of the file. Each line is split alone, since the first may start inside quotes."""
        with self._survey.path.open("rb") as file:
            file.seek(max(0, self._survey.path.stat().st_size - _TAIL_BYTES))
            lines = file.read().decode(errors="replace").splitlines()
        return [
            row for line in lines[-_TAIL_LINES:] for row in _read_rows(self.label, [line], self._delimiter, 0)
        ]


def _after(row_count: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The batches without their first rows."""
    for batch in batches:
        if row_count < batch.num_rows or not row_count:
            yield batch.slice(row_count)
        row_count = max(0, row_count - batch.num_rows)


def _read_lines(label: str, path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise KbError(
                    "line-too-long",
                    f"{label}, line {number} is longer than the limit of {MAX_LINE:,} characters",
                )
            yield line


def _read_rows(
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
        raise _quote_error(label, line) from None


def _quote_error(label: str, line: int) -> KbError:
    return KbError(
        "open-quote",
        f'{label}, line {line}: a quote (") opens a cell and is not closed at its end. '
        'Close it; a quote inside a quoted cell is written twice ("")',
    )


def _read_head(label: str, path: Path) -> list[str]:
    lines, size = [], 0
    for line in _read_lines(label, path):
        lines.append(line)
        size += len(line)
        enough = _FEWEST_HEAD_LINES if size > _HEAD_CHARACTERS else HEAD_ROWS
        if len(lines) >= enough and line.strip(",;\t\r\n"):
            break
    return lines


def _find_dialect(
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
        mark: _fit(list(_read_rows(label, head, mark, 0)), expected) for mark in _DELIMITERS if mark in text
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
