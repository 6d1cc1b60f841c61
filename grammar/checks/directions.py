"""Decisions that go against a declared direction, such as `higher is better`.

Each direction is followed through the `let` values and decisions that rest on its column. Where it cannot be
proved to hold, the engine looks for two rows that breach it.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from kb.grammar.checks.cases import Case, CaseSearch, Possible, Row, print_cell, print_quantity
from kb.grammar.checks.formulas import Among, Span, narrowed
from kb.grammar.checks.monotony import Monotony, chance_trend
from kb.grammar.checks.moves import ANYTHING, Movement, Trend
from kb.grammar.conditions import Value
from kb.grammar.expressions import Chance
from kb.grammar.graph.order import in_order
from kb.grammar.lowering import Missing, attributes_of
from kb.grammar.meaning import single_tests
from kb.grammar.messages import Note
from kb.grammar.model import Attribute, Decider, Rule, RuleSet, Statement, Target, starts_from_zero
from kb.grammar.problems import Problem, in_prose, warn
from kb.grammar.words import quote

_SUSPECTS_TRIED = 8
_MOST_SEARCHES = 40
_STEPS_FOR_EACH_PROOF = 2_000  # A proof gets these, even once the file's budget is spent.


class Suspicion(NamedTuple):
    """A direction that a decision may breach. `hints` are cases that look as if they would show it."""

    column: Attribute
    decider: Decider
    hints: Sequence[Case]
    possible: Possible


class Breach(NamedTuple):
    """Two rows that differ in one attribute, and the `effect` of that. `line` does most to cause it.

    `moves` has that attribute's two values, and then those of the `let`, if a `let` has the direction.
    """

    line: Statement
    moves: Sequence[tuple[Attribute, Value, Value]]
    others: Row
    effect: str


Seek = Callable[[Suspicion], Breach | Literal["sound", "unknown"]]
"""Looks for a breach by running the rules. It says "sound" only if it tried every case."""


def without_effect(rules: RuleSet) -> Iterator[Problem]:
    """Warns of directions that mean nothing for any target."""
    targets = [each.target for each in rules.deciders]
    for each in (*rules.attributes, *rules.lets) if targets and all(each.classes for each in targets) else ():
        if each.better and not any(map(each.direction, targets)):
            yield _without_order(each, targets[-1])


class Directions:
    def __init__(self, rules: RuleSet, possible: Possible, seek: Seek | None) -> None:
        self._rules, self._possible, self._seek = rules, possible, seek
        self._search, self._searches_left = CaseSearch(possible), _MOST_SEARCHES
        self._deciders = {each.target.name: each for each in rules.deciders}
        self._unknown: list[str] = []

    def findings(self) -> Iterator[Problem | Note]:
        """A warning for each direction that a decision breaches, and a note on those that stay unproved."""
        rules = self._rules
        directed = [
            column
            for column in (*rules.attributes, *rules.lets)
            if column.better and any(_direction(column, each.target) for each in rules.deciders)
        ]
        order = in_order(rules.uses) if directed else []
        for column in directed:
            yield from self._follow(column, order)
        if self._unknown:
            outcome = "no case shows a breach" if self._seek else "the rules were not run"
            if self._seek and self._searches_left < 0:
                outcome = "the search reached its limit"
            message = f"cannot tell whether {in_prose(self._unknown)}: there is no proof, and {outcome}"
            yield Note("direction-unknown", message)

    def _follow(self, column: Attribute, order: list[str]) -> Iterator[Problem]:
        name, trends = column.name, dict[Hashable, Trend]({column.name: Trend.RISES})
        known = Among(name, frozenset(column.categories), False) if column.categories else None
        start: Case = {name: narrowed(self._possible.domains[name], known or Span(name, -math.inf, math.inf))}
        move = Movement(self._possible, trends, start, start)
        for user in order:
            if user == name or trends.keys().isdisjoint(self._rules.uses[user]):
                continue
            if user in self._deciders:
                yield from self._decision(column, self._deciders[user], move, trends)
            elif (formula := self._rules.attribute_by_name[user].formula) and (trend := move.trend(formula)):
                trends[user] = trend

    def _decision(
        self, column: Attribute, decider: Decider, move: Movement, trends: dict[Hashable, Trend]
    ) -> Iterator[Problem]:
        """Judges one decision, and adds its own trend for those that use it."""
        target, possible = decider.target, self._possible
        tests = [part for rule in decider.rules for part in single_tests(possible.tests[rule.label])]
        for test in (each for each in tests if not trends.keys().isdisjoint(attributes_of([each]))):
            for subject in (each for each in possible.subjects(test) if not isinstance(each, str)):
                expression = possible.expression(subject)
                if subject not in trends and (trend := move.trend(expression) if expression else ANYTHING):
                    trends[subject] = trend
        asked = (test.attribute for test in tests if isinstance(test, Missing))
        stops = not any(Trend.LAPSES in trends.get(name, Trend.STAYS) for name in asked)
        move, proofs = (
            Movement(possible, trends, move.before, move.after, stops),
            Monotony(decider, self._search),
        )
        wrong = Trend.FALLS.times((_direction(column, target),) * 2)
        is_used = (
            any(target.name in used for used in self._rules.uses.values()) if self._rules.others else False
        )
        found = Trend.STAYS
        for trend in (each for each in (Trend.RISES, Trend.FALLS) if is_used or each == wrong):
            self._search.steps = max(self._search.steps, _STEPS_FOR_EACH_PROOF)
            suspects = list(islice(proofs.suspects(move, trend), _SUSPECTS_TRIED if trend == wrong else 1))
            if suspects and trend == wrong:
                hints = [case for each in suspects for case in (each.before, each.after)]
                answer = self._sought(Suspicion(column, decider, hints, possible))
                if answer == "sound":
                    continue
                if isinstance(answer, Breach):
                    yield _breached(answer, column, self._rules)
                else:
                    self._unknown.append(f"{quote(target.name)} obeys the direction of {quote(column.name)}")
            found |= trend if suspects else Trend.STAYS
        if is_used:
            trends.update(_trends_of_results(decider, found, possible))

    def _sought(self, suspicion: Suspicion) -> Breach | Literal["sound", "unknown"]:
        self._searches_left -= 1
        return self._seek(suspicion) if self._seek and self._searches_left >= 0 else "unknown"


def _trends_of_results(decider: Decider, trend: Trend, possible: Possible) -> dict[Hashable, Trend]:
    """What other decisions may assume of this one's result and chances, given how its result can move."""
    target, stages = decider.target, decider.stages
    lapses = Trend.LAPSES if possible.domains[target.name].missing else Trend.STAYS
    lists_classes = any(stage.traits.lists_classes for stage in stages)
    found: dict[Hashable, Trend] = {target.name: ANYTHING | lapses if lists_classes else trend | lapses}
    weighs_every_row = any(
        stage.traits.concludes == "points"
        and (starts_from_zero(stage, decider) or any(rule.condition is None for rule in stage.rules))
        for stage in (stages if len(stages) == 1 else ())
    )
    for place, name in enumerate(target.classes):
        own = chance_trend(place, len(target.classes), trend) if weighs_every_row else Trend.EITHER
        found[Chance(target.name, name)] = own | lapses
    return found


def _direction(column: Attribute, target: Target) -> int:
    """`favours` speaks only of two classes, though a target with more may have one of that name."""
    return 0 if column.favours and len(target.classes) != 2 else column.direction(target)


def _clause(attribute: Attribute) -> str:
    return f"{attribute.better} " + (
        f"favours {quote(attribute.favours)}" if attribute.favours else "is better"
    )


def _without_order(attribute: Attribute, target: Target) -> Problem:
    message = f"`{_clause(attribute)}` has no effect, as the classes of {quote(target.name)} have no order"
    fix = "put `<` between the classes on the `target` line, worst first"
    if len(target.classes) == 2:
        ways = (f"`; {attribute.better} favours {quote(name)}`" for name in target.classes)
        fix = f"write {' or '.join(ways)} instead, or {fix}"
    return warn("no-order", attribute, message, fix)


def _breached(breach: Breach, column: Attribute, rules: RuleSet) -> Problem:
    moves = " and so ".join(
        f"{quote(each.name)} goes from {print_quantity(start, each)} to {print_quantity(end, each)}"
        for each, start, end in breach.moves
    )
    cells = [print_cell(rules.attribute_by_name[str(name)], value) for name, value in breach.others.items()]
    where = f", where {', '.join(cells)}" if cells else ""
    opening = "" if isinstance(breach.line, Rule) else "`otherwise` "
    message = f"{opening}breaks `{_clause(column)}`: as {moves}, {breach.effect}{where}"
    return warn(
        "direction", breach.line, message, f"change the rules, or the direction on line {column.layout.line}"
    )
