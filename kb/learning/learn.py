"""Learns a knowledge base from a table."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kb.base import KnowledgeBase
from kb.engine.table import Examples
from kb.files import Location
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor, Options, read_settings
from kb.learners.pipeline import learn_rules
from kb.learners.registry import DEFAULT_METHOD, find_method
from kb.learners.validation import affordable_splits, cross_validate, pooled_confusion
from kb.learning.carrying import check_carried, edits_left_behind, options_left_behind, require_valid
from kb.loading import load
from kb.measure.evaluation import read_costs
from kb.measure.statistics import describe_training, training_statistics
from kb.record import Record, Validation
from kb.store.names import name_from_path
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.tables.training.examples import read_examples


class _Recorder(Monitor):
    """Keeps the notes that it passes on."""

    def __init__(self, listener: Monitor | None) -> None:
        self.listener = listener or Monitor()
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.listener.note(text)

    def progress(self, task: str, done: float, total: float | None = None) -> None:
        self.listener.progress(task, done, total)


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

    `start` is `--from`: its declarations, definitions, thresholds and `keep` rules carry over. Rules that
    are also in `previous` or `start` keep their labels. `validate` learns again on parts of the table
    to measure accuracy on the rest.
    """
    start = None if start is None else load(start)
    chosen = Options(
        max_rules=max_rules,
        max_conditions=max_conditions,
        crisp=crisp,
        balanced=balanced,
        seed=int(seed),
        settings=read_settings(method, find_method(method).settings, settings or {}),
        given=start.rules if start else RuleSet(),
    )
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)
    recorder = _Recorder(monitor)
    recorder.progress("Reading", 0)
    reading = read_examples(data, target, ignore, given=chosen.given, bins=bins, options=options)
    for text in reading.notes:
        recorder.note(text)

    examples = reading.examples
    chosen = replace(chosen, costs=read_costs(costs or {}, examples.target))
    if start:
        check_carried(start, examples)
    recorder.progress("Learning", 0)
    rules = learn_rules(examples, method, chosen, recorder, previous=previous.rules if previous else None)
    if start:
        require_valid(rules, start)
    record = Record(
        method=method,
        settings=_settings(chosen, ignore, bins, start, options) | _carried_costs(chosen, start),
        seed=chosen.seed,
        training=describe_training(data, reading.fingerprint, examples, rules, reading.left_out),
        validation=_validate(examples, method, chosen, recorder) if validate else None,
        statistics=training_statistics(rules, examples),
    )
    if name is None and isinstance(data, str | os.PathLike):
        name = name_from_path(data)
    notes = recorder.notes + (options_left_behind(start, record) if start else [])
    return KnowledgeBase(
        rules, name, record=record, notes=(*notes, *edits_left_behind(rules, previous, start))
    )


def _carried_costs(options: Options, start: KnowledgeBase | None) -> dict[str, Any]:
    """Thresholds that carry over are still judged by the costs that they were made for."""
    if start is None or options.costs or not any(stage.choices for stage in start.rules.stages):
        return {}
    return {"costs": dict(start.record.costs)} if start.record.costs else {}


def _validate(examples: Examples, method: str, options: Options, monitor: Monitor) -> Validation | None:
    splits = affordable_splits(examples.labels, seed=options.seed)
    try:
        trials = cross_validate(examples, lambda rows: learn_rules(rows, method, options), splits, monitor)
    except KbError as error:
        monitor.note(f"accuracy was not measured, since part of the table could not be learned from: {error}")
        return None
    return Validation(len(splits), pooled_confusion(examples, trials))


def _settings(
    options: Options, ignore: list[str], bins: int | None, start: KnowledgeBase | None, reading: ReadOptions
) -> dict[str, Any]:
    """What was asked for, in plain values. An option left at its default is left out; a setting never is."""
    asked = {
        "ignore": ignore,
        "bins": bins and int(bins),
        "max_rules": options.max_rules and int(options.max_rules),
        "max_conditions": options.max_conditions and int(options.max_conditions),
        "crisp": bool(options.crisp),
        "balanced": bool(options.balanced),
        "costs": options.costs,
        "from": start and start.reference,
        "reading": {key: value for key, value in vars(reading).items() if value != getattr(DEFAULTS, key)},
        "set": options.settings,
    }
    return {key: value for key, value in asked.items() if value}
