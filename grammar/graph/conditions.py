"""Where a condition holds, to what degree, and where it lacks the result of another decision, as nodes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

from kb.grammar.conditions import IsMissing
from kb.grammar.expressions import Chance, Name, sources
from kb.grammar.graph.arithmetic import ArithmeticNodes
from kb.grammar.graph.nodes import Factor, Graph, Node, Operand
from kb.grammar.lowering import (
    LEAST_DEGREE,
    Count,
    Every,
    Fuzzy,
    Lowering,
    Measured,
    Member,
    Missing,
    Neutral,
    Paired,
    Ranked,
    Some,
    Test,
    TextTest,
    Threshold,
    agreement_reach,
    attributes_of,
    conjuncts,
    is_crisp,
)
from kb.grammar.meaning import single_tests
from kb.grammar.model import Decider, RuleSet, Term
from kb.grammar.times import DAY, SECOND

Measurable = Fuzzy | Measured | Ranked | Count


@dataclass
class Derived:
    """What has been worked out so far, by name. A decision's value is its amount, or its class's index.

    `listed` has the further classes of an `all` stage, each with the rows that get it. `zones` has the
    zone of each `let` that is a date. `empty` has the rows without a result, for each decision and chance
    that can lack one, and `needs` has those of them that each `let` reads.
    """

    values: dict[str, Operand] = field(default_factory=dict)
    scores: dict[str, Sequence[Operand]] = field(default_factory=dict)
    listed: dict[str, Sequence[tuple[int, Operand]]] = field(default_factory=dict)
    zones: dict[str, Operand | None] = field(default_factory=dict)
    empty: dict[Name | Chance, Operand] = field(default_factory=dict)
    needs: dict[str, list[Name | Chance]] = field(default_factory=dict)

    def results_behind(self, read: Iterable[Name | Chance]) -> list[Name | Chance]:
        """The keys of `empty` that these columns and chances are, or are worked out from."""
        behind = (each for source in read for each in self.needs.get(source.name, [source]))
        return [each for each in dict.fromkeys(behind) if each in self.empty]


class ConditionNodes:
    """Adds the lowered conditions of one rule set to a graph."""

    def __init__(self, rules: RuleSet, graph: Graph, derived: Derived) -> None:
        self.rules, self.graph, self.derived = rules, graph, derived
        self.lower = Lowering(rules)
        self.arithmetic = self.arithmetic_with({})
        sigmas = rules.similarity.sigmas if rules.similarity else ()
        epsilon, ranges = (rules.distance.epsilon, rules.distance.ranges) if rules.distance else (0, ())
        self._sigmas = {name: sigma or 0 for name, sigma in sigmas}
        self._reaches = {name: agreement_reach(epsilon, width or 0) for name, width in ranges}
        self._blank_rows: dict[str, Node] = {}

    def arithmetic_with(self, given: Mapping[Name, Operand]) -> ArithmeticNodes:
        """Arithmetic in which some further names have these values."""
        return ArithmeticNodes(
            self.graph,
            lambda source: (
                given[source] if isinstance(source, Name) and source in given else self._source(source)
            ),
            lambda name: None if Name(name) in given else self._zone(name),
            lambda condition: self.holds(self.lower(condition)),
        )

    def holds(self, test: Test) -> Operand:
        graph = self.graph
        match test:
            case Threshold() | Every():
                return self._all_hold(test.parts if isinstance(test, Every) else [test])
            case Member(attribute, values, negated) if attribute in self.derived.values:
                rows = self._decided_as(attribute, values)
                return graph.without(self._known(attribute), rows) if negated else rows
            case Member(attribute, values, negated):
                return graph.among(self._input(attribute), values, negated)
            case TextTest(attribute) if attribute in self.derived.values:
                classes = self.rules.attribute_by_name[attribute].categories
                return self._decided_as(attribute, [name for name in classes if test.accepts(name)])
            case TextTest(attribute):
                return graph.containing(self._input(attribute), test)
            case Paired():
                return self._paired(test)
            case Missing(attribute, negated):
                return self._known(attribute) if negated else graph.missing(self.column(attribute))
            case Neutral(plain):
                return self.holds(plain)
            case Some(parts):
                return self._any(map(self.holds, parts))
            case _:
                return self.meets(test, self.measure(test))

    def meets(self, test: Measurable, measure: Operand, where: Operand = True) -> Operand:
        """As `holds`, for a test whose measure is at hand."""
        graph = self.graph
        if isinstance(test, Measured):
            return graph.within([(measure, test.operator, test.value)], where)
        if isinstance(test, Count):
            return graph.within([(measure, ">=", test.needed)], where)
        if isinstance(test, Fuzzy):
            where = graph.both(where, self._known(test.term.attribute))
        return graph.within([(graph.rounded(measure), "<" if test.negated else ">=", 0.5)], where)

    def degree(self, test: Test) -> Operand:
        degree, gate = self.gated_degree(test)
        return self.graph.choose(gate, degree, 0.0)

    def gated_degree(self, test: Test) -> tuple[Operand, Operand]:
        """The degree of the test's soft parts, and where its crisp parts hold. Elsewhere its degree is 0."""
        graph, ramps, others = self.graph, [], []
        parts = conjuncts(test)
        gate = self._all_hold(part for part in parts if is_crisp(part))
        for part in (part for part in parts if not is_crisp(part)):
            plain, ramp = part, Factor()
            if isinstance(part, Neutral):
                plain, ramp = part.test, Factor(blanks=self._blanks(part.attribute), stand_in=part.degree)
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
        graph = self.graph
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
                    assert self.rules.reference
                    reference = self.rules.reference
                    rank = graph.divide(graph.rank(concepts, reference), max(len(reference.rows), 1))
                return graph.choose(self.holds(gate), rank, 0.0)
            case Count(_, parts):
                met: Operand = 0.0
                for part in parts:
                    met = graph.add(met, 1.0, where=self.holds(part))
                return met

    def _input(self, name: str) -> Node:
        return self.graph.column(self.rules.attribute_by_name[name])

    def column(self, name: str) -> Operand:
        if name not in self.derived.values:
            return self._input(name)
        value = self.derived.values[name]
        if self.rules.attribute_by_name[name].kind == "category":
            return self.graph.choose(self.graph.within([(value, ">=", 0)]), value, math.nan)
        return value

    def _source(self, source: Name | Chance) -> Operand:
        if isinstance(source, Name):
            return self.column(source.name)
        classes = self.rules.attribute_by_name[source.name].categories
        return self.derived.scores[source.name][classes.index(source.conclusion)]

    def _zone(self, name: str) -> Operand | None:
        if name in self.derived.values:
            return self.derived.zones.get(name)
        is_date = self.rules.attribute_by_name[name].kind == "date"
        return self.graph.zone(self._input(name)) if is_date else None

    def subject(self, test: Threshold) -> Operand:
        if not test.sides:
            return self.column(test.attribute)
        if len(test.sides) == 1:
            return self.arithmetic.value(*test.sides)
        return self.arithmetic.difference(*test.sides)

    def _known(self, name: str) -> Node:
        return self.graph.missing(self.column(name), negated=True)

    def _any(self, truths: Iterable[Operand]) -> Operand:
        none: Operand = False
        return reduce(self.graph.either, truths, none)

    def _decided_as(self, target: str, classes: Sequence[str]) -> Operand:
        """The rows whose decision is, or lists, one of these classes."""
        places = {self.rules.attribute_by_name[target].categories.index(name) for name in classes}
        plain = [self.graph.equals(self.derived.values[target], place) for place in sorted(places)]
        return self._any([*plain, *(rows for place, rows in self.derived.listed[target] if place in places)])

    def _paired(self, test: Paired) -> Operand:
        graph, names = self.graph, (test.left, test.right)
        decided = [name for name in names if name in self.derived.values]
        if test.operator in ("=", "!=") and not decided:
            left, right = map(self._input, names)
            return graph.same(left, right, test.operator == "!=", any(map(self.rules.keeps_case, names)))
        categories = self.rules.attribute_by_name[(decided or names)[0]].categories
        left, right = (self._place(name, categories) for name in names)
        if test.operator in ("=", "!="):
            same = graph.equals(graph.add(left, right, -1.0), 0)
            return same if test.operator == "=" else graph.without(graph.both(*map(self._known, names)), same)
        return graph.within([(graph.add(left, right, -1.0), test.operator, 0)])

    def _place(self, name: str, categories: Sequence[str]) -> Node:
        """The index of a column's category among these, which is missing for any other."""
        own, place = self.rules.attribute_by_name[name].categories, self.graph.first(math.nan, name=name)
        for index, category in enumerate(categories):
            if category in own or name not in self.derived.values:
                place.offer(self.holds(Member(name, (category,))), index)
        return place.results()[0]

    def _blanks(self, name: str) -> Node:
        if name not in self._blank_rows:
            self._blank_rows[name] = self.graph.missing(self.column(name))
        return self._blank_rows[name]

    def _read(self, test: Threshold) -> Operand:
        """The test's column, with times rounded down as finely as the test is written."""
        graph, column = self.graph, self.subject(test)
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
                bounds.append((self.subject(test), test.operator, test.value))
            else:
                rows = self.graph.both(rows, self.holds(test))
        return self.graph.within(bounds, rows)

    def _soft_degree(self, test: Test) -> Operand:
        graph = self.graph
        if isinstance(test, Measured):
            measure = self.measure(test)
            for name, stand_in in test.stand_ins:
                measure = graph.add(measure, 1.0, stand_in, self._blanks(name))
            measure = graph.rounded(measure) if test.stand_ins else measure
            if test.width:
                return graph.ramps([Factor(measure, test.value, _slope(test))])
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
        graph = self.graph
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
        return self.graph.add(1.0, degree, -1.0)

    def _term_degree(self, term: Term) -> Operand:
        graph, column = self.graph, self.column(term.attribute)
        degree: Operand = term.points[0][1]
        for (left, low), (right, high) in pairwise(term.points):
            # Measured from the left point, since a midpoint of large values would be inexact.
            offset = graph.add(column, 1.0, -left)
            climbed = graph.ramps([Factor(offset, (right - left) / 2, 1 / (right - left))])
            degree = graph.add(degree, climbed, high - low)
        return degree


def _slope(test: Threshold | Measured) -> float:
    return (0.5 if test.operator[0] == ">" else -0.5) / test.width


class Links:
    """The ways in which one decision depends on others that can fail to give a result.

    Such a gap is no blank in the data, so a row must not slip past a test on it. A decision that asks whether
    the other one `is missing` has provided for the gap, and never stops for it.
    """

    def __init__(self, decider: Decider, conditions: ConditionNodes) -> None:
        rules, self._derived, self._graph = conditions.rules, conditions.derived, conditions.graph
        # The engine may skip these nodes, so no stage may share them.
        self._conditions = ConditionNodes(rules, self._graph, self._derived)
        parts = (part for rule in decider.rules for part in rules.walk(rule.condition))
        asked = [Name(part.attribute) for part in parts if isinstance(part, IsMissing)]
        self._provided_for = {each.name for each in self._derived.results_behind(asked)}

    def needed_by(self, tests: Iterable[Test]) -> list[Name | Chance]:
        """The results that these tests read, directly or through a `let`, and that some rows may lack."""
        read: list[Name | Chance] = []
        for test in (single for each in tests for single in single_tests(each)):
            if isinstance(test, Threshold) and test.sides:
                read += (source for side in test.sides for source in sources(side))
            else:
                read += map(Name, attributes_of([test]))
        return [each for each in self._derived.results_behind(read) if each.name not in self._provided_for]

    def could_stop(self, names: Iterable[str]) -> bool:
        return bool(self.needed_by(map(Missing, names)))

    def lacking(self, tests: Iterable[Test]) -> Operand:
        """The rows that lack a result which one of the tests needs."""
        none: Operand = False
        if not self._conditions.rules.inner_conditions:
            return self._without_results(tests)
        singles = (single for each in tests for single in single_tests(each))
        rows = (own for single in singles if (own := self._without_value(single)) is not False)
        return reduce(self._graph.either, rows, none)

    def _without_results(self, tests: Iterable[Test]) -> Operand:
        none: Operand = False
        return reduce(self._graph.either, (self._derived.empty[each] for each in self.needed_by(tests)), none)

    def _without_value(self, test: Test) -> Operand:
        """An `if … then … else` may give a single test its value without the result that is lacking."""
        rows = self._without_results([test])
        if rows is False or not isinstance(test, Threshold):
            return rows
        return self._graph.both(rows, self._graph.missing(self._conditions.subject(test)))

    def unsettled(self, test: Test, is_graded: bool) -> Operand:
        """The rows for which a lacking result could have changed what the test gives."""
        rows = self.lacking([test])
        if rows is False:
            return False
        rows = self._graph.both(rows, self._could_count(test, is_graded))
        if is_graded and not is_crisp(test):
            return rows
        return self._graph.without(rows, self._conditions.holds(test))

    def _could_count(self, test: Test, is_graded: bool) -> Operand:
        graph = self._graph
        if isinstance(test, Every | Some):
            parts = (self._could_count(part, is_graded) for part in test.parts)
            return reduce(graph.both if isinstance(test, Every) else graph.either, parts)
        if isinstance(test, Count):
            met: Operand = 0.0
            for part in test.parts:
                met = graph.add(met, 1.0, where=self._could_count(part, False))
            return graph.within([(met, ">=", test.needed)])
        if is_graded and not is_crisp(test):
            counts = graph.within([(self._conditions.degree(test), ">", LEAST_DEGREE)])
        else:
            counts = self._conditions.holds(test)
        return graph.either(self.lacking([test]), counts)
