"""Writes the `attribute` lines of learned rules, and keeps those that the user gave."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kb.engine.table import MISSING, Column, Examples
from kb.grammar.conditions import Near
from kb.grammar.expressions import sources
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Attribute, Layout, Rule, RuleSet
from kb.grammar.words import fold, quote, read_number
from kb.learners.linked import needed_by_others
from kb.learners.method import Monitor
from kb.learners.writing.rounding import roundest
from kb.learners.writing.typical import columns_named, scored_attributes, written_with

MOST_DECLARED = 100
"""Past this many attributes only the used ones are declared, and past this many categories none is listed."""
HAD_INFINITIES = " infinite values were taken as just beyond the others"
"""The comment by which a table's reader marks a column in which finite values stand in for infinite ones."""
_CEILING = " The range ends just above the greatest amount learned from, so that no product runs away."
_HEADROOM = 0.05


def with_never_used(given: RuleSet, banned: Iterable[Attribute]) -> RuleSet:
    """The given rules, where each banned column is declared `never used`, unless other decisions use it."""
    declared, lets = {each.name: each for each in given.attributes}, {each.name: each for each in given.lets}
    theirs = needed_by_others(given)
    for attribute in (each for each in banned if each.name not in theirs):
        own = lets if attribute.name in lets else declared
        own[attribute.name] = replace(own.get(attribute.name, attribute), never_used=True)
    return replace(given, attributes=tuple(declared.values()), lets=tuple(lets.values()))


def banned_names(examples: Examples, given: RuleSet, set_aside: Iterable[Attribute]) -> set[str]:
    """The columns that are `never used`, or were set aside."""
    declared = (*given.attributes, *given.lets, *(column.attribute for column in examples.table.columns))
    return {each.name for each in declared if each.never_used}.union(each.name for each in set_aside)


def usable(examples: Examples, given: RuleSet, banned: set[str]) -> Examples:
    """The examples without the banned columns."""
    for rule in given.rules:
        if rule.keep and (names := banned & columns_behind(rule, given)):
            raise KbError(
                "cannot-carry",
                f"`keep {rule.label}` tests `{quote(min(names))}`, which is `never used`. "
                "Take `keep` off the rule, or allow the attribute.",
            )
    allowed = (column.name for column in examples.table.columns if column.name not in banned)
    return replace(examples, table=examples.table.select(allowed))


def columns_behind(rule: Rule, rules: RuleSet) -> set[str]:
    """Every column that it takes to apply the rule."""
    in_amount = (each.name for each in sources(rule.amount)) if rule.amount else ()
    return rules.behind([*columns_named(rules, [rule.condition]), *in_amount])


def with_floor(examples: Examples, monitor: Monitor) -> Examples:
    """An amount that is never negative in these rows gets `from 0`, unless it has a lowest value already."""
    target, amounts = examples.target, examples.labels
    if target.kind != "amount":
        return examples
    lowest = -np.inf if target.lowest is None else target.lowest
    if outside := np.count_nonzero(amounts.clip(lowest, target.highest) != amounts):
        text = (
            f"`{target.name}` is outside its declared range in {outside:,} of the rows, but results are kept "
            "inside it. If those rows are right, change the `target` line."
        )
        monitor.note(Note("outside-range", text))
    if target.lowest is None and amounts.min() >= 0 and (target.highest is None or target.highest > 0):
        return replace(examples, target=replace(target, lowest=0.0))
    return examples


def without_ceiling(rules: RuleSet) -> RuleSet:
    """The rules without the top of the target's range, if that came from an earlier table."""
    if not (target := rules.target) or _CEILING not in target.layout.above:
        return rules
    above = tuple(line for line in target.layout.above if line != _CEILING)
    return rules.revised(target=replace(target, highest=None, layout=replace(target.layout, above=above)))


def ceiling_for(factors: Iterable[Rule], examples: Examples) -> float:
    """The most that these factors may come to: the top of the target's range, or just above every amount.

    A result that grows with an exposure has no such limit, since a longer time may rightly give more.
    """
    target, greatest = examples.target, float(examples.labels.max())
    if target.highest is not None:
        return target.highest
    if greatest <= (target.lowest or 0) or any(rule.factor is None for rule in factors):
        return math.inf
    return roundest(greatest * (1 + _HEADROOM), greatest * _HEADROOM)


def with_ceiling(rules: RuleSet, examples: Examples) -> RuleSet:
    """Ends the target's range at the `ceiling_for` its factors, if they could together pass it."""
    target, factors = rules.main.target, [rule for rule in rules.rules if rule.is_factor]
    if not factors or target.highest is not None:
        return rules
    most = math.prod(max(rule.factor or 0, 1 if rule.condition else 0) for rule in factors)
    if most <= (ceiling := ceiling_for(factors, examples)):
        return rules
    layout = replace(target.layout, above=(*target.layout.above, _CEILING))
    return rules.revised(target=replace(target, highest=ceiling, layout=layout))


def as_declared(examples: Examples, given: RuleSet) -> Examples:
    """The examples, where each column has its given declaration and only the categories that this allows."""

    def conformed(column: Column) -> Column:
        read, own = column.attribute, given.attribute_by_name.get(column.name)
        if own is None or own.kind != read.kind:
            return column
        missing = tuple(dict.fromkeys(own.missing + read.missing))
        attribute = replace(own, missing=missing, percent=own.percent or read.percent, layout=read.layout)
        attribute = replace(attribute, unit=own.unit or read.unit)
        if own.unlisted == "allowed" or (own.unlisted == "missing" and not own.usually):
            attribute = replace(attribute, categories=read.categories, ordered=read.ordered)
            return replace(column, attribute=attribute)
        code_of = {name: code for code, name in enumerate(own.categories)}
        codes = np.array([*(code_of.get(name, MISSING) for name in read.categories), MISSING], np.int32)
        return Column(attribute, codes[column.values])

    return examples.with_columns(map(conformed, examples.table.columns))


def declare(rules: RuleSet, examples: Examples, given: RuleSet) -> RuleSet:
    """Declares the given attributes and the table's columns, or only those needed if there are many."""
    declared = {column.name: column.attribute for column in examples.table.columns}
    _refuse_infinite_distances(rules, declared.values(), given)
    declared |= {each.name: each for each in rules.attributes}
    # A policy with formulas or several decisions keeps its own order.
    own = {each.name: each for each in given.attributes}
    declared = own | declared if given.lets or given.others else declared | own | declared
    found = {let.name: declared.pop(let.name, let) for let in given.lets}
    tested = scored_attributes(replace(rules, attributes=tuple(declared.values())))
    as_text = _written_as_text(rules, declared.values(), given)
    attributes = tuple(
        _declaration(attribute, given.attribute_by_name.get(name), tested.get(name), name in as_text)
        for name, attribute in declared.items()
        if name != examples.target.name
    )
    lets = (written_with(let, found[let.name].usually, tested.get(let.name)) for let in given.lets)
    rules = replace(rules, attributes=attributes, lets=tuple(lets))
    if len(attributes) <= MOST_DECLARED:
        return rules
    needed = _mentioned(rules).union(given.attribute_by_name)
    return replace(rules, attributes=tuple(each for each in attributes if each.name in needed))


def _refuse_infinite_distances(rules: RuleSet, columns: Iterable[Attribute], given: RuleSet) -> None:
    """A threshold or a ramp treats infinity as it does the value that stood in, but a distance does not."""
    if infinite := {each.name for each in columns if each.layout.beside == HAD_INFINITIES}:
        tests = (test for rule in rules.rules for test in rules.walk(rule.condition))
        measured = {name for test in tests if isinstance(test, Near) for name, _ in test.centre}
        measured.update(each.attribute for each in rules.concepts if each.order == "nearest")
        measured.update(each.attribute for each in rules.terms if each not in given.terms)
        if names := infinite & measured:
            fault = f"`{min(names)}` has infinite values, to which this method can measure no distance. Use "
            ways = option("method", "scorecard") + ", or pass " + option("missing", ["inf", "-inf"])
            raise KbError("infinite-value", fault + ways)


def _written_as_text(rules: RuleSet, learned: Iterable[Attribute], given: RuleSet) -> set[str]:
    """The columns whose categories are not listed, because they are many or the user declares `text`.

    They are listed after all if a category that the rules name would otherwise stand for another as well.
    """
    own, unlisted = given.attribute_by_name, {}
    for each in learned:
        is_text = not own[each.name].categories if each.name in own else len(each.categories) > MOST_DECLARED
        if is_text and each.categories and not each.ordered:
            unlisted[each.name] = each
    if not unlisted:
        return set()
    probe = replace(rules, attributes=tuple(replace(each, categories=()) for each in unlisted.values()))
    used = probe.attributes_in(rule.condition for rule in rules.all_rules)
    return set(unlisted) - {
        each.name for each in used if _has_other_spellings(each, unlisted[each.name].categories)
    }


def _has_other_spellings(attribute: Attribute, categories: Iterable[str]) -> bool:
    """Whether a category that the rules do not name is a named one, but for case, spaces or zeros."""
    named = {*attribute.tested, *map(str, attribute.missing)}
    keys = set(map(_normalised, named))
    return any(_normalised(each) in keys for each in categories if each not in named)


def _normalised(category: str) -> str | float:
    number = read_number(category)
    return number if number is not None and number.is_integer() else fold(category)


def _declaration(
    learned: Attribute, given: Attribute | None, tested: tuple[str, ...] | None, as_text: bool
) -> Attribute:
    """The attribute as it is written. `tested` has the categories that `score` rules name, if they use it."""
    attribute = replace(learned, categories=()) if as_text else learned
    if given:
        own = given.usually if given.kind == learned.kind else ()
        direction = given if given.better else learned
        attribute = replace(
            attribute, usually=own, better=direction.better, favours=direction.favours, layout=given.layout
        )
    else:
        # Once each category has its share, one that was never seen can count as a blank.
        attribute = replace(attribute, usually=(), unlisted="missing" if attribute.categories else "allowed")
        if attribute.layout.beside == HAD_INFINITIES:
            attribute = replace(attribute, layout=Layout())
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
