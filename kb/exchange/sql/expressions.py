"""Prints a simplified graph as SQL, with the engine's arithmetic in the engine's order.

A missing number is NULL. As a truth value, NULL acts as false. A query cannot define functions, so a
composite's definition is written out wherever it is used.
"""

import math
from collections import defaultdict

from kb.exchange.printing import ATOM, CHOICE, COMPARISON, INFIX, NOT, PRODUCT, SUM, Printed
from kb.exchange.sql.columns import Columns, spelled
from kb.exchange.sql.query import FALSE, TRUE, Query, case, choose
from kb.grammar.graph.composites import COMPARISONS, definition
from kb.grammar.graph.nodes import Needs, Node, Operand
from kb.grammar.graph.simplify import SELECTIONS, TEXT_ORDERS, TRUTHS, Simplified, concept_key

_INFINITY = 1e305
"""Stands for infinity, which not every database can write. NULL cannot: only some skip it in `least`."""
_LARGEST_EXPONENT = 709
"""The greatest whole x for which exp(x) is finite."""
_LARGEST_DOUBLE = 1.797e308
_LONGEST_REPEATED = 100
"""A truth value this short is written out at each use, which saves a column."""
_REPEATED_STEPS = frozenset({"+", "-", "abs", "maximum"})
"""So are these steps of a definition."""
_REFERENCE_TABLE = "kb_reference"
_CHAINS = {"+": "+", "-": "+", "*": "*", "and": "AND", "or": "OR", "minimum": "least", "maximum": "greatest"}
"""The operations that take a list of terms. Those with the same entry can share one."""
_PART_TESTS = ("begins", "ends", "contains")
_ORDER_SIGNS = {operation: sign for sign, operation in TEXT_ORDERS.items()}


class SqlPrinter:
    """A node that is read again becomes a named column, and so does a whole operation whose text is long."""

    def __init__(self, simple: Simplified, needs: Needs, columns: Columns, query: Query) -> None:
        self._simple, self._needs, self._query = simple, needs, query
        self._columns, self._zones = columns
        self._parts: dict[tuple[Operand, object], list[str]] = defaultdict(list)
        for node in needs.uses:
            if isinstance(node, Node) and node.operation in _PART_TESTS:
                (text,) = node.operands
                assert isinstance(text, Node)
                self._parts[text.operands[0], text.setting].append(node.setting)
        self._spellings: dict[tuple[Operand, object], str] = {}
        self._codes: dict[Operand, Printed] = {}
        self._chains: dict[Operand, list[str]] = {}
        self._offers: dict[Node, list[list[str]]] = defaultdict(list)
        self._selected: dict[Node, dict[int, str]] = {}

    def visit(self, node: Node) -> None:
        if node not in self._needs.uses or node.operation in SELECTIONS:
            return
        if node.operation == "offer":
            self._offer(node)
        elif node.operation in _CHAINS and not _negated_among(node):
            # `a + b + c` is gathered as one list, so that the query can lay out a long one in pieces.
            left = node.operands[0]
            is_running = isinstance(left, Node) and _CHAINS.get(left.operation) == _CHAINS[node.operation]
            earlier = self._chains.pop(left, []) if is_running and self._needs.uses[left] == 1 else []
            self._chains[node] = self._terms(node, earlier)
        else:
            self._keep(node, self._expression(node))

    def text(self, operand: Operand, binding: int = CHOICE) -> str:
        """The operand's text, in brackets unless it binds at least this tightly."""
        if isinstance(operand, Node):
            if operand in self._chains:
                self._keep(operand, self._chain(operand, self._chains.pop(operand)))
            return self._codes[operand].within(binding)
        if isinstance(operand, bool):
            return TRUE if operand else FALSE
        if math.isnan(operand):
            return f"CAST(NULL AS {self._query.dialect.double_type})"
        return self._query.number(math.copysign(_INFINITY, operand) if math.isinf(operand) else operand)

    def _keep(self, node: Node, code: Printed) -> None:
        is_short_truth = node.operation in TRUTHS and len(code.text) <= _LONGEST_REPEATED
        text = code.text
        if self._needs.uses[node] > 1 and not is_short_truth:
            text = self._query.let(text, node.name)
        elif self._simple.is_whole(node):
            text = self._query.short(text)
        self._codes[node] = code if text == code.text else Printed(text)

    def _terms(self, node: Node, earlier: list[str]) -> list[str]:
        """Sums and products keep their brackets, since the order changes how they round."""
        (left, right), binding = node.operands, INFIX.get(node.operation, CHOICE)
        terms = earlier or [self.text(left, binding)]
        term = self.text(right, binding + 1)
        if node.operation == "-":
            term = term[1:] if term[0] == "-" else f"-{term}"
        terms.append(term)
        return terms

    def _chain(self, node: Node, terms: list[str]) -> Printed:
        if node.operation in INFIX:
            return Printed(self._query.chain(_CHAINS[node.operation], terms), INFIX[node.operation])
        return Printed(self._query.call(getattr(self._query.dialect, _CHAINS[node.operation]), terms))

    def _expression(self, node: Node) -> Printed:
        """The operations that are written with an operator."""
        operation, text, first = node.operation, self.text, node.operands[0] if node.operands else math.nan
        if operation in _CHAINS:
            among = _negated_among(node)
            return self._among(among, "<>", "NOT IN") if among else self._chain(node, self._terms(node, []))
        if operation in COMPARISONS or operation == "same":
            sign = " = " if operation in ("==", "same") else f" {operation} "
            return Printed(sign.join(text(each, SUM) for each in node.operands), COMPARISON)
        if operation in _PART_TESTS:
            return Printed(self._has_text(operation, text(first), node.setting), COMPARISON)
        if operation in _ORDER_SIGNS:  # The bytes of UTF-8 are in the order of its characters.
            dialect = self._query.dialect
            bound = dialect.text(node.setting)
            return Printed(f"{text(first)}{dialect.bytewise} {_ORDER_SIGNS[operation]} {bound}", COMPARISON)
        match operation:
            case "/":
                return Printed(f"{text(first, PRODUCT)} / {text(node.operands[1], ATOM)}", PRODUCT)
            case "divide":
                return Printed(f"{text(first, PRODUCT)} / nullif({text(node.operands[1])}, 0)", PRODUCT)
            case "among":
                return self._among(node, "=", "IN")
            case "missing":
                return Printed(f"{text(first, SUM)} IS NULL", COMPARISON)
            case "not" if isinstance(first, Node) and first.operation == "missing":
                return Printed(f"{text(first.operands[0], SUM)} IS NOT NULL", COMPARISON)
            case "not":
                return Printed(f"NOT coalesce({text(first)}, {FALSE})", NOT)
        return Printed(atom) if (atom := self._atom(node, first)) else self._composite(node)

    def _atom(self, node: Node, first: Operand) -> str | None:
        """The other primitives, and the composites that SQL has a shorter or a safer way to write."""
        query, text = self._query, self.text
        match node.operation:
            case "column":
                return self._columns[node.setting.name]
            case "zone":
                return self._zones[node.setting]
            case "negative":
                return f"(-{text(first, ATOM)})"
            case "abs" | "floor" | "sqrt" | "ln" | "exp":
                return f"{node.operation}({text(first)})"
            case "rint":
                return query.dialect.nearest_integer.format(text(first, SUM))
            case "at_least":
                bound = text(node.operands[1])
                return f"{query.dialect.greatest}(coalesce({text(first)}, {bound}), {bound})"
            case "choose":
                return choose(*map(text, node.operands))
            case "lookup":
                entries = [(index, text(value)) for index, value in enumerate(node.setting) if value == value]
                return case(entries, of=text(first))
            case "square":
                return f"power({text(first)}, 2)"
            case "finite":
                if not isinstance(first, Node):
                    return text(first if math.isfinite(first) else math.nan)
                name = query.follow(text(first), "part")
                return f"CASE WHEN abs({name}) <= {text(_LARGEST_DOUBLE)} THEN {name} END"
            case "exponential":  # Some databases raise an error on underflow.
                value = query.follow(text(self._made("finite", first)), "operand")
                power = f"exp({case([(f'abs({value}) < {_LARGEST_EXPONENT}', value)])})"
                return choose(f"{value} <= -{_LARGEST_EXPONENT}", text(0.0), power)
            case "real_power":
                return self._real_power(*(query.follow(text(each), "operand") for each in node.operands))
            case "spelled":
                return self._spelled(node)
            case "rank":
                return self._rank(node)
            case "result":
                return self._result(node)
        return None

    def _composite(self, node: Node) -> Printed:
        """Writes out the definition. What it reads twice gets a column."""
        (parameters, graph, uses, _), query = definition(node.operation), self._query
        actual: dict[Operand, Operand] = dict(zip(parameters, node.operands, strict=True))
        # A distance's counts read only the table, so unless they wait, every rule's would be in one step.
        place = query.let if node.operation == "distance" else query.follow
        for parameter in parameters:
            if uses[parameter] > 1 and isinstance(operand := actual[parameter], Node):
                self._codes[operand] = Printed(place(self.text(operand), node.name or parameter.name))
        named = [step for step in graph.nodes if uses[step] > 1 and step.operation not in _REPEATED_STEPS]
        for step in graph.nodes:
            operands = (actual.get(each, each) for each in step.operands)
            actual[step] = made = self._made(step.operation, *operands)
            # A column for the result spares later steps from passing on those that it was made from.
            if step in named or (named and step is graph.nodes[-1]):
                self._codes[made] = Printed(query.follow(self.text(made), step.name or node.name))
        return [self._codes.pop(actual[step]) for step in graph.nodes][-1]

    def _made(self, operation: str, *operands: Operand) -> Node:
        """A node that is no part of the graph, with its text."""
        node = Node(operation, operands)
        self._codes[node] = self._expression(node)
        return node

    def _real_power(self, base: str, exponent: str) -> str:
        """Databases raise an error outside the function's domain, so there its base is made NULL."""
        size = self._query.follow(f"{exponent} * ln(nullif(abs({base}), 0))", "log of power")
        is_real = f"({base} > 0 OR {exponent} = floor({exponent}))"
        is_finite = f"({is_real} AND abs({size}) < {_LARGEST_EXPONENT}) OR ({base} = 0 AND {exponent} >= 0)"
        power = f"power({case([(is_finite, base)])}, {exponent})"
        return choose(f"{size} <= -{_LARGEST_EXPONENT} AND {is_real}", self.text(0.0), power)

    def _rank(self, node: Node) -> str:
        reference, below = node.setting.reference, []
        if not self._query.tables:
            rows = ",\n  ".join(
                f"({', '.join(self.text(math.nan if value is None else value) for value in row.values)})"
                for row in reference.rows
            )
            names = ", ".join(f"c{index}" for index in range(len(reference.attributes)))
            self._query.tables.append(f"{_REFERENCE_TABLE}({names}) AS (VALUES\n  {rows}\n)")
        for concept, own in zip(node.setting.concepts, node.operands, strict=True):
            self._codes[cell := Node("column", ())] = Printed(
                f"c{reference.attributes.index(concept.attribute)}"
            )
            other = concept_key(concept, cell, self._made)
            sides = other, own
            if isinstance(own, Node) and isinstance(other, Node) and own.operation == "negative":
                sides = own.operands[0], other.operands[0]  # This saves work for every reference row.
            order = self.text(self._made("<=", *sides))
            below.append(f"coalesce({order}, {self._columns[concept.attribute]} IS NOT NULL)")
        count = f"(SELECT count(*) FROM {_REFERENCE_TABLE} WHERE {' AND '.join(below)})"
        return self._query.let(f"CAST({count} AS {self._query.dialect.double_type})", "below")

    # Texts

    def _among(self, node: Node, is_one: str, is_any: str) -> Printed:
        texts = ", ".join(map(self._query.dialect.text, node.setting))
        test = f"{is_one} {texts}" if len(node.setting) == 1 else f"{is_any} ({texts})"
        return Printed(f"{self.text(node.operands[0])} {test}", COMPARISON)

    def _has_text(self, operation: str, column: str, part: str) -> str:
        text, size = self._query.dialect.text(part), len(part)
        if operation == "begins":
            return f"substr({column}, 1, {size}) = {text}"
        if operation == "ends":
            return (
                f"substr({column}, {self._query.dialect.greatest}(length({column}) - {size - 1}, 1)) = {text}"
            )
        return f"replace({column}, {text}, '') <> {column}" if size else f"{column} = {column}"

    def _spelled(self, node: Node) -> str:
        (column,), (keeps_case, _) = node.operands, node.setting
        assert isinstance(column, Node)
        if (key := (column, node.setting)) not in self._spellings:
            text = self.text(column)
            self._spellings[key] = spelled(text, column.setting, keeps_case, self._parts[key], self._query)
        return self._spellings[key]

    # Selections

    def _offer(self, node: Node) -> None:
        """Notes the offer's test and its wanted values. With a key, the test is the key where it applies."""
        start, (test, *texts) = node.setting, map(self.text, self._needs.operands(node))
        if start.operation != "first":
            test = self._query.let(
                choose(test, texts.pop(0), self.text(start.operands[0])), f"{start.name} key"
            )
        self._offers[start].append([test, *texts])

    def _result(self, node: Node) -> str:
        start, place = node.setting
        if start not in self._selected:
            places, defaults = self._needs.places[start], list(map(self.text, self._needs.operands(start)))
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
        extreme = getattr(query.dialect, start.operation)
        for piece in query.pieces([offer[0] for offer in offers]):
            keys, *payloads = zip(best, *offers[piece], strict=True)
            key = query.follow(query.call(extreme, keys), f"{start.name} key")
            best = [
                key,
                *(query.follow(case(zip(keys, own, strict=True), key), start.name) for own in payloads),
            ]
        return best


def _negated_among(node: Node) -> Node | None:
    """The `among`, if the node says that a category is known and none of those. That is one test in SQL."""
    match node.operation, *node.operands:
        case "and", Node("not", (Node("missing", known),)), Node("not", (Node("among", tested) as among,)):
            return among if known == tested else None
    return None
