"""Numbers as people write them, such as `1.200,5`, `45%` or `($30)`, and formulas that start like one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from kb.grammar.graph.declared import AMBIGUOUS_PERCENT
from kb.grammar.messages import KbError, option
from kb.grammar.model import Attribute
from kb.grammar.words import narrow
from kb.tables.cells.units import (
    CURRENCY,
    LEADING_CURRENCY,
    PERCENT,
    PLAIN,
    currency_in,
    is_unit,
    measure_in,
    without_unit,
)

MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
"""A number such as `1.234`, whose point may be a decimal mark or a thousands mark."""
_NUMBER = re.compile(
    rf"(?P<sign>[-+−–]?)\s?(?:{LEADING_CURRENCY}\s*(?P<late_sign>[-−]?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?\.?)"
    r"(?:(?P<exponent>[eE][-+]?\d+)|\s?(?P<scale>[kKmMbBT]|[mMbB]n|MM)(?!\s*%))?"
    rf"\s*(?:%|{CURRENCY})?"
)
_POWERS = {"k": "e3", "m": "e6", "b": "e9", "t": "e12"}
_SCALES_WITHOUT_CURRENCY = ("k", "K", "M", "bn")
"""Without a currency, `12m` may be metres or months, and `12B` a seat."""
_WITH_POINT = re.compile(
    r"(?:\d*|(?!0)\d{1,3}([,'’\s])\d{3}(?:\1\d{3})*|(?!0)\d{1,2}(?:,\d\d)+,\d{3})(?:\.\d*)?"
)
_WITH_COMMA = re.compile(r"(?:\d*|(?!0)\d{1,3}([.'’\s])\d{3}(?:\1\d{3})*)(?:,\d+)?")
_DEBIT = re.compile(r"\((.+)\)|(.+\d)-")
_BARE = re.compile(r"[-+]?(?:inf(?:inity)?|\d+(?:\.\d*)?)", re.IGNORECASE | re.ASCII)
_LONGEST_NUMBER = 400
"""Longer cells are numbers only if they are bare digits. Any double written out in full is shorter."""

FORMULA_START = r"^\s*[-=+@]"


class Unreadable(KbError):
    """A cell that cannot be read. The message is a predicate for the cell, such as "is not a number"."""


@dataclass(frozen=True)
class Marks:
    """How to read `1.234` and `1,234`: whether each mark is a decimal mark, or None if that is unknown."""

    point: bool | None
    comma: bool | None


POINT = Marks(point=True, comma=False)

COMMA = Marks(point=False, comma=True)

UNSURE = Marks(point=None, comma=None)

UNSURE_OF_COMMA = Marks(point=True, comma=None)

BY_DECIMAL: dict[str | None, Marks] = {".": POINT, ",": COMMA}


def readings(text: str) -> tuple[float | None, float | None]:
    """A trimmed cell's value if the decimal mark is a point, and if it is a comma."""
    text = narrow(text)
    debit = _DEBIT.fullmatch(text)
    parts = (
        _NUMBER.fullmatch(debit[1] or debit[2] if debit else text) if len(text) < _LONGEST_NUMBER else None
    )
    if parts is None:
        return (float(text),) * 2 if _BARE.fullmatch(text) else (None, None)
    sign = "-" if debit or parts["late_sign"] or parts["sign"] not in "+" else ""
    digits, exponent = parts["digits"], parts["exponent"] or ""
    if scale := parts["scale"]:
        if not (scale in _SCALES_WITHOUT_CURRENCY or currency_in(text) or (scale == "B" and "." in digits)):
            return None, None
        exponent = _POWERS[scale[0].lower()]
    by_point = by_comma = None
    if _WITH_POINT.fullmatch(digits):
        by_point = float(sign + re.sub(r"[^\d.]", "", digits) + exponent)
    if _WITH_COMMA.fullmatch(digits):
        by_comma = float(sign + re.sub(r"[^\d,]", "", digits).replace(",", ".") + exponent)
    if by_point is not None and "," in digits and text.lstrip("-(").startswith(("$", "£")):
        return by_point, None
    return by_point, by_comma


def is_number(text: str) -> bool:
    return readings(text) != (None, None)


def read_number(text: str, marks: Marks) -> float:
    """The value of a trimmed cell. `marks` decides only if the cell can be read in two ways."""
    by_point, by_comma = readings(text)
    if by_point is None or by_comma is None or by_point == by_comma:
        value = by_comma if by_point is None else by_point
        if value is None:
            raise Unreadable("bad-cell", "is not a number")
        return value
    has_comma = "," in narrow(text)
    is_decimal = marks.comma if has_comma else marks.point
    if is_decimal is None:
        choices = option("decimal", ".") + " or " + option("decimal", ",")
        raise Unreadable("ambiguous-cell", f"may be {by_point:g} or {by_comma:g}; say which with " + choices)
    return by_comma if is_decimal == has_comma else by_point


def read_measure(text: str, marks: Marks, unit: str | None) -> float:
    """As `read_number`, for a cell that may carry this unit."""
    number = without_unit(text, unit)
    # Among temperatures, `300 K` is no 300,000.
    if unit and (other := measure_in(number)) and ("°" in unit or not is_number(number)):
        raise _other_unit(other, unit)
    return read_number(number, marks)


def _other_unit(written: str, declared: str) -> Unreadable:
    return Unreadable("mixed-units", f"is in {written}, but the rules take it in {declared}; convert it")


def in_declared_unit(value: float, text: str, attribute: Attribute) -> float:
    """The value of a cell that is written as `text`, as the attribute's rules may take it."""
    unit = currency_in(without_unit(text, attribute.unit))
    if attribute.unit and unit and value and not (attribute.percent or is_unit(unit, attribute.unit)):
        raise _other_unit(unit, attribute.unit)
    if attribute.percent and unit == PLAIN:
        return AMBIGUOUS_PERCENT if 0 < value <= 1 else value
    if attribute.percent and unit != PERCENT:
        raise Unreadable("mixed-units", f"is in {unit}, but the rules declare it `in %`")
    if unit == PERCENT and value and not attribute.percent and _wants_fraction(attribute, value):
        why = f"is a percentage, but the rules expect a fraction; write it as {value / 100:g}"
        raise Unreadable("mixed-units", why)
    return value


def _wants_fraction(attribute: Attribute, percentage: float) -> bool:
    """Whether the attribute holds fractions, and a hundredth of the percentage is the more typical value."""
    if attribute.highest == 1:
        return True
    usual = sorted(
        abs(each.value) for each in attribute.usually if each.value and isinstance(each.value, float)
    )
    return bool(usual) and usual[-1] < 2 and abs(percentage) > 10 * usual[len(usual) // 2]


def marks_shown(texts: Iterable[str]) -> Marks | None:
    """The convention followed by most of the cells that can be read in only one."""
    lead = 0
    for text in texts:
        if "." in text or "," in text:
            by_point, by_comma = readings(text)
            lead += (by_comma is None) - (by_point is None)
    return POINT if lead > 0 else COMMA if lead < 0 else None


def marks_of_whole_numbers(texts: Iterable[str]) -> Marks | None:
    """Takes a lone mark for a thousands mark if there are plain hundreds too: `850`, `975`, `1,200`."""
    hundreds, marks = 0, set()
    for text in texts:
        hundreds += len(text) == 3 and text.isdigit()
        marks.update(re.findall("[.,]", text))
    return None if hundreds < 2 or len(marks) != 1 else POINT if "," in marks else COMMA


def is_formula(text: str) -> bool:
    """Whether a cell starts with `=`, `+`, `-` or `@`, and is neither a number nor a lone sign."""
    return bool(re.match(FORMULA_START, text)) and len(text.strip()) > 1 and not is_number(text.strip())


def guard_formula(text: str) -> str:
    return "'" + text if is_formula(text) else text
