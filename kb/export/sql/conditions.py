"""Lowered conditions as SQL expressions, with the engine's arithmetic in the engine's order.

A lowered condition has no `not` above its tests, so a NULL acts as false wherever it arises.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from kb.export.sql.columns import read_columns
from kb.export.sql.query import FALSE, TRUE, Query, choose
from kb.grammar.conditions import Centre
from kb.grammar.lowering import (
    AGREEMENT_SLACK,
    Count,
    Every,
    Fuzzy,
    Measured,
    Member,
    Missing,
    Ranked,
    Some,
    Test,
    Threshold,
    conjuncts,
    is_crisp,
)
from kb.grammar.model import Concept, RuleSet, Term

_REFERENCE = "kb_reference"
_FAR = 20
"""Deviations at which a Gaussian stops falling, as in the engine. PostgreSQL raises an error on underflow."""


class Conditions:
    def __init__(self, rules: RuleSet, query: Query) -> None:
        self._rules, self._query = rules, query
        self._columns = read_columns(rules, query)
        self._number = query.number
        self._zero, self._one = query.number(0), query.number(1)
        self._sigmas = dict(rules.similarity.sigmas) if rules.similarity else {}
        self._ranges = dict(rules.distance.ranges) if rules.distance else {}

    def holds(self, test: Test) -> str:
        match test:
            case Threshold(attribute, operator, value):
                return f"{self._columns[attribute]} {operator} {self._number(value)}"
            case Member(attribute, values, negated):
                return self._among(attribute, values, negated)
            case Missing(attribute, negated):
                return f"{self._columns[attribute]} IS {'NOT ' * negated}NULL"
            case Every(()):
                return TRUE
            case Every(parts) | Some(parts):
                operands = [self._query.short(self.holds(part)) for part in parts]
                return self._query.chain("AND" if isinstance(test, Every) else "OR", operands)
            case Measured(_, _, operator, value):
                return f"{self.measure(test)} {operator} {self._number(value)}"
            case Count(needed):
                return f"{self.measure(test)} >= {needed}"
            case _:
                operator = "<" if test.negated else ">="
                return f"{self._query.rounded(self.measure(test))} {operator} {self._number(0.5)}"

    def degree(self, test: Test) -> str:
        """Never NULL."""
        parts = conjuncts(test)
        gate = self.holds(Every(tuple(part for part in parts if is_crisp(part))))
        factors = [self._query.short(self._soft_degree(part)) for part in parts if not is_crisp(part)]
        return choose(gate, self._query.chain("*", factors or [self._one]), self._zero)

    def measure(self, test: Fuzzy | Measured | Ranked | Count) -> str:
        """A column with the term's degree (NULL where missing), similarity, distance, rank or count."""
        query = self._query
        match test:
            case Fuzzy(term):
                return query.let(self._term_degree(term), f"{term.attribute} is {term.word}")
            case Measured("similarity", centre):
                return query.let(query.rounded(self._similarity(centre)), "similarity")
            case Measured(_, centre):
                return query.let(query.rounded(self._distance(centre)), "distance")
            case Ranked(concepts, gate):
                return query.let(choose(self.holds(gate), self._rank(concepts), self._zero), "rank")
            case Count(_, parts):
                return query.let(self._count([query.short(self.holds(part)) for part in parts]), "met")

    def minus(self, expression: str, number: float) -> str:
        return f"({expression} {'-' if number >= 0 else '+'} {self._number(abs(number))})"

    def _among(self, attribute: str, values: Sequence[str], negated: bool = False) -> str:
        column, texts = self._columns[attribute], [self._query.dialect.text(value) for value in values]
        if not texts:
            return f"{column} IS NOT NULL" if negated else FALSE
        if len(texts) == 1:
            return f"{column} {'<>' if negated else '='} {texts[0]}"
        return f"{column} {'NOT ' * negated}IN ({', '.join(texts)})"

    def _count(self, conditions: Sequence[str]) -> str:
        return self._query.chain("+", [choose(each, self._one, self._zero) for each in conditions])

    def _ramp(self, source: str, threshold: float, slope: float) -> str:
        line = f"{self.minus(source, threshold)} * {self._number(slope)} + {self._number(0.5)}"
        return self._query.least(
            self._query.greatest(f"coalesce({line}, {self._zero})", self._zero), self._one
        )

    def _soft_degree(self, test: Test) -> str:
        query, one = self._query, self._one
        if isinstance(test, Threshold | Measured):
            source = self._columns[test.attribute] if isinstance(test, Threshold) else self.measure(test)
            return self._ramp(source, test.value, (0.5 if test.operator[0] == ">" else -0.5) / test.width)
        if isinstance(test, Fuzzy | Ranked):
            return f"coalesce({f'{one} - ' * test.negated}{self.measure(test)}, {self._zero})"
        assert isinstance(test, Every | Some)
        degrees = [query.short(self.degree(part)) for part in test.parts]
        if isinstance(test, Every):
            return query.least(*degrees)
        if test.negated:
            return f"({one} - {query.chain('*', [f'({one} - {degree})' for degree in degrees])})"
        return query.greatest(*degrees)

    def _term_degree(self, term: Term) -> str:
        column, terms = self._columns[term.attribute], [self._number(term.points[0][1])]
        for (left, low), (right, high) in pairwise(term.points):
            climbed = self._ramp(self.minus(column, left), (right - left) / 2, 1 / (right - left))
            terms.append(f"{climbed} * {self._number(high - low)}")
        return f"CASE WHEN {column} IS NOT NULL THEN {self._query.chain('+', terms)} END"

    def _similarity(self, centre: Centre) -> str:
        terms, far = [], self._number(_FAR)
        for name, value in centre:
            if isinstance(value, str):
                terms.append(self._count([self._among(name, [value])]))
            else:
                scale = self._number(1 / (self._sigmas[name] or 0))
                away = f"coalesce(abs{self.minus(self._columns[name], value)} * {scale}, {far})"
                terms.append(f"exp(power({self._query.least(away, far)}, 2) * {self._number(-0.5)})")
        return f"{self._query.chain('+', terms)} / {self._number(len(centre))}"

    def _distance(self, centre: Centre) -> str:
        query, size = self._query, self._number(len(self._ranges))
        agreeing = query.let(self._count([self._agrees(*pair) for pair in centre]), "agreeing")
        known = query.let(self._count([self.holds(Missing(name, True)) for name, _ in centre]), "known")
        missing, opposed = f"({size} - {known})", f"({known} - {agreeing})"
        drift = (
            f"{missing} * {missing} / {query.greatest(f'{agreeing} + {missing}', self._one)} + "
            f"{opposed} * {opposed} / {query.greatest(f'{missing} + {opposed}', self._one)}"
        )
        return f"(2 * ({missing} + {opposed}) + ({drift})) / {size}"

    def _agrees(self, name: str, value: float | str) -> str:
        if isinstance(value, str):
            return self._among(name, [value])
        assert self._rules.distance
        reach = (self._rules.distance.epsilon + AGREEMENT_SLACK) * (self._ranges[name] or 0)
        return f"abs{self.minus(self._columns[name], value)} <= {self._number(reach)}"

    def _rank(self, concepts: Sequence[Concept]) -> str:
        reference = self._rules.reference
        if not (concepts and reference and reference.rows):
            return self._zero if concepts else self._one
        self._list_reference_rows()
        below = []
        for concept in concepts:
            own, other = self._columns[concept.attribute], f"c{reference.attributes.index(concept.attribute)}"
            if concept.order == "nearest":
                order = f"abs{self.minus(other, concept.centre)} >= abs{self.minus(own, concept.centre)}"
            else:
                order = f"{other} {'<=' if concept.order == 'highest' else '>='} {own}"
            below.append(f"coalesce({order}, {own} IS NOT NULL)")
        count = f"(SELECT count(*) FROM {_REFERENCE} WHERE {' AND '.join(below)})"
        return f"{self._query.let(count, 'below')} / {self._number(len(reference.rows))}"

    def _list_reference_rows(self) -> None:
        if self._rules.reference and not self._query.tables:
            null = f"CAST(NULL AS {self._query.dialect.double_type})"
            rows = ",\n  ".join(
                f"({', '.join(null if value is None else self._number(value) for value in row.values)})"
                for row in self._rules.reference.rows
            )
            names = ", ".join(f"c{index}" for index in range(len(self._rules.reference.attributes)))
            self._query.tables.append(f"{_REFERENCE}({names}) AS (VALUES\n  {rows}\n)")
