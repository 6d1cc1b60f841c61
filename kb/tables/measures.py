"""Whole columns of numbers and dates, read a batch at a time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import Array, Floats
from kb.tables.cells import dates, numbers
from kb.tables.cells.numbers import Unreadable
from kb.tables.cells.spelling import BOOLEANS, missing_numbers, trim
from kb.tables.cells.untyped import (
    Cells,
    Coded,
    empty_as_null,
    encode,
    is_text,
    text_array,
    text_bytes,
    to_numpy,
)
from kb.tables.digits import read_numbers
from kb.tables.options import ReadOptions
from kb.tables.source import Source
from kb.tables.units import UnitWatch

_TRIAL_ROWS = 64
_EVIDENCE = 2000


class MeasureReader:
    """The usual spellings are converted in bulk; any other is read in Python, once for each distinct cell."""

    advice = "Correct it, or pass it to --missing"

    def __init__(self, source: Source, name: str, options: ReadOptions) -> None:
        self._source, self._name = source, name
        self._missing = missing_numbers(options)
        self._marked: list[float] = []
        self._units = UnitWatch(source, name)

    def read(self, cells: Cells, first_row: int = 0) -> Floats:
        values = self.read_quickly(cells)
        if values is None:
            return self._read_slowly(cells, first_row)
        self._units.see_plain(values, first_row)
        return values

    def read_quickly(self, cells: Cells) -> Floats | None:
        values = self._convert(cells)
        return None if values is None else self._without_marked(values)

    def _without_marked(self, values: Floats) -> Floats:
        return np.where(np.isin(values, self._marked), np.nan, values) if self._marked else values

    def _convert(self, cells: Cells) -> Floats | None:
        if isinstance(cells, Coded):
            return None
        if not is_text(cells):
            return self._from_typed(cells)
        for tidy in (False, True):
            # A cast that fails goes on to the last row, slowly, so a few rows try it first.
            with suppress(pa.ArrowInvalid):
                for part in (cells[:_TRIAL_ROWS], cells) if len(cells) > 8 * _TRIAL_ROWS else (cells,):
                    values = self._from_text(self._without_missing(part) if tidy else part)
                return values
        return None

    def _without_missing(self, text: pa.Array) -> pa.Array:
        text = pc.ascii_trim_whitespace(text)
        is_missing = pc.is_in(text, value_set=text_array(list(self._missing)).cast(text.type))
        return pc.if_else(is_missing, pa.nulls(1, text.type)[0], text)

    def _read_slowly(self, cells: Cells, first_row: int) -> Floats:
        coded = encode(cells)
        texts = [trim(text) for text in coded.texts]
        present = [
            code for code in np.flatnonzero(coded.counts()).tolist() if texts[code] not in self._missing
        ]
        self._learn_style([texts[code] for code in present])
        values = np.full(len(texts), np.nan)
        for code in present:
            try:
                values[code] = self._read_cell(texts[code])
            except Unreadable as fault:
                why = str(fault) if "--" in str(fault) else f"{fault}. {self.advice}"
                row = first_row + coded.first_row(code)
                raise self._source.cell_error(row, self._name, texts[code], why) from None
        values = self._without_marked(values)
        self._units.see_spelled(Coded(texts, coded.codes), values, first_row)
        return coded.spread(values, np.nan, np.float64)

    def _from_typed(self, cells: Array | pa.Array) -> Floats | None:
        raise NotImplementedError

    def _from_text(self, text: pa.Array) -> Floats:
        raise NotImplementedError

    def _learn_style(self, texts: Sequence[str]) -> None:
        raise NotImplementedError

    def _read_cell(self, text: str) -> float:
        raise NotImplementedError


class NumberReader(MeasureReader):
    def __init__(self, source: Source, name: str, options: ReadOptions) -> None:
        super().__init__(source, name, options)
        self._is_told = options.decimal is not None
        self._marks = numbers.BY_DECIMAL.get(options.decimal, source.marks)
        self._marked = numbers.numbers_among(options.missing or ())
        self._are_truths = False

    def _from_typed(self, cells: Array | pa.Array) -> Floats | None:
        if isinstance(cells, np.ndarray):
            return _widen(cells)
        if pa.types.is_floating(cells.type):
            return _widen(to_numpy(cells, np.nan, np.float32 if cells.type == pa.float32() else np.float64))
        if pa.types.is_integer(cells.type):
            return to_numpy(cells, np.nan, np.float64)
        if pa.types.is_boolean(cells.type):
            return to_numpy(cells.cast(pa.int8()), np.nan, np.float64)
        if pa.types.is_decimal(cells.type):
            # Arrow's own cast from decimals can be off in the last place.
            return to_numpy(cells.cast(pa.string()).cast(pa.float64()), np.nan, np.float64)
        if pa.types.is_duration(cells.type):
            per_second = np.timedelta64(1, "s") / np.timedelta64(1, cells.type.unit)
            return np.divide(to_numpy(cells.view(pa.int64()), np.nan, np.float64), per_second)
        return None

    def _from_text(self, text: pa.Array) -> Floats:
        plain = read_numbers(text, "," if self._marks.comma else "." if self._marks.point else "")
        if plain is not None:
            return plain
        if not self._marks.point and b"." in text_bytes(text):
            raise pa.ArrowInvalid("a point may mark thousands")
        if self._marks.comma:
            text = pc.replace_substring(text, ",", ".")
        return to_numpy(empty_as_null(text).cast(pa.float64()), np.nan, np.float64)

    def _learn_style(self, texts: Sequence[str]) -> None:
        self._are_truths = all(text.lower() in BOOLEANS for text in texts)
        if not self._is_told:
            sample = texts[:: 1 + len(texts) // _EVIDENCE]
            self._marks = numbers.marks_shown(sample) or self._marks
            if self._marks.comma is None:
                self._marks = numbers.marks_of_whole_numbers(sample) or self._marks

    def _read_cell(self, text: str) -> float:
        return BOOLEANS[text.lower()] if self._are_truths else numbers.read_number(text, self._marks)


class DateReader(MeasureReader):
    def __init__(self, source: Source, name: str, options: ReadOptions) -> None:
        super().__init__(source, name, options)
        self._day_first = options.day_first
        self._may_start_with_year = False

    def _read_slowly(self, cells: Cells, first_row: int) -> Floats:
        if is_text(cells):
            # Few days hold many moments.
            cells = pc.replace_substring_regex(cells, rf"(?i)(\d){dates.TIME_OF_DAY}\s*$", r"\1")
        return super()._read_slowly(cells, first_row)

    def _from_typed(self, cells: Array | pa.Array) -> Floats | None:
        if not is_dated(cells):
            return None
        return to_numpy(pc.cast(cells, pa.date32(), safe=False).view(pa.int32()), np.nan, np.float64)

    def _from_text(self, text: pa.Array) -> Floats:
        days = empty_as_null(text).cast(pa.timestamp("us")).cast(pa.date32())
        return to_numpy(days.view(pa.int32()), np.nan, np.float64)

    def _learn_style(self, texts: Sequence[str]) -> None:
        if self._day_first is None:
            self._may_start_with_year = dates.may_start_with_year(texts)
            self._day_first = dates.order_shown(texts)

    def _read_cell(self, text: str) -> float:
        if self._may_start_with_year:
            raise Unreadable("may have its year first; write years in four digits, or pass --day-first")
        return dates.read_date(text, self._day_first)


READERS: dict[str, type[MeasureReader]] = {"number": NumberReader, "date": DateReader}


def is_dated(cells: Cells) -> bool:
    return isinstance(cells, pa.Array) and (pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type))


def _widen(values: Array) -> Floats:
    """As doubles. A float32 that stands for a short decimal becomes that decimal: 0.1, not 0.100000001."""
    wide = values.astype(np.float64, copy=False)
    if values.dtype != np.float32:
        return wide
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(6 - np.floor(np.log10(np.abs(wide))), 0, 22)
        short = np.rint(wide * scale) / scale
    return np.where(short.astype(np.float32) == values, short, wide)
