"""What means missing in one column of numbers, dates or times."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from kb.grammar.conditions import Value
from kb.grammar.model import Attribute, Kind
from kb.grammar.words import trim
from kb.tables.cells import dates, numbers
from kb.tables.cells.spelling import MISSING_NUMBERS, missing_numbers
from kb.tables.options import ReadOptions


class MissingCodes(NamedTuple):
    """`words` are found by their spelling, and `values` however they are written: `-999` or `-999.0`."""

    words: frozenset[str]
    values: tuple[float, ...]

    @staticmethod
    def of(attribute: Attribute, options: ReadOptions) -> "MissingCodes":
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
