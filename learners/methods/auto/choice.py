"""Picks the smallest model that validation cannot tell from the best."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from kb.engine.metrics import MEASURES
from kb.engine.table import Examples, Floats
from kb.grammar.messages import KbError, Note
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor, Options
from kb.learners.shared.costs import row_weights
from kb.learners.shared.sampling import stratified_sample
from kb.learners.validation import FOLDS, Split, cross_validate, deal_folds, pooled

MOST_ROWS = 20_000
MOST_CELLS = 1_000_000
"""A table past either limit is judged on a sample, which bounds the time that choosing takes."""
ENOUGH_TEST_ROWS = 2_000
"""Folds are run until this many rows are tested. More would tell closer models apart, but take longer."""
COMPACT_UP_TO = 100_000
"""Rows × columns × classes. Past this the compact methods take most of the time, and seldom win."""
_CLEAR_LEAD = 2
"""The standard errors by which a model must beat the default."""
_ROUNDING = 1e-12
_MEASURE = MEASURES["accuracy"]

Learn = Callable[[Examples, str, Options], RuleSet]


@dataclass(frozen=True)
class Candidate:
    method: str
    penalty: float | None = None

    @property
    def name(self) -> str:
        return self.method + (f" with penalty={self.penalty:g}" if self.penalty else "")

    def options(self, asked: Options) -> Options:
        return replace(asked, settings={"penalty": self.penalty} if self.penalty else {})


@dataclass(frozen=True, eq=False)
class Result:
    """How a candidate did in validation. `conditions` is the mean size of its models.

    `credit` has shape (test rows,): a row's weight if it was decided rightly, else 0. Weights average 1.
    """

    candidate: Candidate
    credit: Floats
    conditions: float

    @property
    def accuracy(self) -> float:
        return float(self.credit.mean())

    def error_against(self, other: Result) -> float:
        """The standard error of the difference. Only the rows on which the two disagree add to it."""
        return float((self.credit - other.credit).std() / math.sqrt(len(self.credit)))


DEFAULT = Candidate("scorecard")
_QUICK = (Candidate("scorecard", 0.5), Candidate("scorecard", 2), Candidate("list"))
_COMPACT = tuple(map(Candidate, ("afs-compact", "hypernetwork-compact", "neighborhood-compact")))


def choose(examples: Examples, options: Options, monitor: Monitor, learn: Learn) -> tuple[str, Options]:
    """Validates each candidate with `learn`, and returns the method and options of the one to use."""
    results = _validate(examples, _without_thresholds(options), monitor, learn)
    if not results:
        reason = f"auto chose {DEFAULT.name}, the default, since the table is too small to validate on"
        monitor.note(Note("method-chosen", reason))
        return DEFAULT.method, options
    chosen, best = pick(results)
    is_weighted = bool(options.balanced or options.costs)
    monitor.note(Note("method-chosen", _reason(chosen, best, results, is_weighted)))
    return chosen.candidate.method, chosen.candidate.options(options)


def pick(results: Sequence[Result]) -> tuple[Result, Result]:
    """Returns the chosen result and the most accurate one. `results[0]` must be the default's.

    Only the default and those that clearly beat it, or never differ from it, are in the running. Among many
    candidates one nearly always leads by luck, and following it costs accuracy.
    """
    default = results[0]
    running = [
        each
        for each in results
        if each.accuracy + _ROUNDING >= default.accuracy + _CLEAR_LEAD * each.error_against(default)
    ]
    best = max(running, key=lambda each: (each.accuracy, -each.conditions))
    close = [
        each for each in running if each.accuracy + _ROUNDING >= best.accuracy - each.error_against(best)
    ]
    return min(close, key=lambda each: (each.conditions, -each.accuracy)), best


def _without_thresholds(options: Options) -> Options:
    """Drops the `choose` lines, since the rows that they leave undecided would count as wrong."""
    stages = tuple(replace(stage, choices=()) for stage in options.given.stages)
    return replace(options, given=replace(options.given, stages=stages))


def _validate(examples: Examples, options: Options, monitor: Monitor, learn: Learn) -> list[Result]:
    """The default's result, then those of the other candidates that can take these rows and options."""
    columns = max(len(examples.table.columns), 1)
    most_rows = min(MOST_ROWS, max(MOST_CELLS // columns, ENOUGH_TEST_ROWS))
    if examples.row_count > most_rows:
        examples = examples.take(stratified_sample(examples.labels, most_rows, options.seed))
    if examples.row_count < 2 * FOLDS:
        return []
    folds = math.ceil(FOLDS * ENOUGH_TEST_ROWS / examples.row_count)
    splits = deal_folds(examples, seed=options.seed)[:folds]
    candidates = _candidates(examples)
    results: list[Result] = []
    for done, candidate in enumerate(candidates):
        monitor.progress(f"Trying {candidate.name}", done, len(candidates))
        with suppress(KbError):
            results.append(_result(candidate, examples, splits, options, learn))
        if not results:
            break
    return results


def _candidates(examples: Examples) -> tuple[Candidate, ...]:
    """The models to try. Compact methods ignore declared directions; published ones are too long to read."""
    if examples.is_directed:
        return DEFAULT, *_QUICK, Candidate("dominance")
    is_small = examples.row_count * len(examples.table.columns) * examples.class_count <= COMPACT_UP_TO
    return DEFAULT, *_QUICK, *(_COMPACT if is_small else ())


def _result(
    candidate: Candidate, examples: Examples, splits: list[Split], options: Options, learn: Learn
) -> Result:
    own = candidate.options(options)
    trials = cross_validate(examples, lambda train: learn(train, candidate.method, own), splits)
    rows = np.concatenate([split.test for split in splits])
    weights = row_weights(examples, options.balanced, options.costs)[rows]
    conditions = fmean(trial.rules.condition_count for trial in trials)
    assert _MEASURE.by_row
    return Result(candidate, _MEASURE.by_row(pooled(trials)) * weights / weights.mean(), conditions)


def _reason(chosen: Result, best: Result, results: Sequence[Result], is_weighted: bool) -> str:
    def line(result: Result) -> str:
        return f"  {result.accuracy:.1%} with {result.conditions:.0f} conditions: {result.candidate.name}"

    if chosen is results[0]:
        why = "it is the default, and no other model beat it by two standard errors"
    elif chosen.accuracy <= results[0].accuracy + _ROUNDING:
        why = "it is smaller than the default, which it matched row for row, with a standard error of 0"
    else:
        why = (
            "it beat the default by two standard errors, and is the smallest such model within one of the "
            f"best, {best.candidate.name}"
        )
    ranked = sorted(results, key=lambda each: -each.accuracy)
    measure = "Weighted accuracy" if is_weighted else "Accuracy"
    heading = f"{measure} on {len(best.credit):,} rows not learned from:"
    return "\n".join([f"auto chose {chosen.candidate.name}: {why}.", heading, *map(line, ranked)])
