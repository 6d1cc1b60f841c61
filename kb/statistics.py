"""Counts what each rule does on rows whose class is known."""

from __future__ import annotations

import numpy as np

from kb.engine.engine import OTHERWISE, Decisions, Engine
from kb.engine.table import Codes, Table
from kb.record import OTHERWISE_LABEL, RuleStatistics


def rule_statistics(
    engine: Engine, table: Table, labels: Codes, decisions: Decisions
) -> dict[str, RuleStatistics]:
    """By label, in file order. `decisions` are the engine's own on the table."""
    rules = engine.rules
    slots = len(rules.rules) + 2  # OTHERWISE and NO_RULE count from the end.
    named = decisions.rule % slots
    decided = np.bincount(named, minlength=slots).tolist()
    decided_right = np.bincount(named[decisions.classes == labels], minlength=slots).tolist()
    holds, holds_right = (counts.tolist() for counts in engine.coverage(table, labels))

    def as_decided(index: int) -> RuleStatistics:
        return RuleStatistics(decided[index], decided_right[index], decided[index])

    policies = [stage.policy for stage in rules.stages for _ in stage.rules]
    statistics = {
        rule.label: as_decided(index)
        if policies[index] == "first"
        else RuleStatistics(holds[index], holds_right[index], decided[index])
        for index, rule in enumerate(rules.rules)
    }
    return statistics | ({OTHERWISE_LABEL: as_decided(OTHERWISE)} if rules.otherwise else {})


def value_ranges(table: Table) -> dict[str, tuple[float, float]]:
    """The least and greatest finite value of each number and date column that has any."""
    finite = (
        (each.name, each.values[np.isfinite(each.values)]) for each in table.columns if not each.is_category
    )
    return {name: (float(values.min()), float(values.max())) for name, values in finite if len(values)}
