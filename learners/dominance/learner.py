"""`at least` and `at most` rules on a dominance reduct."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kb.engine.table import Array, Examples
from kb.grammar.model import Rule, RuleSet, Stage
from kb.learners.bins import Binned
from kb.learners.covering import Demands, cover
from kb.learners.dominance.reducer import DominanceReducer
from kb.learners.method import Monitor, Options
from kb.learners.reducts import declare_reduct
from kb.learners.validation import affordable_splits, cross_validate, pooled_confusion

SHARES = (0.0, 0.05, 0.1, 0.2, 0.35)


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    reducer = DominanceReducer(examples, options, monitor)
    finding = reducer.search()
    declared = declare_reduct("dominance", reducer.examples, finding.steps)
    reduced = replace(
        reducer.examples, table=reducer.examples.table.select(step.name for step in finding.steps)
    )

    def rules_for(rows: Examples, share: float) -> RuleSet:
        V = os.environ.get("V", "")
        demands = Demands(
            share, float(os.environ.get("P", 0.01)), options.max_conditions or Demands.max_conditions
        )
        bounds = rows.labels, rows.labels
        if "l" in V or ("z" in V and share == 0):
            own = DominanceReducer(rows, options, Monitor())
            bounds = own.class_bounds(own.finest)
        return replace(declared, stages=(_bounds_stage(rows, demands, *bounds),))

    share = options.settings["counterexamples"]
    if share == "auto":
        splits = affordable_splits(reduced.labels, seed=options.seed)
        share = max(
            SHARES,
            key=lambda s: (
                pooled_confusion(reduced, cross_validate(reduced, lambda r: rules_for(r, s), splits)).accuracy
            ),
        )
    return rules_for(reduced, float(share))


def _bounds_stage(examples: Examples, demands: Demands, worst: Array, best: Array) -> Stage:
    binned, classes, labels = Binned(examples.table), examples.target.classes, examples.labels
    median = int(np.sort(labels)[(len(labels) - 1) // 2])

    def rules(bound, order, sign, sure) -> Iterator[Rule]:
        sides, covered = binned.sides_towards(sign > 0), np.zeros(len(labels), bool)
        for label in order:
            if "n" in os.environ.get("V", "") and sign * label <= sign * median:
                continue
            inside = sign * labels >= sign * label
            for tests in cover(binned, (sign * sure >= sign * label) & ~covered, ~inside, sides, demands):
                holds = binned.holds(tests)
                covered |= holds
                confidence = round((np.count_nonzero(holds & inside) + 1) / (np.count_nonzero(holds) + 2), 2)
                yield Rule("", binned.condition(tests), classes[label], confidence=confidence, bound=bound)

    at_least = rules("at least", range(len(classes) - 1, 0, -1), 1, worst)
    at_most = rules("at most", range(len(classes) - 1), -1, best)
    return Stage("bounds", (*at_least, *at_most), around=classes[median])
