"""Builds each class's concepts by AND and OR, guided by similarity and entropy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Floats
from kb.learners.method import Monitor, SettingValue
from kb.learners.methods.afs.concepts import Formula, SimpleConcepts, either, simple, size
from kb.learners.methods.afs.membership import class_sums
from kb.learners.pairwise.points import spans

_CONCEPTS_AT_ONCE = 5_000
"""Classes are searched together, so that they share row comparisons, up to this many simple concepts."""


class Description(NamedTuple):
    """A formula that describes a class, and its value of the selection function."""

    label: int
    formula: Formula
    merit: float


@dataclass
class _Search:
    label: int
    found: list[Description] = field(default_factory=list)
    targets: list[Formula] = field(default_factory=list)
    spares: list[Formula] = field(default_factory=list)


def selection(inside: Floats, outside: Floats, class_sizes: Array) -> Floats:
    """Jaccard similarity less entropy, which is held at its greatest where the class is the minority."""
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.maximum(inside / (inside + outside), 0.5)
        entropy = -share * np.log(share) - np.where(share < 1, (1 - share) * np.log(1 - share), 0)
    merit: Floats = np.where(inside + outside > 0, inside / (class_sizes + outside) - entropy, -np.inf)
    return merit


def aggregate(
    concepts: SimpleConcepts, settings: Mapping[str, SettingValue], monitor: Monitor
) -> list[Description]:
    """Every round's targets, class by class."""
    targets, spares, length = (int(settings[key]) for key in ("targets", "spares", "length"))
    searches = [_Search(label) for label in concepts.points.present_classes]
    simples = [simple(concept) for concept in range(len(concepts))]
    done, steps = 0, len(searches) * (length + 1)
    for part in spans(len(searches), _CONCEPTS_AT_ONCE // len(simples)):
        group = searches[part]
        for this_round in range(length + 1):
            candidates = [_combine(concepts, search, simples) if this_round else simples for search in group]
            for search, ranked in zip(
                group, _best(concepts, group, candidates, targets + spares), strict=True
            ):
                search.found += ranked[:targets]
                search.targets = [each.formula for each in ranked[:targets]]
                search.spares = [each.formula for each in ranked[targets:]] if this_round else []
            done += len(group)
            monitor.progress("Aggregating concepts", done, steps)
    return [description for search in searches for description in search.found]


def _combine(concepts: SimpleConcepts, search: _Search, simples: list[Formula]) -> list[Formula]:
    """New formulas, in order of creation."""
    made: dict[Formula, None] = {}
    for target in search.targets:
        used = frozenset().union(*target)
        for other in (*search.spares, *(each for number, each in enumerate(simples) if number not in used)):
            made[concepts.both(target, other)] = made[either(target, other)] = None
    for former in search.found:
        made.pop(former.formula, None)
    return list(made)


def _best(
    concepts: SimpleConcepts, searches: list[_Search], candidates: Sequence[list[Formula]], count: int
) -> list[list[Description]]:
    """For each class its best candidates: by merit, then size, then order of creation."""
    formulas = [formula for own in candidates for formula in own]
    if not formulas:
        return [[] for _ in searches]
    lengths = [len(own) for own in candidates]
    classes = np.repeat([search.label for search in searches], lengths).astype(np.int32)
    inside, outside = class_sums(concepts, formulas, classes)
    merits = selection(inside, outside, concepts.points.class_sizes[classes])
    order = np.lexsort((np.array(list(map(size, formulas))), -merits, classes))
    return [
        [
            Description(search.label, formulas[at], float(merits[at]))
            for at in own[:count]
            if merits[at] > -np.inf
        ]
        for search, own in zip(searches, np.split(order, np.cumsum(lengths)[:-1]), strict=True)
    ]
