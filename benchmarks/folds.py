"""Accuracy and size of a method on CSV files, always scored from the rule text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, geometric_mean

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Examples
from kb.grammar.model import RuleSet
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from kb.tables.training.examples import read_examples

FOLDS = 5


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    conditions: float
    models: list[RuleSet]


@cache
def load(path: Path, given: RuleSet = RuleSet()) -> Examples:
    return read_examples(path, given=given).examples


def split(examples: Examples, folds: int = FOLDS) -> Iterator[tuple[Examples, Examples]]:
    """Training and test rows of the first `folds` folds. Row i is in fold i mod 5."""
    fold_of_row = np.arange(examples.row_count) % FOLDS
    for fold in range(folds):
        held_out = fold_of_row == fold
        yield examples.take(np.flatnonzero(~held_out)), examples.take(np.flatnonzero(held_out))


def score(path: Path, method: str, options: Options | None = None, folds: int = FOLDS) -> Outcome:
    options = options or Options()
    models, accuracies = [], []
    for train, test in split(load(path, options.given), folds):
        rules = parse_rules(print_rules(learn_rules(train, method, options)))
        models.append(rules)
        accuracies.append(
            100 * float(np.mean(Engine(rules).decide(test.table) == test.under(rules.target).labels))
        )
    return Outcome(fmean(accuracies), fmean(rules.condition_count for rules in models), models)


def score_suite(data: Path, suite: Sequence[str], method: str, options: Options | None = None) -> Outcome:
    """Mean accuracy and the geometric mean of conditions over the tables."""
    outcomes = [score(data / f"{name}.csv", method, options) for name in suite]
    return Outcome(
        fmean(outcome.accuracy for outcome in outcomes),
        geometric_mean(max(outcome.conditions, 1) for outcome in outcomes),
        [rules for outcome in outcomes for rules in outcome.models],
    )
