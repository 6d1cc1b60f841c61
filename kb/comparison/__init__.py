"""Cross-validates learning methods on the same folds."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.cluster import run_tasks
from kb.comparison.entries import AskedMethods, Contender, read_entries
from kb.comparison.folds import FoldResults, FoldTask, run_fold
from kb.comparison.result import Comparison, Fold, Skipped
from kb.engine.outcomes import MEASURES, kind_of
from kb.engine.table import Examples
from kb.evaluation.labelled import RowRoles, read_costs
from kb.files import Location
from kb.grammar.messages import KbError, Note, Text, option, phrase
from kb.grammar.model import Target
from kb.learners.method import Monitor, Options, require_at_least
from kb.learners.registry import METHODS
from kb.learners.validation import FOLDS, deal_folds
from kb.tables.extras import Count, Weight
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.training.carrying import check_carried
from kb.training.request import LearningRequest
from kb.wording import counted, listed

MOST_FOLDS = 10_000
"""The limit on folds × repeats, which refuses a run that would hardly end."""


def compare(
    data: Data | Sequence[Data],
    target: str | None = None,
    methods: AskedMethods | None = None,
    *,
    folds: int = FOLDS,
    repeats: int = 1,
    metric: str | None = None,
    ignore: Iterable[str] = (),
    bins: int | None = None,
    amount: bool = False,
    max_rules: int | None = None,
    max_conditions: int | None = None,
    crisp: bool = False,
    balanced: bool = False,
    costs: Mapping[Any, float] | None = None,
    weight: Weight = None,
    sample_weight: Weight = None,
    group: str | None = None,
    time: str | None = None,
    count: Count = None,
    exposure: str | None = None,
    seed: int = 0,
    start: KnowledgeBase | Location | None = None,
    cluster: str | None = None,
    options: ReadOptions = DEFAULTS,
    monitor: Monitor = Monitor(),
) -> Comparison:
    """Compares `methods`, by default all but `auto`, on one table or a list of tables.

    An entry of `methods` is a name with any settings, as `"knn:k=3"` or `("knn", {"k": 3})`, or a reducer and
    the classifier that judges its reduct, as `"hypergraph+cart"`. Results are labelled by the entry.

    A method that cannot learn from a table is skipped there. `metric` orders and ranks the results. By
    default it is cost if there is one, else log loss if every method gives chances, else accuracy. For
    amounts it is R², or the deviance saved where kb would multiply. Methods that learn none are left out.
    """
    named = read_entries(methods)
    _check_plan(folds, repeats, metric)
    asked = Options(max_rules, max_conditions, crisp, balanced, seed=seed)
    roles = RowRoles.of(weight, sample_weight, group, time, count)
    request = LearningRequest(target, ignore, bins, start, options, asked, monitor, roles, amount, exposure)
    _check_baselines(named, asked, monitor)
    sources = _named_tables(data)
    tables: dict[str, Examples] = {}
    tasks: list[FoldTask] = []
    for name, source in sources.items():
        monitor.progress(f"Reading {name}", len(tables), len(sources))
        table = request.read(source, name if len(sources) > 1 else None)
        examples = tables[name] = table.examples
        if request.start:
            check_carried(request.start, request.options.given, examples)
        _check_kind(name, tables, metric)
        _check_rows(name, examples, folds, metric)
        entries = named or read_entries(_default_methods(examples.target))
        own = replace(
            request.options, costs=read_costs(costs or {}, examples.target), never_used=table.never_used
        )
        # The latest rows are the same however often they are dealt.
        deals = 1 if examples.times is not None and examples.groups is None else repeats
        tasks += [
            FoldTask(name, examples, repeat + 1, fold, split, entries, own)
            for repeat in range(deals)
            for fold, split in enumerate(deal_folds(examples, folds, seed + repeat), 1)
        ]
    if metric is None and all(_is_tariff(task.examples, task.options) for task in tasks if task.fold == 1):
        metric = "d2"
    total = len(tasks)
    outcomes = _run_on(cluster, tasks, total, monitor) if cluster else _run_here(tasks, total, monitor)
    return _gather(list(outcomes), tables, metric, balanced, monitor)


def _check_baselines(entries: list[Contender], options: Options, monitor: Monitor) -> None:
    """Fails at once if scikit-learn is needed and lacking, and notes the limits that only rules obey."""
    if not (labels := [each.label for each in entries if each.is_baseline]):
        return
    import_module("kb.comparison.baselines")
    for limit in ("max_rules", "max_conditions"):
        if getattr(options, limit):
            text = option(limit) + f" limits kb's own methods, and not these baselines: {listed(labels)}"
            monitor.note(Note("limit-not-for-baselines", text))


def _is_tariff(examples: Examples, options: Options) -> bool:
    from kb.learners.methods.scorecard.combining import combinations_to_try

    return examples.target.kind == "amount" and combinations_to_try(examples, options) == ("product",)


def _default_methods(target: Target) -> list[str]:
    able = (each for each in METHODS.values() if target.classes or each.learns_amounts)
    return [each.name for each in able if not each.delegates]


def _check_kind(name: str, tables: Mapping[str, Examples], metric: str | None) -> None:
    """Refuses a table whose target is of another kind than the first table's, or than the metric is for."""
    first, kind = next(iter(tables)), kind_of(tables[name].target)
    fault = f"the target of {name} {kind.words.described}"
    if kind is not kind_of(tables[first].target):
        text = f"{fault}, unlike that of {first}, so no metric fits both"
        raise KbError("mixed-targets", text + "; compare them apart, or pass " + option("bins"))
    if metric and metric not in kind.measures:
        raise KbError("metric-undefined", f"{fault}, so the metrics are {', '.join(kind.measures)}")


def _check_plan(folds: int, repeats: int, metric: str | None) -> None:
    require_at_least(2, folds=folds)
    require_at_least(1, repeats=repeats)
    if folds * repeats > MOST_FOLDS:
        product = option("folds") + " × " + option("repeats")
        raise KbError("bad-option", product + f" is {folds * repeats:,}, and the limit is {MOST_FOLDS:,}")
    if metric is not None and metric not in MEASURES:
        raise KbError("unknown-metric", f"no metric `{metric}`. The metrics: {', '.join(MEASURES)}.")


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


def _check_rows(name: str, examples: Examples, folds: int, metric: str | None) -> None:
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
            monitor.progress(f"{task.table}: {method}", next(started), total * len(task.entries))

        yield run_fold(task, starting)


def _run_on(cluster: str, tasks: Iterable[FoldTask], total: int, monitor: Monitor) -> Iterator[FoldResults]:
    monitor.progress("Comparing on the cluster", 0, total)
    for done, outcome in enumerate(run_tasks(cluster, run_fold, ((task,) for task in tasks)), 1):
        monitor.progress("Comparing on the cluster", done, total)
        yield outcome


def _gather(
    outcomes: list[FoldResults],
    tables: dict[str, Examples],
    metric: str | None,
    balanced: bool,
    monitor: Monitor,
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
    if metric is None:
        kind = kind_of(next(iter(tables.values())).target)
        preferred = "cost", kind.loss, *kind.headline_measures
        metric = next(name for name in preferred if all(name in each.scores for each in folds))
        # Balanced chances are not meant to match the classes' real shares, which log loss would ask of them.
        metric = "balanced_accuracy" if balanced and metric != "cost" else metric
    folds = _measurable(folds, metric, skipped)
    baselines = {name: kind_of(each.target).baseline(each) for name, each in tables.items()}
    return Comparison(metric, folds, list(skipped.values()), baselines)


def _measurable(folds: list[Fold], metric: str, skipped: dict[tuple[str, str], Skipped]) -> list[Fold]:
    """The folds of the methods that have the metric on some fold. The others are added to `skipped`."""
    lacks: dict[str | None, Text] = {"chances": "a method that gives chances", "costs": option("costs")}
    lack = lacks.get(MEASURES[metric].needs, "two different outcomes among the test rows")
    reason = Note("metric-undefined", f"`{metric}` needs " + phrase(lack))
    measured = {(each.table, each.method) for each in folds if metric in each.scores}
    if not measured:
        raise KbError(reason.code, phrase(reason))
    for each in folds:
        if (each.table, each.method) not in measured:
            skipped[each.table, each.method] = Skipped(each.table, each.method, reason)
    return [each for each in folds if (each.table, each.method) in measured]
