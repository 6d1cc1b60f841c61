"""Accuracy and size of a method on CSV files, always scored from the rule text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, geometric_mean

from kb.engine.table import Examples
from kb.grammar.model import RuleSet
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from kb.learners.validation import FOLDS, deal_folds, predict
from kb.tables.training.examples import read_examples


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
    for each in deal_folds(examples, seed=None)[:folds]:
        yield examples.take(each.train), examples.take(each.test)


def score(path: Path, method: str, options: Options | None = None, folds: int = FOLDS) -> Outcome:
    options = options or Options()
    models, accuracies = [], []
    for train, test in split(load(path, options.given), folds):
        rules = parse_rules(print_rules(learn_rules(train, method, options)))
        models.append(rules)
        accuracies.append(100 * predict(rules, test).confusion.accuracy)
    return Outcome(fmean(accuracies), fmean(rules.condition_count for rules in models), models)


def score_suite(data: Path, suite: Sequence[str], method: str, options: Options | None = None) -> Outcome:
    """Mean accuracy and the geometric mean of conditions over the tables."""
    outcomes = [score(data / f"{name}.csv", method, options) for name in suite]
    return Outcome(
        fmean(outcome.accuracy for outcome in outcomes),
        geometric_mean(max(outcome.conditions, 1) for outcome in outcomes),
        [rules for outcome in outcomes for rules in outcome.models],
    )
