"""A long stage's lookup as nodes: each row's rule, and what that rule gives."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, repeat

from kb.grammar.expressions import Arithmetic, Call, Constant, Expression, Name, Negative
from kb.grammar.graph.conditions import ConditionNodes
from kb.grammar.graph.nodes import Node, Operand
from kb.grammar.lookup import BLANK, NO_RULE, Axis, Level, Lookup

_SLOTS_FOR_A_KEY = 8
"""A level is written out in full, which spares a search, if that makes it at most this much longer."""


class LookupNodes:
    def __init__(self, lookup: Lookup, conditions: ConditionNodes) -> None:
        self._graph, self._conditions = conditions.graph, conditions
        graph, state = self._graph, None
        for level, axis in zip(lookup.levels, lookup.axes, strict=True):
            slot = self._slot(axis)
            key = slot if state is None else graph.add(slot, state, axis.width)
            self._place, self._rules = self._entry(key, level, axis.width)
            state = graph.lookup(self._place, 0, self._rules)

    def by_rule(self, values: Sequence[float], default: float = math.nan) -> Node:
        """The value of each row's rule, or the default where no rule holds."""
        with_default = [*values, default]
        assert with_default[NO_RULE] is default
        return self._graph.lookup(self._place, 0, list(map(with_default.__getitem__, self._rules)))

    def amount(self, amounts: Sequence[Expression | None]) -> Operand:
        """Formulas that differ only in their numbers are worked out once, with those numbers looked up."""
        graph, plain = self._graph, [math.nan] * len(amounts)
        shapes: dict[Expression, dict[int, list[float]]] = defaultdict(dict)
        for rule, amount in enumerate(amounts):
            if isinstance(amount, Constant):
                plain[rule] = float(amount.value)
            elif amount:
                numbers: list[float] = []
                shapes[_shape(amount, numbers)][rule] = numbers
        result: Operand = self.by_rule(plain)
        if not shapes:
            return result
        shape_of = {rule: place for place, own in enumerate(shapes.values()) for rule in own}
        kind = self.by_rule([shape_of.get(rule, math.nan) for rule in range(len(amounts))])
        numbers_of = {rule: numbers for own in shapes.values() for rule, numbers in own.items()}
        given: dict[Name, Operand] = {}
        for place in range(max(map(len, numbers_of.values()))):
            column = (numbers_of.get(rule, [])[place : place + 1] for rule in range(len(amounts)))
            given[_stand_in(place)] = self.by_rule([own[0] if own else math.nan for own in column])
        arithmetic = self._conditions.arithmetic_with(given)
        for place, shape in enumerate(shapes):
            result = graph.choose(graph.equals(kind, place), arithmetic.value(shape), result)
        return result

    def _slot(self, axis: Axis) -> Operand:
        graph, name = self._graph, axis.attribute.name
        column = self._conditions.column(name)
        if axis.attribute.kind != "category":
            reached: Operand = graph.search(column, axis.starts)
        elif name in self._conditions.derived.values:
            reached = graph.add(column, 1.0)
        else:
            reached = graph.slot(graph.column(axis.attribute), axis.slots)
        return graph.choose(graph.missing(reached), float(BLANK), graph.add(reached, 1.0))

    def _entry(self, key: Operand, level: Level, width: int) -> tuple[Operand, list[int]]:
        """A table of the next states, and each row's place in it."""
        keys, size = level.keys, (level.keys[-1] // width + 1) * width
        if size > _SLOTS_FOR_A_KEY * len(keys):
            return self._graph.search(key, list(map(float, keys[1:]))), level.states
        lengths = (stop - start for start, stop in zip(keys, [*keys[1:], size], strict=True))
        return key, list(chain.from_iterable(map(repeat, level.states, lengths)))


def _stand_in(place: int) -> Name:
    """A name that no column can have, since rule text cannot hold half a character."""
    return Name(f"\ud800{place}")


def _shape(formula: Expression, numbers: list[float]) -> Expression:
    """The formula with stand-ins for its numbers, which are added to the list. Digits and exponents stay."""
    match formula:
        case Constant(value, "number"):
            numbers.append(float(value))
            return _stand_in(len(numbers) - 1)
        case Negative(operand):
            return Negative(_shape(operand, numbers))
        case Arithmetic(("^",), (first, *fixed)) | Call("round", (first, *fixed)):
            return replace(formula, operands=(_shape(first, numbers), *fixed))
        case Arithmetic(_, operands) | Call(_, operands):
            return replace(formula, operands=tuple([_shape(each, numbers) for each in operands]))
    return formula
