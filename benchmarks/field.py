"""The default learner's chances on the noisy suite: noisy, mixed tables, often with a rare class."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.fit import fit_times
from benchmarks.folds import load, split
from benchmarks.harness import Figure, best_time
from benchmarks.peers import lightgbm_fit
from kb.engine.table import MISSING, Examples, Floats, Table
from kb.grammar.model import RuleSet
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.pipeline import learn_rules
from kb.learners.validation import predict

BLANKED_SHARE, SUBSAMPLE_SHARE = 0.3, 0.9


def measure(data: Path) -> Iterator[Figure]:
    """Measures the tables in DATA/field and DATA/wide or, if there are none, those in DATA."""
    field = sorted((data / "field").glob("*.csv")) or sorted(data.glob("*.csv"))
    rows = []
    for path in (*field, *sorted((data / "wide").glob("*.csv"))):
        rows.append(np.mean([one_fold(*fold) for fold in split(load(path))], axis=0))
        auc, skill, conditions, *_ = rows[-1]
        yield Figure(
            f"scorecard, {path.stem}", auc, "AUC", detail=f"skill {skill:.1f}, {conditions:.0f} conditions"
        )
    auc, skill, conditions, *_ = np.array(rows).T
    yield Figure("scorecard, noisy suite", auc.mean(), "AUC", at_least=77.9)
    yield Figure("scorecard, noisy suite", skill.mean(), "skill", at_least=21.0)
    yield Figure("scorecard, noisy suite", geometric_mean(conditions.clip(1)), "conditions", at_most=11)
    *_, blanked, change, seconds, peer_seconds = np.array(rows[: len(field)]).T
    yield Figure("field suite with 30% of test cells blanked", blanked.mean(), "skill", at_least=17.5)
    yield Figure("change in chances between fits on 90% subsamples", change.mean(), "points", at_most=3.0)
    yield fit_times(seconds / peer_seconds, 0.5)
    tables = (split(load(path)) for path in field)
    auc, conditions = np.array([np.mean([list_fold(*fold) for fold in each], axis=0) for each in tables]).T
    yield Figure("list, field suite", auc.mean(), "AUC", at_least=80)
    yield Figure("list, field suite", geometric_mean(conditions.clip(1)), "conditions", at_most=20)


def list_fold(train: Examples, test: Examples) -> list[float]:
    """The AUC and the conditions of `list`."""
    rules = learn_rules(train, "list")
    return [auc_of(chances(rules, test), test), rules.condition_count]


def one_fold(train: Examples, test: Examples) -> list[float]:
    """AUC, skill, conditions, skill with blanks, change in chances, and kb's and LightGBM's seconds.

    AUC is the mean over the classes, each against the rest. The change is the share of a row's chances that
    moves to another class, between two fits on different subsamples.
    """
    random = np.random.default_rng(0)
    size = round(SUBSAMPLE_SHARE * train.row_count)
    subsamples = (train.take(np.sort(random.choice(train.row_count, size, replace=False))) for _ in range(2))
    first, second = (chances(learn_rules(each, "scorecard"), test) for each in subsamples)
    start = time.process_time()
    rules = learn_rules(train, "scorecard")
    seconds = time.process_time() - start
    own = chances(rules, test)
    return [
        auc_of(own, test),
        skill_of(own, train, test),
        rules.condition_count,
        skill_of(chances(rules, with_blanks(test, random)), train, test),
        50 * float(np.abs(first - second).sum(axis=1).mean()),
        seconds,
        best_time(lightgbm_fit(train), 1, time.process_time),
    ]


def chances(rules: RuleSet, examples: Examples) -> Floats:
    """What the rules' text gives each row: (rows, classes)."""
    scores = predict(parse_rules(print_rules(rules)), examples).chances
    assert scores is not None
    return scores


def auc_of(own: Floats, test: Examples) -> float:
    aucs = [roc_auc_score(test.labels == label, own[:, label]) for label in np.unique(test.labels)]
    return 100 * float(np.mean(aucs))


def skill_of(own: Floats, train: Examples, test: Examples) -> float:
    """The percentage of log loss that is saved, against giving every row the training class shares."""
    shares = np.tile(train.class_sizes() / train.row_count, (test.row_count, 1))
    loss, baseline = (log_loss(test.labels, each, labels=range(train.class_count)) for each in (own, shares))
    return float(100 * (1 - loss / baseline))


def with_blanks(examples: Examples, random: np.random.Generator) -> Examples:
    columns = []
    for column in examples.table.columns:
        blanks = random.random(examples.row_count) < BLANKED_SHARE
        values = np.where(blanks, MISSING if column.is_category else np.nan, column.values)
        columns.append(replace(column, values=values))
    return replace(examples, table=Table(tuple(columns), examples.row_count))
