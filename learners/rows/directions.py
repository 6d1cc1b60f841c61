"""Declared directions. Methods see them in one form: ordered classes, and `higher` or `lower is better`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from kb.engine.table import Column, Examples, Table
from kb.grammar.conditions import Value
from kb.grammar.lowering import (
    Count,
    Every,
    Fuzzy,
    Lowering,
    Member,
    Missing,
    Neutral,
    Some,
    Test,
    Threshold,
    attributes_of,
    degree_at,
)
from kb.grammar.messages import KbError
from kb.grammar.model import DECIMALS, Attribute, Rule, RuleSet, Target
from kb.grammar.printer import print_declaration
from kb.grammar.words import quote
from kb.learners.linked import directed_behind


def check_directions(attributes: list[Attribute], target: Target) -> None:
    """Refuses a direction that does not say which class it points to."""
    for attribute in attributes:
        declared = f"`{quote(attribute.name)}` is declared `{attribute.better}"
        if target.kind == "amount" and not attribute.direction(target):
            raise KbError(
                "bad-direction",
                f"the direction of `{quote(attribute.name)}` does not apply to the amount `{target.name}`. "
                f"Write `{attribute.better} is better` if such values give a higher amount, or take it out.",
            )
        if attribute.favours and (attribute.favours not in target.classes or len(target.classes) != 2):
            raise KbError(
                "bad-direction",
                f"{declared} favours {quote(attribute.favours)}`, which needs that class and one other, "
                f"but the classes are {', '.join(target.classes)}",
            )
        if not attribute.favours and not target.ordered and len(target.classes) > 1:
            line = print_declaration(replace(target, ordered=True), RuleSet())
            if len(target.classes) == 2:
                line += f"\nOr write `{attribute.better} favours CLASS` in place of the direction."
            raise KbError(
                "classes-unordered",
                f"{declared} is better`, but the classes of `{quote(target.name)}` have no order. Write this "
                f"line, with the worst class first:\n  {line}",
            )


def as_ordered(examples: Examples) -> Examples:
    """The same problem without `favours`: the classes are ordered as listed, and directions follow that."""
    target, columns = examples.target, examples.table.columns
    if not any(column.attribute.favours for column in columns):
        return examples

    def turned(column: Column) -> Column:
        if not column.attribute.favours:
            return column
        rises = column.attribute.direction(target) > 0
        attribute = replace(column.attribute, better="higher" if rises else "lower", favours=None)
        return replace(column, attribute=attribute)

    table = Table(tuple(map(turned, columns)), examples.row_count)
    return replace(examples, table=table, target=replace(target, ordered=True))


def monotone_sign(rule: Rule, rules: RuleSet) -> int:
    """1 if the rule's degree rises as values get better, -1 if it falls, 0 if no direction bears on it.

    A rule that does both is refused, since no sign for its points would obey the directions.
    """
    assert rules.target
    test = Lowering(rules)(rule.condition)
    columns = [rules.attribute_by_name[name] for name in attributes_of([test])]
    for let in (each for each in columns if each.formula):
        if directed := directed_behind(let, rules, rules.target):
            raise KbError(
                "directions-not-taken",
                f"`{rule.label}` tests `{let.name}`, so new points for it could break the direction of "
                f"`{directed.name}`. Put a direction on the `let` line, or `keep` before the rule.",
            )
    found = {
        attribute.direction(rules.target) * slope
        for attribute in columns
        if attribute.better
        for slope in _slopes(test, attribute)
    } - {0}
    if len(found) > 1:
        raise KbError(
            "directions-not-taken",
            f"`{rule.label}` can count both more and less as values get better, so new points for it could "
            "break the declared directions. Split it into rules that test one way, or put `keep` before it.",
        )
    return sum(found)


def _slopes(test: Test, attribute: Attribute) -> set[int]:
    """The signs with which a rise in the attribute can change the test's degree."""
    if attribute.name not in attributes_of([test]):
        return set()
    values: Sequence[Value]
    match test:
        case Every(parts) | Some(parts) | Count(_, parts):
            return {slope for part in parts for slope in _slopes(part, attribute)}
        case Neutral(inner):
            return _slopes(inner, attribute)
        case Missing():
            return set()
        case Threshold(_, operator):
            return {1 if operator[0] == ">" else -1}
        case Member():
            values = attribute.categories
        case Fuzzy(term):
            values = [value for value, _ in term.points]
        case _:
            return {1, -1}
    degrees = [round(degree_at(test, value), DECIMALS) for value in values]
    return {(after > before) - (after < before) for before, after in pairwise(degrees)}
