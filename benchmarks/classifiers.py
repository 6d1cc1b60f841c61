"""The three published classifiers and their compact forms: accuracy, size, speed and memory."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.folds import load, score_suite, split
from benchmarks.harness import KB, SMALL, Figure, best_time, run_process
from benchmarks.references import afs, hypernetwork, neighborhood
from kb.engine.engine import Engine
from kb.engine.table import Codes, Examples
from kb.learners.pairwise.points import Points
from kb.learners.pipeline import learn_rules

REFERENCES = {"hypernetwork": hypernetwork, "afs": afs, "neighborhood": neighborhood}
LEAST_ACCURACY = {
    "hypernetwork": 84.0,
    "afs": 81.0,
    "neighborhood": 83.3,
    "hypernetwork-compact": 86.2,
    "afs-compact": 85.6,
    "neighborhood-compact": 84.4,
}
MOST_CONDITIONS = {"hypernetwork-compact": 25, "afs-compact": 25, "neighborhood-compact": 50}
TIMED_ROWS = 2_500
"""Four fifths of them, 2,000, are learned from, and the rest are decided."""


def measure(data: Path) -> Iterator[Figure]:
    for method, least in LEAST_ACCURACY.items():
        outcome = score_suite(data, SMALL, method)
        yield Figure(f"{method}, small suite: accuracy", outcome.accuracy, "%", at_least=least)
        yield Figure(
            f"{method}, small suite: size",
            outcome.conditions,
            "conditions",
            at_most=MOST_CONDITIONS.get(method),
        )
    pendigits = (data / "pendigits.csv").resolve()
    for method in REFERENCES:
        yield speed(method, load(pendigits).take(np.arange(TIMED_ROWS)))
        yield memory(method, pendigits)


def speed(method: str, examples: Examples) -> Figure:
    train, test = next(split(examples))

    def fit_predict() -> Codes:
        return Engine(learn_rules(train, method)).decide(test.table)

    decisions, seconds = fit_predict(), best_time(fit_predict)
    points, unseen = Points.of(train), Points.of(test)
    start = time.perf_counter()
    expected = REFERENCES[method].fit_predict(points.rows, points.labels, points.is_category, unseen.rows)
    reference_seconds = time.perf_counter() - start
    return Figure(
        f"{method}, fit and predict at {train.row_count:,} rows",
        reference_seconds / seconds,
        "× NumPy",
        at_least=20,
        detail=f"{seconds:.2f} s against {reference_seconds:.1f} s; "
        f"{np.mean(decisions == expected):.1%} of the decisions agree",
    )


def memory(method: str, table: Path) -> Figure:
    with tempfile.TemporaryDirectory() as folder:
        seconds, megabytes = run_process(
            [*KB, "learn", table, "--method", method, "--no-validate"], Path(folder)
        )
    return Figure(
        f"{method}, kb learn {table.name}: memory", megabytes, "MB", at_most=2000, detail=f"{seconds:.1f} s"
    )
