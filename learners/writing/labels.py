"""Labels for learned rules, kept steady from one version to the next."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from kb.grammar.conditions import And
from kb.grammar.model import Rule, RuleSet
from kb.learners.writing.confidence import risk_reason


def label_rules(rules: RuleSet, given: RuleSet, previous: RuleSet | None) -> RuleSet:
    """Labels every rule. One that repeats an earlier rule takes its label and, from `given`, its comments."""
    taken = {rule.label for rule in rules.all_rules}
    earlier: dict[object, list[Rule]] = defaultdict(list)
    for old in given.rules:
        states_old_risk = old.because == risk_reason(old, given.classes)
        earlier[_content(old)].append(replace(old, because=None) if states_old_risk else old)
    for old in previous.rules if previous else ():
        earlier[_content(old)].append(Rule(old.label, old.condition, old.conclusion))

    def inherit(rule: Rule) -> Rule:
        for old in earlier.get(_content(rule), ()) if earlier and not rule.label else ():
            if old.label not in taken:
                taken.add(old.label)
                return replace(rule, label=old.label, because=old.because or rule.because, layout=old.layout)
        return rule

    stages = [[inherit(rule) for rule in stage.rules] for stage in rules.stages]
    fresh = unused_labels(taken)
    labelled = [
        tuple(rule if rule.label else replace(rule, label=next(fresh)) for rule in own) for own in stages
    ]
    return rules.revised(
        stages=tuple(replace(stage, rules=own) for stage, own in zip(rules.stages, labelled, strict=True))
    )


def unused_labels(taken: set[str]) -> Iterator[str]:
    return (f"r{number}" for number in count(1) if f"r{number}" not in taken)


def _content(rule: Rule) -> object:
    tests = frozenset(rule.condition.parts) if isinstance(rule.condition, And) else rule.condition
    return tests, rule.conclusion, rule.bound
