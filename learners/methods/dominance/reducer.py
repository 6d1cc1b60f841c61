"""The paper's two searches for a dominance reduct.

Its GK(P) is the number of dominating pairs on P, and GK(D|P) the number of conflicts, both over n². Only the
counts are compared.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kb.engine.table import Examples
from kb.grammar.messages import KbError, option
from kb.learners.method import Monitor, Options
from kb.learners.methods.dominance.criteria import rank_examples
from kb.learners.methods.dominance.pairs import Pairs
from kb.learners.reducts import Approximation, Flags, FoundReduct, Selection, Step, minimise

MOST_ROWS = 2_000_000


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
    return reason + f"; later attributes made {', '.join(removed)} redundant" * bool(removed)
