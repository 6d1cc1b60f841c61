"""When two spellings are the same name or value, and which words mean that a cell is missing."""

from __future__ import annotations

import math
import re
import sys
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import filterfalse
from numbers import Real
from typing import NamedTuple

from kb.grammar.conditions import Value
from kb.grammar.messages import KbError, Note, Phrase, Text, option, phrase
from kb.grammar.model import Attribute, Kind
from kb.grammar.words import fold, squeeze, trim
from kb.tables.cells import dates, numbers
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import all_shown, counted, shown

ALWAYS_MISSING = frozenset({"", "?"})
_NULL_WORDS = {"NA", "N/A", "n/a", "<NA>", "null", "NULL", "Null", "NaN", "nan", "\\N"}
SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
)
MISSING_WORDS = ALWAYS_MISSING | _NULL_WORDS | SPREADSHEET_ERRORS
DASHES = frozenset({"-", "--", "–", "—"})
_NANS = {"NAN", "-nan", "-NaN", "-NAN", "+nan", "nan(ind)", "-nan(ind)"}
"""How C libraries print NaN, which has a sign."""
MISSING_NUMBERS = MISSING_WORDS | DASHES | _NANS | {"None", "none", "NONE", "na", "n.a.", "NaT", "."}

BOOLEANS = {"true": True, "false": False}
TRUTH_WORDS = BOOLEANS | {"yes": True, "no": False}
TRUTHS = TRUTH_WORDS | {"t": True, "y": True, "1": True, "f": False, "n": False, "0": False}

_DECIMAL = re.compile(r"[-+]?[0-9]+(?:\.[0-9]+|,(?![0-9]{3}$)[0-9]+)?")
_WHOLE = re.compile(r"(-?[0-9]+)[.,]0{1,2}|(-?[0-9]+)\.0+")
_DIGITS = re.compile(r"([0-9]+)(?:\.([0-9]+))?")
_EXACT_INTEGERS = 2**53

_MOST_WORDS = 20
"""With more different words than this, a column is not one of numbers with a few gaps."""


def missing_categories(options: ReadOptions) -> frozenset[str]:
    if options.missing is None:
        return MISSING_WORDS
    return SPREADSHEET_ERRORS.union({""}, map(trim, options.missing))


def missing_numbers(options: ReadOptions) -> frozenset[str]:
    return MISSING_NUMBERS | missing_categories(options)


def missing_words_note(name: str, words: Counter[str]) -> Note:
    read = f"Read {all_shown(words)} in {shown(name)} as missing, in {counted(words.total(), 'row')}"
    return Note("missing-words", f"{read} (" + option("missing") + " names the words that mean missing).")


def is_short_code(text: str) -> bool:
    """Whether a text has only one or two characters, so that case may matter: `Aa` and `aa`."""
    return len(text) <= 2 and text.lower() not in TRUTH_WORDS


def drop_zero_decimals(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] or whole[2] if whole else text


def cell_text(value: object) -> str:
    """A Python value as a file would spell it, which is empty if it is missing."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() and abs(value) <= _EXACT_INTEGERS else repr(float(value))
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        return "inf" if value > 0 else "-inf"
    if isinstance(value, timedelta):
        return cell_text(value / timedelta(seconds=1))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    text = str(value)
    if value is None or text in ("<NA>", "NaT"):
        return ""
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        return value.date().isoformat()
    return text.lower() if text in ("True", "False") else text


class NumberText(str):
    """The text of a cell that its source holds as a number, and whose own spelling is therefore lost."""


def is_typed_number(value: object) -> bool:
    return isinstance(value, Real | Decimal | NumberText) and not isinstance(value, bool)


def category_text(value: object) -> str:
    """As `cell_text`, but a number can still be told from text."""
    if type(value) is str:
        return value
    return NumberText(cell_text(value)) if is_typed_number(value) else cell_text(value)


class Names:
    """Finds a text among known ones: exactly, else ignoring case and spaces if that is unique."""

    def __init__(self, known: Iterable[str]) -> None:
        self.known = dict.fromkeys(known)

    def find(self, text: str) -> str | None:
        if text in self.known:
            return text
        alike = self.alike(text)
        if len(alike) > 1:
            alike = [each for each in alike if squeeze(each) == squeeze(text)]
        return alike[0] if len(alike) == 1 else None

    def find_each(self, texts: Sequence[str]) -> list[str | None]:
        """Finds each text. A name that one text matches exactly is not given to another that is like it."""
        taken = set(texts)
        found = [self.find(text) for text in texts]
        return [None if own != text and own in taken else own for text, own in zip(texts, found, strict=True)]

    def alike(self, text: str) -> Sequence[str]:
        return self._by_fold.get(fold(text), ())

    @cached_property
    def _by_fold(self) -> dict[Hashable, list[str]]:
        return group_by(self.known, fold)


class Categories(Names):
    """Finds a cell's category as `Names` does, or else by its value.

    So `1.0` finds `1`, `2134` finds `02134`, and `TRUE` finds `yes`. The text `250.10` finds `250.1` only
    among classes and missing codes, since in an attribute they may be two codes.
    `partial` says that there may be more categories than the known ones, so `N` need not be the same as `F`.
    `codes` mean a missing value in this column. `bounds` are the ends of the rules' ranges of text.
    """

    def __init__(
        self,
        known: Iterable[str],
        options: ReadOptions,
        partial: bool = False,
        codes: Sequence[str] = (),
        by_value: bool = True,
        bounds: Sequence[str] = (),
    ) -> None:
        super().__init__(known)
        self._bounds = bounds
        self._is_partial, self._has_usual_words = partial, options.missing is None
        self._by_value = by_value
        self._missing = missing_categories(options).union(codes)
        codes = [*codes, *map(trim, options.missing or ())]
        self._codes = Categories(codes, DEFAULTS) if codes else None

    def read(self, text: str) -> str | None:
        """The known category, else None if the cell is missing, else the cell itself."""
        if type(text) is str and text in self.known:
            return text
        cell = trim(text)
        if cell in self.known:
            return cell
        if cell in self._missing:
            return None
        if self.known and (category := self._respelled(cell, isinstance(text, NumberText))):
            return category
        if self.code_of(cell):
            return None
        return self._like_bounds(cell) if self._bounds and isinstance(text, NumberText) else cell

    def count_missing_words(
        self, texts: Sequence[str], names: Sequence[str | None], counts: Sequence[int]
    ) -> Counter[str]:
        """Counts the rows of each word, such as `NA`, that was read as missing by default.

        For each distinct cell in `texts`, `names` has its category or None, and `counts` its number of rows.
        """
        words: Counter[str] = Counter()
        if self._has_usual_words and None in names:
            for text, name, count in zip(texts, names, counts, strict=True):
                if name is None and count and trim(text) not in ALWAYS_MISSING and not self.code_of(text):
                    words[trim(text)] += count
        return words

    def code_of(self, cell: str) -> str | None:
        """The missing code that a cell spells, if there is one."""
        cell, codes = trim(cell), self._codes
        if codes is None:
            return None
        return cell if cell in codes.known else codes.find(cell) or codes._same_number(cell)

    @classmethod
    def of(cls, attribute: Attribute, options: ReadOptions, are_classes: bool = False) -> Categories:
        """Made once for each attribute, which may have very many values."""
        return _categories_of(_Identity(attribute), options, are_classes)

    @cached_property
    def not_ascii(self) -> frozenset[str]:
        return frozenset(filterfalse(str.isascii, self.known))

    def _like_bounds(self, number: str) -> str:
        """A typed number with the zeros that it lost, so that 750 lies between `00700` and `00799`."""
        if not (digits := _DIGITS.fullmatch(number)):
            return number
        whole, fraction = digits.groups("")
        spellings = sorted(
            f"{whole.zfill(before)}.{fraction.ljust(after, '0')}".removesuffix(".")
            for before, after in self.shapes
            if before >= len(whole)
        )
        if not spellings:
            return number
        first, last, ends = spellings[0], spellings[-1], self._sorted_bounds
        if first != last and bisect_left(ends, first) < bisect_right(ends, last):
            why = f"is a number that may stand for {shown(first)} or {shown(last)}; give it as text"
            raise numbers.Unreadable("ambiguous-cell", why)
        return min(spellings, key=len)

    @cached_property
    def shapes(self) -> set[tuple[int, int]]:
        """How many digits the bounds have before and after the point."""
        found = filter(None, map(_DIGITS.match, self._bounds))
        return {(len(each[1]), len(each[2] or "")) for each in found}

    @cached_property
    def _sorted_bounds(self) -> list[str]:
        return sorted(map(fold, self._bounds))

    def _respelled(self, cell: str, is_number: bool) -> str | None:
        return self.find(cell) or self._same_number(cell, is_number) or self._same_truth(cell)

    def _same_number(self, cell: str, is_number: bool = False) -> str | None:
        number = _exact_number(cell)
        if number is None or not (is_number or self._may_be_respelled(cell, number)):
            return None
        same = self._by_number.get(number, ())
        return same[0] if len(same) == 1 else None

    def _may_be_respelled(self, cell: str, number: Decimal) -> bool:
        """Whether another program may have made this text from a category with the same value."""
        if re.match(r"0[0-9]", cell):
            return False  # Programs drop leading zeros, but none adds them.
        if self._by_value:
            # Beside words, `1.10` is more likely a version than the number 1.1.
            return number == int(number) or None not in self._by_number
        return number == int(number) and not (_has_fraction(cell) and self._has_fractions)

    def _same_truth(self, cell: str) -> str | None:
        if self._is_partial and is_short_code(cell):
            return None
        same = self._by_truth.get(TRUTHS.get(drop_zero_decimals(cell).lower()), ())
        return same[0] if len(same) == 1 else None

    @cached_property
    def _has_fractions(self) -> bool:
        return any(map(_has_fraction, self.known))

    @cached_property
    def _by_number(self) -> dict[Hashable, list[str]]:
        return group_by(self.known, _exact_number)

    @cached_property
    def _by_truth(self) -> dict[Hashable, list[str]]:
        groups = group_by(self.known, lambda text: TRUTHS.get(text.lower()))
        return {} if None in groups else groups


@dataclass(frozen=True, eq=False)
class _Identity:
    """A key for a cache. Hashing the attribute itself would go through all its categories."""

    attribute: Attribute

    def __hash__(self) -> int:
        return id(self.attribute)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.attribute is self.attribute


@lru_cache(maxsize=256)
def _categories_of(key: _Identity, options: ReadOptions, are_classes: bool) -> Categories:
    attribute = key.attribute
    codes = list(map(str, attribute.missing))
    known = [each for each in attribute.categories or attribute.tested if each not in codes]
    return Categories(known, options, not attribute.categories, codes, are_classes, attribute.bounds)


def group_by(texts: Iterable[str], key: Callable[[str], Hashable]) -> dict[Hashable, list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for text in texts:
        groups.setdefault(key(text), []).append(text)
    return groups


def _has_fraction(text: str) -> bool:
    """Whether the text is a number that is written with decimals, even if they are zeros."""
    return _exact_number(text) is not None and ("." in text or "," in text)


def _exact_number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if len(text) < 100 and _DECIMAL.fullmatch(text) else None


class StrayWords(KbError):
    """The error for words among numbers, dates or times. It lists them all, so that one try settles them.

    `first` places the first stray cell, and `words` has every column's stray words.

    `missing` has the words that already mean missing and that a new `missing` option must repeat.
    `settling` is that option, or None if there are too many words to name.
    """

    def __init__(
        self, first: Text, words: Mapping[str, Sequence[str]], missing: Iterable[str], advice: Text = ""
    ) -> None:
        self.first, self.words = first, words
        strays = dict.fromkeys(word for own in words.values() for word in own)
        is_few = all(len(own) <= _MOST_WORDS for own in words.values())
        self.settling: Phrase | None = option("missing", [*missing, *strays]) if is_few else None
        text = phrase(first) + "."
        if len(strays) > 1 or len(words) > 1:
            each = (f"{all_shown(own, _MOST_WORDS)} in {shown(name)}" for name, own in words.items())
            text += f" The stray cells are {'; '.join(each)}."
        text += " Correct such cells" + phrase(advice) + "."
        if self.settling:
            text += " If they mean missing, pass " + self.settling
        super().__init__("bad-cell", text)


class MissingCodes(NamedTuple):
    """What means missing in one column of numbers, dates or times.

    `words` are found by their spelling, and `values` however they are written: `-999` or `-999.0`.
    """

    words: frozenset[str]
    values: tuple[float, ...]

    @staticmethod
    def of(attribute: Attribute, options: ReadOptions) -> MissingCodes:
        """The usual words, the attribute's own codes, and those that the options add."""
        return _gather(attribute.kind, attribute.missing, options)


def read_code(text: str, kind: Kind, options: ReadOptions) -> Value:
    """A code as a value of this kind, or else as the word that it is."""
    text = trim(text)
    with suppress(numbers.Unreadable):
        if kind == "number":
            return numbers.read_number(text, numbers.BY_DECIMAL.get(options.decimal, numbers.POINT))
        return dates.read_date(text, options.day_first) if kind == "date" else dates.read_time(text)
    return text


def codes_in(blanks: Iterable[str], kind: Kind, options: ReadOptions) -> Iterator[Value]:
    """The options' codes that occur among a column's missing cells, apart from the usual words."""
    found = {read_code(text, kind, options) for text in blanks}
    for text in map(trim, options.missing or ()):
        if text not in MISSING_NUMBERS and (code := read_code(text, kind, options)) in found:
            yield code if isinstance(code, str) or math.isfinite(code) else text


@lru_cache(maxsize=1024)
def _gather(kind: Kind, declared: tuple[Value, ...], options: ReadOptions) -> MissingCodes:
    codes = [*declared, *(options.missing or ())]
    words = missing_numbers(options).union(each for each in codes if isinstance(each, str))
    read = (read_code(each, kind, options) if isinstance(each, str) else each for each in codes)
    return MissingCodes(words, tuple(float(each) for each in read if not isinstance(each, str)))
