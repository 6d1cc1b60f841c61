"""Finds the typical values of each column, which stand in for its blanks in a `score` stage."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Column, Examples, Floats
from kb.grammar.conditions import Condition, columns_of
from kb.grammar.messages import Note
from kb.grammar.model import Attribute, RuleSet, Typical
from kb.learners.linked import needed_by_others
from kb.learners.method import Monitor

OWN_VALUES = "fixed typical values"
"""The comment that keeps an attribute's typical values from being learned again."""
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
"""The middles of the five quintiles. Exact shares did only a little better on tables with cells removed."""
_MOST_NUMBERS_WITH_SHARES = 5
"""A column with no more different numbers than this, such as a flag, gets their exact shares."""
_DIGITS = 3


def with_typical_values(examples: Examples, settled: Container[str] = ()) -> Examples:
    """The same rows, where each attribute that declares no typical values has those of its known cells.

    The `settled` ones stay as they are.
    """
    columns = (
        column
        if column.attribute.usually or column.name in settled
        else replace(column, attribute=_typical(column, examples.weights))
        for column in examples.table.columns
    )
    return examples.with_columns(columns)


def with_neutral_blanks(rules: RuleSet, examples: Examples) -> RuleSet:
    """The rules, where each column of a `score` stage without typical values gets those of these rows."""
    tested = scored_attributes(rules)
    bare = {name for name in tested if not rules.attribute_by_name[name].usually} - settled_by_others(rules)
    table = Engine(rules.only()).extended(examples.table) if rules.lets else examples.table

    def neutral(each: Attribute) -> Attribute:
        return written_with(each, _typical(table[each.name], examples.weights).usually, tested[each.name])

    return _changed(rules, bare, neutral)


def columns_named(rules: RuleSet, conditions: Iterable[Condition | None]) -> set[str]:
    """The attributes, `let` values and targets that the conditions test themselves."""
    return {name for condition in conditions for part in rules.walk(condition) for name in columns_of(part)}


def scored_attributes(rules: RuleSet) -> dict[str, tuple[str, ...]]:
    """The attributes and `let` values that `score` and `product` stages test, with the categories named.

    A stage with an `odds` line is left out. It has rules for blanks, so that its totals stay whole.
    """
    scoring = (stage for stage in rules.stages if stage.traits.accumulates and not stage.odds)
    conditions = [rule.condition for stage in scoring for rule in stage.rules]
    as_text = replace(rules, attributes=tuple(replace(each, categories=()) for each in rules.attributes))
    named = columns_named(rules, conditions)
    columns = (*as_text.attributes_in(conditions), *rules.lets)
    return {each.name: each.tested for each in columns if each.name in named}


def settled_by_others(rules: RuleSet) -> set[str]:
    """The columns whose typical values must stay as they are, or another decision's results would change."""
    stages = [stage for each in rules.others for stage in each.stages]
    graded = (rule.condition for stage in stages if stage.traits.graded for rule in stage.rules)
    theirs = needed_by_others(rules)
    listing = (each.name for each in rules.attributes if each.unlisted == "missing" and each.name in theirs)
    return columns_named(rules, graded).union(listing)


def note_blanks_that_count(rules: RuleSet, monitor: Monitor) -> None:
    """Names the columns of `score` stages that got no typical values because other decisions use them."""
    settled = settled_by_others(rules)
    names = [
        name
        for name in scored_attributes(rules)
        if name in settled and not rules.attribute_by_name[name].usually
    ]
    if names:
        text = (
            f"A blank in `{'`, `'.join(names)}` fails every test, since typical values would also change the "
            "points of another decision. To make blanks neutral in both, write `usually` on that line."
        )
        monitor.note(Note("blanks-not-neutral", text))


def without_typical_values(attribute: Attribute) -> Attribute:
    return replace(
        attribute, usually=(), unlisted="refused" if attribute.unlisted == "refused" else "allowed"
    )


def whole_on_cards(rules: RuleSet, monitor: Monitor) -> RuleSet:
    """The rules without typical values for what a card tests, unless other decisions need them."""
    conditions = (rule.condition for stage in rules.stages if stage.odds for rule in stage.rules)
    tested = columns_named(rules, conditions) - settled_by_others(rules)
    names = [name for name, each in rules.attribute_by_name.items() if name in tested and each.usually]
    if names:
        text = f"Took out the typical values of `{'`, `'.join(names)}`: a card gives a blank whole points."
        monitor.note(Note("typical-values-dropped", text))
    return _changed(rules, names, without_typical_values)


def learned_earlier(given: RuleSet) -> set[str]:
    """The columns whose typical values describe an earlier table, and so must be learned again.

    These have the form that a learner writes, serve `score` rules of which none is kept or in another
    decision, and lack the comment that marks them as the user's own.
    """
    scored = set(scored_attributes(given)) - settled_by_others(given)
    if not all(given.attribute_by_name[name].usually for name in scored):
        return set()  # A learner would have given them to all.
    names = scored - columns_named(given, (rule.condition for rule in given.rules if rule.keep))
    return {name for name in names if _may_be_learned(given.attribute_by_name[name])}


def cleared(given: RuleSet, outdated: Container[str]) -> RuleSet:
    """The rules without the typical values of the `outdated` columns."""
    return _changed(given, outdated, lambda each: replace(each, usually=()))


def _changed(rules: RuleSet, names: Container[str], change: Callable[[Attribute], Attribute]) -> RuleSet:
    attributes, lets = (
        tuple(change(each) if each.name in names else each for each in columns)
        for columns in (rules.attributes, rules.lets)
    )
    return replace(rules, attributes=attributes, lets=lets)


def written_with(
    attribute: Attribute, usually: tuple[Typical, ...], tested: tuple[str, ...] | None
) -> Attribute:
    """A declaration that gains these typical values, if it has none and `score` rules use it.

    `tested` has the categories that those rules name, or is None if they do not use the attribute.
    """
    if tested is not None and usually and not attribute.usually:
        if attribute.kind == "category":
            usually = _shares_among(usually, attribute.categories or tested, attribute.unlisted == "allowed")
        attribute = replace(attribute, usually=usually)
    has_shares = tuple(each.value for each in attribute.usually if each.share is not None)
    if attribute.unlisted == "missing" and has_shares != attribute.categories:
        return replace(attribute, unlisted="allowed")
    return attribute


def marked_as_own(rules: RuleSet, given: RuleSet) -> RuleSet:
    """Marks the user's typical values with a comment, where learning again would take them for learned."""
    own = {each.name for each in (*given.attributes, *given.lets) if each.usually} & learned_earlier(rules)

    def marked(each: Attribute) -> Attribute:
        return replace(each, layout=replace(each.layout, above=(*each.layout.above, f" {OWN_VALUES}")))

    return _changed(rules, own, marked)


def _may_be_learned(attribute: Attribute) -> bool:
    comments = (*attribute.layout.above, attribute.layout.beside or "")
    usually = attribute.usually
    has_the_form = bool(usually) and (usually[0].share is not None or len(usually) == len(_QUANTILES))
    return has_the_form and not any(OWN_VALUES in comment for comment in comments)


def _shares_among(usually: tuple[Typical, ...], named: Sequence[str], is_open: bool) -> tuple[Typical, ...]:
    """The shares of the named categories and, if the list is open, one for all the others."""
    shares = {each.value: each.share or 0.0 for each in usually}
    listed = tuple(Typical(name, shares.pop(name, 0.0)) for name in named)
    return (*listed, Typical(None, round(sum(shares.values()), 6))) if is_open else listed


def _typical(column: Column, weights: Floats | None) -> Attribute:
    known, attribute = column.known(), column.attribute
    cells, weights = column.values[known], None if weights is None else weights[known]
    if not len(cells) or (weights is not None and not weights.any()):
        return attribute
    if column.is_category:
        shares = _percentages(np.bincount(cells, weights, len(attribute.categories)))
        return replace(attribute, usually=tuple(map(Typical, attribute.categories, shares)))
    if weights is None:
        values, totals = np.unique(cells, return_counts=True)
    else:
        values, places = np.unique(cells, return_inverse=True)
        totals = np.bincount(places, weights)
    if len(values) <= _MOST_NUMBERS_WITH_SHARES:
        return replace(attribute, usually=tuple(map(Typical, values.tolist(), _percentages(totals))))
    middles = values[np.searchsorted(np.cumsum(totals) / totals.sum(), _QUANTILES)].tolist()
    return replace(
        attribute, usually=tuple(map(Typical, _shortened(middles) if attribute.kind == "number" else middles))
    )


def _percentages(totals: Array) -> list[float]:
    """Whole percentages, with two significant digits for those below 10."""
    return [
        float(f"{share:.2g}") if share < 10 else float(round(share)) for share in 100 * totals / totals.sum()
    ]


def _shortened(values: list[float]) -> list[float]:
    """Rounds to three digits of the values' spread. Whole numbers may be codes or counts, and stay."""
    spread = values[-1] - values[0]
    if not 0 < spread < np.inf or all(value.is_integer() for value in values):
        return values
    return [round(value, _DIGITS - 1 - int(np.floor(np.log10(spread)))) for value in values]
