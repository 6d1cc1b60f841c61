"""The rows that the declarations refuse. Such a row gets no decision."""

from collections.abc import Iterator
from typing import NamedTuple

from kb.grammar.conditions import Compare, Condition, In, IsMissing
from kb.grammar.lowering import Lowering, Test
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_value
from kb.grammar.words import quote

AMBIGUOUS_PERCENT = -1e300
"""What a reader gives for a bare number above 0 and up to 1 in an `in %` column."""
_CATEGORIES_NAMED = 8


class Refusal(NamedTuple):
    """A row is refused where `test` holds. In `cause`, the row's value goes in place of `VALUE`."""

    attribute: Attribute
    test: Test
    cause: str


def refusals(rules: RuleSet) -> list[Refusal]:
    """Every ground for refusing a row. An attribute that is neither used nor required gives none."""
    lower = Lowering(rules)
    return [
        Refusal(attribute, lower(condition), cause)
        for attribute in rules.used_attributes
        for condition, cause in _grounds(attribute)
    ]


def _grounds(attribute: Attribute) -> Iterator[tuple[Condition, str]]:
    name, categories = attribute.name, attribute.categories
    if attribute.required:
        yield IsMissing(name), "is required, but it is missing"
    if attribute.percent:
        cause = "is in %, so a bare number between 0 and 1 is ambiguous; write it with its % sign"
        yield Compare(name, "=", AMBIGUOUS_PERCENT), cause
    if attribute.unlisted == "refused":
        named = ", ".join(map(quote, categories[:_CATEGORIES_NAMED]))
        more = " and the others listed" * (len(categories) > _CATEGORIES_NAMED)
        yield In(name, categories, negated=True), f"is VALUE, which is none of {named}{more}"
    if attribute.lowest is not None:
        lowest = print_value(attribute.lowest, attribute)
        yield Compare(name, "<", attribute.lowest), f"is VALUE, but its range starts at {lowest}"
    if attribute.highest is not None:
        highest = print_value(attribute.highest, attribute)
        yield Compare(name, ">", attribute.highest), f"is VALUE, but its range ends at {highest}"
