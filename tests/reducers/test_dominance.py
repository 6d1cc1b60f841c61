from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kb
from kb.engine.engine import Engine
from kb.engine.table import Examples
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Monitor, Options
from kb.learners.methods.dominance import pairs
from kb.learners.pipeline import learn_rules
from support.commands import EXAMPLES
from support.reducts import all_reducts, check_against, make_reducer, small_tables
from support.tables import make_examples, make_table


def relations(examples):
    """For each attribute, the matrix that says whether one row is at least as good as another."""

    def relation(column):
        values, missing = column.values, ~column.known()
        compare = {"higher": np.greater_equal, "lower": np.less_equal, None: np.equal}[
            column.attribute.better
        ]
        return compare(values[:, None], values) | missing[:, None] | missing

    return np.array([relation(column) for column in examples.table.columns])


def count_pairs(examples, matrices, chosen):
    """Conflicts, and all dominating pairs."""
    dominates = matrices[list(chosen)].all(axis=0)
    return (dominates & (examples.labels[:, None] < examples.labels)).sum(), dominates.sum()


def papers_search(examples):
    matrices, chosen = relations(examples), []
    candidates = list(range(len(matrices)))
    fewest = count_pairs(examples, matrices, candidates)[0]
    while (now := count_pairs(examples, matrices, chosen))[0] > fewest:
        counts = {each: count_pairs(examples, matrices, [*chosen, each]) for each in candidates}
        chosen.append(min(counts, key=counts.get))
        candidates = [each for each in candidates if each != chosen[-1] and counts[each][1] != now[1]]
    return [examples.table.columns[each].name for each in chosen]


@given(
    small_tables(most_columns=6), st.sampled_from(["fast", "core-first"]), st.sampled_from(["auto", "gain"])
)
def test_reducts_and_core_are_those_of_the_definition(columns, search, directions):
    reducer = make_reducer("dominance", make_examples(columns, "y"), search=search, directions=directions)
    matrices, tops = relations(reducer.examples), reducer.finest.tolist()

    def conflicts(levels):
        return count_pairs(reducer.examples, matrices, np.flatnonzero(levels))[0]

    check_against(reducer, all_reducts(tops, lambda levels: conflicts(levels) == conflicts(tops)))
    levels = [0] * len(tops)
    for step in reducer.search().steps:
        before, levels[int(step.name[1:])] = conflicts(levels), 1
        assert (step.gain, step.conflicts) == (before - conflicts(levels), conflicts(levels))


@given(small_tables(most_columns=6))
def test_without_pruning_the_search_is_the_papers(columns):
    reducer = make_reducer("dominance", make_examples(columns, "y"), prune=False)
    assert [step.name for step in reducer.search().steps] == papers_search(reducer.examples)


def test_pruning_removes_what_later_attributes_made_redundant():
    columns = {
        "a": [1, 0, 0, 0, 0, 1, 1],
        "b": [1, 0, 0, 1, 1, 1, 0],
        "c": [1, 1, 1, 0, 0, 0, 1],
        "y": [1] + [0] * 6,
    }
    columns = {name: [*cells, *cells[1:5]] for name, cells in columns.items()}
    assert kb.reduce(columns, method="dominance", settings={"prune": False}).attributes == ["a", "b", "c"]
    pruned = kb.reduce(columns, method="dominance")
    assert pruned.attributes == ["b", "c"] and "made a redundant" in pruned.stopped


@pytest.mark.parametrize("threads", ["1", "3"])
def test_several_blocks_agree_with_the_matrices(threads, monkeypatch):
    monkeypatch.setenv("KB_THREADS", threads)
    monkeypatch.setattr(pairs, "THREADS_FROM_ROWS", 0)
    random = np.random.default_rng(0)
    numbers = random.normal(size=(7, 1300))
    labels = np.digitize(numbers[:4].sum(axis=0) - numbers[4] + random.normal(size=1300), [-2, 0, 1])
    numbers[0], numbers[1], numbers[2] = numbers[0].round(), np.exp(40 * numbers[1]), numbers[2] + 1e12
    numbers[random.random(numbers.shape) < 0.03] = np.nan
    kinds = random.choice(np.array([*map(str, range(40)), None]), 1300)
    examples = make_examples({**dict(zip("abcdefg", numbers, strict=True)), "k": kinds, "y": labels}, "y")
    reducer = make_reducer("dominance", examples, prune=False)
    examples, matrices = reducer.examples, relations(reducer.examples)

    assert [step.name for step in reducer.search().steps] == papers_search(examples)
    for chosen in ([], [0], [0, 7], [0, 7, 1, 2], [0, 7, 1, 2, 3], [4]):
        expected = np.array([count_pairs(examples, matrices, [*chosen, each]) for each in range(8)])
        for counted, counts in zip((reducer.conflicts, reducer.dominating), expected.T, strict=True):
            assert counted.count(chosen, range(8))[1].tolist() == counts.tolist()
    without = [count_pairs(examples, matrices, {0, 3, 7} - {each})[0] for each in (0, 3, 7, None)]
    assert reducer.conflicts.count_if_dropped([0, 3, 7]).tolist() == [
        each - without[3] for each in without[:3]
    ]
    check_approximations(reducer)


def check_approximations(reducer):
    examples = reducer.examples
    dominates, labels = relations(examples).all(axis=0), examples.labels
    sets, inconsistent = reducer.approximate(reducer.finest)
    assert len(sets) == 2 * (examples.class_count - 1)
    for each in sets:
        label, upward = examples.target.classes.index(each.classes.split()[-1]), "least" in each.classes
        inside, cones = (labels >= label, dominates.T) if upward else (labels <= label, dominates)
        assert each.rows == inside.sum()
        assert each.lower == (~cones[:, ~inside].any(axis=1)).sum()
        assert each.upper == cones[inside].any(axis=0).sum()
    conflicts = dominates & (labels[:, None] < labels)
    assert (inconsistent == conflicts.any(axis=0) | conflicts.any(axis=1)).all()


@given(small_tables())
def test_approximations_are_those_of_the_definition(columns):
    check_approximations(make_reducer("dominance", make_examples(columns, "y")))


@settings(max_examples=40)
@given(small_tables(), st.sampled_from(["auto", 0, 0.3]))
def test_doing_better_never_gives_a_worse_class(columns, share):
    learned = learn_rules(
        make_examples(columns, "y"), "dominance", Options(settings={"counterexamples": share})
    )
    rules, random = parse_rules(print_rules(learned)), np.random.default_rng(0)
    cases = {
        each.name: random.choice(
            list("abz") if each.kind == "category" else np.arange(-1, 10, 0.5), 150
        ).tolist()
        for each in rules.attributes
    }
    table = make_table(cases)
    directed = [
        replace(each, attribute=replace(each.attribute, better=rules.attribute_by_name[each.name].better))
        for each in table.columns
    ]
    decisions = Engine(rules).decide(table)
    decided = Examples(replace(table, columns=tuple(directed)), rules.target, decisions)
    assert (decisions >= 0).all() and count_pairs(decided, relations(decided), range(len(cases)))[0] == 0


def test_with_no_counterexamples_every_consistent_row_is_decided_rightly():
    data, start = EXAMPLES / "suppliers.csv", EXAMPLES / "suppliers.rules"
    base = kb.learn(data, method="dominance", start=start, settings={"counterexamples": 0}, validate=False)
    found = kb.reduce(data, method="dominance", start=start)
    wrong = np.flatnonzero(base.predict(data) != np.array(found.table["grade"].to_pylist())) + 1
    assert len(wrong) > 0 and set(wrong) <= set(found.approximations.inconsistent_rows)
    assert {rule.bound for rule in base.rules.rules} == {"at least", "at most"}
    assert base.rules.stages[0].around == "fair" and "returns_pct" not in dict(base.rules.reduct.attributes)


def test_a_row_of_gaps_does_not_stop_rules_from_being_learned():
    columns = {"x": [None, None, *range(30)], "y": [0, 1] + [0] * 15 + [1] * 15, "z": [1, 1] + [0] * 30}
    base = kb.learn(columns, "y", "dominance", start=kb.parse("attribute x: number"), validate=False)
    assert base.predict({"x": [3, 25], "z": [0, 0]}).tolist() == [0, 1]


class Listener(Monitor):
    def __init__(self):
        self.text = ""

    def note(self, text):
        self.text += text + "\n"


def test_undeclared_orders_are_chosen_said_and_written():
    columns = {"up": [1, 3, 2, 4], "down": [900, 8, 1, 2], "kind": ["b", "b", "a", "a"], "y": [9, 9, 10, 10]}
    heard = Listener()
    rules = kb.reduce(columns, method="dominance", monitor=heard).base.rules
    assert rules.target.ordered and rules.target.classes == ("9", "10")
    assert [each.better for each in rules.attributes] == ["higher", "lower", None]
    assert "higher is better for up; lower is better for down" in heard.text
    assert "attribute kind: b < a; higher is better" in heard.text
    gains = kb.reduce(columns, method="dominance", settings={"directions": "gain"}).base.rules
    assert [each.better for each in gains.attributes] == ["higher", "higher", None]


def test_text_classes_need_an_order_unless_there_are_two():
    with pytest.raises(kb.KbError, match="`start=`:\n  target y: a < b < c") as refusal:
        kb.reduce({"x": [1, 2, 3], "y": ["c", "a", "b"]}, method="dominance")
    assert "--from:\n  target y: a < b < c" in refusal.value.command_line
    base = kb.learn(
        {"x": range(30), "y": ["no"] * 10 + ["yes"] * 20},
        method="dominance",
        start=kb.parse("attribute x: number"),
    )
    assert base.classes == ("no", "yes") and base.record.validation.accuracy > 0.9
