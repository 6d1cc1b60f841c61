"""What every registered method must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from kb.engine.table import Examples, Table
from kb.grammar.checks import check_rules
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.methods.card.points import is_for_blanks
from kb.learners.pipeline import learn_rules
from kb.learners.registry import METHODS
from support.learning import decide, mixed_columns, share_equal
from support.tables import make_column, make_examples, make_table


def takes_two_classes(method):
    return "many classes" in METHODS[method].refuses


MANY_CLASSES = [name for name in METHODS if not takes_two_classes(name)]


def mixed(method, rows, **options):
    """A table of three classes or, for a method that takes only two, with the last two merged."""
    columns = mixed_columns(rows, **options)
    merged = [min(grade, "2") for grade in columns["grade"]]
    return columns | {"grade": merged} if takes_two_classes(method) else columns


@pytest.fixture
def train(method):
    return mixed(method, 120)


@pytest.fixture
def fresh_rows(method):
    return mixed(method, 200, seed=1)


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


def obeying(option):
    return [name for name, method in METHODS.items() if option in method.obeys]


def sound_rules(examples, method, **options):
    """Learned rules, which must survive printing, pass the checks and decide every training row."""
    rules = learn_rules(examples, method, Options(**options))
    parsed = parse_rules(print_rules(rules))
    assert parsed == rules
    assert list(check_rules(parsed)) == []
    decisions = decide(parsed, examples.table)
    assert decisions == decide(rules, examples.table)
    assert None not in decisions
    return parsed


def learn(columns, method, **options):
    return sound_rules(make_examples(columns, list(columns)[-1]), method, **options)


def accuracy(rules, columns):
    return share_equal(decide(rules, make_table(columns)), list(columns.values())[-1])


@cache
def plain_rules(method):
    return learn(mixed(method, 120), method)


def test_learns_what_holds_on_new_rows(method, fresh_rows):
    assert accuracy(plain_rules(method), fresh_rows) >= 0.8


def test_declares_the_target_and_every_attribute(method):
    rules = plain_rules(method)
    assert sorted(rules.classes) == ["1", "2", "3"][: 2 if takes_two_classes(method) else 3]
    assert [attribute.name for attribute in rules.attributes] == ["size", "weight", "noise", "colour"]


def test_same_seed_gives_the_same_text_at_any_thread_count(method, monkeypatch):
    examples, texts = make_examples(mixed(method, 700, gaps=0.05), "grade"), set()
    for threads in ("1", "3"):
        monkeypatch.setenv("KB_THREADS", threads)
        texts.add(print_rules(learn_rules(examples, method, Options(seed=7))))
    assert len(texts) == 1


def test_leaves_the_examples_as_they_were(method):
    examples, fresh = (make_examples(mixed(method, 60, gaps=0.1), "grade") for _ in range(2))
    learn_rules(examples, method)
    np.testing.assert_array_equal(examples.labels, fresh.labels)
    for column in fresh.table.columns:
        np.testing.assert_array_equal(examples.table[column.name].values, column.values)


def test_missing_values(method, fresh_rows):
    rules = learn(mixed(method, 150, gaps=0.15), method)
    assert accuracy(rules, fresh_rows) >= 0.75
    assert None not in decide(rules, make_table(mixed(method, 100, seed=2, gaps=0.6)))


def test_rows_with_no_values(method, train, fresh_rows):
    columns = {name: cells + [None] * 4 for name, cells in train.items()}
    assert (
        accuracy(
            learn(columns | {"grade": [*train["grade"], "1", "1", "2", max(train["grade"])]}, method),
            fresh_rows,
        )
        >= 0.75
    )


def test_unseen_categories(method, fresh_rows):
    unseen = fresh_rows | {"colour": ["mauve"] * len(fresh_rows["grade"])}
    assert None not in decide(plain_rules(method), make_table(unseen))


def test_constant_and_empty_columns_change_nothing(method, train, fresh_rows):
    rows = len(train["grade"])
    useless = {"same": [4.5] * rows, "word": ["x"] * rows, "blank": [None] * rows}
    examples = make_examples(useless | train, "grade")
    columns = (make_column("unsaid", [None] * rows, "category"), *examples.table.columns)
    rules = sound_rules(replace(examples, table=Table(columns, rows)), method)
    assert decide(rules, make_table(fresh_rows)) == decide(plain_rules(method), make_table(fresh_rows))


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9), (2.54, -1e6)])
def test_change_of_units(method, factor, offset, train, fresh_rows):
    def converted(columns):
        return columns | {name: [c * factor + offset for c in columns[name]] for name in ("size", "weight")}

    decisions = decide(learn(converted(train), method), make_table(converted(fresh_rows)))
    # Thresholds are rounded for the reader, so rows beside one may change sides.
    assert share_equal(decisions, decide(plain_rules(method), make_table(fresh_rows))) >= 0.95


def test_dates(method, train, fresh_rows):
    def dated(columns):
        examples = make_examples(columns, "grade")
        days = make_column("day", [round(19_000 + 30 * size) for size in columns["size"]], "date")
        return replace(examples, table=Table((days, examples.table["noise"]), examples.row_count))

    rules = sound_rules(dated(train), method)
    assert rules.attribute_by_name["day"].kind == "date"
    assert share_equal(decide(rules, dated(fresh_rows).table), fresh_rows["grade"]) >= 0.7


def test_odd_names_and_values(method, train, fresh_rows):
    names = dict(zip(train, ("and", 'a "b", c = d', "# 重量", "if\nthen", "target"), strict=True))
    values = {"red": "<=50K", "green": "not", "blue": "1.0"}

    def renamed(columns):
        return {names[name]: [values.get(cell, cell) for cell in cells] for name, cells in columns.items()}

    decisions = decide(learn(renamed(train), method), make_table(renamed(fresh_rows)))
    assert decisions == decide(plain_rules(method), make_table(fresh_rows))


def test_odd_class_names(method):
    columns = {"x": list(range(40)), "y": ["+" if row < 22 else "otherwise, 2" for row in range(40)]}
    assert accuracy(learn(columns, method), columns) >= 0.85


def test_categories_alone(method, train):
    columns = {"colour": train["colour"], "grade": ["1" if c == "red" else "2" for c in train["colour"]]}
    assert accuracy(learn(columns, method), columns) == 1


@pytest.mark.parametrize("method", MANY_CLASSES)
def test_classes_of_one_row(method, train, fresh_rows):
    assert accuracy(learn(train | {"grade": [*train["grade"][:-2], "4", "5"]}, method), fresh_rows) >= 0.75


@pytest.mark.parametrize("method", MANY_CLASSES)
def test_a_class_with_no_rows_is_never_decided(method, train, fresh_rows):
    examples = make_examples(train, "grade")
    target = replace(examples.target, classes=("0", *examples.target.classes))
    rules = sound_rules(Examples(examples.table, target, examples.labels + 1), method)
    assert accuracy(rules, fresh_rows) >= 0.8
    assert "0" not in decide(rules, make_table(mixed(method, 100, seed=2, gaps=0.6)))


@pytest.mark.parametrize("classes", ["1", "12", "112", "111"])
def test_a_handful_of_rows(method, classes):
    columns = {"x": [1.0, 2.0, 3.0][: len(classes)], "y": list(classes)}
    assert set(decide(learn(columns, method), make_table(columns))) <= set(classes)


def test_equal_rows_of_different_classes(method):
    columns = {"x": [0.0, 1.0] * 15, "y": list("111122") * 5}
    assert set(decide(learn(columns, method), make_table(columns))) <= {"1", "2"}


@pytest.mark.parametrize("columns", [(), (make_column("same", [1.0] * 9), make_column("blank", [None] * 9))])
def test_with_no_usable_column_the_commonest_class_is_decided(method, columns):
    examples = replace(make_examples({"x": [0] * 9, "y": list("222222111")}, "y"), table=Table(columns, 9))
    rules = sound_rules(examples, method)
    assert rules.rule_count == 0
    assert set(decide(rules, examples.table)) == {"2"}


def test_a_wrong_setting_is_a_clear_error(method, train):
    with pytest.raises(KbError, match="no setting `colour`"):
        learn(train, method, settings={"colour": 1})
    for setting in METHODS[method].settings:
        assert setting.read(setting.default) == setting.default
        with pytest.raises(KbError, match=f"`{setting.key}` takes"):
            learn(train, method, settings={setting.key: "plenty"})


@pytest.mark.parametrize("method", obeying("max_rules"))
@pytest.mark.parametrize("limit", [1, 2])
def test_max_rules(method, limit, train, fresh_rows):
    rules = learn(train, method, max_rules=limit)
    assert rules.rule_count - sum(map(is_for_blanks, rules.rules)) * (method == "card") <= limit
    assert accuracy(rules, fresh_rows) >= 0.55


@pytest.mark.parametrize("method", obeying("max_conditions"))
@pytest.mark.parametrize("limit", [1, 2])
def test_max_conditions(method, limit, train):
    rules = learn(train, method, max_conditions=limit)
    counted = (rule for rule in rules.rules if method != "card" or not is_for_blanks(rule))
    assert 1 <= max(rules.count_tests(rule.condition) for rule in counted) <= limit


@pytest.mark.parametrize("method", obeying("balanced"))
def test_balanced_finds_more_of_a_rare_class(method):
    random = np.random.default_rng(0)
    rare = np.arange(600) % 12 == 0
    columns = {
        "x": (random.normal(size=600) + 1.5 * rare).round(1).tolist(),
        "y": (rare + 1).astype(str).tolist(),
    }
    found = [
        np.array(decide(learn(columns, method, balanced=balanced), make_table(columns)))[rare] == "2"
        for balanced in (False, True)
    ]
    assert found[1].mean() >= max(0.5, found[0].mean() + 0.1)
