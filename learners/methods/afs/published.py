"""AFS classification as published: build each class's concepts by AND and OR, then prune them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kb.engine.table import Array, Codes, Examples, Floats
from kb.grammar.conditions import Condition, Rank, all_of, any_of
from kb.grammar.model import Otherwise, Reference, ReferenceRow, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options, SettingValue
from kb.learners.methods.afs.concepts import (
    Formula,
    SimpleConcepts,
    class_sums,
    either,
    memberships,
    simple,
    size,
)
from kb.learners.pairwise.points import Points, informative, sampled_to_max_rows, spans

_CONCEPTS_AT_ONCE = 5_000
"""Classes are searched together, so that they share row comparisons, up to this many simple concepts."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    points = informative(sampled_to_max_rows(examples, options, monitor))
    if points.is_trivial:
        return points.majority_rules()
    concepts = SimpleConcepts(points)
    found = aggregate(concepts, options.settings, monitor)
    classes, formulas, merits = zip(*found, strict=True)
    counts = memberships(concepts, formulas)
    kept = prune(counts, np.array(classes), np.array(merits), points.labels, points.commonest)
    points.note_classes_left_out(
        {points.commonest, *(classes[index] for index in kept)},
        monitor,
        "Pruning left no rule that can decide {}; `afs-compact` can decide every class.",
    )
    return concept_rules(concepts, [found[index] for index in kept])


def prune(counts: Array, classes: Codes, merits: Floats, labels: Codes, fallback: int) -> Array:
    """Deletes rules while training accuracy does not fall, and returns the indices of those left.

    `counts` is (rules, rows) of memberships, with the rules in class order. On ties the lowest merit goes
    first. A deletion changes only the rows that the rule wins, so each row's two strongest rules are tracked.
    """
    rules = len(counts)
    # Two stand-ins for `otherwise` beat a membership of 0 and lose to any other.
    strengths = np.ones((len(labels), rules + 2), np.int32)
    strengths[:, :rules] = 2 * counts.T
    conclusions = np.append(classes, [fallback, fallback])
    by_merit = np.argsort(merits, kind="stable")
    first, second = _two_strongest(strengths.copy())
    while len(by_merit) > 1:
        change = (conclusions[second] == labels).astype(float) - (conclusions[first] == labels)
        gains = np.bincount(first, change, rules)[by_merit]
        if gains.max() < 0:
            break
        rule = by_merit[gains.argmax()]
        by_merit = by_merit[by_merit != rule]
        strengths[:, rule] = 0
        rows = np.flatnonzero((first == rule) | (second == rule))
        first[rows], second[rows] = _two_strongest(strengths[rows])
    return np.sort(by_merit)


def _two_strongest(scratch: Array) -> tuple[Array, Array]:
    first = scratch.argmax(axis=1)
    scratch[np.arange(len(scratch)), first] = 0
    return first, scratch.argmax(axis=1)


def concept_rules(concepts: SimpleConcepts, descriptions: Sequence[Description]) -> RuleSet:
    """The descriptions as a `strongest` stage, with the concepts and reference rows that it needs."""
    points = concepts.points
    rules = tuple(
        Rule("", any_of(*_alternatives(concepts, each.formula)), points.classes[each.label])
        for each in descriptions
    )
    used = sorted({concept for each in descriptions for part in each.formula for concept in part})
    graded = tuple(concepts.graded[concept] for concept in used if concepts.is_graded(concept))
    return RuleSet.of(
        points.target,
        Stage("strongest", rules),
        concepts=graded,
        otherwise=Otherwise(points.classes[points.commonest]),
        reference=_reference(points, {concept.attribute for concept in graded}) if graded else None,
    )


def _alternatives(concepts: SimpleConcepts, formula: Formula) -> Iterator[Condition]:
    for conjunction in sorted(formula, key=sorted):
        tests = tuple(concepts.test(concept) for concept in sorted(conjunction))
        yield Rank(tests) if concepts.is_graded(min(conjunction)) else all_of(*tests)


def _reference(points: Points, names: set[str]) -> Reference:
    columns = [index for index, attribute in enumerate(points.attributes) if attribute.name in names]
    cells = points.rows[:, columns]
    rows = np.where(np.isnan(cells), None, cells).tolist()  # type: ignore[call-overload]
    return Reference(
        tuple(points.attributes[index].name for index in columns),
        tuple(ReferenceRow(tuple(row)) for row in rows),
    )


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
