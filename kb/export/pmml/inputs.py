"""Reads the input fields in PMML as kb would. kb's own reader says what each listed spelling means."""

import math
import re
import unicodedata
from decimal import Decimal
from xml.etree.ElementTree import Element

from kb.export.pmml.elements import (
    Fields,
    apply,
    choose,
    element,
    field,
    mapped,
    typed,
    where_known,
)
from kb.export.pmml.functions import call
from kb.grammar.graph.refusals import AMBIGUOUS_PERCENT
from kb.grammar.model import Attribute
from kb.grammar.times import DAY
from kb.grammar.words import fold, squeeze
from kb.tables.case import read_case
from kb.tables.cells.codes import MissingCodes
from kb.tables.cells.spelling import MISSING_WORDS, TRUTHS, Categories, group_by, is_short_code
from kb.tables.options import DEFAULTS

_SPACE = r"[\s\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]"
_MARGIN = _SPACE[:-1] + r"\x{200b}\x{feff}]+"
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_WHOLE = (r"^\+?(-?\d+)([.,]00?|\.0+)?$", "$1")
_FRACTION = (r"^\+?(-?\d+)(?:\.|,(?!\d{3}$))(\d*[1-9])0*$", "$1.$2")
"""Replacements that give a number's shortest spelling. Beside words, `1.10` is more likely a version."""
_TO_ISO = {
    "date": [(r"^(.{10})$", "$1T00:00"), (r"^(.{10}) ", "$1T"), (r"^(.{16})$", "$1:00"), (r"\.\d+$", "")],
    "time": [(r"^(\d:)", "0$1"), (r"^(.{5})$", "$1:00"), (r"\.\d+$", "")],
}
"""Replacements that give the one form that PMML takes."""
_RARE = r"[\x{300}-\x{36f}\x{1160}-\x{11ff}\x{3099}\x{309a}\x{ff01}-\x{ff5e}]"
"""Accents that stand apart and full-width characters, behind which a listed category may hide."""
_WIDE_SHIFT = 0xFEE0


def data_field(attribute: Attribute) -> Element:
    """A plain number is a double. Any other value comes as text, since it has several spellings."""
    is_number = attribute.kind == "number" and not attribute.percent
    words = [] if attribute.kind == "category" else sorted({" ", *MissingCodes.of(attribute, DEFAULTS).words})
    values = (element("Value", value=word, property="missing") for word in words)
    return element("DataField", *values, name=attribute.name, **typed("double" if is_number else "string"))


def read_input(attribute: Attribute, fields: Fields) -> Element:
    """A reference to the field that has the attribute's value as the rules take it."""
    if attribute.kind == "category":
        return _category(attribute, fields)
    name, value = attribute.name, field(attribute.name)
    if attribute.percent:
        value = fields.define(f"{name} as a number", _replaced(value, [(r"^\s+|\s*%?\s*$", "")]))
    elif attribute.kind != "number":
        text = _replaced(value, _TO_ISO[attribute.kind], "trimBlanks")
        moment = fields.define(
            f"{name} in ISO form", text, "dateTime" if attribute.kind == "date" else "time"
        )
        seconds = apply("dateSecondsSinceMidnight", moment)
        if attribute.kind == "date":
            year = element("Constant", dataType="integer")
            year.text = "1970"
            seconds = apply("+", apply("*", apply("dateDaysSinceYear", moment, year), float(DAY)), seconds)
        value = fields.define(f"{name} in days", where_known(moment, apply("/", seconds, float(DAY))))
    if codes := MissingCodes.of(attribute, DEFAULTS).values:
        value = fields.define(
            f"{name} unless missing", where_known(value, choose(apply("isNotIn", value, *codes), value))
        )
    if attribute.percent:
        is_bare = where_known(field(name), apply("not", apply("matches", field(name), "%")), False)
        is_ambiguous = apply("and", is_bare, call("greaterThan", value, 0.0), call("lessOrEqual", value, 1.0))
        value = fields.define(f"{name} in %", choose(is_ambiguous, AMBIGUOUS_PERCENT, value))
    return value


def _category(attribute: Attribute, fields: Fields) -> Element:
    """Looks the cell up as it is, then trimmed, then without spaces, and then in lower case too."""
    name, known = attribute.name, list(Categories.of(attribute, DEFAULTS).known)
    named = [*known, *map(str, attribute.missing)]
    cell = field(name)
    trimmed = fields.define(f"{name} trimmed", _replaced(cell, [(f"^{_MARGIN}|{_MARGIN}$", "")]), "string")
    squeezed = fields.define(f"{name} squeezed", _replaced(trimmed, [(_SPACE, "")]), "string")
    numbers = [each for each in named if _NUMBER.fullmatch(each)]
    shortening = [_WHOLE, _FRACTION] if set(known) <= set(numbers) else [_WHOLE]
    lowered = fields.define(f"{name} in lower case", _replaced(squeezed, shortening, "lowercase"), "string")
    long = [each for each in named if not is_short_code(each) or (attribute.categories and each in known)]
    alone = [group[0] for group in group_by(long, fold).values() if len(group) == 1]
    plain = [*TRUTHS, *(f"{Decimal(each).normalize():f}" for each in numbers)]
    searches = [
        (cell, {each: each for each in known}),
        (trimmed, {each: each for each in (*named, *sorted(MISSING_WORDS))}),
        (squeezed, {squeeze(each): squeeze(each) for each in long if each not in alone}),
        (
            lowered,
            {each: each.upper() for each in plain} | {form: each for each in alone for form in _forms(each)},
        ),
    ]
    places = {category: float(place) for place, category in enumerate(known)}
    found: Element | float = math.nan
    for source, spellings in reversed(searches):
        meanings = {key: read_case({name: each}, [attribute])[0] for key, each in spellings.items()}
        table = {
            key: places.get(str(meaning), -1.0) if meaning is not None else -1.0
            for key, meaning in meanings.items()
            if meaning is None or meaning in places
        }
        if table:
            found = choose(apply("isIn", source, *table), mapped(source, table, "double"), found)
    place = fields.define(f"{name} listed", where_known(cell, found))
    # No engine can take the cell for a number, so the row fails and is not decided wrongly.
    failure = fields.define(f"{name} has a rare character", apply("concat", "unreadable: ", cell))
    other = math.nan if attribute.unlisted == "missing" else trimmed
    unlisted = choose(apply("matches", cell, _RARE), apply("concat", failure, failure), other)
    listed = (
        mapped(place, {own: category for category, own in places.items()}, "string") if known else math.nan
    )
    return fields.define(
        f"{name} as read", choose(apply("isMissing", place), where_known(cell, unlisted), listed), "string"
    )


def _forms(category: str) -> set[str]:
    """The category without spaces and in lower case, in each way that it is commonly encoded."""
    keys = {fold(category), squeeze(category).lower(), "".join(category.split()).lower()}
    wide = {"".join(chr(ord(each) + _WIDE_SHIFT * ("!" <= each <= "~")) for each in key) for key in keys}
    return {*keys, *wide, *(unicodedata.normalize("NFD", key) for key in keys)}


def _replaced(source: Element, replacements: list[tuple[str, str]], first: str = "") -> Element:
    """A field's text after the function `first`, if one is named, and then each replacement."""
    text = apply(first, source) if first else source
    for pattern, replacement in replacements:
        text = apply("replace", text, pattern, replacement)
    return where_known(source, text)
