"""Fits a knowledge base's points and confidences again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from kb.base import KnowledgeBase
from kb.engine.outcomes import MEASURES, kind_of, score_text
from kb.engine.table import Examples
from kb.evaluation.labelled import RowRoles, choose_decision, read_rows, require_one_outcome
from kb.files import Location
from kb.grammar.messages import KbError, Note, Phrase, command_text, option
from kb.grammar.model import RuleSet, Target, multiplies
from kb.learners.linked import put_back
from kb.learners.method import GOAL_KINDS
from kb.learners.refit import refit_rules
from kb.learners.validation import predict
from kb.loading import load
from kb.monitoring.population import counted_attributes
from kb.record import Record, Training
from kb.tables.cells.readers import refuse_date
from kb.tables.extras import Count, Weight
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.training.carrying import merged_rules, require_valid
from kb.training.recording import (
    Shares,
    describe_training,
    heavy_rows,
    read_goal,
    training_statistics,
    validated,
)
from kb.training.request import NoteKeeper, refuse_formula_points, require_own_stages
from kb.wording import counted

_OF_ONE_FIT = ("weight", "group", "time", "count", *GOAL_KINDS)
"""The settings that a refit does not inherit."""


def refit(
    base: KnowledgeBase | Location,
    data: Data,
    *,
    target: str | None = None,
    balanced: bool | None = None,
    recall: Shares = None,
    budget: Shares = None,
    precision: Shares = None,
    weight: Weight = None,
    sample_weight: Weight = None,
    group: str | None = None,
    time: str | None = None,
    count: Count = None,
    options: ReadOptions = DEFAULTS,
) -> KnowledgeBase:
    """Fits points and confidences to `data`. Conditions and `keep` rules stay, and nothing is saved.

    Classes weigh as they did when `base` was learned, unless `balanced` says otherwise. With `group`, `time`,
    or a goal such as `budget`, the fitting is also validated as in `learn`, but with the conditions fixed.
    `target` picks one decision of several, and the others stay as they are.
    """
    base = load(base)
    given = choose_decision(base.rules, target)
    if not (given.target and (given.stages or given.otherwise)):
        how = Phrase("`kb.learn(data, start=base)`", f"`kb learn DATA --from {command_text(base.reference)}`")
        raise KbError("no-rules", f"{base.reference} has no rules to fit. " + how + " learns some.")
    require_one_outcome(given)
    refuse_date(given.target)
    require_own_stages(given)
    refuse_formula_points(given.rules)
    _require_points(given, given.target)
    old = base.record.about(base.rules, given.target.name)
    if balanced is None:
        balanced = bool(old.settings.get("balanced"))
    roles = RowRoles.of(weight, sample_weight, group, time, count)
    goal = read_goal(recall, budget, precision, given.target)
    reading = read_rows(given.only(), data, options, roles, to_count=counted_attributes(base.rules))
    known = kind_of(given.target).is_known(reading.labels).nonzero()[0]
    examples = reading.examples(given.target).take(known)
    fit = partial(refit_rules, given, balanced=balanced)
    monitor = NoteKeeper()
    rules, validation = fit(examples, monitor=monitor), None
    require_valid(put_back(base.rules, rules), base)
    if goal or group is not None or time is not None:
        costs, seed = old.costs_for(rules), old.seed or 0
        rules, validation = validated(rules, examples, fit, roles, goal, costs, seed, monitor)
    if validation and old.was_trained_on(reading.fingerprint):
        dealing = ", ".join(
            filter(None, [validation.dealing, "flattered by conditions chosen on these rows"])
        )
        validation = replace(validation, dealing=dealing)
    kept = {key: each for key, each in old.settings.items() if key not in _OF_ONE_FIT}
    whole, rows = merged_rules(base, rules), reading.rows[known]
    training = describe_training(
        data, reading.fingerprint, examples, reading.for_counts.take(rows), rules, whole
    )
    record = replace(
        old,
        settings={**kept, "balanced": balanced, **roles.settings(), **(goal.settings() if goal else {})},
        training=_after_refit(old.training, training),
        # The conditions are the same in every fold, so counting their attributes would say nothing.
        validation=validation and replace(validation, attribute_folds={}),
        statistics=training_statistics(rules, examples, base),
    )
    notes = (
        *reading.notes,
        *monitor.notes,
        *heavy_rows(rules, examples, rows),
        *_weights_dropped(base, old, examples),
        *(() if goal else _goal_dropped(base, old)),
        _improvement_note(given.only(), rules, examples),
    )
    return KnowledgeBase(whole, base.name, record=record, notes=notes)


def _require_points(rules: RuleSet, target: Target) -> None:
    if not target.classes and not any(stage.traits.accumulates for stage in rules.stages):
        raise KbError(
            "nothing-to-fit",
            f"`{target.name}` is an amount without a `score` or `product` stage, so there is nothing to fit. "
            "Amounts that `first` and `unique` rules give stay as they are written.",
        )


def _weights_dropped(base: KnowledgeBase, old: Record, examples: Examples) -> Iterator[Note]:
    for keyword in ("weight", "count") if examples.weights is None and examples.counts is None else ():
        if old.settings.get(keyword):
            text = (
                f"{base.reference} was fitted with " + option(keyword) + ", and these rows all count the same"
            )
            yield Note("options-left-behind", text)


def _goal_dropped(base: KnowledgeBase, old: Record) -> Iterator[Note]:
    has_threshold = any(stage.choices for each in base.rules.deciders for stage in each.stages)
    for kind in GOAL_KINDS if has_threshold else ():
        if shares := old.settings.get(kind):
            text = f"the threshold of {base.reference} stays as it is. To set it for the new points, give "
            yield Note("options-left-behind", text + option(kind, shares) + " again")


def _after_refit(old: Training | None, new: Training) -> Training:
    if old is None:
        return new
    earlier = tuple(dict.fromkeys([*old.earlier, old.fingerprint]))
    return replace(new, ranges={**old.ranges, **new.ranges}, earlier=earlier)


def _improvement_note(old: RuleSet, new: RuleSet, examples: Examples) -> Note:
    name = "deviance" if multiplies(new) else kind_of(examples.target).plain_measure
    before, after = (score_text(name, MEASURES[name].of(predict(each, examples))) for each in (old, new))
    return Note(
        "refitted",
        f"{MEASURES[name].heading} on these {counted(examples.case_count, 'row')} went from {before} "
        f"to {after}; the rules were fitted to them, so expect less on new rows",
    )
