"""Builds each class's concepts by AND and OR, guided by similarity and entropy."""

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
    """A formula that describes the class `label`. `merit` is its value of the selection function."""

    label: int
    formula: Formula
    merit: float


@dataclass
class _ClassSearch:
    label: int
    found: list[Description] = field(default_factory=list)
    targets: list[Formula] = field(default_factory=list)
    spares: list[Formula] = field(default_factory=list)


def selection(inside: Floats, outside: Floats, class_sizes: Array) -> Floats:
    """The paper's selection function, from memberships summed `inside` and `outside` each formula's class.

    It is Jaccard similarity less entropy. Entropy stays at its maximum where the class is the minority, or
    else formulas that describe the other classes would win.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.maximum(inside / (inside + outside), 0.5)
        entropy = -share * np.log(share) - np.where(share < 1, (1 - share) * np.log(1 - share), 0)
    merit: Floats = np.where(inside + outside > 0, inside / (class_sizes + outside) - entropy, -np.inf)
    return merit


def aggregate(
    concepts: SimpleConcepts, settings: Mapping[str, SettingValue], monitor: Monitor
) -> list[Description]:
    """The candidate rules: each class's targets from every round of aggregation, in class order."""
    targets, spares, length = (int(settings[key]) for key in ("targets", "spares", "length"))
    searches = [_ClassSearch(label) for label in concepts.points.present_classes]
    simples = [simple(concept) for concept in range(len(concepts))]
    done, steps = 0, len(searches) * (length + 1)
    for part in spans(len(searches), _CONCEPTS_AT_ONCE // len(simples)):
        group = searches[part]
        for this_round in range(length + 1):
            candidates = [_combine(concepts, search, simples) if this_round else simples for search in group]
            best = _best(concepts, group, candidates, targets + spares)
            for search, ranked in zip(group, best, strict=True):
                search.found += ranked[:targets]
                search.targets = [each.formula for each in ranked[:targets]]
                search.spares = [each.formula for each in ranked[targets:]] if this_round else []
            done += len(group)
            monitor.progress("Aggregating concepts", done, steps)
    return [description for search in searches for description in search.found]


def _combine(concepts: SimpleConcepts, search: _ClassSearch, simples: list[Formula]) -> list[Formula]:
    """The AND and OR of each target with each spare or unused simple concept, less former targets."""
    made: dict[Formula, None] = {}
    for target in search.targets:
        used = frozenset().union(*target)
        for other in (*search.spares, *(each for number, each in enumerate(simples) if number not in used)):
            made[concepts.both(target, other)] = made[either(target, other)] = None
    for former in search.found:
        made.pop(former.formula, None)
    return list(made)


def _best(
    concepts: SimpleConcepts, searches: list[_ClassSearch], candidates: Sequence[list[Formula]], count: int
) -> list[list[Description]]:
    """Each class's best `count` candidates: by merit, then size, then order of creation."""
    formulas = [formula for own in candidates for formula in own]
    if not formulas:
        return [[] for _ in searches]
    classes = np.repeat([search.label for search in searches], list(map(len, candidates))).astype(np.int32)
    inside, outside = class_sums(concepts, formulas, classes)
    merits = selection(inside, outside, concepts.points.class_sizes[classes])
    order = np.lexsort((np.array(list(map(size, formulas))), -merits, classes))
    ranked: dict[int, list[Description]] = {search.label: [] for search in searches}
    for at in order[merits[order] > -np.inf].tolist():
        if len(own := ranked[classes[at]]) < count:
            own.append(Description(int(classes[at]), formulas[at], float(merits[at])))
    return list(ranked.values())
