"""What the declarations do to a row: where they refuse it, and where typical values stand in for a blank."""

from collections.abc import Iterator
from typing import NamedTuple

from kb.grammar.conditions import (
    And,
    AtLeast,
    Compare,
    Condition,
    In,
    IsMissing,
    Named,
    Near,
    Not,
    Or,
    Rank,
    Relation,
    Value,
    with_stand_ins,
)
from kb.grammar.expressions import Call, Name
from kb.grammar.lowering import Lowering, Test
from kb.grammar.messages import Phrase
from kb.grammar.model import Attribute, RuleSet, Stage
from kb.grammar.phrases import print_value
from kb.grammar.problems import visible
from kb.grammar.words import quote

NO_TYPICAL_VALUES = "no-typical-values"
REFIT = Phrase("`kb.refit`", "`kb refit`")


def without_typical_values(stage: Stage, rules: RuleSet) -> dict[str, int]:
    """The columns that earn points or factors in this stage, but for which nothing says what a blank means.

    Each maps to the index, within the stage, of the first rule that tests it.
    """
    if not stage.traits.accumulates:
        return {}
    parts = (part for rule in stage.rules for part in rules.walk(rule.condition))
    settled = {part.attribute for part in parts if isinstance(part, IsMissing)}
    settled.update(each.name for each in (*rules.attributes, *rules.lets) if each.usually or each.required)
    settled.update(each.target.name for each in rules.deciders)
    found: dict[str, int] = {}
    for place, rule in enumerate(stage.rules):
        for name in graded_columns(rule.condition, rules) if rule.points or rule.amount else ():
            if name not in settled:
                found.setdefault(name, place)
    return found


def graded_columns(condition: Condition | None, rules: RuleSet) -> Iterator[str]:
    """The columns for which typical values, if they have any, stand in when the condition is graded."""
    match condition:
        case None | IsMissing() | AtLeast() | Rank() | Near("distance"):
            pass
        case Named(name):
            yield from graded_columns(rules.condition_by_name[name], rules)
        case Not(part):
            yield from graded_columns(part, rules)
        case And(parts) | Or(parts):
            for part in parts:
                yield from graded_columns(part, rules)
        case _:
            yield from with_stand_ins(condition)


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
    if attribute.whole:
        yield Relation(Name(name), ">", Call("floor", (Name(name),))), "but it must be a whole number", True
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
