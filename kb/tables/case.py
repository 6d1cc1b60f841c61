"""Reads one case, as a table's row would be read."""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from kb.grammar.messages import KbError, phrase
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.times import Zoned
from kb.grammar.words import fold, trim
from kb.tables.cells import dates, numbers
from kb.tables.cells.spelling import BOOLEANS, Categories, MissingCodes, Names, category_text
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import shown


class CaseReader:
    """Reads cases for some attributes, in a time that does not grow with their categories."""

    def __init__(self, attributes: Sequence[Attribute], options: ReadOptions = DEFAULTS) -> None:
        self._attributes, self._options = attributes, options
        self._columns = [
            (each, Categories.of(each, options) if each.kind == "category" else None) for each in attributes
        ]
        self._members: dict[str, list[str]] = {}
        for name in (each.name for each in attributes):
            for dot in re.finditer(r"\.", name):
                self._members.setdefault(fold(name[: dot.start()]), []).append(name)

    def flat(self, case: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """The case with `loan.rate` in place of `{"loan": {"rate": …}}`, where the rules have such names."""
        if not self._members:
            return case
        flat: dict[Any, Any] = {}
        blanks: list[str] = []
        waiting = list(case.items())
        for key, value in waiting:
            members = self._members.get(fold(str(key)))
            if members and isinstance(value, Mapping):
                waiting += ((f"{key}.{name}", inner) for name, inner in value.items())
            elif members and value is None:
                blanks += (key, *members)
            elif key in flat:
                raise KbError("bad-case", f"the case gives {shown(str(key))} twice")
            else:
                flat[key] = value
        names = {each.name for each in self._attributes}
        given = Names(map(str, flat))
        return flat | {name: None for name in blanks if name in names and not given.find(name)}

    def read(self, case: Mapping[Any, Any]) -> list[float | str | None]:
        """A flat case's value for each attribute, in order. It is None if missing or not named."""
        values: list[float | str | None] = []
        respelled, options = None, self._options
        for attribute, categories in self._columns:
            if attribute.name in case:
                value = case[attribute.name]
            else:
                respelled = respelled or _by_attribute(case, self._attributes)
                value = respelled[attribute.name]
            if categories:
                if type(value) is not str or value not in categories.known:
                    value = _read_category(attribute, categories, value)
            elif _is_plain_number(value, attribute) and not options.missing:
                value = float(value) if value == value and value not in attribute.missing else None
            else:
                value = _read_quantity(attribute, value, options)
                if attribute.kind == "time" and isinstance(value, Zoned):
                    _require_one_zone([*values, value], self._attributes)
            values.append(value)
        return values


def reader_of(rules: RuleSet, options: ReadOptions = DEFAULTS) -> CaseReader:
    """The reader of the attributes that these rules use."""
    if options is not DEFAULTS:
        return CaseReader(rules.used_attributes, options)
    if CaseReader not in rules.memo:
        rules.memo[CaseReader] = CaseReader(rules.used_attributes)
    reader: CaseReader = rules.memo[CaseReader]
    return reader


def read_case(
    case: Mapping[Any, Any], attributes: Sequence[Attribute], options: ReadOptions = DEFAULTS
) -> list[float | str | None]:
    reader = CaseReader(attributes, options)
    return reader.read(reader.flat(case))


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
            "an attribute takes one value, and a `dict` fills only dotted names, such as `loan.rate`",
        )


def _text(attribute: Attribute, value: object) -> str:
    _refuse_nested(attribute.name, value)
    return category_text(
        float(value / np.timedelta64(1, "s")) if isinstance(value, np.timedelta64) else value
    )


def _read_category(attribute: Attribute, categories: Categories, value: object) -> str | None:
    text = _text(attribute, value)
    try:
        category = categories.read(text)
    except numbers.Unreadable as fault:
        raise _bad_value(attribute, text, fault) from None
    return None if attribute.unlisted == "missing" and category not in categories.known else category


def _bad_value(attribute: Attribute, text: str, fault: KbError) -> KbError:
    return KbError(fault.code, f"{shown(attribute.name)} in the case: {shown(text)} " + phrase(fault))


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
            marks = marks if isinstance(value, str) else numbers.POINT
            quantity = numbers.read_measure(text, marks, attribute.unit)
        if quantity in missing.values:
            return None
        return numbers.in_declared_unit(quantity, text, attribute) if attribute.kind == "number" else quantity
    except numbers.Unreadable as fault:
        raise _bad_value(attribute, text, fault) from None
