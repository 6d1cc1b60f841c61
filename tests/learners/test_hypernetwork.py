import math
from dataclasses import replace

import numpy as np
import pytest

from kb.engine.buffers import pack_mask
from kb.engine.engine import Engine, evaluate
from kb.grammar.lowering import Lowering
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules
from kb.learners.additive.fitter import Priors
from kb.learners.method import Options
from kb.learners.methods.hypernetwork import published, similarity, voting
from kb.learners.methods.hypernetwork.compact import EdgeProposer
from kb.learners.methods.hypernetwork.published import Breeder, network_rules
from kb.learners.methods.hypernetwork.similarity import Neighbourhoods, Region, Similarities, sigmas_of
from kb.learners.methods.hypernetwork.voting import Ballot, right_by_threshold
from kb.learners.pairwise.points import Points
from kb.learners.pairwise.weighted import additive_problem
from kb.learners.pipeline import learn_rules
from kb.learners.validation import deal_folds
from support.learning import Listener, decide, learn, mixed_columns, mixed_points, share_equal
from support.tables import make_examples, make_table

POSITIVE, BOUNDARY, NEGATIVE = Region
PAPER = make_examples(
    {
        "a1": [-0.4, -0.4, -0.3, 0.3, 0.2, 0.2],
        "a2": [-0.3, 0.2, -0.4, -0.3, -0.3, 0.0],
        "a3": [-0.5, -0.1, -0.3, 0.0, 0.0, 0.0],
        "class": list("NYNYYN"),
    },
    "class",
)
POINTS = Points.of(PAPER)
SIGMAS = sigmas_of(POINTS)


def near(expected):
    return pytest.approx(expected, abs=5e-5)


def similarities(points, edges):
    return Similarities(points, sigmas_of(points), np.array(edges)).whole()[:, : points.count]


def declared(rules, examples):
    return replace(rules, attributes=Points.of(examples).attributes).revised(target=examples.target)


def slow_alike(centre, value, sigma):
    if math.isnan(value):
        return 0.0
    return math.exp(-((centre - value) ** 2) / (2 * sigma**2)) if sigma else float(centre == value)


def slow_similarity(edge, row, sigmas):
    terms = [slow_alike(*each) for each in zip(edge, row, sigmas, strict=True) if not math.isnan(each[0])]
    return round(sum(terms) / len(terms), 9) if terms else -1


def slow_importance(points, rows, attribute, sigma):
    values, labels = points.rows[:, attribute], points.labels
    return sum(
        1 - max((slow_alike(values[x], values[y], sigma) for y in rows if labels[y] != labels[x]), default=0)
        for x in rows
        if not math.isnan(values[x])
    ) / len(rows)


def random_edges(points, parents):
    return Breeder(points, 0.7, np.random.default_rng(0)).edges(parents)


def test_the_papers_sigmas_and_similarities():
    assert near([0.3327, 0.2317, 0.2074]) == SIGMAS
    single = similarities(POINTS, np.where(np.eye(3), POINTS.rows[0], np.nan))
    assert [single[0, 2], single[1, 1], single[2, 1]] == near([0.9558, 0.0974, 0.1556])
    assert similarities(POINTS, POINTS.rows[:1])[0] == near([1, 0.4177, 0.8316, 0.3880, 0.4171, 0.2279])


def test_the_papers_importances():
    assert Neighbourhoods(POINTS, SIGMAS).whole_table_importances() == near([0.0147, 0.1185, 0.2210])


@pytest.mark.parametrize(
    ("own", "other", "region"),
    [(0.70, 0.72, BOUNDARY), (0.35, 0.30, BOUNDARY), (0.77, 0.77, NEGATIVE), (0.82, 0.34, POSITIVE)],
)
def test_the_papers_edge_regions(own, other, region):
    places = [math.sqrt(-2 * math.log(alike)) for alike in (own, other)]
    points = Points.of(make_examples({"a": places, "class": ["Y", "N"]}, "class"))
    edge = Similarities(points, np.ones(1), np.zeros((1, 1)))
    assert Ballot.empty(points, 0.5).add(edge, points.labels[:1]).regions == [region]


def test_worked_row_regions():
    regions, importances = Neighbourhoods(POINTS, SIGMAS).regions_and_importances(0.75)
    assert list(regions) == [POSITIVE, NEGATIVE, POSITIVE, BOUNDARY, BOUNDARY, NEGATIVE]
    assert importances[3] == near([0.0147, 0.5676, 0])


def test_worked_replacement_and_classification():
    edges, classes = POINTS.rows[[0, 3, 5]], POINTS.labels[[0, 3, 5]]
    counts = Ballot.empty(POINTS, 0.75).add(Similarities(POINTS, SIGMAS, edges), classes)
    assert list(counts.regions) == [POSITIVE, BOUNDARY, BOUNDARY]
    assert counts.confidence == near([1, 2 / 3, 1 / 3])
    assert list(counts.worth_keeping(0.5)) == [True, True, False]

    rules = declared(network_rules(POINTS, edges, classes, 0.75), PAPER)
    cases = make_table({"a1": [0.2, -0.4, -0.3], "a2": [-0.2, 0.2, None], "a3": [0.0, -0.1, -0.4]})
    measures = evaluate(rules, [Lowering(rules)(rule.condition) for rule in rules.rules], cases).measures
    assert measures.T.ravel() == near(
        [0.3874, 0.9556, 0.8963, 0.4177, 0.3656, 0.5919, 0.6154, 0.1174, 0.1596]
    )
    assert decide(rules, cases) == ["Y", "N", "N"]


def test_worked_weighted_edge():
    examples = make_examples({"a3": [-0.4, 0.0], "class": ["N", "Y"]}, "class")
    options = Options(settings={"lambda": 0.5, "candidates": 1})
    problem = additive_problem(examples, Priors(), options)
    proposer = EdgeProposer(problem, Points.of(examples), SIGMAS[2:], options)
    assert proposer.degrees(np.array([-0.5]))[0] == near(0.7805)


@pytest.mark.parametrize("group_terms", [1, 1000])
def test_similarities_equal_the_reference(group_terms, monkeypatch):
    monkeypatch.setattr(similarity, "_GROUP_TERMS", group_terms)
    monkeypatch.setattr(similarity, "TILE_CELLS", 1)
    points = mixed_points(140, gaps=0.3)
    edges, sigmas = np.vstack([random_edges(points, np.arange(60) // 2), [np.nan] * 4]), sigmas_of(points)
    expected = [[slow_similarity(edge, row, sigmas) for row in points.rows] for edge in edges]
    tiles = Similarities(points, sigmas, edges).map_tiles(lambda _, tile: tile.copy())
    assert len(tiles) == 3
    np.testing.assert_allclose(np.hstack(tiles)[:, : points.count], expected, atol=1e-9)


@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (0.75, 0.25), (1, 0.5)])
def test_regions_and_importances_equal_the_reference(alpha, beta):
    points = mixed_points(90, gaps=0.15)
    sigmas, between = sigmas_of(points), similarities(points, points.rows)
    regions, importances = Neighbourhoods(points, sigmas, alpha, beta).regions_and_importances(0.8)
    assert set(regions) == set(Region)
    for row in range(points.count):
        neighbours = [other for other in range(points.count) if other != row and between[row, other] >= 0.8]
        share = np.mean(points.labels[neighbours] == points.labels[row]) if neighbours else 0
        assert regions[row] == (POSITIVE if share >= alpha else NEGATIVE if share <= beta else BOUNDARY)
        if regions[row] == BOUNDARY:
            expected = [slow_importance(points, [row, *neighbours], *each) for each in enumerate(sigmas)]
            assert importances[row] == pytest.approx(expected, abs=1e-8)


def test_importance_within_one_class_is_the_share_of_known_values():
    points = mixed_points(200, gaps=0.2)
    rows = points.labels == 0
    importances = Neighbourhoods(points, sigmas_of(points)).importances(pack_mask(rows)[None])
    assert importances[0] == pytest.approx(np.mean(~np.isnan(points.rows[rows]), axis=0))


def test_a_ballot_judges_as_the_reference_and_decides_as_the_engine():
    examples = make_examples(mixed_columns(130, gaps=0.1), "grade")
    points = Points.of(examples)
    parents = np.argsort(points.labels)[::3]
    edges, classes = random_edges(points, parents), points.labels[parents]
    ballot = Ballot.empty(points, 0.8)
    counts = ballot.add(Similarities(points, sigmas_of(points), edges), classes)
    between, same = similarities(points, edges), classes[:, None] == points.labels
    assert list(counts.matches) == list((between >= 0.8).sum(axis=1))
    assert list(counts.right) == list(((between >= 0.8) & same).sum(axis=1))
    assert list(counts.clashes) == list(((between >= 0.9) & ~same).sum(axis=1))
    rules = declared(network_rules(points, edges, classes, 0.8), examples)
    assert list(ballot.decisions()) == list(Engine(rules).decide(examples.table))


@pytest.mark.parametrize("threshold", [0, 0.6, 0.8, 0.97, 1])
@pytest.mark.parametrize(("gaps", "copies"), [(0, 1), (0.2, 1), (0.1, 20)])
def test_screened_votes_equal_the_full_ballots(threshold, gaps, copies, monkeypatch):
    monkeypatch.setattr(voting, "_PAIRS_A_TASK", 1)
    columns = mixed_columns(130, gaps=gaps)
    grades = {"grade": columns.pop("grade")}
    wide = {
        f"{name}{copy}": np.roll(cells, copy).tolist()
        for name, cells in columns.items()
        for copy in range(copies)
    }
    points = Points.of(make_examples(wide | grades, "grade"))
    parents, sigmas = np.argsort(points.labels)[::2], sigmas_of(points)
    full, screened = Ballot.empty(points, threshold), Ballot.empty(points, threshold)
    screen, classes = voting.Screen(points, sigmas), points.labels[parents]
    for edges in (random_edges(points, parents), points.rows[parents]):
        edges[0] = np.nan
        expected = full.add(Similarities(points, sigmas, edges), classes)
        np.testing.assert_array_equal(screen.add_votes(screened, edges, classes), expected)
        np.testing.assert_array_equal(screened.votes[:, :130], full.votes[:, :130])
        np.testing.assert_array_equal(screened.decisions(), full.decisions())


def test_screening_leaves_the_rules_as_they_are(monkeypatch):
    columns, settings = mixed_columns(130, gaps=0.1), {"lambda": 0.93, "rounds": 8}
    unscreened = learn(columns, "hypernetwork", settings=settings)
    monkeypatch.setattr(published, "SCREEN_FROM_EDGES", 1)
    monkeypatch.setattr(published, "SCREEN_BELOW_SHARE", 1)
    assert learn(columns, "hypernetwork", settings=settings) == unscreened


def test_the_search_for_lambda_equals_the_reference():
    points = mixed_points(70, gaps=0.1)
    parents = np.repeat(np.argsort(points.labels), 2)
    edges = random_edges(points, parents)
    between, expected = similarities(points, edges), np.zeros(101, int)
    for row in range(points.count):
        heard = [between[(points.labels[parents] == label) & (parents != row), row] for label in range(3)]
        for step in range(101):
            claims = [(np.sum(own >= step / 100), own.max()) for own in heard]
            expected[step] += claims.index(max(claims)) == points.labels[row]
    found = right_by_threshold(points, Similarities(points, sigmas_of(points), edges), parents)
    assert list(found) == list(expected)


def test_random_inheritance_copies_seven_tenths_and_draws_the_rest_in_range():
    random = np.random.default_rng(0)
    columns = {f"a{index}": random.random(40).tolist() for index in range(10)}
    points = Points.of(make_examples(columns | {"class": list("ab") * 20}, "class"))
    edges = random_edges(points, np.arange(40))
    copied = edges == points.rows
    assert np.median(copied.sum(axis=1)) == copied.sum(axis=1).min() == 7
    assert not copied.all(axis=0).any()
    assert ((edges >= points.lows) & (edges <= points.highs)).all()


def test_preferred_inheritance_keeps_the_important_and_draws_within_the_class():
    columns = {"x": [1, 2, 8, 9], "c": ["p", "q", None, None], "y": [1, 2, 3, 4], "z": [4, 3, 2, 1]}
    points = Points.of(make_examples(columns | {"class": list("aabb")}, "class"))
    breeder = Breeder(points, 0.5, np.random.default_rng(0))
    breeder.prefer(np.ones(4, bool), np.tile([0.1, 0, 0.9, 0.1], (4, 1)), np.array([0.2, 0.9, 0, 0.3]))
    first, last = breeder.edges(np.zeros(30, int)), breeder.edges(np.full(30, 3))
    assert (first[:, 2:] == [1, 4]).all()
    assert 1 <= first[:, 0].min() < first[:, 0].max() <= 2
    assert set(first[:, 1]) == {0, 1}
    assert np.isnan(last[:, 1]).all()


def test_replacement_raises_training_accuracy():
    columns = mixed_columns(150)
    settings = {"lambda": 0.4, "edges_per_row": 1}
    first = learn(columns, "hypernetwork", settings=settings | {"rounds": 0, "patience": 0})
    last = learn(columns, "hypernetwork", settings=settings)
    assert first.rule_count == last.rule_count == 150
    assert {rule.condition.value for rule in last.rules} == {0.4}
    before, after = (
        share_equal(decide(rules, make_table(columns)), columns["grade"]) for rules in (first, last)
    )
    assert after > before


def test_alpha_and_beta_change_the_edges_and_must_be_in_order():
    columns = mixed_columns(60)
    usual, narrow = (
        learn(columns, "hypernetwork", settings={"lambda": 0.6} | each)
        for each in ({}, {"alpha": 0.6, "beta": 0.5})
    )
    assert usual != narrow
    with pytest.raises(KbError, match=r"`beta` \(0.5\) must be less than `alpha` \(0.5\)"):
        learn(columns, "hypernetwork", settings={"alpha": 0.5, "beta": 0.5})


def test_the_ten_fold_search_chooses_as_if_it_had_run_every_fold(monkeypatch):
    monkeypatch.setattr(published, "THRESHOLDS", (0.2, 0.5, 0.7, 0.8, 0.9, 1.0))
    columns, settings = mixed_columns(80, gaps=0.1), {"rounds": 3, "patience": 1}
    examples = make_examples(columns, "grade")

    def errors(threshold):
        options, wrong = Options(settings=settings | {"lambda": threshold}), 0
        for split in deal_folds(examples, 10):
            rules, test = (
                learn_rules(examples.take(split.train), "hypernetwork", options),
                examples.take(split.test),
            )
            wrong += np.count_nonzero(Engine(rules).decide(test.table) != test.labels)
        return wrong

    best = min(published.THRESHOLDS, key=errors)
    searched = learn(columns, "hypernetwork", settings=settings | {"lambda": "search"})
    assert searched == learn(columns, "hypernetwork", settings=settings | {"lambda": best})


@pytest.mark.parametrize("rows", [2, 3])
def test_the_ten_fold_search_takes_fewer_rows_than_folds(rows):
    columns = {"x": [1, 9, 8][:rows], "grade": list("abb")[:rows]}
    rules = learn(columns, "hypernetwork", settings={"lambda": "search", "rounds": 0, "patience": 0})
    assert rules.rule_count == 5 * rows


def test_reports_progress_and_follows_the_seed():
    listener = Listener()
    assert learn(mixed_columns(60), "hypernetwork", listener) != learn(
        mixed_columns(60), "hypernetwork", seed=1
    )
    assert set(listener.tasks) == {"Choosing lambda", "Replacing edges"}


def test_compact_rules_are_few_short_and_positive():
    rules = learn(mixed_columns(200), "hypernetwork-compact")
    edges = [rule for rule in rules.rules if rule.condition]
    assert 2 <= len(edges) <= 20
    assert all(rule.points > 0 and len(rule.condition.centre) <= 4 for rule in edges)
    assert {(rule.condition.value, rule.condition.width) for rule in edges} == {(0.625, 0.375)}


def test_compact_fits_around_a_kept_edge_and_keeps_its_sigma():
    given = parse_rules(
        "target grade: 1, 2, 3\nattribute size: number\nsimilarity gaussian: size 1.234\ndecide by score\n"
        "keep mine: if similarity to (size = 16) > 0.75 ± 0.25 then 3 +9"
    )
    rules = learn(mixed_columns(200), "hypernetwork-compact", given=given)
    assert given.rules[0] in rules.rules
    assert ("size", 1.234) in rules.similarity.sigmas
