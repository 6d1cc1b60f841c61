"""Cross-validates learning methods on the same folds."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from kb.base import KnowledgeBase
from kb.cluster import run_tasks
from kb.comparison.folds import FoldResults, FoldTask, run_fold
from kb.comparison.result import Comparison, Skipped
from kb.engine.metrics import COMPARABLE
from kb.engine.table import Examples
from kb.files import Location
from kb.grammar.messages import KbError, Note, option, phrase
from kb.learners.method import Monitor, Options, require_at_least
from kb.learners.registry import METHODS, find_method
from kb.learners.validation import FOLDS, deal_folds
from kb.learning.carrying import check_carried
from kb.learning.request import LearningRequest
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import counted, listed

MOST_FOLDS = 10_000
"""The limit on folds × repeats, which refuses a run that would hardly end."""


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
    _check_plan(folds, repeats, metric)
    asked = Options(max_rules, max_conditions, crisp, balanced, seed=seed)
    request = LearningRequest(target, ignore, bins, start, options, asked, monitor)
    sources = _named_tables(data)
    tables: dict[str, Examples] = {}
    for name, source in sources.items():
        monitor.progress(f"Reading {name}", len(tables), len(sources))
        tables[name] = request.read(source, name if len(sources) > 1 else None).examples
        if request.start:
            check_carried(request.start, tables[name])
        _check_rows(name, tables[name], folds, metric)

    tasks = (
        FoldTask(name, examples, repeat + 1, fold, split, names, request.options, metric)
        for name, examples in tables.items()
        for repeat in range(repeats)
        for fold, split in enumerate(deal_folds(examples, folds, seed + repeat), 1)
    )
    total = len(tables) * repeats * folds
    outcomes = _run_on(cluster, tasks, total, monitor) if cluster else _run_here(tasks, total, monitor)
    return _gather(list(outcomes), tables, metric, monitor)


def _method_names(methods: Iterable[str] | None) -> list[str]:
    """The checked names, each once. One text may hold several, with commas between them."""
    texts = [methods] if isinstance(methods, str) else methods or []
    named = [find_method(name).name for text in texts for name in text.replace(",", " ").split()]
    return list(dict.fromkeys(named)) or [name for name, method in METHODS.items() if not method.delegates]


def _check_plan(folds: int, repeats: int, metric: str) -> None:
    require_at_least(2, folds=folds)
    require_at_least(1, repeats=repeats)
    if folds * repeats > MOST_FOLDS:
        product = option("folds") + " × " + option("repeats")
        raise KbError("bad-option", product + f" is {folds * repeats:,}, and the limit is {MOST_FOLDS:,}")
    if metric not in COMPARABLE:
        raise KbError("unknown-metric", f"no metric `{metric}`. The metrics: {', '.join(COMPARABLE)}.")


def _named_tables(data: Data | Sequence[Data]) -> dict[str, Data]:
    """Names each table: a file by its stem, or its path if two share a stem, and any other by its place."""
    tables = list(data) if isinstance(data, list | tuple) and not _is_list_of_rows(data) else [data]
    if not tables:
        raise KbError("no-table", "there is no table to compare the methods on")
    paths = {at: os.fspath(each) for at, each in enumerate(tables) if isinstance(each, str | os.PathLike)}
    stems = Counter(Path(path).stem for path in set(paths.values()))
    names = {at: Path(path).stem if stems[Path(path).stem] == 1 else path for at, path in paths.items()}
    return {names.get(at, f"table {at + 1}"): table for at, table in enumerate(tables)}


def _is_list_of_rows(data: Sequence[object]) -> bool:
    first = data[0] if data else None
    return isinstance(first, Mapping) and not any(np.ndim(value) for value in first.values())


def _check_rows(name: str, examples: Examples, folds: int, metric: str) -> None:
    if examples.row_count < folds:
        text = f"{name} has {counted(examples.row_count, 'row')}, too few for {folds} folds"
        raise KbError("too-few-rows", text + "; ask for fewer with " + option("folds"))
    if metric == "auc" and np.sort(examples.class_sizes())[-2] < folds:
        text = f"{name} has too few rows for an AUC, which needs two classes in every fold"
        raise KbError("too-few-rows", text + " (" + option("folds") + ")")


def _run_here(tasks: Iterable[FoldTask], total: int, monitor: Monitor) -> Iterator[FoldResults]:
    """One fit at a time, so that each has the cores that `kb learn` would have."""
    started = count()
    for task in tasks:

        def starting(method: str, task: FoldTask = task) -> None:
            monitor.progress(f"{task.table}: {method}", next(started), total * len(task.methods))

        yield run_fold(task, starting)


def _run_on(cluster: str, tasks: Iterable[FoldTask], total: int, monitor: Monitor) -> Iterator[FoldResults]:
    monitor.progress("Comparing on the cluster", 0, total)
    for done, outcome in enumerate(run_tasks(cluster, run_fold, ((task,) for task in tasks)), 1):
        monitor.progress("Comparing on the cluster", done, total)
        yield outcome


def _gather(
    outcomes: list[FoldResults], tables: dict[str, Examples], metric: str, monitor: Monitor
) -> Comparison:
    """Joins the folds' results. A method that fails on one fold of a table is skipped on all of them."""
    skipped: dict[tuple[str, str], Skipped] = {}
    for each in (each for outcome in outcomes for each in outcome.skipped):
        skipped.setdefault((each.table, each.method), each)
    folds = [
        each for outcome in outcomes for each in outcome.folds if (each.table, each.method) not in skipped
    ]
    if not folds:
        first = next(iter(skipped.values()))
        raise KbError(
            "no-method-applies", f"no method could learn from {first.table}: " + phrase(first.reason)
        )
    sampled = {outcome.folds[0].table: outcome.sampled for outcome in outcomes if outcome.sampled}
    for table, methods in sampled.items():
        text = f"on {table}, these learned from a stratified sample of the rows: {listed(methods)}"
        monitor.note(Note("sampled", text))
    baselines = {name: float(each.class_sizes().max() / each.row_count) for name, each in tables.items()}
    return Comparison(metric, folds, list(skipped.values()), baselines)
