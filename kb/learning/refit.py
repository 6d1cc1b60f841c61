"""Fits a knowledge base's points and confidences again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from kb.base import KnowledgeBase
from kb.engine.table import Examples
from kb.files import Location
from kb.grammar.messages import KbError, Note, Phrase, option
from kb.learners.refit import refit_rules
from kb.learners.validation import predict
from kb.learning.carrying import require_valid
from kb.learning.request import NoteKeeper
from kb.learning.validating import Shares, read_goal, validated
from kb.loading import load
from kb.measure.labelled import RowRoles, read_rows
from kb.measure.statistics import describe_training, training_statistics
from kb.record import Training
from kb.tables.extras import Weight
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import counted, percent

_OF_ONE_FIT = ("weight", "group", "time", "recall", "budget")
"""The settings that a refit does not inherit."""


def refit(
    base: KnowledgeBase | Location,
    data: Data,
    *,
    balanced: bool | None = None,
    recall: Shares = None,
    budget: Shares = None,
    weight: Weight = None,
    sample_weight: Weight = None,
    group: str | None = None,
    time: str | None = None,
    options: ReadOptions = DEFAULTS,
) -> KnowledgeBase:
    """Fits points and confidences to `data`. Conditions and `keep` rules stay, and nothing is saved.

    Classes weigh as they did when `base` was learned, unless `balanced` says otherwise. With `group`, `time`,
    `recall` or `budget`, the fitting is also validated as in `learn`, but with the conditions fixed.
    """
    base = load(base)
    if not (base.rules.stages or base.rules.otherwise):
        how = Phrase("`kb.learn(data, start=base)`", f"`kb learn DATA --from {base.reference}`")
        raise KbError("no-rules", f"{base.reference} has no rules to fit. " + how + " learns some.")
    if balanced is None:
        balanced = bool(base.record.settings.get("balanced"))
    roles, goal = RowRoles.of(weight, sample_weight, group, time), read_goal(recall, budget, base.target)
    reading = read_rows(base.engine.rules, data, options, roles)
    examples = Examples(
        reading.table, base.target, reading.labels, reading.weights, reading.groups, reading.times
    )
    examples = examples.take((reading.labels >= 0).nonzero()[0])
    fit = partial(refit_rules, base.rules, balanced=balanced)
    monitor = NoteKeeper()
    rules, validation = fit(examples, monitor=monitor), None
    require_valid(rules, base)
    if goal or group is not None or time is not None:
        costs, seed = base.record.costs_for(rules), base.record.seed or 0
        rules, validation = validated(rules, examples, fit, roles, goal, costs, seed, monitor)
    if validation and base.record.was_trained_on(reading.fingerprint):
        dealing = ", ".join(
            filter(None, [validation.dealing, "flattered by conditions chosen on these rows"])
        )
        validation = replace(validation, dealing=dealing)
    kept = {key: each for key, each in base.record.settings.items() if key not in _OF_ONE_FIT}
    training = describe_training(data, reading.fingerprint, examples, rules, {})
    record = replace(
        base.record,
        settings={**kept, "balanced": balanced, **roles.settings(), **(goal.settings() if goal else {})},
        training=_after_refit(base.record.training, training),
        # The conditions are the same in every fold, so counting their attributes would say nothing.
        validation=validation and replace(validation, attribute_folds={}),
        statistics=training_statistics(rules, examples),
    )
    fitted = KnowledgeBase(rules, base.name, record=record)
    notes = (
        *reading.notes,
        *monitor.notes,
        *_weights_dropped(base, examples),
        _accuracy_note(base, fitted, examples),
    )
    return replace(fitted, notes=notes)


def _weights_dropped(base: KnowledgeBase, examples: Examples) -> Iterator[Note]:
    if base.record.settings.get("weight") and examples.weights is None:
        text = f"{base.reference} was fitted with " + option("weight") + ", and these rows all count the same"
        yield Note("options-left-behind", text)


def _after_refit(old: Training | None, new: Training) -> Training:
    if old is None:
        return new
    earlier = tuple(dict.fromkeys([*old.earlier, old.fingerprint]))
    return replace(new, ranges={**old.ranges, **new.ranges}, earlier=earlier)


def _accuracy_note(base: KnowledgeBase, fitted: KnowledgeBase, examples: Examples) -> Note:
    before, after = (percent(predict(each.rules, examples).confusion.accuracy) for each in (base, fitted))
    return Note(
        "refitted",
        f"accuracy on these {counted(examples.row_count, 'row')} went from {before} to {after}; "
        "the rules were fitted to them, so expect less on new rows",
    )
