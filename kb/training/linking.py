"""Returns a decision that was learned or fitted to its file, with the figures of the other decisions."""

from collections.abc import Mapping
from dataclasses import replace

from kb.base import KnowledgeBase
from kb.decide.examples import failing_examples
from kb.grammar.model import RuleSet
from kb.grammar.problems import RuleError
from kb.learners.linked import put_back
from kb.record import OTHERWISE_LABEL, RuleStatistics
from kb.training.carrying import require_valid

_FIX = "nothing was saved; add a `keep` rule that makes sure of this case, or change the example"


def merged_rules(origin: KnowledgeBase, fitted: RuleSet) -> RuleSet:
    """The rules of `origin` with the fitted decision. They must load again, and pass all its examples."""
    rules = put_back(origin.rules, fitted)
    require_valid(rules, origin)
    if problems := failing_examples(rules):
        reworded = [
            replace(each, message=f"with the new rules, {each.message}", fix=_FIX) for each in problems
        ]
        raise RuleError(reworded, origin.written or origin.text, origin.reference)
    return rules


def with_other_statistics(
    origin: KnowledgeBase, name: str, own: Mapping[str, RuleStatistics]
) -> dict[str, RuleStatistics]:
    """The figures of this target's rules, and the old ones of each decision that does not depend on it.

    There is one entry for `otherwise`, which is that of the last decision with figures.
    """
    rules, statistics = origin.rules, dict[str, RuleStatistics]()
    if not rules.others:
        return dict(own)
    old = origin.record.statistics
    labels = {
        each.target.name: [rule.label for rule in each.rules if rule.label in old] for each in rules.deciders
    }
    last_measured = next((target for target in reversed(labels) if labels[target]), None)
    for target, measured in labels.items():
        if target == name or (measured and name not in rules.behind([target])):
            statistics.pop(OTHERWISE_LABEL, None)
            measured += [OTHERWISE_LABEL] * (target == last_measured and OTHERWISE_LABEL in old)
            statistics |= own if target == name else {label: old[label] for label in measured}
    return statistics
