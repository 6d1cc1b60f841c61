"""Reads the input fields in PMML as kb would, and respells text as kb does before it compares.

Every input comes as text, and is checked here. An engine's own parser would take `5f` for a number, or
`1,200` for a missing one.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from xml.etree.ElementTree import Element

from kb.exchange.pmml.elements import (
    PREFIX,
    Expression,
    Fields,
    apply,
    call,
    choose,
    element,
    field,
    mapped,
    typed,
    where_known,
)
from kb.exchange.spellings import (
    CLOCK,
    DECIMAL,
    SPACES,
    Meanings,
    Respelling,
    Spell,
    Spellings,
    classes_of,
    escaped,
    for_parts,
)
from kb.grammar.graph.declared import AMBIGUOUS_PERCENT
from kb.grammar.model import Attribute
from kb.grammar.times import DAY, HOUR, MINUTE
from kb.tables.cells.spelling import MISSING_NUMBERS, MissingCodes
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
        text = where_known(text, _removed(text, rf"^\s*(?:{words})\s*$"))
    if attribute.percent:
        text = where_known(text, _removed(text, r"(?<=[\d.]) *%\s*$"))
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

    trimmed = form("trimmed", _removed(cell, f"(?:^{_MARGIN}|{_MARGIN}\\z)"))
    squeezed = form("squeezed", _replaced(_removed(trimmed, _SPACE), spellings.composing))
    searches: list[tuple[Element, Meanings]] = [
        (cell, {each: each for each in spellings.known if each != each.strip()}),
        (trimmed, spellings.exact),
        (squeezed, spellings.squeezed),
    ]
    unsure = [_has_rare_character(squeezed, spellings.respelling)]
    if spellings.folded:
        searches.append((form("folded", _lowered(squeezed, spellings.respelling)), spellings.folded))
    if spellings.values:
        value = form("as a value", apply("replace", apply("lowercase", trimmed), _DECIMAL, r"$1.$2\0"))
        searches.append((value, spellings.values))
        unsure.append(apply("matches", trimmed, _UNLISTED_NUMBER))
    # An engine writes a double as text, and then it cannot be told from a text that means something else.
    if doubles := [each.removesuffix("0") if each[-2] != "." else each for each in spellings.typed]:
        unsure.append(apply("isIn", trimmed, *doubles))
    if spellings.shapes:
        unsure.append(apply("matches", trimmed, _padded_numbers(spellings.shapes)))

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
    is_unsure = apply("and", apply("isMissing", place), apply("or", *unsure) if unsure[1:] else unsure[0])
    value = _unless(is_unsure, cell, where_known(place, listed, unlisted))
    return fields.define(f"{name} as read", value, "string")


def _padded_numbers(shapes: Collection[tuple[int, int]]) -> str:
    """The pattern of the texts that kb would spell in another way, had they come as numbers."""
    width, decimals = map(max, zip(*shapes, strict=True))
    forms = [r"\d+\.0", r"\d\.\d+E-?\d+"]
    if width > 1:
        forms.append(rf"\d{{1,{width - 1}}}(\.\d+)?")
    if decimals:
        forms.append(rf"\d+(\.\d{{0,{decimals - 1}}})?")
    return rf"^(?!0\d)({'|'.join(forms)})$"


def spelled(
    column: Element, attribute: Attribute, spell: Spell, parts: Sequence[str], fields: Fields
) -> Element:
    """The category as kb spells it to look for these parts or, without any, to compare it with another."""
    respelling = for_parts(spell, parts, narrows=False)
    text = column if parts else _removed(column, f"[{SPACES}]")
    if spell("A") != "A":
        text = _lowered(text, respelling)
    is_unsure = _has_rare_character(column, respelling)
    if known := respelling.exceptions(attribute, spell):
        is_unsure = apply("and", is_unsure, apply("isNotIn", column, *known))
        text = choose(apply("isIn", column, *known), mapped(column, known, "string"), text)
    return fields.define(f"{attribute.name} spelled", _unless(is_unsure, column, text), "string")


def _unless(is_unsure: Element, cell: Element, value: Expression) -> Element:
    """The value, or a missing one if the cell is missing. It fails the row where it is unsure."""
    return where_known(call("checked", cell, where_known(cell, is_unsure, False)), value)


def _has_rare_character(text: Element, respelling: Respelling) -> Element:
    return apply("matches", text, escaped("|".join(map(classes_of, respelling.rare))))


def _lowered(text: Element, respelling: Respelling) -> Element:
    """The case of I depends on the engine's locale, and a few letters fold to more than their lower case."""
    irregular = {old.lower(): new for old, new in respelling.replacements.items() if old.lower() != new}
    dotted = {old: new for old, new in respelling.replacements.items() if old == "İ"}
    return _replaced(apply("lowercase", _replaced(text, {"I": "i", **dotted})), irregular)


def _replaced(text: Element, letters: Mapping[str, str]) -> Element:
    for old, new in letters.items():
        text = apply("replace", text, old, new)
    return text


def _removed(text: Element, pattern: str) -> Element:
    """PMML4S takes an empty constant for a missing one, so an empty group stands in."""
    return apply("replace", text, f"(){escaped(pattern)}", "$1")


def literal(text: str) -> str:
    """The regular expression that matches just this text."""
    return re.sub(r"[^A-Za-z0-9]", lambda found: rf"\x{{{ord(found[0]):x}}}", text) or "()"


# The functions that read cells

_X, _Y, _Z = (field(PREFIX + name) for name in "xyz")
_TEXT, _UNSURE, _WANTED = (field(PREFIX + name) for name in ("text", "unsure", "wanted"))
_BLANK = rf"\A\s*(?:{'|'.join(map(re.escape, sorted(MISSING_NUMBERS)))})\s*\z"
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_DAY = (
    r"((?!0000)\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    rf"|(\d\d{_FOURTH}|{_FOURTH}00)-02-29)"
)
_PARTS = r"^(?:(\d+)-(\d+)-(\d+).?)?(\d*):?(\d*):?(\d*).*"


def _written(form: str, text: Element = _TEXT) -> Element:
    """The text if it has this form, and missing if it means so. Any other text fails the row."""
    return call("written", text, rf"\A\s*({form})\s*\z")


def _part(group: int) -> Element:
    """A number in an ISO date or time, which is 0 if it is left out."""
    return call("part", _TEXT, f"0${group}")


def _whole(part: Expression, divisor: float) -> Element:
    return apply("floor", apply("/", part, float(divisor)))


# Engines differ in their calendars and time zones, so days are counted here, in years that start in March.
_YEAR = apply("+", _X, _whole(apply("-", _Y, 3.0), 12))
_DAYS = apply(
    "sum",
    *(_whole(apply("*", _YEAR, 1461.0), 4), apply("*", _whole(_YEAR, 100), -1.0), _whole(_YEAR, 400)),
    _whole(apply("+", apply("*", apply("modulo", apply("+", _Y, 9.0), 12.0), 153.0), 2.0), 5),
    *(_Z, -719_469.0),
)
_CLOCK = [apply("*", _part(4), float(HOUR)), apply("*", _part(5), float(MINUTE)), _part(6)]
# PMML has no way to raise an error. JPMML raises one on taking this text for a number, and PMML4S on
# taking it for a regular expression.
_MESSAGE = apply("concat", ") kb cannot read the cell ", _TEXT)
_FAILURE = apply("concat", _MESSAGE, call("abs", _MESSAGE))
_IS_READ = apply("or", apply("matches", _TEXT, _WANTED), apply("matches", _TEXT, _BLANK))
READERS = {
    "checked": choose(apply("matches", _TEXT, choose(_UNSURE, _FAILURE, "^")), _TEXT),
    "written": choose(
        apply("matches", call("checked", _TEXT, apply("not", _IS_READ)), _WANTED), apply("trimBlanks", _TEXT)
    ),
    "part": apply("replace", _TEXT, _PARTS, _WANTED),
    "days": _DAYS,
    "dated": apply(
        "/", apply("sum", apply("*", call("days", *map(_part, (1, 2, 3))), float(DAY)), *_CLOCK), float(DAY)
    ),
    "timed": apply("/", apply("sum", *_CLOCK), float(DAY)),
    "number": _written(f"{DECIMAL}|-?Infinity", apply("replace", _TEXT, r"inf\b", "Infinity")),
    "date": call("dated", _written(f"{_DAY}([ T]{CLOCK})?")),
    "time": call("timed", _written(rf"{CLOCK}|\d(:[0-5]\d){{1,2}}")),
}
"""The body of each function that reads cells. Each comes after those that it calls."""


READER_TYPES = {**dict.fromkeys(("text", "wanted", "checked", "written"), "string"), "unsure": "boolean"}
"""Their parameters and results that are not doubles."""
