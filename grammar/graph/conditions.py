"""Where a condition holds, and to what degree, as nodes of the expression graph."""

from collections.abc import Iterable
from itertools import pairwise

from kb.grammar.graph.nodes import Graph, Node, Operand, Ramp
from kb.grammar.lowering import (
    Count,
    Every,
    Fuzzy,
    Measured,
    Member,
    Missing,
    Neutral,
    Ranked,
    Some,
    Test,
    Threshold,
    agreement_reach,
    conjuncts,
    is_crisp,
)
from kb.grammar.model import RuleSet, Term
from kb.grammar.times import DAY, SECOND

Measurable = Fuzzy | Measured | Ranked | Count


class ConditionNodes:
    """Adds the lowered conditions of one rule set to a graph."""

    def __init__(self, rules: RuleSet, graph: Graph) -> None:
        self._rules, self._graph = rules, graph
        sigmas = rules.similarity.sigmas if rules.similarity else ()
        epsilon, ranges = (rules.distance.epsilon, rules.distance.ranges) if rules.distance else (0, ())
        self._sigmas = {name: sigma or 0 for name, sigma in sigmas}
        self._reaches = {name: agreement_reach(epsilon, width or 0) for name, width in ranges}
        self._blank_rows: dict[str, Node] = {}

    def holds(self, test: Test) -> Operand:
        graph = self._graph
        match test:
            case Threshold() | Every():
                return self._all_hold(test.parts if isinstance(test, Every) else [test])
            case Member(attribute, values, negated):
                return graph.among(self._column(attribute), values, negated)
            case Missing(attribute, negated):
                return graph.missing(self._column(attribute), negated)
            case Neutral(plain):
                return self.holds(plain)
            case Some(parts):
                rows: Operand = False
                for part in parts:
                    rows = graph.either(rows, self.holds(part))
                return rows
            case _:
                return self.meets(test, self.measure(test))

    def meets(self, test: Measurable, measure: Operand, where: Operand = True) -> Operand:
        """As `holds`, for a test whose measure is at hand."""
        graph = self._graph
        if isinstance(test, Measured):
            return graph.within([(measure, test.operator, test.value)], where)
        if isinstance(test, Count):
            return graph.within([(measure, ">=", test.needed)], where)
        if isinstance(test, Fuzzy):
            where = graph.both(where, self._known(test.term.attribute))
        return graph.within([(graph.rounded(measure), "<" if test.negated else ">=", 0.5)], where)

    def degree(self, test: Test) -> Operand:
        degree, gate = self.gated_degree(test)
        return self._graph.choose(gate, degree, 0.0)

    def gated_degree(self, test: Test) -> tuple[Operand, Operand]:
        """The degree of the test's soft parts, and where its crisp parts hold. Elsewhere its degree is 0."""
        graph, ramps, others = self._graph, [], []
        parts = conjuncts(test)
        gate = self._all_hold(part for part in parts if is_crisp(part))
        for part in (part for part in parts if not is_crisp(part)):
            plain, ramp = part, Ramp()
            if isinstance(part, Neutral):
                plain, ramp = part.test, Ramp(blanks=self._blanks(part.attribute), stand_in=part.degree)
            if is_crisp(plain):
                gate = graph.both(gate, graph.either(self.holds(plain), ramp.blanks))
                ramps.append(ramp)
            elif isinstance(plain, Threshold):
                ramps.append(
                    ramp._replace(values=self._read(plain), centre=plain.centre, slope=_slope(plain))
                )
            else:
                others.append(part)
        degree = graph.ramps(ramps)
        for part in others:
            degree = graph.multiply(degree, self._soft_degree(part))
        return degree, gate

    def measure(self, test: Measurable) -> Operand:
        """The term's degree, the similarity, the distance, the rank, or how many parts hold."""
        graph = self._graph
        match test:
            case Fuzzy(term):
                return self._term_degree(term)
            case Measured(measure, centre):
                if measure == "similarity":
                    return graph.similarity(centre, self._sigmas)
                return graph.distance(centre, self._reaches)
            case Ranked(concepts, gate):
                rank: Operand = 1.0
                if concepts:
                    assert self._rules.reference
                    reference = self._rules.reference
                    rank = graph.divide(graph.rank(concepts, reference), max(len(reference.rows), 1))
                return graph.choose(self.holds(gate), rank, 0.0)
            case Count(_, parts):
                met: Operand = 0.0
                for part in parts:
                    met = graph.add(met, 1.0, where=self.holds(part))
                return met

    def _column(self, name: str) -> Node:
        return self._graph.column(self._rules.attribute_by_name[name])

    def _known(self, name: str) -> Node:
        return self._graph.missing(self._column(name), negated=True)

    def _blanks(self, name: str) -> Node:
        if name not in self._blank_rows:
            self._blank_rows[name] = self._graph.missing(self._column(name))
        return self._blank_rows[name]

    def _read(self, test: Threshold) -> Node:
        """The test's column, with times rounded down as finely as the test is written."""
        graph, column = self._graph, self._column(test.attribute)
        if test.precision <= SECOND:
            return column
        # Half a second keeps an exact minute from falling just short of a whole number.
        units = graph.add(0.5 / test.precision, column, DAY / test.precision)
        return graph.divide(graph.floor(units), DAY / test.precision)

    def _all_hold(self, tests: Iterable[Test]) -> Operand:
        rows: Operand = True
        bounds = []
        for test in tests:
            test = test.test if isinstance(test, Neutral) else test
            if isinstance(test, Threshold):
                bounds.append((self._column(test.attribute), test.operator, test.value))
            else:
                rows = self._graph.both(rows, self.holds(test))
        return self._graph.within(bounds, rows)

    def _soft_degree(self, test: Test) -> Operand:
        graph = self._graph
        if isinstance(test, Measured):
            measure = self.measure(test)
            for name, stand_in in test.stand_ins:
                measure = graph.add(measure, 1.0, stand_in, self._blanks(name))
            measure = graph.rounded(measure) if test.stand_ins else measure
            if test.width:
                return graph.ramps([Ramp(measure, test.value, _slope(test))])
            return graph.choose(self.meets(test, measure), 1.0, 0.0)
        if isinstance(test, Neutral):
            return graph.choose(self._blanks(test.attribute), test.degree, self.degree(test.test))
        if isinstance(test, Every | Some):
            return self._combined_degree(test)
        assert isinstance(test, Fuzzy | Ranked)
        degree = self._complement(self.measure(test)) if test.negated else self.measure(test)
        if isinstance(test, Fuzzy):
            return graph.choose(self._known(test.term.attribute), degree, 0.0)
        return degree

    def _combined_degree(self, test: Every | Some) -> Operand:
        """The degree of an `or`, a negated `or` or a negated `and`. `gated_degree` handles a plain `and`."""
        graph = self._graph
        degrees = map(self.degree, test.parts)
        if isinstance(test, Some) and test.negated:
            product: Operand = 1.0
            for degree in degrees:
                product = graph.multiply(product, self._complement(degree))
            return self._complement(product)
        result = next(degrees)
        for degree in degrees:
            result = (graph.minimum if isinstance(test, Every) else graph.maximum)(result, degree)
        return result

    def _complement(self, degree: Operand) -> Node:
        return self._graph.add(1.0, degree, -1.0)

    def _term_degree(self, term: Term) -> Operand:
        graph, column = self._graph, self._column(term.attribute)
        degree: Operand = term.points[0][1]
        for (left, low), (right, high) in pairwise(term.points):
            # Measured from the left point, since a midpoint of large values would be inexact.
            offset = graph.add(column, 1.0, -left)
            climbed = graph.ramps([Ramp(offset, (right - left) / 2, 1 / (right - left))])
            degree = graph.add(degree, climbed, high - low)
        return degree


def _slope(test: Threshold | Measured) -> float:
    return (0.5 if test.operator[0] == ">" else -0.5) / test.width
