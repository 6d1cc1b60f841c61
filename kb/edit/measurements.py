"""Works out which measurements are still true after a hand edit."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace

from kb.grammar.model import OtherwiseNearest, Rule, RuleSet
from kb.record import OTHERWISE_LABEL, Record, RuleStatistics


def record_after_edit(record: Record, before: RuleSet, after: RuleSet) -> Record:
    if before == after:
        return record
    if before.target is None or after.target is None or before.target.name != after.target.name:
        return Record(hand_edited=True)
    if _decisions(before) == _decisions(after):
        labels = {old.label: new.label for old, new in zip(before.rules, after.rules, strict=True)}
        relabelled = {labels.get(label, label): each for label, each in record.statistics.items()}
        return replace(record, hand_edited=True, statistics=relabelled)
    return replace(record, hand_edited=True, validation=None, statistics=_still_true(record, before, after))


def _decisions(rules: RuleSet) -> RuleSet:
    """The rules without what no decision depends on."""

    def bare(rule: Rule) -> Rule:
        return replace(rule, label="", because=None, keep=False)

    stages = tuple(replace(stage, rules=tuple(map(bare, stage.rules))) for stage in rules.stages)
    return replace(rules, stages=stages)


def _still_true(record: Record, before: RuleSet, after: RuleSet) -> dict[str, RuleStatistics]:
    if _vocabulary(before) != _vocabulary(after):
        return {}
    prefixes: dict[Hashable, int] = {}
    known = {key: record.statistics.get(label) for label, key in _measured(before, prefixes)}
    return {
        label: replace(statistics, decided=None)
        for label, key in _measured(after, prefixes)
        if (statistics := known.get(key))
    }


def _vocabulary(rules: RuleSet) -> Hashable:
    return rules.target, rules.terms, rules.concepts, rules.similarity, rules.distance, rules.reference


def _measured(rules: RuleSet, prefixes: dict[Hashable, int]) -> Iterator[tuple[str, Hashable]]:
    """Each label, with all that its statistics depend on. `prefixes` numbers each run of earlier lines."""
    earlier = -1

    def then(*line: Hashable) -> int:
        return prefixes.setdefault((earlier, *line), len(prefixes))

    for stage in rules.stages:
        earlier = then(stage.policy, stage.around, stage.choices)
        for rule in stage.rules:
            meaning = tuple(rules.walk(rule.condition)), rules.attributes_in([rule.condition])
            yield (
                rule.label,
                (meaning, rule.conclusion, rule.bound, earlier if stage.policy == "first" else None),
            )
            # With thresholds, points settle which rows go on to the next stage.
            earlier = then(meaning, (rule.conclusion, rule.points) if stage.choices else rule.confidence == 0)
    nearest = rules.stages if isinstance(rules.otherwise, OtherwiseNearest) else None
    yield OTHERWISE_LABEL, (rules.otherwise, earlier, nearest)
