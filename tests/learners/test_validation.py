from dataclasses import replace

import numpy as np
import pytest

import kb
from kb.grammar.parser import parse_rules
from kb.learners import validation
from support.tables import make_examples

LABELS = np.repeat([0, 1, 2], [70, 22, 1])


def deal(labels, **options):
    examples = make_examples({"x": range(len(labels)), "y": [f"c{each}" for each in labels]}, "y")
    return validation.deal_folds(examples, **options)


def sampled_to_max_rows(labels):
    return deal(labels, holdout_if_large=True)


def test_without_a_seed_rows_are_dealt_in_order():
    assert [list(split.test) for split in deal([0, 0, 0, 1, 1], folds=2, seed=None)] == [[0, 2, 4], [1, 3]]


def test_every_row_is_tested_once_and_classes_are_dealt_evenly():
    splits = deal(LABELS)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(LABELS)))
    assert all(sorted([*split.train, *split.test]) == list(range(len(LABELS))) for split in splits)
    sizes = np.array([np.bincount(LABELS[split.test], minlength=3) for split in splits])
    assert np.ptp(sizes, axis=0).max() <= 1


def test_the_seed_settles_the_folds():
    first, again, other = (list(deal(LABELS, seed=seed)[0].test) for seed in (1, 1, 2))
    assert first == again != other


def test_a_large_table_gets_one_holdout_and_a_tiny_one_no_empty_fold():
    (holdout,) = sampled_to_max_rows(np.arange(validation.HOLDOUT_FROM_ROWS) % 2)
    assert len(holdout.test) == validation.HOLDOUT_FROM_ROWS / 5
    assert len(sampled_to_max_rows(np.repeat([0, 1], [validation.HOLDOUT_FROM_ROWS, 200]))) == 5
    assert [len(split.test) for split in sampled_to_max_rows(np.array([0, 1, 1]))] == [1, 1, 1]


def cross_validate(examples, learn):
    trials = validation.cross_validate(examples, learn, validation.deal_folds(examples))
    return validation.pooled(trials).confusion


def test_a_learner_that_only_memorises_decides_no_test_row():
    def memorise(train):
        pairs = zip(train.table["x"].values, train.labels, strict=True)
        lines = [f"if x = {x} then {train.target.classes[label]}" for x, label in pairs]
        return parse_rules("\n".join(["target y: a, b", "attribute x: number", *lines]))

    examples = make_examples({"x": range(20), "y": "ab" * 10}, "y")
    assert cross_validate(examples, memorise).undecided == 20


def test_classes_are_matched_by_name():
    rules = parse_rules("target y: b, a\nattribute x: number\nif x < 12 then a\notherwise b")
    examples = make_examples({"x": range(20), "y": "a" * 12 + "b" * 8}, "y")
    assert cross_validate(examples, lambda _: rules).counts == ((12, 0, 0), (0, 8, 0))


def examples_of(columns, **extras):
    return replace(make_examples(columns, "y"), **extras)


def test_groups_stay_in_one_fold_and_rare_ones_are_spread():
    groups = np.repeat(np.arange(50, dtype=np.int32), 4)
    examples = examples_of({"x": range(200), "y": np.where(groups < 5, "rare", "usual")}, groups=groups)
    for split in validation.deal_folds(examples):
        assert not set(groups[split.train]) & set(groups[split.test])
        assert (len(split.test), np.count_nonzero(groups[split.test] < 5)) == (40, 4)
    with pytest.raises(kb.KbError, match="several groups"):
        validation.deal_folds(replace(examples, groups=0 * groups))


@pytest.mark.parametrize("groups", [None, np.arange(200, dtype=np.int32) % 23])
def test_only_the_latest_rows_are_tested_and_no_later_row_is_learned_from(groups):
    times = np.random.default_rng(0).permutation(200) // 4 * 1.0
    splits = validation.deal_folds(
        examples_of({"x": range(200), "y": "ab" * 100}, times=times, groups=groups)
    )
    assert sorted(np.concatenate([each.test for each in splits])) == list(np.flatnonzero(times >= 40))
    for split in splits:
        assert times[split.train].max() < 40
        assert groups is None or not set(groups[split.train]) & set(groups[split.test])


def drawn(kind, rows, random):
    """Columns whose rows are drawn independently."""
    level = random.integers(30, size=rows)
    return {
        "measurements": lambda: random.normal(size=(6, rows)).round(2),
        "one measurement": lambda: random.normal(size=(1, rows)).round(4),
        "survey": lambda: random.choice(list("pqr"), (8, rows)),
        "flags": lambda: random.integers(2, size=(10, rows)),
        "few categories": lambda: random.choice(list("pqr"), (3, rows)),
        "nested": lambda: np.char.add("v", np.array([level, level // 3, level // 6, level % 7]).astype(str)),
        "one-hot": lambda: np.eye(30)[level].T,
        "related": lambda: 1 * ((random.random((8, rows)) < 0.05) ^ (level < 15)),
    }[kind]()


def as_table(columns, labels, times=1):
    return {f"x{at}": np.repeat(each, times) for at, each in enumerate(columns)} | {
        "y": np.repeat(labels, times)
    }


@pytest.mark.parametrize("times", [2, 5, 20])
@pytest.mark.parametrize("kind", ["measurements", "one measurement", "survey", "flags"])
def test_copies_stay_in_one_fold(kind, times):
    random = np.random.default_rng(0)
    table = as_table(drawn(kind, 120, random), random.choice(["a", "b"], 120), times)
    for split in validation.deal_folds(examples_of(table)):
        assert len(set(split.train // times) & set(split.test // times)) <= 5


@pytest.mark.parametrize("rows", [400, 1500, 5000])
@pytest.mark.parametrize("kind", ["survey", "flags", "few categories", "nested", "one-hot"])
def test_natural_repeats_are_dealt_freely_even_where_they_settle_the_class(kind, rows):
    columns = drawn(kind, rows, np.random.default_rng(0))
    labels = np.where(columns[0] == columns[0][0], "a", "b")
    assert validation.kept_together(examples_of(as_table(columns, labels))) is None


@pytest.mark.parametrize("rows", [200, 1500])
def test_flags_that_go_together_lose_no_accuracy(rows):
    columns = drawn("related", rows, np.random.default_rng(0))
    table = as_table(columns, np.where(columns[0] & columns[1], "a", "b"))
    assert kb.learn(table).record.validation.accuracy == 1


def test_copied_noise_validates_at_chance():
    random = np.random.default_rng(1)
    table = as_table(drawn("measurements", 200, random), random.choice(["a", "b"], 200), 5)
    result = kb.learn(table).record.validation
    assert result.accuracy < 0.58 and "identical rows" in result.scheme


def test_weights_restore_the_true_rate_and_their_column_is_never_used():
    random = np.random.default_rng(0)
    labels = np.repeat(["good", "bad"], 300)
    table = {"x": random.normal(size=600) + (labels == "bad"), "y": labels, "w": np.repeat([9, 1], 300)}
    base = kb.learn(table, weight="w")
    assert base.record.validation.confusion.baseline == 0.9 and base.rules.attribute_by_name["w"].never_used
    assert base.evaluate(table, weight="w", by="y").predictions.mean(
        base.evaluate(table).predictions.chances[:, base.classes.index("bad")]
    ) == pytest.approx(0.1, abs=0.02)
