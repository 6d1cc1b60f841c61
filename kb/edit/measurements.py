"""Works out which measurements are still true after a hand edit."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from kb.grammar.model import OtherwiseNearest, Rule, RuleSet
from kb.record import OTHERWISE_LABEL, Record, RuleStatistics


def record_after_edit(record: Record, before: RuleSet, after: RuleSet) -> Record:
    """The record of the edited rules. Validation is kept only if no decision can have changed."""
    if before == after:
        return record
    if before.target is None or after.target is None or before.target.name != after.target.name:
        return Record(hand_edited=True)
    if _without_annotations(before) == _without_annotations(after):
        labels = {old.label: new.label for old, new in zip(before.rules, after.rules, strict=True)}
        relabelled = {labels.get(label, label): each for label, each in record.statistics.items()}
        return replace(record, hand_edited=True, statistics=relabelled)
    return replace(
        record, hand_edited=True, validation=None, statistics=_valid_statistics(record, before, after)
    )


def _without_annotations(rules: RuleSet) -> RuleSet:
    """The rules with their labels, `because` texts and `keep` marks removed, as these decide nothing."""

    def bare(rule: Rule) -> Rule:
        return replace(rule, label="", because=None, keep=False)

    stages = tuple(replace(stage, rules=tuple(map(bare, stage.rules))) for stage in rules.stages)
    return replace(rules, stages=stages)


def _valid_statistics(record: Record, before: RuleSet, after: RuleSet) -> dict[str, RuleStatistics]:
    if _vocabulary(before) != _vocabulary(after):
        return {}
    prefixes: dict[Hashable, int] = {}
    known = {key: record.statistics.get(label) for label, key in _statistics_keys(before, prefixes)}
    return {
        label: replace(statistics, decided=None)
        for label, key in _statistics_keys(after, prefixes)
        if (statistics := known.get(key))
    }


def _vocabulary(rules: RuleSet) -> Hashable:
    return rules.target, rules.terms, rules.concepts, rules.similarity, rules.distance, rules.reference


def _statistics_keys(rules: RuleSet, prefixes: dict[Hashable, int]) -> Iterator[tuple[str, Hashable]]:
    """Yields each rule's label with a key that is equal only where its statistics must be equal.

    `prefixes` gives a number to each sequence of lines above a rule, and is shared between the two rule sets.
    """
    earlier = -1

    def extended(*line: Hashable) -> int:
        return prefixes.setdefault((earlier, *line), len(prefixes))

    for stage in rules.stages:
        earlier = extended(stage.policy, stage.around, stage.choices)
        for rule in stage.rules:
            meaning = tuple(rules.walk(rule.condition)), rules.attributes_in([rule.condition])
            above = earlier if stage.traits.in_order else None
            yield rule.label, (meaning, rule.conclusion, rule.bound, above)
            # With thresholds, points settle which rows go on to the next stage.
            earlier = extended(
                meaning, (rule.conclusion, rule.points) if stage.choices else rule.confidence == 0
            )
    nearest = rules.stages if isinstance(rules.otherwise, OtherwiseNearest) else None
    yield OTHERWISE_LABEL, (rules.otherwise, earlier, nearest)
