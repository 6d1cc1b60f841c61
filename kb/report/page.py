"""The page: its header, and its sections in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date
from importlib.resources import files
from os import PathLike
from pathlib import PurePath

import kb
from kb.base import KnowledgeBase
from kb.changes.diff import require_data_to_weigh
from kb.engine.outcomes import AmountSummary, Confusion, amount_text, print_score
from kb.files import Location
from kb.grammar.messages import KbError, option
from kb.grammar.model import Target
from kb.grammar.phrases import print_value
from kb.learners.method import Monitor
from kb.loading import load
from kb.report import describing, listing, measuring
from kb.report.markup import Drawer, Html, tag
from kb.report.subject import Reported, read_subject
from kb.tables.extras import Weight
from kb.tables.formats.opening import readable_again
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.view import ClassName, Line, Paragraph, Section, Styled, Tone, joined, soft, strong
from kb.wording import counted, percent

SECTIONS = (
    describing.warnings,
    describing.links,
    describing.card,
    listing.rules,
    describing.examples,
    measuring.accuracy,
    measuring.cut_offs,
    measuring.fairness,
    measuring.worth,
    measuring.drift,
    measuring.importance,
    measuring.effects,
    describing.declarations,
    measuring.thresholds,
    describing.reduct,
    describing.history,
    describing.full_text,
)
"""Each gives a `Section` about a `Reported`, or None if it has nothing to say."""

_MOST_DECISIONS, _MOST_CLASSES, _MOST_TILES = 12, 30, 3
_FLATTERS = "the training data, so it flatters"
_HEAD = Html("""
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
""")


def report_page(
    base: KnowledgeBase | Location,
    data: Data | None = None,
    *,
    weight: Weight = None,
    target: str | None = None,
    by: str | None = None,
    value: str | None = None,
    training_rows: bool = False,
    options: ReadOptions = DEFAULTS,
    monitor: Monitor = Monitor(),
) -> str:
    """Returns one HTML page that runs no script and loads nothing. `data` needs the target column.

    `weight` names a column that weighs its rows, or gives their weights. Of several decisions the page lists
    all and measures one: `target`, or else the learned or the last one among those that the data has.
    `by` names a column whose groups are compared, and `value` one of money, as in `evaluate`.
    Where the rules are made of training rows, the page leaves those out unless `training_rows` is set.
    """
    whole = load(base)
    whole.require_no_errors()
    require_data_to_weigh(data, weight)
    for keyword, name in {"by": by, "value": value}.items():
        if data is None and name is not None:
            raise KbError(
                "bad-option", option(keyword) + " names a column of " + option("data") + "; give that too"
            )
    monitor.progress("Measuring", 0)
    with readable_again(data) as source:
        subject = read_subject(
            whole, target, source, _name_of(data), options, weight, training_rows, by, value
        )
        for text in subject.rows.notes if subject.rows else ():
            monitor.note(text)
        sections = [section for build in SECTIONS if (section := build(subject))]
    drawer, drawn = Drawer(subject.base.rules.classes), []
    for done, section in enumerate(sections):
        monitor.progress("Drawing", done, len(sections))
        drawn.append(drawer.draw(section))
    title = whole.reference if whole.version else whole.name or "Rules"
    style = files("kb.report").joinpath("page.css").read_text(encoding="utf-8")
    head = tag("head", _HEAD, tag("title", f"{title}: rule report"), tag("style", Html(style)))
    kicker = tag("p", f"Rule report · {date.today().isoformat()}", css="kicker")
    header = tag("header", kicker, tag("h1", title), drawer.draw(overview(subject)))
    body = tag("body", header, tag("main", drawn), tag("footer", f"Written by kb {kb.__version__}."))
    return "<!doctype html>\n" + tag("html", head, body, lang="en")


def _name_of(data: Data | None) -> str:
    """What the page calls the data. A file's folder is left out, since it may be private."""
    return PurePath(data).name if isinstance(data, str | PathLike) and data != "-" else "the given table"


def overview(subject: Reported) -> Section:
    """What the rules decide, how they were made, and their main figures."""
    targets = (
        each.target
        for each in (*subject.shown.other_results, *subject.shown.deciders[-1:])[-_MOST_DECISIONS:]
    )
    leads = [_decides(each, each == subject.base.rules.target) for each in targets]
    tiles = Section([*_score_tiles(subject), *_count_tiles(subject)], layout="tiles")
    return Section([*leads, soft(_origin(subject)), tiles])


def _decides(target: Target, is_measured: bool) -> Paragraph:
    results: list[Line] = [ClassName(name, is_measured) for name in target.classes[:_MOST_CLASSES]]
    if more := target.classes[_MOST_CLASSES:]:
        results.append(f"and {len(more):,} more")
    if not target.classes:
        ends = (("at least", target.lowest), ("at most", target.highest))
        column = target.as_attribute()
        limits = (f"{words} {print_value(end, column)}" for words, end in ends if end is not None)
        kind = "a date" if target.is_date else f"an amount in {target.unit}" if target.unit else "an amount"
        results.append(", ".join([kind, *limits]))
    order = ", from worst to best" if target.ordered else ""
    return Paragraph(["Decides ", strong(target.label or target.name), f"{order}: ", joined(results)], "lead")


def _origin(subject: Reported) -> str:
    record = subject.base.record
    if not record.method:
        return (
            "" if subject.whole.record.method else "Read from rule text, with no record of how it was made."
        )
    text = f"Learned by the {record.method} method"
    if record.training:
        text += f" from {counted(record.training.row_count, 'row')}"
        if "." in (name := PurePath(record.training.source).name):
            text += f" of {name}"
    if record.hand_edited:
        text += ", then edited by hand"
    return f"{subject.base.target.name}: {text}." if subject.shown.others else f"{text}."


def _score_tiles(subject: Reported) -> Iterator[Paragraph]:
    """The figures on the training rows give way to those of a validation."""
    validation, evaluation = subject.base.record.validation, subject.evaluation
    if validation and isinstance(validation.summary, AmountSummary):
        figure, label, baseline = _amount_figure(validation.summary, validation.scores)
        yield _tile(figure, f"{label} on rows not learned from", baseline)
    elif validation:
        where = "on rows not learned from"
        yield from _class_tiles(subject, validation.confusion, validation.scores.get("auc"), where)
    if not evaluation or (validation and evaluation.is_training_data):
        return
    summary, where = evaluation.predictions.summary, f"on {subject.data_name}"
    if isinstance(summary, AmountSummary):
        figure, label, baseline = _amount_figure(summary, evaluation.scores)
    else:
        (figure, label, baseline), *_ = _class_figures(subject, summary, evaluation.auc)
        label = f"{subject.base.target.name} {label}" if subject.shown.others else label
    yield _tile(figure, f"{label} {where}", _FLATTERS if evaluation.is_training_data else baseline)


def _amount_figure(summary: AmountSummary, scores: Mapping[str, float | None]) -> tuple[str, str, Line]:
    if summary.bands:
        return percent(scores["d2"] or 0), "deviance saved", f"Gini {scores['gini']:z.3f}"
    return amount_text(scores["rmse"] or 0), "RMSE", f"{amount_text(summary.deviation)} if always the mean"


def _class_tiles(
    subject: Reported, confusion: Confusion, auc: float | None, where: str
) -> Iterator[Paragraph]:
    for place, (figure, label, baseline) in enumerate(_class_figures(subject, confusion, auc)[:_MOST_TILES]):
        yield _tile(figure, f"{label} {'on those rows' if place else where}", baseline)


def _class_figures(subject: Reported, confusion: Confusion, auc: float | None) -> list[tuple[str, str, Line]]:
    """Each figure with its label and what to compare it with. The one that matters most comes first."""
    leads: list[tuple[str, str, Line]] = []
    if costs := subject.costs:
        answer, cost = confusion.cheapest_answer(costs)
        always: Line = [f"{print_score('cost', cost)} if always ", Styled(answer, "name")]
        leads.append((print_score("cost", confusion.cost(costs)), "cost of the mistakes", always))
    if (rare := confusion.rare_class) and (rare.precision is not None or auc is None):
        flags = (
            f"{percent(rare.precision)} of its flags are right"
            if rare.precision is not None
            else "no row is flagged"
        )
        leads.append((percent(rare.recall), f"of {rare.name} found", flags))
    always = [f"{percent(confusion.baseline)} if always ", Styled(confusion.majority, "name")]
    accuracy = (percent(confusion.accuracy), "right", always)
    ranking = [] if auc is None else [(print_score("auc", auc), "AUC", "0.5 is guessing; 1 is perfect")]
    return [*leads, *ranking, accuracy] if costs or rare else [accuracy, *ranking]


def _count_tiles(subject: Reported) -> Iterator[Paragraph]:
    whole, findings = subject.whole, subject.findings
    used = len(whole.rules.used_attributes if whole.rules.others else subject.importances)
    size = f"{counted(whole.condition_count, 'condition')} on {counted(used, 'attribute')}"
    count, noun = counted(whole.rule_count, "rule").split()
    yield _tile(count, noun, size, "plain")
    count, noun = counted(len(findings), "problem" if findings.errors else "warning").split()
    yield _tile(count, noun, "from kb's checks", "caution" if findings else "plain")


def _tile(figure: str, label: str, comparison: Line, tone: Tone = "strong") -> Paragraph:
    return Paragraph([strong(figure), label, Styled(comparison, "small")], tone)
