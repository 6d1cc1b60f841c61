"""Writes the `attribute` lines of learned rules, and keeps those that the user gave."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kb.engine.table import MISSING, Column, Examples, Table
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.words import quote
from kb.learners.shared.typical import scored_attributes, written_with

MOST_DECLARED = 100
"""Past this many attributes only the used ones are declared, and past this many categories none is listed."""


def with_never_used(given: RuleSet, banned: Iterable[Attribute]) -> RuleSet:
    """The given rules, where each banned attribute is declared `never used`."""
    declared = dict(given.attribute_by_name)
    for attribute in banned:
        declared[attribute.name] = replace(declared.get(attribute.name, attribute), never_used=True)
    return replace(given, attributes=tuple(declared.values()))


def usable(examples: Examples, given: RuleSet) -> Examples:
    """The examples without the columns that are declared `never used`."""
    declared = (*given.attributes, *(column.attribute for column in examples.table.columns))
    banned = {attribute.name for attribute in declared if attribute.never_used}
    for rule in given.rules:
        for attribute in given.attributes_in([rule.condition]) if rule.keep else ():
            if attribute.name in banned:
                raise KbError(
                    "cannot-carry",
                    f"`keep {rule.label}` tests `{quote(attribute.name)}`, which is `never used`. "
                    "Take `keep` off the rule, or allow the attribute.",
                )
    names = (column.name for column in examples.table.columns if column.name not in banned)
    return replace(examples, table=examples.table.select(names))


def as_declared(examples: Examples, given: RuleSet) -> Examples:
    """The examples, where each column has its given declaration and only the categories that this allows."""

    def conformed(column: Column) -> Column:
        read, own = column.attribute, given.attribute_by_name.get(column.name)
        if own is None or own.kind != read.kind:
            return column
        missing = tuple(dict.fromkeys(own.missing + read.missing))
        attribute = replace(own, missing=missing, percent=own.percent or read.percent)
        if own.unlisted == "allowed" or (own.unlisted == "missing" and not own.usually):
            attribute = replace(attribute, categories=read.categories, ordered=read.ordered)
            return replace(column, attribute=attribute)
        code_of = {name: code for code, name in enumerate(own.categories)}
        codes = np.array([*(code_of.get(name, MISSING) for name in read.categories), MISSING], np.int32)
        return Column(attribute, codes[column.values])

    return replace(examples, table=Table(tuple(map(conformed, examples.table.columns)), examples.row_count))


def declare(rules: RuleSet, examples: Examples, given: RuleSet) -> RuleSet:
    """Declares the given attributes and the table's columns, or only those needed if there are many."""
    declared = {column.name: column.attribute for column in examples.table.columns} | rules.attribute_by_name
    declared = declared | {each.name: each for each in given.attributes if each.name not in declared}
    tested = scored_attributes(replace(rules, attributes=tuple(declared.values())))
    attributes = tuple(
        _declaration(attribute, given.attribute_by_name.get(name), tested.get(name))
        for name, attribute in declared.items()
        if name != examples.target.name
    )
    rules = replace(rules, attributes=attributes)
    if len(attributes) <= MOST_DECLARED:
        return rules
    needed = _mentioned(rules).union(given.attribute_by_name)
    return replace(rules, attributes=tuple(each for each in attributes if each.name in needed))


def _declaration(learned: Attribute, given: Attribute | None, tested: tuple[str, ...] | None) -> Attribute:
    """The attribute as it is written. `tested` has the categories that `score` rules name, if they use it."""
    as_text = not given.categories if given else len(learned.categories) > MOST_DECLARED
    attribute = replace(learned, categories=() if as_text and not learned.ordered else learned.categories)
    if given:
        own = given.usually if given.kind == learned.kind else ()
        direction = given if given.better else learned
        attribute = replace(
            attribute, usually=own, better=direction.better, favours=direction.favours, layout=given.layout
        )
    else:
        # Once each category has its share, one that was never seen can count as a blank.
        attribute = replace(attribute, usually=(), unlisted="missing" if attribute.categories else "allowed")
    return written_with(attribute, learned.usually, tested)


def _mentioned(rules: RuleSet) -> set[str]:
    used = (*rules.used_attributes, *rules.attributes_in(each.condition for each in rules.definitions))
    names = {attribute.name for attribute in used}
    for statements in (rules.terms, rules.concepts, rules.scales):
        names.update(statement.attribute for statement in statements)
    names.update(name for name, _ in (rules.similarity.sigmas if rules.similarity else ()))
    names.update(name for name, _ in (rules.distance.ranges if rules.distance else ()))
    names.update(name for name, _ in (rules.reduct.attributes if rules.reduct else ()))
    return names.union(rules.reference.attributes if rules.reference else ())
