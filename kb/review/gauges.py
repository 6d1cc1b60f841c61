"""Reads a decision's results as numbers that must not fall where a direction is obeyed, and words a fall."""

from collections.abc import Collection, Mapping

import numpy as np

from kb.engine.assembler import assemble
from kb.engine.engine import evaluate
from kb.engine.table import Floats, Table
from kb.grammar.graph.decisions import lower_rules
from kb.grammar.graph.nodes import Operand
from kb.grammar.lowering import Test
from kb.grammar.model import DECIMALS, Attribute, Decider, Rule, RuleSet, Statement
from kb.grammar.words import print_number, quote

_LEAST_FALL_OF_A_CHANCE = 0.005  # One that falls by less may do so only because the points are rounded.


class Gauges:
    """The gauges are the amount, or the worst and the best class given, and then the chances.

    Each `score` stage has a gauge for the chance of each class or a better one. A gauge is NaN in the rows
    that it does not speak of. `needed` names the columns that the decision rests on.
    """

    def __init__(self, rules: RuleSet, decider: Decider, column: Attribute, needed: Collection[str]) -> None:
        self._rules, self._decider, target = rules, decider, decider.target
        self._sense = column.direction(target) * (1 if column.better == "higher" else -1)
        lowered = lower_rules(rules, [target.name])
        graph, outcome = lowered.graph, lowered.outcomes[target.name]
        stages = zip(decider.stages, outcome.stages, strict=True)
        self._scoring = [
            (number, result)
            for number, (stage, result) in enumerate(stages)
            if target.classes and stage.traits.concludes == "points"
        ]
        self._listed = [conclusion for conclusion, _ in outcome.listed]
        codes = [outcome.decision, outcome.stage, outcome.rule, *(rows for _, rows in outcome.listed)]
        numbers: list[Operand] = [] if outcome.amount is None else [outcome.amount]
        numbers += outcome.scores if self._scoring else ()
        numbers += (graph.choose(each.refers, each.scores[0], np.nan) for _, each in self._scoring)
        inputs = [each for each in rules.attributes if each.name in needed]
        self._program = assemble(graph, inputs, codes, numbers)
        self._results = 2 if self._listed else 1
        self.width = len(codes) + len(numbers) + len(self._scoring) * len(target.classes)

    def is_result(self, gauge: int) -> bool:
        return gauge < self._results

    def least_fall(self, gauge: int) -> float:
        """As a share of the reading, or of 1 if that is more."""
        return 10.0**-DECIMALS if self.is_result(gauge) else _LEAST_FALL_OF_A_CHANCE

    def read(self, table: Table) -> tuple[list[Floats], Floats]:
        """Each gauge's readings, and codes that say which class, stage and rules each row got."""
        (codes, numbers), _ = self._program.run(table)
        if not self._decider.target.classes:
            return [numbers[0] * self._sense], codes
        given = [np.where(codes[0] >= 0, codes[0] * self._sense, np.nan)]
        given += (
            np.where(*each, np.nan)
            for each in zip(codes[3:], np.multiply(self._listed, self._sense), strict=True)
        )
        readings = [np.fmin.reduce(given), np.fmax.reduce(given)][: self._results]
        scores, own_scores = np.split(numbers, [len(numbers) - len(self._scoring)])
        at_least = np.cumsum(scores[:: -self._sense], axis=0)[:-1]
        for (number, _), own in zip(self._scoring, own_scores, strict=True):
            is_reached = (codes[1] >= number) | (codes[1] < 0)
            readings += list(np.where(is_reached & (own == scores[0]), at_least, np.nan))
        return readings, codes

    def explain(self, pair: Table, gauge: int, tests: Mapping[str, Test]) -> tuple[Statement, str]:
        """For two rows between which a gauge falls, the line that does most to cause that, and the effect."""
        (readings, codes), target = self.read(pair), self._decider.target
        (high, low), name = readings[gauge].tolist(), quote(target.name)
        if self.is_result(gauge):
            number, middle = int(codes[1].min()), (high + low) / 2
            if not target.classes:
                stages = self._decider.stages[number:] if codes[1, 0] == codes[1, 1] else ()
                subject = "the total" if stages and stages[0].traits.concludes == "points" else name
                start, end = (print_number(float(f"{each:.{DECIMALS + 1}g}")) for each in (high, low))
                effect = f"{subject} falls from {start} to {end}"
            else:
                effect = f"{name} goes from {self._spelled(codes[:, 0])} to {self._spelled(codes[:, 1])}"
        else:
            place, rank = divmod(gauge - self._results, len(target.classes) - 1)
            number, level = self._scoring[place][0], target.classes[:: -self._sense][rank]
            middle = target.classes.index(level) * self._sense - 0.5
            subject = quote(level) + (" or better" if rank else "")
            effect = f"the chance of {subject} falls from {high:.1%} to {low:.1%}"
        return self._culprit(pair, number, codes[2].tolist(), middle, tests), effect

    def _spelled(self, codes: Floats) -> str:
        listed = [place for place, is_listed in zip(self._listed, codes[3:], strict=True) if is_listed]
        return quote("; ".join(self._decider.target.classes[place] for place in listed or [codes[0]]))

    def _culprit(
        self, pair: Table, number: int, deciding: list[int], middle: float, tests: Mapping[str, Test]
    ) -> Statement:
        """`number` is the first stage that takes one of the rows. The classes above `middle` lose ground."""
        decider = self._decider
        if number == len(decider.stages):
            assert decider.otherwise
            return decider.otherwise
        stage = decider.stages[number]
        if stage.traits.in_order:
            return decider.rules[min(each for each in deciding if each >= 0)]
        matches = evaluate(self._rules, [tests[rule.label] for rule in stage.rules], pair)
        changes = np.diff(matches.degrees if stage.traits.graded else matches.holds.astype(float))[:, 0]

        def pull(rule: Rule) -> float:
            if rule.bound:
                return self._sense * (1 if rule.bound == "at least" else -1)
            side = (
                decider.target.classes.index(rule.conclusion) * self._sense - middle if rule.conclusion else 1
            )
            return side * (1 if rule.points is None else rule.points)

        gains = changes * list(map(pull, stage.rules))
        return stage.rules[int(np.lexsort((gains, changes == 0))[0])]
