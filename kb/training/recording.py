"""What `learn` and `refit` record of a fit: its table, its rules' figures and its validation.

A threshold for a recall, a budget or a precision is set here too, since it needs the same folds.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.card import with_band_counts
from kb.engine.engine import Engine
from kb.engine.outcomes import Confusion, kind_of
from kb.engine.table import Array, Examples, Table
from kb.evaluation.labelled import RowRoles, by_class
from kb.evaluation.statistics import rule_statistics, value_ranges
from kb.grammar.messages import KbError, Note, option, phrase
from kb.grammar.model import RuleSet, Target, multiplies
from kb.learners.dates import trending_date
from kb.learners.method import GoalKind, Monitor, ThresholdGoal
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outliers import OUTLIER_DEVIATIONS, dominant, most_outliers
from kb.learners.thresholds import meet_goal, require_points
from kb.learners.validation import Learner, cross_validate, deal_folds, kept_together, pooled, predict
from kb.monitoring.population import training_counts
from kb.record import Statistics, Training, Validation, by_decision, by_label, file_name
from kb.tables.options import Data
from kb.wording import listed, percent, shown

Shares = Mapping[Any, float] | None

_WELL_USED = 0.8
"""A budget of which less than this share is spent needs an explanation."""
_NAMED = 5
_ROUNDING = 1e-9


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
    return Training(source, fingerprint, examples.case_count, ranges, target=name, counts=counts)


def training_statistics(rules: RuleSet, examples: Examples, origin: KnowledgeBase | None) -> Statistics:
    """The figures of the fitted rules, and of each decision of `origin` that does not depend on them."""
    engine, labels = Engine(rules), (examples.under(rules.target) if rules.classes else examples).labels
    results = engine.infer(examples.table)
    counted = rule_statistics(engine, examples.table, labels, results, examples.weights, examples.counts)
    own, name = with_band_counts(counted, rules, examples), examples.target.name
    if origin is None or not origin.rules.others:
        return own
    decisions = by_decision(origin.rules, origin.record.statistics)
    for target in decisions:
        if name in origin.rules.behind([target]):
            decisions[target] = {}
    return by_label(origin.rules.with_decider(rules.main), decisions | {name: own})


def read_goal(recall: Shares, budget: Shares, precision: Shares, target: Target) -> ThresholdGoal | None:
    """The one goal that these options state, checked."""
    asked: dict[GoalKind, Shares] = {"recall": recall, "budget": budget, "precision": precision}
    goals = [
        ThresholdGoal(kind, name, share)
        for kind, shares in asked.items()
        for name, share in by_class(kind, shares or {}, target).items()
    ]
    if len(goals) > 1:
        both = goals[0].as_option + " and " + goals[1].as_option
        raise KbError("bad-option", both + " each set the threshold; give one of them")
    for goal in goals:
        if not 0 < goal.share <= 1:
            raise KbError("bad-option", goal.as_option + " needs a share above 0 and up to 1, such as 0.9")
        if len(target.classes) < 2:
            raise KbError("bad-option", goal.as_option + " needs a second class for the other rows")
    return goals[0] if goals else None


def validated(
    rules: RuleSet,
    examples: Examples,
    learn: Learner,
    roles: RowRoles,
    goal: ThresholdGoal | None,
    costs: Mapping[str, float],
    seed: int,
    monitor: Monitor,
) -> tuple[RuleSet, Validation | None]:
    """The rules, with the goal's `choose` lines if there is one, and how `learn` does on rows held out."""
    if goal:
        require_points(rules, goal)
    if examples.times is None and (date := trending_date(rules, examples)):
        examples, roles = replace(examples, times=date.values), replace(roles, time=date.name)
        text = (
            f"The rules lean on how late {shown(date.name)} is, and a ramp stays level past its end. So they "
            "were tested on the latest rows."
        )
        monitor.note(Note("validated-by-time", text))
    groups = kept_together(examples)
    splits = deal_folds(examples, seed=seed, holdout_if_large=True)
    try:
        trials = cross_validate(examples, learn, splits, monitor)
    except KbError as error:
        cause = ", since part of the table could not be learned from: " + phrase(error)
        if goal:
            raise KbError(
                "goal-unmet", option(goal.kind) + " has no rows to set a threshold on" + cause
            ) from None
        measured = kind_of(examples.target).words.measured
        monitor.note(Note("not-validated", f"{measured} was not measured" + cause))
        return rules, None
    if goal:
        rules, trials = meet_goal(goal, rules, examples, trials, splits)
    rows = np.concatenate([split.test for split in splits])
    predictions = replace(pooled(trials), costs=costs, groups=None if groups is None else groups[rows])
    predictions = replace(predictions, multiplies=multiplies(rules))
    validation = Validation(
        len(splits),
        predictions.summary,
        predictions.scores(),
        predictions.auc_with_interval[1],
        predictions.curves(),
        dict(Counter(each.name for trial in trials for each in trial.rules.used_attributes)),
        _dealing(roles, examples, has_copies=groups is not None and examples.groups is None),
        examples.target.name,
    )
    if goal:
        monitor.note(_goal_note(goal, predict(rules, examples).confusion, validation.confusion))
    return rules, validation


def _dealing(roles: RowRoles, examples: Examples, has_copies: bool) -> str | None:
    parts = {
        f"testing the latest by {roles.time}": roles.time,
        f"each {roles.group} in one fold": roles.group,
        "identical rows in one fold": has_copies,
        "rows weighted": examples.weights is not None
        and (examples.counts is None or roles.weight is not None),
    }
    return ", ".join(text for text, applies in parts.items() if applies) or None


def require_alerts_meet(goal: ThresholdGoal, rules: RuleSet, examples: Examples) -> None:
    """Refuses alert rules that miss their goal. A precision is asked of the learned rules, not the kept."""
    confusion, name = predict(rules, examples).confusion, goal.conclusion
    flagged, found = confusion.decided_share(name), confusion.by_class()[confusion.classes.index(name)].recall
    if goal.kind == "budget" and flagged > goal.share + _ROUNDING:
        why = f"the kept rules alone flag {percent(flagged)} of the rows"
    elif goal.kind == "recall" and (found or 0) < goal.share - _ROUNDING:
        why = "the options or the kept rules leave too many rows of that class out of reach"
    elif goal.kind == "precision" and all(rule.keep for rule in rules.rules):
        why = "none that was found is right so often"
    else:
        return
    raise KbError("goal-unmet", "no rules meet " + goal.as_option + f": {why}")


def alerts_note(
    goal: ThresholdGoal, rules: RuleSet, examples: Examples, validation: Validation | None
) -> Note:
    def figures(confusion: Confusion) -> str:
        own = confusion.by_class()[confusion.classes.index(goal.conclusion)]
        precision = "" if own.precision is None else f", with a precision of {percent(own.precision)}"
        flagged = percent(confusion.decided_share(own.name))
        return f"flag {flagged} of rows and find {percent(own.recall or 0)}{precision}"

    text = f"on this table, the rules for {goal.conclusion} {figures(predict(rules, examples).confusion)}"
    if validation:
        text += f". On rows not learned from, such rules {figures(validation.confusion)}"
    if all(rule.keep for rule in rules.rules):
        text += ". No new rule was found that is worth its place within the goal"
    return Note("alerts-set", text)


def _goal_note(goal: ThresholdGoal, on_table: Confusion, on_tests: Confusion) -> Note:
    name = goal.conclusion
    flagged, flagged_in_tests = (each.decided_share(name) or 0 for each in (on_table, on_tests))
    found, found_in_tests = (
        each.by_class()[each.classes.index(name)].recall or 0 for each in (on_table, on_tests)
    )
    text = (
        f"on this table, the threshold flags {percent(flagged)} of rows as {name}, and finds "
        f"{percent(found)} of that class. On rows not learned from, flagging {percent(flagged_in_tests)} "
        f"found {percent(found_in_tests)}"
    )
    if goal.kind == "precision":
        precisions = (each.by_class()[each.classes.index(name)].precision for each in (on_table, on_tests))
        text += ". The precision is {} and {}".format(*map(percent, precisions))
    if goal.kind == "budget" and max(flagged, flagged_in_tests) < _WELL_USED * goal.share:
        text += ". The next rows share one chance, and are too many for what is left of the budget"
    return Note("threshold-set", text)


def heavy_rows(rules: RuleSet, examples: Examples, places: Array) -> Iterator[Note]:
    """Names the few rows that dominate a table of amounts, unless the rules come close to them.

    `places` has each example's place in the table, from 0.
    """
    if examples.target.classes:
        return
    amounts, weights = examples.labels, row_weights(examples, balanced=False)
    is_heavy = dominant(amounts, weights, most_outliers(amounts)) & (weights > 0)
    if not is_heavy.any():
        return
    errors = np.abs(amounts - Engine(rules).decide(examples.table))
    if not (errors[is_heavy] > OUTLIER_DEVIATIONS * amounts[~is_heavy].std()).any():
        return
    sizes = weights * np.abs(amounts)
    rows = np.flatnonzero(is_heavy)
    rows = rows[np.argsort(-sizes[rows], kind="stable")]
    heaviest = dict.fromkeys(f"row {places[row] + 1} ({amounts[row]:.15g})" for row in rows[:_NAMED])
    named = listed(list(heaviest), _NAMED)
    share = f"{percent(sizes[rows].sum() / sizes.sum(), 0)} of the total of {shown(examples.target.name)}"
    if len(rows) == 1:
        text = f"One amount makes up {share}: {named}. It counts in full, so check that it is no slip."
    else:
        text = (
            f"{len(rows):,} amounts make up {share}. They count in full, so check that they are no slips. "
            f"The heaviest are in {named}."
        )
    yield Note("heavy-rows", text)
