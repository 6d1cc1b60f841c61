"""Finds the typical values of each column, which stand in for its blanks in a `score` stage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kb.engine.table import Array, Column, Examples, Floats, Table
from kb.grammar.model import Attribute, RuleSet, Typical

OWN_VALUES = "fixed typical values"
"""The comment that keeps an attribute's typical values from being learned again."""
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
"""The middles of the five quintiles. Exact shares do only a little better on blanked tables."""
_MOST_NUMBERS_WITH_SHARES = 5
"""A column with no more different numbers than this, such as a flag, gets their exact shares."""
_DIGITS = 3


def with_typical_values(examples: Examples) -> Examples:
    """The same rows, where each attribute that declares no typical values has those of its known cells."""
    columns = (
        column if column.attribute.usually else replace(column, attribute=_typical(column, examples.weights))
        for column in examples.table.columns
    )
    return replace(examples, table=Table(tuple(columns), examples.row_count))


def with_neutral_blanks(rules: RuleSet, examples: Examples) -> RuleSet:
    """The rules, where each attribute of a `score` stage without typical values gets those of these rows."""
    tested = scored_attributes(rules)
    attributes = (
        written_with(each, _typical(examples.table[each.name], examples.weights).usually, tested[each.name])
        if each.name in tested and not each.usually
        else each
        for each in rules.attributes
    )
    return replace(rules, attributes=tuple(attributes))


def scored_attributes(rules: RuleSet) -> dict[str, tuple[str, ...]]:
    """The attributes that `score` stages use, each with the categories that their rules name."""
    conditions = (
        rule.condition for stage in rules.stages if stage.traits.concludes == "points" for rule in stage.rules
    )
    as_text = replace(rules, attributes=tuple(replace(each, categories=()) for each in rules.attributes))
    return {each.name: each.tested for each in as_text.attributes_in(conditions)}


def learned_earlier(given: RuleSet) -> set[str]:
    """The attributes whose typical values describe an earlier table, and so must be learned again.

    These have the form that a learner writes, serve `score` rules of which none is kept, and lack the
    comment that marks them as the user's own.
    """
    scored, kept = set(scored_attributes(given)), [rule.condition for rule in given.rules if rule.keep]
    if not all(given.attribute_by_name[name].usually for name in scored):
        return set()  # A learner would have given them to all.
    names = scored.difference(each.name for each in given.attributes_in(kept))
    return {each.name for each in given.attributes if each.name in names and _may_be_learned(each)}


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
    own = {each.name for each in given.attributes if each.usually} & learned_earlier(rules)
    attributes = (
        replace(each, layout=replace(each.layout, above=(*each.layout.above, f" {OWN_VALUES}")))
        if each.name in own
        else each
        for each in rules.attributes
    )
    return replace(rules, attributes=tuple(attributes))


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
