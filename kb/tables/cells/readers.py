"""Reads whole columns of numbers, dates and times, a batch at a time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import MISSING, Array, Codes, Column, Floats
from kb.grammar.graph.declared import AMBIGUOUS_PERCENT
from kb.grammar.messages import KbError, Text, option, phrase
from kb.grammar.model import Attribute, Kind, Target
from kb.grammar.times import DAY, Zoned
from kb.grammar.words import trim
from kb.tables.cells import dates, numbers
from kb.tables.cells.numbers import Unreadable
from kb.tables.cells.spelling import BOOLEANS, Categories, MissingCodes, StrayWords, cell_text
from kb.tables.cells.units import PERCENT, PLAIN, currency_in, is_unit, without_unit
from kb.tables.cells.untyped import (
    Cells,
    Coded,
    empty_as_null,
    encode,
    is_text,
    is_textual,
    text_array,
    text_bytes,
    to_arrow,
    to_numpy,
    validity,
)
from kb.tables.options import ReadOptions
from kb.wording import shown

_TRIAL_ROWS = 64
"""Work that may be wasted is tried on this many rows before the whole batch."""
_STYLE_SAMPLE = 2000
"""About this many distinct cells are examined for a column's decimal mark."""
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

_WithZones = tuple[Floats, Floats | None]


class CellSource(Protocol):
    """What a reader needs from an open table: its decimal marks, and errors that name a cell's place."""

    marks: numbers.Marks

    def place(self, row: int) -> str: ...

    def cell_error(self, code: str, row: int, name: str, text: str, why: Text) -> KbError: ...


class ColumnReader:
    """Reads one column's batches, in order, as doubles with NaN for missing. Dates are days since 1970.

    Arrow converts the usual spellings in bulk. Any others are read in Python, once for each distinct cell.
    """

    def __init__(self, source: CellSource, name: str, attribute: Attribute, options: ReadOptions) -> None:
        self._source, self._name, self._attribute = source, name, attribute
        self._missing, self._options = MissingCodes.of(attribute, options), options

    def read(self, cells: Cells, first_row: int = 0) -> Floats:
        """The values of a batch, or an error at a bad cell. `first_row` is the batch's place in the table."""
        return self.column(cells, first_row).values

    def column(self, cells: Cells, first_row: int = 0) -> Column:
        """As `read`, with the zones, and with what the cells so far have shown about the attribute."""
        values = self.read_in_bulk(cells)
        if values is None:
            values, zones = self._read_each(cells, first_row)
        else:
            values, zones = self._check_plain(values, first_row), typed_zones(cells)
        return Column(self._attribute_found(), values, zones)

    def read_in_bulk(self, cells: Cells) -> Floats | None:
        """The values of a batch, or None if Arrow cannot convert every cell."""
        values = self._convert(cells)
        return None if values is None else self._without_codes(values)

    def _attribute_found(self) -> Attribute:
        return self._attribute

    def _without_codes(self, values: Floats) -> Floats:
        if not self._missing.values:
            return values
        return np.where(np.isin(values, self._missing.values), np.nan, values)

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
        is_missing = pc.is_in(text, value_set=text_array(list(self._missing.words)).cast(text.type))
        return pc.if_else(is_missing, pa.nulls(1, text.type)[0], text)

    def _read_each(self, cells: Cells, first_row: int) -> _WithZones:
        coded = encode(cells)
        texts = [trim(text) for text in coded.texts]
        used = np.flatnonzero(coded.counts()).tolist()
        present = [code for code in used if texts[code] not in self._missing.words]
        self._learn_style([texts[code] for code in present])
        values, zones = np.full((2, len(texts)), np.nan)
        strays: dict[int, Unreadable] = {}
        for code in present:
            try:
                values[code] = value = self._read_cell(texts[code])
                if isinstance(value, Zoned):
                    zones[code] = value.zone
            except Unreadable as fault:
                if fault.code != "bad-cell" and not strays:
                    raise self._error(fault, texts[code], first_row + coded.first_row(code)) from None
                if fault.code == "bad-cell":
                    strays[code] = fault
        if strays:
            code, first = next(iter(strays.items()))
            error = self._error(first, texts[code], first_row + coded.first_row(code))
            words = list(dict.fromkeys(texts[each] for each in strays))
            raise StrayWords(phrase(error), {self._name: words}, self._options.missing or ())
        self._check_spelled(Coded(texts, coded.codes), values, first_row)
        return coded.spread(values, np.nan, np.float64), _spread_zones(coded, zones)

    def _error(self, fault: Unreadable, text: str, row: int) -> KbError:
        return self._source.cell_error(fault.code, row, self._name, text, phrase(fault))

    def _check_plain(self, values: Floats, first_row: int) -> Floats:
        """Checks the units of values that were written without one."""
        return values

    def _check_spelled(self, cells: Coded, values: Floats, first_row: int) -> None:
        """Checks the units of text cells. `values` has one number for each of `cells.texts`."""

    def _from_typed(self, cells: Array | pa.Array) -> Floats | None:
        raise NotImplementedError

    def _from_text(self, text: pa.Array) -> Floats:
        raise NotImplementedError

    def _learn_style(self, texts: Sequence[str]) -> None:
        """Looks at a batch's distinct cells before any of them is read."""

    def _read_cell(self, text: str) -> float:
        raise NotImplementedError


class NumberReader(ColumnReader):
    def __init__(self, source: CellSource, name: str, attribute: Attribute, options: ReadOptions) -> None:
        super().__init__(source, name, attribute, options)
        self._has_decimal_option = options.decimal is not None
        self._marks = numbers.BY_DECIMAL.get(options.decimal, source.marks)
        self._are_booleans = False
        self._units = _UnitCheck(source, name)

    @property
    def found_percent(self) -> bool:
        """Whether cells such as `45%` were read, although the attribute is not declared `in %`."""
        return PERCENT in self._units.first_cells

    def _attribute_found(self) -> Attribute:
        if self.found_percent:
            return replace(self._attribute, percent=True)
        currency = next(filter(None, self._units.first_cells), None)
        return replace(self._attribute, unit=currency) if currency else self._attribute

    def _check_plain(self, values: Floats, first_row: int) -> Floats:
        if self._attribute.percent:
            return np.where((values > 0) & (values <= 1), AMBIGUOUS_PERCENT, values)
        self._units.check_plain(values, first_row)
        return values

    def _check_spelled(self, cells: Coded, values: Floats, first_row: int) -> None:
        if not (self._attribute.percent or self._attribute.unit):
            self._units.check_spelled(cells, values, first_row)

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
            per_second = _TICKS_A_SECOND[cells.type.unit]
            return np.divide(to_numpy(cells.view(pa.int64()), np.nan, np.float64), per_second)
        return None

    def _from_text(self, text: pa.Array) -> Floats:
        if not self._marks.point and b"." in text_bytes(text):
            raise pa.ArrowInvalid("a point may mark thousands")
        if self._marks.comma:
            text = pc.replace_substring(text, ",", ".")
        return to_numpy(empty_as_null(text).cast(pa.float64()), np.nan, np.float64)

    def _read_each(self, cells: Cells, first_row: int) -> _WithZones:
        if is_text(cells) and self._marks.point and not self._marks.comma:
            # A bad cell is left for the second try, whose error names the first.
            with suppress(KbError):
                return self._read_with_one_unit(self._without_missing(cells), first_row), None
        return super()._read_each(cells, first_row)

    def _read_with_one_unit(self, text: pa.Array, first_row: int) -> Floats:
        """Has Arrow read cells like `45%`, `$30` or `12 kg`, if all have the unit of the first."""
        first = "".join(text.drop_null()[:1].to_pylist())
        unit = currency_in(first) or self._attribute.unit or ""
        digits, sign = r"[0-9]+(\.[0-9]+)?", re.escape(unit)
        pattern = f"^-?{digits} ?{sign}$" if first.endswith(unit) else f"^-?{sign} ?{digits}$"
        if not (unit and unit in first and pc.all(pc.match_substring_regex(text, pattern)).as_py()):
            raise Unreadable("bad-cell", "is spelled in another way")
        bare = pc.replace_substring(pc.replace_substring(text, unit, ""), " ", "")
        values = self._without_codes(self._from_text(bare))
        # If any cell is in the wrong unit, the largest is.
        row = int(np.nan_to_num(np.abs(values), nan=-1).argmax())
        super()._read_each(text[row : row + 1], first_row + row)
        return values

    def _learn_style(self, texts: Sequence[str]) -> None:
        self._are_booleans = all(text.lower() in BOOLEANS for text in texts)
        if not self._has_decimal_option:
            step = 1 + len(texts) // _STYLE_SAMPLE
            sample = [without_unit(text, self._attribute.unit) for text in texts[::step]]
            self._marks = numbers.marks_shown(sample) or self._marks
            if self._marks.comma is None:
                self._marks = numbers.marks_of_whole_numbers(sample) or self._marks

    def _read_cell(self, text: str) -> float:
        if self._are_booleans:
            value = float(BOOLEANS[text.lower()])
        else:
            value = numbers.read_measure(text, self._marks, self._attribute.unit)
        if value in self._missing.values:
            return np.nan
        return numbers.in_declared_unit(value, text, self._attribute)


class TimeReader(ColumnReader):
    def _from_typed(self, cells: Array | pa.Array) -> Floats | None:
        return _in_days(cells) if typed_kind(cells) == "time" else None

    def _from_text(self, text: pa.Array) -> Floats:
        raise pa.ArrowInvalid("Arrow parses no times of day")

    def _read_cell(self, text: str) -> float:
        value = dates.read_time(text)
        return np.nan if value in self._missing.values else value


class DateReader(ColumnReader):
    def __init__(self, source: CellSource, name: str, attribute: Attribute, options: ReadOptions) -> None:
        super().__init__(source, name, attribute, options)
        self._day_first = options.day_first
        self._may_start_with_year = False

    def _read_each(self, cells: Cells, first_row: int) -> _WithZones:
        if is_text(cells) and b":" in text_bytes(cells):
            # A bad cell is left for the second try, whose error shows all of it.
            with suppress(KbError):
                return self._read_in_parts(self._without_missing(cells), first_row)
        values, zones = super()._read_each(cells, first_row)
        return self._without_codes(values), zones

    def _read_in_parts(self, text: pa.Array, first_row: int) -> _WithZones:
        """Reads the days apart from their times and zones, which leaves far fewer distinct cells to read."""
        after_day = rf"{dates.BEFORE_CLOCK}(?P<clock>{dates.CLOCK}) ?(?P<zone>{dates.ZONE})?"
        day, clock, zone = pc.extract_regex(text, rf"(?is)^(?P<day>.*?)(?:{after_day})?$").flatten()
        clocks, zones = encode(pc.replace_substring_regex(clock, r"[.,]\d+", "")), encode(zone)
        times = clocks.spread([dates.read_time(each) if each else 0 for each in clocks.texts], 0, np.float64)
        days, unsplit_zones = super()._read_each(day, first_row)
        if (np.isnan(days) & (times > 0)).any() or unsplit_zones is not None:
            raise Unreadable("bad-cell", "is not a day and a time")
        values = self._without_codes((np.rint(days * DAY) + np.rint(times * DAY)) / DAY)
        return values, _spread_zones(zones, [dates.read_zone(each) for each in zones.texts])

    def _from_typed(self, cells: Array | pa.Array) -> Floats | None:
        return _in_days(cells) if typed_kind(cells) == "date" else None

    def _from_text(self, text: pa.Array) -> Floats:
        return _in_days(empty_as_null(text).cast(pa.timestamp("us")))

    def _learn_style(self, texts: Sequence[str]) -> None:
        if self._day_first is None:
            self._may_start_with_year = dates.may_start_with_year(texts)
            self._day_first = dates.order_shown(texts)

    def _read_cell(self, text: str) -> float:
        if self._may_start_with_year:
            raise Unreadable(
                "ambiguous-cell",
                "may have its year first; write years in four digits, or pass " + option("day_first", True),
            )
        return dates.read_date(text, self._day_first, self._attribute)


_READERS: dict[str, type[ColumnReader]] = {"number": NumberReader, "date": DateReader, "time": TimeReader}


def column_reader(source: CellSource, name: str, attribute: Attribute, options: ReadOptions) -> ColumnReader:
    """The reader of the source's column `name`, for an attribute that is no category."""
    return _READERS[attribute.kind](source, name, attribute, options)


def require_finite(source: CellSource, name: str, values: Floats, fault: str) -> Floats:
    """Returns the values, or raises an error at the first infinite one. `fault` says why it cannot stay."""
    if (is_infinite := np.isinf(values)).any():
        row = int(is_infinite.argmax())
        why = f"{fault}. Correct it, or pass " + option("missing", [str(values[row])])
        raise source.cell_error("infinite-value", row, name, str(values[row]), why)
    return values


def refuse_date(target: Target | None) -> None:
    if target and target.is_date:
        raise KbError(
            "date-target",
            f"{shown(target.name)} is a date, and kb learns, fits and measures only classes and numbers. "
            "Test it with `example` lines, or decide a number of days and add that to a date.",
        )


def read_binned(
    source: CellSource, name: str, cells: Cells, target: Target, options: ReadOptions
) -> Codes | None:
    """Each row's class, by the target's cuts. None if it has no cuts, or the cells already name classes."""
    if not target.cuts:
        return None
    if is_textual(cells) and not any(map(str.isdigit, target.classes)):
        classes = Categories(target.classes, options)
        if set(map(classes.read, encode(cells).texts)) <= {None, *target.classes}:
            return None
    return bin_labels(NumberReader(source, name, Attribute(name, "number"), options).read(cells), target)


def bin_labels(values: Floats, target: Target) -> Codes:
    """Each value's class, or MISSING for NaN. A value equal to a cut is in the class below it."""
    return np.where(np.isnan(values), MISSING, np.searchsorted(target.cuts, values)).astype(np.int32)


def typed_kind(cells: Cells) -> Kind:
    """`date` or `time` if the column's own type says so, and else `number`."""
    if not isinstance(cells, pa.Array):
        return "number"
    if pa.types.is_date(cells.type) or pa.types.is_timestamp(cells.type):
        return "date"
    return "time" if pa.types.is_time(cells.type) else "number"


def _in_days(moments: pa.Array) -> Floats:
    """Arrow's dates, timestamps or times as whole seconds on the local clock, divided by those of a day."""
    if pa.types.is_date(moments.type):
        moments = moments.cast(pa.timestamp("s"), safe=False)
    elif getattr(moments.type, "tz", None):
        moments = pc.local_timestamp(moments)
    ticks = moments.view(pa.int64() if moments.type.bit_width == 64 else pa.int32())
    seconds = to_numpy(ticks, 0, np.int64) // _TICKS_A_SECOND[moments.type.unit]
    return to_numpy(to_arrow(seconds, validity(moments)), np.nan, np.float64) / DAY


def typed_zones(cells: Cells) -> Floats | None:
    """How many seconds each of Arrow's timestamps is ahead of UTC, or None if their type has no zone."""
    if not (isinstance(cells, pa.Array) and getattr(cells.type, "tz", None)):
        return None
    return np.rint((_in_days(cells) - _in_days(cells.view(pa.timestamp(cells.type.unit)))) * DAY)


def _spread_zones(coded: Coded, zones: Sequence[float] | Floats) -> Floats | None:
    return None if np.isnan(zones).all() else coded.spread(zones, np.nan, np.float64)


def require_one_zone(source: CellSource, columns: Sequence[Column], first_row: int = 0) -> None:
    """Refuses a row with times of day in different zones."""
    times = {
        each.name: each.zones for each in columns if each.attribute.kind == "time" and each.zones is not None
    }
    if len(times) > 1:
        zones = np.array(list(times.values()))
        if (differ := np.fmin.reduce(zones) < np.fmax.reduce(zones)).any():
            row = int(differ.argmax())
            own = {name: each[row] for name, each in times.items() if not np.isnan(each[row])}
            raise KbError("mixed-zones", f"{source.place(first_row + row)}: {dates.zones_differ(own)}")


def _widen(values: Array) -> Floats:
    """Converts to doubles. A float32 that stands for a short decimal becomes it: 0.1, not 0.100000001."""
    wide = values.astype(np.float64, copy=False)
    if values.dtype != np.float32:
        return wide
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(6 - np.floor(np.log10(np.abs(wide))), 0, 22)
        short = np.rint(wide * scale) / scale
    return np.where(short.astype(np.float32) == values, short, wide)


class _UnitCheck:
    """Refuses a column whose cells are in different units, since only their digits are read.

    A plain number may stand beside one currency, but not beside a percentage, where 0.45 may mean 45%.
    """

    def __init__(self, source: CellSource, name: str) -> None:
        self._source, self._name = source, name
        self.first_cells: dict[str, str] = {}

    def check_plain(self, values: Floats, first_row: int) -> None:
        if PLAIN not in self.first_cells:
            for part in (values[:_TRIAL_ROWS], values):
                if len(rows := _nonzero(part)):
                    return self._check(cell_text(float(values[rows[0]])), first_row + int(rows[0]))

    def check_spelled(self, cells: Coded, values: Floats, first_row: int) -> None:
        code_by_unit = {currency_in(cells.texts[code]): code for code in _nonzero(values)[::-1].tolist()}
        for row, code in sorted((cells.first_row(code), code) for code in code_by_unit.values()):
            self._check(cells.texts[code], first_row + row)

    def _check(self, text: str, row: int) -> None:
        unit = currency_in(text)
        for other, cell in self.first_cells.items():
            is_same = is_unit(unit, other) or is_unit(other, unit)
            if not is_same and (PERCENT in (unit, other) or PLAIN not in (unit, other)):
                why = f"is {_unit_name(unit)}, but {shown(cell)} above it is {_unit_name(other)}"
                raise self._source.cell_error(
                    "mixed-units", row, self._name, text, f"{why}. Write the column in one unit"
                )
        self.first_cells.setdefault(unit, text)


def _nonzero(values: Floats) -> Array:
    """The places of values that are neither missing nor zero. Zero is the same in every unit."""
    return np.flatnonzero(np.abs(values) > 0)


def _unit_name(unit: str) -> str:
    return {PLAIN: "a plain number", PERCENT: "a percentage"}.get(unit, f"in {unit}")
