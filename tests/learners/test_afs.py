from dataclasses import replace

import numpy as np
import pytest

from kb.engine.engine import evaluate
from kb.grammar.conditions import IsWord
from kb.grammar.lowering import Lowering
from kb.grammar.model import Concept, RuleSet
from kb.learners.additive.fitter import Priors
from kb.learners.method import Monitor, Options
from kb.learners.methods.afs.compact import ConjunctionProposer, degrees_of, knots_of, term_of
from kb.learners.methods.afs.concepts import SimpleConcepts, class_sums, either, memberships, simple, size
from kb.learners.methods.afs.published import Description, aggregate, concept_rules, prune, selection
from kb.learners.pairwise.points import Points
from kb.learners.pairwise.weighted import Derivatives, additive_problem
from kb.learners.writing.typical import with_typical_values
from support.learning import Listener, decide, learn, mixed_columns, mixed_points
from support.tables import make_examples, make_table

EXAMPLE = make_examples({"u": [1, 2, 3, 4, 6, 8], "v": [2, 6, 1, 3, 4, 5], "class": list("ABAABB")}, "class")
CONCEPTS = SimpleConcepts(Points.of(EXAMPLE))
U_LOW, U_MEDIUM, U_HIGH, V_LOW, V_MEDIUM, V_HIGH = map(simple, range(6))
BOTH_LOW, EITHER_HIGH = CONCEPTS.both(U_LOW, V_LOW), either(U_HIGH, V_HIGH)
DEFAULTS = {"targets": 3, "spares": 2, "length": 5}


def rules_of(concepts, examples, formulas, classes):
    rules = concept_rules(concepts, [Description(*each, 0.0) for each in zip(classes, formulas, strict=True)])
    return replace(rules, attributes=concepts.points.attributes).revised(target=examples.target)


def degrees(rules, table):
    return evaluate(rules, [Lowering(rules)(rule.condition) for rule in rules.rules], table).degrees


def slow_count(concepts, conjunction, row):
    points, graded = concepts.points, [each for each in conjunction if concepts.is_graded(each)]
    gates = [concepts.gate(each) for each in conjunction if each not in graded]
    if any(points.rows[row, at] != code for at, code in gates) or np.isnan(concepts.keys[graded, row]).any():
        return 0
    keys = concepts.keys[graded].T.tolist()
    return sum(not any(map(float.__gt__, other, keys[row])) for other in keys[: points.count])


def random_formulas(concepts, count):
    random = np.random.default_rng(0)
    return [
        frozenset(
            frozenset(random.choice(len(concepts), random.integers(1, 7), replace=False).tolist())
            for _ in range(random.integers(1, 4))
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("formula", "label", "counts", "jaccard", "share", "merit"),
    [
        (U_LOW, 0, [6, 5, 4, 3, 2, 1], 0.5, 0.6190, -0.1645),
        (U_LOW, 1, [6, 5, 4, 3, 2, 1], 0.2581, 0.3810, -0.4351),
        (U_MEDIUM, 0, [2, 4, 5, 6, 4, 1], 0.4815, 0.5909, -0.1950),
        (V_LOW, 0, [5, 1, 6, 4, 3, 2], 0.6250, 0.7143, 0.0267),
        (BOTH_LOW, 0, [5, 1, 4, 3, 2, 1], 0.5455, 0.75, -0.0169),
        (EITHER_HIGH, 1, [2, 6, 3, 4, 5, 6], 0.6296, 0.6538, -0.0154),
    ],
)
def test_worked_memberships_and_selection(formula, label, counts, jaccard, share, merit):
    assert list(memberships(CONCEPTS, [formula])[0]) == counts
    inside, outside = class_sums(CONCEPTS, [formula], np.array([label], np.int32))
    found = [inside / (3 + outside), inside / (inside + outside), selection(inside, outside, 3)]
    assert np.ravel(found) == pytest.approx([jaccard, share, merit], abs=5e-5)


def test_worked_first_targets():
    found = aggregate(CONCEPTS, DEFAULTS | {"length": 0}, Monitor())
    assert [each.formula for each in found if each.label == 0] == [V_LOW, U_LOW, U_MEDIUM]


def test_worked_decisions():
    rules = rules_of(CONCEPTS, EXAMPLE, [BOTH_LOW, EITHER_HIGH], [0, 1])
    cases = make_table({"u": [5, 0, 3.5], "v": [2, 7, 2.5]})
    assert pytest.approx(np.array([[2, 4], [0, 6], [3, 3]])) == 6 * degrees(rules, cases).T
    assert decide(rules, cases) == ["B", "B", "A"]


def test_worked_knots():
    values = EXAMPLE.table["u"].values
    places, shares = knots_of(CONCEPTS.graded[0], values, 5)
    assert list(places) == [1, 2, 4, 6, 8]
    assert 6 * shares == pytest.approx([6, 5, 3, 2, 1])
    term = term_of(CONCEPTS.graded[0], values, 5)
    assert degrees_of(term, np.array([3.5, -9, 99, np.nan])) == pytest.approx(
        [0.5833, 1, 1 / 6, 0], abs=0.005
    )


def test_medium_falls_away_on_both_sides_of_the_mean():
    term = term_of(Concept("u", "medium", "nearest", 4.0), EXAMPLE.table["u"].values, 5)
    assert [place for place, _ in term.points] == list(range(9))
    assert [share for _, share in term.points] == [0.17, 0.33, 0.67, 0.83, 1, 0.83, 0.67, 0.33, 0.17]


def test_the_algebra_absorbs_and_multiplies_out():
    assert either(U_LOW, BOTH_LOW) == U_LOW
    assert CONCEPTS.both(EITHER_HIGH, U_HIGH) == U_HIGH
    assert CONCEPTS.both(EITHER_HIGH, V_LOW) == {frozenset({2, 3}), frozenset({5, 3})}


def test_two_categories_of_one_attribute_are_never_joined():
    concepts = SimpleConcepts(mixed_points())
    red, green = simple(9), simple(10)
    assert concepts.both(either(red, simple(0)), green) == concepts.both(simple(0), green)


def test_memberships_equal_the_reference_and_the_engine(monkeypatch):
    monkeypatch.setattr("kb.learners.methods.afs.concepts._FORMULAS_AT_ONCE", 7)
    examples = make_examples(mixed_columns(90, gaps=0.1), "grade")
    concepts = SimpleConcepts(Points.of(examples))
    formulas, classes = random_formulas(concepts, 24), np.arange(24, dtype=np.int32) // 8
    expected = np.array(
        [
            [max(slow_count(concepts, part, row) for part in formula) for row in range(90)]
            for formula in formulas
        ]
    )
    np.testing.assert_array_equal(memberships(concepts, formulas), expected)
    rules = rules_of(concepts, examples, formulas, classes)
    np.testing.assert_allclose(90 * degrees(rules, examples.table), expected)
    own = classes[:, None] == examples.labels
    sums = [(expected * rows).sum(axis=1) / 90 for rows in (own, ~own)]
    np.testing.assert_allclose(class_sums(concepts, formulas, classes), sums)


def test_each_round_takes_the_best_new_combinations():
    concepts = SimpleConcepts(mixed_points(80))
    found = [each for each in aggregate(concepts, DEFAULTS, Monitor()) if each.label == 1]
    assert len({each.formula for each in found}) == 18
    made = {
        combine(target.formula, simple(concept))
        for target in found[:3]
        for concept in range(len(concepts))
        for combine in (concepts.both, either)
    }
    made = [formula for formula in made if size(formula) == 2]
    merits = selection(
        *class_sums(concepts, made, np.ones(len(made), np.int32)), concepts.points.class_sizes[1]
    )
    assert [each.merit for each in found[3:6]] == sorted(merits, reverse=True)[:3]


def test_searching_classes_apart_changes_nothing(monkeypatch):
    concepts = SimpleConcepts(mixed_points(80))
    together = aggregate(concepts, DEFAULTS, Monitor())
    monkeypatch.setattr("kb.learners.methods.afs.published._CONCEPTS_AT_ONCE", 1)
    assert aggregate(concepts, DEFAULTS, Monitor()) == together


@pytest.mark.parametrize("seed", range(5))
def test_pruning_equals_the_reference(seed):
    random = np.random.default_rng(seed)
    labels, classes, merits = random.integers(3, size=40), np.arange(12) // 4, random.random(12)
    counts = random.integers(-5, 3, size=(12, 40)).clip(-1) + (classes[:, None] == labels)
    counts = counts.clip(0)

    def right(rules):
        return np.sum(
            np.where(counts[rules].any(axis=0), classes[rules][counts[rules].argmax(axis=0)], 1) == labels
        )

    kept = list(range(12))
    while len(kept) > 1:
        rest = max(
            ([r for r in kept if r != rule] for rule in sorted(kept, key=merits.__getitem__)), key=right
        )
        if right(rest) < right(kept):
            break
        kept = rest
    assert list(prune(counts, classes, merits, labels, 1)) == kept


def test_warns_of_a_class_that_cannot_be_decided():
    columns, listener = mixed_columns(100), Listener()
    rules = learn(columns | {"grade": ["rare", *columns["grade"][1:]]}, "afs", listener)
    assert "rare" not in {rule.conclusion for rule in rules.rules}
    assert any("`rare`" in note for note in listener.notes)


def test_the_reference_holds_only_the_attributes_that_are_ranked():
    columns = mixed_columns(100)
    del columns["colour"]
    rules = learn(columns, "afs", settings={"length": 0, "targets": 1})
    assert set(rules.reference.attributes) == {concept.attribute for concept in rules.concepts}
    assert "noise" not in rules.reference.attributes
    assert len(rules.reference.rows) == 100


def test_compact_gains_equal_the_formula_on_the_engines_degrees():
    examples = with_typical_values(make_examples(mixed_columns(100, gaps=0.1), "grade"))
    points, options = Points.of(examples), Options(settings={"targets": 12, "knots": 5})
    problem = additive_problem(examples, Priors(), options)
    proposer, fit = ConjunctionProposer(problem, points, options), problem.start()
    rules = RuleSet.of(examples.target, attributes=points.attributes, terms=tuple(proposer.terms))
    chance = fit.scores.predict(range(1, 2))[:100].astype(float)
    extensions = proposer.extensions(Derivatives.of(fit, 1, 0.1), frozenset({1}))
    assert any(max(conjunction) >= len(proposer.terms) for conjunction, _ in extensions)
    for conjunction, gain in extensions:
        test = Lowering(rules)(proposer.condition(problem.term(1, chance, 0, conjunction)))
        degree, bend = evaluate(rules, [test], examples.table).degrees[0], chance * (1 - chance)
        spread = degree**2 @ bend - (degree @ bend) ** 2 / bend.sum()
        assert gain == pytest.approx(
            (degree @ ((points.labels == 1) - chance)) ** 2 / (2 * spread + 0.2), abs=1e-5
        )


def test_compact_declares_all_three_terms_of_each_attribute_used():
    rules = learn(mixed_columns(200), "afs-compact")
    used = {
        part.attribute
        for rule in rules.rules
        for part in rules.walk(rule.condition)
        if isinstance(part, IsWord)
    }
    declared = {(term.attribute, term.word) for term in rules.terms}
    assert used
    assert declared == {(name, word) for name in used for word in ("low", "medium", "high")}
