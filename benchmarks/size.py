"""Quality against size, for kb at several prices and for its peers."""

from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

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

Fold = tuple[Examples, Examples]
PENALTIES = (4, 3, 2, 1.5, 1)
"""kb's curve comes from raising the price of a condition. The default is 1."""


class Point(NamedTuple):
    """A model's mean score over the tables, and the geometric mean of its size."""

    name: str
    score: float
    size: float


class Suite(NamedTuple):
    title: str
    unit: str
    curve: list[Point]
    peers: list[Point]


def measure(data: Path) -> Iterator[Figure]:
    for suite in suites(data):
        for each in (*suite.curve, *suite.peers):
            yield Figure(
                f"{each.name}, {suite.title}", each.score, suite.unit, detail=f"size {each.size:,.1f}"
            )


def suites(data: Path) -> Iterator[Suite]:
    """The two-class tables of DATA/field, and those of DATA/amounts."""
    for folder, title, unit, peers in (
        ("field", "noisy two-class tables", "AUC", ("optbinning", "EBM")),
        ("amounts", "tables of amounts", "R²", ("Cubist",)),
    ):
        tables = [each for each in map(load, sorted((data / folder).glob("*.csv"))) if each.class_count <= 2]
        if folds := [fold for table in tables for fold in split(table)]:
            curve = {f"kb at penalty {each}": [_own(each, *fold) for fold in folds] for each in PENALTIES}
            others = {"LightGBM": [_lightgbm(*fold) for fold in folds]}
            others |= {peer: run_apart(peer, folds)[:, :2].tolist() for peer in peers}
            points = ([_point(*pair, len(tables)) for pair in each.items()] for each in (curve, others))
            yield Suite(f"{len(tables)} {title}", unit, *points)


def _point(name: str, by_fold: list[list[float]], tables: int) -> Point:
    scores, sizes = np.reshape(by_fold, (tables, -1, 2)).mean(axis=1).T
    return Point(name, scores.mean(), geometric_mean(sizes.clip(1)))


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
