"""Runs a rule set on typed tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kb.engine.assembler import assemble
from kb.engine.program import Program
from kb.engine.table import MISSING, Array, Codes, Column, Floats, Table
from kb.grammar.expressions import Expression, Name, sources
from kb.grammar.graph.conditions import Measurable
from kb.grammar.graph.decisions import LoweredRules, lower_rules
from kb.grammar.graph.nodes import Operand
from kb.grammar.graph.stages import NO_RULE, OTHERWISE, REFUSED, STOPPED, UNDECIDED
from kb.grammar.lowering import Lowering, Test, attributes_of
from kb.grammar.model import Attribute, RuleSet

__all__ = [
    "NO_RULE",
    "OTHERWISE",
    "REFUSED",
    "STOPPED",
    "UNDECIDED",
    "Decisions",
    "Engine",
    "Matches",
    "compile_tests",
    "evaluate",
]


@dataclass(frozen=True, eq=False)
class Decisions:
    """What the rules make of each row. `scores` is (rows, classes), and the others have one entry a row.

    `classes` index the target's, or are UNDECIDED. `rule` indexes `RuleSet.rules`, or is NO_RULE or
    OTHERWISE. `stage` indexes `RuleSet.stages`; it is their count where an `otherwise` line decided. An
    empty confidence is NaN, and so are the scores of a row that no stage weighed. A refused row is
    UNDECIDED, and its rule and stage are REFUSED. The stage is STOPPED where another decision gave nothing.

    A numeric target has `amounts`, and its `classes` are 0 where it is decided. `points` come from an `odds`
    line. `listed` has, for each rule of an `all` stage, its class and the rows that get it from that rule.
    `others` has the decisions of the other targets.
    """

    classes: Codes
    confidence: Floats
    rule: Codes
    stage: Codes
    scores: Floats | None
    amounts: Floats | None = None
    points: Floats | None = None
    listed: tuple[tuple[int, Codes], ...] = ()
    others: Mapping[str, Decisions] = field(default_factory=dict)

    def combinations(self, class_count: int) -> tuple[Codes, list[tuple[int, ...]]]:
        """The sets of classes that were decided, after each row's index into them or UNDECIDED.

        Every single class is listed first. Only an `all` stage gives a row several.
        """
        singles: list[tuple[int, ...]] = [(index,) for index in range(class_count)]
        if not self.listed:
            return self.classes, singles
        flags = np.array([rows for _, rows in self.listed], bool).T
        packed = np.ascontiguousarray(np.packbits(flags, axis=1))
        _, firsts, kinds = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), True, True)
        lists = [tuple(self.listed[place][0] for place in np.flatnonzero(flags[row])) for row in firsts]
        index = {own: place for place, own in enumerate(dict.fromkeys([*singles, *filter(None, lists)]))}
        codes = np.array([index.get(own, UNDECIDED) for own in lists], np.int32)[kinds]
        return np.where(codes < 0, self.classes, codes), list(index)


@dataclass(frozen=True, eq=False)
class Matches:
    """How some tests match the rows of a table. Each array is (tests, rows).

    `measures` has a test's similarity, distance, rank, count or term degree, and is NaN for other tests.
    """

    holds: NDArray[np.bool_]
    degrees: Floats
    measures: Floats


class CaseResult(NamedTuple):
    """What one target gets for one case.

    `classes` is empty if the case is undecided. An amount, confidence or points that it lacks are NaN.
    """

    classes: tuple[int, ...]
    amount: float
    confidence: float
    points: float
    rule: int


class Engine:
    """Decides tables that have the columns of `rules.used_attributes`. Threads may share it."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self._deriving: dict[tuple[str, ...], Callable[[Table], Floats]] = {}

    def __reduce__(self) -> tuple[type[Engine], tuple[RuleSet]]:
        return Engine, (self.rules,)

    @cached_property
    def lowered(self) -> LoweredRules:
        """The rules as an expression graph."""
        return lower_rules(self.rules)

    def decide(self, table: Table) -> Array:
        """Each row's class index or UNDECIDED; or, for a numeric target, its amount or NaN."""
        (codes, numbers), _ = self._deciding.run(table)
        decided: Array = (codes if len(codes) else numbers)[0]
        return decided

    def infer(self, table: Table, scores: bool = False) -> Decisions:
        (codes, numbers), _ = (self._scoring if scores else self._inferring).run(table)
        return self._gather(codes, numbers, scores)

    def infer_case(self, values: Sequence[float | str | None]) -> tuple[int, float, int, int]:
        """Class, confidence, rule and stage for one row of values, in the order of `used_attributes`."""
        codes, numbers = self._inferring.run_case(values)
        return codes.item(0), numbers.item(0), codes.item(1, 0), codes.item(2, 0)

    def decide_case(self, values: Sequence[float | str | None]) -> list[CaseResult]:
        """As `infer_case`, with all that each target gets. The main target comes first."""
        codes, numbers = (iter(each[:, 0].tolist()) for each in self._inferring.run_case(values))
        results = []
        for outcome in reversed(self.lowered.outcomes.values()):
            decision, rule, _ = next(codes), next(codes), next(codes)
            listed = tuple(conclusion for conclusion, _ in outcome.listed if next(codes))
            confidence, amount = next(numbers), math.nan if outcome.amount is None else next(numbers)
            points = math.nan if outcome.points is None else next(numbers)
            classes = listed or ((decision,) if decision >= 0 else ())
            results.append(CaseResult(classes, amount, confidence, points, rule))
        return results

    def extended(self, table: Table) -> Table:
        """The table with a column for each `let` and each other target that can be worked out from it."""
        lacking = {each.name for each in self.rules.attributes if each.name not in table}
        derived = [*self.rules.lets, *(each.target.as_attribute() for each in self.rules.others)]
        derived = [each for each in derived if lacking.isdisjoint(self.rules.behind([each.name]))]
        if not derived:
            return table
        key = tuple(each.name for each in derived)
        if key not in self._deriving:
            self._deriving[key] = compile_values(self.rules, [Name(name) for name in key])
        columns = (
            Column(each, np.nan_to_num(values, nan=MISSING) if each.kind == "category" else values)
            for each, values in zip(derived, self._deriving[key](table), strict=True)
        )
        return Table((*(each for each in table.columns if each.name not in key), *columns), table.row_count)

    def coverage(self, table: Table, labels: Codes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each rule, how many rows it holds for, and for how many of those its conclusion is right."""
        program = self._counting
        labelled = (*table.columns, Column(program.inputs[-1].attribute, labels))
        _, tallies = program.run(Table(labelled, table.row_count))
        return tallies[0::2], tallies[1::2]

    def last_stages(self, table: Table, decisions: Decisions) -> Array:
        """The index of the last stage that weighed each row of these decisions, or a negative number.

        A stage at which a row stopped did not weigh it.
        """
        stages = self.rules.stages
        last = np.where(decisions.stage == UNDECIDED, len(stages), decisions.stage)
        if len(stopped := np.flatnonzero(last == STOPPED)):
            stopped_by = self.lowered.main.stopped_by
            assert stopped_by is not None
            program = assemble(self.lowered.graph, self.rules.used_attributes, [stopped_by])
            ((rules,), _), _ = program.run(table.take(stopped))
            last[stopped] = np.cumsum([len(each.rules) for each in stages]).searchsorted(rules, "right") - 1
        return last

    @cached_property
    def _deciding(self) -> Program:
        main = self.lowered.main
        results = ([main.decision], []) if main.amount is None else ([], [main.amount])
        return assemble(self.lowered.graph, self.rules.used_attributes, *results)

    @cached_property
    def _inferring(self) -> Program:
        return self._with_reasons(scores=False)

    @cached_property
    def _scoring(self) -> Program:
        return self._with_reasons(scores=True)

    def _with_reasons(self, scores: bool) -> Program:
        """The main target's outputs come first. `_gather` and `decide_case` read them in this order."""
        codes: list[Operand] = []
        numbers: list[Operand] = []
        for outcome in reversed(self.lowered.outcomes.values()):
            codes += outcome.decision, outcome.rule, outcome.stage, *(rows for _, rows in outcome.listed)
            numbers += (
                outcome.confidence,
                *(each for each in (outcome.amount, outcome.points) if each is not None),
            )
            numbers += outcome.scores if scores else ()
        return assemble(self.lowered.graph, self.rules.used_attributes, codes, numbers)

    def _gather(self, codes: Array, numbers: Array, scores: bool) -> Decisions:
        found = {}
        for name, outcome in reversed(self.lowered.outcomes.items()):
            (classes, rule, stage), lists, codes = np.split(codes, [3, 3 + len(outcome.listed)])
            sizes = 1, outcome.amount is not None, outcome.points is not None, len(outcome.scores) * scores
            (confidence,), amounts, points, chances, numbers = np.split(numbers, np.cumsum(sizes))
            listed = tuple(
                (conclusion, rows) for (conclusion, _), rows in zip(outcome.listed, lists, strict=True)
            )
            figures = next(iter(amounts), None), next(iter(points), None)
            found[name] = Decisions(
                classes, confidence, rule, stage, chances.T if scores else None, *figures, listed
            )
        main = found.pop(next(iter(found)))
        return replace(main, others=dict(reversed(found.items())))

    @cached_property
    def _counting(self) -> Program:
        rules, lower = self.rules, Lowering(self.rules)
        tests = [lower(rule.condition) for rule in rules.rules]
        lowered = lower_rules(rules, attributes_of(tests))
        # The name is longer than that of any attribute that the rules use, so it clashes with none.
        labels = Attribute("+".join(each.name for each in rules.used_attributes) + " labels", "number")
        graph, label = lowered.graph, lowered.graph.column(labels)
        class_index = {name: index for index, name in enumerate(rules.classes)}
        tallies = []
        for rule, test in zip(rules.rules, tests, strict=True):
            holds, own = lowered.conditions.holds(test), class_index.get(rule.conclusion, math.nan)
            low, high = 0 if rule.bound == "at most" else own, math.inf if rule.bound == "at least" else own
            tallies += [holds, graph.within([(label, ">=", low), (label, "<=", high)], holds)]
        return assemble(graph, (*rules.used_attributes, labels), tallies=tallies)


def evaluate(rules: RuleSet, tests: Sequence[Test], table: Table) -> Matches:
    """What each lowered test makes of each row. The table needs only the columns that they use."""
    return compile_tests(rules, tests)(table)


def compile_tests(rules: RuleSet, tests: Sequence[Test]) -> Callable[[Table], Matches]:
    """As `evaluate`, for many tables."""
    lowered = lower_rules(rules, names := attributes_of(tests))
    graph, conditions = lowered.graph, lowered.conditions
    holds = [conditions.holds(test) for test in tests]
    degrees = [conditions.degree(test) for test in tests]
    measures = [
        graph.rounded(conditions.measure(test)) if isinstance(test, Measurable) else math.nan
        for test in tests
    ]
    program = assemble(graph, _inputs(rules, lowered, names), holds, [*degrees, *measures])

    def run(table: Table) -> Matches:
        (codes, numbers), _ = program.run(table)
        return Matches(codes.astype(bool), numbers[: len(tests)], numbers[len(tests) :])

    return run


def compile_values(rules: RuleSet, expressions: Sequence[Expression]) -> Callable[[Table], Floats]:
    """A function that gives the expressions' values in a table, as (expressions, rows).

    A class is its index.
    """
    lowered = lower_rules(rules, names := [source.name for each in expressions for source in sources(each)])
    values = [lowered.conditions.arithmetic.value(each) for each in expressions]
    program = assemble(lowered.graph, _inputs(rules, lowered, names), numbers=values)
    return lambda table: program.run(table)[0][1]


def _inputs(rules: RuleSet, lowered: LoweredRules, names: Sequence[str]) -> list[Attribute]:
    needed = rules.behind([*names, *lowered.graph.columns])
    return [each for each in rules.attributes if each.name in needed]
