"""States the confidence of a rule, and the risk that it leaves.

A `keep` rule that states no confidence gets its observed rate, so that it does not count as certain. A
comment above the rule repeats the figure. While the two agree, the confidence is kb's and is measured again
with every fit. Any other confidence is a person's, and stays.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Examples
from kb.grammar.model import Rule, RuleSet, Stage
from kb.grammar.words import print_number
from kb.learners.rows.costs import row_weights

_PRIOR_ROWS = 2
_MOST_DECIMALS = 5

_COMMENT = " Confidence {} was measured. Delete this comment to keep it as it is."
_ANY_COMMENT = re.compile(_COMMENT.strip().format(r"\S+"))


def estimated_confidence(right: float, rows: float, share: float) -> float:
    """Laplace's estimate of a rule's confidence. The prior is the class's `share` of rows, or at least 0.5.

    A prior of 0.5 would overstate the risk of a rare class in every small group of rows.
    """
    return rounded_confidence((right + _PRIOR_ROWS * max(share, 0.5)) / (rows + _PRIOR_ROWS), share)


def smoothed_confidence(right: int, rows: int) -> float:
    """A rule's confidence by Laplace's estimate, to two decimals and never 0 or 1."""
    return min(max(round((right + 1) / (rows + 2), 2), 0.01), 0.99)


def rounded_confidence(chance: float, share: float) -> float:
    """The chance to two decimals, or more where it or the other classes are very rare. It is never 0 or 1."""
    rarest = max(min(1 - share, chance), 1e-9)
    decimals = min(max(math.ceil(-math.log10(rarest)) + 1, 2), _MOST_DECIMALS)
    least = 10.0**-decimals
    return round(float(min(max(chance, least), 1 - least)), decimals)


def risk_reason(rule: Rule, classes: tuple[str, ...]) -> str | None:
    """What the rule's confidence leaves for the other of two classes, such as "30% chance of bad"."""
    if len(classes) != 2 or rule.confidence is None:
        return None
    other = classes[1] if rule.conclusion == classes[0] else classes[0]
    return f"{print_number(round(100 * (1 - rule.confidence), _MOST_DECIMALS))}% chance of {other}"


def with_measured_confidences(rules: RuleSet, examples: Examples, balanced: bool) -> RuleSet:
    """The rules, where each `keep` rule without a person's confidence states how often it is right here.

    The rate is smoothed by one more row, which is of its class as often as any row is.
    """
    if not _has_kept_rules(rules):
        return rules
    examples = examples.under(rules.target)
    decisions, weights = Engine(rules).infer(examples.table), row_weights(examples, balanced)
    is_right = decisions.classes == examples.labels

    def measured(number: int, rule: Rule) -> Rule:
        own = np.where(decisions.rule == number, weights, 0.0)
        if not own.any():
            return rule
        share = _share(rule, examples, balanced)
        rows = own.sum() ** 2 / (own**2).sum()
        rate = (rows * np.average(is_right, weights=own) + share) / (rows + 1)
        return _stating(rule, rounded_confidence(rate, share))

    return _changed(rules, measured)


def with_base_rates(rules: RuleSet, examples: Examples) -> RuleSet:
    """The rules of a fold, where such a `keep` rule that decides none of its rows states its class's share.

    It would otherwise be tested as certain, or with a confidence that was measured on the test rows.
    """
    if not _has_kept_rules(rules):
        return rules
    deciding = Engine(rules).infer(examples.table).rule

    def guessed(number: int, rule: Rule) -> Rule:
        share = _share(rule, examples, balanced=False)
        return rule if number in deciding else _stating(rule, rounded_confidence(share, share))

    return _changed(rules, guessed)


def as_written(rule: Rule) -> Rule:
    """The rule without any confidence that kb measured, and without the comment that says so."""
    comments = [line.strip() for line in rule.layout.above if _ANY_COMMENT.fullmatch(line.strip())]
    above = tuple(line for line in rule.layout.above if line.strip() not in comments)
    is_measured = rule.confidence is not None and _comment(rule.confidence).strip() in comments
    confidence = None if is_measured else rule.confidence
    return replace(rule, confidence=confidence, layout=replace(rule.layout, above=above))


def _changed(rules: RuleSet, change: Callable[[int, Rule], Rule]) -> RuleSet:
    """Applies `change` to each `keep` rule whose confidence is kb's to state, given with its number."""
    number_of = {rule.label: number for number, rule in enumerate(rules.rules)}

    def changed(rule: Rule) -> Rule:
        if not rule.keep:
            return rule
        written = as_written(rule)
        return change(number_of[rule.label], rule) if written.confidence is None else written

    stages = (
        replace(stage, rules=tuple(map(changed, stage.rules))) if _takes_confidence(stage) else stage
        for stage in rules.stages
    )
    return rules.revised(stages=tuple(stages))


def _has_kept_rules(rules: RuleSet) -> bool:
    return any(rule.keep for stage in filter(_takes_confidence, rules.stages) for rule in stage.rules)


def _takes_confidence(stage: Stage) -> bool:
    """Whether its rules conclude classes, and a confidence would leave their decisions as they are."""
    is_about_classes = all(rule.conclusion for rule in stage.rules)
    return is_about_classes and stage.traits.uses_confidence and not stage.traits.graded


def _share(rule: Rule, examples: Examples, balanced: bool) -> float:
    is_own = examples.labels == examples.target.classes.index(rule.conclusion)
    return float(np.average(is_own, weights=row_weights(examples, balanced)))


def _stating(rule: Rule, confidence: float) -> Rule:
    layout = as_written(rule).layout
    above = (*layout.above, _comment(confidence))
    return replace(rule, confidence=confidence, layout=replace(layout, above=above))


def _comment(confidence: float) -> str:
    return _COMMENT.format(print_number(confidence))
