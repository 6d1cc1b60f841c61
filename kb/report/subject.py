"""Picks the decision that the page measures, and reads and checks a table for it as the commands do."""

from dataclasses import dataclass, replace

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.table import Floats
from kb.evaluation.labelled import Labelled, RowRoles, read_rows, targets_in
from kb.grammar.checks import Findings
from kb.grammar.messages import Note
from kb.grammar.model import Attribute
from kb.monitoring.drift import against_training, stored_counts
from kb.monitoring.result import Drift
from kb.review.on_data import check_rows
from kb.review.on_text import check_text
from kb.tables.binding import read_table
from kb.tables.extras import Weight
from kb.tables.formats.opening import open_source
from kb.tables.options import Data, ReadOptions


@dataclass(frozen=True, eq=False)
class MeasuredDecision:
    """One decision and those that it uses, with the rows that have its outcome.

    `findings` and `drift` are of the whole file, as far as the table has its columns. `lacks_counts` says
    that drift was wanted, for new rows and learned rules, but that there was nothing to compare with.
    """

    base: KnowledgeBase
    findings: Findings
    rows: Labelled | None = None
    drift: Drift | None = None
    lacks_counts: bool = False


def read_measured(
    whole: KnowledgeBase, target: str | None, data: Data | None, options: ReadOptions, weight: Weight
) -> MeasuredDecision:
    base = _decision(whole, target or whole.record.fitted_target(whole.rules))
    if data is None:
        return MeasuredDecision(base, check_text(whole.rules, whole.ranges))
    if target is None and whole.rules.others and (names := targets_in(data, whole.rules, options)):
        base = base if base.target.name in names else _decision(whole, names[-1])
    rows = read_rows(base.rules, data, options, RowRoles(weight))
    labels = {base.target.name: rows.labels}
    if not whole.rules.others:
        runnable, findings = whole, check_rows(whole, rows.table, labels, rows.fingerprint)
    elif _has_all_columns(whole, data, options):
        table = read_table(data, whole.rules.used_attributes, options=options).table.take(rows.rows)
        runnable, findings = whole, check_rows(whole, table, labels, rows.fingerprint)
    else:
        runnable, findings = replace(base, record=whole.record), _check_part(whole, base, rows)
    training = whole.record.training
    if not training or training.fingerprint == rows.fingerprint:
        return MeasuredDecision(base, findings, rows)
    if not stored_counts(runnable):
        return MeasuredDecision(base, findings, rows, lacks_counts=True)
    drift = against_training(runnable, data, options, _all_weights(data, options, weight))
    return MeasuredDecision(base, findings, rows, drift)


def _decision(whole: KnowledgeBase, name: str | None) -> KnowledgeBase:
    """As `kb eval` runs it, without requiring what only other decisions need."""
    base = whole.only(name)
    return replace(base, rules=whole.rules.with_main(base.target.name).only()) if whole.rules.others else base


def _has_all_columns(whole: KnowledgeBase, data: Data, options: ReadOptions) -> bool:
    names = [each.name for each in whole.rules.used_attributes]
    with open_source(data, options, names) as source:
        return None not in source.lookup.find_each(names)


def _check_part(whole: KnowledgeBase, base: KnowledgeBase, rows: Labelled) -> Findings:
    """The checks of the whole text, and what the table adds to them for one decision."""
    on_text, known = check_text(whole.rules), check_text(base.rules)
    on_data = check_rows(base, rows.table, {base.target.name: rows.labels}, rows.fingerprint)
    text = "the table lacks columns that other decisions need, so only the text of those was checked"
    notes = [*on_text.notes, *(each for each in on_data.notes if each not in known.notes)]
    return Findings(
        [*on_text, *(each for each in on_data if each not in known)], [*notes, Note("text-only", text)]
    )


def _all_weights(data: Data, options: ReadOptions, weight: Weight) -> Floats | None:
    """The weight of every row. One without an outcome need have none, and then does not count."""
    if weight is None:
        return None
    if isinstance(weight, str):
        weight = read_table(data, [Attribute(weight, "number")], options=options).table[weight].values
    weights = np.asarray(weight, float)
    return np.where(np.isfinite(weights) & (weights > 0), weights, 0)
