"""Unequal costs and class weights. A class's cost, 1 unless stated, is that of getting a row of it wrong."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kb.engine.table import Examples, Floats
from kb.grammar.messages import KbError, option
from kb.grammar.model import Choice, Cost, RuleSet, Target

_BALANCED = " Learned with balanced classes: its chances assume that all classes are equally common."


def require_classes(target: Target, **options: object) -> None:
    """Refuses those of the options that are given, if the target is an amount."""
    for keyword, value in options.items():
        if value and target.kind == "amount":
            raise KbError(
                "needs-classes", option(keyword) + f" is about classes, and `{target.name}` is an amount"
            )


def check_costs(costs: Mapping[str, float], target: Target) -> None:
    require_classes(target, costs=costs)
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
    """Each row's own weight times its class's cost. They average 1. `balanced` makes the classes equal."""
    own = np.ones(examples.row_count) if examples.weights is None else examples.weights
    if examples.target.kind == "amount":
        return own / float(own.mean())
    by_class = np.array([(costs or {}).get(name, 1.0) for name in examples.target.classes], np.float64)
    if balanced:
        totals = np.bincount(examples.labels, own, examples.class_count)
        by_class /= np.where(totals > 0, totals, 1)
    weights: Floats = by_class[examples.labels] * own
    return weights / float(weights.mean())


def cost_lines(given: RuleSet, costs: Mapping[str, float], target: Target) -> tuple[Cost, ...]:
    """The given `cost` lines, if they are about this target, and one for each of `costs` in their place."""
    applies = given.target is not None and given.target.name == target.name
    lines = {each.conclusion: each for each in given.costs if applies and each.conclusion in target.classes}
    for name, cost in costs.items():
        lines[name] = replace(lines.get(name, Cost(name, cost)), cost=float(cost))
    return tuple(lines.values())


def cheapest_choices(classes: tuple[str, ...], costs: Mapping[str, float]) -> tuple[Choice, ...]:
    """The `choose` lines that decide for the least expected cost. Only two classes have such lines."""
    if len(classes) != 2:
        return ()
    cost_of = {name: costs.get(name, 1.0) for name in classes}
    cheap, dear = sorted(cost_of, key=cost_of.__getitem__)
    threshold = float(f"{cost_of[cheap] / (cost_of[cheap] + cost_of[dear]):.3g}")
    return Choice(dear, threshold), Choice(cheap, 0.0)


def with_choices(rules: RuleSet, choices: tuple[Choice, ...]) -> RuleSet:
    """The rules with these `choose` lines in their last `score` stage, if they have one."""
    last = next((stage for stage in reversed(rules.stages) if stage.traits.concludes == "points"), None)
    stages = (replace(stage, choices=choices) if stage is last else stage for stage in rules.stages)
    return rules.revised(stages=tuple(stages))


def saying_if_balanced(rules: RuleSet, balanced: bool) -> RuleSet:
    """Adds or removes the comment above the `target` line that says the classes were balanced."""
    assert rules.target
    layout = rules.target.layout
    above = tuple(line for line in layout.above if line != _BALANCED)
    if balanced:
        above += (_BALANCED,)
    return rules.revised(target=replace(rules.target, layout=replace(layout, above=above)))
