"""Gathers what the page says, and fills its template."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from datetime import date
from functools import partial
from itertools import islice
from pathlib import PurePath
from typing import Any

import numpy as np

import kb
from kb.base import KnowledgeBase
from kb.caching import CachedFile, source_digest
from kb.card import card_if_any, with_band_counts
from kb.changes.diff import require_data_to_weigh
from kb.changes.lines import Change, find_changes
from kb.engine.outcomes import AmountSummary, Confusion, amount_text, gives_chances, print_score
from kb.engine.outcomes.summaries import ClassCurves, commonest_mistakes
from kb.engine.table import Examples
from kb.evaluation.evaluate import evaluate_rows
from kb.evaluation.labelled import Labelled
from kb.extras import needs_extra
from kb.files import Location
from kb.grammar import printer
from kb.grammar.messages import KbError, Note, Phrase, option, phrase
from kb.grammar.phrases import print_expression
from kb.grammar.problems import visible
from kb.grammar.words import print_number
from kb.learners.method import Monitor
from kb.listing.records import attribute_rows, headline, reduct_rows
from kb.loading import load
from kb.record import OTHERWISE_LABEL
from kb.report import drawing
from kb.report.curves import MOST_CHARTS, find_charts
from kb.report.effects import find_effects
from kb.report.hypergraph import incidence
from kb.report.importance import importances
from kb.report.links import lay_out
from kb.report.privacy import change_without_rows, without_rows
from kb.report.rules import glossary, shown_rules, stage_tables
from kb.report.subject import read_measured
from kb.tables.extras import Weight
from kb.tables.formats.opening import readable_again
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import counted, listed, percent

with needs_extra("report"):
    import jinja2
    from markupsafe import Markup


def report_page(
    base: KnowledgeBase | Location,
    data: Data | None = None,
    *,
    weight: Weight = None,
    target: str | None = None,
    training_rows: bool = False,
    options: ReadOptions = DEFAULTS,
    monitor: Monitor = Monitor(),
) -> str:
    """Returns one HTML page that runs no script and loads nothing. `data` needs the target column.

    `weight` names a column that weighs its rows, or gives their weights. Of several decisions the page lists
    all and measures one: `target`, or else the learned or the last one among those that the data has.
    Where the rules are made of training rows, the page leaves those out unless `training_rows` is set.
    """
    whole = load(base)
    require_data_to_weigh(data, weight)
    monitor.progress("Measuring", 0)
    with readable_again(data) as source:
        subject = read_measured(whole, target, source, options, weight)
        base, rows = subject.base, subject.rows
        hypergraph = _hypergraph(base, source, options)
    rules, is_amount = base.rules, bool(base.rules.target and not base.classes)
    measured = evaluate_rows(base.engine, base.record, rows) if rows else None
    fit, evaluation = (measured, None) if is_amount else (None, measured)
    for text in rows.notes if rows else ():
        monitor.note(text)
    statistics = measured.statistics if measured else base.record.statistics
    if rows:
        examples = Examples(rows.table, base.target, rows.labels, rows.weights)
        statistics = with_band_counts(statistics, rules, examples)
    on_page = whole.rules if training_rows else without_rows(whole.rules)
    shown = shown_rules(on_page, statistics)
    layers = None if rows is None else np.zeros(len(rows.labels), np.int32) if is_amount else rows.labels
    weights = importances(base, statistics, rows)
    names = [each.attribute for each in weights]
    found = find_charts(base, shown_rules(rules, statistics), names, rows, training_rows)
    charts = list(islice(found, MOST_CHARTS + 1))
    pictures = []
    for done, chart in enumerate(charts[:MOST_CHARTS]):
        monitor.progress("Drawing", done, len(charts))
        pictures.append((chart, drawing.draw_chart(chart, layers)))
    attributes = attribute_rows(whole.rules, base.ranges)
    training, validation = base.record.training, base.record.validation
    amount_validation = validation if validation and isinstance(validation.summary, AmountSummary) else None
    validation = None if amount_validation else validation
    validated = validation.curves if validation else ()
    tested = evaluation.curves if evaluation else ()
    # Curves on the training rows would flatter the rules.
    is_new_data = rows is not None and not base.record.was_trained_on(rows.fingerprint)
    return _template(rules.classes).render(
        base=base,
        whole=whole,
        rules=on_page,
        target=rules.target,
        is_amount=is_amount,
        validation=validation,
        amount_validation=amount_validation,
        fit=fit,
        fit_picture=fit and drawing.draw_fit(fit.predictions.outcomes, fit.predictions.predicted),
        has_data=rows is not None,
        diagram=lay_out(whole.rules),
        text=printer.print_rules(on_page),
        hides_rows=on_page != whole.rules,
        costs=base.record.costs_for(rules),
        validation_curves=validation and _curve_pictures(validated, validation.confusion),
        data_curves=evaluation
        and _curve_pictures(tested if is_new_data else (), evaluation.predictions.scored.confusion),
        title=base.reference if base.version else base.name or "Rules",
        today=date.today().isoformat(),
        kb_version=kb.__version__,
        data_name=_name_of(data),
        training_name=training and PurePath(training.source).name,
        evaluation=evaluation,
        data_notes=[each for each in measured.notes if each.code != "training-data"] if measured else (),
        row_count=rows.table.row_count if rows else training and training.row_count,
        decisions=[(each, stage_tables(each, on_page, shown, statistics)) for each in on_page.deciders],
        card=card_if_any(rules, statistics),
        glossary=glossary(on_page, shown),
        is_whole=len(shown) == len(on_page.all_rules),
        otherwise=statistics.get(OTHERWISE_LABEL),
        findings=subject.findings,
        drift=subject.drift,
        lacks_counts=subject.lacks_counts,
        pictures=pictures,
        has_more_charts=len(charts) > MOST_CHARTS,
        importances=weights,
        attributes={row["attribute"]: row for row in attributes},
        declared=[row for row in attributes if row["usually"] or row["clauses"]],
        reduct=reduct_rows(rules),
        **hypergraph,
        **_effects(base, names, rows, validated or tested),
        **_history(whole, training_rows),
    )


def _curve_pictures(curves: Sequence[ClassCurves], confusion: Confusion) -> dict[str, Any] | None:
    if not curves:
        return None
    banded, colours = [each for each in curves if each.bands], _colours(confusion.classes)
    return {
        "curves": curves,
        "roc": drawing.draw_roc(curves, confusion, colours),
        "calibration": drawing.draw_calibration(banded, colours) if banded else None,
    }


def _effects(
    base: KnowledgeBase, names: Sequence[str], rows: Labelled | None, curves: Sequence[ClassCurves]
) -> dict[str, Any]:
    """The effect charts, all on one scale. Of two classes they show one: that of the `curves`, if any."""
    classes = base.rules.classes
    drawn = list(range(min(len(classes) or 1, len(drawing.CLASS_COLOURS))))
    if len(classes) == 2:
        costs = base.record.costs_for(base.rules)
        drawn = [
            classes.index(
                curves[0].name if curves else max(classes[::-1], key=lambda name: costs.get(name, 1))
            )
        ]
    effects = list(find_effects(base, names, rows)) if names else []
    shares = [part[..., drawn] for each in effects for part in (each.shares, each.blank) if part is not None]
    greatest = max((float(np.nanmax(each)) for each in shares), default=1)
    scale = drawing.ValueScale(0, drawing.scale_top(greatest))
    if not classes:
        least = min((float(np.nanmin(each)) for each in shares), default=0)
        margin = (greatest - least) / 12 or abs(least) / 4 or 1
        scale = drawing.ValueScale(least - margin, greatest + margin, is_share=False)
    return {
        "effects": [(each, drawing.draw_effect(each, drawn, scale)) for each in effects],
        "effect_classes": drawn,
        "spell": percent if classes else amount_text,
        "gives_chances": gives_chances(base.rules),
    }


def _colours(classes: Sequence[str]) -> dict[str, str]:
    return dict(zip(classes, drawing.CLASS_COLOURS, strict=False))


def _name_of(data: Data) -> str:
    """What the page calls the data. A file's folder is left out, since it may be private."""
    return PurePath(data).name if isinstance(data, str | PurePath) and data != "-" else "the given table"


def _hypergraph(base: KnowledgeBase, data: Data | None, options: ReadOptions) -> dict[str, Any]:
    reduct = base.rules.reduct
    if reduct is None or reduct.method == "dominance":
        return {"graph": None, "no_graph": ""}
    if data is None:
        advice = "The hypergraph is drawn from a table; give one with " + option("data") + "."
        return {"graph": None, "no_graph": advice}
    from kb.reduction.reduce import stored_hypergraph

    try:
        graph = incidence(stored_hypergraph(base, data, options))
    except KbError as error:
        return {"graph": None, "no_graph": "The hypergraph could not be drawn: " + phrase(error)}
    return {"graph": graph, "graph_picture": drawing.draw_hypergraph(graph) if graph.names else ""}


def _history(base: KnowledgeBase, training_rows: bool) -> dict[str, Any]:
    """The versions up to this one and, if it is an edit, what changed."""
    if base.version is None or not (base.path and base.path.exists()):
        return {"versions": [], "changes": []}
    store = kb.Store(base.path)
    versions = store.history(base.reference)
    changes: list[Change] = []
    if base.record.hand_edited and versions[0].parent:
        changes = find_changes(store.load(f"{base.name}@{versions[0].parent}").rules, base.rules)
    return {
        "versions": versions,
        "changes": changes if training_rows else list(map(change_without_rows, changes)),
    }


def _print_pairs(pairs: Sequence[tuple[str, str | None]]) -> str:
    return ", ".join(f"{name} is missing" if text is None else f"{name} = {text}" for name, text in pairs)


def _as_text(value: object) -> object:
    """Prepares each value that the template prints, and spells out its control characters."""
    if isinstance(value, Note | Phrase):
        value = value.command_line  # The page's reader may not be its maker, so it always names commands.
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(visible, value.split("\n")))
    return "" if value is None else value


class _TemplateCache(jinja2.BytecodeCache):
    """Compiling the templates takes a sixth of a small report's time, so the result is kept on disk."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        if content := self._file(bucket).read():
            bucket.bytecode_from_string(content)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        self._file(bucket).write(bucket.bytecode_to_string())

    def _file(self, bucket: jinja2.bccache.Bucket) -> CachedFile:
        """Jinja checks the template's own text. The settings and filters here are compiled in as well."""
        return CachedFile("template", (bucket.key, sys.version, jinja2.__version__), source_digest(__name__))


def _template(classes: Sequence[str]) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kb.report", "."),
        bytecode_cache=_TemplateCache(),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    colours = _colours(classes)
    environment.filters.update(counted=counted, listed=listed, percent=percent, number=print_number)
    environment.filters.update(
        auc=partial(print_score, "auc"),
        amount=partial(print_score, "cost"),
        whole="{:,}".format,
        figure=amount_text,
        expression=print_expression,
        pairs=_print_pairs,
        headline=lambda validation: headline(validation).removeprefix("accuracy "),
        colour=lambda name: colours.get(name, drawing.OTHER_COLOUR),
    )
    environment.globals.update(
        printer=printer, option=option, commonest_mistakes=commonest_mistakes, coloured=list(colours)
    )
    return environment.get_template("page.html.jinja")
