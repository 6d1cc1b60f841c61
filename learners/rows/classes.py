"""Classes without rows: a method learns as if they were not there, and its rules then rule them out."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from kb.engine.table import Examples
from kb.grammar.model import Rule, Stage

_ROWS_OF_ABSENT_CLASS = 0.1
"""A class without rows gets at most the chance of a class with this many."""


def without_absent(examples: Examples, named: Collection[str]) -> Examples:
    """The same rows, under a target that lists only the classes which have rows or are `named`."""
    target = examples.target
    if target.kind == "amount":
        return examples
    stays = (examples.class_sizes() > 0) | np.array([name in named for name in target.classes])
    if stays.all():
        return examples
    classes = tuple(name for name, kept in zip(target.classes, stays, strict=True) if kept)
    labels = (np.cumsum(stays) - 1).astype(np.int32)[examples.labels]
    return replace(examples, target=replace(target, classes=classes, cuts=()), labels=labels)


def ruling_out(stage: Stage, classes: Collection[str], examples: Examples) -> Stage:
    """Adds to a `score` stage an `always` rule against each of the `classes` that the examples lack."""
    least = dict.fromkeys(examples.target.classes, 0.0)
    absent = [name for name in classes if name not in least]
    if not absent or stage.traits.concludes != "points":
        return stage
    for rule in stage.rules:
        least[rule.conclusion] += min(rule.points or 0, math.inf if rule.condition is None else 0)
    points = float(math.floor(max(least.values()) + math.log(_ROWS_OF_ABSENT_CLASS / examples.row_count)))
    return replace(stage, rules=(*stage.rules, *(Rule("", None, name, points) for name in absent)))
