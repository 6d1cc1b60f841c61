"""Prints an expression graph as SQL, with the engine's arithmetic in the engine's order.

A missing number is NULL. As a truth value, NULL acts as false.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from kb.exchange.errors import NotExportable
from kb.exchange.simplify import SELECTIONS
from kb.exchange.sql.columns import Columns
from kb.exchange.sql.query import FALSE, TRUE, Query, case, choose
from kb.exchange.sql.texts import spelled
from kb.grammar.graph.nodes import (
    LEAST_EXPONENT,
    TIDY_LIMITS,
    TIDY_TOLERANCE,
    TRUTH_OPERATIONS,
    Graph,
    Needs,
    Node,
    Operand,
)
from kb.grammar.model import DECIMALS, Attribute, Reference

_INFINITY = 1e305
"""Stands for infinity, which not every database can write. NULL cannot: only some skip it in `least`."""
_FURTHEST_DEVIATION = math.sqrt(-2 * LEAST_EXPONENT)
_LARGEST_EXPONENT = 709
"""The greatest whole x for which exp(x) is finite."""
_LARGEST_DOUBLE = 1.797e308
_LONGEST_REPEATED = 100
"""A truth value this short is written out at each use, which saves a column."""
_REFERENCE_TABLE = "kb_reference"
_OPERATORS = {"add": "+", "multiply": "*", "both": "AND", "either": "OR"}


def print_graph(graph: Graph, results: Sequence[Operand], columns: Columns, query: Query) -> list[str]:
    """An expression for each result."""
    printer = _Printer(Needs(graph, results), columns, query)
    for node in graph.nodes:
        printer.visit(node)
    return [(printer.truth if isinstance(each, bool) else printer.number)(each) for each in results]


def _attribute(column: Operand) -> Attribute:
    assert isinstance(column, Node) and isinstance(column.setting, Attribute)
    return column.setting


class _Printer:
    """The method `_OPERATION` gives a node's text. A node that is read again becomes a named column."""

    def __init__(self, needs: Needs, columns: Columns, query: Query) -> None:
        self._needs, self._query = needs, query
        self._columns, self._zones = columns
        self._parts: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for node in needs.uses:
            if isinstance(node, Node) and node.operation == "containing":
                test = node.setting
                self._parts[test.attribute, test.keeps_case].append(test.spelled(test.text))
        self._spellings: dict[tuple[str, bool, bool], str] = {}
        self._zero, self._one = query.number(0), query.number(1)
        self._texts: dict[Node, str] = {}
        self._chains: dict[Node, list[str]] = {}
        self._offers: dict[Node, list[list[str]]] = defaultdict(list)
        self._selected: dict[Node, dict[int, str]] = {}

    def visit(self, node: Node) -> None:
        if node not in self._needs.uses or node.operation in SELECTIONS:
            return
        if node.operation == "offer":
            self._offer(node)
        elif node.operation in (*_OPERATORS, "minimum", "maximum"):
            self._extend_chain(node)
        else:
            self._keep(node, getattr(self, f"_{node.operation}")(node))

    def number(self, operand: Operand) -> str:
        if isinstance(operand, Node):
            return self._text(operand)
        if math.isnan(operand):
            return f"CAST(NULL AS {self._query.dialect.double_type})"
        return self._query.number(math.copysign(_INFINITY, operand) if math.isinf(operand) else operand)

    def truth(self, operand: Operand) -> str:
        return self._text(operand) if isinstance(operand, Node) else TRUE if operand else FALSE

    def _keep(self, node: Node, text: str) -> None:
        is_short_truth = node.operation in TRUTH_OPERATIONS and len(text) <= _LONGEST_REPEATED
        is_shared = self._needs.uses[node] > 1 and not is_short_truth
        self._texts[node] = self._query.let(text, node.name) if is_shared else self._query.short(text)

    def _text(self, node: Node) -> str:
        if node in self._chains:
            terms, query = self._chains.pop(node), self._query
            if node.operation in _OPERATORS:
                self._keep(node, query.chain(_OPERATORS[node.operation], terms))
            else:
                self._keep(node, (query.least if node.operation == "minimum" else query.greatest)(*terms))
        return self._texts[node]

    def _extend_chain(self, node: Node) -> None:
        """Gathers `a + b + c` as one list, so that the query can lay out a long one in pieces."""
        left, right = node.operands[:2]
        read = self.truth if node.operation in TRUTH_OPERATIONS else self.number
        if left in self._chains and left.operation == node.operation and self._needs.uses[left] == 1:
            terms = self._chains.pop(left)
        else:
            terms = [] if node.operation == "add" and left == 0 else [read(left)]
        term = read(right)
        if node.operation == "add":
            factor = self.number(node.setting)
            term = factor if right == 1 else term if node.setting == 1 else f"{term} * {factor}"
            term = choose(self.truth(node.operands[2]), term, self._zero)
        terms.append(term)
        self._chains[node] = terms

    # Numbers

    def _column(self, node: Node) -> str:
        return self._columns[node.setting.name]

    def _zone(self, node: Node) -> str:
        return self._zones[_attribute(node.operands[0]).name]

    def _divide(self, node: Node) -> str:
        left, right = map(self.number, node.operands)
        return f"({left} / {f'nullif({right}, 0)' if isinstance(node.operands[1], Node) else right})"

    def _exp(self, node: Node) -> str:
        return f"exp({self._query.greatest(self.number(node.operands[0]), self.number(LEAST_EXPONENT))})"

    def _rounded(self, node: Node) -> str:
        if node.setting > TIDY_LIMITS[0]:
            limit = f"SQL rounds exactly only up to {TIDY_LIMITS[0]:,.0f}"
            raise NotExportable("SQL", f"the {node.name} can reach {node.setting:g}, and {limit}")
        return self._query.rounded(self.number(node.operands[0]))

    def _choose(self, node: Node) -> str:
        return choose(self.truth(node.operands[0]), *map(self.number, node.operands[1:]))

    def _function(self, node: Node) -> str:
        """Databases raise an error outside a function's domain, so there its argument is made NULL."""
        query, number = self._query, self.number
        a, *rest = (query.follow(self._finite(operand), "operand") for operand in node.operands)
        b = rest[0] if rest else ""
        match node.setting:
            case "quotient":
                return f"({a} / nullif({b}, 0))"
            case "min" | "max":
                extreme = query.least if node.setting == "min" else query.greatest
                return case([(f"{a} IS NOT NULL AND {b} IS NOT NULL", extreme(a, b))])
            case "power":
                size = query.follow(f"{b} * ln(nullif(abs({a}), 0))", "log of power")
                is_real = f"({a} > 0 OR {b} = floor({b})) AND abs({size}) < {_LARGEST_EXPONENT}"
                base = case([(f"({is_real}) OR ({a} = 0 AND {b} >= 0)", a)])
                underflows = f"{size} <= -{_LARGEST_EXPONENT} AND ({a} > 0 OR {b} = floor({b}))"
                return choose(underflows, self._zero, f"power({base}, {b})")
            case "exp":
                power = f"exp({case([(f'abs({a}) < {_LARGEST_EXPONENT}', a)])})"
                return choose(f"{a} <= {number(-_LARGEST_EXPONENT)}", self._zero, power)
            case "abs":
                return f"abs({a})"
        return f"{node.setting}({case([(f'{a} > 0' if node.setting == 'ln' else f'{a} >= 0', a)])})"

    def _finite(self, operand: Operand) -> str:
        text = self.number(operand)
        if not isinstance(operand, Node) or operand.operation == "tidy":
            return text
        name = self._query.follow(text, "part")
        return case([(f"abs({name}) <= {self.number(_LARGEST_DOUBLE)}", name)])

    def _tidy(self, node: Node) -> str:
        query = self._query
        value = query.follow(self._finite(node.operands[0]), node.name)
        size = query.greatest(f"abs({value})", *(f"abs({self.number(each)})" for each in node.operands[1:]))
        scales = zip(TIDY_LIMITS, (DECIMALS, 3), strict=True)
        rounded = [
            (f"{size} < {self.number(limit)}", query.rounded(value, places)) for limit, places in scales
        ]
        short = query.follow(case(rounded), "short")
        return choose(f"abs({short} - {value}) / {self.number(TIDY_TOLERANCE)} <= {size}", short, value)

    def _floor(self, node: Node) -> str:
        return f"floor({self.number(node.operands[0])})"

    def _ramps(self, node: Node) -> str:
        query, degrees = self._query, []
        for values, centre, slope, blanks, stand_in in node.setting:
            degree = self._one
            if slope:
                line = (
                    f"{self._minus(self.number(values), centre)} * {self.number(slope)} + {self.number(0.5)}"
                )
                degree = query.least(query.greatest(f"coalesce({line}, {self._zero})", self._zero), self._one)
            degrees.append(choose(self.truth(blanks), self.number(stand_in), degree) if blanks else degree)
        return query.chain("*", degrees)

    def _lookup(self, node: Node) -> str:
        first, table = node.setting
        entries = [(index, self.number(value)) for index, value in enumerate(table, first) if value == value]
        return case(entries, of=self.number(node.operands[0])) if entries else self.number(math.nan)

    def _similarity(self, node: Node) -> str:
        (centre, sigmas), query = node.setting, self._query
        terms, furthest = [], self.number(_FURTHEST_DEVIATION)
        for name, value in centre:
            if isinstance(value, str):
                terms.append(self._count([self._agrees(name, value, 0)]))
            else:
                scaled = f"abs{self._minus(self._columns[name], value)} * {self.number(1 / sigmas[name])}"
                deviation = query.least(f"coalesce({scaled}, {furthest})", furthest)
                terms.append(f"exp(power({deviation}, 2) * {self.number(-0.5)})")
        return query.rounded(f"{query.chain('+', terms)} / {self.number(len(centre))}")

    def _distance(self, node: Node) -> str:
        (centre, reaches), query = node.setting, self._query
        size = self.number(len(reaches))
        agreeing = query.let(
            self._count([self._agrees(name, at, reaches[name]) for name, at in centre]), "agreeing"
        )
        known = query.let(self._count([f"{self._columns[name]} IS NOT NULL" for name, _ in centre]), "known")
        missing, opposed = f"({size} - {known})", f"({known} - {agreeing})"
        drift = (
            f"{missing} * {missing} / {query.greatest(f'{agreeing} + {missing}', self._one)} + "
            f"{opposed} * {opposed} / {query.greatest(f'{missing} + {opposed}', self._one)}"
        )
        return query.rounded(f"(2 * ({missing} + {opposed}) + ({drift})) / {size}")

    def _rank(self, node: Node) -> str:
        concepts, reference = node.setting
        if not reference.rows:
            return self._zero
        self._list_reference_rows(reference)
        below = []
        for concept in concepts:
            own, other = self._columns[concept.attribute], f"c{reference.attributes.index(concept.attribute)}"
            if concept.order == "nearest":
                order = f"abs{self._minus(other, concept.centre)} >= abs{self._minus(own, concept.centre)}"
            else:
                order = f"{other} {'<=' if concept.order == 'highest' else '>='} {own}"
            below.append(f"coalesce({order}, {own} IS NOT NULL)")
        return self._query.let(
            f"(SELECT count(*) FROM {_REFERENCE_TABLE} WHERE {' AND '.join(below)})", "below"
        )

    def _list_reference_rows(self, reference: Reference) -> None:
        if not self._query.tables:
            rows = ",\n  ".join(
                f"({', '.join(self.number(math.nan if value is None else value) for value in row.values)})"
                for row in reference.rows
            )
            names = ", ".join(f"c{index}" for index in range(len(reference.attributes)))
            self._query.tables.append(f"{_REFERENCE_TABLE}({names}) AS (VALUES\n  {rows}\n)")

    def _minus(self, expression: str, number: float) -> str:
        return f"({expression} {'-' if number >= 0 else '+'} {self.number(abs(number))})"

    def _count(self, conditions: Sequence[str]) -> str:
        return self._query.chain(
            "+", [choose(each, self._one, self._zero) for each in conditions] or [self._zero]
        )

    def _agrees(self, name: str, value: float | str, reach: float) -> str:
        if isinstance(value, str):
            return f"{self._columns[name]} = {self._query.dialect.text(value)}"
        return f"abs{self._minus(self._columns[name], value)} <= {self.number(reach)}"

    # Truth values

    def _within(self, node: Node) -> str:
        where, *values = node.operands
        tests = [
            f"{self.number(value)} {operator} {self.number(bound)}"
            for value, (operator, bound) in zip(values, node.setting, strict=True)
        ]
        return self._query.chain("AND", tests if where is True else [self.truth(where), *tests])

    def _compare(self, node: Node) -> str:
        return f" {node.setting} ".join(map(self.number, node.operands))

    def _among(self, node: Node) -> str:
        (categories, negated), column = node.setting, self.number(node.operands[0])
        texts = [self._query.dialect.text(category) for category in categories]
        if not texts:
            return f"{column} IS NOT NULL" if negated else FALSE
        if len(texts) == 1:
            return f"{column} {'<>' if negated else '='} {texts[0]}"
        return f"{column} {'NOT ' * negated}IN ({', '.join(texts)})"

    def _containing(self, node: Node) -> str:
        test = node.setting
        column, part = self._spelled(node.operands[0], test.keeps_case, False), test.spelled(test.text)
        text, size = self._query.dialect.text(part), len(part)
        end = f"substr({column}, {self._query.greatest(f'length({column}) - {size - 1}', '1')})"
        found = {
            "starts with": f"substr({column}, 1, {size}) = {text}",
            "ends with": f"{end} = {text}",
            "contains": f"replace({column}, {text}, '') <> {column}" if size else f"{column} = {column}",
        }[test.place]
        return f"NOT ({found})" if test.negated else found

    def _same(self, node: Node) -> str:
        negated, keeps_case = node.setting
        sides = (self._spelled(each, keeps_case, True) for each in node.operands)
        return f" {'<>' if negated else '='} ".join(sides)

    def _spelled(self, column: Operand, keeps_case: bool, is_whole: bool) -> str:
        attribute = _attribute(column)
        if (key := (attribute.name, keeps_case, is_whole)) not in self._spellings:
            parts = [] if is_whole else self._parts[attribute.name, keeps_case]
            self._spellings[key] = spelled(self.number(column), attribute, keeps_case, parts, self._query)
        return self._spellings[key]

    def _without(self, node: Node) -> str:
        rows, unwanted = map(self.truth, node.operands)
        return f"({rows} AND NOT coalesce({unwanted}, {FALSE}))"

    def _missing(self, node: Node) -> str:
        return f"({self.number(node.operands[0])}) IS {'NOT ' * node.setting}NULL"

    # Selections

    def _offer(self, node: Node) -> None:
        """Notes the offer's test and its wanted values. With a key, the test is the key where it applies."""
        start, (where, *values) = node.setting, node.operands
        test, texts = self.truth(where), [self.number(values[place]) for place in self._needs.places[start]]
        if start.operation != "first":
            test = self._query.let(
                choose(test, texts.pop(0), self.number(start.operands[0])), f"{start.name} key"
            )
        self._offers[start].append([test, *texts])

    def _result(self, node: Node) -> str:
        start, place = node.setting
        if start not in self._selected:
            places = self._needs.places[start]
            defaults = [self.number(start.operands[own]) for own in places]
            select = self._first if start.operation == "first" else self._best
            self._selected[start] = dict(zip(places, select(start, defaults), strict=True))
        return self._selected[start][place]

    def _first(self, start: Node, defaults: list[str]) -> list[str]:
        query, offers = self._query, self._offers.pop(start, [])
        tests, position = [offer[0] for offer in offers], ""
        pieces = list(query.pieces(tests))
        if len(pieces) > 1:
            numbered = [(test, index) for index, test in enumerate(tests)]
            found = [query.follow(case(numbered[piece]), start.name) for piece in pieces]
            position = query.follow(query.call("coalesce", found), start.name)
            tests = [str(index) for index in range(len(tests))]
        return [
            query.follow(case(zip(tests, values, strict=True), position, default), start.name)
            for default, *values in zip(defaults, *(offer[1:] for offer in offers), strict=True)
        ]

    def _best(self, start: Node, best: list[str]) -> list[str]:
        """Each piece of the offers competes with the best before it, which is listed first to win a tie."""
        query, offers = self._query, self._offers.pop(start, [])
        extreme = query.least if start.operation == "least" else query.greatest
        for piece in query.pieces([offer[0] for offer in offers]):
            keys, *payloads = zip(best, *offers[piece], strict=True)
            key = query.follow(extreme(*keys), f"{start.name} key")
            best = [
                key,
                *(query.follow(case(zip(keys, own, strict=True), key), start.name) for own in payloads),
            ]
        return best
