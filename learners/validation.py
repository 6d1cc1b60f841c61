"""Cross-validation: deals rows into folds, and tests a learner on rows that it did not learn from."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from kb.engine.engine import Engine
from kb.engine.outcomes import Predictions, kind_of
from kb.engine.outcomes.kind import ROW_FIELDS
from kb.engine.table import Array, Codes, Examples, Floats
from kb.engine.threads import map_threads
from kb.grammar.messages import KbError, option
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor
from kb.learners.reducts import Rows
from kb.learners.rows.sampling import copy_groups, shuffled_by_class, strata_of
from kb.learners.writing.confidence import with_base_rates

FOLDS = 5
HOLDOUT_FROM_ROWS = 10_000
"""From this many rows, one fold measures accuracy to about a point, at a fifth of the work."""
HOLDOUT_FROM_MINORITY_ROWS = 500
"""With fewer rows outside the majority class, one fold would test too few of them."""
HOLDOUT_FROM_GROUPS = 5_000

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
    """Stratified folds: each row is tested once, and classes or amounts are dealt evenly. No fold is empty.

    The rows of a group stay in one fold, and so do copied rows. Rows of no weight are left out.
    With `times`, only the latest of `folds` parts is tested, by rules learned from earlier rows.
    With no `seed` the rows are dealt in table order, so that row i is in fold i mod `folds`.
    With `holdout_if_large`, a table that is large enough gets only its first split.
    """
    if examples.weights is not None and not examples.weights.all():
        counted = np.flatnonzero(examples.weights)
        splits = deal_folds(examples.take(counted), folds, seed, holdout_if_large)
        return [Split(counted[each.train], counted[each.test]) for each in splits]
    groups = examples.groups if seed is None else kept_together(examples)
    fold_of_row = (
        _deal_rows(examples, folds, seed) if groups is None else _deal_groups(examples, groups, folds, seed)
    )
    tested = [fold_of_row == fold for fold in range(fold_of_row.max(initial=-1) + 1)]
    if examples.times is not None:
        is_late = _latest(examples.times, folds)
        masks = (
            [(~is_late, is_late)]
            if groups is None
            else [(~is_late & ~each, is_late & each) for each in tested]
        )
    else:
        is_holdout = holdout_if_large and _is_large(examples, groups)
        masks = [(~each, each) for each in tested[: 1 if is_holdout else None]]
    splits = [Split(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks if test.any()]
    if examples.groups is not None and not all(len(each.train) for each in splits):
        fault = option("group") + " leaves no rows to learn from once a group is held out"
        raise KbError("too-few-groups", fault + "; it needs a column with several groups")
    return splits


def kept_together(examples: Examples) -> Codes | None:
    """Numbers the rows so that those with one number must share a fold. None if each row stands alone."""
    return copy_groups(examples) if examples.groups is None else examples.groups


def _deal_rows(examples: Examples, folds: int, seed: int | None) -> Array:
    rows = examples.row_count
    order = np.arange(rows) if seed is None else shuffled_by_class(examples.labels, seed)
    fold_of_row = np.empty(rows, np.intp)
    fold_of_row[order] = np.arange(rows) % folds
    return fold_of_row


def _deal_groups(examples: Examples, groups: Codes, folds: int, seed: int | None) -> Array:
    """Each row's fold. Groups are dealt in snake order, by their rarest class and then by falling size."""
    _, group_of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    strata = strata_of(examples.labels)
    commonness = np.bincount(strata).argsort(kind="stable").argsort()
    rarest = np.full(len(sizes), len(commonness))
    np.minimum.at(rarest, group_of_row, commonness[strata])
    tie_breaks = np.random.default_rng(seed or 0).permutation(len(sizes))
    # Sizes within a factor of two count as equal, which leaves the seed something to shuffle.
    order = np.lexsort((tie_breaks, -np.frexp(sizes)[1], rarest))
    turn = order.argsort() % (2 * folds)
    fold_of_row: Array = np.minimum(turn, 2 * folds - 1 - turn)[group_of_row]
    return fold_of_row


def _latest(times: Floats, parts: int) -> Array:
    """A mask of about the latest of `parts` parts. Rows with the same time stay together."""
    moments, earlier = np.unique(np.sort(times), return_index=True)
    if len(moments) < 2:
        raise KbError("too-few-times", option("time") + " needs a column with earlier and later rows")
    start = np.abs(earlier[1:] - len(times) * (1 - 1 / parts)).argmin() + 1
    return times >= float(moments[start])


def _is_large(examples: Examples, groups: Codes | None) -> bool:
    rows = examples.row_count
    return bool(
        rows >= HOLDOUT_FROM_ROWS
        and rows - np.bincount(strata_of(examples.labels)).max() >= HOLDOUT_FROM_MINORITY_ROWS
        and (groups is None or np.count_nonzero(np.bincount(groups)) >= HOLDOUT_FROM_GROUPS)
    )


def run_trial(examples: Examples, learn: Learner, split: Split) -> Trial:
    train = examples.take(split.train)
    start = time.perf_counter()
    rules = learn(train)
    seconds = time.perf_counter() - start
    rules = with_base_rates(rules, train)
    return Trial(rules, predict(rules, examples.take(split.test)), seconds)


def predict(rules: RuleSet, examples: Examples) -> Predictions:
    """Runs the rules. No row is left unscored, so that all the models of a trial are measured on the same."""
    return replace(
        kind_of(examples.target).predict(Engine(rules), examples, rules.cost_by_class), unscored=None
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
