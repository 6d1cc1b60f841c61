"""Sets `choose` lines that find a share of a class, flag a share of the rows, or are right so often.

A threshold means nothing to another model, whose chances may come in other steps. So the folds' models only
rank their test rows, and flag as many of them as the final rules do.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Examples, Floats
from kb.grammar.messages import KbError, option
from kb.grammar.model import DECIMALS, Choice, RuleSet
from kb.learners.method import ThresholdGoal
from kb.learners.rows.costs import with_choices
from kb.learners.validation import Split, Trial, pooled, predict

_ALWAYS, _NEVER = 2.0, -1.0
"""These stand in for the chance of a row that another stage always flags, or never lets be flagged."""
_THRESHOLD_SERIES = ((0.5,), (0.4,), (0.3,), (0.5, 0.3), (0.5, 0.35, 0.2), (0.5, 0.4, 0.3, 0.2, 0.1))
"""Thresholds for the other classes' `choose` lines. Longer series pick the likeliest class more often."""
_CLOSE_ENOUGH = 0.98
_STANDARD_ERRORS = 3
_FOR_FEWER_DIGITS = 0.005
"""For the sake of a short threshold, the flagged rows may change by this share, towards the goal."""
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class _Steps:
    """Rows, each on one of the `count` different chances that the rules give. Step 0 has the highest."""

    count: int
    of_row: Array
    is_own: Array
    weights: Floats

    def counted(self, goal: ThresholdGoal) -> Floats:
        """How much each row counts towards the goal."""
        counted: Floats = self.weights * self.is_own if goal.kind == "recall" else self.weights
        if not counted.any():
            raise _unmet(goal, f"no test row is of the class `{goal.conclusion}`")
        return counted

    def shares(self, counted: Floats) -> Floats:
        """The share of `counted` that is flagged with no step, with the first, the first two, and so on."""
        return np.append(0.0, np.bincount(self.of_row, counted, self.count).cumsum() / counted.sum())

    def precisions(self) -> Floats:
        """As `shares`, the share of the flagged rows that are of the class. It is 1 with no flags."""
        right, flagged = (
            np.bincount(self.of_row, each, self.count).cumsum()
            for each in (self.weights * self.is_own, self.weights)
        )
        return np.append(1.0, np.divide(right, flagged, np.ones(self.count), where=flagged > 0))

    def meeting(self, goal: ThresholdGoal) -> int:
        """The fewest steps that give the recall, or the most that keep to the budget or the precision."""
        if goal.kind == "precision":
            return int(np.flatnonzero(self.precisions() >= goal.share - _ROUNDING)[-1])
        shares = self.shares(self.counted(goal))
        if goal.kind == "recall":
            return min(int(shares.searchsorted(goal.share - _ROUNDING)), self.count)
        return int(shares.searchsorted(goal.share + _ROUNDING, "right")) - 1


def require_points(rules: RuleSet, goal: ThresholdGoal) -> None:
    if not any(stage.traits.concludes == "points" for stage in rules.stages):
        fault = option(goal.kind) + " writes `choose` lines, which need a `score` stage, and these rules "
        raise KbError(
            "option-not-taken",
            fault + "have none; the method `scorecard` learns one, and `list` learns rules for the goal",
        )


def meet_goal(
    goal: ThresholdGoal, rules: RuleSet, examples: Examples, trials: Sequence[Trial], splits: Sequence[Split]
) -> tuple[RuleSet, list[Trial]]:
    """The rules with `choose` lines that meet the goal, and the trials with as many rows flagged.

    The goal holds for the rules on their own rows, and as far as `_steps_flagged` says on the test rows.
    """
    own = examples.target.classes.index(goal.conclusion)
    weights = np.ones(examples.row_count) if examples.weights is None else examples.weights
    falling, step_of_row = np.unique(-_chances(rules, examples, goal), return_inverse=True)
    tested = [examples.take(split.test) for split in splits]
    held_out = [
        _matched_by_rank(step_of_row[split.test], _chances(trial.rules, rows, goal), weights[split.test])
        for trial, rows, split in zip(trials, tested, splits, strict=True)
    ]
    predictions = pooled(trials)
    on_table = _Steps(len(falling), step_of_row, examples.labels == own, weights)
    on_tests = _Steps(
        len(falling), np.concatenate(held_out), predictions.outcomes == own, predictions.row_weights
    )
    threshold = _threshold(goal, -falling, on_table, _steps_flagged(goal, on_table, on_tests))
    flagged = np.count_nonzero(-falling >= threshold)
    others = tuple(_other_choices(examples, own, predictions.filled_chances[on_tests.of_row >= flagged]))

    def with_flags(trial: Trial, rows: Examples, steps: Array) -> Trial:
        unflagged = predict(with_choices(trial.rules, others), rows)
        predicted = np.where(steps < flagged, own, unflagged.predicted)
        return replace(trial, predictions=replace(unflagged, predicted=predicted))

    choices = (Choice(goal.conclusion, threshold), *others)
    return with_choices(rules, choices), list(map(with_flags, trials, tested, held_out))


def _chances(rules: RuleSet, examples: Examples, goal: ThresholdGoal) -> Floats:
    """Each row's chance of the goal's class, where a threshold would settle the row."""
    own = rules.classes.index(goal.conclusion)
    all_flagged, none_flagged = (
        Engine(with_choices(rules, (Choice(name, 0.0),))).infer(examples.table, scores=True)
        for name in (goal.conclusion, rules.classes[own - 1])
    )
    assert all_flagged.scores is not None
    reachable = np.where(all_flagged.classes == own, all_flagged.scores[:, own], _NEVER)
    return np.where(none_flagged.classes == own, _ALWAYS, reachable)


def _matched_by_rank(steps: Array, chances: Floats, weights: Floats) -> Array:
    """The rows' steps, reassigned in the order of another model's chances. Ties fall at random."""
    by_step = steps.argsort(kind="stable")
    by_chance = np.lexsort((np.random.default_rng(0).permutation(len(chances)), -chances))
    places = weights[by_step].cumsum().searchsorted(weights[by_chance].cumsum() * (1 - _ROUNDING))
    matched = np.empty_like(steps)
    matched[by_chance] = steps[by_step].take(places, mode="clip")
    return matched


def _steps_flagged(goal: ThresholdGoal, on_table: _Steps, on_tests: _Steps) -> int:
    """The number of steps that meets the goal on both sets of rows.

    But a large step is not added or given up merely because the test rows miss the goal by sampling error.
    """
    needed, strict = on_table.meeting(goal), on_tests.meeting(goal)
    if goal.kind == "precision":
        most = int(np.flatnonzero(on_table.precisions()[: strict + 1] >= goal.share - _ROUNDING)[-1])
        if not most:
            raise _unmet(goal, "even the likeliest rows are of that class less often")
        return most
    direction = 1 if goal.kind == "recall" else -1
    if direction * strict <= direction * needed:
        return needed
    lenient, counted = strict - direction, on_tests.counted(goal)
    flagged = on_tests.shares(on_tests.weights)
    is_large = abs(flagged[strict] - flagged[lenient]) > _sampling_error(flagged[lenient], on_tests.weights)
    is_close = abs(on_tests.shares(counted)[lenient] - goal.share) <= _sampling_error(goal.share, counted)
    return lenient if is_large and is_close else strict


def _sampling_error(share: float, weights: Floats) -> float:
    """How far chance may move a share of rows with these weights."""
    parts = weights / weights.sum()
    return _STANDARD_ERRORS * math.sqrt(abs(share * (1 - share)) * float((parts**2).sum()))


def _threshold(goal: ThresholdGoal, chances: Floats, on_table: _Steps, flagged: int) -> float:
    """A threshold that flags so many of the steps, which have these `chances`."""
    ends = np.concatenate([[_ALWAYS], chances, [_NEVER]]).tolist()
    lowest_in, highest_out = ends[flagged : flagged + 2]
    if highest_out < 0 and (lowest_in >= 0 or goal.kind != "recall"):
        return 0.0
    if lowest_in < 0:
        raise _unmet(goal, "other stages, or refusals, keep too many rows of that class from the threshold")
    if highest_out >= 1 and goal.kind != "recall":
        raise _unmet(goal, "more rows than that are certain of the class, or get it from another stage")
    shares = on_table.shares(on_table.weights)
    alike = np.flatnonzero(abs(shares - shares[flagged]) <= _FOR_FEWER_DIGITS * shares[flagged])
    if goal.kind == "recall":
        highest_out = ends[alike[-1] + 1]
    elif goal.kind == "budget":
        lowest_in = ends[alike[0]]
    return _round_between(min(max(highest_out, 0), 1), min(lowest_in, 1))


def _unmet(goal: ThresholdGoal, why: str) -> KbError:
    return KbError("goal-unmet", "no threshold meets " + goal.as_option + f": {why}")


def _round_between(low: float, high: float) -> float:
    """A short decimal above `low` and up to `high`."""
    rounded = (round((low + high) / 2, digits) for digits in range(1, DECIMALS + 1))
    return next((each for each in rounded if low < each <= high), high)


def _other_choices(examples: Examples, own: int, chances: Floats) -> Iterator[Choice]:
    """A few `choose` lines that give nearly every unflagged row its likeliest class, by these `chances`."""
    sizes = np.bincount(examples.labels, examples.weights, examples.class_count)
    others = [index for index in sizes.argsort(kind="stable").tolist() if index != own]
    likeliest = np.array(others)[chances[:, others].argmax(axis=1)]
    for series in _THRESHOLD_SERIES:
        decided, lines = np.full(len(chances), -1), []
        for threshold, index in [(each, index) for each in series for index in others][:-1]:
            is_met = (decided < 0) & (chances[:, index] >= threshold)
            if is_met.any() or (threshold == series[0] and sizes[index]):
                decided[is_met] = index
                lines.append(Choice(examples.target.classes[index], threshold))
        decided[decided < 0] = others[-1]
        if np.count_nonzero(decided == likeliest) >= _CLOSE_ENOUGH * len(chances):
            break
    yield from lines
    yield Choice(examples.target.classes[others[-1]], 0.0)
