"""The expression graph. Each node gives one number, or one truth value, for every row of a table.

A number is a double, and NaN where it is missing. A truth value is never missing: a comparison with NaN is
false. The methods of `Graph` are the operations, and nothing else is needed to run any rule file. The engine
has an instruction for each. For the exports, `simplify` and `composites` define them in a few primitive ones.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from kb.grammar.conditions import Centre, Order
from kb.grammar.lookup import Slots
from kb.grammar.lowering import TextTest
from kb.grammar.model import Attribute, Concept, Reference

TRUTH_OPERATIONS = frozenset(
    {"within", "compare", "among", "containing", "same", "missing", "both", "either", "without"}
)
Function = Literal["quotient", "power", "min", "max", "abs", "sqrt", "ln", "exp"]
TIDY_LIMITS = 2e6, 2e12
"""Below these sizes, a double can be rounded exactly to nine decimals and to three."""
TIDY_TOLERANCE = 1e-13
"""As a share of the value: some hundreds of rounding errors, and far less than any real difference."""
LEAST_EXPONENT = -200.0
"""`exp` goes no lower, since some databases raise an error on underflow."""


@dataclass(eq=False, slots=True)
class Node:
    """`operation` is the name of the `Graph` method that made it, and `setting` is its fixed part.

    `name` says what the node stands for, so that an export can label it.
    """

    operation: str
    operands: tuple[Operand, ...]
    setting: Any = None
    name: str = ""


Operand = Node | float
"""A node or a constant. The constant truth values are True and False."""


class Factor(NamedTuple):
    """A degree: 0.5 + (value - centre) × slope, kept between 0 and 1, and 0 where the value is missing.

    With no slope it is 1. Either way, it is `stand_in` in the rows of `blanks`.
    """

    values: Operand = 1.0
    centre: float = 0.0
    slope: float = 0.0
    blanks: Operand = False
    stand_in: float = 0.0


class Graph:
    """Nodes in the order in which they were made, which is also a good order to compute them in.

    Each of `skippable` is the start and stop of a run of nodes, and the `first` selection that they serve.
    Once that selection has a result for every row, the run need not be computed.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.skippable: list[tuple[int, int, Node]] = []
        self.columns: dict[str, Node] = {}

    def node(self, operation: str, *operands: Operand, setting: Any = None, name: str = "") -> Node:
        self.nodes.append(node := Node(operation, operands, setting, name))
        return node

    def column(self, attribute: Attribute) -> Node:
        """An attribute's values. Only `slot` and the tests on text and blanks read categories."""
        if attribute.name not in self.columns:
            self.columns[attribute.name] = self.node("column", setting=attribute)
        return self.columns[attribute.name]

    def zone(self, column: Node) -> Node:
        """How many seconds a date's clock is ahead of UTC. It is missing where the cell names no zone."""
        return self.node("zone", column)

    def add(self, base: Operand, term: Operand, factor: float = 1.0, where: Operand = True) -> Node:
        """`base` + `term` × `factor` in the rows `where`, and `base` in the others."""
        return self.node("add", base, term, where, setting=factor)

    def multiply(self, left: Operand, right: Operand) -> Operand:
        return right if left == 1 else self.node("multiply", left, right)

    def divide(self, left: Operand, right: Operand) -> Node:
        """The result must not be used where `right` is 0."""
        return self.node("divide", left, right)

    def minimum(self, left: Operand, right: Operand) -> Node:
        """Neither side may be missing."""
        return self.node("minimum", left, right)

    def maximum(self, left: Operand, right: Operand) -> Node:
        """Neither side may be missing."""
        return self.node("maximum", left, right)

    def exp(self, value: Operand) -> Node:
        return self.node("exp", value)

    def rounded(self, value: Operand, name: str = "", largest: float = 0.0) -> Node:
        """To nine decimals, halves to even. `largest` bounds the value's size, if that can be large."""
        return self.node("rounded", value, setting=largest, name=name)

    def choose(self, where: Operand, chosen: Operand, other: Operand) -> Operand:
        return chosen if where is True else self.node("choose", where, chosen, other)

    def floor(self, value: Operand) -> Node:
        return self.node("floor", value)

    def function(self, name: Function, *operands: Operand) -> Node:
        """A function that a rule file calls. It is missing unless its operands and result are all finite."""
        return self.node("function", *operands, setting=name)

    def tidy(self, value: Operand, *beside: Operand) -> Node:
        """Rounds the value to a short decimal, if only rounding errors part the two. Infinity is missing.

        The errors are judged by the value's size or, after a subtraction, by the larger size of the number
        `beside` it. A short decimal has nine places below TIDY_LIMITS[0], and three below TIDY_LIMITS[1].
        """
        return self.node("tidy", value, *beside)

    def ramps(self, ramps: Sequence[Factor]) -> Operand:
        """The product of the ramps' degrees. Its operands are each ramp's values and blanks in turn."""
        if not ramps:
            return 1.0
        return self.node(
            "ramps", *(each for ramp in ramps for each in (ramp.values, ramp.blanks)), setting=ramps
        )

    def lookup(self, index: Operand, first: int, table: Sequence[float]) -> Node:
        """`table[index - first]`, or missing where the table has no such place."""
        return self.node("lookup", index, setting=(first, table))

    def search(self, value: Operand, starts: Sequence[float]) -> Node:
        """How many of the rising, finite `starts` are at most the value. It is missing if the value is."""
        return self.node("search", value, setting=starts)

    def slot(self, column: Node, slots: Slots) -> Node:
        """The number that `slots` gives each category. It is missing if the category is."""
        return self.node("slot", column, setting=slots)

    def similarity(self, centre: Centre, sigmas: Mapping[str, float]) -> Node:
        """The rounded Gaussian similarity to a centre."""
        return self.node("similarity", setting=(centre, sigmas), name="similarity")

    def distance(self, centre: Centre, reaches: Mapping[str, float]) -> Node:
        """The rounded connection distance to a centre. Two numbers agree within their attribute's reach."""
        return self.node("distance", setting=(centre, reaches), name="distance")

    def rank(self, concepts: Sequence[Concept], reference: Reference) -> Node:
        """The number of reference rows that this row matches or exceeds in every one of the concepts."""
        return self.node("rank", setting=(concepts, reference), name="rank")

    def within(self, bounds: Sequence[tuple[Operand, Order, float]], where: Operand = True) -> Operand:
        """True in those of the rows `where` in which every (value, operator, constant) comparison holds."""
        if not bounds:
            return where
        return self.node(
            "within", where, *(each[0] for each in bounds), setting=[each[1:] for each in bounds]
        )

    def equals(self, value: Operand, number: float, where: Operand = True) -> Operand:
        return self.within([(value, ">=", number), (value, "<=", number)], where)

    def compare(self, left: Operand, operator: Literal["<", "<="], right: Operand) -> Node:
        return self.node("compare", left, right, setting=operator)

    def among(self, column: Node, categories: Sequence[str], negated: bool = False) -> Node:
        """The category is one of these or, if negated, is known and none of them."""
        return self.node("among", column, setting=(categories, negated))

    def containing(self, column: Node, test: TextTest) -> Node:
        """The category is known, and passes the test."""
        return self.node("containing", column, setting=test)

    def same(self, left: Node, right: Node, negated: bool, keeps_case: bool) -> Node:
        """Two columns of categories are known, and have the same text or, if negated, do not.

        Texts are compared by `words.fold` or, where case counts, by `words.squeeze`.
        """
        return self.node("same", left, right, setting=(negated, keeps_case))

    def missing(self, value: Operand, negated: bool = False) -> Node:
        return self.node("missing", value, setting=negated)

    def both(self, left: Operand, right: Operand) -> Operand:
        return right if left is True else left if right is True else self.node("both", left, right)

    def either(self, left: Operand, right: Operand) -> Operand:
        if left is True or right is True:
            return True
        return right if left is False else self.node("either", left, right)

    def without(self, rows: Operand, unwanted: Operand) -> Operand:
        return rows if unwanted is False else self.node("without", rows, unwanted)

    def first(self, *defaults: float, name: str = "") -> Selection:
        """Selects the first offer that applies."""
        return Selection(self, self.node("first", *defaults, name=name))

    def least(self, *defaults: float, name: str = "") -> Selection:
        """Selects the offer whose first value, its key, is least. The earlier offer wins a tie."""
        return Selection(self, self.node("least", math.inf, *defaults, name=name))

    def greatest(self, *defaults: float, name: str = "") -> Selection:
        """Selects the offer whose first value, its key, is greatest. The earlier offer wins a tie."""
        return Selection(self, self.node("greatest", -math.inf, *defaults, name=name))


class Selection:
    """Picks one of many offers for each row. An offer is several values, and the rows that it applies to.

    A row to which no offer applies gets the defaults. Offers are nodes of their own, so that a back end can
    take each one in as it comes and need not keep them all.
    """

    def __init__(self, graph: Graph, start: Node) -> None:
        self._graph, self._start = graph, start

    def offer(self, where: Operand, *values: Operand) -> None:
        self._graph.node("offer", where, *values, setting=self._start)

    def results(self) -> list[Node]:
        """The selected offer's values. Call it once, after the last offer."""
        start = self._start
        places = range(len(start.operands))
        return [self._graph.node("result", setting=(start, place), name=start.name) for place in places]

    @contextmanager
    def while_open(self) -> Iterator[None]:
        """Marks the nodes made inside as needed only while some row of a `first` has had no offer."""
        start = len(self._graph.nodes)
        yield
        self._graph.skippable.append((start, len(self._graph.nodes), self._start))


class Needs:
    """The part of a graph that some outputs depend on.

    `uses` counts how often each needed node is read, and `places` has the wanted results of each selection.
    """

    def __init__(self, graph: Graph, outputs: Sequence[Operand]) -> None:
        self.uses = Counter(outputs)
        self.places: dict[Node, list[int]] = defaultdict(list)
        uses, places = self.uses, self.places
        for node in reversed(graph.nodes):
            operands: Sequence[Operand] = ()
            if node.operation == "offer":
                if node.setting in places:
                    uses[node] = 1
                    operands = self.operands(node)
            elif node not in uses:
                continue
            elif node.operation == "result":
                start, place = node.setting
                uses[start] = 1
                key = [] if start.operation == "first" else [0]
                places[start] = sorted({*places[start], place, *key})
            else:
                operands = node.operands
            for operand in operands:
                uses[operand] = uses.get(operand, 0) + 1

    def operands(self, node: Node) -> Sequence[Operand]:
        """The node's operands, without the values of an offer or a selection that nothing reads."""
        if node.operation == "offer":
            return [node.operands[0], *(node.operands[1 + at] for at in self.places[node.setting])]
        return [node.operands[at] for at in self.places[node]] if node in self.places else node.operands
