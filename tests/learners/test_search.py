from itertools import combinations

import numpy as np
import pytest

from kb.engine.engine import evaluate
from kb.grammar.lowering import Lowering
from kb.grammar.model import RuleSet
from kb.learners.search.bins import MISSING_BIN, Binned, BinSide
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, condition_count
from kb.learners.writing.rounding import cut_between, roundest
from support.tables import make_table


def mixed_table(random, rows=300):
    def with_gaps(cells):
        return [None if random.random() < 0.1 else cell for cell in cells]

    return make_table(
        {
            "fine": with_gaps(random.normal(size=rows).tolist()),
            "count": random.integers(6, size=rows).tolist(),
            "colour": with_gaps(random.choice(["red", "green", "blue"], rows).tolist()),
        }
    )


def every_test(binned):
    for column, size in enumerate(view.size for view in binned.views):
        every_bin = (1 << size) - 1
        if binned.any_side[column] & BinSide.AMONG:
            yield from (binned.test(column, BinSide.AMONG, bins) for bins in range(1, every_bin))
        else:
            for cut in range(1, size):
                yield binned.test(column, BinSide.BELOW, (1 << cut) - 1)
                yield binned.test(column, BinSide.ABOVE, every_bin >> cut << cut)
        if binned.code_sides[column]:
            yield from (binned.test(column, BinSide.EQUAL, 1 << own) for own in binned.views[column].codes)
        if binned.any_side[column] & BinSide.MISSING:
            yield binned.test(column, BinSide.MISSING, -1 << MISSING_BIN)
            yield binned.test(column, BinSide.KNOWN, every_bin)


def slow_worth(binned, pairs, goal, tests):
    inside, whole = pairs[binned.holds(tests)].sum(axis=0), pairs.sum(axis=0)
    if goal.gradients:
        steps = [first / (second + goal.smoothing) for first, second in (inside, whole - inside, whole)]
        gain = (inside[0] * steps[0] + (whole - inside)[0] * steps[1] - whole[0] * steps[2]) / 2
        gain = gain if steps[0] > max(steps[1], 0) else -np.inf
    else:
        gain = inside[0] - inside[1]
    return gain - goal.penalty * condition_count(binned, tests)


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_search_agrees_with_trying_every_test(seed, gradients):
    random = np.random.default_rng(seed)
    binned = Binned(mixed_table(random))
    tests = list(every_test(binned))
    wanted = binned.holds([tests[random.integers(len(tests))]]) ^ (random.random(300) < 0.2)
    pairs = np.column_stack([wanted - 0.5, np.full(300, 0.25)] if gradients else [wanted, ~wanted]).astype(
        float
    )
    goal = Goal(gradients, 0.5, 0.3)
    search = ConjunctionSearch(binned, pairs, np.arange(300), goal, binned.any_side | binned.code_sides)
    assert search.best(1, 3)[0].worth == pytest.approx(
        max(slow_worth(binned, pairs, goal, (each,)) for each in tests)
    )
    for found in search.best(4, 3):
        assert found.worth == pytest.approx(slow_worth(binned, pairs, goal, found.tests), abs=0.26)
        assert all(one[:2] != other[:2] for one, other in combinations(found.tests, 2))


def test_a_test_picks_the_same_rows_by_bins_and_as_written():
    random = np.random.default_rng(0)
    table = mixed_table(random)
    binned = Binned(table)
    rules = RuleSet(attributes=tuple(column.attribute for column in table.columns))
    tests = list(every_test(binned))
    written = evaluate(rules, [Lowering(rules)(binned.condition([test])) for test in tests], table).holds
    for test, holds in zip(tests, written, strict=True):
        by_bins = [test.bins >> own & 1 for own in binned.by_column[test.column].tolist()]
        assert holds.tolist() == by_bins == binned.holds([test]).tolist()


def test_rare_categories_are_pooled_and_never_listed():
    cells = [f"common {index % 62}" for index in range(620)] + [f"rare {index}" for index in range(500)]
    binned = Binned(make_table({"code": cells}))
    condition = binned.condition([binned.test(0, BinSide.AMONG, (1 << 63) - 4)])
    assert (condition.values, condition.negated) == (("common 0", "common 1"), True)


@pytest.mark.parametrize(
    ("below", "above", "cut"),
    [(1.9, 3.0, 2.5), (3.0, 4.0, 3.0), (29999.5, 30004.0, 30000), (1e-9, 3e-9, 2e-9), (-1.0, 2.0, 0.0)],
)
def test_cuts_are_round(below, above, cut):
    assert cut_between(below, above) == cut


def test_a_cut_separates_neighbours_at_any_scale():
    random = np.random.default_rng(0)
    for below in (random.normal(size=500) * 10.0 ** random.integers(-300, 300, 500)).tolist():
        for above in (float(np.nextafter(below, np.inf)), below + abs(below) * random.random()):
            assert below <= cut_between(below, above) < above
    assert roundest(206.49999, 0.8) == 206


@pytest.mark.filterwarnings("error")
def test_huge_numpy_numbers_are_rounded_without_a_warning():
    assert roundest(np.float64(1.234e299), np.float64(1e298)) == 1.2e299
    for below, above in np.array([(1e299, 3e299), (1e300, 1.7e308), (-1.7e308, 1.7e308)]):
        assert below <= cut_between(below, above) < above
