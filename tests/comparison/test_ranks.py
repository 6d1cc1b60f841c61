import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from kb.comparison.outputs import draw_ranks
from kb.comparison.ranks import f_tail, rank_methods

# The ranks of table 6 in Demšar (2006), "Statistical comparisons of classifiers over multiple data sets".
DEMSAR = {
    "C4.5": [4, 1, 4, 4, 4, 1, 3, 2.5, 4, 2.5, 4, 3, 4, 3],
    "m": [3, 2, 1, 1, 2, 2.5, 2, 2.5, 3, 2.5, 2.5, 2, 1, 1],
    "cf": [2, 3, 2, 3, 3, 4, 4, 4, 2, 2.5, 1, 4, 2, 4],
    "m+cf": [1, 4, 3, 2, 1, 2.5, 1, 1, 1, 2.5, 2.5, 1, 3, 2],
}


@pytest.mark.parametrize(
    ("methods", "tables", "levels"), [(3, 4, 3), (4, 10, 1000), (7, 15, 5), (11, 24, 50)]
)
def test_ranks_and_both_tests_match_scipy(methods, tables, levels):
    random = np.random.default_rng(methods)
    scores = random.integers(levels, size=(methods, tables)) + np.arange(methods)[:, None] * (levels // 10)
    ranking = rank_methods({f"m{index}": row for index, row in enumerate(scores.tolist())})

    mean_ranks = stats.rankdata(-scores, axis=0).mean(axis=1)
    assert ranking.mean_ranks == pytest.approx({f"m{index}": rank for index, rank in enumerate(mean_ranks)})
    assert list(ranking.mean_ranks.values()) == sorted(ranking.mean_ranks.values())
    # scipy corrects for ties, which the published form does not.
    ties = np.mean([stats.tiecorrect(stats.rankdata(each)) for each in scores.T])
    chi_square = stats.friedmanchisquare(*scores).statistic * ties
    f_statistic = (tables - 1) * chi_square / (tables * (methods - 1) - chi_square)
    p_value = stats.f.sf(f_statistic, methods - 1, (methods - 1) * (tables - 1))
    found = ranking.chi_square, ranking.f_statistic, ranking.p_value
    assert found == pytest.approx((chi_square, f_statistic, p_value))

    error, ranges = (
        math.sqrt(methods * (methods + 1) / (12 * tables)),
        stats.studentized_range(methods, np.inf),
    )
    assert ranking.critical_difference == pytest.approx(error * ranges.ppf(0.95))
    for pair in ranking.pairs:
        assert pair.p_value == pytest.approx(ranges.sf(pair.gap / error), abs=1e-8)

    gaps = np.sort(mean_ranks)[:0:-1] - mean_ranks.min()
    holm = np.maximum.accumulate(2 * stats.norm.sf(gaps / error / 2**0.5) * np.arange(methods - 1, 0, -1))
    assert [pair.p_value for pair in ranking.against_best] == pytest.approx(holm.clip(max=1)[::-1])


@pytest.mark.parametrize("above", [1, 2, 5, 40])
@pytest.mark.parametrize("below", [1, 4, 39, 4000])
def test_the_f_tail_matches_scipy(above, below):
    for value in (0, 1e-6, 0.3, 1, 1.5, 7, 30, math.inf):
        assert f_tail(value, above, below) == pytest.approx(stats.f.sf(value, above, below), rel=1e-8, abs=0)


def test_demsars_example_gives_his_figures():
    ranking = rank_methods({name: [-rank for rank in ranks] for name, ranks in DEMSAR.items()})
    assert ranking.mean_ranks == pytest.approx({"C4.5": 3.143, "m": 2, "cf": 2.893, "m+cf": 1.964}, abs=1e-3)
    found = ranking.chi_square, ranking.f_statistic, ranking.critical_difference
    assert found == pytest.approx((9.28, 3.69, 1.25), abs=0.01)
    assert ranking.degrees_of_freedom == (3, 39) and ranking.differ and not ranking.differences

    assert ranking.against("C4.5")[-1].p_value / 3 == pytest.approx(0.016, abs=1e-3)

    # His control is plain C4.5, which is the best once the order is reversed.
    ranking = rank_methods(DEMSAR)
    assert [pair.worse for pair in ranking.behind_best] == ["m", "m+cf"]
    assert ranking.against_best[-1].p_value / 3 == pytest.approx(0.016, abs=1e-3)


@pytest.mark.parametrize(("methods", "tables", "chance"), [(2, 2, 1 / 2), (3, 2, 1 / 6), (3, 4, 1 / 216)])
def test_perfect_agreement_has_its_exact_chance(methods, tables, chance):
    ranking = rank_methods({f"m{index}": [index] * tables for index in range(methods)})
    assert (ranking.f_statistic, ranking.p_value) == (math.inf, pytest.approx(chance))
    assert json.loads(json.dumps(ranking.to_dict(), allow_nan=False))["f_statistic"] is None


def test_the_diagram_keeps_names_as_text_and_joins_those_that_do_not_differ():
    names = ["<script>&", "middle", "$low$"]
    ranking = rank_methods({name: [-place] * 6 for place, name in enumerate(names)})
    svg = ElementTree.fromstring(draw_ranks(ranking))
    texts = {each.text: float(each.get("x")) for each in svg.findall("{*}text")}
    assert {"<script>& (1.00)", "middle (2.00)", "$low$ (3.00)"} < set(texts)
    bars = [each.get("points").split() for each in svg if each.get("stroke-width") == "4"]
    spans = [[float(point.split(",")[0]) for point in bar] for bar in bars]
    assert [[rank for rank in "123" if low < texts[rank] < high] for low, high in spans] == [
        ["1", "2"],
        ["2", "3"],
    ]


def test_methods_that_tie_everywhere_do_not_differ():
    ranking = rank_methods({"a": [0.1 + 0.2, 0.9], "b": [0.3, 0.9]})
    assert ranking.mean_ranks == {"a": 1.5, "b": 1.5}
    assert (ranking.f_statistic, ranking.p_value, ranking.differences, ranking.behind_best) == (0, 1, [], [])


def test_only_pairs_past_the_critical_difference_differ():
    ranking = rank_methods({"low": [1] * 6, "high": [3] * 6, "middle": [2] * 6})
    assert [(pair.better, pair.worse) for pair in ranking.differences] == [("high", "low")]
