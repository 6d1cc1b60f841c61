from bisect import bisect_left
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kb
from kb.grammar.conditions import Compare
from kb.grammar.model import Scale
from kb.grammar.parser import parse_rules
from kb.learners.method import Monitor
from kb.learners.methods.hypergraph.edges import (
    Edge,
    Vertices,
    closest_by_attribute,
    closest_in_groups,
    cover_edges,
    vertex_weights,
)
from kb.learners.methods.hypergraph.scales import Granules, build_ladder
from kb.learners.reducts import list_reducts
from support.reducts import all_reducts, check_against, make_reducer, small_tables
from support.tables import make_column, make_examples

# The paper numbers an attribute's three scales from the finest, and levels count from the coarsest.
PAPER_VERTICES = [f"{attribute}@{scale}" for attribute in (1, 2, 3) for scale in (3, 2, 1)]


def paper_edges(*edges):
    return [Edge((0, 1), np.isin(PAPER_VERTICES, edge.split()), (at,)) for at, edge in enumerate(edges)]


def test_the_papers_first_example_has_four_minimal_covers():
    edges = paper_edges("1@2 2@3", "1@2 2@3", "2@1 2@3 3@1 3@2")

    class Covers:
        finest = np.ones(len(PAPER_VERTICES), np.int64)

        def suffices(self, selection):
            return all(edge.vertices @ selection for edge in edges)

    covers, complete = list_reducts(Covers(), 10, Monitor())
    named = {" ".join(np.array(PAPER_VERTICES)[cover == 1]) for cover in covers}
    assert complete and named == {"2@3", "1@2 2@1", "1@2 3@1", "1@2 3@2"}
    assert cover_edges(Vertices.of([(2, 4, 8)] * 3), edges) == [PAPER_VERTICES.index("2@3")]


def test_the_papers_second_example_takes_the_core_and_then_the_heaviest():
    edges = paper_edges("1@1", "2@1 2@2 2@3", "2@3 3@1")
    weights = dict(zip(PAPER_VERTICES, vertex_weights(edges[1:]), strict=True))
    assert [weights[vertex] for vertex in ("2@1", "2@2", "2@3", "3@1")] == [0.5, 0.5, 1, 0.5]
    assert [PAPER_VERTICES[each] for each in cover_edges(Vertices.of([(2, 4, 8)] * 3), edges)] == [
        "1@1",
        "2@3",
    ]


@pytest.mark.parametrize(
    ("edges", "cover"),
    [
        (["1@1 1@2 2@1", "1@1 1@2 3@1", "1@3 3@2"], ["1@2", "3@2"]),
        (["1@1 1@2 2@3 3@1", "1@1 1@2 2@3 3@2"], ["2@3", "1@2"]),
    ],
)
def test_the_cover_takes_every_attribute_that_ties_each_at_its_coarsest_scale(edges, cover):
    found = cover_edges(Vertices.of([(2, 4, 8)] * 3), paper_edges(*edges))
    assert [PAPER_VERTICES[each] for each in found] == cover


def groups_of(columns, reducer, levels):
    """Rows grouped by the cuts as they would be written."""

    def seen(attribute, level, cell):
        scale = reducer.scale(attribute, level)
        return bisect_left(scale.cuts, cell) if scale and cell is not None else cell

    views = [
        [seen(at, level, cell) for cell in columns[f"x{at}"]] for at, level in enumerate(levels) if level
    ]
    groups = defaultdict(list)
    for row in range(len(columns["y"])):
        groups[tuple(view[row] for view in views)].append(row)
    return list(groups.values())


def certain_rows(columns, groups):
    return {row for group in groups if len({columns["y"][row] for row in group}) == 1 for row in group}


@given(small_tables(), st.sampled_from(["hypergraph", "pawlak"]), st.sampled_from([0, 0, 0.2]))
def test_reducts_and_core_are_those_of_the_definition(columns, method, tolerance):
    reducer = make_reducer(method, make_examples(columns, "y"), tolerance=tolerance)
    tops = reducer.finest.tolist()
    needed = (
        len(certain_rows(columns, groups_of(columns, reducer, tops))) - tolerance * len(columns["y"]) - 1e-9
    )
    expected = all_reducts(
        tops, lambda each: len(certain_rows(columns, groups_of(columns, reducer, each))) >= needed
    )
    check_against(reducer, expected)


@given(small_tables(), st.booleans())
def test_gains_and_approximations_are_those_of_the_definition(columns, complete):
    reducer, labels = make_reducer("hypergraph", make_examples(columns, "y"), complete=complete), columns["y"]
    finding, levels = reducer.search(), [0] * (len(columns) - 1)

    def conflicts():
        pairs = (pair for group in groups_of(columns, reducer, levels) for pair in combinations(group, 2))
        return sum(labels[one] != labels[other] for one, other in pairs)

    for step in finding.steps:
        before, attribute = conflicts(), int(step.name[1:])
        levels[attribute] = finding.selection[attribute]
        assert (step.gain, step.conflicts) == (before - conflicts(), conflicts())
    groups = groups_of(columns, reducer, finding.selection)
    sets, inconsistent = reducer.approximate(finding.selection)
    assert set(np.flatnonzero(~inconsistent)) == certain_rows(columns, groups)
    for each in sets:
        members = [[labels[row] == each.classes for row in group] for group in groups]
        assert each.lower == sum(len(group) for group in members if all(group))
        assert each.upper == sum(len(group) for group in members if any(group))


@pytest.mark.parametrize("scales", ["bands", "paper"])
@given(st.lists(st.one_of(st.integers(0, 200), st.just(0), st.none()), min_size=1, max_size=300))
def test_scales_nest_and_their_written_cuts_group_rows_as_the_search_did(scales, cells):
    ladder, coarser = build_ladder(make_column("x", cells), (), scales), set()
    for level in range(1, ladder.top):
        cuts = ladder.scale(level).cuts
        assert coarser < set(cuts) and (len(cuts) < 32 or scales == "paper")
        assert ladder.values(level, slice(None)).tolist() == [
            len(cuts) + 1 if cell is None else bisect_left(cuts, cell) for cell in cells
        ]
        coarser = set(cuts)


@pytest.mark.parametrize("count", [1, 61, 62, 63, 64])
def test_a_declared_scale_keeps_all_its_cuts_however_many(count):
    scale = Scale("x", "fine", tuple(map(float, range(count))))
    ladder = build_ladder(make_column("x", [*range(count + 1), None]), [scale], "bands")
    assert ladder.values(1, slice(None)).tolist() == list(range(count + 2))


def test_automatic_scales_have_equal_frequencies():
    ladder = build_ladder(make_column("x", np.arange(640.0) ** 2), (), "bands")
    assert ladder.sizes == (2, 4, 8, 16, 32, 640)
    assert all(
        len(set(np.bincount(ladder.values(level, slice(None)).astype(int)))) == 1 for level in range(1, 6)
    )


def test_the_papers_level_t_merges_about_t_neighbouring_rows():
    ladder = build_ladder(make_column("x", np.arange(2520.0)), (), "paper")
    assert [ladder.scale(level).word for level in range(1, 10)] == [f"level{t}" for t in range(10, 1, -1)]
    assert ladder.sizes == pytest.approx([2520 / t for t in range(10, 0, -1)], rel=0.1)
    assert ladder.scale(9).cuts[:3] == (1, 3, 5)
    assert ladder.values(9, slice(None)).tolist() == [row // 2 for row in range(2520)]


def test_the_papers_scales_apply_to_new_rows():
    found = kb.reduce({"x": range(40), "y": ["a"] * 20 + ["b"] * 20}, settings={"scales": "paper"})
    (scale,) = parse_rules(found.base.text).scales
    assert scale.word.startswith("level") and 19 in scale.cuts and len(scale.cuts) < 7
    assert len(set(found.transform({"x": [-5, 0.5, 18.5, 19.5, 99]})["x"].to_pylist())) == 4


@pytest.fixture(scope="module")
def mixed_table():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(3, 200)) * [[1], [1e-9], [1e12]]
    numbers[0, :20] = np.nan
    kinds, labels = random.choice(list("abc"), 200), random.choice(list("pqr"), 200)
    examples = make_examples(
        {**dict(zip("uvw", numbers, strict=True)), "k": kinds.tolist(), "y": labels}, "y"
    )
    scores = (numbers - np.nanmean(numbers, 1, keepdims=True)) / np.nanstd(numbers, 1, keepdims=True)
    gaps = np.abs(scores[:, :, None] - scores[:, None])
    gaps = np.where(np.isnan(gaps), np.isnan(scores)[:, :, None] != np.isnan(scores)[:, None], gaps)
    return examples, np.array([*gaps, kinds[:, None] != kinds])


def test_the_closest_pair_of_each_attribute_is_that_of_the_full_matrix(mixed_table):
    examples, gaps = mixed_table
    ladders, labels = make_reducer("hypergraph", examples).ladders, examples.labels
    attributes, pairs = closest_by_attribute(ladders, labels, np.arange(200), 0.5, Monitor())
    assert attributes.tolist() == [0, 1, 2, 3]
    for gap, pair in zip(gaps, pairs.T, strict=True):
        distances = np.where((gap >= 0.5) & (labels[:, None] != labels), (gaps**2).sum(axis=0), np.inf)
        assert distances[*pair] == pytest.approx(distances.min())


@pytest.mark.parametrize("threads", ["1", "3"])
def test_rows_are_grouped_as_by_their_values_however_the_work_is_shared(threads, mixed_table, monkeypatch):
    examples, _ = mixed_table
    steps = make_reducer("hypergraph", examples).search().steps
    monkeypatch.setenv("KB_THREADS", threads)
    monkeypatch.setattr("kb.learners.methods.hypergraph.scales.ROWS_A_TASK", 16)
    reducer, labels = make_reducer("hypergraph", examples), examples.labels
    granules = Granules(reducer.ladders, labels)
    for selection in ([1, 0, 0, 1], [2, 1, 0, 1], reducer.finest, reducer.finest, [0, 2, 1, 0], [0, 0, 0, 0]):
        seen = [
            each.values(level, slice(None))
            for each, level in zip(reducer.ladders, selection, strict=True)
            if level
        ]
        values = np.nan_to_num([np.zeros(len(labels)), *seen], nan=np.inf)
        same = (values[:, :, None] == values[:, None]).all(axis=0)
        rows, mixed = (
            np.flatnonzero((same & (labels[:, None] != labels)).any(axis=1)),
            granules.mixed(np.array(selection)),
        )
        assert (list(mixed.rows), list(mixed.firsts)) == (list(rows), list(same.argmax(axis=1)[rows]))
        assert list(mixed.clashing(labels)) == list(np.flatnonzero(labels[rows] != labels[mixed.firsts]))
    assert reducer.search().steps == steps


def test_each_mixed_row_is_paired_with_its_closest_rival(mixed_table):
    examples, gaps = mixed_table
    ladders, labels = make_reducer("hypergraph", examples).ladders, examples.labels
    mixed = Granules(ladders, labels).mixed(np.array([0, 0, 0, 1]))
    rows, rivals = closest_in_groups(ladders, labels, mixed, np.random.default_rng(0))
    distances = np.where((gaps[3] == 0) & (labels[:, None] != labels), (gaps**2).sum(axis=0), np.inf)
    assert sorted(rows) == list(range(200))
    assert distances[rows, rivals] == pytest.approx(np.sort(distances.min(axis=1)))


def test_an_edge_holds_the_scales_whose_group_means_differ_by_beta():
    # The closest pair is 3 and 4.5. That is under half a deviation, but their halves' means are far apart.
    examples = make_examples(
        {"x": [0, 1, 2, 3, 4.5, 6, 8, 10], "z": list("aaaabbbb"), "y": list("ppppqqqq")}, "y"
    )
    reducer = make_reducer("hypergraph", examples, complete=False)
    reducer.search()
    (edge,) = (edge for edge in reducer.edges if 1 in edge.attributes)
    assert sorted(edge.rows) == [3, 4] and reducer.ladders[0].sizes == (2, 4, 8)
    assert edge.vertices.tolist() == [True, True, False, True]


def test_a_long_table_with_a_rare_class_keeps_the_attributes_that_find_it():
    random = np.random.default_rng(1)
    columns = {name: random.integers(0, 6, 12_000) for name in "abcde"}
    columns["y"] = (columns["a"] == 5) & (columns["b"] == 0) & (columns["c"] > 4)
    assert sorted(kb.reduce(columns, method="pawlak").attributes) == ["a", "b", "c"]
    assert sorted(kb.reduce(columns).attributes) == ["a", "b", "c"]


CITIES = {"city": ["Oslo", "Bergen", "Rome", "Bari"] * 3, "age": [20, 40, 60] * 4}
REGIONS = """
attribute city: text
attribute age: number
scale city region: North = (Oslo, Bergen), South = (Rome, Bari)
scale age stage: cuts 30, 55
scale age adult: cuts 30
"""


def test_declared_scales_replace_the_automatic_ones():
    classes = [f"{city in ('Oslo', 'Bergen')}{age > 30}" for city, age in zip(*CITIES.values(), strict=True)]
    found = kb.reduce(CITIES | {"y": classes}, start=kb.parse(REGIONS))
    assert dict(found.base.rules.reduct.attributes) == {"city": "region", "age": "adult"}
    assert found.transform({"age": [30, 31, None], "city": ["Rome", "Lima", None]}).to_pydict() == {
        "city": ["South", "Lima", None],
        "age": ["<= 30", "> 30", None],
    }


def test_scales_that_cross_are_refused():
    examples = make_examples(CITIES | {"y": list("ab") * 6}, "y")
    with pytest.raises(kb.KbError, match="`region` and `size` of `city` cross"):
        make_reducer("hypergraph", examples, parse_rules(REGIONS + "scale city size: big = (Oslo, Rome)"))


@pytest.mark.parametrize("scales", ["bands", "paper"])
def test_rules_test_only_the_reduct_at_its_cuts(scales):
    random = np.random.default_rng(2)
    columns = {name: random.normal(size=300) for name in "abcdefgh"}
    columns["y"] = np.where(columns["a"] + columns["b"] > 0, "high", "low")
    base = kb.learn(columns, method="hypergraph", settings={"scales": scales}, validate=False)
    rules = parse_rules(base.text)
    cuts = {scale.attribute: scale.cuts for scale in rules.scales}
    tests = [part for rule in rules.rules for part in rules.walk(rule.condition) if isinstance(part, Compare)]
    assert {"a", "b"} <= {test.attribute for test in tests} <= dict(rules.reduct.attributes).keys()
    assert all(test.value in cuts[test.attribute] for test in tests if test.attribute in cuts)
    assert (base.predict(columns) == columns["y"]).mean() > 0.85
