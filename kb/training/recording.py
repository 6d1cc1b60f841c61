"""What `learn` and `refit` record and note of the table that a decision was fitted to."""

import os
from collections.abc import Iterator

import numpy as np

from kb.base import KnowledgeBase
from kb.card import with_band_counts
from kb.engine.engine import Engine
from kb.engine.table import Array, Examples, Table
from kb.evaluation.statistics import rule_statistics, value_ranges
from kb.grammar.messages import Note
from kb.grammar.model import RuleSet
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outsized import CAP, dominant, few_of
from kb.monitoring.population import training_counts
from kb.record import Statistics, Training, by_decision, by_label, file_name
from kb.tables.options import Data
from kb.wording import listed, percent, shown

_NAMED = 5


def describe_training(
    data: Data, fingerprint: str, examples: Examples, for_counts: Table, fitted: RuleSet, whole: RuleSet
) -> Training:
    """`whole` is the file that `fitted` went into. `for_counts` has the examples' rows, as read for drift."""
    table, name = examples.table, examples.target.name
    source = file_name(os.fspath(data)) if isinstance(data, str | os.PathLike) else type(data).__name__
    ranges = value_ranges(table.select(each for each in fitted.attribute_by_name if each in table))
    fuller = [
        each for each in for_counts.columns if each.name not in table or not table[each.name].known().all()
    ]
    columns = {each.name: each for each in (*table.columns, *fuller)}
    counts = training_counts(whole, name, Table(tuple(columns.values()), table.row_count), examples.weights)
    return Training(source, fingerprint, examples.row_count, ranges, target=name, counts=counts)


def training_statistics(rules: RuleSet, examples: Examples, origin: KnowledgeBase | None) -> Statistics:
    """The figures of the fitted rules, and of each decision of `origin` that does not depend on them."""
    engine, labels = Engine(rules), (examples.under(rules.target) if rules.classes else examples).labels
    counted = rule_statistics(engine, examples.table, labels, engine.infer(examples.table), examples.weights)
    own, name = with_band_counts(counted, rules, examples), examples.target.name
    if origin is None or not origin.rules.others:
        return own
    decisions = by_decision(origin.rules, origin.record.statistics)
    for target in decisions:
        if name in origin.rules.behind([target]):
            decisions[target] = {}
    return by_label(origin.rules.with_decider(rules.main), decisions | {name: own})


def heavy_rows(rules: RuleSet, examples: Examples, places: Array) -> Iterator[Note]:
    """Names the few rows that dominate a table of amounts, unless the rules come close to them.

    `places` has each example's place in the table, from 0.
    """
    if examples.target.classes:
        return
    amounts, weights = examples.labels, row_weights(examples, balanced=False)
    is_heavy = dominant(amounts, weights, few_of(amounts)) & (weights > 0)
    if not is_heavy.any():
        return
    errors = np.abs(amounts - Engine(rules).decide(examples.table))
    if not (errors[is_heavy] > CAP * amounts[~is_heavy].std()).any():
        return
    sizes = weights * np.abs(amounts)
    rows = np.flatnonzero(is_heavy)
    rows = rows[np.argsort(-sizes[rows], kind="stable")]
    named = listed([f"row {places[row] + 1} ({amounts[row]:.15g})" for row in rows[:_NAMED]], _NAMED)
    share = f"{percent(sizes[rows].sum() / sizes.sum(), 0)} of the total of {shown(examples.target.name)}"
    if len(rows) == 1:
        text = f"One amount makes up {share}: {named}. It counts in full, so check that it is no slip."
    else:
        text = (
            f"{len(rows):,} amounts make up {share}. They count in full, so check that they are no slips. "
            f"The heaviest are in {named}."
        )
    yield Note("heavy-rows", text)
