"""The composite operations, each defined once in terms of the primitive ones.

An export prints a definition as a function, or writes it out where it is used, so it needs no formula of its
own. The engine has a faster instruction for each, which is tested against the definition.

A composite gives the same result whichever of its operands is missing. A back end may work out both sides of
a `choose`, so a value outside a function's domain is made missing before it reaches the function.
"""

from __future__ import annotations

import inspect
import math
import operator
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from kb.grammar.graph import primitives
from kb.grammar.graph.nodes import LEAST_EXPONENT, TIDY_LIMITS, TIDY_TOLERANCE, Graph, Node, Operand
from kb.grammar.model import DECIMALS

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
OPERATORS: dict[str, Callable[..., Any]] = {
    **COMPARISONS,
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    "negative": operator.neg,
}
_BUILT_IN: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    "abs": abs,
    "sqrt": math.sqrt,
    "ln": math.log,
    "exp": math.exp,
    "or": operator.or_,
    "choose": lambda where, chosen, other: chosen if where else other,
}
"""The primitives that Python has already. The others are the functions of `primitives`."""
COMPOSITES: dict[str, Callable[..., CompositeNode]] = {}
"""Each comes after those that it uses."""

_FURTHEST_DEVIATION = math.sqrt(-2 * LEAST_EXPONENT)
_TIDY_SCALE = 2.0**43
"""Scaling by a power of two is exact. It keeps a tiny tolerance from underflow, which fails in SQL."""


class CompositeNode(Node):
    """A node of a definition, which Python's operators combine. The divisor of `/` must not be 0."""

    def __add__(self, other: Operand) -> CompositeNode:
        return _term("+", self, other)

    def __sub__(self, other: Operand) -> CompositeNode:
        return _term("-", self, other)

    def __mul__(self, other: Operand) -> CompositeNode:
        return _term("*", self, other)

    def __truediv__(self, other: Operand) -> CompositeNode:
        return _term("/", self, other)

    def __lt__(self, other: Operand) -> CompositeNode:
        return _term("<", self, other)

    def __le__(self, other: Operand) -> CompositeNode:
        return _term("<=", self, other)

    def named(self, name: str) -> CompositeNode:
        self.name = name
        return self


class Composite(NamedTuple):
    """`graph` has each step after its operands, and the result last. `uses` counts the reads of each."""

    parameters: list[Node]
    graph: Graph
    uses: Counter[Operand]
    summary: str


@cache
def definition(name: str) -> Composite:
    formula, graph, uses = COMPOSITES[name], Graph(), Counter[Operand]()
    parameters: list[Node] = [
        CompositeNode("column", (), name=each) for each in inspect.signature(formula).parameters
    ]

    def add(node: Operand) -> None:
        uses[node] += 1
        if isinstance(node, Node) and uses[node] == 1 and node not in parameters:
            for operand in node.operands:
                add(operand)
            graph.nodes.append(node)

    add(formula(*parameters))
    return Composite(parameters, graph, uses, formula.__doc__ or "")


def evaluate(operation: str, *operands: Any) -> Any:
    """The result of a primitive or a composite for these constants."""
    if operation not in COMPOSITES:
        return (_BUILT_IN.get(operation) or getattr(primitives, operation))(*operands)
    parameters, graph, *_ = definition(operation)
    values: dict[Operand, Any] = dict(zip(parameters, operands, strict=True))
    for node in graph.nodes:
        values[node] = evaluate(node.operation, *(values.get(each, each) for each in node.operands))
    return values[graph.nodes[-1]]


def _term(operation: str, *operands: Operand) -> CompositeNode:
    return CompositeNode(
        operation, tuple(each if isinstance(each, Node) else float(each) for each in operands)
    )


def _composite(formula: Callable[..., CompositeNode]) -> Callable[..., CompositeNode]:
    COMPOSITES[formula.__name__] = formula
    return partial(_term, formula.__name__)


_abs, _at_least, _maximum = partial(_term, "abs"), partial(_term, "at_least"), partial(_term, "maximum")


def _choose(where: CompositeNode, chosen: Operand, other: Operand = math.nan) -> CompositeNode:
    return _term("choose", where, chosen, other)


def _to_decimals(value: CompositeNode, decimals: int) -> CompositeNode:
    return _term("rint", value * 10.0**decimals) / 10.0**decimals


@_composite
def finite(value: CompositeNode) -> CompositeNode:
    """The value, which is missing unless it is finite."""
    return _choose(_abs(value) <= sys.float_info.max, value)


@_composite
def divide(left: CompositeNode, right: CompositeNode) -> CompositeNode:
    return left / _choose(_term("==", right, 0), math.nan, right)


@_composite
def square(value: CompositeNode) -> CompositeNode:
    return value * value


@_composite
def rounded(value: CompositeNode) -> CompositeNode:
    """Sums are rounded before they are compared, so that 0.1 + 0.2 ties with 0.3."""
    return _to_decimals(value, DECIMALS)


@_composite
def tidy(value: CompositeNode) -> CompositeNode:
    """The short decimal that the value is but for rounding errors. What is not finite is missing."""
    return _shortened(value, _abs(value))


@_composite
def tidy_difference(value: CompositeNode, beside: CompositeNode) -> CompositeNode:
    """The short decimal that a difference is but for the rounding errors of the number beside it."""
    return _shortened(value, _maximum(_abs(value), _abs(beside)))


def _shortened(value: CompositeNode, size: CompositeNode) -> CompositeNode:
    size = size.named("size")
    coarse = _choose(size < TIDY_LIMITS[1], _to_decimals(value, 3), value).named("coarse")
    short = _choose(size < TIDY_LIMITS[0], _to_decimals(value, DECIMALS), coarse).named("short")
    is_close = (_abs(short - value) * _TIDY_SCALE <= size * (TIDY_TOLERANCE * _TIDY_SCALE)).named("is close")
    return _choose(size < TIDY_LIMITS[1], _choose(is_close, short, value), finite(value))


@_composite
def ramp(value: CompositeNode, centre: CompositeNode, slope: CompositeNode) -> CompositeNode:
    """How far a soft test holds: a half at its centre, kept from 0 to 1, and 0 for a missing value."""
    return _term("minimum", _at_least((value - centre) * slope + 0.5, 0), 1)


@_composite
def odds(logit: CompositeNode) -> CompositeNode:
    return _term("exp", _at_least(logit, LEAST_EXPONENT))


@_composite
def apart(value: CompositeNode, centre: CompositeNode) -> CompositeNode:
    return _abs(value - centre)


@_composite
def gaussian(value: CompositeNode, centre: CompositeNode, slope: CompositeNode) -> CompositeNode:
    """How like the centre a value is, from 1 down to almost 0 if it is missing. The slope is -1 / sigma."""
    deviations = _at_least(_abs(value - centre) * slope, -_FURTHEST_DEVIATION)
    return _term("exp", square(deviations) * -0.5)


@_composite
def distance(agreeing: CompositeNode, known: CompositeNode, count: CompositeNode) -> CompositeNode:
    """The connection distance, from how many of `count` attributes agree and how many are known."""
    unknown, opposed = (count - known).named("unknown"), (known - agreeing).named("opposed")
    differing = (unknown + opposed).named("differing")
    drift = unknown * unknown / _maximum(agreeing + unknown, 1) + opposed * opposed / _maximum(differing, 1)
    return rounded((differing * 2 + drift.named("drift")) / count)


# The functions that a rule file calls. Each is missing unless its operands and its result are all finite.


@_composite
def quotient(left: CompositeNode, right: CompositeNode) -> CompositeNode:
    return finite(divide(finite(left), finite(right)))


@_composite
def power(base: CompositeNode, exponent: CompositeNode) -> CompositeNode:
    return finite(_term("real_power", finite(base), finite(exponent)))


@_composite
def smaller(left: CompositeNode, right: CompositeNode) -> CompositeNode:
    return _extreme("minimum", finite(left).named("first"), finite(right).named("second"))


@_composite
def larger(left: CompositeNode, right: CompositeNode) -> CompositeNode:
    return _extreme("maximum", finite(left).named("first"), finite(right).named("second"))


def _extreme(operation: str, left: CompositeNode, right: CompositeNode) -> CompositeNode:
    is_missing = _term("or", _term("missing", left), _term("missing", right))
    return _choose(is_missing, math.nan, _term(operation, left, right))


@_composite
def absolute(value: CompositeNode) -> CompositeNode:
    return finite(_abs(value))


@_composite
def square_root(value: CompositeNode) -> CompositeNode:
    return _term("sqrt", _choose(value < 0, math.nan, finite(value)))


@_composite
def logarithm(value: CompositeNode) -> CompositeNode:
    return _term("ln", _choose(value <= 0, math.nan, finite(value)))


@_composite
def exponential(value: CompositeNode) -> CompositeNode:
    return _term("exp", _choose(value <= math.log(sys.float_info.max), finite(value)))
