"""AFS classification as published: aggregate concepts for each class, then prune them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kb.engine.table import Examples
from kb.grammar.conditions import Condition, Rank, all_of, any_of
from kb.grammar.model import Otherwise, Reference, ReferenceRow, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.afs.aggregation import Description, aggregate
from kb.learners.methods.afs.concepts import Conjunction, SimpleConcepts
from kb.learners.methods.afs.membership import memberships
from kb.learners.methods.afs.pruning import prune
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
        [points.commonest, *(classes[index] for index in kept)],
        monitor,
        "Pruning left no rule that can decide {}; `afs-compact` can decide every class.",
    )
    return concept_rules(concepts, [found[index] for index in kept])


def concept_rules(concepts: SimpleConcepts, descriptions: Sequence[Description]) -> RuleSet:
    points = concepts.points
    rules = tuple(
        Rule(
            "",
            any_of(*(_condition(concepts, part) for part in sorted(each.formula, key=sorted))),
            points.classes[each.label],
        )
        for each in descriptions
    )
    used = sorted({concept for each in descriptions for part in each.formula for concept in part})
    graded = tuple(concepts.graded[concept] for concept in used if concepts.is_graded(concept))
    return RuleSet(
        concepts=graded,
        stages=(Stage("strongest", rules),),
        otherwise=Otherwise(points.classes[points.commonest]),
        reference=_reference(points, {concept.attribute for concept in graded}) if graded else None,
    )


def _condition(concepts: SimpleConcepts, conjunction: Conjunction) -> Condition:
    tests = tuple(concepts.test(concept) for concept in sorted(conjunction))
    return Rank(tests) if concepts.is_graded(min(conjunction)) else all_of(*tests)


def _reference(points: Points, names: set[str]) -> Reference:
    columns = [index for index, attribute in enumerate(points.attributes) if attribute.name in names]
    cells = points.rows[:, columns]
    rows = np.where(np.isnan(cells), None, cells).tolist()  # type: ignore[call-overload]
    return Reference(
        tuple(points.attributes[index].name for index in columns),
        tuple(ReferenceRow(tuple(row)) for row in rows),
    )
