"""Fits a card's points again. They stay whole, and the scale and the conditions stay as they are."""

from collections.abc import Iterator
from dataclasses import replace

from kb.engine.table import Examples
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.methods.card.blanks import lacking_blank_rules, sole_attribute
from kb.learners.methods.card.points import outcomes_of, with_whole_points
from kb.learners.rows.costs import row_weights


def refit_card(card: RuleSet, examples: Examples, fresh: Iterator[str]) -> Stage:
    """The only stage of `card`, which has an `odds` line, with new points.

    It gains an `always` rule and rules for blanks if it lacks them. They take their labels from `fresh`.
    Any balancing of the classes must be in the examples' weights.
    """
    stage = card.stages[0]
    assert stage.odds
    conclusion = stage.odds.conclusion
    names = (sole_attribute(rule, card) for rule in stage.rules)
    seen = {name: card.attribute_by_name[name].categories for name in names if name}
    added = list(lacking_blank_rules(card, conclusion, seen))
    if all(rule.condition or rule.keep for rule in stage.rules):
        added.append(Rule("", None, conclusion, 0.0))
    stage = replace(stage, rules=(*stage.rules, *(replace(rule, label=next(fresh)) for rule in added)))
    outcomes = outcomes_of(examples, row_weights(examples, balanced=False), conclusion, balanced=False)
    return with_whole_points(card.revised(stages=(stage,)), conclusion, examples, outcomes)
