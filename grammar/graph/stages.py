"""How each policy decides, as nodes of the expression graph. This is the only place that says so.

Classes and rules are numbers here: a class is its index in the target, and a rule its index in the file.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import NamedTuple, cast

from kb.grammar.expressions import Expression
from kb.grammar.graph.conditions import ConditionNodes, Links
from kb.grammar.graph.lookups import LookupNodes
from kb.grammar.graph.nodes import Function, Graph, Node, Operand, Selection
from kb.grammar.lookup import Lookup, lookup_of
from kb.grammar.lowering import LEAST_DEGREE, Count, Test, split_gap
from kb.grammar.model import (
    DECIMALS,
    Decider,
    Odds,
    Otherwise,
    OtherwiseNearest,
    Rule,
    Stage,
    is_fallback,
    starts_from_zero,
)

UNDECIDED = NO_RULE = -1
OTHERWISE = -2
REFUSED = -3
STOPPED = -4

_NO_GAP = 1e300
"""The gap of a rule that has none: further than any real gap, and finite so that SQL can hold it."""
_LOG_OF_ZERO = -1000.0
"""Stands in for the logarithm of a factor of 0. It is further from 0 than that of any other double."""
_RULES_BETWEEN_SKIPS = 16
"""How often a `first` stage asks whether any row is left. Asking costs about as much as one rule."""


class NumberedRule(NamedTuple):
    """A rule with its index in the file, the index of its class, and its lowered condition."""

    number: int
    conclusion: int
    rule: Rule
    test: Test


@dataclass
class StageResult:
    """What one stage makes of each row. Its decision, rule and confidence count where it `decides`.

    The other fields are filled by the policies that have them. `scores` and `totals` (points, votes or
    strengths) have one entry a class. `gaps` are by rule number. `limits` are the floor and the ceiling.
    `refers` is true for the rows that have scores, which they keep if they meet no `choose` line. `points`
    are those of an `odds` line, and `listed` and `stopped_by` are as in `Outcome`.
    """

    decides: Operand
    decision: Operand
    rule: Operand
    confidence: Operand
    scores: Sequence[Operand] = ()
    totals: Sequence[Operand] = ()
    refers: Operand = False
    gaps: dict[int, Operand] = field(default_factory=dict)
    limits: Sequence[Operand] = ()
    amount: Operand = math.nan
    points: Operand = math.nan
    listed: Sequence[tuple[int, Operand]] = ()
    stopped_by: Operand = NO_RULE


@dataclass
class Outcome:
    """What one decision makes of each row.

    `decision` is a class or UNDECIDED, and `rule` is a rule, OTHERWISE or NO_RULE. `stage` is the index of
    the deciding stage, or the number of stages where the `otherwise` line decides, or UNDECIDED. A refused
    row is UNDECIDED, and its rule and stage are REFUSED.

    A row that reached a rule which needs a result that another decision did not give is UNDECIDED too. Its
    stage is STOPPED, and `stopped_by` has that rule. That field is None if no row can be stopped.

    For a numeric target, `decision` is 0 where there is an `amount`. `points` is None without an `odds` line.
    `listed` has a class for each rule of an `all` stage, with the rows for which that rule lists it.
    """

    decision: Node
    rule: Node
    stage: Node
    confidence: Node
    scores: list[Operand]
    stages: list[StageResult]
    amount: Operand | None
    points: Node | None
    listed: list[tuple[int, Operand]]
    stopped_by: Node | None


def lower_stages(decider: Decider, conditions: ConditionNodes, refused: Operand, lookups: bool) -> Outcome:
    """Each row that is not `refused` goes through the stages in order, and the first that decides it wins."""
    graph, target, lowering = conditions.graph, decider.target, _StageLowering(decider, conditions, lookups)
    unstated = [math.nan] * len(target.classes)
    deciding = graph.first(
        UNDECIDED, NO_RULE, UNDECIDED, NO_RULE, math.nan, math.nan, math.nan, *unstated, name=target.name
    )
    referring = graph.first(math.nan, math.nan, *unstated, name="referred")

    def offer(result: StageResult, number: int, stopped_by: Operand = NO_RULE) -> None:
        figures = result.confidence, result.amount, result.points, *(result.scores or unstated)
        deciding.offer(result.decides, result.decision, result.rule, number, stopped_by, *figures)

    if refused is not False:
        offer(StageResult(refused, UNDECIDED, REFUSED, math.nan), REFUSED)
    results = []
    for number, stage in enumerate(decider.stages):
        with deciding.while_open():
            results.append(result := lowering.lower(stage))
            if isinstance(result.stopped_by, Node):
                stops = graph.within([(result.stopped_by, ">=", 0)])
                offer(StageResult(stops, UNDECIDED, NO_RULE, math.nan), STOPPED, result.stopped_by)
            offer(result, number)
            if stage.choices:
                referring.offer(result.refers, number, result.points, *result.scores)
    if decider.otherwise:
        offer(lowering.otherwise(decider.otherwise), len(results))
    decision, rule, stage_number, stopped_by, confidence, amount, points, *scores = deciding.results()
    if any(stage.choices for stage in decider.stages):
        # A referred row keeps that stage's points and scores, unless the deciding stage gives its own.
        referrer, *kept = referring.results()
        later = graph.either(
            graph.compare(referrer, "<", stage_number), graph.equals(stage_number, UNDECIDED)
        )
        keeps = graph.both(later, graph.missing(scores[0]))
        points, *scores = [
            graph.node("choose", keeps, *pair) for pair in zip(kept, [points, *scores], strict=True)
        ]
        if isinstance(last := decider.otherwise, Otherwise) and last.confidence is None:
            falls = graph.equals(stage_number, len(results), keeps)
            confidence = graph.node(
                "choose", falls, scores[target.classes.index(last.conclusion)], confidence
            )
    for extreme, limit in (("max", target.lowest), ("min", target.highest)):
        amount = amount if limit is None else graph.function(cast(Function, extreme), amount, limit)
    listed = [
        (conclusion, graph.equals(stage_number, number, rows))
        for number, result in enumerate(results)
        for conclusion, rows in result.listed
    ]
    return Outcome(
        decision,
        rule,
        stage_number,
        confidence,
        _filled_scores(graph, scores, decision, confidence),
        results,
        amount if target.kind == "amount" else None,
        points if any(stage.odds for stage in decider.stages) else None,
        listed,
        stopped_by if any(isinstance(each.stopped_by, Node) for each in results) else None,
    )


def _filled_scores(graph: Graph, scores: list[Node], decision: Node, confidence: Node) -> list[Operand]:
    """Where the policy gave no scores, the winner gets its confidence and the others share the rest."""
    if not scores:
        return []
    unscored = graph.within([(decision, ">=", 0)], graph.missing(scores[0]))
    own = graph.choose(graph.missing(confidence), 1.0, confidence)
    rest = graph.divide(graph.add(1.0, own, -1.0), max(len(scores) - 1, 1))
    return [
        graph.choose(unscored, graph.choose(graph.equals(decision, index), own, rest), score)
        for index, score in enumerate(scores)
    ]


class _StageLowering:
    """Lowers the stages of one decision, in order. The method `by_POLICY` says how a policy decides."""

    def __init__(self, decider: Decider, conditions: ConditionNodes, lookups: bool) -> None:
        self.lookups = lookups
        self.decider, self.conditions, self.graph = decider, conditions, conditions.graph
        self.is_amount = decider.target.kind == "amount"
        self.class_index = {name: index for index, name in enumerate(decider.target.classes or [""])}
        self.fallback = self.graph.least(NO_RULE, name="nearest")
        self.first_rule = 0
        self.gaps: dict[int, Operand] = {}
        self.is_fallback = False
        self.links = Links(decider, conditions) if conditions.derived.empty else None

    def lower(self, stage: Stage) -> StageResult:
        self.is_fallback, self.gaps = is_fallback(stage, self.decider), {}
        lookup = lookup_of(stage, self.conditions.rules) if self.lookups and not self.is_fallback else None
        needs_all = not lookup or (
            self.links and self.links.could_stop(axis.attribute.name for axis in lookup.axes)
        )
        numbered = self.numbered(stage, range(len(stage.rules)) if needs_all or not lookup else lookup.others)
        policy: Callable[[Stage, list[NumberedRule]], StageResult] = getattr(self, f"by_{stage.policy}")
        result = self.looked_up(stage, lookup) if lookup else policy(stage, numbered)
        result.gaps, result.stopped_by = self.gaps, self.stopping_rule(stage, numbered, result)
        self.first_rule += len(stage.rules)
        return result

    def numbered(self, stage: Stage, places: Sequence[int]) -> list[NumberedRule]:
        lower, rules = self.conditions.lower, ((place, stage.rules[place]) for place in places)
        return [
            NumberedRule(
                self.first_rule + place, self.class_index[rule.conclusion], rule, lower(rule.condition)
            )
            for place, rule in rules
        ]

    def stopping_rule(self, stage: Stage, rules: list[NumberedRule], result: StageResult) -> Operand:
        """The first rule that could have changed the stage's result, had another decision given one."""
        graph, links, traits = self.graph, self.links, stage.traits
        if links is None or (lacking := links.lacking(each.test for each in rules)) is False:
            return NO_RULE
        stopping = graph.first(NO_RULE, name="stopped by")
        stopping.offer(graph.without(True, lacking), NO_RULE)
        if traits.forbids_overlap:
            stopping.offer(result.decides, NO_RULE)
        with stopping.while_open():
            for numbered in rules:
                if (rows := links.unsettled(numbered.test, traits.graded)) is not False:
                    if traits.in_order:
                        decided_above = graph.within([(result.rule, "<", numbered.number)], result.decides)
                        rows = graph.without(rows, decided_above)
                    stopping.offer(rows, numbered.number)
        return stopping.results()[0]

    def otherwise(self, last: Otherwise | OtherwiseNearest) -> StageResult:
        if isinstance(last, OtherwiseNearest):
            rules = self.decider.rules
            return self.as_stated(self.fallback.results()[1], rules, 0)
        conclusion, confidence = self.class_index[last.conclusion], _or_missing(last.confidence)
        return StageResult(True, conclusion, OTHERWISE, confidence, amount=self.amount(last.amount))

    def amount(self, expression: Expression | None) -> Operand:
        return math.nan if expression is None else self.conditions.arithmetic.value(expression)

    def as_stated(self, rule: Operand, rules: Sequence[Rule], first: int) -> StageResult:
        """Decides as the selected rule states. `rules` are numbered from `first`."""
        graph = self.graph
        return StageResult(
            graph.within([(rule, ">=", 0)]),
            graph.lookup(rule, first, [self.class_index[each.conclusion] for each in rules]),
            rule,
            graph.lookup(rule, first, [_or_missing(each.confidence) for each in rules]),
        )

    def holds(self, numbered: NumberedRule) -> tuple[Operand, Operand]:
        """Where the rule holds and, if it has a gap, its distance from each row.

        The gap is added to `gaps`, and offered to `otherwise nearest` if that falls back on this stage.
        """
        graph, parts = self.graph, split_gap(numbered.test)
        if parts is None:
            return self.conditions.holds(numbered.test), math.nan
        test, guard = parts
        guarded, measure = self.conditions.holds(guard), self.conditions.measure(test)
        if isinstance(test, Count):
            size, largest = len(test.parts), 1.0
            gap = graph.divide(graph.add(test.needed, measure, -1.0), size)
            distance: Operand = graph.rounded(graph.add(1.0, graph.divide(measure, size), -1.0))
        elif test.measure == "similarity":
            gap, largest = graph.add(test.value, measure, -1.0), abs(test.value)
            distance = graph.rounded(graph.add(1.0, measure, -1.0))
        else:
            gap, largest, distance = graph.add(measure, 1.0, -test.value), abs(test.value), measure
        self.gaps[numbered.number] = gap = graph.rounded(gap, f"gap of rule {numbered.rule.label}", largest)
        if self.is_fallback:
            self.fallback.offer(guarded, gap, numbered.number)
        return self.conditions.meets(test, measure, guarded), distance

    def degree(self, numbered: NumberedRule) -> tuple[Operand, Operand, Operand]:
        """The rule's gated degree, its gate, and the rows where its degree is above 0."""
        degree, gate = self.conditions.gated_degree(numbered.test)
        if isinstance(degree, Node):
            degree.name = numbered.rule.label
        return degree, gate, gate if degree == 1 else self.graph.within([(degree, ">", LEAST_DEGREE)], gate)

    def shares(self, totals: Sequence[Operand]) -> list[Node]:
        whole = reduce(self.graph.add, totals)
        return [self.graph.rounded(self.graph.divide(total, whole)) for total in totals]

    def of_class(self, index: Operand, values: Sequence[Operand], name: str) -> Node:
        """The value that belongs to each row's class."""
        selection = self.graph.first(math.nan, name=name)
        for own, value in enumerate(values):
            selection.offer(self.graph.equals(index, own), value)
        return selection.results()[0]

    def by_first(self, stage: Stage, rules: list[NumberedRule]) -> StageResult:
        first, waiting = self.graph.first(NO_RULE, math.nan, name=stage.policy), iter(rules)
        while run := list(islice(waiting, _RULES_BETWEEN_SKIPS)):
            with first.while_open():
                for numbered in run:
                    first.offer(self.holds(numbered)[0], numbered.number, self.amount(numbered.rule.amount))
        rule, amount = first.results()
        return replace(self.as_stated(rule, stage.rules, self.first_rule), amount=amount)

    by_unique = by_first

    def looked_up(self, stage: Stage, lookup: Lookup) -> StageResult:
        """As `by_first`. Each rule that is no box is tried in turn, and wins if it is the earlier."""
        graph, table, rules = self.graph, LookupNodes(lookup, self.conditions), stage.rules
        found = table.by_rule(range(self.first_rule, self.first_rule + len(rules)), NO_RULE)
        is_found = graph.within([(found, ">=", 0)])
        amount = table.amount([rule.amount for rule in rules]) if self.is_amount else math.nan
        if not lookup.others:
            decision = (
                0 if self.is_amount else table.by_rule([self.class_index[each.conclusion] for each in rules])
            )
            confidence = table.by_rule([_or_missing(each.confidence) for each in rules])
            return StageResult(is_found, decision, found, confidence, amount=amount)
        first = graph.first(NO_RULE, math.nan, name=stage.policy)
        for numbered in self.numbered(stage, lookup.others):
            is_beaten = graph.within([(found, "<", numbered.number)], is_found)
            rows = graph.without(self.holds(numbered)[0], is_beaten)
            first.offer(rows, numbered.number, self.amount(numbered.rule.amount))
        first.offer(is_found, found, amount)
        rule, amount = first.results()
        return replace(self.as_stated(rule, rules, self.first_rule), amount=amount)

    def by_all(self, stage: Stage, rules: list[NumberedRule]) -> StageResult:
        """The first rule that holds is the one named. A class is listed once, unless results are paired."""
        graph, listed = self.graph, []
        first = graph.first(NO_RULE, name="all")
        given: dict[int, Operand] = {}
        for numbered in rules:
            holds, earlier = self.holds(numbered)[0], given.get(numbered.conclusion, False)
            first.offer(holds, numbered.number)
            listed.append((numbered.conclusion, graph.without(holds, earlier)))
            if not stage.targets:
                given[numbered.conclusion] = graph.either(earlier, holds)
        result = self.as_stated(first.results()[0], stage.rules, self.first_rule)
        return replace(result, confidence=math.nan, listed=listed)

    def by_nearest(self, stage: Stage, rules: list[NumberedRule]) -> StageResult:
        nearest = self.graph.least(NO_RULE, name="nearest")
        for numbered in rules:
            nearest.offer(*self.holds(numbered), numbered.number)
        return self.as_stated(nearest.results()[1], stage.rules, self.first_rule)

    def by_vote(self, stage: Stage, rules: list[NumberedRule]) -> StageResult:
        graph = self.graph
        votes: list[Operand] = [0.0] * len(self.class_index)
        closest = [graph.least(NO_RULE, name=f"{name} closest") for name in self.class_index]
        for numbered in rules:
            holds, own = self.holds(numbered)[0], numbered.conclusion
            votes[own] = graph.add(votes[own], 1.0, where=holds)
            gap = self.gaps.get(numbered.number, _NO_GAP * (2 if numbered.rule.condition is None else 1))
            closest[own].offer(holds, gap, numbered.number)
        most = reduce(graph.maximum, votes)
        leaders = [
            (graph.compare(most, "<=", count), *selection.results())
            for count, selection in zip(votes, closest, strict=True)
        ]
        result = self.as_stated(self.break_tie(leaders), stage.rules, self.first_rule)
        result.totals, result.scores = votes, self.shares(votes)
        result.confidence = self.of_class(result.decision, result.scores, "share")
        return result

    def break_tie(self, classes: Sequence[tuple[Node, ...]]) -> Operand:
        """The deciding rule of a vote, given where each class leads, its least gap and that gap's rule.

        Among the leaders the least gap wins, then the earliest rule. With no gaps, the first class wins.
        """
        graph = self.graph
        closest, earliest = graph.least(name="least gap"), graph.least(name="earliest")
        first_class = graph.first(NO_RULE, name="first class")
        for leads, gap, rule in classes:
            closest.offer(leads, gap)
            first_class.offer(leads, rule)
        (least,) = closest.results()
        for leads, gap, rule in classes:
            earliest.offer(graph.both(leads, graph.compare(gap, "<=", least)), rule)
        return graph.choose(
            graph.within([(least, "<", _NO_GAP)]), *earliest.results(), *first_class.results()
        )

    def by_strongest(self, stage: Stage, rules: list[NumberedRule]) -> StageResult:
        graph = self.graph
        strongest = graph.greatest(NO_RULE, name="strongest")
        strengths: list[Operand] = [0.0] * len(self.class_index)
        if self.is_fallback:
            for numbered in rules:
                self.holds(numbered)
        # A tie goes to the class listed first, and there to a rule with a condition.
        for numbered in sorted(rules, key=lambda each: (each.conclusion, each.rule.condition is None)):
            degree, gate, fired = self.degree(numbered)
            confidence = 1.0 if numbered.rule.confidence is None else numbered.rule.confidence
            strength = graph.rounded(graph.add(0.0, degree, confidence, gate), numbered.rule.label)
            strongest.offer(fired, strength, numbered.number)
            strengths[numbered.conclusion] = graph.maximum(strengths[numbered.conclusion], strength)
        greatest, rule = strongest.results()
        result = self.as_stated(rule, stage.rules, self.first_rule)
        result.confidence, result.totals, result.scores = greatest, strengths, self.shares(strengths)
        return result

    def by_bounds(self, stage: Stage, rules: list[NumberedRule]) -> StageResult:
        assert stage.around is not None
        graph = self.graph
        floors, ceilings = graph.greatest(NO_RULE, name="floor"), graph.least(NO_RULE, name="ceiling")
        for numbered in rules:
            tightest = floors if numbered.rule.bound == "at least" else ceilings
            tightest.offer(self.holds(numbered)[0], numbered.conclusion, numbered.number)
        (floor, floor_rule), (ceiling, ceiling_rule) = floors.results(), ceilings.results()
        floor, ceiling = graph.maximum(floor, 0), graph.minimum(ceiling, len(self.class_index) - 1)
        capped = graph.minimum(graph.maximum(floor, ceiling), self.class_index[stage.around])
        median = graph.maximum(graph.minimum(floor, ceiling), capped)
        deciding = graph.first(OTHERWISE, name="bound")
        for level, rule in ((floor, floor_rule), (ceiling, ceiling_rule)):
            is_median = graph.both(graph.compare(level, "<=", median), graph.compare(median, "<=", level))
            deciding.offer(graph.within([(rule, ">=", 0)], is_median), rule)
        result = self.as_stated(deciding.results()[0], stage.rules, self.first_rule)
        result.decides, result.decision, result.limits = True, median, (floor, ceiling)
        return result

    def by_score(self, stage: Stage, rules: list[NumberedRule]) -> StageResult:
        graph, credit = self.graph, _Credit(self.graph, self.is_amount)
        sums: list[Operand] = [0.0] * len(self.class_index)
        sizes = [0.0] * len(sums)
        active: Operand = starts_from_zero(stage, self.decider)
        is_whole = True
        for numbered in rules:
            if self.is_fallback:
                self.holds(numbered)
            degree, gate, fired = self.degree(numbered)
            own, points = numbered.conclusion, numbered.rule.points or 0
            active = graph.either(active, fired)
            if formula := numbered.rule.amount:
                effect = graph.multiply(degree, self.amount(formula))
                sums[own], is_whole = graph.add(sums[own], effect, 1.0, fired), False
                credit.record_formula(numbered, effect, fired)
                continue
            sums[own], sizes[own] = graph.add(sums[own], degree, points, gate), sizes[own] + abs(points)
            is_whole &= degree == 1 and float(points).is_integer()
            credit.record(numbered, degree, fired)
        if self.is_amount:
            total = sums[0] if is_whole else graph.tidy(sums[0])
            return StageResult(
                active, 0, credit.deciding_rule(0, sums), math.nan, totals=[total], amount=total
            )
        sums = [
            graph.rounded(sums[own], f"points for `{name}`", sizes[own])
            for name, own in self.class_index.items()
        ]
        lead, logits = self.on_scale(stage.odds, sums) if stage.odds else (math.nan, sums)
        top, winner = self.greatest(logits, "leader")
        chances = self.shares([graph.exp(graph.add(logit, top, -1.0)) for logit in logits])
        decides = active
        if stage.choices:
            chosen = graph.first(UNDECIDED, name="chosen")
            for choice in stage.choices:
                index = self.class_index[choice.conclusion]
                measure, bound = (
                    (chances[index], choice.chance) if choice.points is None else (lead, choice.points)
                )
                chosen.offer(graph.within([(measure, choice.operator, bound)]), index)
            (winner,) = chosen.results()
            decides = graph.within([(winner, ">=", 0)], active)
        elif costs := self.decider.cost_by_class:
            # The least expected cost is with the class that has the greatest cost × chance.
            tilted = [
                graph.add(logits[own], math.log(costs.get(name, 1))) for name, own in self.class_index.items()
            ]
            _, winner = self.greatest([graph.rounded(each) for each in tilted], "cheapest")
        rule, confidence = credit.deciding_rule(winner, sums), self.of_class(winner, chances, "chance")
        return StageResult(decides, winner, rule, confidence, chances, sums, active, points=lead)

    def by_product(self, stage: Stage, rules: list[NumberedRule]) -> StageResult:
        """Plain factors of soft rules are summed as logarithms, so that one `exp` serves them all."""
        graph, named = self.graph, self.graph.greatest(OTHERWISE, name="largest factor")
        product: Operand = 1.0
        logarithms: Operand = 0.0
        active: Operand = starts_from_zero(stage, self.decider)
        for numbered in rules:
            rule, (degree, gate, fired) = numbered.rule, self.degree(numbered)
            active, factor = graph.either(active, fired), self.factor(rule)
            if degree != 1 and rule.factor:
                logarithms = graph.add(logarithms, degree, math.log(rule.factor), gate)
            else:
                raised = (
                    factor if degree == 1 or rule.factor == 0 else graph.function("power", factor, degree)
                )
                product = graph.multiply(product, graph.choose(fired, raised, 1.0))
            named.offer(fired, self.factor_effect(rule, factor, degree), numbered.number)
        if isinstance(logarithms, Node):
            product = graph.multiply(product, graph.function("exp", logarithms))
        total = graph.tidy(product)
        return StageResult(active, 0, named.results()[1], math.nan, totals=[total], amount=total)

    def factor(self, rule: Rule) -> Operand:
        """A formula that comes to less than 0 is missing."""
        if rule.factor is not None:
            return float(rule.factor)
        value = self.amount(rule.amount)
        return self.graph.choose(self.graph.within([(value, ">=", 0)]), value, math.nan)

    def factor_effect(self, rule: Rule, factor: Operand, degree: Operand) -> Operand:
        """The size of degree × ln(factor). `always` rules rank lowest, and a missing factor highest."""
        graph, handicap = self.graph, 2 * _LOG_OF_ZERO if rule.condition is None else 0.0
        if rule.factor is not None:
            size = abs(math.log(rule.factor) if rule.factor else _LOG_OF_ZERO)
            if degree == 1:
                return round(handicap + size, DECIMALS)
            return graph.rounded(graph.add(handicap, degree, size))
        logarithm = graph.choose(graph.within([(factor, ">", 0)]), graph.function("ln", factor), _LOG_OF_ZERO)
        effect = graph.add(handicap, graph.multiply(degree, graph.function("abs", logarithm)))
        return graph.choose(graph.missing(factor), _NO_GAP, graph.rounded(effect))

    def on_scale(self, odds: Odds, sums: Sequence[Operand]) -> tuple[Operand, list[Operand]]:
        """The lead in points of the class that the `odds` line names, and the two classes' log odds."""
        graph, own = self.graph, self.class_index[odds.conclusion]
        lead = graph.rounded(graph.add(sums[own], sums[1 - own], -1.0), "points")
        logit = graph.add(math.log(odds.odds), graph.add(lead, -odds.points), math.log(2) / odds.doubling)
        logits: list[Operand] = [0.0, 0.0]
        logits[own] = graph.tidy(logit)
        return lead, logits

    def greatest(self, values: Sequence[Operand], name: str) -> list[Node]:
        """The greatest of the classes' values, and the first class that has it."""
        selection = self.graph.greatest(UNDECIDED, name=name)
        for index, value in enumerate(values):
            selection.offer(True, value, index)
        return selection.results()


class _Credit:
    """Follows which rule of a `score` stage did most for, and most against, each class.

    For an amount, the rule with the largest effect is credited, whether it adds or subtracts.
    """

    def __init__(self, graph: Graph, is_amount: bool) -> None:
        self._graph, self._is_amount = graph, is_amount
        self._helpers: dict[int, Selection] = {}
        self._harmers: dict[int, Selection] = {}

    def record(self, numbered: NumberedRule, degree: Operand, fired: Operand) -> None:
        graph, points = self._graph, numbered.rule.points or 0
        if self._is_amount:
            points = abs(points) or float(numbered.rule.condition is None)
        if not points:
            return
        effect: Operand
        if points > 0 and numbered.rule.condition is None:
            effect = -min(1 / points, _NO_GAP)  # It is negative, so it loses to any rule with a condition.
        elif degree == 1:
            effect = round(abs(points), DECIMALS)
        else:
            effect = (graph.tidy if self._is_amount else graph.rounded)(graph.add(0.0, degree, abs(points)))
        self._offer(numbered, effect, fired, points > 0)

    def record_formula(self, numbered: NumberedRule, effect: Operand, fired: Operand) -> None:
        """Points that are a formula vary with the row, so even an `always` rule competes by its effect."""
        size = self._graph.tidy(self._graph.function("abs", effect))
        self._offer(numbered, self._graph.choose(self._graph.missing(size), _NO_GAP, size), fired, True)

    def _offer(self, numbered: NumberedRule, effect: Operand, fired: Operand, helps: bool) -> None:
        records, name = (self._helpers, "helper") if helps else (self._harmers, "harmer")
        if numbered.conclusion not in records:
            records[numbered.conclusion] = self._graph.greatest(NO_RULE, name=name)
        records[numbered.conclusion].offer(fired, effect, numbered.number)

    def deciding_rule(self, winner: Operand, sums: Sequence[Operand]) -> Node:
        """The rule that helped the winner most, else the one that hurt the runner-up most, else OTHERWISE."""
        graph = self._graph
        second = graph.greatest(UNDECIDED, name="runner up")
        for index, total in enumerate(sums):
            lost = graph.either(graph.within([(winner, "<", index)]), graph.within([(winner, ">", index)]))
            second.offer(lost, total, index)
        credited = graph.first(OTHERWISE, name="credited")
        for classes, records in ((winner, self._helpers), (second.results()[1], self._harmers)):
            for index, record in records.items():
                rule = record.results()[1]
                credited.offer(graph.equals(classes, index, graph.within([(rule, ">=", 0)])), rule)
        return credited.results()[0]


def _or_missing(number: float | None) -> float:
    return math.nan if number is None else number
