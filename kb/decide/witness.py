"""Looks for real input values that show a gap or an overlap, by running the rules on many rows at once.

The rows start from the rules' own thresholds. The most promising are then varied, and solved along one input
so that a derived value meets a threshold or falls between two. Only a row that the engine confirms counts.
"""

from collections import Counter
from itertools import cycle, islice

import numpy as np

from kb.decide.trial_rows import TrialRows, distance_from
from kb.engine.engine import compile_tests
from kb.engine.table import Array, Floats
from kb.grammar.checks.cases import Row
from kb.grammar.checks.search import Question
from kb.grammar.graph.refusals import refusals
from kb.grammar.lowering import LEAST_DEGREE
from kb.grammar.model import RuleSet

# The size of the search, which trades cases that are not found against time.
_ROUNDS = 8
_ROWS_DRAWN = 2000
_FEWEST_ROWS = 50
_MOST_CELLS = 2_000_000
_ROWS_KEPT = 200
_ROWS_SOLVED = 48
_SOLVED_IN_A_ROUND = 6


class WitnessSearch(TrialRows):
    def __init__(self, rules: RuleSet, question: Question) -> None:
        tests = [test for test, _ in question.tests]
        super().__init__(rules, question.possible, tests)
        self._question = question
        self._match = compile_tests(self.rules, [*tests, *(each.test for each in refusals(self.rules))])
        size = len(self.tests) + len(self.inputs) + 1
        self._count = max(_FEWEST_ROWS, min(_ROWS_DRAWN, _MOST_CELLS // size))

    def run(self) -> Row | None:
        """The simplest row found that answers the question, if any. Rows that fit its hint come first."""
        rows, best, ways = self._drawn(), None, list(self.ways(self._question.hint))
        turns = cycle(range(len(ways)))
        for turn in range(_ROUNDS):
            unmet, distance = self._judge(rows)
            if len(hits := np.flatnonzero(unmet == 0)):
                ranks = [(bool(distance[hit]), *self.oddness(rows[:, hit])) for hit in hits[: self._count]]
                best = rows[:, hits[ranks.index(min(ranks))]]
                if turn and not min(ranks)[0]:
                    break
            order = np.lexsort((self.random.random(len(unmet)), unmet + distance))
            kept, fresh = rows[:, order[:_ROWS_KEPT]], self._drawn()
            starts = np.hstack([kept[:, : _ROWS_SOLVED // 2], fresh[:, : _ROWS_SOLVED // 2]])
            chosen = Counter(islice(turns, _SOLVED_IN_A_ROUND))
            solved = [self.solved(np.tile(starts, times), *ways[way]) for way, times in chosen.items()]
            rows = np.hstack(
                [*([] if best is None else [best[:, None]]), *solved, kept, self._varied(kept), fresh]
            )
        return None if best is None else self.as_row(self._simplified(best))

    def _drawn(self) -> Floats:
        return self.drawn(self._count, self._question.hint)

    def _varied(self, kept: Floats) -> Floats:
        """Copies of the rows, each with a value or two drawn anew."""
        rows = kept[:, self.random.integers(kept.shape[1], size=self._count)]
        changes = self.random.random(rows.shape) < 1.5 / max(len(rows), 1)
        return np.where(changes, self._drawn(), rows)

    def _judge(self, rows: Floats) -> tuple[Array, Floats]:
        """For each row, how many of the question's demands it fails, and how far it is from the hint."""
        matches, question = self._match(self.table(rows)), self._question
        count, graded = len(question.tests), np.array([each for _, each in question.tests], bool)[:, None]
        counts = np.where(graded, matches.degrees[:count] > LEAST_DEGREE, matches.holds[:count])
        unmet = (counts != question.counts).sum(axis=0) + (count + 1) * matches.holds[count:].sum(axis=0)
        distance = np.zeros(rows.shape[1])
        for subject, values in zip(self.derived, self.derive(rows), strict=True):
            if domain := question.hint.get(subject):
                distance += distance_from(values, domain, self.possible.categories(subject))
        return unmet, distance

    def _simplified(self, row: Floats) -> Floats:
        """The row with plainer values, one input at a time, as long as it still shows the same."""
        for index, pool in enumerate(self.pools if len(self.pools) <= _ROWS_KEPT else ()):
            rows = np.repeat(row[:, None], len(pool) + 1, axis=1)
            rows[index, 1:] = pool
            unmet, distance = self._judge(rows)
            row = min(rows.T[(unmet == 0) & (distance <= distance[0])], key=self.oddness)
        return row
