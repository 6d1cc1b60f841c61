"""Unequal costs and class weights. A class's cost, 1 unless stated, is that of getting a row of it wrong."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kb.engine.table import Examples, Floats
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Choice, Rule, RuleSet, Target
from kb.learners.method import Monitor

_COST_REASON = "missing this class costs"


def check_costs(costs: Mapping[str, float], target: Target) -> None:
    for name, cost in costs.items():
        if name not in target.classes:
            raise KbError(
                "unknown-class",
                option("costs")
                + f" names `{name}`, which is not a class. The classes: {', '.join(target.classes)}.",
            )
        if not 0 < cost < math.inf:
            raise KbError("bad-cost", f"the cost of `{name}` must be a number above 0, not {cost:g}")


def row_weights(examples: Examples, balanced: bool, costs: Mapping[str, float] | None = None) -> Floats:
    """Each row's weight, by its class's cost. They average 1. `balanced` first makes the classes equal."""
    by_class = np.array([(costs or {}).get(name, 1.0) for name in examples.target.classes], np.float64)
    if balanced:
        by_class /= np.maximum(examples.class_sizes(), 1)
    weights: Floats = by_class[examples.labels]
    return weights / float(weights.mean())


def is_cost_rule(rule: Rule) -> bool:
    """Whether its points stand for a cost, and so say nothing about the data."""
    return rule.condition is None and (rule.because or "").startswith(_COST_REASON)


def with_costs(rules: RuleSet, costs: Mapping[str, float], method: str, monitor: Monitor) -> RuleSet:
    """Makes the last stage decide for the least expected cost."""
    if not rules.stages or rules.stages[-1].traits.concludes != "points":
        refusal = f"method `{method}` gives no chances for " + option("costs")
        raise KbError("option-not-taken", refusal + " to act on; use `scorecard` or `list`")
    stage = rules.stages[-1]
    cost_of = {name: costs.get(name, 1.0) for name in rules.classes}
    if len(cost_of) == 2:
        cheap, dear = sorted(cost_of, key=cost_of.__getitem__)
        threshold = float(f"{cost_of[cheap] / (cost_of[cheap] + cost_of[dear]):.3g}")
        stage = replace(stage, choices=(Choice(dear, threshold), Choice(cheap, 0.0)))
    else:
        # The best class has the greatest cost × chance, which no list of thresholds can say. Points can.
        extra = [
            Rule("", None, name, round(math.log(cost), 2), because=f"{_COST_REASON} {cost:g}")
            for name, cost in cost_of.items()
            if cost != 1
        ]
        stage = replace(stage, rules=(*stage.rules, *extra))
        text = (
            "With more than two classes, costs are written as `always` points, so they tilt the confidences."
        )
        monitor.note(Note("costs-as-points", text))
    return replace(rules, stages=(*rules.stages[:-1], stage))
