"""Points cards on the two-class field tables, beside optbinning and FasterRisk."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.folds import load, split
from benchmarks.harness import Figure
from benchmarks.peers import run_apart
from benchmarks.references.readable_models import TERMS
from kb.engine.engine import Engine
from kb.engine.table import Examples
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.methods.card.points import is_for_blanks
from kb.learners.pipeline import learn_rules

FASTERRISK_ON = ("attrition", "credit_data", "hmda")
"""FasterRisk is slow, so it runs on the first fold of these tables only."""


def measure(data: Path) -> Iterator[Figure]:
    """Measures the two-class tables in DATA/field or, if there is no such folder, those in DATA."""
    folder = data / "field" if (data / "field").is_dir() else data
    tables = {path.stem: load(path) for path in sorted(folder.glob("*.csv"))}
    folds = {name: list(split(examples)) for name, examples in tables.items() if examples.class_count == 2}
    learn_rules(next(iter(folds.values()))[0][0], "card")  # Compiles the kernels.
    whole, short = (
        {name: np.array([_one_fold(*fold, limit) for fold in own]) for name, own in folds.items()}
        for limit in (None, TERMS)
    )
    for name in folds:
        auc, rules, conditions, _ = whole[name].mean(axis=0)
        detail = (
            f"{rules:.0f} rules, {conditions:.0f} conditions; {TERMS} rules: {short[name][:, 0].mean():.1f}"
        )
        yield Figure(f"card, {name}", auc, "AUC", detail=detail)
    for title, results, target in (("card", whole, 83.3), (f"card --max-rules {TERMS}", short, 82.0)):
        auc, rules, conditions, _ = np.array([each.mean(axis=0) for each in results.values()]).T
        yield Figure(title, auc.mean(), "AUC", at_least=target)
        most = 20 if results is whole else TERMS
        size = geometric_mean(rules.clip(1))
        yield Figure(f"{title}, without the lines for blanks", size, "conditions", at_most=most)
        yield Figure(f"{title}, with them", geometric_mean(conditions.clip(1)), "conditions")

    for peer, names, ours, most_time in (
        ("optbinning", list(folds), whole, 0.5),
        ("FasterRisk", [name for name in FASTERRISK_ON if name in folds], short, 0.05),
    ):
        if names:
            theirs = run_apart(peer, [folds[name][0] for name in names])
            own = np.array([ours[name][0] for name in names])
            aucs = f"AUC {own[:, 0].mean():.1f} against {theirs[:, 0].mean():.1f}"
            detail = f"on the first folds of {len(names)} tables; {aucs}"
            ratio = geometric_mean(own[:, -1] / theirs[:, -1])
            yield Figure("card fit, CPU time", ratio, f"× {peer}", at_most=most_time, detail=detail)


def _one_fold(train: Examples, test: Examples, max_rules: int | None) -> list[float]:
    """AUC, the conditions without and with the lines for blanks, and the fit's CPU seconds."""
    start = time.process_time()
    rules = learn_rules(train, "card", Options(max_rules=max_rules))
    seconds = time.process_time() - start
    rules = parse_rules(print_rules(rules))
    chances = Engine(rules).infer(test.table, scores=True).scores
    assert chances is not None
    conditions = sum(rules.count_tests(rule.condition) for rule in rules.rules if not is_for_blanks(rule))
    return [100 * roc_auc_score(test.labels, chances[:, 1]), conditions, rules.condition_count, seconds]
