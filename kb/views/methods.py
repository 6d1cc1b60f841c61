"""The learning methods: what each is and takes, and how they compare."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from kb.engine.outcomes import MEASURES, score_text
from kb.engine.outcomes.amounts import PRODUCT_MEASURES
from kb.grammar.messages import option
from kb.learners.baselines import BASELINES, BASELINES_IN_WORDS
from kb.learners.method import SEARCH_OPTIONS, Setting
from kb.learners.registry import DEFAULT_METHOD, METHODS, find_method
from kb.view import Cell, Grid, Paragraph, Part, Section
from kb.views.evaluation import VIEWS_BY_KIND
from kb.views.measures import shown_measures
from kb.wording import counted, listed

if TYPE_CHECKING:
    from kb.comparison.ranks import Ranking
    from kb.comparison.result import Comparison

METHOD_COLUMNS = ("method", "summary", "options", "setting", "default", "accepts", "help")
_MACRO_MEANS = ("precision", "recall", "f1")
"""When one of these is the metric, the table shows all three."""

_METHODS_FLAG = option("methods").command_line


class _Description(NamedTuple):
    name: str
    summary: str
    flags: str
    settings: Sequence[Setting]


def _descriptions(name: str | None) -> Iterator[_Description]:
    """The method or baseline of this name, or else every method."""
    if name in BASELINES:
        settings = BASELINES[name].settings
        example = f"kb compare DATA {_METHODS_FLAG} {name}:{_with_default(settings[0])}"
        summary = f"A scikit-learn baseline, which gives no rules. Use it as in `{example}`."
        yield _Description(name, summary, "", settings)
        return
    for method in [find_method(name)] if name else METHODS.values():
        flags = " ".join(option(each).command_line for each in SEARCH_OPTIONS if each in method.obeys)
        yield _Description(method.name, method.summary, flags, method.settings)


def _with_default(setting: Setting) -> str:
    return f"{setting.key}={str(setting.default).lower()}"


def method_rows(name: str | None) -> Iterator[dict[str, object]]:
    """A record of METHOD_COLUMNS for each setting, and for each method that has none."""
    for method in _descriptions(name):
        settings: list[tuple[object, ...]] = [
            (each.key, each.default, each.accepts, each.help) for each in method.settings
        ]
        for setting in settings or [(None, None, None, None)]:
            yield dict(
                zip(METHOD_COLUMNS, (method.name, method.summary, method.flags, *setting), strict=True)
            )


def methods_view(name: str | None) -> Iterator[Section]:
    for method in _descriptions(name):
        parts: list[Part] = [Paragraph(method.summary)]
        if method.flags:
            parts.append(Paragraph(f"Obeys {method.flags}"))
        if rows := [[_with_default(each), f"{each.help} ({each.accepts})"] for each in method.settings]:
            parts.append(
                Grid(["setting" if name in BASELINES else option("settings").command_line, "meaning"], rows)
            )
        yield Section(parts, f"{method.name} (the default)" if method.name == DEFAULT_METHOD else method.name)
    if not name:
        baselines = (
            f"`kb compare {_METHODS_FLAG}` also takes the scikit-learn baselines {BASELINES_IN_WORDS}, "
            "which give no rules. Name one to see its settings, as in `kb methods knn`."
        )
        yield Section([Paragraph(baselines)])
    elif name not in BASELINES:
        yield Section([])


def comparison_view(comparison: Comparison) -> Iterator[Section]:
    """For each table, the methods' mean scores and sizes."""
    measure = MEASURES[comparison.metric]
    for table, baseline in comparison.baselines.items():
        rows = [row for row in comparison.results if row["table"] == table]
        title = f"{table} ({VIEWS_BY_KIND[measure.target].baseline(baseline)})"
        yield Section([_scores(comparison, rows), *_kept(rows)], title)
    folds, repeats = (max(getattr(each, name) for each in comparison.folds) for name in ("fold", "repeat"))
    dealt = f", dealt {repeats} times" if repeats > 1 else ""
    basis = f"Means over {folds} folds{dealt}" if folds > 1 else "Tested on the latest rows"
    key = f"{basis}, best {measure.heading} first. ± is the standard deviation; seconds are for one fit."
    yield Section([Paragraph(key, "soft")])


def _scores(comparison: Comparison, rows: list[dict[str, Any]]) -> Grid:
    metric = comparison.metric
    wanted = {
        *shown_measures(metric in (*PRODUCT_MEASURES, "deviance")),
        *(_MACRO_MEANS if metric in _MACRO_MEANS else [metric]),
    }
    columns: dict[str, list[Cell]] = {"method": [row["method"] for row in rows]}
    for name in (each for each in comparison.measures if each in wanted):
        columns[MEASURES[name].heading] = [score_text(name, row[name]) for row in rows]
        if name == metric:
            columns["±"] = [score_text(name, row[f"{name}_sd"]).removesuffix("%") for row in rows]
    if "attributes" in comparison.figures:
        columns["attributes"] = [row["attributes"] and f"{row['attributes']:.1f}" for row in rows]
    for name in ("rules", "conditions"):
        columns[name] = [None if row[name] is None else round(row[name]) for row in rows]
    columns["seconds"] = [f"{row['seconds']:.3f}" for row in rows]
    return Grid(list(columns), list(zip(*columns.values(), strict=True)))


def _kept(rows: list[dict[str, Any]]) -> Iterator[Paragraph]:
    """The attributes of each reduct, once for all the classifiers that judged it."""
    by_attributes = defaultdict(list)
    for row in rows:
        if row.get("attributes") is not None:
            by_attributes[row["kept"]].append(row["method"])
    for kept, methods in by_attributes.items():
        yield Paragraph(f"Kept by {listed(methods)}: {kept or 'no attribute'}")


def ranking_view(ranking: Ranking, metric: str) -> Iterator[Paragraph]:
    """The methods' mean ranks over several tables, and the tests of whether they differ."""
    tables = counted(ranking.table_count, "table")
    yield Paragraph(f"Mean rank by {metric.replace('_', ' ')} over {tables} (1 is best)", "strong")
    width = max(map(len, ranking.mean_ranks))
    for method, rank in ranking.mean_ranks.items():
        beaten = [pair.worse for pair in ranking.differences if pair.better == method]
        ahead = f"  ahead of {listed(beaten)}" if beaten else ""
        yield Paragraph(f"{method:<{width}}  {rank:5.2f}{ahead}")
    verdict = "The methods differ." if ranking.differ else "These ranks could be chance."
    statistic = "F({}, {}) = {:.2f}".format(*ranking.degrees_of_freedom, ranking.f_statistic)
    if math.isinf(ranking.f_statistic):
        statistic = "every table gives the same order"
    yield Paragraph(f"Friedman (Iman and Davenport): {statistic}, p = {ranking.p_value:.2g}. {verdict}")
    yield Paragraph(
        f"Nemenyi: the critical difference is {ranking.critical_difference:.2f}, at the 5% level."
    )
    behind = [f"{each.worse} (p = {each.p_value:.2g})" for each in ranking.behind_best]
    found = f"is ahead of {', '.join(behind)}" if behind else "is not clearly ahead of any other"
    yield Paragraph(f"Holm: the best, {next(iter(ranking.mean_ranks))}, {found}.")
