"""The reasons that a points card gives, ranked as nodes of the expression graph.

They speak for one class: the one that the `odds` line names for them, or else the decision. A column's loss
is how far its points are from those of the band that does most for the other class.
"""

import math
from typing import NamedTuple

from kb.grammar.card import CardColumn, CardRule, PointsCard
from kb.grammar.graph.decisions import LoweredRules
from kb.grammar.graph.nodes import Operand
from kb.grammar.graph.stages import UNDECIDED
from kb.grammar.lowering import Missing
from kb.grammar.meaning import single_tests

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


def rows_reaching(lowered: LoweredRules, number: int) -> Operand:
    """The rows that reach this stage of the main decision."""
    graph, stage = lowered.graph, lowered.main.stage
    return graph.either(graph.within([(stage, ">=", number)]), graph.equals(stage, UNDECIDED))


def card_reasons(lowered: LoweredRules, card: PointsCard, count: int) -> CardReasons:
    """Adds the first `count` reasons of the main decision's card to `lowered`, the graph of its rules.

    A column appears at most once, the greatest loss first and the earlier column on a tie. Places that no row
    can fill are the constant NO_REASON.
    """
    graph, odds, reached = lowered.graph, card.odds, rows_reaching(lowered, card.number)
    # These rows' reasons speak for the class that gets the points, as the risks of a risk score do.
    is_risk: Operand = odds.reasons_for == odds.conclusion
    if odds.reasons_for is None:
        is_risk = graph.equals(lowered.main.decision, lowered.conditions.rules.classes.index(odds.conclusion))
    reasons: list[Reason] = []
    columns: list[tuple[Operand, Operand, Operand, Operand]] = []
    for column in card.columns.values():
        gap, pick = _column_nodes(lowered, column, is_risk, reasons)
        loss = graph.choose(is_risk, gap, graph.add(0.0, gap, -1.0))
        columns.append((graph.within([(loss, ">", 0)], reached), loss, pick, gap))
    picks: list[Operand] = [NO_REASON] * count
    gaps: list[Operand] = [math.nan] * count
    for place in range(min(count, len(columns))):
        greatest = graph.greatest(NO_REASON, math.nan, NO_REASON, name=f"reason {place + 1}")
        for index, offer in enumerate(columns):
            greatest.offer(*offer, index)
        _, picks[place], gaps[place], named = greatest.results()
        columns = [
            (graph.without(rows, graph.equals(named, index)), loss, pick, gap)
            for index, (rows, loss, pick, gap) in enumerate(columns)
        ]
    return CardReasons(reasons, picks, gaps)


def _column_nodes(
    lowered: LoweredRules, column: CardColumn, is_risk: Operand, reasons: list[Reason]
) -> tuple[Operand, Operand]:
    """The column's points less those of its best band, and its reason, which is added to `reasons`."""
    graph, name = lowered.graph, column.attribute.name
    total: Operand = 0.0
    held = {}
    for each in column.rules:
        total = graph.add(total, lowered.conditions.degree(each.test), each.points)
        held[each.number] = lowered.conditions.holds(each.test)
    best = graph.choose(is_risk, *column.extremes)
    gap = graph.rounded(
        graph.add(total, best, -1.0), name, 2 * sum(abs(each.points) for each in column.rules)
    )

    def reason(rule: CardRule, missed: bool) -> int:
        because = rule.rule.because
        words = "" if because is None else f': missed "{because}"' if missed else f": {because}"
        if (found := Reason(name, rule.number, missed, name + words)) not in reasons:
            reasons.append(found)
        return reasons.index(found)

    # A rule with a `because` comes first; then the worst one that holds, and then the best one missed.
    pick = graph.first(NO_REASON, name=name)
    sides: list[tuple[Operand, int]] = [(True, 1)] if is_risk is False else [(is_risk, -1), (True, 1)]
    for rows, sign in sides:
        worst_first = sorted(column.rules, key=lambda each: sign * each.points)
        offers = [(each, False) for each in worst_first]
        better = (each for each in reversed(worst_first) if sign * each.points > 0)
        offers += [(each, True) for each in sorted(better, key=_is_unworded_blank)]
        for each, missed in sorted(offers, key=lambda offer: offer[0].rule.because is None):
            where = graph.without(rows, held[each.number]) if missed else graph.both(rows, held[each.number])
            pick.offer(where, reason(each, missed))
        # This is left for rows where typical values stood in, so that no rule holds outright.
        pick.offer(rows, reason(worst_first[0], False))
    return gap, pick.results()[0]


def _is_unworded_blank(rule: CardRule) -> bool:
    """A rule for blanks without a `because`. It is named last, since "not missing" explains nothing."""
    tests = single_tests(rule.test)
    return rule.rule.because is None and any(isinstance(test, Missing) and not test.negated for test in tests)
