"""Gives each column of a plain table its declaration, and spells its cells as rule text."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from kb.exchange.plain_table.cells import ANYTHING, BETWEEN, Entry, is_quantity, one_value, read_entry
from kb.grammar.decision_table.cells import ANY, is_quoted, unquoted
from kb.grammar.messages import KbError, Text, option, phrase
from kb.grammar.model import Attribute, Kind, Target
from kb.grammar.phrases import print_value
from kb.grammar.words import bare_label_type, fold, print_string
from kb.tables.cells import dates, numbers
from kb.tables.cells.spelling import SPREADSHEET_ERRORS, Names, group_by, is_short_code
from kb.tables.cells.units import PERCENT, currency_in, is_unit, shared_measure, without_unit
from kb.tables.formats.source import Source
from kb.tables.options import ReadOptions
from kb.wording import all_shown, shown

_MOST_LISTED = 12
"""An input with more different words than this is declared as `text`."""
_EXACT_DIGITS = 15
_CATCH_ALL_WORDS = frozenset({"any", "all", "other", "others", "default", "else", "rest", "n/a"})
_NO_END = frozenset({"+", "∞", "inf", "-inf", "infinity", "and over", "and above", "or more", "no limit"})
_FORMULA = re.compile(r"[*/+^(×]|\s-\s|^if\s")

_Place = TypeVar("_Place", float, str)


class PlainColumn:
    """`rows` has each row's cell, and `entries` what each different cell says.

    `attribute` is the column's declaration, and `cells` has each row's rule text. `settle` gives both.
    """

    attribute: Attribute
    cells: list[str]

    def __init__(self, source: Source, name: str, rows: Sequence[str], options: ReadOptions) -> None:
        self.name, self.heading, self.rows = name, name, rows
        self.entries: dict[str, Entry] = {}
        self._source, self._options = source, options
        self._is_forced = Names(options.as_category).find(name) is not None
        self._read: dict[str, float] = {}

    def settle(self, declared: Attribute | None, earlier: Collection[str] = ()) -> None:
        """`earlier` has the values that the rules have tested so far, if the column is text."""
        if broken := SPREADSHEET_ERRORS.intersection(self.rows):
            raise self.error(min(broken), "is a spreadsheet's error. Correct the cell")
        attribute = declared or Attribute(self.name, self._kind())
        if not declared and attribute.kind == "number":
            attribute = replace(attribute, unit=self._measure)
        if attribute.kind == "category":
            self.attribute, spelled = self._as_categories(attribute, declared is None, earlier)
        else:
            self.attribute, spelled = self._as_quantities(attribute, declared is None)
        texts = {
            text: entry.form.format(*[spelled[each] for each in entry.values])
            for text, entry in self.entries.items()
        }
        self.cells = [texts[each] for each in self.rows]

    def error(self, cell: str, why: Text) -> KbError:
        return self._source.cell_error("bad-cell", self.rows.index(cell), self.heading, cell, why)

    @cached_property
    def _cell_of(self) -> dict[str, str]:
        """Each value in the order of the rows, with a cell that has it."""
        return {value: text for text, entry in self.entries.items() for value in entry.values}

    @cached_property
    def _non_numbers(self) -> list[str]:
        return [each for each in self._cell_of if not (each.isdecimal() or numbers.is_number(each))]

    @property
    def _measure(self) -> str | None:
        """The unit, such as `kg`, of all the values that are not bare numbers."""
        others = self._non_numbers
        return shared_measure([*others, *others[:1]]) if len(self._cell_of) > 1 else None

    @property
    def _as_category(self) -> Text:
        return option("as_category", [self.name])

    def _kind(self) -> Kind:
        values = self._cell_of
        if self._is_forced or not values or any(map(_is_code, values)):
            return "category"
        if not self._non_numbers or self._measure:
            return "number"
        if all(map(dates.is_date, values)):
            return "date"
        return "time" if all(map(dates.is_time, values)) else "category"

    def _as_quantities(self, attribute: Attribute, is_new: bool) -> tuple[Attribute, dict[str, str]]:
        values = self._cell_of
        marks, day_first = self._marks(attribute.unit), self._options.day_first
        if attribute.kind == "date" and day_first is None:
            day_first = dates.order_shown(values)
        for value, cell in values.items():
            try:
                if attribute.kind == "number":
                    self._read[value] = self._number(value, marks, attribute.unit)
                elif attribute.kind == "date":
                    self._read[value] = dates.read_date(value, day_first, attribute)
                else:
                    self._read[value] = dates.read_time(value)
            except numbers.Unreadable as fault:
                raise self.error(cell, phrase(fault)) from None
        if attribute.kind == "number":
            attribute = self._with_unit(attribute, is_new)
        return attribute, {value: print_value(number, attribute) for value, number in self._read.items()}

    def _marks(self, unit: str | None) -> numbers.Marks:
        if self._options.decimal:
            return numbers.BY_DECIMAL[self._options.decimal]
        return (
            numbers.marks_shown(without_unit(each, unit) for each in self._cell_of if not each.isdecimal())
            or self._source.marks
        )

    def _number(self, value: str, marks: numbers.Marks, unit: str | None) -> float:
        number = float(value) if value.isdecimal() else numbers.read_measure(value, marks, unit)
        if abs(number) == float("inf"):
            raise numbers.Unreadable("bad-cell", "is not a finite number. For no limit, write `-`")
        return number

    def _with_unit(self, attribute: Attribute, is_new: bool) -> Attribute:
        """A bare number takes its column's unit, unless that is `%`: 0.05 could then be 5%."""
        units = {value: "" if value.isdecimal() else currency_in(value) for value in self._cell_of}
        own = PERCENT if attribute.percent else attribute.unit
        unit = own or (next(filter(None, units.values()), None) if is_new else None)
        for value, found in units.items():
            if found and not (is_unit(found, unit) if unit else found != PERCENT):
                whose = "the column is" if is_new else "the rules have this column"
                why = f"is in {found}, but {whose} {f'in {unit}' if unit else 'as plain numbers'}"
                raise self.error(self._cell_of[value], why)
            if unit == PERCENT and not found and 0 < abs(number := self._read[value]) <= 1:
                why = f"could mean {number:g}% or {100 * number:g}%. Write it with its % sign"
                raise self.error(self._cell_of[value], why)
        return replace(attribute, unit=unit) if is_new else attribute

    def _as_categories(
        self, attribute: Attribute, is_new: bool, earlier: Collection[str]
    ) -> tuple[Attribute, dict[str, str]]:
        self._require_leading_zeros([*earlier, *attribute.categories])
        known, spelling = Names(attribute.categories), self._spelling
        names = {each: known.find(each) or own for each, own in spelling.items()} if known.known else spelling
        spelled = {each: _spelled(name) for each, name in names.items()}
        added = [each for each in dict.fromkeys(names.values()) if known.known and each not in known.known]
        # Where the list may not grow, the parser reports the value that it lacks.
        if added and not attribute.ordered and attribute.unlisted == "allowed" and not attribute.usually:
            self._source.note("new-values", f"Added {all_shown(added)} to the values of {shown(self.name)}.")
            attribute = replace(attribute, categories=(*attribute.categories, *added))
        return attribute, spelled

    @cached_property
    def _spelling(self) -> dict[str, str]:
        """Each value with the first that differs from it only by case or spaces."""
        spelling = {each: each for each in self._cell_of}
        words = () if self._is_forced else (each for each in spelling if not each.isdecimal())
        for first, *others in (each for each in group_by(words, fold).values() if len(each) > 1):
            if is_short_code(first):
                text = f"Kept {all_shown([first, *others])} apart in {shown(self.name)}"
                self._source.note("similar-categories", f"{text}: in short codes, case may matter.")
            else:
                spelling |= dict.fromkeys(others, first)
                text = f"Read {all_shown(others)} in {shown(self.name)} as {shown(first)}."
                self._source.note("merged-spellings", text)
        return spelling

    @property
    def _categories(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._spelling.values()))

    def _require_leading_zeros(self, earlier: Iterable[str]) -> None:
        """Opening a CSV file in a spreadsheet turns `00501` into 501, which no longer finds its code."""
        earlier = set(earlier)
        padded = sorted(each for each in (*earlier, *self._cell_of) if _is_code(each) and each[0] == "0")
        if self._is_forced or len(set(map(len, padded))) != 1:
            return
        for value, cell in self._cell_of.items():
            if value.isdecimal() and len(value) < len(padded[0]) and value not in earlier:
                why = f"seems to have lost its leading zeros, since other codes are like {shown(padded[0])}. "
                raise self.error(cell, f"{why}Put them back or, if it is right, pass " + self._as_category)


class InputColumn(PlainColumn):
    """A column of tests."""

    def read(self, declared: Attribute | None, earlier: Collection[str]) -> None:
        known = {*earlier, *(declared.categories if declared else ())}
        for text in dict.fromkeys(self.rows):
            self.entries[text] = one_value(text) if self._is_forced else read_entry(text, known)
        if "" in self.entries:
            self._source.note("empty-cells", f"Read the empty cells of {shown(self.name)} as any value.")
        for text in self._cells_like("range"):
            if not text.lower().startswith("between"):
                self._note_reading(text, "a range that includes both ends")
                break
        for text in self._cells_like("list"):
            if not all(each in known or is_quantity(each) for each in self.entries[text].values):
                self._note_reading(text, "a list of values")
                break
        self.settle(declared, earlier)

    def _cells_like(self, *shapes: str) -> list[str]:
        return [text for text, entry in self.entries.items() if entry.shape in shapes]

    def _note_reading(self, cell: str, reading: str) -> None:
        text = f"Read {shown(cell)} in {shown(self.name)} as {reading} ("
        self._source.note("cell-reading", text + self._as_category + " takes each cell as one value).")

    def _number(self, value: str, marks: numbers.Marks, unit: str | None) -> float:
        if re.fullmatch(r"\d+,\d+", value) and marks.comma and not self._options.decimal:
            whole, decimals = value.split(",")
            if not self._source.marks.comma or len(whole) == len(decimals) > 2:
                why = f"could be one number or a list. Write a list as `{whole}, {decimals}`, or pass "
                raise numbers.Unreadable("ambiguous-cell", why + option("decimal", ","))
        return super()._number(value, marks, unit)

    def _as_quantities(self, attribute: Attribute, is_new: bool) -> tuple[Attribute, dict[str, str]]:
        attribute, spelled = super()._as_quantities(attribute, is_new)
        ranges = self._ranges(self._read)
        if is_new and attribute.unit == PERCENT:
            return replace(attribute, unit=None, percent=True), spelled
        if is_new and attribute.kind == "number" and not attribute.unit:
            return replace(attribute, whole=self._counts_in_ones(ranges)), spelled
        return attribute, spelled

    def _counts_in_ones(self, ranges: Collection[tuple[float, float]]) -> bool:
        """Whether the cells are whole numbers, or ranges of them that leave no room between: 1-2, 3-5."""
        if not all(each.is_integer() for each in self._read.values()):
            return False
        if not ranges:
            return bool(self._read) and not self._cells_like("limit")
        ends = {high for _, high in ranges}
        has_strict_limit = any(re.search("[<>] ", each.form) for each in self.entries.values())
        shares_an_end = any(low in ends for low, high in ranges if low < high)
        return any(each - 1 in ends for each in self._read.values()) and not (
            has_strict_limit or shares_an_end
        )

    def _ranges(self, place_of: Mapping[str, _Place]) -> list[tuple[_Place, _Place]]:
        """The two ends of each range. It refuses one that runs backwards, and notes an end that two share."""
        cells = self._cells_like("range")
        ranges = [
            (place_of[low], place_of[high]) for low, high in (self.entries[each].values for each in cells)
        ]
        for text, (low, high) in zip(cells, ranges, strict=True):
            if low > high:
                raise self.error(text, "runs from high to low. Correct it or, " + self._if_no_range())
        closed = [
            (text, low, high)
            for text, (low, high) in zip(cells, ranges, strict=True)
            if self._is_closed(text)
        ]
        highs = {high for _, low, high in closed if low < high}
        if shared := [text for text, low, high in closed if low < high and low in highs]:
            both = (
                f"{shown(self.entries[shared[0]].values[0])} ends one range of {shown(self.name)} and starts"
            )
            advice = f"the upper row wins. To leave one end out, {self._how_to_leave_an_end_out()}"
            self._source.note("shared-end", f"{both} another. Both include it, so {advice}.")
        return ranges

    def _is_closed(self, cell: str) -> bool:
        return self.entries[cell].form == BETWEEN

    def _if_no_range(self) -> Text:
        return "if it is one value, pass " + self._as_category

    def _how_to_leave_an_end_out(self) -> str:
        return "write cells such as `> 2 and <= 5`"

    def _as_categories(
        self, attribute: Attribute, is_new: bool, earlier: Collection[str]
    ) -> tuple[Attribute, dict[str, str]]:
        values = self._cell_of
        ordered = self._cells_like("range", "limit")
        if ordered and not attribute.categories:
            self._require_codes_alike(ordered)
            self._ranges({each: each.casefold() for each in values})
        elif is_new and (words := self._stray_words()):
            text = f"{shown(self.name)} has {all_shown(words, 3)} among numbers, so all its cells are text."
            self._source.note("doubtful-type", text)
        for word in (each for each in values if each.lower() in _CATCH_ALL_WORDS and each not in earlier):
            if word not in attribute.categories and not self._is_forced:
                text = f"Read {shown(word)} in {shown(self.name)} as a value. For any value, write `-`."
                self._source.note("catch-all-word", text)
        is_tested_whole = all(each.shape in ("any", "value", "list") for each in self.entries.values())
        if is_new and is_tested_whole and len(values) <= _MOST_LISTED and not any(map(is_quantity, values)):
            attribute = replace(attribute, categories=self._categories)
        return super()._as_categories(attribute, is_new, earlier)

    def _stray_words(self) -> list[str]:
        words = [each for each in self._cell_of if not (each.isdecimal() or is_quantity(each))]
        return words if 2 * len(words) < len(self._cell_of) and not self._is_forced else []

    def _require_codes_alike(self, cells: Sequence[str]) -> None:
        """Text is compared letter by letter, which is the order of codes only if they have one length."""
        lengths = {len(value) for text in cells for value in self.entries[text].values}
        others = [each for each in self._cell_of if not is_lettered_code(each) and not each.isdecimal()]
        if others:
            words = [each for each in others if not is_quantity(each)]
            if not words:
                raise self.error(self._cell_of[others[0]], "is not of one type and unit with the other cells")
            why = (
                f"is no number, date or code, but other cells of this column, such as {shown(cells[0])}, are "
            )
            why += "ranges or limits. Correct it or, to take each cell as one value, pass "
            raise self.error(self._cell_of[words[0]], why + self._as_category)
        for text in cells:
            if len(set(map(len, self.entries[text].values))) > 1 or (
                len(lengths) > 1 and all(map(str.isdecimal, self._cell_of))
            ):
                self._require_leading_zeros(())
                raise self.error(text, "is among codes of different lengths, which have no clear order")


class RangeColumn(InputColumn):
    """An input whose two ends stand in two columns, such as `weight from` and `weight to`."""

    def __init__(
        self,
        source: Source,
        name: str,
        ends: Mapping[str, Sequence[str]],
        signs: tuple[str, str],
        options: ReadOptions,
    ) -> None:
        pairs = list(zip(*ends.values(), strict=True))
        super().__init__(source, name, [f"{low} to {high}".strip() for low, high in pairs], options)
        self._headings, self._signs = list(ends), signs
        self.heading = " / ".join(ends)
        self.entries = {
            text: self._entry(*pair) for text, pair in dict(zip(self.rows, pairs, strict=True)).items()
        }

    def _entry(self, *ends: str) -> Entry:
        given = [(sign, end) for sign, end in zip(self._signs, ends, strict=True) if is_an_end(end)]
        form = " and ".join(f"{sign} {{}}" for sign, _ in given)
        values = tuple(end for _, end in given)
        if len(given) < 2:
            return Entry("limit", form, values) if given else ANYTHING
        if self._signs != (">=", "<="):
            return Entry("range", form, values)
        return Entry("value", "{}", values[:1]) if values[0] == values[1] else Entry("range", BETWEEN, values)

    def read(self, declared: Attribute | None, earlier: Collection[str]) -> None:
        low, high = map(shown, self._headings)
        text = f"Read {low} and {high} as the ends of one range of {shown(self.name)}."
        self._source.note("range-columns", text)
        self.settle(declared, earlier)

    def _if_no_range(self) -> Text:
        return "if these are two inputs and no range, rename the columns"

    def _how_to_leave_an_end_out(self) -> str:
        return f"head its column {shown(f'{self.name} over')} or {shown(f'{self.name} below')}"


class ResultColumn(PlainColumn):
    """A column of classes, amounts or dates. An amount may be a formula on the `inputs`."""

    target: Target

    def read(self, declared: Target | None, inputs: Collection[str]) -> None:
        takes_formulas = not (self._is_forced or (declared and declared.classes))
        for text in dict.fromkeys(self.rows):
            if not text or (text in ANY and not (declared and text in declared.classes)):
                raise self.error(text, "gives no result. Fill it in, or delete the row")
            if takes_formulas and _is_formula(text, inputs):
                self.entries[text] = Entry("test", text.replace("{", "{{").replace("}", "}}"))
            else:
                self.entries[text] = Entry("value", "{}", (unquoted(text) if is_quoted(text) else text,))
        self.settle(declared.as_attribute() if declared else None)
        own = self.attribute
        if declared:
            self.target = replace(declared, classes=own.categories)
        else:
            labels = bare_label_type(own.categories) if own.categories else "text"
            self.target = Target(self.name, own.categories, labels=labels, unit=own.unit)
            self.target = replace(self.target, is_date=own.kind == "date")

    def _kind(self) -> Kind:
        kind = super()._kind() if self._cell_of else "number"
        has_formulas = any(each.shape == "test" for each in self.entries.values())
        if kind != "category" or self._is_forced or any(map(_is_code, self._cell_of)):
            return "category" if kind == "time" else kind
        words = {each for each in self._non_numbers if not is_quantity(each)}
        if words and (has_formulas or 2 * sum(each in words for each in self.rows) < len(self.rows)):
            first = next(each for each in self._cell_of if each in words)
            why = "stands among numbers or dates. Correct it or, if these results are classes, pass "
            raise self.error(self._cell_of[first], why + self._as_category)
        if has_formulas:
            return "number"  # Reading the cells reports any that has another unit.
        return kind

    def _as_categories(
        self, attribute: Attribute, is_new: bool, earlier: Collection[str]
    ) -> tuple[Attribute, dict[str, str]]:
        if is_new:
            attribute = replace(attribute, categories=self._categories)
        return super()._as_categories(attribute, is_new, earlier)


def is_an_end(cell: str) -> bool:
    """Whether a cell under `from` or `to` sets a limit."""
    return one_value(cell) is not ANYTHING and cell.lower() not in _NO_END


def is_lettered_code(text: str) -> bool:
    """Whether the text has digits after letters, as `AB10` has."""
    return text.isalnum() and text[0].isalpha() and not text.isalpha()


def _is_code(value: str) -> bool:
    """Whether digits would not survive as a number."""
    return value.isdecimal() and (len(value) > _EXACT_DIGITS or (value[0] == "0" and len(value) > 1))


def _is_formula(text: str, inputs: Collection[str]) -> bool:
    """Whether a result names an input, and either is just that name or does arithmetic."""
    if text in inputs or not _FORMULA.search(text):
        return text in inputs
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in inputs)


def _spelled(value: str) -> str:
    return value if value.isdecimal() and value.isascii() else print_string(value)
