"""Reads the input fields in PMML as kb would.

Every input comes as text, and is checked here. An engine's own parser would take `5f` for a number, or
`1,200` for a missing one.
"""

import math
from xml.etree.ElementTree import Element

from kb.exchange.pmml.elements import (
    Expression,
    Fields,
    apply,
    choose,
    element,
    field,
    mapped,
    typed,
    where_known,
)
from kb.exchange.pmml.functions import call
from kb.exchange.pmml.texts import is_doubtful, literal, lowered, removed, replaced, unless
from kb.exchange.spellings import Meanings, Spellings
from kb.grammar.graph.refusals import AMBIGUOUS_PERCENT
from kb.grammar.model import Attribute
from kb.tables.cells.codes import MissingCodes
from kb.tables.cells.spelling import MISSING_NUMBERS
from kb.tables.options import DEFAULTS

_SPACE = r"[\s\x{1c}-\x{1f}\x{85}\p{Z}]"
_MARGIN = rf"{_SPACE}*+[\x{{200b}}\x{{feff}}]*+{_SPACE}*+"
_DECIMAL = r"^([-+]?\d+)(?:\.|,(?!\d{3}$|0000))(?=\d)(\d*?)0*$"
_UNLISTED_NUMBER = r"^[-+]0\d|,0000|^-?\d(\.\d+)?E[-+]?\d+$"
"""The tables have no number such as `-07` or `1,0000`, nor an engine's way to write a large double."""
_IS_MISSING = -1.0


def data_field(attribute: Attribute) -> Element:
    return element("DataField", name=attribute.name, **typed("string"))


def read_input(attribute: Attribute, fields: Fields) -> Element:
    """A reference to the field that has the attribute's value as the rules take it."""
    if attribute.kind == "category":
        return _category(attribute, fields)
    name, text, missing = attribute.name, field(attribute.name), MissingCodes.of(attribute, DEFAULTS)
    if words := "|".join(map(literal, sorted(missing.words - MISSING_NUMBERS))):
        text = where_known(text, removed(text, rf"^\s*(?:{words})\s*$"))
    if attribute.percent:
        text = where_known(text, removed(text, r"(?<=[\d.]) *%\s*$"))
    value = fields.define(f"{name} as a number", call(attribute.kind, text))
    if missing.values:
        is_kept = apply("isNotIn", value, *missing.values)
        value = fields.define(f"{name} unless missing", where_known(value, choose(is_kept, value)))
    if attribute.percent:
        is_bare = where_known(field(name), apply("not", apply("matches", field(name), "%")), False)
        is_ambiguous = apply("and", is_bare, call("greaterThan", value, 0.0), call("lessOrEqual", value, 1.0))
        value = fields.define(f"{name} in %", choose(is_ambiguous, AMBIGUOUS_PERCENT, value))
    return value


def _category(attribute: Attribute, fields: Fields) -> Element:
    name, cell, spellings = attribute.name, field(attribute.name), Spellings(attribute)

    def form(hint: str, text: Element) -> Element:
        return fields.define(f"{name} {hint}", where_known(cell, text), "string")

    trimmed = form("trimmed", removed(cell, f"(?:^{_MARGIN}|{_MARGIN}\\z)"))
    squeezed = form("squeezed", replaced(removed(trimmed, _SPACE), spellings.composing))
    searches: list[tuple[Element, Meanings]] = [
        (cell, {each: each for each in spellings.known if each != each.strip()}),
        (trimmed, spellings.exact),
        (squeezed, spellings.squeezed),
    ]
    doubts = [is_doubtful(squeezed, spellings.respelling)]
    if spellings.folded:
        searches.append((form("folded", lowered(squeezed, spellings.respelling)), spellings.folded))
    if spellings.values:
        value = form("as a value", apply("replace", apply("lowercase", trimmed), _DECIMAL, r"$1.$2\0"))
        searches.append((value, spellings.values))
        doubts.append(apply("matches", trimmed, _UNLISTED_NUMBER))
    # An engine writes a double as text, and then it cannot be told from a text that means something else.
    if doubles := [each.removesuffix("0") if each[-2] != "." else each for each in spellings.typed]:
        doubts.append(apply("isIn", trimmed, *doubles))

    places = {category: float(place) for place, category in enumerate(spellings.known)}
    found = [
        mapped(
            source, {key: _IS_MISSING if own is None else places[own] for key, own in table.items()}, "double"
        )
        for source, table in searches
        if table
    ]
    first: Expression = math.nan
    for each in reversed(found):
        looked_up = fields.define(f"{name} place", each)
        first = where_known(looked_up, looked_up, first)
    place = fields.define(f"{name} listed", first)
    listed = mapped(place, dict(enumerate(spellings.known)), "string") if places else math.nan
    unlisted = math.nan if attribute.unlisted == "missing" else trimmed
    is_unsure = apply("and", apply("isMissing", place), apply("or", *doubts) if doubts[1:] else doubts[0])
    value = unless(is_unsure, cell, where_known(place, listed, unlisted))
    return fields.define(f"{name} as read", value, "string")
