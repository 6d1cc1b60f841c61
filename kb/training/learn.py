"""Learns a knowledge base from a table."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from kb.base import KnowledgeBase
from kb.evaluation.labelled import RowRoles, read_costs
from kb.files import Location
from kb.grammar.conditions import Near
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import RuleSet
from kb.learners.linked import put_back
from kb.learners.method import Monitor, Options, read_settings
from kb.learners.pipeline import learn_rules
from kb.learners.registry import DEFAULT_METHOD, find_method
from kb.monitoring.population import counted_attributes
from kb.record import Record
from kb.store import name_from_path
from kb.tables.extras import Count, Weight
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.training.association import proxy_notes
from kb.training.carrying import (
    check_carried,
    edits_left_behind,
    merged_rules,
    options_left_behind,
    require_valid,
)
from kb.training.recording import (
    Shares,
    alerts_note,
    describe_training,
    heavy_rows,
    read_goal,
    require_alerts_meet,
    training_statistics,
    validated,
)
from kb.training.request import LearningRequest


def learn(
    data: Data,
    target: str | None = None,
    method: str = DEFAULT_METHOD,
    *,
    name: str | None = None,
    ignore: Iterable[str] = (),
    bins: int | None = None,
    amount: bool = False,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    crisp: bool = False,
    balanced: bool = False,
    costs: Mapping[Any, float] | None = None,
    recall: Shares = None,
    budget: Shares = None,
    precision: Shares = None,
    weight: Weight = None,
    sample_weight: Weight = None,
    group: str | None = None,
    time: str | None = None,
    count: Count = None,
    exposure: str | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    start: KnowledgeBase | Location | None = None,
    previous: KnowledgeBase | None = None,
    validate: bool = True,
    options: ReadOptions = DEFAULTS,
    monitor: Monitor | None = None,
) -> KnowledgeBase:
    """Learns rules for `target`, by default the last column. Nothing is saved.

    The declarations, definitions, thresholds and `keep` rules of `start` carry over. Rules that are also in
    `previous` or `start` keep their labels. `validate` learns again on parts of the table to measure
    accuracy on the rest. `weight`, `group`, `time` and `count` name columns that describe the rows, and are
    not learned from; `weight` may be an array. `exposure` names the time at risk, by which the result is
    multiplied. `recall`, `budget` or `precision` gives a class and a share, for a threshold or, with the
    method `list`, for rules that flag that class.

    A target with many different numbers is an amount, as is any with `amount`; `bins` cuts it into classes.
    If `start` has several decisions, `target` picks the one to learn, and the others stay as they are.
    """
    own_settings = read_settings(method, find_method(method).settings, settings or {})
    asked = Options(max_rules, max_conditions, crisp, balanced, seed=seed, settings=own_settings)
    roles = RowRoles.of(weight, sample_weight, group, time, count)
    request = LearningRequest(target, ignore, bins, start, options, asked, monitor, roles, amount, exposure)
    request.progress("Reading", 0)
    table = request.read(data, to_count=counted_attributes(request.options.given))
    examples, start = table.examples, request.start
    class_costs: Mapping[str, float] = read_costs(costs or {}, examples.target)
    request.options = chosen = replace(request.options, costs=class_costs, never_used=table.never_used)
    goal = read_goal(recall, budget, precision, examples.target)
    if goal and class_costs:
        raise KbError(
            "bad-option",
            goal.as_option + " and " + option("costs") + " each set the threshold; give one of them",
        )
    if start:
        check_carried(start, chosen.given, examples)
    # Most methods meet a goal by a threshold, which is set once the rules are learned.
    alerts, threshold = (goal, None) if "goal" in find_method(method).obeys else (None, goal)
    chosen = replace(chosen, goal=alerts)
    request.progress("Learning", 0)
    rules = learn_rules(examples, method, chosen, request, _earlier_rules(previous, examples.target.name))
    if start:
        require_valid(put_back(start.rules, rules), start)
    if alerts:
        require_alerts_meet(alerts, rules, examples)
    asked_for = request.settings() | _carried_costs(chosen, start) | (goal.settings() if goal else {})
    record = Record(method, asked_for, chosen.seed)
    validation = None
    if validate or threshold:
        learner = partial(learn_rules, method_name=method, options=chosen)
        class_costs = record.costs_for(rules)
        rules, validation = validated(
            rules, examples, learner, roles, threshold, class_costs, chosen.seed, request
        )
    if alerts:
        request.note(alerts_note(alerts, rules, examples, validation))
    whole = merged_rules(start, rules) if start else rules
    for_counts = table.for_counts.take(table.rows)
    training = describe_training(data, table.fingerprint, examples, for_counts, rules, whole)
    record = replace(
        record,
        training=replace(training, left_out=dict(table.left_out)),
        validation=validation if validate else None,
        statistics=training_statistics(rules, examples, start),
    )
    if name is None and isinstance(data, str | os.PathLike):
        name = name_from_path(data)
    notes = (
        *request.notes,
        *options_left_behind(start, chosen.given, record),
        *edits_left_behind(whole, previous, start, examples.target.name),
        *heavy_rows(rules, examples, table.rows),
        *proxy_notes(rules, examples.table, table.banned),
        *_rows_held(rules),
    )
    return KnowledgeBase(whole, name, record=record, notes=notes)


def _earlier_rules(previous: KnowledgeBase | None, name: str) -> RuleSet | None:
    """The rules whose labels carry on, with the decision for this target as the main one if they have it."""
    if previous is None:
        return None
    has_target = any(each.target.name == name for each in previous.rules.deciders)
    return previous.rules.with_main(name) if has_target else previous.rules


def _rows_held(rules: RuleSet) -> Iterator[Note]:
    has_prototypes = any(
        isinstance(part, Near) for rule in rules.rules for part in rules.walk(rule.condition)
    )
    if has_prototypes or rules.reference:
        kind = "prototypes" if has_prototypes else "reference rows"
        yield Note(
            "holds-rows",
            f"these rules hold values of training rows, as {kind}; guard them as you do the table",
        )


def _carried_costs(options: Options, start: KnowledgeBase | None) -> dict[str, Any]:
    """The costs in the record of an old `start`, if its thresholds carry over: they are judged by those."""
    if start is None or options.costs or options.given.costs or not start.record.costs or start.rules.others:
        return {}
    return {"costs": dict(start.record.costs)} if any(stage.choices for stage in start.rules.stages) else {}
