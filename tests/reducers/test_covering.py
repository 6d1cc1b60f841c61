import numpy as np
import pytest

from kb.learners.search.bins import Binned, BinSide
from kb.learners.search.conjunctions import RuleLimits, cover
from support.tables import make_table


@pytest.fixture(scope="module")
def grid():
    values = np.random.default_rng(0).integers(0, 6, (3, 600))
    return values, Binned(make_table(dict(zip("abc", values, strict=True))))


def test_a_union_of_two_boxes_takes_two_rules(grid):
    (a, b, c), binned = grid
    wanted = (a > 2) & (b > 1) | (c < 1)
    rules = cover(binned, wanted, ~wanted, binned.any_side, RuleLimits())
    assert sorted(map(len, rules)) == [1, 2]
    assert (np.any([binned.holds(tests) for tests in rules], axis=0) == wanted).all()


@pytest.mark.parametrize("tolerance", [0, 0.2])
def test_rules_keep_to_the_demands_and_none_is_redundant(grid, tolerance):
    values, binned = grid
    wanted = values.sum(axis=0) + np.random.default_rng(1).normal(size=600) > 8
    rules = cover(
        binned, wanted, ~wanted, binned.any_side & BinSide.ABOVE, RuleLimits(tolerance, max_conditions=2)
    )
    holds = np.array([binned.holds(tests) for tests in rules])
    assert len(rules) > 1 and all(len(tests) <= 2 for tests in rules)
    assert {test.side for tests in rules for test in tests} == {BinSide.ABOVE}
    assert ((holds & ~wanted).sum(axis=1) <= tolerance * holds.sum(axis=1)).all()
    assert (holds & wanted & (holds.sum(axis=0) == 1)).any(axis=1).all()
