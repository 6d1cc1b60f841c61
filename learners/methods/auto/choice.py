"""Picks the smallest model that validation cannot tell from the best."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from kb.engine.outcomes import MEASURES, Predictions, judging_measure
from kb.engine.outcomes.chances import standard_error
from kb.engine.table import Codes, Examples, Floats
from kb.grammar.messages import KbError, Note
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor, Options
from kb.learners.rows.costs import row_weights
from kb.learners.rows.sampling import stratified_sample
from kb.learners.validation import FOLDS, Split, cross_validate, deal_folds, kept_together, pooled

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
    """How a candidate did on rows not learned from. `conditions` is the mean size of its models."""

    candidate: Candidate
    predictions: Predictions
    conditions: float

    def row_scores(self, measure: str) -> Floats:
        """Each row's score by a measure, signed so that higher is better."""
        by_row = MEASURES[measure].by_row
        assert by_row
        return by_row(self.predictions) * (1.0 if MEASURES[measure].higher_is_better else -1.0)

    def mean_score(self, measure: str) -> float:
        return self.predictions.mean(self.row_scores(measure))

    def lead_over(self, other: Result, measure: str) -> tuple[float, float]:
        """The mean of the paired differences, and its standard error. A group counts as one observation."""
        rows, gaps = self.predictions, self.row_scores(measure) - other.row_scores(measure)
        lead = rows.mean(gaps)
        influences = (gaps - lead) * rows.row_weights / rows.row_weights.sum()
        return lead, standard_error(influences, rows.groups)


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
    monitor.note(Note("method-chosen", _reason(chosen, best, results)))
    return chosen.candidate.method, chosen.candidate.options(options)


def pick(results: Sequence[Result]) -> tuple[Result, Result]:
    """Returns the chosen result and the best one. `results[0]` must be the default's.

    Only the default and those that clearly beat it, or never differ from it, are contenders. Among many
    candidates one nearly always leads by chance, and following it costs accuracy.
    """
    contenders = [each for each in results if _is_contender(each, results[0])]
    measure = judging_measure(*(each.predictions for each in contenders))
    best = max(contenders, key=lambda each: (each.mean_score(measure), -each.conditions))

    def is_close(result: Result) -> bool:
        lead, error = best.lead_over(result, measure)
        return lead <= error + _ROUNDING

    return min(
        filter(is_close, contenders), key=lambda each: (each.conditions, -each.mean_score(measure))
    ), best


def _is_contender(result: Result, default: Result) -> bool:
    """Whether a result clearly beats the default. A lead in log loss also needs one in accuracy."""

    def leads(measure: str, errors: float) -> bool:
        lead, error = result.lead_over(default, measure)
        return lead + _ROUNDING >= errors * error

    measure = judging_measure(result.predictions, default.predictions)
    return leads(measure, _CLEAR_LEAD) and (measure != "log_loss" or leads("accuracy", 1))


def _without_thresholds(options: Options) -> Options:
    """Drops the `choose` lines, since the rows that they leave undecided would count as wrong."""
    stages = tuple(replace(stage, choices=()) for stage in options.given.stages)
    return replace(options, given=options.given.revised(stages=stages))


def _validate(examples: Examples, options: Options, monitor: Monitor, learn: Learn) -> list[Result]:
    """The default's result, then those of the other candidates that can take these rows and options."""
    columns = max(len(examples.table.columns), 1)
    most_rows = min(MOST_ROWS, max(MOST_CELLS // columns, ENOUGH_TEST_ROWS))
    if examples.row_count > most_rows:
        examples = examples.take(stratified_sample(examples.labels, most_rows, options.seed))
    if examples.row_count < 2 * FOLDS:
        return []
    folds = math.ceil(FOLDS * ENOUGH_TEST_ROWS / examples.row_count)
    groups = kept_together(examples)
    try:
        splits = deal_folds(examples, seed=options.seed)[: folds if examples.times is None else None]
    except KbError:
        return []
    candidates = _candidates(examples)
    results: list[Result] = []
    for done, candidate in enumerate(candidates):
        monitor.progress(f"Trying {candidate.name}", done, len(candidates))
        with suppress(KbError):
            results.append(_result(candidate, examples, splits, groups, options, learn))
        if not results:
            break
    return results


def _candidates(examples: Examples) -> tuple[Candidate, ...]:
    """The models to try. Compact methods ignore declared directions; published ones are too long to read."""
    if examples.target.kind == "amount":
        return DEFAULT, *(each for each in _QUICK if each.method == DEFAULT.method)
    if examples.is_directed:
        return DEFAULT, *_QUICK, Candidate("dominance")
    is_small = examples.row_count * len(examples.table.columns) * examples.class_count <= COMPACT_UP_TO
    return DEFAULT, *_QUICK, *(_COMPACT if is_small else ())


def _result(
    candidate: Candidate,
    examples: Examples,
    splits: list[Split],
    groups: Codes | None,
    options: Options,
    learn: Learn,
) -> Result:
    own = candidate.options(options)
    trials = cross_validate(examples, lambda train: learn(train, candidate.method, own), splits)
    rows = np.concatenate([split.test for split in splits])
    weights = row_weights(examples, options.balanced)[rows]
    predictions = replace(pooled(trials), weights=weights, groups=None if groups is None else groups[rows])
    return Result(candidate, predictions, fmean(trial.rules.condition_count for trial in trials))


def _reason(chosen: Result, best: Result, results: Sequence[Result]) -> str:
    default = results[0]

    def line(result: Result) -> str:
        measure = judging_measure(result.predictions)
        if MEASURES[measure].has_units:
            figures = f"{MEASURES[measure].heading} {MEASURES[measure].of(result.predictions):,.6g}"
        else:
            figures = f"accuracy {result.mean_score('accuracy'):.1%}"
            if measure != "accuracy":
                figures += f", {MEASURES[measure].heading} {abs(result.mean_score(measure)):.3f}"
        return f"  {figures} with {result.conditions:.0f} conditions: {result.candidate.name}"

    measure = judging_measure(chosen.predictions, default.predictions)
    if chosen is default:
        why = "it is the default, and no other model beat it by two standard errors and decided better"
    elif chosen.lead_over(default, measure)[0] <= _ROUNDING:
        why = "it is smaller than the default, which it matched row for row, with a standard error of 0"
    else:
        why = (
            f"it beat the default's {MEASURES[measure].heading} by two standard errors, and is the smallest "
            f"such model within one of the best, {best.candidate.name}"
        )
    ranked = sorted(
        results, key=lambda each: -each.mean_score("accuracy" if measure == "log_loss" else measure)
    )
    heading = f"Means over {len(best.predictions.outcomes):,} rows not learned from:"
    return "\n".join([f"auto chose {chosen.candidate.name}: {why}.", heading, *map(line, ranked)])
