"""Runs a rule set on typed tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kb.engine.assembler import assemble
from kb.engine.program import Program
from kb.engine.table import Codes, Column, Floats, Table
from kb.grammar.graph.conditions import ConditionNodes, Measurable
from kb.grammar.graph.nodes import Graph
from kb.grammar.graph.stages import NO_RULE, OTHERWISE, REFUSED, UNDECIDED, Outcome, lower_stages
from kb.grammar.lowering import Lowering, Test, attributes_of
from kb.grammar.model import Attribute, RuleSet

__all__ = [
    "NO_RULE",
    "OTHERWISE",
    "REFUSED",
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
    UNDECIDED, and its rule and stage are REFUSED.
    """

    classes: Codes
    confidence: Floats
    rule: Codes
    stage: Codes
    scores: Floats | None


@dataclass(frozen=True, eq=False)
class Matches:
    """How some tests match the rows of a table. Each array is (tests, rows).

    `measures` has a test's similarity, distance, rank, count or term degree, and is NaN for other tests.
    """

    holds: NDArray[np.bool_]
    degrees: Floats
    measures: Floats


class Engine:
    """Decides tables that have the columns of `rules.used_attributes`. Threads may share it."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules

    def __reduce__(self) -> tuple[type[Engine], tuple[RuleSet]]:
        return Engine, (self.rules,)

    @cached_property
    def outcome(self) -> Outcome:
        """The rules as an expression graph."""
        return lower_stages(self.rules)

    def decide(self, table: Table) -> Codes:
        """Each row's class index, or UNDECIDED."""
        (codes, _), _ = self._deciding.run(table)
        classes: Codes = codes[0]
        return classes

    def infer(self, table: Table, scores: bool = False) -> Decisions:
        ((classes, rule, stage), numbers), _ = (self._scoring if scores else self._inferring).run(table)
        return Decisions(classes, numbers[0], rule, stage, numbers[1:].T if scores else None)

    def infer_case(self, values: Sequence[float | str | None]) -> tuple[int, float, int, int]:
        """Class, confidence, rule and stage for one row of values, in the order of `used_attributes`."""
        codes, numbers = self._inferring.run_case(values)
        return codes.item(0), numbers.item(0), codes.item(1, 0), codes.item(2, 0)

    def coverage(self, table: Table, labels: Codes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each rule, how many rows it holds for, and for how many of those its conclusion is right."""
        program = self._counting
        labelled = (*table.columns, Column(program.inputs[-1].attribute, labels))
        _, tallies = program.run(Table(labelled, table.row_count))
        return tallies[0::2], tallies[1::2]

    @cached_property
    def _deciding(self) -> Program:
        return assemble(self.outcome.graph, self.rules.used_attributes, [self.outcome.decision])

    @cached_property
    def _inferring(self) -> Program:
        return self._with_reasons(scores=False)

    @cached_property
    def _scoring(self) -> Program:
        return self._with_reasons(scores=True)

    def _with_reasons(self, scores: bool) -> Program:
        outcome = self.outcome
        codes = outcome.decision, outcome.rule, outcome.stage
        numbers = outcome.confidence, *(outcome.scores if scores else ())
        return assemble(outcome.graph, self.rules.used_attributes, codes, numbers)

    @cached_property
    def _counting(self) -> Program:
        rules, graph = self.rules, Graph()
        # The name is longer than that of any attribute that the rules use, so it clashes with none.
        labels = Attribute("+".join(each.name for each in rules.used_attributes) + " labels", "number")
        conditions, lower, label = ConditionNodes(rules, graph), Lowering(rules), graph.column(labels)
        class_index = {name: index for index, name in enumerate(rules.classes)}
        tallies = []
        for rule in rules.rules:
            holds, own = conditions.holds(lower(rule.condition)), class_index[rule.conclusion]
            low, high = 0 if rule.bound == "at most" else own, math.inf if rule.bound == "at least" else own
            tallies += [holds, graph.within([(label, ">=", low), (label, "<=", high)], holds)]
        return assemble(graph, (*rules.used_attributes, labels), tallies=tallies)


def evaluate(rules: RuleSet, tests: Sequence[Test], table: Table) -> Matches:
    """What each lowered test makes of each row. The table needs only the columns that they use."""
    return compile_tests(rules, tests)(table)


def compile_tests(rules: RuleSet, tests: Sequence[Test]) -> Callable[[Table], Matches]:
    """As `evaluate`, for many tables."""
    graph = Graph()
    conditions = ConditionNodes(rules, graph)
    holds = [conditions.holds(test) for test in tests]
    degrees = [conditions.degree(test) for test in tests]
    measures = [
        graph.rounded(conditions.measure(test)) if isinstance(test, Measurable) else math.nan
        for test in tests
    ]
    attributes = [rules.attribute_by_name[name] for name in attributes_of(tests)]
    program = assemble(graph, attributes, holds, [*degrees, *measures])

    def run(table: Table) -> Matches:
        (codes, numbers), _ = program.run(table)
        return Matches(codes.astype(bool), numbers[: len(tests)], numbers[len(tests) :])

    return run
