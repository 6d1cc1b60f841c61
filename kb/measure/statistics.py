"""Measures what each rule does on rows whose class is known, and the table that it was fitted to."""

import os
from collections.abc import Mapping

import numpy as np

from kb.engine.engine import Decisions, Engine
from kb.engine.table import Array, Codes, Examples, Table
from kb.grammar.model import RuleSet
from kb.record import OTHERWISE_LABEL, RuleStatistics, Training
from kb.tables.options import Data


def rule_statistics(
    engine: Engine, table: Table, labels: Codes, decisions: Decisions
) -> dict[str, RuleStatistics]:
    """What each rule does on the table, by label and in file order. `decisions` are the engine's on it."""
    rules = engine.rules
    right, fell_through = decisions.classes == labels, decisions.stage == len(rules.stages)
    decided, decided_right = tally(rules, decisions), tally(rules, decisions, right)
    holds, holds_right = engine.coverage(table, labels)
    first = np.array([stage.traits.in_order for stage in rules.stages for _ in stage.rules], bool)
    counts = np.where(first, decided, holds), np.where(first, decided_right, holds_right), decided
    statistics = {
        rule.label: RuleStatistics(*map(int, figures))
        for rule, *figures in zip(rules.rules, *counts, strict=True)
    }
    if rules.otherwise:
        rows = int(fell_through.sum())
        statistics[OTHERWISE_LABEL] = RuleStatistics(rows, int(right[fell_through].sum()), rows)
    return statistics


def tally(rules: RuleSet, decisions: Decisions, among: Array | bool = True) -> Array:
    """How many rows each rule decides, of those in the mask `among`. `otherwise nearest` counts for none."""
    by_rule = (decisions.rule >= 0) & (decisions.stage < len(rules.stages)) & among
    return np.bincount(decisions.rule[by_rule], minlength=len(rules.rules))


def training_statistics(rules: RuleSet, examples: Examples) -> dict[str, RuleStatistics]:
    engine, labels = Engine(rules), examples.under(rules.target).labels
    return rule_statistics(engine, examples.table, labels, engine.infer(examples.table))


def describe_training(
    data: Data, fingerprint: str, examples: Examples, rules: RuleSet, left_out: Mapping[str, str]
) -> Training:
    source = os.fspath(data) if isinstance(data, str | os.PathLike) else type(data).__name__
    declared = examples.table.select(name for name in rules.attribute_by_name if name in examples.table)
    return Training(source, fingerprint, examples.row_count, value_ranges(declared), dict(left_out))


def value_ranges(table: Table) -> dict[str, tuple[float, float]]:
    """The least and greatest finite value of each number and date column that has any."""
    finite = (
        (each.name, each.values[np.isfinite(each.values)]) for each in table.columns if not each.is_category
    )
    return {name: (float(values.min()), float(values.max())) for name, values in finite if len(values)}
