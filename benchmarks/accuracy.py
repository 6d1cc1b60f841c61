"""Accuracy and size of the main learners: on the suites or, in a folder without them, on every CSV."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.folds import load, score, score_suite, split
from benchmarks.harness import FULL, LARGE, Figure
from benchmarks.peers import lightgbm_fit, matrix
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from kb.learners.validation import predict

# C5.0's rules on the first fold: its accuracy, and half its conditions.
LARGE_TARGETS = {
    "adult": (86.8, 89),
    "letter": (88.2, 2879),
    "nursery": (99.4, 218),
    "mammography": (98.3, None),
}


def measure(data: Path) -> Iterator[Figure]:
    if not all((data / f"{name}.csv").exists() for name in FULL + LARGE):
        yield from any_tables(data)
        return
    reached = {}
    for name, method, options, accuracy, conditions in (
        ("scorecard", "scorecard", Options(), 90.6, 15.5),
        ("scorecard --crisp", "scorecard", Options(crisp=True), 89.12, 16),
        ("list", "list", Options(), 88.76, 14),
        ("auto", "auto", Options(), None, None),
    ):
        outcome = score_suite(data, FULL, method, options)
        reached[name] = outcome.accuracy
        yield Figure(
            f"{name}, full suite", outcome.accuracy, "%", at_least=accuracy or round(reached["scorecard"], 2)
        )
        yield Figure(f"{name}, full suite", outcome.conditions, "conditions", at_most=conditions)
    yield Figure("LightGBM, full suite", fmean(lightgbm_accuracy(data / f"{name}.csv") for name in FULL), "%")
    for name, (accuracy, conditions) in LARGE_TARGETS.items():
        outcome = score(data / f"{name}.csv", "scorecard", folds=1)
        peer = f"LightGBM {lightgbm_accuracy(data / f'{name}.csv', folds=1):.2f}"
        yield Figure(f"scorecard, {name}", outcome.accuracy, "%", at_least=accuracy, detail=peer)
        yield Figure(f"scorecard, {name}", outcome.conditions, "conditions", at_most=conditions)
    yield Figure("credit-g with --cost bad=5", credit_cost(data), "total cost", at_most=599)


def any_tables(data: Path) -> Iterator[Figure]:
    for path in sorted(data.glob("*.csv")):
        for method in ("scorecard", "list"):
            outcome = score(path, method)
            yield Figure(
                f"{method}, {path.stem}", outcome.accuracy, "%", detail=f"{outcome.conditions:.0f} conditions"
            )
        yield Figure(f"LightGBM, {path.stem}", lightgbm_accuracy(path), "%")


def lightgbm_accuracy(path: Path, folds: int = 5) -> float:
    return 100 * fmean(
        np.mean(lightgbm_fit(train)().predict(matrix(test.table)) == test.labels)
        for train, test in split(load(path), folds)
    )


def credit_cost(data: Path) -> float:
    options = Options(costs={"bad": 5})
    return sum(
        predict(learn_rules(train, "scorecard", options), test).confusion.cost(options.costs)
        for train, test in split(load(data / "credit-g.csv"))
    )
