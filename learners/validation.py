"""Cross-validation: deals rows into folds, and tests a learner on rows that it did not learn from."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from kb.engine.engine import UNDECIDED, Engine
from kb.engine.metrics import ROW_FIELDS, Predictions, gives_chances
from kb.engine.table import Examples
from kb.engine.threads import map_threads
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor
from kb.learners.shared.reducts import Rows
from kb.learners.shared.sampling import shuffled_by_class

FOLDS = 5
HOLDOUT_FROM_ROWS = 10_000
"""From here one fold holds enough rows to measure accuracy to about a point, at a fifth of the work."""
HOLDOUT_FROM_MINORITY_ROWS = 500
"""With fewer rows outside the majority class, one fold would test too few of them."""

Learner = Callable[[Examples], RuleSet]


@dataclass(frozen=True, eq=False)
class Split:
    """The numbers of the rows to learn from, and of those to test on."""

    train: Rows
    test: Rows


@dataclass(frozen=True, eq=False)
class Trial:
    """Rules learned in `seconds` from a split's training rows, and their predictions for its test rows."""

    rules: RuleSet
    predictions: Predictions
    seconds: float


def deal_folds(
    examples: Examples, folds: int = FOLDS, seed: int | None = 0, holdout_if_large: bool = False
) -> list[Split]:
    """Stratified folds: each row is tested once, and each class is dealt evenly. No fold is empty.

    With no `seed` the rows are dealt in table order, so that row i is in fold i mod `folds`.
    With `holdout_if_large`, a table that is large enough gets only its first split.
    """
    rows = examples.row_count
    order = np.arange(rows) if seed is None else shuffled_by_class(examples.labels, seed)
    fold_of_row = np.empty(rows, np.intp)
    fold_of_row[order] = np.arange(rows) % folds
    is_holdout = (
        holdout_if_large
        and rows >= HOLDOUT_FROM_ROWS
        and rows - examples.class_sizes().max() >= HOLDOUT_FROM_MINORITY_ROWS
    )
    return [
        Split(np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold))
        for fold in range(1 if is_holdout else min(folds, rows))
    ]


def run_trial(examples: Examples, learn: Learner, split: Split) -> Trial:
    train = examples.take(split.train)
    start = time.perf_counter()
    rules = learn(train)
    seconds = time.perf_counter() - start
    return Trial(rules, predict(rules, examples.take(split.test)), seconds)


def predict(rules: RuleSet, examples: Examples) -> Predictions:
    """Runs the rules. The result lists the classes as the examples do, whatever order the rules have."""
    decisions, classes = Engine(rules).infer(examples.table, scores=True), examples.target.classes
    recoded = np.array([*map(classes.index, rules.classes), UNDECIDED], np.int32)
    scores = np.zeros((examples.row_count, len(classes)))
    scores[:, recoded[:-1]] = decisions.scores
    return Predictions(
        examples.target,
        examples.labels,
        recoded[decisions.classes],
        scores,
        rules.cost_by_class,
        examples.weights,
        examples.groups,
        ranks_only=not gives_chances(rules),
    )


def cross_validate(
    examples: Examples, learn: Learner, splits: Sequence[Split], monitor: Monitor | None = None
) -> list[Trial]:
    """Runs one trial for each split, on threads."""
    progress = (monitor or Monitor()).progress
    finished = count(1)

    def run(split: Split) -> Trial:
        trial = run_trial(examples, learn, split)
        progress("Validating", next(finished), len(splits))
        return trial

    progress("Validating", 0, len(splits))
    return map_threads(run, splits)


def pooled(trials: Sequence[Trial]) -> Predictions:
    """The trials' predictions end to end."""
    parts = [trial.predictions for trial in trials]
    arrays = {name: [getattr(part, name) for part in parts] for name in ROW_FIELDS}
    joined: dict[str, Any] = {
        name: np.concatenate(each) for name, each in arrays.items() if each[0] is not None
    }
    return replace(parts[0], ranks_only=any(part.ranks_only for part in parts), **joined)
