"""Reads one case, as a table's row would be read."""

from collections.abc import Mapping, Sequence
from typing import Any

from kb.grammar.messages import KbError, phrase
from kb.grammar.model import Attribute
from kb.tables.cells import dates, numbers
from kb.tables.cells.spelling import BOOLEANS, Categories, Names, cell_text, missing_numbers, trim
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
            if type(value) is not str or value not in (attribute.categories or attribute.tested):
                value = Categories.of(attribute, options).read(cell_text(value))
        elif type(value) in (float, int) and attribute.kind == "number" and not options.missing:
            value = float(value) if value == value else None
        else:
            value = _read_number_or_date(attribute, value, options)
        values.append(value)
    return values


def _by_attribute(case: Mapping[Any, Any], attributes: Sequence[Attribute]) -> dict[str, Any]:
    cells: dict[str | None, Any] = {str(key): value for key, value in case.items()}
    names = [attribute.name for attribute in attributes]
    return dict(zip(names, map(cells.get, Names(map(str, cells)).find_each(names)), strict=True))


def _read_number_or_date(attribute: Attribute, value: object, options: ReadOptions) -> float | None:
    text = trim(cell_text(value))
    if text in missing_numbers(options):
        return None
    try:
        if attribute.kind == "date":
            return dates.read_date(text, options.day_first)
        if text.lower() in BOOLEANS:
            return float(BOOLEANS[text.lower()])
        marks = numbers.BY_DECIMAL.get(options.decimal, numbers.UNSURE_OF_COMMA)
        number = numbers.read_number(text, marks if isinstance(value, str) else numbers.POINT)
        return None if number in numbers.numbers_among(options.missing or ()) else number
    except numbers.Unreadable as fault:
        raise KbError(
            fault.code, f"{shown(attribute.name)} in the case: {shown(text)} " + phrase(fault)
        ) from None
