"""The rows that the declarations refuse. Such a row gets no decision."""

from collections.abc import Iterator
from typing import NamedTuple

from kb.grammar.conditions import Compare, Condition, In, IsMissing, Value
from kb.grammar.lowering import Lowering, Test
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_value
from kb.grammar.problems import visible
from kb.grammar.words import quote

AMBIGUOUS_PERCENT = -1e300
"""What a reader gives for a bare number above 0 and up to 1 in an `in %` column."""
_CATEGORIES_NAMED, _LONGEST_SHOWN = 8, 60


class Refusal(NamedTuple):
    """A row is refused where `test` holds. With `shows_value`, the `fault` follows the row's value."""

    attribute: Attribute
    test: Test
    fault: str
    shows_value: bool

    def cause(self, value: Value | None) -> str:
        """Why a row with this value is refused, such as "`spo2` is 5, but its range starts at 50"."""
        name = f"`{visible(self.attribute.name)}`"
        if not self.shows_value or value is None:
            return f"{name} {self.fault}"
        spelled = (
            f"`{visible(value[:_LONGEST_SHOWN])}`"
            if isinstance(value, str)
            else print_value(value, self.attribute)
        )
        return f"{name} is {spelled}, {self.fault}"


def refusals(rules: RuleSet) -> list[Refusal]:
    """Every ground for refusing a row. An attribute that is neither used nor required gives none."""
    return refusals_of(rules.used_attributes)


def refusals_of(attributes: tuple[Attribute, ...]) -> list[Refusal]:
    lower = Lowering(RuleSet(attributes=attributes))
    return [
        Refusal(attribute, lower(condition), fault, shows_value)
        for attribute in attributes
        for condition, fault, shows_value in _grounds(attribute)
    ]


def _grounds(attribute: Attribute) -> Iterator[tuple[Condition, str, bool]]:
    name, categories = attribute.name, attribute.categories
    if attribute.required:
        yield IsMissing(name), "is required, but it is missing", False
    if attribute.percent:
        cause = "is in %, so a bare number between 0 and 1 is ambiguous; write it with its % sign"
        yield Compare(name, "=", AMBIGUOUS_PERCENT), cause, False
    if attribute.unlisted == "refused":
        named = ", ".join(map(quote, categories[:_CATEGORIES_NAMED]))
        more = " and the others listed" if len(categories) > _CATEGORIES_NAMED else ""
        yield In(name, categories, negated=True), f"which is none of {named}{more}", True
    if attribute.lowest is not None:
        lowest = print_value(attribute.lowest, attribute)
        yield Compare(name, "<", attribute.lowest), f"but its range starts at {lowest}", True
    if attribute.highest is not None:
        highest = print_value(attribute.highest, attribute)
        yield Compare(name, ">", attribute.highest), f"but its range ends at {highest}", True
