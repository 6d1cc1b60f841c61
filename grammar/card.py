"""What a points card is. `kb show card`, its stored counts and its reasons all start from this."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kb.grammar.bands import Bands
from kb.grammar.lowering import Lowering, Member, Missing, Test, TextTest, Threshold, attributes_of
from kb.grammar.meaning import single_tests
from kb.grammar.messages import KbError, Text, option
from kb.grammar.model import DECIMALS, Attribute, Odds, Rule, RuleSet, Stage


class CardRule(NamedTuple):
    """`number` indexes `RuleSet.rules`. `points` count towards the class of the `odds` line."""

    number: int
    rule: Rule
    points: float
    test: Test


@dataclass(frozen=True)
class CardColumn:
    attribute: Attribute
    rules: list[CardRule]

    @cached_property
    def bands(self) -> Bands:
        return Bands(self.attribute, [each.test for each in self.rules])

    @cached_property
    def points(self) -> list[float]:
        """Each band's points."""
        return [
            round(
                sum(each.points * degree for each, degree in zip(self.rules, band.degrees, strict=True)),
                DECIMALS,
            )
            for band in self.bands
        ]

    @property
    def extremes(self) -> tuple[float, float]:
        """The fewest and the most points of a band, leaving out the incidental ones."""
        meant = [
            points for band, points in zip(self.bands, self.points, strict=True) if not band.is_incidental
        ]
        return min(meant or self.points), max(meant or self.points)


@dataclass(frozen=True)
class PointsCard:
    """A decision's only `score` stage, if that has an `odds` line and each rule cuts one column crisply.

    `number` is the stage's index, and `start` has the points of its `always` rules.
    """

    number: int
    stage: Stage
    odds: Odds
    start: float
    columns: dict[str, CardColumn]


def require_card(rules: RuleSet) -> PointsCard:
    """The main decision's card. If it has none, raises the KbError `not-a-card` with the reason."""
    scoring = [number for number, stage in enumerate(rules.stages) if stage.traits.concludes == "points"]
    if len(rules.classes) != 2:
        raise _refusal(f"a card decides between two classes, and they have {len(rules.classes) or 'none'}")
    if len(scoring) != 1:
        raise _refusal(f"they have {len(scoring):,} `score` stages, and a card has one")
    stage, lower, start, columns = rules.stages[scoring[0]], Lowering(rules), 0.0, dict[str, CardColumn]()
    if not stage.odds:
        reason = "no `odds` line turns their points into chances. Add one, or learn a card with "
        raise _refusal(reason + option("method", "card"))
    for number, rule in enumerate(stage.rules, sum(len(each.rules) for each in rules.stages[: scoring[0]])):
        points = (rule.points or 0) * (1 if rule.conclusion == stage.odds.conclusion else -1)
        if rule.condition is None:
            start += points
            continue
        test = lower(rule.condition)
        if fault := _fault(test):
            raise _refusal(f"`{rule.label}` {fault}")
        (name,) = attributes_of([test])
        column = columns.setdefault(name, CardColumn(rules.attribute_by_name[name], []))
        column.rules.append(CardRule(number, rule, points, test))
    return PointsCard(scoring[0], stage, stage.odds, round(start, DECIMALS), columns)


def card_of(rules: RuleSet) -> PointsCard | None:
    try:
        return require_card(rules)
    except KbError:
        return None


def _refusal(reason: Text) -> KbError:
    return KbError("not-a-card", "these rules are not a points card: " + reason)


def _fault(test: Test) -> str | None:
    """Why a test does not belong on a card, as the end of a sentence about its rule."""
    if len(names := attributes_of([test])) > 1:
        return f"tests {len(names)} attributes, and a card's rules test one each"
    for part in single_tests(test):
        if isinstance(part, Threshold) and part.sides:
            return "has arithmetic in its test; name that with `let`"
        if isinstance(part, TextTest):
            return "tests a part of a text, and a card lists whole values"
        if not isinstance(part, Member | Missing) and not (isinstance(part, Threshold) and not part.width):
            return "is soft, and a card's cut-offs are crisp"
    return None
