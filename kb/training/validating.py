"""Validates what `learn` and `refit` make, and sets their thresholds on the same folds."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from kb.engine.outcomes import Confusion, kind_of
from kb.engine.table import Examples
from kb.evaluation.labelled import RowRoles, by_class
from kb.grammar.messages import KbError, Note, option, phrase
from kb.grammar.model import RuleSet, Target
from kb.learners.method import Monitor
from kb.learners.thresholds import ThresholdGoal, meet_goal, require_points
from kb.learners.validation import Learner, cross_validate, deal_folds, kept_together, pooled, predict
from kb.record import Validation
from kb.wording import percent

Shares = Mapping[Any, float] | None

_WELL_USED = 0.8
"""A budget of which less than this share is spent needs an explanation."""


def read_goal(recall: Shares, budget: Shares, target: Target) -> ThresholdGoal | None:
    """The one goal that these options state, checked."""
    asked: dict[Literal["recall", "budget"], Shares] = {"recall": recall, "budget": budget}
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
        "rows weighted": examples.weights is not None,
    }
    return ", ".join(text for text, applies in parts.items() if applies) or None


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
    if goal.kind == "budget" and max(flagged, flagged_in_tests) < _WELL_USED * goal.share:
        text += ". The next rows share one chance, and are too many for what is left of the budget"
    return Note("threshold-set", text)
