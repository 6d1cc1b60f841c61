"""Stages and their policies as SQL. Rules are numbered from 1 in file order, and 0 is `otherwise`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kb.export.sql.conditions import Conditions
from kb.export.sql.dialects import NotExportable
from kb.export.sql.query import FALSE, LARGEST_ROUNDED, NEVER, TRUE, Least, Query, case, choose
from kb.grammar.lowering import LEAST_DEGREE, Count, Lowering, Test, split_gap
from kb.grammar.model import Otherwise, OtherwiseNearest, Rule, RuleSet, Stage
from kb.record import OTHERWISE_LABEL

_NO_GAP = 1e300


class _Numbered(NamedTuple):
    number: int
    rule: Rule
    test: Test


class _Outcome(NamedTuple):
    """A stage decides the rows where `rule` is not NULL."""

    rule: str
    decision: str
    confidence: str


def decide(rules: RuleSet, query: Query) -> tuple[str, str, str]:
    """Expressions for the decision, the confidence and the label of the rule."""
    return _Policies(rules, query).decide()


class _Policies:
    def __init__(self, rules: RuleSet, query: Query) -> None:
        self.rules, self.query = rules, query
        self.text, self.number = query.dialect.text, query.number
        self.conditions = Conditions(rules, query)
        self.lower = Lowering(rules)
        self.place = {name: index for index, name in enumerate(rules.classes)}
        self.fallback = Least(query)

    def decide(self) -> tuple[str, str, str]:
        outcomes, first, last = [], 1, self.rules.otherwise
        for stage in self.rules.stages:
            outcomes.append(getattr(self, f"by_{stage.policy}")(stage, self.numbered(stage, first)))
            first += len(stage.rules)
        if isinstance(last, OtherwiseNearest):
            outcomes.append(
                self.as_stated(self.fallback.result("nearest")[1], enumerate(self.rules.rules, 1))
            )
        elif isinstance(last, Otherwise):
            confidence = "NULL" if last.confidence is None else self.number(last.confidence)
            outcomes.append(_Outcome("0", self.text(last.conclusion), confidence))
        deciding = self.query.call("coalesce", [each.rule for each in outcomes] or ["CAST(NULL AS INTEGER)"])
        labels = enumerate(map(self.text, [OTHERWISE_LABEL, *(rule.label for rule in self.rules.rules)]))
        decision = self.first_decided(outcomes, [each.decision for each in outcomes])
        confidence = self.first_decided(outcomes, [each.confidence for each in outcomes])
        return (
            f"CAST({decision} AS {self.query.dialect.text_type})",
            f"CAST({confidence} AS {self.query.dialect.double_type})",
            case(labels, of=self.query.follow(deciding, "rule number")),
        )

    def first_decided(self, outcomes: list[_Outcome], results: list[str]) -> str:
        pairs = zip(outcomes, results, strict=True)
        branches = [(f"{each.rule} IS NOT NULL", result) for each, result in pairs]
        otherwise = branches.pop()[1] if isinstance(self.rules.otherwise, Otherwise) else ""
        return case(branches, otherwise=otherwise)

    def numbered(self, stage: Stage, first: int) -> Iterator[_Numbered]:
        """Offers each rule to `otherwise nearest` on the way, while its measure is at hand."""
        last = self.rules.otherwise
        for number, rule in enumerate(stage.rules, first):
            test = self.lower(rule.condition)
            if isinstance(last, OtherwiseNearest) and last.stage == stage.name and (parts := split_gap(test)):
                guard = self.conditions.holds(parts[1])
                self.fallback.offer(guard, self.gap(rule, test), number, f"{rule.label} gap")
            yield _Numbered(number, rule, test)

    def gap(self, rule: Rule, test: Test) -> str:
        parts = split_gap(test)
        if parts is None:
            return self.number(_NO_GAP * (2 if rule.condition is None else 1))
        measure = self.conditions.measure(near := parts[0])
        if isinstance(near, Count):
            return self.query.rounded(f"({near.needed} - {measure}) / {self.number(len(near.parts))}")
        _check_size(abs(near.value), f"the {near.measure} in rule {rule.label} is compared with")
        sign = "-" if near.measure == "similarity" else ""
        return self.query.rounded(sign + self.conditions.minus(measure, near.value))

    def distance(self, test: Test) -> str:
        parts = split_gap(test)
        assert parts
        measure = self.conditions.measure(near := parts[0])
        if isinstance(near, Count):
            return self.query.rounded(f"1 - {measure} / {self.number(len(near.parts))}")
        return self.query.rounded(f"1 - {measure}") if near.measure == "similarity" else measure

    def as_stated(self, column: str, numbered: Iterable[tuple[int, Rule]]) -> _Outcome:
        """The class and confidence that the rule in this column states."""
        rules = list(numbered)
        stated = [(n, self.number(rule.confidence)) for n, rule in rules if rule.confidence is not None]
        decision = case([(n, self.text(rule.conclusion)) for n, rule in rules], of=column)
        return _Outcome(column, self.query.follow(decision, "class"), case(stated, of=column))

    def fired(self, numbered: _Numbered) -> tuple[str, str]:
        """The rule's degree, and the condition that it is above 0."""
        if numbered.rule.condition is None:
            return self.number(1), TRUE
        degree = self.query.let(self.conditions.degree(numbered.test), numbered.rule.label)
        return degree, f"{degree} > {self.number(LEAST_DEGREE)}"

    def by_first(self, _: Stage, numbered: Iterator[_Numbered]) -> _Outcome:
        rules = {number: (rule, self.conditions.holds(test)) for number, rule, test in numbered}
        column = self.query.first([(holds, number) for number, (_, holds) in rules.items()], "first")
        return self.as_stated(column, [(number, rule) for number, (rule, _) in rules.items()])

    def by_nearest(self, _: Stage, numbered: Iterator[_Numbered]) -> _Outcome:
        nearest, rules = Least(self.query), []
        for number, rule, test in numbered:
            nearest.offer(self.conditions.holds(test), self.distance(test), number, rule.label)
            rules.append((number, rule))
        return self.as_stated(nearest.result("nearest")[1], rules)

    def by_strongest(self, _: Stage, numbered: Iterator[_Numbered]) -> _Outcome:
        strongest = Least(self.query)
        rules = sorted(numbered, key=lambda each: (self.place[each.rule.conclusion], not each.rule.condition))
        for each in rules:
            degree, fired = self.fired(each)
            confidence = 1 if each.rule.confidence is None else each.rule.confidence
            weakness = self.query.rounded(f"{degree} * {self.number(-confidence)}")
            strongest.offer(fired, weakness, each.number, f"{each.rule.label} weakness")
        key, column = strongest.result("strongest")
        return self.as_stated(column, [each[:2] for each in rules])._replace(confidence=f"abs({key})")

    def by_vote(self, _: Stage, numbered: Iterator[_Numbered]) -> _Outcome:
        query, rules = self.query, []
        ballots: dict[str, list[str]] = defaultdict(list)
        closest: dict[str, Least] = defaultdict(lambda: Least(query))
        for number, rule, test in numbered:
            holds = self.conditions.holds(test)
            ballots[rule.conclusion].append(choose(holds, self.number(1), self.number(0)))
            closest[rule.conclusion].offer(holds, self.gap(rule, test), number, rule.label)
            rules.append((number, rule))
        if not rules:
            return self.as_stated(query.first([], "vote"), rules)
        classes = [name for name in self.rules.classes if name in ballots]
        votes = [query.follow(query.chain("+", ballots[name]), f"{name} votes") for name in classes]
        most = query.follow(query.greatest(*votes), "most votes")
        leaders = [
            (f"{count} = {most}", *closest[name].result(f"{name} closest"))
            for name, count in zip(classes, votes, strict=True)
        ]
        share = query.rounded(f"{most} / nullif({query.chain('+', votes)}, 0)")
        return self.as_stated(self.break_tie(leaders), rules)._replace(confidence=share)

    def break_tie(self, classes: list[tuple[str, str, str]]) -> str:
        """From each class's condition for leading, gap and rule: the least gap, then the earliest rule."""
        query, never = self.query, self.number(NEVER)
        least = query.follow(
            query.least(*(choose(leads, gap, never) for leads, gap, _ in classes)), "least gap"
        )
        tied = [choose(f"{leads} AND {gap} = {least}", rule, "1000000000") for leads, gap, rule in classes]
        first_class = case([(leads, rule) for leads, _, rule in classes])
        return query.follow(
            choose(f"{least} < {self.number(_NO_GAP)}", query.least(*tied), first_class), "vote"
        )

    def by_bounds(self, stage: Stage, numbered: Iterator[_Numbered]) -> _Outcome:
        assert stage.around is not None
        query, rules, bounds = self.query, list(numbered), []
        for bound, sign, unbounded in (("at least", -1, 0), ("at most", 1, len(self.place) - 1)):
            own = [each for each in rules if each.rule.bound == bound]
            own.sort(key=lambda each: sign * self.place[each.rule.conclusion])
            tightest = query.first([(self.conditions.holds(each.test), each.number) for each in own], bound)
            levels = [(each.number, self.place[each.rule.conclusion]) for each in own]
            bounds.append((query.follow(case(levels, tightest, str(unbounded)), f"{bound} level"), tightest))
        (floor, _), (ceiling, _) = bounds
        capped = query.least(str(self.place[stage.around]), query.greatest(floor, ceiling))
        median = query.follow(query.greatest(capped, query.least(floor, ceiling)), "median")
        deciding = case(
            [(f"{level} = {median} AND {rule} > 0", rule) for level, rule in bounds], otherwise="0"
        )
        outcome = self.as_stated(query.follow(deciding, "bound"), [each[:2] for each in rules])
        return outcome._replace(decision=self.class_name(median))

    def by_score(self, stage: Stage, numbered: Iterator[_Numbered]) -> _Outcome:
        query = self.query
        terms: dict[str, list[str]] = defaultdict(list)
        credit = _Credit(query, self.place)
        for each in numbered:
            degree, fired = self.fired(each)
            terms[each.rule.conclusion].append(f"{degree} * {self.number(each.rule.points or 0)}")
            credit.record(each, degree, fired)
        sums = [self.class_sum(stage, name, terms[name]) for name in self.rules.classes]
        top = query.follow(query.greatest(*sums), "top")

        def weight(total: str) -> str:
            return f"exp({query.greatest(f'{total} - {top}', self.number(-200))})"

        def chance(total: str) -> str:
            return query.rounded(f"{weight(total)} / {whole}")

        whole = query.follow(query.chain("+", [weight(total) for total in sums]), "weights")
        choices = [
            (
                f"{chance(sums[self.place[each.conclusion]])} >= {self.number(each.chance)}",
                self.place[each.conclusion],
            )
            for each in stage.choices
        ]
        winner = query.first(choices or [(f"{total} = {top}", n) for n, total in enumerate(sums)], "winner")
        own = query.follow(case(enumerate(sums), of=winner), "winner points") if choices else top
        return _Outcome(credit.deciding_rule(winner, sums), self.class_name(winner), chance(own))

    def class_sum(self, stage: Stage, name: str, terms: list[str]) -> str:
        if not terms:
            return self.number(0)
        points = sum(abs(rule.points or 0) for rule in stage.rules if rule.conclusion == name)
        _check_size(points, f"the points for `{name}` add up to")
        return self.query.follow(self.query.rounded(self.query.chain("+", terms)), f"{name} points")

    def class_name(self, index: str) -> str:
        return case(enumerate(map(self.text, self.rules.classes)), of=index)


class _Credit:
    """Which rule of a `score` stage did most for the winner, else most against the runner-up."""

    def __init__(self, query: Query, place: dict[str, int]) -> None:
        self._query, self._place = query, place
        self._helpers: dict[int, Least] = defaultdict(lambda: Least(query))
        self._harmers: dict[int, Least] = defaultdict(lambda: Least(query))
        self._fired: list[str] = []

    def record(self, numbered: _Numbered, degree: str, fired: str) -> None:
        query, rule = self._query, numbered.rule
        self._fired.append(fired)
        if rule.points:
            if rule.points > 0 and rule.condition is None:
                key = query.number(min(1 / rule.points, _NO_GAP))  # Positive, so any tested rule beats it.
            else:
                key = query.rounded(f"{degree} * {query.number(-abs(rule.points))}")
            searches = self._helpers if rule.points > 0 else self._harmers
            searches[self._place[rule.conclusion]].offer(fired, key, numbered.number, f"{rule.label} credit")

    def deciding_rule(self, winner: str, sums: Sequence[str]) -> str:
        query = self._query
        others = [choose(f"{winner} <> {n}", total, query.number(-NEVER)) for n, total in enumerate(sums)]
        second = query.follow(query.greatest(*others), "second")
        runner_up = query.first(
            [(f"{winner} <> {n} AND {x} = {second}", n) for n, x in enumerate(sums)], "runner up"
        )
        credited = [
            case([(index, search.result(hint)[1]) for index, search in searches.items()], of=column)
            for column, searches, hint in (
                (winner, self._helpers, "helper"),
                (runner_up, self._harmers, "harmer"),
            )
            if searches
        ]
        active = TRUE if TRUE in self._fired else query.chain("OR", self._fired or [FALSE])
        decides = f"{query.follow(active, 'active')} AND {winner} IS NOT NULL"
        return query.follow(case([(decides, query.call("coalesce", [*credited, "0"]))]), "credited")


def _check_size(number: float, subject: str) -> None:
    if number > LARGEST_ROUNDED:
        raise NotExportable(f"{subject} {number:g}, and SQL rounds exactly only up to {LARGEST_ROUNDED:,.0f}")
