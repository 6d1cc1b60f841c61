"""Works on one decision of a file that has several, and leaves the others as they are written.

`RuleSet.with_main` makes that decision the main one, and `put_back` returns it to its place.
"""

from collections.abc import Container
from dataclasses import replace

from kb.engine.engine import Engine
from kb.engine.table import Column, Examples, Table
from kb.grammar.messages import Note
from kb.grammar.model import Attribute, RuleSet, Target
from kb.learners.method import Monitor


def put_back(whole: RuleSet, fitted: RuleSet) -> RuleSet:
    """The whole file, with the main decision of `fitted` and the declarations that came with it."""
    required = {each.name for each in whole.attributes if each.required}
    attributes = tuple(replace(each, required=each.name in required) for each in fitted.attributes)
    file = replace(fitted, attributes=attributes, examples=whole.examples)
    if not whole.others:
        return file
    lets = tuple(fitted.attribute_by_name.get(each.name, each) for each in whole.lets)
    return replace(file, lets=lets, deciders=whole.deciders).with_decider(fitted.main)


def needed_by_others(rules: RuleSet) -> set[str]:
    """The columns that the other decisions need, apart from those that they need through the main one."""
    without = rules.revised(stages=(), otherwise=None)
    return without.behind(each.target.name for each in rules.others)


def directs_another(attribute: Attribute, rules: RuleSet, target: Target) -> bool:
    """Whether the attribute's direction says nothing of this target, but is meant for another."""
    return not attribute.direction(target) and any(attribute.direction(each.target) for each in rules.others)


def with_own_directions(examples: Examples, rules: RuleSet) -> Examples:
    """The examples without the directions that are meant for other decisions."""
    columns = (
        replace(column, attribute=replace(column.attribute, better=None, favours=None))
        if directs_another(column.attribute, rules, examples.target)
        else column
        for column in examples.table.columns
    )
    return examples.with_columns(columns)


def directed_behind(let: Attribute, rules: RuleSet, target: Target) -> Attribute | None:
    """A column behind the `let` whose direction a rule on it could break, since the `let` declares none."""
    if let.direction(target):
        return None
    behind = rules.behind([let.name])
    columns = (*rules.attributes, *rules.lets)
    return next((each for each in columns if each.name in behind and each.direction(target)), None)


def with_lets(examples: Examples, given: RuleSet, banned: Container[str], monitor: Monitor) -> Examples:
    """The examples, with a column for each `let` that may be learned from.

    A `let` may not if it rests on the target, on a `banned` column, or on one that the table lacks.
    """
    table, target = examples.table, examples.target
    lacking = {target.name, *(each.name for each in given.attributes if each.name not in table)}
    lets = []
    for let in given.lets:
        if any(name in lacking or name in banned for name in given.behind([let.name])):
            continue
        if directed := directed_behind(let, given, target):
            text = (
                f"Did not learn from `{let.name}`, which could break the direction of `{directed.name}`. "
                "To use it, put a direction on its `let` line."
            )
            monitor.note(Note("let-left-out", text))
        else:
            lets.append(let)
    if not lets:
        return examples
    extended = _values(given, lets, table)
    columns = (Column(replace(let, formula=None), extended[let.name].values) for let in lets)
    return examples.with_columns((*table.columns, *columns))


def _values(rules: RuleSet, lets: list[Attribute], table: Table) -> Table:
    needed = rules.behind(let.name for let in lets)
    probe = replace(
        rules,
        attributes=tuple(each for each in rules.attributes if each.name in table),
        lets=tuple(each for each in rules.lets if each.name in needed),
        deciders=tuple(each for each in rules.deciders if each.target.name in needed or each is rules.main),
    )
    return Engine(probe.revised(stages=(), otherwise=None)).extended(table)
