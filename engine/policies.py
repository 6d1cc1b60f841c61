"""Turns stages and their policies into instructions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from kb.engine.assembler import ALL_ROWS, NO_ROWS, ONE, Assembler, Mask, Values
from kb.engine.conditions import ConditionCompiler
from kb.engine.machine import Op
from kb.engine.program import Program
from kb.engine.trackers import NO_RULE, OTHERWISE, UNDECIDED, Credit, Least, Numbered, greatest
from kb.grammar.lowering import LEAST_DEGREE, Count, Lowering, split_gap
from kb.grammar.model import Otherwise, OtherwiseNearest, RuleSet, Stage

_RULES_BETWEEN_SKIPS = 16
_NO_GAP = 1e300


class Detail(IntEnum):
    """What a program writes. Each level adds to the one before."""

    CLASS = 0
    REASON = 1
    SCORES = 2


def compile_decisions(rules: RuleSet, detail: Detail) -> Program:
    """Its outputs: the class (with the rule and stage), then a computed confidence, then class scores."""
    return _DecisionCompiler(rules, detail).compile()


class _DecisionCompiler:
    def __init__(self, rules: RuleSet, detail: Detail) -> None:
        self.rules = rules
        self.detail = detail
        self.code = code = Assembler(rules.used_attributes)
        self.conditions = ConditionCompiler(rules, code)
        self.class_index = {name: index for index, name in enumerate(rules.classes)}
        self.open = code.both(ALL_ROWS, ALL_ROWS)
        self.decision = code.constant(UNDECIDED)
        self.stage_number = 0
        if detail:
            self.rule, self.stage = code.constant(NO_RULE), code.constant(UNDECIDED)
        self.coded = code.output(np.int32, 3 if detail else 1)
        measured = code.output(np.float64, [0, 1, 1 + len(rules.classes)][detail])
        for column in measured:
            code.constant(math.nan, out=column)
        self.confidence, self.scores = measured[:1], measured[1:]
        last = rules.otherwise
        self.fallback_stage = last.stage if isinstance(last, OtherwiseNearest) else None
        self.fallback = Least(code, 2) if self.fallback_stage is not None else None

    def compile(self) -> Program:
        code, lower, first = self.code, Lowering(self.rules), 0
        for stage in self.rules.stages:
            numbered = [
                Numbered(number, self.class_index[rule.conclusion], rule, lower(rule.condition))
                for number, rule in enumerate(stage.rules, first)
            ]
            with code.unless_empty(self.open):
                self.mark_stage()
                getattr(self, f"by_{stage.policy}")(stage, numbered)
            first += len(numbered)
            self.stage_number += 1
        self.mark_stage()
        if self.fallback:
            self.decide(self.fallback.found(self.open), *self.fallback.payloads)
        elif isinstance(self.rules.otherwise, Otherwise):
            self.decide_as(self.open, self.class_index[self.rules.otherwise.conclusion], OTHERWISE)
        if self.detail:
            code.put(self.stage, self.open, UNDECIDED)
        results = (self.decision, self.rule, self.stage) if self.detail else (self.decision,)
        for column, result in zip(self.coded, results, strict=True):
            code.values(Op.WRITE_CODES, result, out=column)
        return code.finish()

    def mark_stage(self) -> None:
        if self.detail:
            self.code.put(self.stage, self.open, self.stage_number)

    def decide(self, rows: Mask, conclusion: Values, rule: Values | None) -> None:
        self.code.copy(self.decision, rows, conclusion)
        if self.detail and rule is not None:
            self.code.copy(self.rule, rows, rule)
        self.code.without(self.open, rows, out=self.open)

    def decide_as(self, rows: Mask, conclusion: int, rule: int) -> None:
        self.code.put(self.decision, rows, conclusion)
        if self.detail:
            self.code.put(self.rule, rows, rule)
        self.code.without(self.open, rows, out=self.open)

    def report(self, rows: Mask, winner: Values, weights: Sequence[Values], total: Values | None) -> None:
        """The winner's weight, as a share of `total` if there is one, is the confidence."""
        code = self.code
        whole = self.sum_of(weights) if total is None else total
        for index, weight in enumerate(weights):
            with code.scope():
                share = code.rounded(code.values(Op.DIVIDE, weight, whole))
                won = code.equal(winner, index, rows)
                code.copy(self.confidence[0], won, weight if total is None else share)
                if self.scores:
                    code.copy(self.scores[index], rows, share)

    def sum_of(self, registers: Sequence[Values]) -> Values:
        total = self.code.constant(0)
        for register in registers:
            self.code.add(total, register)
        return total

    def falls_back_to(self, stage: Stage) -> bool:
        return self.fallback is not None and stage.name == self.fallback_stage

    def test_with_gap(self, stage: Stage, numbered: Numbered) -> tuple[Mask, Values | None, Values | None]:
        """The open rows where the rule holds, and its gap and distance where they are of use."""
        code, parts = self.code, split_gap(numbered.test)
        if parts is None:
            return self.conditions.holds(numbered.test, self.open), None, None
        test, guard = parts
        guarded = self.conditions.holds(guard, self.open)
        measure = self.conditions.measure(test)
        if isinstance(test, Count):
            sign, threshold, size = -1, float(test.needed), len(test.parts)
        else:
            sign, threshold, size = -1 if test.measure == "similarity" else 1, test.value, 1
        gap, distance = None, measure
        if stage.policy == "vote" or self.falls_back_to(stage):
            gap = code.values(Op.ADD_SCALED, code.constant(-sign * threshold), measure, sign)
            gap = code.rounded(gap if size == 1 else code.share(gap, size))
            if self.fallback and self.falls_back_to(stage):
                self.fallback.offer(gap, guarded, numbered.conclusion, numbered.number)
        if sign < 0 and stage.policy == "nearest":
            distance = code.rounded(code.complement(code.share(measure, size)))
        return self.conditions.meets(test, measure, guarded), gap, distance

    def by_first(self, stage: Stage, rules: list[Numbered]) -> None:
        for start in range(0, len(rules), _RULES_BETWEEN_SKIPS):
            with self.code.unless_empty(self.open):
                for numbered in rules[start : start + _RULES_BETWEEN_SKIPS]:
                    with self.code.scope():
                        if self.falls_back_to(stage):
                            rows = self.test_with_gap(stage, numbered)[0]
                        else:
                            rows = self.conditions.holds(numbered.test, self.open)
                        self.decide_as(rows, numbered.conclusion, numbered.number)

    def by_nearest(self, stage: Stage, rules: list[Numbered]) -> None:
        nearest = Least(self.code, 2)
        for numbered in rules:
            with self.code.scope():
                rows, _, distance = self.test_with_gap(stage, numbered)
                assert distance is not None
                nearest.offer(distance, rows, numbered.conclusion, numbered.number)
        self.decide(nearest.found(self.open), *nearest.payloads)

    def by_vote(self, stage: Stage, rules: list[Numbered]) -> None:
        code = self.code
        votes = [code.constant(0) for _ in self.class_index]
        closest = [Least(code, 1) for _ in self.class_index]
        no_gap, no_condition = code.constant(_NO_GAP), code.constant(2 * _NO_GAP)
        for numbered in rules:
            with code.scope():
                rows, gap, _ = self.test_with_gap(stage, numbered)
                code.add(votes[numbered.conclusion], ONE, rows=rows)
                if gap is None:
                    gap = no_condition if numbered.rule.condition is None else no_gap
                closest[numbered.conclusion].offer(gap, rows, numbered.number)
        most, winner, gap, rule = (code.constant(number) for number in (0, UNDECIDED, 0, NO_RULE))
        for index, (count, own) in enumerate(zip(votes, closest, strict=True)):
            with code.scope():
                has_gap = code.less(own.key, no_gap)
                tied = code.without(has_gap, code.less(count, most))
                as_close = code.without(tied, code.less(gap, own.key))
                closer = code.either(
                    code.less(own.key, gap, tied), code.less(own.payloads[0], rule, as_close)
                )
                better = code.either(code.less(most, count), closer)
                code.put(winner, better, index)
                for best, challenger in ((most, count), (gap, own.key), (rule, own.payloads[0])):
                    code.copy(best, better, challenger)
        rows = code.compare(most, ">", 0, self.open)
        if self.detail:
            self.report(rows, winner, votes, self.sum_of(votes))
        self.decide(rows, winner, rule)

    def by_strongest(self, stage: Stage, rules: list[Numbered]) -> None:
        code = self.code
        strongest = Least(code, 2)
        maxima = [code.constant(0) for _ in self.class_index] if self.detail else []
        order = sorted(rules, key=lambda each: (each.conclusion, each.rule.condition is None))
        self.offer_to_fallback(stage, rules)
        for numbered in order:
            with code.scope():
                degree, gate = self.conditions.gated_degree(numbered.test)
                confidence = 1 if numbered.rule.confidence is None else numbered.rule.confidence
                weakness = code.rounded(code.scaled(degree, -confidence, gate))
                rows = code.compare(degree, ">", LEAST_DEGREE, gate)
                strongest.offer(weakness, rows, numbered.conclusion, numbered.number)
                if maxima:
                    own = maxima[numbered.conclusion]
                    code.values(Op.MAXIMUM, code.scaled(weakness, -1), own, out=own)
        rows = strongest.found(self.open)
        if self.detail:
            self.report(rows, strongest.payloads[0], maxima, None)
        self.decide(rows, *strongest.payloads)

    def by_bounds(self, stage: Stage, rules: list[Numbered]) -> None:
        assert stage.around is not None
        code = self.code
        self.offer_to_fallback(stage, rules)
        bounds = {}
        for bound, sign, unbounded in (("at least", 1, 0), ("at most", -1, len(self.class_index) - 1)):
            level, rule = bounds[bound] = code.constant(unbounded), code.constant(OTHERWISE)
            own = [each for each in rules if each.rule.bound == bound]
            # The last rule written here prevails: the tightest bound, and the earliest of those.
            for numbered in sorted(own, key=lambda each: (sign * each.conclusion, -each.number)):
                with code.scope():
                    rows = self.conditions.holds(numbered.test)
                    code.put(level, rows, numbered.conclusion)
                    if self.detail:
                        code.put(rule, rows, numbered.number)
        (floor, _), (ceiling, _) = bounds.values()
        around = code.constant(self.class_index[stage.around])
        capped = code.values(Op.MINIMUM, around, code.values(Op.MAXIMUM, floor, ceiling))
        median = code.values(Op.MAXIMUM, capped, code.values(Op.MINIMUM, floor, ceiling))
        deciding = code.constant(OTHERWISE)
        for level, rule in reversed(bounds.values()) if self.detail else ():
            differs = code.either(code.less(level, median), code.less(median, level))
            code.copy(deciding, code.without(code.compare(rule, ">=", 0), differs), rule)
        self.decide(self.open, median, deciding)

    def offer_to_fallback(self, stage: Stage, rules: list[Numbered]) -> None:
        for numbered in rules if self.falls_back_to(stage) else ():
            with self.code.scope():
                self.test_with_gap(stage, numbered)

    def by_score(self, stage: Stage, rules: list[Numbered]) -> None:
        code = self.code
        self.offer_to_fallback(stage, rules)
        sums = [code.constant(0) for _ in self.class_index]
        credit = Credit(code, len(sums)) if self.detail else None
        always = any(numbered.rule.condition is None for numbered in rules)
        active = code.both(ALL_ROWS, ALL_ROWS if always else NO_ROWS)
        for numbered in rules:
            with code.scope():
                total, points = sums[numbered.conclusion], numbered.rule.points or 0
                if always and not credit:
                    self.conditions.add_degree(total, numbered.test, points)
                    continue
                degree, gate = self.conditions.gated_degree(numbered.test)
                code.add(total, degree, points, gate)
                fired = gate if degree == ONE else code.compare(degree, ">", LEAST_DEGREE, gate)
                if not always:
                    code.either(active, fired, out=active)
                if credit:
                    credit.record(numbered, degree, fired)
        rows = code.both(active, self.open)
        for total in sums:
            code.rounded(total, out=total)
        winner, top = greatest(code, sums)
        if not (credit or stage.choices):
            return self.decide(rows, winner, None)
        weights = [code.values(Op.EXP, total, top) for total in sums]
        whole = self.sum_of(weights)
        if stage.choices:
            unchosen = code.both(rows, rows)
            for choice in stage.choices:
                with code.scope():
                    index = self.class_index[choice.conclusion]
                    chance = code.rounded(code.values(Op.DIVIDE, weights[index], whole))
                    met = code.compare(chance, ">=", choice.chance, unchosen)
                    code.put(winner, met, index)
                    code.without(unchosen, met, out=unchosen)
            rows = code.without(rows, unchosen)
        if credit:
            self.report(rows, winner, weights, whole)
        self.decide(rows, winner, credit.deciding_rule(winner, sums) if credit else None)
