"""Runs a rule set on typed tables."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kb.engine.assembler import ONE, Assembler
from kb.engine.conditions import ConditionCompiler, Measurable
from kb.engine.machine import Op
from kb.engine.policies import Detail, compile_decisions
from kb.engine.program import Program
from kb.engine.table import Codes, Column, Floats, Table
from kb.engine.trackers import NO_RULE, OTHERWISE, UNDECIDED
from kb.grammar.lowering import Lowering, Test, attributes_of
from kb.grammar.model import Attribute, Otherwise, RuleSet

__all__ = [
    "NO_RULE",
    "OTHERWISE",
    "UNDECIDED",
    "Decisions",
    "Engine",
    "Evaluation",
    "compile_tests",
    "evaluate",
]


@dataclass(frozen=True, eq=False)
class Decisions:
    """One entry a row. An empty confidence is NaN, and so are the scores of an undecided row.

    `rule` indexes `RuleSet.rules`, or is NO_RULE or OTHERWISE. `stage` indexes `RuleSet.stages`; it is their
    count where an `otherwise` line decided.
    """

    classes: Codes
    confidence: Floats
    rule: Codes
    stage: Codes
    scores: Floats | None


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One row a test, one column a table row. `measures` is NaN for tests that measure nothing."""

    holds: NDArray[np.bool_]
    degrees: Floats
    measures: Floats


class Engine:
    """Safe to share between threads. Tables need only the columns of `rules.used_attributes`."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self._programs: dict[Detail, Program] = {}

    def __reduce__(self) -> tuple[type[Engine], tuple[RuleSet]]:
        return Engine, (self.rules,)

    def decide(self, table: Table) -> Codes:
        """Each row's class index, or UNDECIDED."""
        (coded, _), _ = self._program(Detail.CLASS).run(table)
        classes: Codes = coded[0]
        return classes

    def infer(self, table: Table, scores: bool = False) -> Decisions:
        (coded, measured), _ = self._program(Detail.SCORES if scores else Detail.REASON).run(table)
        classes, rule, stage = coded
        confidence = measured[0]
        if (stated := np.isnan(confidence)).any():
            confidence = np.where(stated, self._stated_confidence[rule], confidence)
        class_scores = _fill_scores(measured[1:].T, classes, confidence) if scores else None
        return Decisions(classes, confidence, rule, stage, class_scores)

    def infer_case(self, values: Sequence[float | str | None]) -> tuple[int, float, int, int]:
        """Class, confidence, rule and stage for one row of values, in the order of `used_attributes`."""
        coded, measured = self._program(Detail.REASON).run_case(values)
        rule, confidence = coded.item(1, 0), measured.item(0)
        if math.isnan(confidence):
            confidence = self._stated_confidence.item(rule)
        return coded.item(0), confidence, rule, coded.item(2, 0)

    def coverage(self, table: Table, labels: Codes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each rule, the rows where it holds, and those of them where its conclusion is right."""
        program = self._coverage_program
        labelled = (*table.columns, Column(program.inputs[-1].attribute, labels))
        _, tallies = program.run(Table(labelled, table.row_count))
        return tallies[0::2], tallies[1::2]

    def _program(self, detail: Detail) -> Program:
        if detail not in self._programs:
            self._programs[detail] = compile_decisions(self.rules, detail)
        return self._programs[detail]

    @cached_property
    def _stated_confidence(self) -> Floats:
        """By rule index; OTHERWISE and NO_RULE count from the end."""
        last = self.rules.otherwise
        reachable = all(stage.policy != "bounds" for stage in self.rules.stages)
        otherwise = last.confidence if isinstance(last, Otherwise) and reachable else None
        return np.array([*(rule.confidence for rule in self.rules.rules), otherwise, None], np.float64)

    @cached_property
    def _coverage_program(self) -> Program:
        used = self.rules.used_attributes
        labels = Attribute("+".join(attribute.name for attribute in used) + " labels", "number")
        code = Assembler((*used, labels))
        conditions, lower = ConditionCompiler(self.rules, code), Lowering(self.rules)
        class_index = {name: index for index, name in enumerate(self.rules.classes)}
        for rule in self.rules.rules:
            with code.scope():
                rows = conditions.holds(lower(rule.condition))
                code.tally(rows)
                rows = code.compare(code.column(labels.name), ">=", 0, rows)
                if rule.bound != "at most":
                    rows = code.compare(code.column(labels.name), ">=", class_index[rule.conclusion], rows)
                if rule.bound != "at least":
                    rows = code.compare(code.column(labels.name), "<=", class_index[rule.conclusion], rows)
                code.tally(rows)
        return code.finish()


def _fill_scores(scores: Floats, classes: Codes, confidence: Floats) -> Floats:
    """Where the policy gave no scores, the winner gets its confidence and the others share the rest."""
    if scores.size:
        rows = np.flatnonzero(np.isnan(scores[:, 0]) & (classes != UNDECIDED))
        own = np.nan_to_num(confidence[rows], nan=1.0)
        scores[rows] = ((1 - own) / max(scores.shape[1] - 1, 1))[:, None]
        scores[rows, classes[rows]] = own
    return scores


def evaluate(rules: RuleSet, tests: Sequence[Test], table: Table) -> Evaluation:
    """What each lowered test makes of each row. The table needs only the columns that they use."""
    return compile_tests(rules, tests)(table)


def compile_tests(rules: RuleSet, tests: Sequence[Test]) -> Callable[[Table], Evaluation]:
    """As `evaluate`, for many tables."""
    code = Assembler([rules.attribute_by_name[name] for name in attributes_of(tests)])
    conditions = ConditionCompiler(rules, code)
    outputs = [code.output(dtype, len(tests)) for dtype in (np.int32, np.float64, np.float64)]
    for test, holds, degree, measure in zip(tests, *outputs, strict=True):
        with code.scope():
            code.values(Op.WRITE_CODES, code.constant(1, conditions.holds(test)), out=holds)
            code.values(Op.MULTIPLY, conditions.degree(test), ONE, out=degree)
            measured = conditions.measure(test) if isinstance(test, Measurable) else code.constant(math.nan)
            code.rounded(measured, out=measure)
    program = code.finish()

    def run(table: Table) -> Evaluation:
        (holding, degrees, measures), _ = program.run(table)
        return Evaluation(holding.astype(bool), degrees, measures)

    return run
