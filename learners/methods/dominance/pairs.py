"""Counts dominating pairs of rows, a block at a time, with no n × n matrix."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from kb.engine.table import Array
from kb.engine.threads import map_threads, thread_count
from kb.learners.method import Monitor
from kb.learners.methods.dominance import blocks
from kb.learners.methods.dominance.bits import BLOCK
from kb.learners.methods.dominance.blocks import Scratch
from kb.learners.methods.dominance.criteria import Criteria

Result = TypeVar("Result")

MOST_LISTED_PAIRS = 1 << 23
"""Listed pairs are quicker to count again than bitsets. This many fill 64 MB."""
THREADS_FROM_ROWS = 8_000
"""Below this a block takes less time than handing it to a thread."""


class Pairs:
    """The pairs in which one row dominates another, a row with itself included.

    With `conflicts`, only those in which the dominating row has the worse class.
    """

    def __init__(self, criteria: Criteria, monitor: Monitor, *, conflicts: bool) -> None:
        self._criteria, self._monitor = criteria, monitor
        labels = criteria.labels
        self._limits = np.searchsorted(labels, labels) if conflicts else np.full(len(labels), len(labels))
        self._starts = range(0, self._limits.max(initial=0), BLOCK)
        self._most_listed = min(len(labels), MOST_LISTED_PAIRS // max(len(self._starts), 1))
        self._listed: dict[int, Array] = {}
        self._chosen: Sequence[int] = ()
        self._spare: list[Scratch] = []

    def count(self, chosen: Sequence[int], candidates: Sequence[int] = ()) -> tuple[int, Array]:
        """Counts the pairs on the chosen attributes, and on those with each candidate added.

        A block with few pairs keeps a list of them, which later calls reuse for as long as `chosen` only
        grows.
        """
        if not set(self._chosen) <= set(chosen):
            self._listed.clear()
        added = _indices(sorted(set(chosen) - set(self._chosen)))
        self._chosen = tuple(chosen)
        codes, kinds = self._criteria.codes, self._criteria.kinds
        all_chosen, tried = _indices(chosen), _indices(candidates)

        def count_one(start: int, scratch: Scratch) -> tuple[int, Array]:
            counts = np.zeros(len(tried), np.int64)
            narrowing = added
            if start not in self._listed:
                live, narrowing = self._dominating(all_chosen, start, scratch), added[:0]
                total = blocks.count_sets(scratch, live)
                if total > self._most_listed or not len(tried):
                    blocks.count_block(codes, kinds, tried, start, scratch, live, counts)
                    return total, counts
                self._listed[start] = np.empty((total, 2), np.uint32)
                blocks.list_block(start, scratch, live, self._listed[start])
            total = blocks.count_listed(codes, kinds, narrowing, tried, self._listed[start], counts)
            self._listed[start] = self._listed[start][:total]
            return total, counts

        results = self._each_block(count_one)
        nothing = np.zeros(len(tried), np.int64)
        return sum(total for total, _ in results), sum((counts for _, counts in results), nothing)

    def count_if_dropped(self, chosen: Sequence[int]) -> Array:
        """For each chosen attribute, how many more pairs there would be without it."""
        codes, kinds, attributes = self._criteria.codes, self._criteria.kinds, _indices(chosen)

        def count_one(start: int, scratch: Scratch) -> Array:
            counts = np.zeros(len(attributes), np.int64)
            live = blocks.start_block(self._limits, blocks.FIRST_ROWS, start, scratch)
            agreed = scratch[3][:live].copy()
            live = blocks.keep_nearly_dominating(codes, kinds, attributes, start, scratch, live, agreed)
            blocks.count_block(codes, kinds, attributes, start, scratch, live, counts)
            return blocks.count_sets(scratch, live) - counts

        return sum(self._each_block(count_one), np.zeros(len(attributes), np.int64))

    def count_by_class(self, chosen: Sequence[int]) -> Array:
        """How many rows of each class dominate each row, as (classes, rows) in the examples' order."""
        labels, attributes = self._criteria.labels, _indices(chosen)
        counts = np.zeros((self._criteria.class_count, len(labels)), np.int32)
        adding = threading.Lock()

        def count_one(start: int, scratch: Scratch) -> None:
            live, own = self._dominating(attributes, start, scratch), labels[start : start + BLOCK]
            for label in np.unique(own):
                before, through = blocks.FIRST_ROWS[np.searchsorted(own, [label, label + 1])]
                with adding:
                    blocks.count_by_row(through & ~before, scratch, live, counts[label])

        self._each_block(count_one)
        return counts.take(np.argsort(self._criteria.rows), axis=1)

    def _dominating(self, chosen: Array, start: int, scratch: Scratch) -> int:
        live = blocks.start_block(self._limits, blocks.FIRST_ROWS, start, scratch)
        codes, kinds = self._criteria.codes, self._criteria.kinds
        return blocks.keep_dominating(codes, kinds, chosen, start, scratch, live)

    def _each_block(self, job: Callable[[int, Scratch], Result]) -> list[Result]:
        row_count = len(self._limits)
        while len(self._spare) < thread_count():
            self._spare.append(blocks.new_scratch(row_count, self._criteria.kinds[:, 0].max(initial=1)))

        def run(start: int) -> Result:
            self._monitor.progress("Comparing rows", start, self._starts.stop)
            scratch = self._spare.pop()
            try:
                return job(start, scratch)
            finally:
                self._spare.append(scratch)

        if row_count >= THREADS_FROM_ROWS:
            return map_threads(run, self._starts)
        return [run(start) for start in self._starts]


def _indices(attributes: Sequence[int]) -> Array:
    return np.array(attributes, np.int64)
