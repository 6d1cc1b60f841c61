"""Measures what each rule does on rows whose outcome is known."""

from dataclasses import replace

import numpy as np

from kb.engine.engine import Decisions, Engine, compile_tests
from kb.engine.outcomes.summaries import share
from kb.engine.table import Array, Floats, Table
from kb.grammar.lowering import Lowering
from kb.grammar.model import RuleSet
from kb.record import OTHERWISE_LABEL, RuleStatistics

_MOST_CELLS = 2_000_000
"""Rules × rows whose degrees are in memory at once."""


def rule_statistics(
    engine: Engine,
    table: Table,
    labels: Array,
    decisions: Decisions,
    weights: Floats | None = None,
    counts: Floats | None = None,
) -> dict[str, RuleStatistics]:
    """What each rule does on the rows that reach it, by label and in file order.

    `decisions` are the engine's on the table.
    """
    rules = engine.rules
    # What is summed over a rule's rows: whether they were decided rightly or, for a number, their amounts.
    summed = decisions.classes == labels if rules.classes else labels
    fell_through = decisions.stage == len(rules.stages)
    summarise = _statistics if rules.classes else _amount_statistics
    by_row = np.ones(table.row_count) if weights is None else weights
    cases = np.ones(table.row_count) if counts is None else counts
    parts = cases, cases * summed, by_row, by_row * summed
    decided = np.array([tally(rules, decisions, part) for part in parts])
    in_order = np.array([stage.traits.in_order for stage in rules.stages for _ in stage.rules], bool)
    totals = decided
    if not in_order.all():
        covered = _coverage(engine, table, labels, weights, cases, engine.last_stages(table, decisions))
        totals = np.where(in_order, decided, covered)
    statistics = {
        rule.label: summarise(figures, count)
        for rule, figures, count in zip(rules.rules, totals.T.tolist(), decided[0], strict=True)
    }
    if rules.otherwise:
        figures = [float(part[fell_through].sum()) for part in parts]
        statistics[OTHERWISE_LABEL] = summarise(figures, figures[0])
    return statistics


def _statistics(figures: list[float], decided: float) -> RuleStatistics:
    rows, right, weight, right_weight = figures
    counted = RuleStatistics(max(round(rows), int(rows > 0)), round(right), int(decided))
    precision = share(right_weight, weight)
    return counted if precision == counted.precision else replace(counted, weighted_precision=precision)


def _amount_statistics(figures: list[float], decided: float) -> RuleStatistics:
    rows, _, weight, total = figures
    mean = total / weight if weight else None
    return RuleStatistics(max(round(rows), int(rows > 0)), 0, int(decided), mean=mean)


def _coverage(
    engine: Engine, table: Table, labels: Array, weights: Floats | None, cases: Floats, last: Array
) -> Array:
    """For each rule, the rows that it covers and those that it is right on, and then the weight of each.

    The result has shape (4, rules). A row counts up to its `last` stage. A rule that gives points covers each
    row by its degree. For a numeric target, sums of amounts take the place of the rows that are right.
    """
    rules = engine.rules
    by_degree = np.array([stage.traits.accumulates for stage in rules.stages for _ in stage.rules])
    stages = np.array([number for number, stage in enumerate(rules.stages) for _ in stage.rules])
    totals = np.zeros((4, len(stages)))
    if weights is None and not by_degree.any():
        for number in np.unique(last[last >= 0]):
            rows = np.flatnonzero(last == number)
            totals += np.where(stages <= number, engine.coverage(table.take(rows), labels[rows]) * 2, 0)
        return totals
    match = compile_tests(rules, list(map(Lowering(rules), (rule.condition for rule in rules.rules))))
    own = np.array([[(rules.classes or ("",)).index(rule.conclusion)] for rule in rules.rules])
    lowest = np.where([[rule.bound == "at most"] for rule in rules.rules], 0, own)
    highest = np.where([[rule.bound == "at least"] for rule in rules.rules], len(rules.classes), own)
    used = table.select(each.name for each in rules.used_attributes)
    rows = np.flatnonzero(last >= 0)
    for block in np.array_split(rows, 1 + len(rows) * len(own) // _MOST_CELLS):
        matches = match(used.take(block))
        covered = (
            matches.degrees
            if by_degree.all()
            else np.where(by_degree[:, None], matches.degrees, matches.holds)
        )
        if len(rules.stages) > 1:
            covered = np.where(stages[:, None] <= last[block], covered, 0)
        actual = labels[block]
        right = covered * ((lowest <= actual) & (actual <= highest) if rules.classes else actual)
        counts = (
            [covered.sum(axis=1), right.sum(axis=1)]
            if weights is None
            else [covered @ cases[block], right @ cases[block]]
        )
        totals += counts + (counts if weights is None else [covered @ weights[block], right @ weights[block]])
    return totals


def tally(rules: RuleSet, decisions: Decisions, weights: Array | None = None) -> Array:
    """How many rows each rule decides, or their weight. `otherwise nearest` counts for none."""
    by_rule = (decisions.rule >= 0) & (decisions.stage < len(rules.stages))
    return np.bincount(
        decisions.rule[by_rule], None if weights is None else weights[by_rule], len(rules.rules)
    )


def value_ranges(table: Table) -> dict[str, tuple[float, float]]:
    """The least and greatest finite value of each number and date column that has any."""
    finite = (
        (each.name, each.values[np.isfinite(each.values)]) for each in table.columns if not each.is_category
    )
    return {name: (float(values.min()), float(values.max())) for name, values in finite if len(values)}
