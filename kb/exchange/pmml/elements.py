"""PMML's expressions as XML elements, and the derived fields that give them names."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring
from xml.sax.saxutils import unescape

from kb.exchange.errors import NOT_IN_XML, NotExportable
from kb.wording import shown

Constant = float | str
Expression = Element | Constant
PREFIX = "kb."
"""It starts the name of each function that the document defines, and of each parameter."""
_MAY_BE_UNDEFINED = frozenset({"+", "-", "*", "/", "pow"})
_SPLIT_CONSTANT = re.compile('(<Constant dataType="string">)([^<]*[]&\n\U00010000-\U0010ffff][^<]*)')


def element(tag: str, *children: Element, **attributes: str) -> Element:
    made = Element(tag, {key: _checked(text) for key, text in attributes.items()})
    made.extend(children)
    return made


def apply(function: str, *operands: Expression) -> Element:
    """Arithmetic passes on a missing operand, and `min`, `max` and `sum` skip it. Most others raise."""
    undefined = {"invalidValueTreatment": "asMissing"} if function in _MAY_BE_UNDEFINED else {}
    return element("Apply", *map(expression, operands), function=function, **undefined)


def call(name: str, *operands: Expression) -> Element:
    return apply(PREFIX + name, *operands)


def choose(where: Expression, chosen: Expression, other: Expression = math.nan) -> Element:
    return apply("if", where, chosen, *([other] if other == other else []))


def where_known(source: Expression, value: Expression, other: Expression = math.nan) -> Element:
    """The value, which is worked out only where the source is not missing."""
    return choose(apply("isNotMissing", source), value, other)


def field(name: str) -> Element:
    return element("FieldRef", field=name)


def expression(value: Expression) -> Element:
    if isinstance(value, Element):
        return value
    if value != value:
        return element("Constant", dataType="double", missing="true")
    if isinstance(value, str) and "]]>" in value:  # It would end the section that `document_text` makes.
        return apply("concat", *re.split("(?<=]])(?=>)", value))
    kind = "string" if isinstance(value, str) else "boolean" if isinstance(value, bool) else "double"
    constant = element("Constant", dataType=kind)
    constant.text = spelled(value)
    return constant


def spelled(value: Constant) -> str:
    if isinstance(value, str):
        return _checked(value)
    if isinstance(value, int):
        return str(value).lower()
    return repr(float(value) + 0.0).removesuffix(".0").replace("inf", "1e999")


def mapped(source: Element, table: Mapping[Any, Constant], kind: str) -> Element:
    """The table's value for a field's, which is missing where the table has none."""
    rows = element("InlineTable")
    for key, value in table.items():
        row = SubElement(rows, "row")
        SubElement(row, "data:input").text, SubElement(row, "data:output").text = spelled(key), spelled(value)
    pair = element("FieldColumnPair", field=source.attrib["field"], column="data:input")
    return element("MapValues", pair, rows, outputColumn="data:output", dataType=kind)


def typed(kind: str) -> dict[str, str]:
    """The attributes that give a field this type."""
    return {"optype": "continuous" if kind == "double" else "categorical", "dataType": kind}


def document_text(document: Element) -> str:
    """PMML4S keeps only the last piece of a constant that XML's parser splits, and CDATA is never split."""
    indent(document, " ")
    body = _SPLIT_CONSTANT.sub(
        lambda found: f"{found[1]}<![CDATA[{unescape(found[2])}]]>", tostring(document, "unicode")
    )
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


class Fields:
    """The derived fields so far. All the fields of a document share one set of names."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.derived: list[Element] = []
        self._taken = set(taken)
        self._repeats: Counter[str] = Counter()

    def claim(self, hint: str) -> str:
        """The hint, with a number after it if another field has that name."""
        name = hint
        while name in self._taken or not name:
            self._repeats[hint] += 1
            name = f"{hint} ({self._repeats[hint] + 1})"
        self._taken.add(name)
        return name

    def define(self, hint: str, value: Expression, kind: str = "double", about: str = "") -> Element:
        """A reference to a new field with this value."""
        name, display = self.claim(hint), {"displayName": about} if about else {}
        self.derived.append(element("DerivedField", expression(value), name=name, **display, **typed(kind)))
        return field(name)


def _checked(text: str) -> str:
    if NOT_IN_XML.search(text):
        raise NotExportable("PMML", f"{shown(text)} has a control character, which XML cannot hold")
    return text
