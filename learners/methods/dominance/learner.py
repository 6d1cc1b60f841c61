"""The paper's two searches for a dominance reduct, and `at least` and `at most` rules on that reduct.

The paper's GK(P) is the number of dominating pairs on P, and GK(D|P) the number of conflicts, both over n².
Only the counts are compared.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Examples
from kb.engine.threads import map_threads
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.dominance.criteria import Criteria, rank_examples
from kb.learners.methods.dominance.pairs import Pairs
from kb.learners.reducts import (
    Approximation,
    Flags,
    FoundReduct,
    Selection,
    Step,
    minimise,
    search_and_select,
)
from kb.learners.search.bins import Binned
from kb.learners.search.conjunctions import RuleLimits, cover
from kb.learners.validation import deal_folds
from kb.learners.writing.confidence import smoothed_confidence

SHARES = (0.3, 0.15, 0.08, 0.04, 0.0)
"""The shares of counter-examples that validation tries. Smaller ones give more rules and take longer."""
_PATIENCE = 2
"""Validation stops once this many smaller shares in a row have not helped."""

# The rows that a test must gain. Raising any of these gives shorter and fewer rules, which fit less closely.
_GAIN_PER_SHARE = 4
_GAIN_GROWS_FROM_ROWS = 500
_GAIN_EXPONENT = 0.3
_ROWS_PER_EXTRA_GAIN = 10_000

MOST_ROWS = 2_000_000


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
        self._max_conditions = options.max_conditions or RuleLimits.max_conditions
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
        limits = RuleLimits(share, _rows_per_test(share, len(labels)), self._max_conditions)
        median = self._examples.target.classes[np.sort(labels)[(len(labels) - 1) // 2]]
        rules = (*self._rules("at least", limits), *self._rules("at most", limits))
        return Stage("bounds", rules, around=median)

    def _rules(self, bound: Literal["at least", "at most"], limits: RuleLimits) -> Iterator[Rule]:
        """The rules of one direction, from the narrowest union, since its rules also cover the wider ones."""
        classes, labels, cones = self._examples.target.classes, self._examples.labels, self._cones[bound]
        if bound == "at most":
            classes, labels = classes[::-1], len(classes) - 1 - labels
        sides, covered = self._binned.sides_towards(bound == "at least"), np.zeros(len(labels), bool)
        for label in np.unique(labels)[:0:-1].tolist():
            self._monitor.progress("Covering classes", len(classes) - label, len(classes))
            inside = labels >= label
            lower = inside & (cones[label - 1] <= limits.tolerance * cones[-1])
            for tests in cover(self._binned, lower & ~covered, ~inside, sides, limits):
                holds = self._binned.holds(tests)
                covered |= holds
                confidence = smoothed_confidence(int((holds & inside).sum()), int(holds.sum()))
                condition = self._binned.condition(tests)
                yield Rule("", condition, classes[label], confidence=confidence, bound=bound)


class DominanceReducer:
    """Finds a dominance reduct. A selection suffices if it leaves no more conflicts than all attributes."""

    def __init__(self, examples: Examples, options: Options, monitor: Monitor) -> None:
        if examples.row_count > MOST_ROWS:
            raise KbError(
                "too-many-rows",
                f"`dominance` compares every pair of rows and takes at most {MOST_ROWS:,}, not "
                f"{examples.row_count:,}. Give it a sample, or use " + option("method", "hypergraph"),
            )
        self._settings, self._monitor = options.settings, monitor
        all_gain = self._settings["directions"] == "gain"
        self.examples, self._criteria = rank_examples(examples, all_gain, monitor)
        self.finest: Selection = np.ones(len(examples.table.columns), np.int64)
        self.conflicts = Pairs(self._criteria, monitor, conflicts=True)
        self.dominating = Pairs(self._criteria, monitor, conflicts=False)
        self._fewest: int | None = None

    def suffices(self, selection: Selection) -> bool:
        if self._fewest is None:
            self._fewest = self.conflicts.count(range(len(self.finest)))[0]
        return self.conflicts.count(_members(selection))[0] == self._fewest

    def scale(self, attribute: int, level: int) -> None:
        return None

    def search(self) -> FoundReduct:
        fast = self._settings["search"] == "fast"
        core = [] if fast else np.flatnonzero(self.conflicts.count_if_dropped(_members(self.finest))).tolist()
        added, left = self._add_attributes(core, break_ties=fast)
        self._fewest = left[-1]
        selection = np.isin(np.arange(len(self.finest)), added).astype(np.int64)
        if self._settings["prune"]:
            redundant = np.array(added, np.int64)[self.conflicts.count_if_dropped(added) == 0]
            selection = minimise(self, selection, redundant[::-1])

        kept = [attribute for attribute in added if selection[attribute]]
        if core or kept != added:
            left = self._conflicts_after_each(kept)
        names = [column.name for column in self.examples.table.columns]
        steps = tuple(
            Step(names[attribute], None, before - after, after)
            for attribute, (before, after) in zip(kept, pairwise(left), strict=True)
        )
        removed = [names[attribute] for attribute in added if not selection[attribute]]
        return FoundReduct(selection, steps, _why_stopped(left[-1], removed))

    def _conflicts_after_each(self, chosen: list[int]) -> list[int]:
        counted = [self.conflicts.count(chosen[:at], [attribute]) for at, attribute in enumerate(chosen)]
        return [*(before for before, _ in counted), self.conflicts.count(chosen)[0]]

    def _add_attributes(self, start: Sequence[int], break_ties: bool) -> tuple[list[int], list[int]]:
        """The attributes in the order added, and the conflicts at the start and after each.

        A candidate that settles no conflict never will, so it is discarded. That includes all those that
        the paper discards, and once none is left the conflicts are as few as on all attributes.
        """
        chosen, left = list(start), []
        candidates = np.setdiff1d(np.arange(len(self.finest)), chosen)
        while True:
            conflicts, counts = self.conflicts.count(chosen, candidates.tolist())
            left.append(conflicts)
            candidates, counts = candidates[counts < conflicts], counts[counts < conflicts]
            if not len(candidates):
                return chosen, left
            best = candidates[counts == counts.min()].tolist()
            finest = np.argmin(self.dominating.count(chosen, best)[1]) if break_ties and len(best) > 1 else 0
            chosen.append(best[finest])
            candidates = candidates[candidates != chosen[-1]]

    def approximate(self, selection: Selection) -> tuple[list[Approximation], Flags]:
        """Approximates each union of classes, from each row's worst dominating and best dominated class."""
        mirrored = Pairs(self._criteria.mirrored(), self._monitor, conflicts=False)
        worst, best = (
            (each.count_by_class(_members(selection)) > 0).argmax(axis=0)
            for each in (self.dominating, mirrored)
        )
        best = self.examples.class_count - 1 - best
        classes, labels = self.examples.target.classes, self.examples.labels
        at_most = [
            Approximation(f"at most {name}", *(int((each <= label).sum()) for each in (labels, best, worst)))
            for label, name in enumerate(classes[:-1])
        ]
        at_least = [
            Approximation(f"at least {name}", *(int((each >= label).sum()) for each in (labels, worst, best)))
            for label, name in enumerate(classes[1:], 1)
        ]
        return at_most + at_least, worst != best


def _members(selection: Selection) -> list[int]:
    return np.flatnonzero(selection).tolist()


def _why_stopped(conflicts: int, removed: list[str]) -> str:
    if conflicts:
        reason = f"the pairs of rows still in conflict ({conflicts:,}) conflict on all the attributes too"
    else:
        reason = "no row dominates a row of a better class"
    return f"{reason}; later attributes made {', '.join(removed)} redundant" if removed else reason
