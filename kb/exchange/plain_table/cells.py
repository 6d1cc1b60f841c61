"""What a cell of a plain table says, before its column has a type: a value, a list, a range or a test."""

import re
from collections.abc import Container
from typing import Literal, NamedTuple

from kb.grammar.decision_table.cells import ANY, is_quoted, unquoted
from kb.tables.cells.dates import is_date, is_time
from kb.tables.cells.numbers import is_number
from kb.tables.cells.units import shared_measure

Shape = Literal["any", "value", "list", "range", "limit", "test"]


class Entry(NamedTuple):
    """`form` is the cell's rule text, with `{}` for each of the `values`, which are still as typed."""

    shape: Shape
    form: str
    values: tuple[str, ...] = ()


ANYTHING = Entry("any", "-")
BETWEEN = "between {} and {}"

_ANY_WORDS = frozenset({"", *ANY, "*", "otherwise"})
_SIGNS = {"≤": "<=", "≥": ">=", "≠": "!=", "<>": "!=", "=<": "<=", "=>": ">="}
_SIGNED = re.compile(r"(<>|=[<>]|[<>!]=|[<>=≤≥≠])\s*([^<>]+)")
_JOINT = re.compile(r"\s+(and|or)\s+(?=[<>=!≤≥≠]|is\s)", re.I)
_BLANK_TEST = re.compile(r"is (not )?missing", re.I)
_TEXT_TEST = re.compile(r"(contains|starts with|ends with)\s+(.+)", re.I)
_BRACKETED_LIST = re.compile(r"(not )?in\s*\((.+)\)", re.I)
_BETWEEN = re.compile(r"between\s+(.+?)\s+and\s+(.+)", re.I)
_RANGE_JOINT = re.compile(r"\s+to\s+|\.\.|[-–—−]", re.I)
_COMMA = re.compile(r"""\s*[,，、]\s*(?=[^"]*(?:"[^"]*"[^"]*)*$)""")
_LIMITS = [
    (re.compile(pattern, re.I), sign)
    for sign, pattern in (
        ("<=", r"(?:up to|at most)\s+(.+)|(.+?)\s+(?:or|and) (?:less|fewer|under|below)"),
        (">=", r"(?:from|at least)\s+(.+)|(.+?)(?:\s*\+|\s+(?:or|and) (?:more|over|above|up))"),
        ("<", r"(?:under|below|less than|before)\s+(.+)"),
        (">", r"(?:over|above|more than|after)\s+(.+)"),
    )
]


def is_quantity(text: str) -> bool:
    """Whether the text is a number, with or without a unit, or a date or a time."""
    return is_number(text) or is_date(text) or is_time(text) or bool(shared_measure([text, text]))


def one_value(text: str) -> Entry:
    return ANYTHING if text.lower() in _ANY_WORDS else Entry("value", "{}", (text,))


def read_entry(text: str, known: Container[str] = ()) -> Entry:
    """Reads a trimmed cell under an input. A `known` value is one value, whatever it looks like."""
    if text in known:
        return Entry("value", "{}", (text,))
    if is_time(text):  # The end of `9:00-17:00` is not meant as a time zone.
        return _range(text) or one_value(text)
    if text.isalnum() or text.lower() in _ANY_WORDS or is_quantity(text):
        return one_value(text)
    if is_quoted(text):
        return Entry("value", "{}", (unquoted(text),))
    if found := _BETWEEN.fullmatch(text):
        return Entry("range", BETWEEN, tuple(map(unquoted, found.groups())))
    if found := _TEXT_TEST.fullmatch(text):
        return Entry("test", f"{found[1].lower()} {{}}", (unquoted(found[2]),))
    if found := _BRACKETED_LIST.fullmatch(text):
        return _listed(found[2], "not in ({})" if found[1] else "in ({})")
    if text[:4].lower() == "not " and (is_quantity(text[4:]) or text[4:] in known):
        return Entry("test", "!= {}", (text[4:],))
    return _signed(text) or _worded_limit(text) or _range(text) or _listed(text, "{}")


def _signed(text: str) -> Entry | None:
    """Tests such as `<= 2` and `is missing`, joined by `and` or `or`."""
    pieces, values, is_limit = _JOINT.split(text), [], False
    for place in range(0, len(pieces), 2):
        if found := _SIGNED.fullmatch(pieces[place]):
            sign = _SIGNS.get(found[1], found[1])
            pieces[place], is_limit = f"{sign} {{}}", is_limit or sign[0] in "<>"
            values.append(unquoted(found[2]))
        elif not _BLANK_TEST.fullmatch(pieces[place]):
            return None
    return Entry("limit" if is_limit else "test", " ".join(pieces).lower(), tuple(values))


def _worded_limit(text: str) -> Entry | None:
    for pattern, sign in _LIMITS:
        if (found := pattern.fullmatch(text)) and is_quantity(value := found[found.lastindex or 1]):
            return Entry("limit", f"{sign} {{}}", (value,))
    return None


def _range(text: str) -> Entry | None:
    for joint in _RANGE_JOINT.finditer(text):
        low, high = text[: joint.start()].strip(), text[joint.end() :].strip()
        is_one_code = low.isdecimal() and high.isdecimal() and len(low) > len(high)  # As in 02134-1234.
        if is_quantity(low) and is_quantity(high) and not is_one_code:
            return Entry("range", BETWEEN, (low, high))
    return None


def _listed(text: str, form: str) -> Entry:
    items = _COMMA.split(text)
    if len(items) > 1 and all(map(is_number, spaced := re.split(r",\s+", text))):
        items = spaced  # As in `1,000, 2,000`.
    if not all(items):
        return Entry("value", "{}", (text,))
    shape: Shape = "test" if form != "{}" else "list" if len(items) > 1 else "value"
    return Entry(shape, form.format(", ".join(["{}"] * len(items))), tuple(map(unquoted, items)))
