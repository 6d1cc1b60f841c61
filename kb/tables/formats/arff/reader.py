"""Reads an ARFF file whole: its declarations, then its dense or sparse rows with their weights."""

import math
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import MISSING, Floats
from kb.grammar.messages import KbError
from kb.tables.cells.untyped import Coded, text_array, to_arrow
from kb.tables.formats.arff.dates import DatePattern
from kb.tables.formats.arff.tokens import CLOSE, OPEN, UNKNOWN, Malformed, split_line
from kb.tables.formats.frames import FrameSource
from kb.wording import all_shown, counted, shown


class _ArffColumn:
    """A numeric attribute. As in Weka, the other types too turn each value into a number.

    `omitted` is the number that a sparse row means by leaving the attribute out.
    """

    omitted = 0.0

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, text: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise Malformed("is not a number; a missing value is written ?") from None

    def cells(self, values: Floats) -> pa.Array:
        return to_arrow(values)


class _NominalColumn(_ArffColumn):
    def __init__(self, name: str, categories: Sequence[str]) -> None:
        super().__init__(name)
        self._codes = {text: code for code, text in enumerate(dict.fromkeys(categories))}
        self.omitted = 0.0 if categories else math.nan

    def read(self, text: str) -> float:
        if text not in self._codes:
            raise Malformed(f"is not one of its declared values: {all_shown(self._codes)}")
        return self._codes[text]

    def cells(self, values: Floats) -> pa.Array:
        return to_arrow(Coded(list(self._codes), np.nan_to_num(values, nan=MISSING).astype(np.int32)))


class _StringColumn(_NominalColumn):
    def read(self, text: str) -> float:
        return self._codes.setdefault(text, len(self._codes))

    def cells(self, values: Floats) -> pa.Array:
        return text_array(list(self._codes)).take(super().cells(values).indices)


class _DateColumn(_StringColumn):
    def __init__(self, name: str, pattern: DatePattern) -> None:
        super().__init__(name, ["00:00:00" if pattern.is_time_of_day else "1970-01-01 00:00:00"])
        self._pattern = pattern

    def read(self, text: str) -> float:
        return super().read(self._pattern.spelled(text))

    def cells(self, values: Floats) -> pa.Array:
        """Arrow's own types, or text if cells have zones or two-digit years, which those cannot hold."""
        text = super().cells(values)
        with suppress(pa.ArrowInvalid):
            if self._pattern.is_time_of_day:
                return pc.strptime(text, "%H:%M:%S", "s").cast(pa.time32("s"))
            return text.cast(pa.timestamp("s"))
        return text


class ArffSource(FrameSource):
    def __init__(self, label: str, path: Path) -> None:
        self._lines, values, weights = array("q"), array("d"), array("d")
        with path.open(encoding="utf-8-sig") as file:
            lines = self._tokens_by_line(file)
            try:
                columns = _read_header(lines)
                for tokens in lines:
                    weights.append(_pop_weight(tokens))
                    values.extend(_read_row(tokens, columns))
                    self._lines.append(self._line)
            except Malformed as fault:
                raise KbError("cannot-read", f"{label}, line {self._line}: {fault}") from None
        table = np.frombuffer(values, np.float64).reshape(-1, len(columns))
        cells = {each.name: each.cells(table[:, at].copy()) for at, each in enumerate(columns)}
        super().__init__(label, [each.name for each in columns], cells.__getitem__, len(table))
        if set(weights) - {1}:
            self.weights = np.array(weights)

    def _tokens_by_line(self, file: Iterator[str]) -> Iterator[list[str]]:
        """Splits each line that is not empty, and keeps its number for messages."""
        for number, line in enumerate(file, 1):
            self._line = number
            if tokens := split_line(line):
                yield tokens

    def place(self, row: int) -> str:
        return f"{self.label}, line {self._lines[row]}"


def _read_header(lines: Iterator[list[str]]) -> list[_ArffColumn]:
    columns: list[_ArffColumn] = []
    for keyword, *rest in lines:
        if keyword.lower() == "@data" and columns:
            return columns
        if keyword.lower() == "@attribute" and len(rest) > 1:
            columns.append(_declared(rest[0], rest[1], rest[2:]))
        elif keyword.lower() != "@relation":
            raise Malformed("expected `@attribute NAME TYPE`, or after those `@data`")
    raise Malformed("the file ends without a `@data` line")


def _declared(name: str, kind: str, rest: Sequence[str]) -> _ArffColumn:
    """The column of a declaration. A range or a weight after its type says nothing about the values."""
    if kind == OPEN:
        if CLOSE not in rest:
            raise Malformed(f"the values of {shown(name)} do not end with }}; quote any that holds %")
        return _NominalColumn(name, [each for each in rest[: rest.index(CLOSE)] if each != UNKNOWN])
    match kind.lower().partition("[")[0].partition("(")[0]:
        case "numeric" | "real" | "integer":
            return _ArffColumn(name)
        case "string":
            return _StringColumn(name, ())
        case "date":
            pattern = rest[: rest.index(OPEN)] if OPEN in rest else rest
            return _DateColumn(name, DatePattern(" ".join(pattern) or None))
        case "relational":
            raise Malformed(
                f"{shown(name)} is relational, a table in each cell, and kb reads only flat tables"
            )
    raise Malformed(
        f"{shown(kind)} is not numeric, string, date or a list in braces; quote a name that holds spaces"
    )


def _pop_weight(tokens: list[str]) -> float:
    """Takes a weight such as `{5}` off the end of a row."""
    if len(tokens) <= 3 or tokens[-1] != CLOSE or tokens[-3] != OPEN:
        return 1
    text = tokens[-2]
    del tokens[-3:]
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise Malformed(f"the weight {shown(text)} is not a number from 0 up")


def _read_row(tokens: Sequence[str], columns: Sequence[_ArffColumn]) -> list[float]:
    if tokens[0] == OPEN:
        return _read_sparse_row(tokens, columns)
    if len(tokens) != len(columns):
        raise Malformed(
            f"the row has {counted(len(tokens), 'value')}, but the header has {len(columns)}. "
            "Quote any value that holds a space, a comma or %, and write a missing one as ?"
        )
    return list(map(_read_value, columns, tokens))


def _read_sparse_row(tokens: Sequence[str], columns: Sequence[_ArffColumn]) -> list[float]:
    places, texts = tokens[1:-1:2], tokens[2:-1:2]
    if tokens[-1] != CLOSE or len(set(places)) != len(texts) or len(places) != len(texts):
        raise Malformed("a sparse row is written {INDEX VALUE, INDEX VALUE}, with each index once")
    row = [each.omitted for each in columns]
    for place, text in zip(places, texts, strict=True):
        if not (place.isdecimal() and float(place) < len(columns)):
            raise Malformed(f"{shown(place)} is not an attribute's index, from 0 to {len(columns) - 1}")
        row[int(place)] = _read_value(columns[int(place)], text)
    return row


def _read_value(column: _ArffColumn, text: str) -> float:
    try:
        return math.nan if text == UNKNOWN else column.read(text)
    except Malformed as fault:
        raise Malformed(f"in column {shown(column.name)}, {shown(text)} {fault}") from None
