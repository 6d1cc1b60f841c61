"""Runs every method on one fold, in this process or on a cluster's worker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from kb.comparison.result import Fold, Skipped
from kb.engine.engine import Engine
from kb.engine.jit import on_compile
from kb.engine.metrics import auc
from kb.engine.table import Examples
from kb.grammar.messages import KbError
from kb.learners.method import Monitor, Options
from kb.learners.pipeline import learn_rules
from kb.learners.shared.sampling import stratified_sample
from kb.learners.validation import Split, Trial, run_trial

_WARM_UP_ROWS = 40
_warmed_up: set[str] = set()


@dataclass(frozen=True, eq=False)
class Task:
    table: str
    examples: Examples
    repeat: int
    fold: int
    split: Split
    methods: Sequence[str]
    options: Options
    metric: str


@dataclass
class Outcome:
    """`sampled` names the methods that learned from only some of the training rows."""

    folds: list[Fold] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    sampled: list[str] = field(default_factory=list)


class _SampleWatch(Monitor):
    """Of all that a learner says, only its learning from a sample bears on a comparison."""

    sampled = False

    def note(self, text: str) -> None:
        self.sampled |= "stratified sample" in text


def run_fold(task: Task, starting: Callable[[str], None] = lambda method: None) -> Outcome:
    outcome = Outcome()
    for method in task.methods:
        starting(method)
        watch = _SampleWatch()
        try:
            trial = _timed_trial(task, method, watch)
        except KbError as error:
            outcome.skipped.append(Skipped(task.table, method, str(error)))
            continue
        place = task.table, method, task.repeat, task.fold, len(task.split.test)
        size = trial.rules.rule_count, trial.rules.condition_count
        outcome.folds.append(Fold(*place, _scores(task, trial), *size, trial.seconds))
        if watch.sampled:
            outcome.sampled.append(method)
    return outcome


def _timed_trial(task: Task, method: str, monitor: Monitor) -> Trial:
    """Importing a method, and loading or compiling its kernels, are kept out of its time."""
    examples = task.examples
    if method not in _warmed_up:
        with suppress(KbError):
            learn_rules(
                examples.take(stratified_sample(examples.labels, _WARM_UP_ROWS, 0)), method, task.options
            )
            _warmed_up.add(method)
    while True:
        compiled: list[None] = []
        with on_compile(partial(compiled.append, None)):
            trial = run_trial(
                examples, lambda rows: learn_rules(rows, method, task.options, monitor), task.split
            )
        if not compiled:
            return trial


def _scores(task: Task, trial: Trial) -> dict[str, float]:
    confusion = trial.confusion
    scores = {
        "accuracy": confusion.accuracy,
        "balanced_accuracy": confusion.balanced_accuracy,
    }
    if task.metric == "auc":
        test = task.examples.take(task.split.test).under(trial.rules.target)
        chances = Engine(trial.rules).infer(test.table, scores=True).scores
        area = None if chances is None else auc(test.labels, chances)
        assert area is not None  # `compare` has seen to it that every fold has two classes.
        scores["auc"] = area
    return scores
