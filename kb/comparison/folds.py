"""Runs every entry on one fold, in this process or on a cluster's worker."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, TypeVar

from kb.comparison.entries import Configured, Contender
from kb.comparison.result import Fold, Skipped
from kb.engine.compiling import on_compile
from kb.engine.outcomes import Predictions
from kb.engine.table import Examples
from kb.grammar.messages import KbError, Note, phrase
from kb.grammar.model import RuleSet
from kb.learners.baselines import BASELINES
from kb.learners.method import Monitor, Options
from kb.learners.pipeline import learn_rules
from kb.learners.rows.sampling import stratified_sample
from kb.learners.validation import Split, predict
from kb.learners.writing import declarations
from kb.learners.writing.confidence import with_base_rates
from kb.reduction.reduce import find_group_means
from kb.reduction.reduced import GroupMeans

Fitted = TypeVar("Fitted")

_WARM_UP_ROWS = 40
"""Enough rows to load a method's kernels, and few enough to take no time."""
_warmed_up: set[tuple[object, str]] = set()


@dataclass(frozen=True, eq=False)
class FoldTask:
    table: str
    examples: Examples
    repeat: int
    fold: int
    split: Split
    entries: Sequence[Contender]
    options: Options


@dataclass
class FoldResults:
    """How each entry did on one fold. `sampled` names those that learned from only some training rows."""

    folds: list[Fold] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    sampled: list[str] = field(default_factory=list)


class _Model(Protocol):
    @property
    def size(self) -> tuple[int | None, int | None]:
        """The numbers of rules and conditions, or None where the model has no such thing."""

    def predict(self, examples: Examples) -> Predictions: ...


@dataclass(frozen=True)
class _RuleModel:
    rules: RuleSet

    @property
    def size(self) -> tuple[int, int]:
        return self.rules.rule_count, self.rules.condition_count

    def predict(self, examples: Examples) -> Predictions:
        return predict(self.rules, examples)


@dataclass
class _Effort(Monitor):
    """How long the fitting took, and whether it used a sample of the rows. Other notes are dropped."""

    seconds: float = 0
    sampled: bool = False

    def note(self, text: Note) -> None:
        self.sampled |= text.code == "sampled"


class _FoldRun:
    """One fold's rows. Entries with the same reducer share its reduct, and each is charged its time."""

    def __init__(self, task: FoldTask) -> None:
        self._task = task
        self._train, self._test = task.examples.take(task.split.train), task.examples.take(task.split.test)
        self._reducts: dict[str, tuple[GroupMeans, _Effort]] = {}

    def run(self, entry: Contender) -> tuple[Fold, _Effort]:
        task, train, test, options = self._task, self._train, self._test, self._task.options
        effort, kept = _Effort(), None
        if entry.reducer:
            means, effort = self._reduct(entry.reducer)
            train, test = (replace(each, table=means.apply(each.table)) for each in (train, test))
            kept = tuple(column.name for column in train.table.columns)
            # The columns carry their own declarations, and other lines may name attributes that are gone.
            options = replace(
                options, given=RuleSet().revised(target=options.given.target, costs=options.given.costs)
            )
        model = _timed(_fit, entry.classifier, train, options, effort)
        scores = {name: score for name, score in model.predict(test).scores().items() if score is not None}
        place = task.table, entry.label, task.repeat, task.fold, test.case_count
        return Fold(*place, scores, *model.size, effort.seconds, kept), effort

    def _reduct(self, reducer: Configured) -> tuple[GroupMeans, _Effort]:
        options, key = self._task.options, repr(reducer)
        if kept := [rule.label for rule in options.given.rules if rule.keep]:
            raise KbError(
                "cannot-carry", f"`keep {kept[0]}` needs raw values, which a reduct does not pass on"
            )
        if key not in self._reducts:
            effort = _Effort()
            self._reducts[key] = _timed(_reduce, reducer, self._train, options, effort), effort
        means, effort = self._reducts[key]
        return means, replace(effort)


def run_fold(task: FoldTask, starting: Callable[[str], None] = lambda label: None) -> FoldResults:
    outcome, fold_run = FoldResults(), _FoldRun(task)
    for entry in task.entries:
        starting(entry.label)
        try:
            fold, effort = fold_run.run(entry)
        except KbError as error:
            outcome.skipped.append(Skipped(task.table, entry.label, Note(error.code, phrase(error))))
            continue
        outcome.folds.append(fold)
        if effort.sampled:
            outcome.sampled.append(entry.label)
    return outcome


def _fit(name: str, examples: Examples, options: Options, monitor: Monitor) -> _Model:
    if name not in BASELINES:
        return _RuleModel(with_base_rates(learn_rules(examples, name, options, monitor), examples))
    from kb.comparison.baselines import FittedBaseline

    return FittedBaseline(name, _usable(examples, options), options, monitor)


def _reduce(name: str, examples: Examples, options: Options, monitor: Monitor) -> GroupMeans:
    return find_group_means(name, _usable(examples, options), options, monitor)


def _usable(examples: Examples, options: Options) -> Examples:
    banned = declarations.banned_names(examples, options.given, options.never_used)
    return declarations.usable(examples, options.given, banned)


def _timed(
    fit: Callable[[str, Examples, Options, Monitor], Fitted],
    what: Configured,
    examples: Examples,
    options: Options,
    effort: _Effort,
) -> Fitted:
    """Fits, and adds to `effort` a time that leaves out imports, and loading or compiling kernels."""
    options = replace(options, settings=what.settings)
    if (fit, what.name) not in _warmed_up:
        with suppress(KbError):
            fit(
                what.name,
                examples.take(stratified_sample(examples.labels, _WARM_UP_ROWS, 0)),
                options,
                Monitor(),
            )
            _warmed_up.add((fit, what.name))
    while True:
        compiled: list[None] = []
        start = time.perf_counter()
        with on_compile(partial(compiled.append, None)):
            fitted = fit(what.name, examples, options, effort)
        if not compiled:
            effort.seconds += time.perf_counter() - start
            return fitted
