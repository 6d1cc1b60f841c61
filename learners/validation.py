"""Measures a learner on rows that it did not learn from."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from kb.engine.engine import UNDECIDED, Engine
from kb.engine.metrics import Confusion
from kb.engine.table import Codes, Examples
from kb.engine.threads import map_threads
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor

FOLDS = 5
HOLDOUT_FROM_ROWS = 10_000
"""From here one fold holds enough rows to measure accuracy to about a point, at a fifth of the work."""
HOLDOUT_FROM_MINORITY_ROWS = 500

Rows = NDArray[np.intp]
Learner = Callable[[Examples], RuleSet]


@dataclass(frozen=True, eq=False)
class Split:
    train: Rows
    test: Rows


@dataclass(frozen=True, eq=False)
class Trial:
    """Rules learned in `seconds` from a split's training rows, and their decisions on its test rows.

    The decisions index the classes of the examples.
    """

    split: Split
    rules: RuleSet
    decisions: Codes
    confusion: Confusion
    seconds: float


def stratified_splits(labels: Codes, folds: int = FOLDS, seed: int = 0) -> list[Split]:
    """Each row is tested once, and each class is dealt evenly. Fewer rows than folds give fewer splits."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    fold_of_row = np.empty(len(labels), np.intp)
    fold_of_row[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % folds
    return [
        Split(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(min(folds, len(labels)))
    ]


def affordable_splits(labels: Codes, folds: int = FOLDS, seed: int = 0) -> list[Split]:
    """Only the first fold of a large table, as a holdout, unless that would hold few rows of the minority."""
    splits = stratified_splits(labels, folds, seed)
    if (
        len(labels) < HOLDOUT_FROM_ROWS
        or len(labels) - np.bincount(labels).max() < HOLDOUT_FROM_MINORITY_ROWS
    ):
        return splits
    return splits[:1]


def run_trial(examples: Examples, learn: Learner, split: Split) -> Trial:
    train, test = examples.take(split.train), examples.take(split.test)
    start = time.perf_counter()
    rules = learn(train)
    seconds = time.perf_counter() - start
    classes = examples.target.classes
    decisions = _recode(Engine(rules).decide(test.table), rules.classes, classes)
    return Trial(split, rules, decisions, Confusion.of(classes, test.labels, decisions), seconds)


def _recode(codes: Codes, classes: Sequence[str], new_classes: Sequence[str]) -> Codes:
    """A learner may list the classes in an order of its own. Undecided stays undecided."""
    index = {name: code for code, name in enumerate(new_classes)}
    return np.array([*(index[name] for name in classes), UNDECIDED], np.int32)[codes]


def cross_validate(
    examples: Examples, learn: Learner, splits: Sequence[Split], monitor: Monitor | None = None
) -> list[Trial]:
    """One trial a split, on threads."""
    progress = (monitor or Monitor()).progress
    finished = count(1)

    def run(split: Split) -> Trial:
        trial = run_trial(examples, learn, split)
        progress("Validating", next(finished), len(splits))
        return trial

    progress("Validating", 0, len(splits))
    return map_threads(run, splits)


def pooled_confusion(examples: Examples, trials: Sequence[Trial]) -> Confusion:
    labels = np.concatenate([examples.labels[trial.split.test] for trial in trials])
    decisions = np.concatenate([trial.decisions for trial in trials])
    return Confusion.of(examples.target.classes, labels, decisions)
