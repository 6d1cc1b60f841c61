import math

import numpy as np
import pytest
from scipy import stats

from kb.comparison.ranks import chi_square_tail, rank_methods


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
    assert (ranking.chi_square, ranking.p_value) == pytest.approx(tuple(stats.friedmanchisquare(*scores)))

    error, ranges = (
        math.sqrt(methods * (methods + 1) / (12 * tables)),
        stats.studentized_range(methods, np.inf),
    )
    assert ranking.critical_difference == pytest.approx(error * ranges.ppf(0.95))
    for pair in ranking.pairs:
        assert pair.p_value == pytest.approx(ranges.sf(pair.gap / error), abs=1e-8)


@pytest.mark.parametrize("freedom", range(1, 12))
@pytest.mark.parametrize("value", [0, 0.3, 7, 90, 5000])
def test_chi_square_tail_matches_scipy(freedom, value):
    assert chi_square_tail(value, freedom) == pytest.approx(stats.chi2.sf(value, freedom), rel=1e-9, abs=0)


def test_methods_that_tie_everywhere_do_not_differ():
    ranking = rank_methods({"a": [0.1 + 0.2, 0.9], "b": [0.3, 0.9]})
    assert ranking.mean_ranks == {"a": 1.5, "b": 1.5}
    assert (ranking.p_value, ranking.differences) == (1, [])


def test_only_pairs_past_the_critical_difference_differ():
    ranking = rank_methods({"low": [1] * 6, "high": [3] * 6, "middle": [2] * 6})
    assert [(pair.better, pair.worse) for pair in ranking.differences] == [("high", "low")]
