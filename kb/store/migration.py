"""Moves into the rules what an earlier release kept in its settings, or took for granted."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from kb.grammar.conditions import Compare, In, Value
from kb.grammar.model import Attribute, Cost, RuleSet, Stage
from kb.grammar.times import read_quantity
from kb.grammar.words import trim
from kb.tables.cells.spelling import ALWAYS_MISSING, Names

_LENDERS_LEAST_POINTS = 100
_LANGUAGE_1 = re.compile(r"\ufeff?(?:\s*#.*+)*+\s*kb[ \t]+1\b", re.IGNORECASE)


def is_language_1(text: str) -> bool:
    return bool(_LANGUAGE_1.match(text))


def with_lenders_reasons(rules: RuleSet) -> RuleSet:
    """The rules of kb 0.2.0, which gave every row its lost points if the scale looked like a lender's."""

    def stated(stage: Stage, classes: Sequence[str]) -> Stage:
        if not (odds := stage.odds) or odds.odds <= 1 or odds.points < _LENDERS_LEAST_POINTS:
            return stage
        return replace(stage, odds=replace(odds, reasons_for=classes[1 - classes.index(odds.conclusion)]))

    deciders = (
        replace(each, stages=tuple(stated(stage, each.target.classes) for stage in each.stages))
        for each in rules.deciders
    )
    return replace(rules, deciders=tuple(deciders))


def with_settings(rules: RuleSet, settings: Mapping[str, Any]) -> RuleSet:
    """The rules with the missing codes, ignored columns and costs that they were learned with.

    A hand edit may have overruled any of these, so each is added only where the text does not contradict it.
    """
    codes = [trim(code) for code in settings.get("reading", {}).get("missing") or ()]
    rules = _with_codes(rules, [code for code in codes if code not in ALWAYS_MISSING])
    return _with_costs(_with_ignored(rules, settings.get("ignore", ())), settings.get("costs", {}))


def _with_codes(rules: RuleSet, codes: Sequence[str]) -> RuleSet:
    """A code goes on each attribute, unless it is one of its categories or a rule asks for that value."""
    if not codes:
        return rules
    named = {
        (test.attribute, value)
        for rule in rules.rules
        for test in rules.walk(rule.condition)
        if isinstance(test, In) or (isinstance(test, Compare) and test.operator in ("=", "!="))
        for value in (test.values if isinstance(test, In) else (test.value,))
    }

    def coded(attribute: Attribute) -> Attribute:
        values: list[Value] = list(attribute.missing)
        for code in codes:
            quantity = read_quantity(code, attribute.kind)
            value = code if quantity is None else quantity
            if code not in attribute.categories and (attribute.name, value) not in named:
                values.append(value)
        return replace(attribute, missing=tuple(dict.fromkeys(values)))

    return replace(rules, attributes=tuple(map(coded, rules.attributes)))


def _with_ignored(rules: RuleSet, ignored: Sequence[str]) -> RuleSet:
    """An ignored column was not declared, so its type is unknown, and it is declared as text."""
    declared = dict(rules.attribute_by_name)
    taken = {*(each.name for each in rules.used_attributes), *rules.condition_by_name}
    taken |= {rules.target.name} if rules.target else set()
    known = Names([*declared, *taken])
    for name in (known.find(each) or each for each in ignored):
        if name not in taken:
            declared[name] = replace(declared.get(name, Attribute(name, "category")), never_used=True)
    return replace(rules, attributes=tuple(declared.values()))


def _with_costs(rules: RuleSet, costs: Mapping[str, float]) -> RuleSet:
    """A `cost` line would change the decisions of a `score` stage that has no `choose` lines."""
    if rules.costs or any(each.traits.concludes == "points" and not each.choices for each in rules.stages):
        return rules
    return rules.revised(
        costs=tuple(Cost(name, float(costs[name])) for name in rules.classes if name in costs)
    )
