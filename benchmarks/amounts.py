"""The default learner on tables whose target is a number."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.fit import fit_times
from benchmarks.folds import load, split
from benchmarks.harness import Figure
from benchmarks.peers import lightgbm_fit, matrix
from kb.engine.engine import Engine
from kb.engine.table import Array, Examples
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.pipeline import learn_rules


def measure(data: Path) -> Iterator[Figure]:
    """Measures the tables in DATA/amounts, if there are any."""
    rows = []
    for path in sorted((data / "amounts").glob("*.csv")):
        folds = list(split(load(path)))
        if not rows:
            one_fold(*folds[0])  # Loading the kernels is no part of a fit.
        rows.append(np.mean([one_fold(*fold) for fold in folds], axis=0))
        own, peer, conditions, seconds, peer_seconds = rows[-1]
        detail = f"LightGBM {peer:.1f}; {conditions:.0f} conditions, {seconds / peer_seconds:.1f} × its time"
        yield Figure(f"scorecard, {path.stem}", own, "R²", detail=detail)
    if rows:
        own, peer, conditions, seconds, peer_seconds = np.array(rows).T
        yield Figure(
            "scorecard, amounts", own.mean(), "R²", at_least=79.5, detail=f"LightGBM {peer.mean():.1f}"
        )
        yield Figure("scorecard, amounts", geometric_mean(conditions.clip(1)), "conditions", at_most=35)
        yield fit_times(seconds / peer_seconds, 0.5)


def one_fold(train: Examples, test: Examples) -> list[float]:
    """kb's and LightGBM's R², kb's conditions, and kb's and LightGBM's seconds of processor time."""
    peer_fit, start = lightgbm_fit(train), time.process_time()
    rules = learn_rules(train, "scorecard")
    middle = time.process_time()
    peer = peer_fit()
    seconds = [middle - start, time.process_time() - middle]
    results = Engine(parse_rules(print_rules(rules))).decide(test.table), peer.predict(matrix(test.table))
    return [*(r_squared(np.asarray(each), train, test) for each in results), rules.condition_count, *seconds]


def r_squared(results: Array, train: Examples, test: Examples) -> float:
    """The percentage of squared error that is saved, against giving every row the training mean."""
    errors, baseline = (np.mean((each - test.labels) ** 2) for each in (results, train.labels.mean()))
    return float(100 * (1 - errors / baseline))
