"""CSV and its kin, streamed by pyarrow as text and watched for what pyarrow lets through."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from kb.engine.threads import thread_count
from kb.grammar.errors import KbError
from kb.tables import numbers
from kb.tables.dialect import MAX_ROW_BYTES, find_dialect, quote_error, read_head, read_lines, read_rows
from kb.tables.encoding import chunks, encoding_error
from kb.tables.layout import LaidOutSource, Row, find_layout
from kb.tables.options import ReadOptions
from kb.tables.source import Block
from kb.wording import counted

_TAIL_BYTES = 1 << 16
_EVIDENCE_CELLS = 300


@dataclass
class Survey:
    """What one quick pass over the bytes shows. A padded line holds only delimiters and spaces."""

    lines: int = 0
    empty_lines: int = 0
    has_padded_lines: bool = False
    has_quotes: bool = False


class DelimitedSource(LaidOutSource):
    """`path` holds UTF-8. A file that pyarrow would misread is first copied to `spare` in plain form."""

    def __init__(
        self, label: str, path: Path, spare: Path, expected: Sequence[str], options: ReadOptions
    ) -> None:
        head = read_head(label, path)
        self._delimiter, skip = find_dialect(label, head, expected, options)
        rows = list(read_rows(label, head, self._delimiter, skip))
        if rows and rows[0].last_line == len(head) > rows[0].line:
            raise quote_error(label, rows[0].line)
        super().__init__(label, "line", find_layout(label, "line", rows, expected, options))
        if skip and not options.skip_lines:
            self.notes.insert(0, "Skipped the `sep=` line.")
        self._path, self._spare, self._skip = path, spare, self.layout.body[0].line - 1
        self.marks = self._find_marks()
        self._survey = _survey(path, self._delimiter)
        self._needs_copy = (
            self._survey.has_padded_lines
            or self._delimiter == " "
            or any(f'{self._delimiter} "' in line or line.endswith("\r") for line in head)
        )
        self._lines_above = sum(1 for line in head[: self._skip] if line.strip("\r\n"))
        if self.is_total(self._last_cells(), options):
            last = deque(self._rows(), maxlen=1)[0]
            raise self.total_error(last.line, last.cells)

    def place(self, row: int) -> str:
        found = next(islice(self._rows(), row, None), None)
        return f"{self.label}, line {found.line}" if found else super().place(row)

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        path, skip = (self._plain_copy(), 0) if self._needs_copy else (self._path, self._skip)
        row_count = 0
        try:
            for batch in self._open(path, skip, [self.positions[name] for name in names] or [0]):
                row_count += batch.num_rows
                yield Block(dict(zip(names, batch.columns, strict=False)), batch.num_rows)
        except pa.ArrowInvalid as error:
            if "UTF8" in str(error):
                raise encoding_error(self.label, self._path, "UTF-8") from None
            deque(self._checked_rows(), maxlen=0)
            raise KbError(f"cannot read {self.label}: {error}") from None
        # An open quote swallows the rows after it, so it leaves fewer rows than lines.
        filled_lines = self._survey.lines - self._survey.empty_lines - self._lines_above
        if self._survey.has_quotes and not self._needs_copy and row_count != filled_lines:
            deque(self._checked_rows(), maxlen=0)
        elif not self._needs_copy:
            self._note_empty_rows(self._survey.empty_lines - (self._skip - self._lines_above))

    def _open(self, path: Path, skip: int, places: Sequence[int]) -> Iterator[pa.RecordBatch]:
        wanted = [str(place) for place in places]
        reader: Iterator[pa.RecordBatch] = pyarrow.csv.open_csv(
            str(path),
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(self.layout.width)],
                skip_rows=skip,
                block_size=MAX_ROW_BYTES,
                use_threads=thread_count() > 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=self._survey.has_quotes),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return reader

    def _rows(self, strict: bool = False) -> Iterator[Row]:
        lines = read_lines(self.label, self._path)
        if self._delimiter == " ":
            lines = (line.strip() + "\n" for line in lines)
        return read_rows(self.label, lines, self._delimiter, self._skip, strict)

    def _checked_rows(self) -> Iterator[Row]:
        width = self.layout.width
        for row in self._rows(strict=True):
            if len(row.cells) != width:
                if row.last_line > row.line:
                    raise quote_error(self.label, row.line)
                model = "the header has" if self.layout.header else "the other rows have"
                fix = (
                    "Quote cells that hold the delimiter"
                    if len(row.cells) > width
                    else "Complete or delete it"
                )
                raise KbError(
                    f"{self.label}, line {row.line}: the row has {counted(len(row.cells), 'cell')}, "
                    f"but {model} {width}. {fix} (see also --delimiter, --skip-lines)"
                )
            yield row

    def _plain_copy(self) -> Path:
        used_lines = self._skip
        with self._spare.open("w", encoding="utf-8", newline="") as copy:
            writer = csv.writer(copy, delimiter=self._delimiter)
            for row in self._checked_rows():
                if "\ufffd" in "".join(row.cells) and not _is_utf8(self._path):
                    raise encoding_error(self.label, self._path, "UTF-8")
                writer.writerow(row.cells)
                used_lines += 1 + row.last_line - row.line
        self._note_empty_rows(self._survey.lines - used_lines)
        return self._spare

    def _note_empty_rows(self, count: int) -> None:
        if count > 0:
            self.notes.append(f"Skipped {counted(count, 'empty row')}.")

    def _find_marks(self) -> numbers.Marks:
        cells = (cell.strip() for row in self.layout.body for cell in row.cells if "." in cell or "," in cell)
        shown = numbers.marks_shown(islice(cells, _EVIDENCE_CELLS))
        if self._delimiter == "," and self.layout.width > 1:
            # Here a quoted `1,5` says nothing about a bare `1.234` in another column.
            return numbers.Marks(point=True, comma=None) if shown == numbers.COMMA else numbers.POINT
        return shown or (numbers.UNSURE if self._delimiter == ";" else numbers.UNSURE_OF_COMMA)

    def _last_cells(self) -> list[str]:
        with self._path.open("rb") as file:
            file.seek(max(0, self._path.stat().st_size - _TAIL_BYTES))
            tail = file.read().decode(errors="replace").splitlines()
        last = next((line for line in reversed(tail) if line.strip(f"{self._delimiter} \x1a")), "")
        return next((row.cells for row in read_rows(self.label, [last], self._delimiter, 0)), [])


def _is_utf8(path: Path) -> bool:
    return all(chunk.decode(errors="ignore").encode() == chunk for chunk in chunks(path))


def _survey(path: Path, delimiter: str) -> Survey:
    padding = f'{delimiter} \t"\x1a\r'.encode()
    blank_line = re.compile(b"\n([" + re.escape(padding) + b"]*)(?=\n)")
    may_be_blank = np.zeros(256, np.bool_)
    may_be_blank[list(padding + b"\n")] = True
    survey = Survey()
    for chunk in chunks(path):
        if not chunk.endswith(b"\n"):
            chunk += b"\n"
        data = np.frombuffer(chunk, np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        survey.lines += len(ends)
        survey.has_quotes = survey.has_quotes or b'"' in chunk
        if may_be_blank[data[0]] or may_be_blank[data[ends[:-1] + 1]].any():
            blanks = blank_line.findall(b"\n" + chunk)
            empty = blanks.count(b"") + blanks.count(b"\r")
            survey.empty_lines += empty
            survey.has_padded_lines |= empty < len(blanks)
    return survey
