"""AFS aggregation. Each simple concept has one matrix of who is below whom, and conjunctions are cached."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, reduce

import numpy as np

from kb.engine.table import Array

Conjunction = frozenset[int]
Formula = frozenset[Conjunction]
Membership = Callable[[Formula], Array]


def fit_predict(train: Array, labels: Array, is_category: Array, test: Array) -> Array:
    membership, concepts = membership_of(train, train, is_category)
    rules = [
        (label, formula, merit)
        for label in np.unique(labels)
        for formula, merit in aggregate(membership, concepts, labels == label)
    ]
    classes, fallback = np.array([rule[0] for rule in rules]), np.bincount(labels).argmax()
    degrees = np.array([membership(rule[1]) for rule in rules])
    kept = prune(degrees, classes, np.array([rule[2] for rule in rules]), labels, fallback)
    membership, _ = membership_of(test, train, is_category)
    return decide(np.array([membership(rules[index][1]) for index in kept]), classes[kept], fallback)


def membership_of(rows: Array, train: Array, is_category: Array) -> tuple[Membership, int]:
    """The membership of the rows in a formula, and the number of simple concepts."""
    keys = [
        (key(own), key(known))
        for own, known in zip(rows.T[~is_category], train.T[~is_category], strict=True)
        for key in (np.negative, lambda values, mean=np.nanmean(known): -np.abs(values - mean), np.positive)  # noqa: B008
    ]
    gates = [
        own == code
        for own, known in zip(rows.T[is_category], train.T[is_category], strict=True)
        for code in np.unique(known[~np.isnan(known)])
    ]

    @cache
    def below(concept: int) -> Array:
        own, known = keys[concept]
        return np.asarray(own[:, None] >= np.nan_to_num(known, nan=-np.inf))

    @cache
    def joint(conjunction: Conjunction) -> Array:
        graded = [below(concept) for concept in conjunction if concept < len(keys)]
        share = reduce(np.logical_and, graded).sum(axis=1, dtype=np.int32) if graded else len(train)
        passed = [gates[concept - len(keys)] for concept in conjunction if concept >= len(keys)]
        return np.asarray(share * np.all(passed, axis=0))

    return lambda formula: np.max([joint(each) for each in formula], axis=0), len(keys) + len(gates)


def aggregate(membership: Membership, concepts: int, own: Array) -> list[tuple[Formula, float]]:
    """The candidate rules, with their merits, for the class whose rows `own` flags."""

    def merit(formula: Formula) -> float:
        counts = membership(formula)
        inside, outside = counts[own].sum() / len(own), counts[~own].sum() / len(own)
        if not inside + outside:
            return -np.inf
        share = max(inside / (inside + outside), 0.5)
        entropy = -sum(part * np.log(part) for part in (share, 1 - share) if part)
        return float(inside / (own.sum() + outside) - entropy)

    def absorbed(conjunctions: Iterable[Conjunction]) -> Formula:
        every = set(conjunctions)
        return frozenset(each for each in every if not any(other < each for other in every))

    simple = [frozenset([frozenset([concept])]) for concept in range(concepts)]
    targets, spares = sorted(simple, key=merit, reverse=True)[:3], list[Formula]()
    found = list(targets)
    for _ in range(5):
        made = dict.fromkeys(
            formula
            for target in targets
            for other in spares
            + [simple[at] for at in range(concepts) if not any(at in each for each in target)]
            for formula in (absorbed(a | b for a in target for b in other), absorbed(target | other))
            if formula not in found
        )
        ranked = sorted(made, key=lambda formula: (-merit(formula), sum(map(len, formula))))
        targets, spares = ranked[:3], ranked[3:5]
        found += targets
    return [(formula, merit(formula)) for formula in found]


def prune(degrees: Array, classes: Array, merits: Array, labels: Array, fallback: np.intp) -> Array:
    """The indices of the rules that pruning keeps. `degrees` is (rules, rows)."""
    kept = np.arange(len(degrees))
    while len(kept) > 1:
        rest = degrees[kept]
        winners, right = rest.argmax(axis=0), decide(rest, classes[kept], fallback) == labels
        rest[winners, np.arange(len(labels))] = 0
        change = (decide(rest, classes[kept], fallback) == labels).astype(float) - right
        gains = np.bincount(winners, change, len(kept))
        if gains.max() < 0:
            break
        kept = np.delete(kept, np.lexsort((merits[kept], -gains))[0])
    return kept


def decide(degrees: Array, classes: Array, fallback: np.intp) -> Array:
    return np.where(degrees.max(axis=0) > 0, classes[degrees.argmax(axis=0)], fallback)
