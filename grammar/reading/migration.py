"""Brings a file in an earlier language up to today's. No other code knows of those."""

import math
from contextlib import suppress
from dataclasses import replace

from kb.grammar.model import Cost, Rule, RuleSet
from kb.grammar.syntax.mistakes import Mistake
from kb.grammar.syntax.statements import SourceStatement
from kb.grammar.syntax.tokens import tokenize
from kb.grammar.words import OTHERS

_NEW_TYPES = {("attribute", "time"): 2, ("target", "number"): 2, ("target", "date"): 3}
"""The language in which each word became a type."""
_COST_REASON = "missing this class costs"
_LARGEST_LOG_COST = 700
"""Points stood for the logarithm of a cost, and `exp` overflows a little above this."""


def quote_new_keywords(statement: SourceStatement, version: int) -> None:
    """Quotes the classes or categories of a line that a later language would read as a type or as `...`."""
    with suppress(Mistake):  # Parsing will report it.
        for place, token in reversed(list(enumerate(tokenize(statement.code)))):
            # The token at place 3 is the first after `attribute NAME:` or `target NAME:`.
            is_type = place == 3 and version < _NEW_TYPES.get((statement.keyword, token.key), 0)
            if is_type or (token.key == OTHERS and version == 1):
                code = statement.code
                statement.code = f'{code[: token.start]}"{token.text}"{code[token.end :]}'


def upgraded(rules: RuleSet) -> RuleSet:
    """For language 1: opens each list of categories, and turns points that stood for costs into costs."""
    attributes = tuple(
        replace(each, unlisted="allowed") if each.unlisted == "refused" and not each.usually else each
        for each in rules.attributes
    )
    rules = replace(rules, attributes=attributes)
    scoring = [stage for stage in rules.stages if stage.traits.concludes == "points"]
    # A cost acts on every `score` stage that has no `choose` line, so only a lone one can be converted.
    if rules.costs or len(scoring) != 1 or scoring[0].choices:
        return rules
    old = {rule.conclusion: rule for rule in scoring[0].rules if _is_cost(rule)}
    kept = tuple(rule for rule in scoring[0].rules if rule is not old.get(rule.conclusion))
    if old and all(rule.condition for rule in kept):  # The stage must still decide every row.
        kept += (replace(next(iter(old.values())), points=0.0, because=None),)
    costs = (
        Cost(name, float(f"{math.exp(rule.points or 0):.6g}"), layout=rule.layout)
        for name, rule in old.items()
    )
    stages = (replace(stage, rules=kept) if stage is scoring[0] else stage for stage in rules.stages)
    return rules.revised(costs=tuple(costs), stages=tuple(stages))


def _is_cost(rule: Rule) -> bool:
    return (
        rule.condition is None
        and (rule.because or "").startswith(_COST_REASON)
        and abs(rule.points or 0) < _LARGEST_LOG_COST
    )
