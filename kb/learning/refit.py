"""Fits a knowledge base's points and confidences again."""

from dataclasses import replace

from kb.base import KnowledgeBase
from kb.engine.table import Examples
from kb.files import Location
from kb.grammar.messages import KbError, Note, Phrase
from kb.learners.refit import refit_rules
from kb.learners.validation import predict
from kb.learning.carrying import require_valid
from kb.loading import load
from kb.measure.evaluation import read_labelled
from kb.measure.statistics import describe_training, training_statistics
from kb.record import Training
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import counted, percent


def refit(
    base: KnowledgeBase | Location,
    data: Data,
    *,
    balanced: bool | None = None,
    options: ReadOptions = DEFAULTS,
) -> KnowledgeBase:
    """Fits points and confidences to `data`. Conditions and `keep` rules stay, and nothing is saved.

    Classes weigh as they did when `base` was learned, unless `balanced` says otherwise.
    """
    base = load(base)
    if not (base.rules.stages or base.rules.otherwise):
        how = Phrase("`kb.learn(data, start=base)`", f"`kb learn DATA --from {base.reference}`")
        raise KbError("no-rules", f"{base.reference} has no rules to fit. " + how + " learns some.")
    if balanced is None:
        balanced = bool(base.record.settings.get("balanced"))
    reading = read_labelled(base.engine.rules, base.record, data, options)
    examples = Examples(reading.table, base.target, reading.labels).take((reading.labels >= 0).nonzero()[0])
    rules = refit_rules(base.rules, examples, balanced)
    require_valid(rules, base)
    training = describe_training(data, reading.fingerprint, examples, rules, {})
    record = replace(
        base.record,
        settings={**base.record.settings, "balanced": balanced},
        training=_after_refit(base.record.training, training),
        validation=None,
        statistics=training_statistics(rules, examples),
    )
    fitted = KnowledgeBase(rules, base.name, record=record)
    return replace(fitted, notes=(*reading.notes, _accuracy_note(base, fitted, examples)))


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
