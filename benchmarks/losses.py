"""The default learner on counts and costs, beside LightGBM with a Poisson loss and early stopping."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from lightgbm import LGBMRegressor, early_stopping

from benchmarks.fit import fit_times
from benchmarks.folds import split
from benchmarks.harness import Figure
from benchmarks.peers import matrix
from kb.engine.engine import Engine
from kb.engine.outcomes.rates import poisson_deviances
from kb.engine.table import Examples, Floats
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.pipeline import learn_rules
from kb.tables.training.examples import read_examples


def measure(data: Path) -> Iterator[Figure]:
    """Measures the tables in DATA/losses, if there are any. A column named `exposure` is the time at risk."""
    rows = []
    for path in sorted((data / "losses").glob("*.csv")):
        folds = list(split(load(path)))
        if not rows:
            one_fold(*folds[0])  # Loading the kernels is no part of a fit.
        own, peer, flat, zeros, conditions, seconds, peer_seconds = np.mean(
            [one_fold(*each) for each in folds], 0
        )
        rows.append(
            [100 * (1 - own / flat), 100 * (1 - peer / flat), zeros, conditions, seconds / peer_seconds]
        )
        detail = "LightGBM {1:.1f}; {3:.0f} conditions, {4:.1f} × its time".format(*rows[-1])
        yield Figure(f"scorecard, {path.stem}", rows[-1][0], "D²", detail=detail)
    if rows:
        own, peer, zeros, conditions, times = np.array(rows).T
        yield Figure(
            "scorecard, losses", own.mean(), "D²", at_least=25.6, detail=f"LightGBM {peer.mean():.1f}"
        )
        yield Figure("scorecard, losses", geometric_mean(conditions.clip(1)), "conditions", at_most=9)
        yield Figure("scorecard, rows at risk that get 0", zeros.sum(), "rows", at_most=0)
        yield fit_times(times, 1)


def load(path: Path) -> Examples:
    has_exposure = "exposure" in path.read_text().partition("\n")[0].split(",")
    return read_examples(path, amount=True, exposure="exposure" if has_exposure else None).examples


def one_fold(train: Examples, test: Examples) -> list[float]:
    """The deviance of kb, LightGBM and one rate; kb's zeros and conditions; and the two fits' CPU seconds."""
    (values, exposures), (test_values, test_exposures) = inputs(train), inputs(test)
    rates, is_held = train.labels / exposures, np.arange(train.row_count) % 5 == 0
    columns = (each for each in train.table.columns if each.name != train.exposure)
    categories = [index for index, column in enumerate(columns) if column.is_category]
    start = time.process_time()
    rules = learn_rules(train, "scorecard")
    middle = time.process_time()
    peer = LGBMRegressor(objective="poisson", n_estimators=1000, n_jobs=1, verbose=-1).fit(
        values[~is_held],
        rates[~is_held],
        sample_weight=exposures[~is_held],
        eval_X=values[is_held],
        eval_y=rates[is_held],
        eval_sample_weight=[exposures[is_held]],
        categorical_feature=categories,
        callbacks=[early_stopping(20, verbose=False)],
    )
    seconds = [middle - start, time.process_time() - middle]
    own = Engine(parse_rules(print_rules(rules))).decide(test.table)
    flat = test_exposures * train.labels.sum() / exposures.sum()
    results = own, test_exposures * peer.predict(test_values), flat
    deviances = [poisson_deviances(test.labels, each, flat).sum() for each in results]
    return [*deviances, np.count_nonzero(own <= 0), rules.condition_count, *seconds]


def inputs(examples: Examples) -> tuple[Floats, Floats]:
    table, name = examples.table, examples.exposure
    values = matrix(table.select(each.name for each in table.columns if each.name != name))
    return values, table[name].values if name else np.ones(table.row_count)
