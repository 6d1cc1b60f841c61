"""Judges from a sample of a text column whether it holds numbers, dates, times or words."""

import re

from kb.grammar.messages import Text, option
from kb.grammar.model import Kind
from kb.grammar.words import trim
from kb.tables.cells.dates import is_date, is_time
from kb.tables.cells.numbers import COMMA, Marks, is_number, marks_shown
from kb.tables.cells.spelling import missing_numbers
from kb.tables.cells.untyped import Coded
from kb.tables.options import ReadOptions
from kb.wording import all_shown, shown

FEW_VALUES = 10
"""Up to this many different numbers may well be categories or classes."""
_SAMPLE_SIZE = 1000
"""About this many distinct cells decide the type of a text column."""
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s?[^\d\s]{1,6}")


class CellSample:
    """A sample of a text column's distinct cells, split into those `parsed` as one `kind` and `words`."""

    def __init__(self, coded: Coded, options: ReadOptions) -> None:
        step, missing = 1 + len(coded.texts) // _SAMPLE_SIZE, missing_numbers(options)
        pairs = zip(map(trim, coded.texts[::step]), coded.counts()[::step].tolist(), strict=True)
        sizes = {text: count for text, count in pairs if text not in missing}
        numbers = set(filter(is_number, sizes))
        others = sizes.keys() - numbers
        by_kind: dict[Kind, set[str]] = {
            "number": numbers,
            "date": set(filter(is_date, others)),
            "time": set(filter(is_time, others)),
        }
        self.kind = max(by_kind, key=lambda kind: len(by_kind[kind]))
        self.parsed = by_kind[self.kind]
        self.words = [text for text in sizes if text not in self.parsed]
        self._parsed_rows = sum(sizes[text] for text in self.parsed)
        self._word_rows = sum(sizes[text] for text in self.words)

    @property
    def has_leading_zeros(self) -> bool:
        has_zeros = any(len(text) > 1 and text[0] == "0" for text in self.parsed)
        return has_zeros and all(map(str.isdecimal, self.parsed))

    @property
    def _is_mostly_parsed(self) -> bool:
        count = len(self.parsed)
        return count > len(self.words) and count > min(FEW_VALUES, max(4, 0.7 * self._parsed_rows))

    @property
    def has_stray_words(self) -> bool:
        """Whether the words are few enough to be mistakes in a column of numbers or dates."""
        most_words = max(3, min(FEW_VALUES, len(self.parsed) / 3), len(self.parsed) / 10)
        are_few = len(self.words) <= most_words or self._word_rows <= self._parsed_rows / 10
        return self._is_mostly_parsed and are_few

    def column_kind(self, allow_strays: bool) -> Kind:
        """The kind to read the column as. Any word makes it a category, unless stray words are allowed."""
        has_real_words = self.words and not (allow_strays and self.has_stray_words)
        return "category" if not self.parsed or self.has_leading_zeros or has_real_words else self.kind

    def doubt(self, marks: Marks) -> Text | None:
        """Why the inferred type may not be what the user meant, as a predicate for the column's name."""
        if not self.words:
            may_be_lists = len(self.parsed) <= FEW_VALUES and marks_shown(self.parsed) == COMMA != marks
            doubt = "is read as numbers with decimal commas (" + option("as_category") + " if not)"
            return doubt if may_be_lists else None
        has_many_words = len(self.words) > max(2 * FEW_VALUES, len(self.parsed))
        if has_many_words and all(map(_WITH_UNIT.fullmatch, self.words)):
            return f"has units in its cells ({shown(self.words[0])}), so it is not read as numbers"
        is_lopsided = self._is_mostly_parsed or self._word_rows <= self._parsed_rows / 20
        if is_lopsided and not (self.has_stray_words or self.has_leading_zeros):
            return f"mixes {self.kind}s with {all_shown(self.words, 3)}, so it is read as categories"
        return None
