"""Quality against size, for kb at several prices and for its peers."""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.amounts import r_squared
from benchmarks.field import chances
from benchmarks.folds import load, split
from benchmarks.harness import Figure
from benchmarks.peers import lightgbm_fit, matrix, run_apart
from kb.engine.engine import Engine
from kb.engine.table import Array, Examples
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules

PENALTIES = (4, 3, 2, 1.5, 1)
"""A higher price for a condition gives a smaller model. The default is 1."""


def measure(data: Path) -> Iterator[Figure]:
    """Measures the two-class tables of DATA/field, and those of DATA/amounts."""
    for folder, title, unit, peers in (
        ("field", "noisy two-class tables", "AUC", ("optbinning", "EBM")),
        ("amounts", "tables of amounts", "R²", ("Cubist",)),
    ):
        tables = [each for each in map(load, sorted((data / folder).glob("*.csv"))) if each.class_count <= 2]
        folds = [fold for table in tables for fold in split(table)]
        if not folds:
            continue
        results = {f"kb at penalty {each}": [_own(each, *fold) for fold in folds] for each in PENALTIES}
        results["LightGBM"] = [_lightgbm(*fold) for fold in folds]
        results |= {peer: run_apart(peer, folds)[:, :2].tolist() for peer in peers}
        for name, by_fold in results.items():
            scores, sizes = np.reshape(by_fold, (len(tables), -1, 2)).mean(axis=1).T
            detail = f"size {geometric_mean(sizes.clip(1)):,.1f}"
            yield Figure(f"{name}, {len(tables)} {title}", scores.mean(), unit, detail=detail)


def _own(penalty: float, train: Examples, test: Examples) -> list[float]:
    rules = learn_rules(train, "scorecard", Options(settings={"penalty": penalty}))
    results = chances(rules, test)[:, 1] if train.class_count else Engine(rules).decide(test.table)
    return [_score(np.asarray(results), train, test), rules.condition_count]


def _lightgbm(train: Examples, test: Examples) -> list[float]:
    """Its size is the splits of its trees."""
    booster = lightgbm_fit(train)().booster_
    return [
        _score(booster.predict(matrix(test.table)), train, test),
        booster.feature_importance("split").sum(),
    ]


def _score(results: Array, train: Examples, test: Examples) -> float:
    return 100 * roc_auc_score(test.labels, results) if train.class_count else r_squared(results, train, test)
