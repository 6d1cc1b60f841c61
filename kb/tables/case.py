"""Reads one case, as a table's row would be read."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from kb.grammar.messages import KbError, phrase
from kb.grammar.model import Attribute
from kb.grammar.times import Zoned
from kb.grammar.words import trim
from kb.tables.cells import dates, numbers
from kb.tables.cells.spelling import BOOLEANS, Categories, MissingCodes, Names, category_text
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import shown


def read_case(
    case: Mapping[Any, Any], attributes: Sequence[Attribute], options: ReadOptions = DEFAULTS
) -> list[float | str | None]:
    """The case's value for each attribute, in order. It is None if missing or not named in the case."""
    values: list[float | str | None] = []
    respelled = None
    for attribute in attributes:
        if attribute.name in case:
            value = case[attribute.name]
        else:
            respelled = respelled or _by_attribute(case, attributes)
            value = respelled[attribute.name]
        if attribute.kind == "category":
            if type(value) is not str or value not in attribute.categories:
                value = _read_category(attribute, value, options)
        elif _is_plain_number(value, attribute) and not options.missing:
            value = float(value) if value == value and value not in attribute.missing else None
        else:
            value = _read_quantity(attribute, value, options)
            if attribute.kind == "time" and isinstance(value, Zoned):
                _require_one_zone([*values, value], attributes)
        values.append(value)
    return values


def _require_one_zone(values: Sequence[float | str | None], attributes: Sequence[Attribute]) -> None:
    pairs = zip(attributes, values, strict=False)
    zones = {
        each.name: value.zone for each, value in pairs if each.kind == "time" and isinstance(value, Zoned)
    }
    if len(set(zones.values())) > 1:
        raise KbError("mixed-zones", f"in the case, {dates.zones_differ(zones)}")


def _is_plain_number(value: Any, attribute: Attribute) -> bool:
    is_double = type(value) in (float, int) and not abs(value) > sys.float_info.max
    return is_double and attribute.kind == "number" and not attribute.percent


def _by_attribute(case: Mapping[Any, Any], attributes: Sequence[Attribute]) -> dict[str, Any]:
    cells: dict[str | None, Any] = {str(key): value for key, value in case.items()}
    names = [attribute.name for attribute in attributes]
    keys = Names(map(str, cells)).find_each(names)
    if None in keys:
        # What the rules lack may be inside a nested value, and would count as missing.
        for key, value in cells.items():
            _refuse_nested(str(key), value)
    return dict(zip(names, map(cells.get, keys), strict=True))


def _refuse_nested(key: str, value: object) -> None:
    if isinstance(value, Collection) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0:
        raise KbError(
            "bad-case",
            f"{shown(key)} in the case holds a `{type(value).__name__}`; "
            "a case is flat, with one value for each attribute",
        )


def _text(attribute: Attribute, value: object) -> str:
    _refuse_nested(attribute.name, value)
    return category_text(
        float(value / np.timedelta64(1, "s")) if isinstance(value, np.timedelta64) else value
    )


def _read_category(attribute: Attribute, value: object, options: ReadOptions) -> str | None:
    if type(value) is str and value in attribute.tested and value not in attribute.missing:
        return value
    category = Categories.of(attribute, options).read(_text(attribute, value))
    return None if attribute.unlisted == "missing" and category not in attribute.categories else category


def _read_quantity(attribute: Attribute, value: object, options: ReadOptions) -> float | None:
    text, missing = trim(_text(attribute, value)), MissingCodes.of(attribute, options)
    if text in missing.words:
        return None
    try:
        if attribute.kind == "date":
            quantity = dates.read_date(text, options.day_first, attribute)
        elif attribute.kind == "time":
            quantity = dates.read_time(text)
        elif text.lower() in BOOLEANS:
            quantity = float(BOOLEANS[text.lower()])
        else:
            marks = numbers.BY_DECIMAL.get(options.decimal, numbers.UNSURE_OF_COMMA)
            quantity = numbers.read_number(text, marks if isinstance(value, str) else numbers.POINT)
        if quantity in missing.values:
            return None
        return numbers.in_declared_unit(quantity, numbers.unit_of(text), attribute)
    except numbers.Unreadable as fault:
        raise KbError(
            fault.code, f"{shown(attribute.name)} in the case: {shown(text)} " + phrase(fault)
        ) from None
