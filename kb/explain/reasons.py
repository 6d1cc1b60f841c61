"""Each row's reasons in order. A reason that rests on another decision is followed by that one's reasons."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Floats
from kb.explain.narration import Narration, by_rule
from kb.explain.weighing import Account, Entries, places_in
from kb.grammar.conditions import columns_of
from kb.grammar.expressions import sources
from kb.grammar.graph.reasons import NO_REASON
from kb.grammar.model import Rule, RuleSet


@dataclass(frozen=True)
class CardEntries(Entries):
    """A card's reasons. Each has the gap between its attribute's points and those of the best band."""

    reasons: Array
    gaps: Floats


class StageReasons(NamedTuple):
    """The reasons that one stage gives. `places` has each one's place among all those of its row."""

    narration: Narration
    account: Account
    entries: Entries
    places: Array


class _Order(NamedTuple):
    """Reasons by their numbers, sorted by row and then by place."""

    rows: Array
    numbers: Array

    def take(self, picks: Array) -> "_Order":
        return _Order(self.rows[picks], self.numbers[picks])


def ranked_reasons(narrations: Mapping[str, Narration], count: int) -> Iterator[StageReasons]:
    """The first `count` reasons of the last of these decisions, each of which follows those that it uses."""
    stages: list[tuple[Narration, Account, Entries, int]] = []
    orders: dict[str, _Order] = {}
    total = 0
    for name, narration in narrations.items():
        own, first = list(_own_reasons(narration, count)), total
        for account, entries in own:
            stages.append((narration, account, entries, total))
            total += len(entries.rows)
        rows = np.concatenate([np.zeros(0, np.intp), *(entries.rows for _, entries in own)])
        order = _with_linked(narration, own, _Order(rows, np.arange(first, total)), orders)
        orders[name] = order.take(places_in(order.rows) < count)
    order = next(reversed(orders.values()))
    place_of = np.full(total, -1)
    place_of[order.numbers] = places_in(order.rows)
    for narration, account, entries, first in stages:
        places = place_of[first : first + len(entries.rows)]
        yield StageReasons(narration, account, entries.take(places >= 0), places[places >= 0])


def _own_reasons(narration: Narration, count: int) -> Iterator[tuple[Account, Entries]]:
    """Each stage's reasons, the last stage first. A row that reached a card gets none from before it."""
    card = narration.examiner.card
    is_open: Array = np.ones(narration.table.row_count, bool)
    for account in reversed(narration.accounts):
        yield account, account.stopping
        if card and account.stage is card.stage:
            yield account, _card_reasons(narration, count)
            is_open &= ~account.reached
        else:
            yield account, account.reasons.take(is_open[account.reasons.rows])


def _card_reasons(narration: Narration, count: int) -> CardEntries:
    every, program = narration.examiner.card_ranking(count)
    (codes, gaps), _ = program.run(narration.table)
    rows, places = np.nonzero(codes.T != NO_REASON)
    found = codes[places, rows]
    rules = np.array([each.rule for each in every], np.intp)[found]
    missed = np.array([each.missed for each in every], bool)[found]
    return CardEntries(rows, rules, missed, every[found], gaps[places, rows])


def _with_linked(
    narration: Narration, own: list[tuple[Account, Entries]], order: _Order, linked: Mapping[str, _Order]
) -> _Order:
    """Puts the reasons of each linked decision after the first of a row's own reasons that rests on it.

    They take that reason's place if it says nothing but which classes those decisions gave.
    """
    rules, size = narration.rules, len(order.rows)
    pieces, anchors = [order], [np.arange(size)]
    is_replaced = np.zeros(size, bool)
    resting = _resting_on(narration, own, size) if rules.others else {}
    numbers = np.concatenate([np.zeros(0, np.intp), *(entries.rules for _, entries in own)])
    for name, rests in resting.items():
        first = np.full(narration.table.row_count, size)
        np.minimum.at(first, order.rows[rests], np.flatnonzero(rests))
        pieces.append(linked[name].take(first[linked[name].rows] < size))
        anchors.append(first[pieces[-1].rows])
        is_replaced[anchors[-1]] = True
    if resting:
        distinct, inverse = np.unique(numbers, return_inverse=True)
        is_replaced &= np.array([_only_passes_on(rules.rules[each], rules) for each in distinct], bool)[
            inverse
        ]
    joined = _Order(*map(np.concatenate, zip(*pieces, strict=True)))
    kept = np.flatnonzero(np.concatenate([~is_replaced, np.ones(len(joined.rows) - size, bool)]))
    joined = joined.take(kept[np.lexsort((np.concatenate(anchors)[kept], joined.rows[kept]))])
    if len(resting) > 1:  # Two decisions may rest on the same third one.
        return joined.take(np.sort(np.unique(joined.numbers, return_index=True)[1]))
    return joined


def _resting_on(narration: Narration, own: list[tuple[Account, Entries]], size: int) -> dict[str, Array]:
    """For each other decision, whether each of the reasons rests on it."""
    examiner, start = narration.examiner, 0
    resting: dict[str, Array] = {}

    def mark(columns: list[str], picks: Array) -> None:
        for name in examiner.decisions_behind(columns):
            resting.setdefault(name, np.zeros(size, bool))[start + picks] = True

    for account, entries in own:
        for number, missed, picks in by_rule(entries):
            if (amount := examiner.rules.rules[number].amount) and not missed:
                mark([source.name for source in sources(amount)], picks)
            for check, matters in narration.telling_checks(account, number, entries.rows[picks], missed):
                mark(columns_of(check.test), picks[matters])
        start += len(entries.rows)
    return resting


def _only_passes_on(rule: Rule, rules: RuleSet) -> bool:
    """Whether the rule tests only the classes of other decisions, and has no words, points or formula."""
    if rule.because or rule.points is not None or (rule.amount and any(sources(rule.amount))):
        return False
    decided = {each.target.name for each in rules.others if each.target.classes}
    return all(decided.issuperset(columns_of(part)) for part in rules.walk(rule.condition))
