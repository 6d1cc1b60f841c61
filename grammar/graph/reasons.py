"""The reasons that a points card gives, ranked as nodes of the expression graph.

A card is a `score` stage with an `odds` line, each of whose rules tests one column against fixed values.
Its reasons speak for one class: the one that the `odds` line names for them, or else the decision. A column's
loss is how far its points are from those of the band that does most for the other class.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from kb.grammar import conditions as written
from kb.grammar.conditions import Value, columns_of, expressions_of, with_stand_ins
from kb.grammar.graph.decisions import LoweredRules
from kb.grammar.graph.nodes import Operand
from kb.grammar.graph.stages import UNDECIDED
from kb.grammar.lowering import (
    Containing,
    Fuzzy,
    Lowering,
    Member,
    Missing,
    Test,
    Threshold,
    degree_at,
)
from kb.grammar.meaning import single_tests
from kb.grammar.model import Attribute, Odds, Rule, RuleSet, Stage

NO_REASON = -1
MAX_REASONS = 100


class Reason(NamedTuple):
    """A column as a reason. `rule` indexes `RuleSet.rules`: its band, or a better one that it `missed`."""

    column: str
    rule: int
    missed: bool
    text: str


class CardReasons(NamedTuple):
    """For each place, `picks` has every row's index into `reasons`, or NO_REASON.

    `gaps` has that column's points less those of its best band, where there is a reason.
    """

    reasons: list[Reason]
    picks: list[Operand]
    gaps: list[Operand]


class _Band(NamedTuple):
    """A rule of a card, with the points that it gives to the lead of the `odds` line's class."""

    number: int
    rule: Rule
    points: float
    test: Test


def is_card(stage: Stage, rules: RuleSet) -> bool:
    return stage.odds is not None and all(
        rule.condition is None or _column_of(rule, rules) is not None for rule in stage.rules
    )


def card_reasons(lowered: LoweredRules, rules: RuleSet, count: int) -> CardReasons:
    """Adds the first `count` reasons of the main decision's cards to `lowered`, the graph of these rules.

    A row's reasons come from the last card that it reached. A column appears at most once, the greatest
    loss first and the earlier column on a tie. Places that no row can fill are the constant NO_REASON.
    """
    graph, stage_reached = lowered.graph, lowered.main.stage
    reasons: list[Reason] = []
    columns: list[tuple[Operand, Operand, Operand, Operand]] = []
    taken: Operand = False
    most = 0
    for number, stage in reversed(list(enumerate(rules.stages))):
        if stage.odds and is_card(stage, rules):
            passed = graph.either(
                graph.within([(stage_reached, ">=", number)]), graph.equals(stage_reached, UNDECIDED)
            )
            rows, taken = graph.without(passed, taken), graph.either(taken, passed)
            is_risk = _rows_at_risk(lowered, rules, stage.odds)
            by_column = _bands(rules, number)
            most = max(most, len(by_column))
            for name, bands in by_column.items():
                gap, pick = _column_nodes(lowered, rules.attribute_by_name[name], bands, is_risk, reasons)
                loss = graph.choose(is_risk, gap, graph.add(0.0, gap, -1.0))
                columns.append((graph.within([(loss, ">", 0)], rows), loss, pick, gap))
    picks: list[Operand] = [NO_REASON] * count
    gaps: list[Operand] = [math.nan] * count
    for place in range(min(count, most)):
        greatest = graph.greatest(NO_REASON, math.nan, NO_REASON, name=f"reason {place + 1}")
        for index, column in enumerate(columns):
            greatest.offer(*column, index)
        _, picks[place], gaps[place], named = greatest.results()
        columns = [
            (graph.without(rows, graph.equals(named, index)), loss, pick, gap)
            for index, (rows, loss, pick, gap) in enumerate(columns)
        ]
    return CardReasons(reasons, picks, gaps)


def _rows_at_risk(lowered: LoweredRules, rules: RuleSet, odds: Odds) -> Operand:
    """The rows whose reasons speak for the class that gets the points, as the risks of a risk score do."""
    if odds.reasons_for is not None:
        return odds.reasons_for == odds.conclusion
    return lowered.graph.equals(lowered.main.decision, rules.classes.index(odds.conclusion))


def _column_of(rule: Rule, rules: RuleSet) -> str | None:
    parts = list(rules.walk(rule.condition))
    names = {name for part in parts for name in columns_of(part)}
    is_plain = not any(
        isinstance(part, written.Near | written.Rank | written.AtLeast)
        or (expressions_of(part) and not with_stand_ins(part))
        for part in parts
    )
    return names.pop() if is_plain and len(names) == 1 else None


def _bands(rules: RuleSet, number: int) -> dict[str, list[_Band]]:
    stage, lower = rules.stages[number], Lowering(rules)
    assert stage.odds
    bands: dict[str, list[_Band]] = {}
    for index, rule in enumerate(stage.rules, sum(len(each.rules) for each in rules.stages[:number])):
        if name := _column_of(rule, rules):
            points = (rule.points or 0) * (1 if rule.conclusion == stage.odds.conclusion else -1)
            bands.setdefault(name, []).append(_Band(index, rule, points, lower(rule.condition)))
    return bands


def _column_nodes(
    lowered: LoweredRules, column: Attribute, bands: list[_Band], is_risk: Operand, reasons: list[Reason]
) -> tuple[Operand, Operand]:
    """The column's points less those of its best band, and its reason, which is added to `reasons`."""
    graph = lowered.graph
    total: Operand = 0.0
    held = {}
    for band in bands:
        degree = lowered.conditions.degree(band.test)
        total, held[band.number] = graph.add(total, degree, band.points), lowered.conditions.holds(band.test)
    totals = list(_totals(column, bands)) or [0.0]
    best = graph.choose(is_risk, min(totals), max(totals))
    gap = graph.rounded(
        graph.add(total, best, -1.0), column.name, 2 * sum(abs(each.points) for each in bands)
    )

    def reason(band: _Band, missed: bool) -> int:
        because = band.rule.because
        words = "" if because is None else f': missed "{because}"' if missed else f": {because}"
        if (found := Reason(column.name, band.number, missed, column.name + words)) not in reasons:
            reasons.append(found)
        return reasons.index(found)

    # A rule with a `because` comes first; then the worst band that holds, and then the best one missed.
    pick = graph.first(NO_REASON, name=column.name)
    for rows, sign in [(is_risk, -1)] * (is_risk is not False) + [(True, 1)]:
        worst_first = sorted(bands, key=lambda band: sign * band.points)
        offers = [(band, False) for band in worst_first]
        better = (band for band in reversed(worst_first) if sign * band.points > 0)
        offers += [(band, True) for band in sorted(better, key=_is_unworded_blank)]
        for band, missed in sorted(offers, key=lambda offer: offer[0].rule.because is None):
            where = graph.without(rows, held[band.number]) if missed else graph.both(rows, held[band.number])
            pick.offer(where, reason(band, missed))
        # This is left for rows where typical values stood in, so that no rule holds outright.
        pick.offer(rows, reason(worst_first[0], False))
    return gap, pick.results()[0]


def _is_unworded_blank(band: _Band) -> bool:
    """A band for blanks without a `because`. It is named last, since "not missing" explains nothing."""
    tests = single_tests(band.test)
    return band.rule.because is None and any(isinstance(test, Missing) and not test.negated for test in tests)


def _totals(column: Attribute, bands: Sequence[_Band]) -> Iterator[float]:
    """The column's points for a value from each of its bands. A blank counts only if a rule tests for it."""
    tests = [test for band in bands for test in single_tests(band.test)]

    def total(value: Value | None, is_blank: bool = False) -> float:
        return sum(band.points * degree_at(band.test, value, is_blank) for band in bands)

    if not column.required and any(isinstance(test, Missing) and not test.negated for test in tests):
        yield total(None, is_blank=True)
    if column.kind == "category":
        named = [value for test in tests if isinstance(test, Member) for value in test.values]
        named += [test.text for test in tests if isinstance(test, Containing)]
        yield from map(total, [*column.categories, *[*named, None] * (column.unlisted == "allowed")])
        return
    lowest = -math.inf if column.lowest is None else column.lowest
    highest = math.inf if column.highest is None else column.highest
    edges = {float(edge) for test in tests for edge in _edges(test)} | {lowest, highest}
    points = sorted(edge for edge in edges if lowest <= edge <= highest)
    yield from (total(edge) for edge in points if math.isfinite(edge))
    for low, high in pairwise(points):
        inside = _between(low, high)
        # Bands such as `<= 2` and `>= 3` are meant for whole numbers, so nothing lies between them.
        is_gap = (
            high - low == 1 and low.is_integer() and not any(degree_at(each.test, inside) for each in bands)
        )
        if not is_gap:
            yield total(inside)


def _between(low: float, high: float) -> float:
    """A value between two edges, of which either may be infinite."""
    if low == -math.inf:
        return 0.0 if high == math.inf else high - abs(high) / 2 - 1
    return low + abs(low) / 2 + 1 if high == math.inf else low / 2 + high / 2


def _edges(test: Test) -> list[float]:
    if isinstance(test, Threshold):
        return [test.centre - test.width, test.centre + test.width] if test.width else [test.value]
    return [value for value, _ in test.term.points] if isinstance(test, Fuzzy) else []
