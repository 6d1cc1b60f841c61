"""What a page is about: the rules as it may show them, and one decision measured on a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.card import with_band_counts
from kb.changes.lines import Change
from kb.checking.on_data import check_rows
from kb.checking.on_text import check_text
from kb.engine.table import Examples, Floats
from kb.evaluation.evaluate import Evaluation, evaluate_rows, with_subgroups
from kb.evaluation.labelled import Labelled, RowRoles, read_rows, targets_in
from kb.grammar.checks import Findings
from kb.grammar.conditions import Condition, Near, substitute, walk
from kb.grammar.messages import Note
from kb.grammar.model import Attribute, Rule, RuleSet, Stage
from kb.listing.layout import PAGE, Listing, lay_out
from kb.listing.records import attribute_rows
from kb.monitoring.drift import against_training, stored_counts
from kb.monitoring.result import Drift
from kb.record import Statistics
from kb.report.effects import Importance, importances
from kb.tables.binding import read_table
from kb.tables.extras import Weight
from kb.tables.formats.opening import open_source
from kb.tables.options import Data, ReadOptions

_HIDDEN = "…"
_CENTRE_OPENINGS = ("similarity to (", "distance to (")


@dataclass(frozen=True, eq=False)
class Reported:
    """`base` is the decision of the `whole` file that is measured, and `rows` are those with its outcome.

    `findings` and `drift` are of the whole file, as far as the table has its columns. `lacks_counts` says
    that drift was wanted, for new rows and learned rules, but that there was nothing to compare with.
    `by` names a column of the rows, whose groups are compared.
    """

    whole: KnowledgeBase
    base: KnowledgeBase
    findings: Findings
    training_rows: bool = False
    data: Data | None = None
    data_name: str = ""
    options: ReadOptions = ReadOptions()
    rows: Labelled | None = None
    drift: Drift | None = None
    lacks_counts: bool = False
    by: str | None = None

    @cached_property
    def shown(self) -> RuleSet:
        """The rules of the whole file, as the page may show them."""
        return self.whole.rules if self.training_rows else _without_rows(self.whole.rules)

    @property
    def hides_rows(self) -> bool:
        return self.shown != self.whole.rules

    @cached_property
    def listing(self) -> Listing:
        return lay_out(self.shown, self.statistics, PAGE)

    @property
    def lists_every_rule(self) -> bool:
        return len(self.listing.shown) == len(self.shown.written_rules)

    @cached_property
    def attributes(self) -> dict[str, dict[str, Any]]:
        return {row["attribute"]: row for row in attribute_rows(self.whole.rules, self.base.ranges)}

    @property
    def is_amount(self) -> bool:
        return bool(self.base.rules.target and not self.base.classes)

    @property
    def costs(self) -> Mapping[str, float]:
        return self.base.record.costs_for(self.base.rules)

    @cached_property
    def evaluation(self) -> Evaluation | None:
        if not self.rows:
            return None
        result = evaluate_rows(self.base.engine, self.base.record, self.rows)
        return result if self.by is None else with_subgroups(result, self.rows.table[self.by], self.options)

    @cached_property
    def statistics(self) -> Statistics:
        """The rules' figures on the table, or else those that were stored at learning."""
        if not (self.rows and self.evaluation):
            return self.base.record.statistics
        examples = Examples(self.rows.table, self.base.target, self.rows.labels, self.rows.weights)
        return with_band_counts(self.evaluation.statistics, self.base.rules, examples)

    @property
    def row_count(self) -> int:
        """How many rows the statistics are of, or 0 if there are none."""
        if self.rows:
            return self.rows.table.row_count
        record = self.base.record
        return record.training.row_count if record.training and record.statistics else 0

    @property
    def counted_on(self) -> str:
        return self.data_name if self.rows else "the training table"

    @cached_property
    def importances(self) -> list[Importance]:
        return importances(self.base, self.statistics, self.rows)

    @property
    def class_of_interest(self) -> str:
        """Of two classes, the one that has the ROC curve, or else the one that costs more to miss."""
        for measured in (self.base.record.validation, self.evaluation):
            if measured and measured.curves:
                return measured.curves[0].name
        return max(reversed(self.base.classes), key=lambda name: self.costs.get(name, 1))


def read_subject(
    whole: KnowledgeBase,
    target: str | None,
    data: Data | None,
    data_name: str,
    options: ReadOptions,
    weight: Weight,
    training_rows: bool,
    by: str | None = None,
    value: str | None = None,
) -> Reported:
    """Picks the decision to measure, and reads and checks the table for it as the commands do."""
    base = _decision(whole, target or whole.record.fitted_target(whole.rules))
    if data is None:
        return Reported(whole, base, check_text(whole.rules, whole.ranges), training_rows)
    if target is None and whole.rules.others and (names := targets_in(data, whole.rules, options)):
        base = base if base.target.name in names else _decision(whole, names[-1])
    rows = read_rows(base.rules, data, options, RowRoles(weight), [] if by is None else [by], value=value)
    labels = {base.target.name: rows.labels}
    if not whole.rules.others:
        runnable, findings = whole, check_rows(whole, rows.table, labels, rows.fingerprint)
    elif _has_all_columns(whole, data, options):
        table = read_table(data, whole.rules.used_attributes, options=options).table.take(rows.rows)
        runnable, findings = whole, check_rows(whole, table, labels, rows.fingerprint)
    else:
        runnable, findings = replace(base, record=whole.record), _check_part(whole, base, rows)
    subject = Reported(whole, base, findings, training_rows, data, data_name, options, rows, by=by)
    training = whole.record.training
    if not training or training.fingerprint == rows.fingerprint:
        return subject
    if not stored_counts(runnable):
        return replace(subject, lacks_counts=True)
    drift = against_training(runnable, data, options, _all_weights(data, options, weight))
    return replace(subject, drift=drift)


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


def _without_rows(rules: RuleSet) -> RuleSet:
    """Takes out the training rows that rules can be made of: prototypes' centres, and reference rows."""

    if not (rules.reference or rules.similarity or rules.distance):
        return rules

    def rule(each: Rule) -> Rule:
        return replace(each, condition=_without_centres(each.condition)) if each.condition else each

    def hidden(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        return tuple(replace(stage, rules=tuple(map(rule, stage.rules))) for stage in stages)

    return replace(
        rules,
        definitions=tuple(
            replace(each, condition=_without_centres(each.condition)) for each in rules.definitions
        ),
        deciders=tuple(replace(each, stages=hidden(each.stages)) for each in rules.deciders),
        reference=rules.reference and replace(rules.reference, rows=()),
    )


def _without_centres(condition: Condition) -> Condition:
    hidden: dict[Condition, Condition] = {
        part: replace(part, centre=tuple((name, _HIDDEN) for name, _ in part.centre))
        for part in walk(condition)
        if isinstance(part, Near)
    }
    return substitute(condition, hidden) if hidden else condition


def change_without_rows(change: Change) -> Change:
    """The change without its lines of text, if they spell out a centre."""
    has_centre = any(opening in f"{change.before} {change.after}" for opening in _CENTRE_OPENINGS)
    return replace(change, before=None, after=None) if has_centre else change
