"""Prints a simplified graph as PMML's derived fields.

PMML's comparisons give a missing value where the graph's give false. Long sums and long searches are flat
lists, since engines work through nested expressions by recursion.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from kb.exchange.errors import NotExportable
from kb.exchange.outline import Passage
from kb.exchange.pmml.elements import Expression, Fields, apply, choose, mapped, where_known
from kb.exchange.pmml.functions import COMPARISONS, WHERE_MISSING, call
from kb.exchange.pmml.inputs import read_input
from kb.exchange.pmml.texts import literal, spelled
from kb.exchange.simplify import SELECTIONS, TRUTHS
from kb.grammar.graph.nodes import Needs, Node, Operand
from kb.grammar.model import Attribute

_LISTS = {"and": "and", "or": "or", "+": "sum", "-": "sum", "minimum": "min", "maximum": "max"}
"""The operations that take a list, as long as none of its values can be missing."""
_BUILT_IN = {"not": "not", "missing": "isMissing", **{sign: sign for sign in "+-*/"}}
_PATTERNS = {"begins": r"\A{}", "ends": r"{}\z", "contains": "{}"}
_NEVER_MISSING = TRUTHS.union(WHERE_MISSING)
_MISSING_WITH_OPERANDS = frozenset({*"+-*/", *_LISTS, "choose", "rounded", "negative", "floor", "distance"})
_DEEPEST_INLINE = 8


class FieldPrinter:
    """A node that is named or read again becomes a field, and any other stands where it is used."""

    def __init__(
        self, needs: Needs, sections: Mapping[Node, Passage], fields: Fields, attributes: Sequence[Attribute]
    ) -> None:
        self._attributes = {each.name: each for each in attributes}
        self._needs, self._sections, self._fields = needs, sections, fields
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
            section, is_truth = self._sections[operand], operand.operation in TRUTHS
            hint = operand.name or hint or f"{section.title} {'holds' if is_truth else 'part'}"
            kind, about = "boolean" if is_truth else "double", "".join(section.lines[-1:])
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
        return node.operation in _NEVER_MISSING or (
            node.operation in _MISSING_WITH_OPERANDS and self._are_known(*node.operands)
        )

    def _are_known(self, *operands: Operand) -> bool:
        return all(each in self._known if isinstance(each, Node) else each == each for each in operands)

    def _expression(self, node: Node) -> Element:
        operation, operands = node.operation, list(map(self.of, node.operands))
        if operation in COMPARISONS:
            return (apply if self._are_known(*node.operands) else call)(COMPARISONS[operation], *operands)
        if operation in _LISTS and (node in self._known or operation not in _BUILT_IN):
            left, right = operands
            right = apply("*", right, -1.0) if operation == "-" else right
            if isinstance(left, Element) and left.get("function") == _LISTS[operation]:
                left.extend(apply(_LISTS[operation], right))
                return left
            return apply(_LISTS[operation], left, right)
        if operation in _BUILT_IN:
            return apply(_BUILT_IN[operation], *operands)
        if operation in _PATTERNS:
            matches = apply("matches", *operands, _PATTERNS[operation].format(literal(node.setting)))
            return where_known(operands[0], matches, False)
        match operation:
            case "column":
                return read_input(self._attributes[node.setting.name], self._fields)
            case "spelled":
                return self._spelled(node)
            case "negative":
                return apply("*", *operands, -1.0)
            case "choose":
                return choose(*operands)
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
        return call(operation, *operands)

    def _spelled(self, node: Node) -> Element:
        (column,) = node.operands
        assert isinstance(column, Node)
        tests = (each for each in self._needs.uses if isinstance(each, Node) and each.operation in _PATTERNS)
        parts = [each.setting for each in tests if each.operands[0] is node]
        attribute = self._attributes[column.setting.name]
        return spelled(self.named(column), attribute, node.setting, parts, self._fields)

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


def _only_known(extreme: str, values: list[Element]) -> Element:
    """The least or the greatest of the values that are not missing."""
    return apply(extreme, *values) if len(values) > 1 else values[0]
