import math
from dataclasses import replace

import numba
import numpy as np
import pytest

from kb.engine.buffers import pack_mask, unpack_mask
from kb.engine.engine import Engine, evaluate
from kb.grammar.conditions import AtLeast
from kb.grammar.lowering import Lowering
from kb.grammar.model import Otherwise, RuleSet
from kb.learners.methods.neighborhood import published
from kb.learners.methods.neighborhood.compact import CoverObjective, grow, window_condition, windows_round
from kb.learners.methods.neighborhood.published import (
    EPSILONS,
    SCALE,
    RankedPoints,
    count_right,
    cover_rules,
    fill_distances,
    lower_and_upper,
    reduce_balls,
)
from kb.learners.pairwise.points import Points
from support.learning import Listener, decide, learn, mixed_columns
from support.tables import make_examples, make_table

EXAMPLE = {
    "u": [0, 1, 4, 5, 6, 9, 10],
    "v": [0, 3, 4, 5, 9, 8, 10],
    "w": ["p", "p", "p", None, "q", "q", "q"],
    "class": list("AAABBBB"),
}
POINTS = Points.of(make_examples(EXAMPLE, "class"))


def space_of(points, epsilon, rows=None):
    ranked = RankedPoints(points)
    return ranked.space(ranked.runs(epsilon), np.arange(points.count) if rows is None else rows)


def covers_of(space):
    return [reduce_balls(balls) for balls in lower_and_upper(space, 0.05, 0.0001)]


fill_once = numba.njit(lambda space, runs, scratch: fill_distances(space, runs, scratch))


def distances(space):
    scratch, between = space.scratch(), []
    for runs in space.runs:
        fill_once(space, runs, scratch)
        between.append(scratch.distances[: len(space.runs)] / SCALE)
    return np.array(between)


def slow_distance(left, right, ranges, epsilon):
    gaps = [abs(one - other) for one, other in zip(left, right, strict=True)]
    m = sum(gap <= (epsilon + 1e-9) * width for gap, width in zip(gaps, ranges, strict=True)) / len(gaps)
    g = sum(map(math.isnan, gaps)) / len(gaps)
    h = 1 - m - g
    return round(1 - m + g + h + (g * g / (m + g) if g else 0) + (h * h / (g + h) if h else 0), 9)


def slow_radii(between, labels, row, impurity):
    own = [between[row, other] for other in np.flatnonzero(labels == labels[row]) if other != row]
    strangers = labels != labels[row]
    lower = round(between[row, strangers].min() - min(own, default=between[row, row]) - 0.0001, 9)
    pure = [radius for radius in set(between[row]) if strangers[between[row] <= radius].mean() <= impurity]
    return lower, max(pure, default=-1)


def slow_reduction(balls):
    waiting, chosen = [row for row, ball in enumerate(balls) if ball], []
    while waiting:
        chosen.append(max(waiting, key=lambda row: len(balls[row])))
        waiting = [row for row in waiting if not balls[row] <= balls[chosen[-1]]]
    return chosen


def test_worked_distances():
    expected = [
        [0, 1, 2, 2.7778, 3, 3, 3],
        [1, 0, 1, 1.6667, 3, 3, 3],
        [2, 1, 0, 0.7778, 2, 3, 3],
        [2.7778, 1.6667, 0.7778, 0.7778, 1.6667, 2.7778, 2.7778],
        [3, 3, 2, 1.6667, 0, 1, 1],
        [3, 3, 3, 2.7778, 1, 0, 0],
        [3, 3, 3, 2.7778, 1, 0, 0],
    ]
    np.testing.assert_allclose(distances(space_of(POINTS, 0.2)), expected, atol=5e-5)


def test_worked_radii_and_reduction():
    space = space_of(POINTS, 0.2)
    lower, upper = lower_and_upper(space, 0.05, 0.0001)
    assert lower.radii / SCALE == pytest.approx(
        [1.7777, 0.6666, -0.2223, -0.889, 0.9999, 2.9999, 2.9999], abs=5e-5
    )
    assert list(lower.sizes) == [2, 1, 0, 0, 1, 4, 4]
    assert list(upper.sizes) == [3, 3, 1, 0, 4, 4, 4]
    assert upper.radii[upper.sizes > 0] / SCALE == pytest.approx([2, 1, 0, 1.6667, 2.7778, 2.7778], abs=5e-5)
    assert [list(each.centres + 1) for each in covers_of(space)] == [[6, 1], [5, 1]]


def test_worked_decisions():
    rules = learn(EXAMPLE, "neighborhood", settings={"epsilon": 0.2})
    cases = make_table({"u": [8, 9, 4, None], "v": [9, 1, 4, None], "w": ["q", "p", "p", None]})
    assert [stage.name for stage in rules.stages] == ["certain", "likely"]
    assert decide(rules, cases) == ["B", "A", "A", "B"]
    assert list(Engine(rules).infer(cases).stage) == [0, 0, 1, 2]


@pytest.mark.parametrize(("gaps", "impurity"), [(0, 0.05), (0.15, 0.05), (0.15, 0.25)])
def test_distances_radii_and_reduction_equal_the_reference(gaps, impurity, monkeypatch):
    monkeypatch.setattr(published, "_BALLS_AT_ONCE", 50)
    columns = mixed_columns(140, gaps=gaps) | {"count": [row % 11 for row in range(140)]}
    points = Points.of(make_examples(columns | {"grade": ["alone", *columns["grade"][1:]]}, "grade"))
    rows, ranges, space = points.rows.tolist(), points.ranges.tolist(), space_of(points, 0.1)
    between = np.array([[slow_distance(left, right, ranges, 0.1) for right in rows] for left in rows])
    np.testing.assert_array_equal(distances(space), between)
    expected = np.array([slow_radii(between, points.labels, row, impurity) for row in range(140)]).T
    for balls, radii in zip(lower_and_upper(space, impurity, 0.0001), expected, strict=True):
        members = [set(np.flatnonzero(between[row] <= radii[row])) for row in range(140)]
        assert list(balls.sizes) == list(map(len, members))
        np.testing.assert_array_equal(balls.radii[balls.sizes > 0] / SCALE, radii[balls.sizes > 0])
        assert list(reduce_balls(balls).centres) == slow_reduction(members)


def test_a_ball_among_rows_of_one_class_holds_those_rows_and_no_padding():
    points = Points.of(make_examples({"x": [1, 2, 3, 9], "y": ["a", "a", "a", "b"]}, "y"))
    for balls in lower_and_upper(space_of(points, 0.1, np.arange(3)), 0.05, 0.0001):
        assert balls.members.tolist() == [[0b111]] * 3


def test_more_distinct_values_than_short_ranks_can_hold():
    points = Points.of(make_examples({"x": list(range(40_001)), "y": ["a"] * 40_001}, "y"))
    between = distances(space_of(points, 0.1, np.array([0, 35_999, 36_000, 40_000])))
    assert list(between[3]) == [3, 3, 0, 0]


def test_epsilon_is_the_one_that_the_engine_finds_best_on_the_folds():
    columns = mixed_columns(150, gaps=0.1)
    examples, right = make_examples(columns, "grade"), dict.fromkeys(EPSILONS, 0)
    points = Points.of(examples)
    for epsilon in EPSILONS:
        for fold in range(3):
            train, test = (np.flatnonzero((np.arange(150) % 3 == fold) == side) for side in (False, True))
            space = space_of(points, epsilon, train)
            covers = covers_of(space)
            rules = cover_rules(
                points, epsilon, *(each._replace(centres=train[each.centres]) for each in covers)
            )
            rules = replace(rules, attributes=points.attributes).revised(target=examples.target)
            found = np.sum(Engine(rules).decide(examples.table.take(test)) == examples.labels[test])
            assert count_right(space, *covers, space_of(points, epsilon, test)) == found
            right[epsilon] += found
    assert learn(columns, "neighborhood").distance.epsilon == max(right, key=right.get)


def test_warns_of_a_class_with_no_certain_ball():
    listener = Listener()
    learn({"x": [0, 0, 10, 10, 10, 0], "y": list("aabbbc")}, "neighborhood", listener)
    assert any("`a`, `c`" in note for note in listener.notes)


def slow_checklist(holds, windows, wanted, unwanted, most_tests):
    def judged(chosen):
        met = holds[chosen].sum(axis=0)
        options = [m for m in range(len(chosen), 0, -1) if (met[wanted] >= m).any()]
        values = {m: np.sum(met[wanted] >= m) - 2 * np.sum(met[unwanted] >= m) for m in options}
        ordered = (np.sign(met[wanted, None] - met[unwanted]) + 1).sum() / 2 / unwanted.sum()
        needed = max(values, key=values.get)
        return values[needed], needed, ordered + max(values[needed], 0) - 0.5 * windows.sizes[chosen[-1]]

    chosen, prefixes = [], []
    while fitting := [
        window
        for window, attribute in enumerate(windows.attributes)
        if attribute not in windows.attributes[chosen]
        and windows.sizes[[*chosen, window]].sum() <= most_tests
    ]:
        chosen = max(([*chosen, window] for window in fitting), key=lambda longer: judged(longer)[2])
        value, needed, _ = judged(chosen)
        prefixes.append((value - 0.5 * windows.sizes[chosen].sum(), needed, chosen))
    return max(prefixes, key=lambda prefix: prefix[0])


@pytest.mark.parametrize("row", range(6))
def test_a_checklist_equals_the_reference_and_is_written_exactly(row):
    examples = make_examples(mixed_columns(150, gaps=0.1), "grade")
    points = Points.of(examples)
    own, windows = points.labels == points.labels[row], windows_round(points, points.rows[row])
    values = points.rows.T[windows.attributes]
    holds = (values >= windows.lows[:, None]) & (values <= windows.highs[:, None])
    score, needed, chosen = slow_checklist(holds, windows, own, ~own, 2 + row)

    found = grow(
        points.values, windows, CoverObjective(pack_mask(own), pack_mask(~own), 1.0, 2.0, 0.5), 2 + row
    )
    assert (found.score, found.needed) == (score, needed)
    assert list(unpack_mask(found.inside, 150)) == list(holds[chosen].sum(axis=0) >= needed)

    rules = RuleSet(attributes=points.attributes)
    tests = [window_condition(points, *bounds) for bounds in zip(*windows[:3], strict=True)]
    np.testing.assert_array_equal(
        evaluate(rules, list(map(Lowering(rules), tests)), examples.table).holds, holds
    )
    assert all(map(int.__le__, map(rules.count_tests, tests), windows.sizes.tolist()))


def test_compact_rules_are_checklists_with_the_surest_first():
    rules = learn(mixed_columns(300), "neighborhood-compact")
    confidences = [rule.confidence for rule in rules.rules]
    assert all(isinstance(rule.condition, AtLeast) for rule in rules.rules)
    assert confidences == sorted(confidences, reverse=True)
    assert {rule.conclusion for rule in rules.rules} == set(rules.classes)


def test_a_class_that_max_rules_leaves_out_takes_the_other_rows():
    rules = learn(mixed_columns(300), "neighborhood-compact", max_rules=2)
    (left_out,) = set(rules.classes) - {rule.conclusion for rule in rules.rules}
    assert rules.otherwise == Otherwise(left_out)
