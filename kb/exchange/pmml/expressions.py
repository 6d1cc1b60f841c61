"""Prints a simplified graph as PMML's derived fields, and defines the functions that those call.

PMML's comparisons give a missing value where the graph's give false. Long sums and long searches are flat
lists, since engines work through nested expressions by recursion.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any
from xml.etree.ElementTree import Element

from kb.exchange.errors import NotExportable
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
from kb.exchange.pmml.inputs import READER_TYPES, READERS, literal, read_input, spelled
from kb.exchange.printing import Passage
from kb.exchange.spellings import spell_of
from kb.grammar.graph.composites import COMPOSITES, definition, evaluate
from kb.grammar.graph.nodes import Needs, Node, Operand
from kb.grammar.graph.simplify import SELECTIONS, TEXT_TESTS, TRUTHS
from kb.grammar.model import Attribute

_COMPARISONS = {
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    ">=": "greaterOrEqual",
    "==": "equal",
}
_SKIP_MISSING = {"minimum": "min", "maximum": "max", "at_least": "max"}
_TAKE_MISSING = {**{each: each for each in (*"+-*/", "and", "or", "not")}, "missing": "isMissing"}
_NEED_KNOWN = {**_COMPARISONS, **{each: each for each in ("abs", "rint", "sqrt", "ln", "exp")}}
"""PMML's own functions for the primitives. These last ones raise an error on a missing operand."""
_MISSING_WITH_OPERANDS = {*"+-*/", *_SKIP_MISSING, *_NEED_KNOWN, "choose", "negative", "floor"}
_LISTS = {"and": "and", "or": "or", "+": "sum", "-": "sum", "minimum": "min", "maximum": "max"}
"""The operations that take a list, as long as none of its values can be missing."""
_PATTERNS = {"begins": r"\A{}", "ends": r"{}\z", "contains": "{}"}
_DEEPEST_INLINE = 8

_X, _Y = field(PREFIX + "x"), field(PREFIX + "y")
_WHOLE = apply("rint", _X)
_PRIMITIVES = {
    **{
        name: apply(name, _X, _Y) if sign in _COMPARISONS else apply(name, _X)
        for sign, name in _NEED_KNOWN.items()
    },
    # PMML's own `floor` gives an integer, which may have only 32 bits.
    "floor": choose(apply("greaterThan", _WHOLE, _X), apply("-", _WHOLE, 1.0), _WHOLE),
    "real_power": apply("pow", _X, _Y),
}
"""The bodies of the functions that stand in for PMML's own where an operand may be missing."""
_TYPES = READER_TYPES | dict.fromkeys(_COMPARISONS.values(), "boolean")


class FieldPrinter:
    """A node that is named or read again becomes a field, and any other stands where it is used."""

    def __init__(
        self, needs: Needs, passages: Mapping[Node, Passage], fields: Fields, attributes: Sequence[Attribute]
    ) -> None:
        self._attributes = {each.name: each for each in attributes}
        self._needs, self._passages, self._fields = needs, passages, fields
        self._printed: dict[Node, Element] = {}
        self._depths: dict[Operand, int] = {}
        self._known: set[Node] = set()
        self._offers: dict[Node, list[Node]] = defaultdict(list)
        self._positions: dict[Node, Element] = {}

    def of(self, operand: Operand) -> Expression:
        return self._printed[operand] if isinstance(operand, Node) else operand

    def named(self, operand: Operand, hint: str = "") -> Element:
        """A reference to a field with the operand's value."""
        value = self.of(operand)
        if not isinstance(operand, Node):
            return self._fields.define(hint or "constant", value)
        if self._printed[operand].tag != "FieldRef":
            passage, is_truth = self._passages[operand], operand.operation in TRUTHS
            hint = operand.name or hint or f"{passage.title} {'holds' if is_truth else 'part'}"
            kind, about = "boolean" if is_truth else "double", "".join(passage.lines[-1:])
            self._printed[operand], self._depths[operand] = self._fields.define(hint, value, kind, about), 0
        return self._printed[operand]

    def visit(self, node: Node) -> None:
        if node not in self._needs.uses or node.operation in SELECTIONS:
            return
        if node.operation == "offer":
            self._offers[node.setting].append(node)
            return
        if self._is_never_missing(node):
            self._known.add(node)
        self._printed[node] = self._expression(node)
        extends_list = isinstance(first := next(iter(node.operands), None), Node) and (
            self._printed[first] is self._printed[node]
        )
        depths = (self._depths.get(each, 0) for each in node.operands[extends_list:])
        self._depths[node] = max(depths, default=0) + 1
        if node.name or self._needs.uses[node] > 1 or self._depths[node] > _DEEPEST_INLINE:
            self.named(node)

    def _is_never_missing(self, node: Node) -> bool:
        if node.operation == "result":
            start, place = node.setting
            offered = (offer.operands[1 + place] for offer in self._offers[start])
            return self._are_known(start.operands[place], *offered)
        return _is_never_missing(node.operation, self._are_known(*node.operands))

    def _are_known(self, *operands: Operand) -> bool:
        return all(each in self._known if isinstance(each, Node) else each == each for each in operands)

    def _expression(self, node: Node) -> Element:
        operation, operands = node.operation, list(map(self.of, node.operands))
        if operation in _LISTS and (node in self._known or operation not in ("+", "-")):
            left, right = operands
            right = apply("*", right, -1.0) if operation == "-" else right
            if isinstance(left, Element) and left.get("function") == _LISTS[operation]:
                left.extend(apply(_LISTS[operation], right))
                return left
            return apply(_LISTS[operation], left, right)
        if operation in TEXT_TESTS.values():
            matches = apply("matches", *operands, _pattern(operation, node.setting))
            return where_known(operands[0], matches, False)
        match operation:
            case "column":
                return read_input(self._attributes[node.setting.name], self._fields)
            case "spelled":
                return self._spelled(node)
            case "among":
                return where_known(operands[0], apply("isIn", *operands, *node.setting), False)
            case "same":
                return where_known(
                    operands[0], where_known(operands[1], apply("equal", *operands), False), False
                )
            case "lookup":
                table = {place: value for place, value in enumerate(node.setting) if not math.isnan(value)}
                return self._looked_up(self.named(node.operands[0]), table)
            case "result":
                return self._result(*node.setting)
            case "rank":
                raise NotExportable("PMML", "the rules use `rank(...)`, and PMML cannot count reference rows")
        return _applied(operation, operands, self._are_known(*node.operands))

    def _spelled(self, node: Node) -> Element:
        (column,) = node.operands
        assert isinstance(column, Node)
        tests = (each for each in self._needs.uses if isinstance(each, Node) and each.operation in _PATTERNS)
        parts = [each.setting for each in tests if each.operands[0] is node]
        attribute = self._attributes[column.setting.name]
        return spelled(self.named(column), attribute, spell_of(*node.setting), parts, self._fields)

    def _result(self, start: Node, place: int) -> Element:
        if start not in self._positions:
            self._positions[start] = self._fields.define(f"{start.name} position", self._position(start))
        position, values = self._positions[start], [each.operands[1 + place] for each in self._offers[start]]
        offered = {float(own): value for own, value in enumerate(values) if value == value}
        constants = {own: value for own, value in offered.items() if not isinstance(value, Node)}
        picks = [
            choose(apply("equal", position, own), self.of(value))
            for own, value in offered.items()
            if own not in constants
        ]
        picks += [self._looked_up(position, constants)] if constants else []
        picked = _only_known("max", picks) if picks else math.nan
        return choose(apply("isMissing", position), self.of(start.operands[place]), picked)

    def _looked_up(self, index: Element, table: Mapping[Any, float]) -> Element:
        """JPMML will not compare a table's value until a field makes it a continuous number."""
        return self._fields.define(f"by {index.attrib['field']}", mapped(index, table, "double"))

    def _position(self, start: Node) -> Element:
        """The place of the selected offer, which is missing where none applies."""
        offers = self._offers[start]
        tests = [self._field_or_constant(offer.operands[0]) for offer in offers]
        if start.operation != "first":
            values = (self._field_or_constant(offer.operands[1]) for offer in offers)
            keys = [
                self._fields.define(f"{start.name} key", choose(test, value))
                for test, value in zip(tests, values, strict=True)
            ]
            extreme = _only_known("min" if start.operation == "least" else "max", keys)
            best = self._fields.define(f"{start.name} best", extreme)
            tests = [call("equal", key, best) for key in keys]
        return _only_known("min", [choose(test, float(place)) for place, test in enumerate(tests)])

    def _field_or_constant(self, operand: Operand) -> Expression:
        return self.named(operand) if isinstance(operand, Node) else operand


def _pattern(operation: str, text: str) -> str:
    """The regular expression for a test of text. PMML itself gives texts no order."""
    if operation in _PATTERNS:
        return _PATTERNS[operation].format(literal(text))
    # An earlier text starts as this one does, and then ends or has an earlier character.
    earlier = [
        rf"{literal(text[:place])}(?![{literal(character)}-\x{{10ffff}}])"
        for place, character in enumerate(text)
    ]
    if operation in ("precedes_or_is", "follows"):
        earlier.append(rf"{literal(text)}\z")
    look_ahead = "?=" if operation in ("precedes", "precedes_or_is") else "?!"
    return rf"\A({look_ahead}{'|'.join(earlier) or '(?!)'})"


def _only_known(extreme: str, values: list[Element]) -> Element:
    """The least or the greatest of the values that are not missing."""
    return apply(extreme, *values) if len(values) > 1 else values[0]


def _applied(operation: str, operands: Sequence[Expression], are_known: bool) -> Element:
    """A composite, or a primitive on numbers and truth values. With `are_known`, no operand is missing."""
    if operation in _NEED_KNOWN:
        return (apply if are_known else call)(_NEED_KNOWN[operation], *operands)
    if own := _TAKE_MISSING.get(operation) or _SKIP_MISSING.get(operation):
        return apply(own, *operands)
    if operation == "negative":
        return apply("*", *operands, -1.0)
    return choose(*operands) if operation == "choose" else call(operation, *operands)


def _is_never_missing(operation: str, are_known: bool) -> bool:
    """Whether the operation always has a result, given that its operands have, or that some may not."""
    if operation in COMPOSITES:
        return _composite(operation)[1] if are_known else not math.isnan(_where_missing(operation))
    return (
        operation in TRUTHS or operation == "at_least" or (are_known and operation in _MISSING_WITH_OPERANDS)
    )


@cache
def _composite(name: str) -> tuple[Element, bool]:
    """A definition's expression for operands that are not missing, and whether it always has a result."""
    parameters, graph, *_ = definition(name)
    printed: dict[Operand, Element] = {each: field(PREFIX + each.name) for each in parameters}
    known: set[Operand] = set(parameters)
    for node in graph.nodes:
        are_known = all(each in known if isinstance(each, Node) else each == each for each in node.operands)
        operands = [printed[each] if isinstance(each, Node) else each for each in node.operands]
        printed[node] = _applied(node.operation, operands, are_known)
        if _is_never_missing(node.operation, are_known):
            known.add(node)
    return printed[graph.nodes[-1]], graph.nodes[-1] in known


@cache
def _where_missing(name: str) -> float:
    """What a function gives for a missing operand."""
    if name in COMPOSITES:
        return float(evaluate(name, *(math.nan for _ in definition(name).parameters)))
    return False if name in _COMPARISONS.values() else math.nan


def _all_known(*values: Element) -> Element:
    tests = [apply("isNotMissing", each) for each in values]
    return apply("and", *tests) if len(tests) > 1 else tests[0]


def definitions(fields: list[Element]) -> Iterator[Element]:
    """Each function that these fields need. It first asks whether an operand is missing."""
    bodies = _PRIMITIVES | READERS | {name: _composite(name)[0] for name in COMPOSITES}
    needed = {name for each in fields for name in _called(each)}
    for name in reversed(bodies):
        needed |= _called(bodies[name]) if name in needed else set()
    for name, body in bodies.items():
        if name in needed:
            read = sorted({each.attrib["field"] for each in body.iter("FieldRef")})
            if name in COMPOSITES:
                read = [PREFIX + each.name for each in definition(name).parameters]
            parameters = (element("ParameterField", name=each, **_typed(each)) for each in read)
            guarded = choose(_all_known(*map(field, read)), body, _where_missing(name))
            yield element("DefineFunction", *parameters, guarded, name=PREFIX + name, **_typed(name))


def _typed(name: str) -> dict[str, str]:
    return typed(_TYPES.get(name.removeprefix(PREFIX), "double"))


def _called(body: Element) -> set[str]:
    names = (each.attrib["function"] for each in body.iter("Apply"))
    return {name.removeprefix(PREFIX) for name in names if name.startswith(PREFIX)}
