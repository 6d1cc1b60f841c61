"""Learns a knowledge base from a table."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kb.base import KnowledgeBase
from kb.engine.table import Examples
from kb.files import Location
from kb.grammar.messages import KbError, Note, phrase
from kb.learners.method import Monitor, Options, read_settings
from kb.learners.pipeline import learn_rules
from kb.learners.registry import DEFAULT_METHOD, find_method
from kb.learners.validation import cross_validate, deal_folds, pooled
from kb.learning.carrying import check_carried, edits_left_behind, options_left_behind, require_valid
from kb.learning.request import LearningRequest
from kb.measure.evaluation import read_costs
from kb.measure.statistics import describe_training, training_statistics
from kb.record import Record, Validation
from kb.store.names import name_from_path
from kb.tables.options import DEFAULTS, Data, ReadOptions


def learn(
    data: Data,
    target: str | None = None,
    method: str = DEFAULT_METHOD,
    *,
    name: str | None = None,
    ignore: Iterable[str] = (),
    bins: int | None = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    crisp: bool = False,
    balanced: bool = False,
    costs: Mapping[Any, float] | None = None,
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
    accuracy on the rest.
    """
    own_settings = read_settings(method, find_method(method).settings, settings or {})
    asked = Options(max_rules, max_conditions, crisp, balanced, seed=seed, settings=own_settings)
    request = LearningRequest(target, ignore, bins, start, options, asked, monitor)
    request.progress("Reading", 0)
    table = request.read(data)
    examples, start = table.examples, request.start
    request.options = chosen = replace(request.options, costs=read_costs(costs or {}, examples.target))
    if start:
        check_carried(start, examples)
    request.progress("Learning", 0)
    rules = learn_rules(examples, method, chosen, request, previous=previous.rules if previous else None)
    if start:
        require_valid(rules, start)
    record = Record(
        method=method,
        settings=request.settings() | _carried_costs(chosen, start),
        seed=chosen.seed,
        training=describe_training(data, table.fingerprint, examples, rules, table.left_out),
        validation=_validate(examples, method, chosen, request) if validate else None,
        statistics=training_statistics(rules, examples),
    )
    if name is None and isinstance(data, str | os.PathLike):
        name = name_from_path(data)
    notes = *request.notes, *options_left_behind(start, record), *edits_left_behind(rules, previous, start)
    return KnowledgeBase(rules, name, record=record, notes=notes)


def _carried_costs(options: Options, start: KnowledgeBase | None) -> dict[str, Any]:
    """The costs of `start`, if its thresholds carry over: they are still judged by those costs."""
    if start is None or options.costs or not any(stage.choices for stage in start.rules.stages):
        return {}
    return {"costs": dict(start.record.costs)} if start.record.costs else {}


def _validate(examples: Examples, method: str, options: Options, monitor: Monitor) -> Validation | None:
    splits = deal_folds(examples, seed=options.seed, holdout_if_large=True)
    try:
        trials = cross_validate(examples, lambda rows: learn_rules(rows, method, options), splits, monitor)
    except KbError as error:
        text = "accuracy was not measured, since part of the table could not be learned from: "
        monitor.note(Note("not-validated", text + phrase(error)))
        return None
    predictions = replace(pooled(trials), costs=options.costs)
    used = Counter(each.name for trial in trials for each in trial.rules.used_attributes)
    interval, curves = predictions.auc_with_interval[1], predictions.curves()
    return Validation(len(splits), predictions.summary, predictions.scores(), interval, curves, dict(used))
