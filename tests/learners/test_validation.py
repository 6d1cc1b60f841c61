import numpy as np

from kb.grammar.parser import parse_rules
from kb.learners import validation
from support.tables import make_examples

LABELS = np.repeat([0, 1, 2], [70, 22, 1])


def deal(labels, **options):
    examples = make_examples({"x": range(len(labels)), "y": [f"c{each}" for each in labels]}, "y")
    return validation.deal_folds(examples, **options)


def affordable(labels):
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
    (holdout,) = affordable(np.arange(validation.HOLDOUT_FROM_ROWS) % 2)
    assert len(holdout.test) == validation.HOLDOUT_FROM_ROWS / 5
    assert len(affordable(np.repeat([0, 1], [validation.HOLDOUT_FROM_ROWS, 200]))) == 5
    assert [len(split.test) for split in affordable(np.array([0, 1, 1]))] == [1, 1, 1]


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
