"""Rewrites an expression graph in the one form that every export prints.

Constants are folded, and a value that is worked out twice becomes one node. What is left are the operations
of `composites`, the graph's selections, and the primitives that each export spells in its own way: OPERATORS,
`and`, `or`, `not`, `choose`, `among`, `column`, `zone`, `abs`, `sqrt`, `ln`, `exp` and those of `primitives`.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeGuard

from kb.grammar.graph.composites import COMPARISONS, OPERATORS, evaluate
from kb.grammar.graph.nodes import Graph, Node, Operand
from kb.grammar.model import Concept, Reference

SELECTIONS = ("first", "least", "greatest")
TEXT_ORDERS = {"<": "precedes", "<=": "precedes_or_is", ">": "follows", ">=": "follows_or_is"}
TEXT_TESTS = {"starts with": "begins", "ends with": "ends", "contains": "contains", **TEXT_ORDERS}
TRUTHS = frozenset({*COMPARISONS, *TEXT_TESTS.values(), "and", "or", "not", "among", "same", "missing"})
_FUNCTIONS = {
    "min": "smaller",
    "max": "larger",
    "abs": "absolute",
    "sqrt": "square_root",
    "ln": "logarithm",
    "exp": "exponential",
}


@dataclass(frozen=True)
class RankKeys:
    """The setting of a `rank` node. For each concept, `keys` has the key of every reference row."""

    concepts: tuple[Concept, ...]
    reference: Reference = field(compare=False)
    keys: list[list[float]] = field(compare=False)


def concept_key(concept: Concept, value: Operand, apply: Callable[..., Operand]) -> Operand:
    """The greater the key, the more a row has the concept. `apply` carries out one operation."""
    if concept.order == "nearest":
        value = apply("apart", value, float(concept.centre))
    return value if concept.order == "highest" else apply("negative", value)


class Simplified:
    """`graph` is the new graph, and `origins` has the old node that each new one was first made for.

    The method `_OPERATION` rewrites one old node, given its operands in their new form. An operation without
    a method is a composite or a primitive already. Without `has_zones`, no date names a zone, and without
    `merges`, equal values stay separate nodes.
    """

    def __init__(self, nodes: Iterable[Node], has_zones: bool = True, merges: bool = True) -> None:
        self._has_zones, self._merges = has_zones, merges
        self.graph = Graph()
        self.origins: dict[Node, Node] = {}
        self._new: dict[Node, Operand] = {}
        self._made: dict[object, Operand] = {}
        self._offers: dict[Node, list[tuple[Operand, ...]]] = defaultdict(list)
        self._columns: dict[str, Node] = {}
        self._ranked: dict[Concept, list[Any]] = {}
        self.extend(nodes)

    def extend(self, nodes: Iterable[Node]) -> None:
        """Rewrites these nodes too. Each must come after its operands."""
        for node in nodes:
            if node not in self._new:
                self._origin, operands = node, map(self.of, node.operands)
                if node.operation in SELECTIONS:
                    new: Operand = self._node(node.operation, *operands)
                elif rewrite := getattr(self, f"_{node.operation}", None):
                    new = rewrite(node.setting, *operands)
                else:
                    new = self._apply(node.operation, *operands)
                if isinstance(new, Node):
                    new.name = new.name or node.name
                self._new[node] = new

    def of(self, operand: Operand) -> Operand:
        if isinstance(operand, Node):
            return self._new[operand]
        return operand if isinstance(operand, bool) else float(operand)

    def is_whole(self, node: Node) -> bool:
        """Whether a new node stands for an old one, and not just for a part of one."""
        return node in self.origins and self._new[self.origins[node]] is node

    def rule_out(self, truths: Iterable[Operand]) -> None:
        """In the nodes that follow, these old truth values count as false."""
        false = {new for new in map(self.of, truths) if isinstance(new, Node)}
        self._made |= {key: False for key, node in self._made.items() if node in false}

    def _node(self, operation: str, *operands: Operand, setting: Any = None) -> Node:
        node = self.graph.node(operation, *operands, setting=setting)
        self.origins[node] = self._origin
        return node

    def _once(self, operation: str, *operands: Operand, setting: Any = None) -> Operand:
        if not self._merges:
            return self._node(operation, *operands, setting=setting)
        key = operation, setting, *map(_identity, operands)
        if key not in self._made:
            self._made[key] = self._node(operation, *operands, setting=setting)
        return self._made[key]

    def _apply(self, operation: str, *operands: Operand) -> Operand:
        """An operator or a function, worked out now if its operands allow."""
        nodes = [each for each in operands if isinstance(each, Node)]
        if not nodes:
            return self.of(evaluate(operation, *operands))
        if operation in OPERATORS and any(each != each for each in operands):
            return False if operation in COMPARISONS else math.nan
        if len(nodes) == 1 and _is_choice_of_constants(nodes[0]):
            where, *sides = nodes[0].operands
            cases = ([side if each is nodes[0] else each for each in operands] for side in sides)
            return self._choose(None, where, *(self._apply(operation, *each) for each in cases))
        return self._once(operation, *operands)

    # Numbers

    def _column(self, attribute: Any) -> Node:
        if attribute.name not in self._columns:
            self._columns[attribute.name] = self._node("column", setting=attribute)
            self._columns[attribute.name].name = attribute.name
        return self._columns[attribute.name]

    def _zone(self, _: None, column: Node) -> Operand:
        return self._once("zone", setting=column.setting.name) if self._has_zones else math.nan

    def _add(self, factor: float, base: Operand, term: Operand, where: Operand = True) -> Operand:
        if not isinstance(term, Node):
            factor, term = factor * term, 1.0
        if base == 0:
            product = self._apply("negative", term) if factor == -1 else self._multiply(None, term, factor)
            return self._choose(None, where, product, 0.0)
        size = self._choose(None, where, self._multiply(None, term, abs(factor)), 0.0)
        return base if size == 0 else self._apply("-" if factor < 0 else "+", base, size)

    def _multiply(self, _: None, left: Operand, right: Operand) -> Operand:
        left, right = (each if isinstance(each, Node) else float(each) for each in (left, right))
        return right if left == 1 else left if right == 1 else self._apply("*", left, right)

    def _divide(self, _: None, left: Operand, right: Operand) -> Operand:
        if right == 1:
            return left
        return self._apply("divide" if isinstance(right, Node) or not right else "/", left, right)

    def _function(self, name: str, *operands: Operand) -> Operand:
        return self._apply(_FUNCTIONS.get(name, name), *operands)

    def _exp(self, _: None, logit: Operand) -> Operand:
        return self._apply("odds", logit)

    def _tidy(self, _: None, value: Operand, *beside: Operand) -> Operand:
        return self._apply("tidy_difference" if beside else "tidy", value, *beside)

    def _choose(self, _: None, where: Operand, chosen: Operand, other: Operand) -> Operand:
        if not isinstance(where, Node) or _identity(chosen) == _identity(other):
            return chosen if where else other
        if isinstance(chosen, bool):
            return where if chosen else self._not(where)
        return self._once("choose", where, chosen, other)

    def _ramps(self, ramps: Sequence[Any], *_: Operand) -> Operand:
        product: Operand = 1.0
        for values, centre, slope, blanks, stand_in in ramps:
            degree = self._apply("ramp", self.of(values), float(centre), slope) if slope else 1.0
            degree = self._choose(None, self.of(blanks), float(stand_in), degree)
            product = self._multiply(None, product, degree)
        return product

    def _lookup(self, setting: tuple[int, Sequence[float]], index: Operand) -> Operand:
        first, table = setting[0], tuple(map(float, setting[1]))
        if all(map(math.isnan, table)):
            return math.nan
        index = self._add(-1.0, index, float(first))
        if not isinstance(index, Node):
            return self.of(evaluate("lookup", index, table))
        if _is_choice_of_constants(index):
            where, *sides = index.operands
            return self._choose(None, where, *(self._lookup((0, table), side) for side in sides))
        return self._once("lookup", index, setting=table)

    def _search(self, starts: Sequence[float], value: Operand) -> Operand:
        if not isinstance(value, Node):
            return self.of(evaluate("search", value, starts))
        return self._once("search", value, setting=tuple(starts))

    def _slot(self, slots: Any, column: Node) -> Operand:
        if slots.starts:
            folded = self._spelled(column, keeps_case=False, is_whole=True)
            return self._once("search", folded, setting=tuple(slots.starts))
        return self._once("slot", column, setting=slots)

    def _similarity(self, setting: Any, *_: Operand) -> Operand:
        centre, sigmas = setting
        total: Operand = 0.0
        for name, value in centre:
            if isinstance(value, str):
                total = self._add(1.0, total, 1.0, self._agrees(name, value, 0))
            else:
                likeness = self._apply("gaussian", self._columns[name], float(value), -1 / sigmas[name])
                total = self._add(1.0, total, likeness)
        return self._apply("rounded", self._divide(None, total, float(max(len(centre), 1))))

    def _distance(self, setting: Any, *_: Operand) -> Operand:
        centre, reaches = setting
        agreeing = self._count(self._agrees(name, value, reaches[name]) for name, value in centre)
        known = self._count(self._missing(True, self._columns[name]) for name, _ in centre)
        return self._apply("distance", agreeing, known, float(len(reaches)))

    def _count(self, truths: Iterable[Operand]) -> Operand:
        none: Operand = 0.0
        return reduce(lambda count, truth: self._add(1.0, count, 1.0, truth), truths, none)

    def _agrees(self, name: str, value: float | str, reach: float) -> Operand:
        if isinstance(value, str):
            return self._among(([value], False), self._columns[name])
        return self._apply("<=", self._apply("apart", self._columns[name], float(value)), float(reach))

    def _rank(self, setting: tuple[Sequence[Concept], Reference]) -> Operand:
        concepts, reference = setting
        if not reference.rows:
            return 0.0
        for concept in concepts:
            if concept not in self._ranked:
                cells = (row.values[reference.attributes.index(concept.attribute)] for row in reference.rows)
                self._ranked[concept] = [
                    -math.inf if cell is None else concept_key(concept, cell, evaluate) for cell in cells
                ]
        own = (concept_key(each, self._columns[each.attribute], self._apply) for each in concepts)
        keys = [self._ranked[each] for each in concepts]
        return self._once("rank", *own, setting=RankKeys(tuple(concepts), reference, keys))

    # Truth values

    def _within(self, bounds: Sequence[tuple[str, float]], where: Operand, *values: Operand) -> Operand:
        tests = [(sign, value, float(bound)) for value, (sign, bound) in zip(values, bounds, strict=True)]
        if [each[0] for each in tests] == [">=", "<="] and tests[0][1:] == tests[1][1:]:
            tests = [("==", *tests[0][1:])]
        return reduce(lambda rows, test: self._both(None, rows, self._apply(*test)), tests, where)

    def _compare(self, sign: str, left: Operand, right: Operand) -> Operand:
        return self._apply(sign, left, right)

    def _among(self, setting: tuple[Sequence[str], bool], column: Node) -> Operand:
        categories, negated = setting
        found = self._once("among", column, setting=tuple(categories)) if categories else False
        return self._known_but_not(found, column) if negated else found

    def _containing(self, test: Any, column: Node) -> Operand:
        text = self._spelled(column, test.keeps_case, is_whole=test.is_order)
        found = self._once(TEXT_TESTS[test.place], text, setting=test.spelled(test.text))
        return self._known_but_not(found, column) if test.negated else found

    def _same(self, setting: tuple[bool, bool], left: Node, right: Node) -> Operand:
        negated, keeps_case = setting
        found = self._once(
            "same", *(self._spelled(each, keeps_case, is_whole=True) for each in (left, right))
        )
        return self._known_but_not(found, left, right) if negated else found

    def _spelled(self, column: Node, keeps_case: bool, is_whole: bool) -> Operand:
        """The category in the form in which kb compares whole texts, or looks for a part of one."""
        return self._once("spelled", column, setting=(keeps_case, is_whole))

    def _known_but_not(self, truth: Operand, *columns: Node) -> Operand:
        known = (self._missing(True, each) for each in columns)
        return self._without(None, reduce(lambda rows, more: self._both(None, rows, more), known), truth)

    def _missing(self, negated: bool, value: Operand) -> Operand:
        missing = self._apply("missing", value)
        return self._not(missing) if negated else missing

    def _not(self, truth: Operand) -> Operand:
        if not isinstance(truth, Node):
            return not truth
        return truth.operands[0] if truth.operation == "not" else self._once("not", truth)

    def _both(self, _: None, left: Operand, right: Operand) -> Operand:
        if left is False or right is True or left is right:
            return left
        return right if left is True or right is False else self._once("and", left, right)

    def _either(self, _: None, left: Operand, right: Operand) -> Operand:
        if left is True or right is False or left is right:
            return left
        return right if left is False or right is True else self._once("or", left, right)

    def _without(self, _: None, rows: Operand, unwanted: Operand) -> Operand:
        return self._both(None, rows, self._not(unwanted))

    # Selections

    def _offer(self, start: Node, where: Operand, *values: Operand) -> Operand:
        offers = self._offers[start]
        is_settled = start.operation == "first" and offers and offers[-1][0] is True
        if where is False or is_settled:
            return False
        offers.append((where, *values))
        return self._node("offer", where, *values, setting=self._new[start])

    def _result(self, setting: tuple[Node, int]) -> Operand:
        start, place = setting
        offers, default = self._offers[start], self.of(start.operands[place])
        if all(_identity(offer[1 + place]) == _identity(default) for offer in offers):
            return default
        where, key = offers[0][:2]
        is_sure = start.operation == "first" or (not isinstance(key, Node) and math.isfinite(key))
        if len(offers) == 1 and is_sure:
            return self._choose(None, where, offers[0][1 + place], default)
        return self._node("result", setting=(self._new[start], place))


def _identity(operand: Operand) -> Node | str:
    """Equal for the same operand, even NaN, and never for both True and 1."""
    return operand if isinstance(operand, Node) else repr(operand)


def _is_choice_of_constants(operand: Operand) -> TypeGuard[Node]:
    return (
        isinstance(operand, Node)
        and operand.operation == "choose"
        and not any(isinstance(side, Node) for side in operand.operands[1:])
    )
