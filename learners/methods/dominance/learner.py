"""`at least` and `at most` rules on a dominance reduct."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Examples
from kb.engine.threads import map_threads
from kb.grammar.messages import Note
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.dominance.criteria import Criteria, rank_examples
from kb.learners.methods.dominance.pairs import Pairs
from kb.learners.methods.dominance.reducer import DominanceReducer
from kb.learners.reducts import search_and_select
from kb.learners.search.bins import Binned
from kb.learners.search.covering import Demands, cover
from kb.learners.validation import deal_folds
from kb.learners.writing.rounding import smoothed_confidence

SHARES = (0.3, 0.15, 0.08, 0.04, 0.0)
"""The shares of counter-examples that validation tries. Smaller ones give more rules and take longer."""
_PATIENCE = 2
"""Validation stops once this many smaller shares in a row have not helped."""

# The rows that a test must gain. Raising any of these gives shorter and fewer rules, which fit less closely.
_GAIN_PER_SHARE = 4
_GAIN_GROWS_FROM_ROWS = 500
_GAIN_EXPONENT = 0.3
_ROWS_PER_EXTRA_GAIN = 10_000


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    declared, reduced = search_and_select("dominance", DominanceReducer(examples, options, monitor))
    share = options.settings["counterexamples"]
    if share == "auto":
        share = _validated_share(declared, reduced, options, monitor)
        monitor.note(Note("setting-chosen", f"validation chose counterexamples={share:g}"))
    return declared.revised(stages=(_Unions(reduced, options, monitor).stage(float(share)),))


def _validated_share(declared: RuleSet, examples: Examples, options: Options, monitor: Monitor) -> float:
    """The largest share of counter-examples whose validated accuracy is within a standard error of best."""
    dealt = deal_folds(examples, seed=options.seed, holdout_if_large=True)
    splits = [split for split in dealt if len(split.train)]
    folds = [
        (_Unions(examples.take(each.train), options, monitor), examples.take(each.test)) for each in splits
    ]

    def count_right(share: float, fold: tuple[_Unions, Examples]) -> int:
        unions, test = fold
        engine = Engine(declared.revised(stages=(unions.stage(share),)))
        return int(np.count_nonzero(engine.decide(test.table) == test.labels))

    tested = max(sum(len(each.test) for each in splits), 1)
    right: dict[float, int] = {}
    for share in SHARES:
        right[share] = sum(map_threads(partial(count_right, share), folds))
        most = max(right.values())
        error = math.sqrt(most * (1 - most / tested))
        best = next(each for each, count in right.items() if count >= most - error)
        if len(right) - SHARES.index(best) > _PATIENCE:
            break
    return best


def _rows_per_test(share: float, row_count: int) -> float:
    """The rows that a test must gain. With more counter-examples, a small gain is more likely noise."""
    growth = math.pow(max(1, row_count / _GAIN_GROWS_FROM_ROWS), _GAIN_EXPONENT)
    return _GAIN_PER_SHARE * share * growth + row_count / _ROWS_PER_EXTRA_GAIN


class _Unions:
    """Covers the unions of classes. The downward ones are the upward ones of the mirrored table."""

    def __init__(self, examples: Examples, options: Options, monitor: Monitor) -> None:
        self._examples, self._monitor = examples, monitor
        self._max_conditions = options.max_conditions or Demands.max_conditions
        self._binned = Binned(examples.table)
        _, criteria = rank_examples(examples, False, Monitor())
        self._cones = {
            "at least": self._count_cones(criteria),
            "at most": self._count_cones(criteria.mirrored()),
        }

    def _count_cones(self, criteria: Criteria) -> Array:
        """Counts each row's dominating rows in each class or a worse one, as (classes, rows)."""
        pairs = Pairs(criteria.with_missing_as_worst(), self._monitor, conflicts=False)
        return pairs.count_by_class(range(len(criteria.codes))).cumsum(axis=0, dtype=np.int32)

    def stage(self, share: float) -> Stage:
        labels = self._examples.labels
        demands = Demands(share, _rows_per_test(share, len(labels)), self._max_conditions)
        median = self._examples.target.classes[np.sort(labels)[(len(labels) - 1) // 2]]
        rules = (*self._rules("at least", demands), *self._rules("at most", demands))
        return Stage("bounds", rules, around=median)

    def _rules(self, bound: Literal["at least", "at most"], demands: Demands) -> Iterator[Rule]:
        """The rules of one direction, from the narrowest union, since its rules also cover the wider ones."""
        classes, labels, cones = self._examples.target.classes, self._examples.labels, self._cones[bound]
        if bound == "at most":
            classes, labels = classes[::-1], len(classes) - 1 - labels
        sides, covered = self._binned.sides_towards(bound == "at least"), np.zeros(len(labels), bool)
        for label in np.unique(labels)[:0:-1].tolist():
            self._monitor.progress("Covering classes", len(classes) - label, len(classes))
            inside = labels >= label
            lower = inside & (cones[label - 1] <= demands.tolerance * cones[-1])
            for tests in cover(self._binned, lower & ~covered, ~inside, sides, demands):
                holds = self._binned.holds(tests)
                covered |= holds
                confidence = smoothed_confidence(int((holds & inside).sum()), int(holds.sum()))
                condition = self._binned.condition(tests)
                yield Rule("", condition, classes[label], confidence=confidence, bound=bound)
