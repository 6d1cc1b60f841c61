"""Alert rules on tables with a rare class, and the time that auditing many rules takes."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import kb
from benchmarks.field import chances
from benchmarks.folds import load, split
from benchmarks.harness import Figure, best_time
from benchmarks.peers import lightgbm_fit, matrix
from kb.engine.table import Array, Examples, Floats
from kb.learners.method import Options, ThresholdGoal
from kb.learners.pipeline import learn_rules

RARE = (
    *("mammography", "sick", "caravan", "lending_club", "email", "hmda", "mlc_churn", "gunnels", "liver"),
    *("taxi", "head_injury", "wilms", "fights"),
)
BUDGET = 0.05
AUDITED_RULES, AUDITED_ROWS, AUDITED_COLUMNS = 500, 1_000_000, 20


def measure(data: Path) -> Iterator[Figure]:
    if paths := [path for path in sorted(data.rglob("*.csv")) if path.stem in RARE]:
        by_table = [np.mean([one_fold(*fold) for fold in split(load(path))], axis=0) for path in paths]
        own, conditions, scorecard, peer = np.array(by_table).T
        detail = f"scorecard {scorecard.mean():.1f}, LightGBM {peer.mean():.1f}"
        yield Figure("list, recall among the 5% ranked first", own.mean(), "%", at_least=35.4, detail=detail)
        yield Figure("list, within that budget", geometric_mean(conditions.clip(1)), "conditions", at_most=14)
    yield from audit_times()


def one_fold(train: Examples, test: Examples) -> list[float]:
    """The recall and the conditions of `list`, and the recalls of `scorecard` and LightGBM."""
    rare = int(train.class_sizes().argmin())
    alerts = learn_rules(
        train, "list", Options(goal=ThresholdGoal("budget", train.target.classes[rare], BUDGET))
    )
    rankings = (
        chances(alerts, test),
        chances(learn_rules(train, "scorecard"), test),
        lightgbm_fit(train)().predict_proba(matrix(test.table)),
    )
    own, *others = (recall_at_top(each[:, rare], test.labels == rare) for each in rankings)
    return [own, alerts.condition_count, *others]


def recall_at_top(scores: Floats, is_rare: Array) -> float:
    """Rows that tie at the edge of the budget count in proportion, as if drawn at random."""
    level = np.unique(-scores, return_inverse=True)[1]
    rows, found = (np.append(0, np.bincount(level, each).cumsum()) for each in (None, is_rare))
    return float(100 * np.interp(BUDGET * len(scores), rows, found) / is_rare.sum())


def audit_times() -> Iterator[Figure]:
    """`worth` beside `evaluate`, which deleting the rules in turn would need once for each."""
    random = np.random.default_rng(0)
    table = {f"x{place}": random.random(AUDITED_ROWS) for place in range(AUDITED_COLUMNS)}
    head = "target y: ok, fraud\n" + "".join(f"attribute {name}: number\n" for name in table)
    tests = []
    for _ in range(AUDITED_RULES):
        high, low = random.choice(list(table), 2, replace=False)
        tests.append(f"if {high} > {random.uniform(0.9, 1):.3f} and {low} < {random.uniform(0, 0.1):.3f}")
    table["y"] = np.where(random.random(AUDITED_ROWS) < 0.02, "fraud", "ok")
    for policy in ("first", "all", "score"):
        points = (f"{each:+.2f}" if policy == "score" else "" for each in random.normal(0, 1, len(tests)))
        rules = "".join(f"  {test} then fraud {own}\n" for test, own in zip(tests, points, strict=True))
        base = kb.parse(f"{head}decide by {policy}\n{rules}otherwise ok")
        if policy == "first":
            once = best_time(partial(base.evaluate, table), 2, time.process_time)
        seconds = best_time(partial(base.worth, table), 1, time.process_time)
        name = f"worth of {AUDITED_RULES} rules on {AUDITED_ROWS:,} rows, by {policy}"
        yield Figure(name, seconds / once, "× evaluate of the first", detail=f"{seconds:.1f} s")
