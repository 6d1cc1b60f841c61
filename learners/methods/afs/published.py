"""AFS classification as published: aggregate concepts for each class, then prune them."""

from collections.abc import Iterator, Sequence

import numpy as np

from kb.engine.table import Array, Codes, Examples, Floats
from kb.grammar.conditions import Condition, Rank, all_of, any_of
from kb.grammar.model import Otherwise, Reference, ReferenceRow, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.afs.aggregation import Description, aggregate
from kb.learners.methods.afs.concepts import Formula, SimpleConcepts
from kb.learners.methods.afs.membership import memberships
from kb.learners.pairwise.points import Points
from kb.learners.pairwise.sample import affordable, informative


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    points = informative(affordable(examples, options, monitor))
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
