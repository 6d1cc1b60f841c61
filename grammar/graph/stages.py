"""How each policy decides, as nodes of the expression graph. This is the only place that says so.

Classes and rules are numbers here: a class is its index in the target, and a rule its index in the file.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from typing import NamedTuple

from kb.grammar.graph.conditions import ConditionNodes
from kb.grammar.graph.nodes import Graph, Node, Operand, Selection
from kb.grammar.graph.refusals import refusals
from kb.grammar.lowering import LEAST_DEGREE, Count, Lowering, Test, split_gap
from kb.grammar.model import DECIMALS, Otherwise, OtherwiseNearest, Rule, RuleSet, Stage

UNDECIDED = NO_RULE = -1
OTHERWISE = -2
REFUSED = -3

_NO_GAP = 1e300
"""The gap of a rule that has none: further than any real gap, and finite so that SQL can hold it."""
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
    The stage `refers` the rows that have scores, but may meet none of its `choose` lines.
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


@dataclass
class Outcome:
    """What a rule set makes of each row.

    `decision` is a class or UNDECIDED, and `rule` is a rule, OTHERWISE or NO_RULE. `stage` is the index of
    the deciding stage, or the number of stages where the `otherwise` line decides, or UNDECIDED. A refused
    row is UNDECIDED, and its rule and stage are REFUSED.
    """

    graph: Graph
    decision: Node
    rule: Node
    stage: Node
    confidence: Node
    scores: list[Operand]
    stages: list[StageResult]


def lower_stages(rules: RuleSet) -> Outcome:
    """Each row goes through the stages in order, and the first that decides it wins."""
    graph, last, classes = Graph(), rules.otherwise, rules.classes
    lowering, unstated = _StageLowering(rules, graph), [math.nan] * len(classes)
    deciding = graph.first(UNDECIDED, NO_RULE, UNDECIDED, math.nan, *unstated, name="outcome")

    def offer(result: StageResult, number: int) -> None:
        figures = result.confidence, *(result.scores or unstated)
        deciding.offer(result.decides, result.decision, result.rule, number, *figures)

    for refusal in refusals(rules):
        offer(StageResult(lowering.conditions.holds(refusal.test), UNDECIDED, REFUSED, math.nan), REFUSED)
    referring = graph.first(math.nan, *unstated, name="referred")
    results = []
    for number, stage in enumerate(rules.stages):
        with deciding.while_open():
            results.append(lowering.lower(stage))
            offer(results[-1], number)
            if stage.choices:
                referring.offer(results[-1].refers, number, *results[-1].scores)
    if isinstance(last, OtherwiseNearest):
        offer(lowering.nearest_rule(), len(results))
    elif isinstance(last, Otherwise):
        conclusion = classes.index(last.conclusion)
        offer(StageResult(True, conclusion, OTHERWISE, _or_missing(last.confidence)), len(results))
    decision, rule, stage_number, confidence, *scores = deciding.results()
    if any(stage.choices for stage in rules.stages):
        # A row keeps the scores of the stage that referred it, unless the deciding stage has its own.
        referrer, *kept = referring.results()
        later = graph.either(
            graph.compare(referrer, "<", stage_number), graph.equals(stage_number, UNDECIDED)
        )
        keeps = graph.both(later, graph.missing(scores[0]))
        scores = [graph.node("choose", keeps, *pair) for pair in zip(kept, scores, strict=True)]
    filled = _filled_scores(graph, scores, decision, confidence)
    return Outcome(graph, decision, rule, stage_number, confidence, filled, results)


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
    """Lowers the stages of one rule set, in order. The method `by_POLICY` says how a policy decides."""

    def __init__(self, rules: RuleSet, graph: Graph) -> None:
        self.rules, self.graph = rules, graph
        self.conditions, self.lower_condition = ConditionNodes(rules, graph), Lowering(rules)
        self.class_index = {name: index for index, name in enumerate(rules.classes)}
        self.fallback = graph.least(NO_RULE, name="nearest")
        self.first_rule = 0
        self.gaps: dict[int, Operand] = {}
        self.is_fallback = False

    def lower(self, stage: Stage) -> StageResult:
        last = self.rules.otherwise
        self.is_fallback, self.gaps = isinstance(last, OtherwiseNearest) and last.stage == stage.name, {}
        numbered = [
            NumberedRule(
                number, self.class_index[rule.conclusion], rule, self.lower_condition(rule.condition)
            )
            for number, rule in enumerate(stage.rules, self.first_rule)
        ]
        policy: Callable[[Stage, list[NumberedRule]], StageResult] = getattr(self, f"by_{stage.policy}")
        result = policy(stage, numbered)
        result.gaps = self.gaps
        self.first_rule += len(numbered)
        return result

    def nearest_rule(self) -> StageResult:
        """What `otherwise nearest` decides: the rule with the least gap."""
        return self.as_stated(self.fallback.results()[1], self.rules.rules, 0)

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
        """Where the rule holds, and its distance from each row if it has a gap. It notes the gap too."""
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
        first, waiting = self.graph.first(NO_RULE, name="first"), iter(rules)
        while run := list(islice(waiting, _RULES_BETWEEN_SKIPS)):
            with first.while_open():
                for numbered in run:
                    first.offer(self.holds(numbered)[0], numbered.number)
        return self.as_stated(first.results()[0], stage.rules, self.first_rule)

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
        graph, credit = self.graph, _Credit(self.graph)
        sums: list[Operand] = [0.0] * len(self.class_index)
        sizes = [0.0] * len(sums)
        active: Operand = False
        for numbered in rules:
            if self.is_fallback:
                self.holds(numbered)
            degree, gate, fired = self.degree(numbered)
            own, points = numbered.conclusion, numbered.rule.points or 0
            sums[own], sizes[own] = graph.add(sums[own], degree, points, gate), sizes[own] + abs(points)
            active = graph.either(active, fired)
            credit.record(numbered, degree, fired)
        leading = graph.greatest(UNDECIDED, name="leader")
        for name, index in self.class_index.items():
            sums[index] = graph.rounded(sums[index], f"points for `{name}`", sizes[index])
            leading.offer(True, sums[index], index)
        top, winner = leading.results()
        chances = self.shares([graph.exp(graph.add(total, top, -1.0)) for total in sums])
        weighed = active
        if stage.choices:
            chosen = graph.first(UNDECIDED, name="chosen")
            for choice in stage.choices:
                index = self.class_index[choice.conclusion]
                chosen.offer(graph.within([(chances[index], ">=", choice.chance)]), index)
            (winner,) = chosen.results()
            active = graph.within([(winner, ">=", 0)], active)
        elif costs := self.rules.cost_by_class:
            # The least expected cost is with the class that has the greatest cost × chance.
            cheapest = graph.greatest(UNDECIDED, name="cheapest")
            for name, index in self.class_index.items():
                cheapest.offer(
                    True, graph.rounded(graph.add(sums[index], math.log(costs.get(name, 1)))), index
                )
            winner = cheapest.results()[1]
        confidence = self.of_class(winner, chances, "chance")
        return StageResult(
            active, winner, credit.deciding_rule(winner, sums), confidence, chances, sums, weighed
        )


class _Credit:
    """Follows which rule of a `score` stage did most for, and most against, each class."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._helpers: dict[int, Selection] = {}
        self._harmers: dict[int, Selection] = {}

    def record(self, numbered: NumberedRule, degree: Operand, fired: Operand) -> None:
        graph, points = self._graph, numbered.rule.points or 0
        if not points:
            return
        effect: Operand
        if points > 0 and numbered.rule.condition is None:
            effect = -min(1 / points, _NO_GAP)  # It is negative, so it loses to any rule with a condition.
        elif degree == 1:
            effect = round(abs(points), DECIMALS)
        else:
            effect = graph.rounded(graph.add(0.0, degree, abs(points)))
        records, name = (self._helpers, "helper") if points > 0 else (self._harmers, "harmer")
        if numbered.conclusion not in records:
            records[numbered.conclusion] = graph.greatest(NO_RULE, name=name)
        records[numbered.conclusion].offer(fired, effect, numbered.number)

    def deciding_rule(self, winner: Node, sums: Sequence[Operand]) -> Node:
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
