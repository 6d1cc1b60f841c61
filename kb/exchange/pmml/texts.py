"""Respells text in PMML as kb does before it compares, and fails the row where that is in doubt."""

import re
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

from kb.exchange.letters import SPACES, Respelling, Spell, classes_of, escaped, for_parts
from kb.exchange.pmml.elements import Expression, Fields, apply, choose, mapped, where_known
from kb.exchange.pmml.functions import call
from kb.grammar.model import Attribute


def spelled(
    column: Element, attribute: Attribute, spell: Spell, parts: Sequence[str], fields: Fields
) -> Element:
    """The category as kb spells it to look for these parts or, without any, to compare it with another."""
    respelling = for_parts(spell, parts, narrows=False)
    text = column if parts else removed(column, f"[{SPACES}]")
    if spell("A") != "A":
        text = lowered(text, respelling)
    is_unsure = is_doubtful(column, respelling)
    rare = set("".join(pattern[-1] for pattern in respelling.doubts))
    if known := {each: spell(each) for each in attribute.categories or attribute.tested if rare & set(each)}:
        is_unsure = apply("and", is_unsure, apply("isNotIn", column, *known))
        text = choose(apply("isIn", column, *known), mapped(column, known, "string"), text)
    return fields.define(f"{attribute.name} spelled", unless(is_unsure, column, text), "string")


def unless(is_unsure: Element, cell: Element, value: Expression) -> Element:
    """The value, or a missing one if the cell is missing. It fails the row where it is unsure."""
    return where_known(call("checked", cell, where_known(cell, is_unsure, False)), value)


def is_doubtful(text: Element, respelling: Respelling) -> Element:
    return apply("matches", text, escaped("|".join(map(classes_of, respelling.doubts))))


def lowered(text: Element, respelling: Respelling) -> Element:
    """The case of I depends on the engine's locale, and a few letters fold to more than their lower case."""
    irregular = {old.lower(): new for old, new in respelling.replacements.items() if old.lower() != new}
    dotted = {old: new for old, new in respelling.replacements.items() if old == "İ"}
    return replaced(apply("lowercase", replaced(text, {"I": "i", **dotted})), irregular)


def replaced(text: Element, letters: Mapping[str, str]) -> Element:
    for old, new in letters.items():
        text = apply("replace", text, old, new)
    return text


def removed(text: Element, pattern: str) -> Element:
    """PMML4S takes an empty constant for a missing one, so an empty group stands in."""
    return apply("replace", text, f"(){escaped(pattern)}", "$1")


def literal(text: str) -> str:
    """The regular expression that matches just this text."""
    return re.sub(r"[^A-Za-z0-9]", lambda found: rf"\x{{{ord(found[0]):x}}}", text) or "()"
