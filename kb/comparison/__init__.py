"""Cross-validates learning methods on the same folds."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from kb.base import KnowledgeBase
from kb.cluster import run_tasks
from kb.comparison.folds import Outcome, Task, run_fold
from kb.comparison.result import Comparison, Skipped
from kb.engine.table import Examples
from kb.files import Location
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor, Options
from kb.learners.registry import METHODS, find_method
from kb.learners.validation import FOLDS, stratified_splits
from kb.learning.carrying import check_carried
from kb.loading import load
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.tables.training.examples import read_examples
from kb.wording import counted, listed

METRICS = ("accuracy", "balanced_accuracy", "auc")
MOST_FOLDS = 10_000
"""Folds × repeats."""


def compare(
    data: Data | Sequence[Data],
    target: str | None = None,
    methods: Iterable[str] | None = None,
    *,
    folds: int = FOLDS,
    repeats: int = 1,
    metric: str = "accuracy",
    ignore: Iterable[str] = (),
    bins: int | None = None,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    crisp: bool = False,
    balanced: bool = False,
    seed: int = 0,
    start: KnowledgeBase | Location | None = None,
    cluster: str | None = None,
    options: ReadOptions = DEFAULTS,
    monitor: Monitor = Monitor(),
) -> Comparison:
    """Compares `methods`, by default all but `auto`, on one table or a list of tables.

    A method that cannot learn from a table is skipped there. `metric` orders and ranks the results.
    """
    names = _method_names(methods)
    _check_plan(folds, repeats, metric, seed)
    start = None if start is None else load(start)
    given = start.rules if start else RuleSet()
    chosen = Options(max_rules, max_conditions, crisp, balanced, seed=seed, given=given)
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)

    sources = _named_tables(data)
    tables: dict[str, Examples] = {}
    for name, source in sources.items():
        monitor.progress(f"Reading {name}", len(tables), len(sources))
        reading = read_examples(source, target, ignore, given, bins, options)
        for text in reading.notes:
            monitor.note(f"{name}: {text}" if len(sources) > 1 else text)
        if start:
            check_carried(start, reading.examples)
        _check_rows(name, reading.examples, folds, metric)
        tables[name] = reading.examples

    tasks = (
        Task(name, examples, repeat + 1, fold, split, names, chosen, metric)
        for name, examples in tables.items()
        for repeat in range(repeats)
        for fold, split in enumerate(stratified_splits(examples.labels, folds, seed + repeat), 1)
    )
    total = len(tables) * repeats * folds
    outcomes = _run_on(cluster, tasks, total, monitor) if cluster else _run_here(tasks, total, monitor)
    return _gather(list(outcomes), tables, metric, monitor)


def _method_names(methods: Iterable[str] | None) -> list[str]:
    """A text may list several, with commas between them."""
    texts = [methods] if isinstance(methods, str) else methods or []
    named = [find_method(name).name for text in texts for name in text.replace(",", " ").split()]
    return list(dict.fromkeys(named)) or [name for name, method in METHODS.items() if not method.delegates]


def _check_plan(folds: int, repeats: int, metric: str, seed: int) -> None:
    for flag, value, least in (("--folds", folds, 2), ("--repeats", repeats, 1), ("--seed", seed, 0)):
        if value < least:
            raise KbError("TODO", f"{flag} must be {least} or more, not {value}")
    if folds * repeats > MOST_FOLDS:
        raise KbError("TODO", f"--folds × --repeats is {folds * repeats:,}, and the limit is {MOST_FOLDS:,}")
    if metric not in METRICS:
        raise KbError("TODO", f"no metric `{metric}`. The metrics: {', '.join(METRICS)}.")


def _named_tables(data: Data | Sequence[Data]) -> dict[str, Data]:
    """A file goes by its stem, or by its path if two share a stem. Another table goes by its place."""
    tables = list(data) if isinstance(data, list | tuple) and not _is_list_of_rows(data) else [data]
    if not tables:
        raise KbError("TODO", "there is no table to compare the methods on")
    paths = {at: os.fspath(each) for at, each in enumerate(tables) if isinstance(each, str | os.PathLike)}
    stems = Counter(Path(path).stem for path in set(paths.values()))
    names = {at: Path(path).stem if stems[Path(path).stem] == 1 else path for at, path in paths.items()}
    return {names.get(at, f"table {at + 1}"): table for at, table in enumerate(tables)}


def _is_list_of_rows(data: Sequence[object]) -> bool:
    first = data[0] if data else None
    return isinstance(first, Mapping) and not any(np.ndim(value) for value in first.values())


def _check_rows(name: str, examples: Examples, folds: int, metric: str) -> None:
    if examples.row_count < folds:
        rows = counted(examples.row_count, "row")
        raise KbError("TODO", f"{name} has {rows}, too few for {folds} folds; ask for fewer with --folds")
    if metric == "auc" and np.sort(examples.class_sizes())[-2] < folds:
        raise KbError(
            "TODO", f"{name} has too few rows for an AUC, which needs two classes in every fold (--folds)"
        )


def _run_here(tasks: Iterable[Task], total: int, monitor: Monitor) -> Iterator[Outcome]:
    """One fit at a time, so that each has the cores that `kb learn` would have."""
    started = count()
    for task in tasks:

        def starting(method: str, task: Task = task) -> None:
            monitor.progress(f"{task.table}: {method}", next(started), total * len(task.methods))

        yield run_fold(task, starting)


def _run_on(cluster: str, tasks: Iterable[Task], total: int, monitor: Monitor) -> Iterator[Outcome]:
    monitor.progress("Comparing on the cluster", 0, total)
    for done, outcome in enumerate(run_tasks(cluster, run_fold, ((task,) for task in tasks)), 1):
        monitor.progress("Comparing on the cluster", done, total)
        yield outcome


def _gather(
    outcomes: list[Outcome], tables: dict[str, Examples], metric: str, monitor: Monitor
) -> Comparison:
    """A method that fails on one fold of a table is skipped on all, so that the means stay comparable."""
    skipped: dict[tuple[str, str], Skipped] = {}
    for each in (each for outcome in outcomes for each in outcome.skipped):
        skipped.setdefault((each.table, each.method), each)
    folds = [
        each for outcome in outcomes for each in outcome.folds if (each.table, each.method) not in skipped
    ]
    if not folds:
        first = next(iter(skipped.values()))
        raise KbError("TODO", f"no method could learn from {first.table}: {first.reason}")
    sampled = {outcome.folds[0].table: outcome.sampled for outcome in outcomes if outcome.sampled}
    for table, methods in sampled.items():
        monitor.note(f"on {table}, these learned from a stratified sample of the rows: {listed(methods)}")
    baselines = {name: float(each.class_sizes().max() / each.row_count) for name, each in tables.items()}
    return Comparison(metric, folds, list(skipped.values()), baselines)
