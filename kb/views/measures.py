"""The pieces in which measures are shown: accuracy, classes, confusion, errors, cut-offs and subgroups.

`width` is the number of columns that a screen has. A page needs none.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_FLOOR, Context
from itertools import groupby
from typing import TYPE_CHECKING

from kb.engine.outcomes import MEASURES, AmountSummary, Confusion, amount_text, score_text
from kb.engine.outcomes.amounts import PRODUCT_MEASURES
from kb.engine.outcomes.summaries import commonest_mistakes, share
from kb.grammar.messages import command_hint
from kb.grammar.problems import display_width
from kb.view import Bar, Cell, Chart, ClassName, Grid, Paragraph, Part, Section, soft
from kb.wording import counted, listed, percent

if TYPE_CHECKING:
    from kb.engine.outcomes.summaries import ClassCurves
    from kb.evaluation.cutoffs import CutOff, CutOffs
    from kb.evaluation.evaluate import Evaluation
    from kb.evaluation.fairness import Fairness, GroupRate
    from kb.evaluation.subgroups import Subgroup

_COLUMN_GAP = 2
_ROUNDED_DOWN = Context(4, ROUND_FLOOR)


def share_bar(part: float | None) -> Bar | None:
    return None if part is None else Bar(percent(part), part)


def errors(summary: AmountSummary, scores: Mapping[str, float | None], where: str) -> Iterator[Paragraph]:
    """How far amounts were off, beside how far their mean is. A tariff is measured by its deviance."""
    if summary.bands:
        yield Paragraph(f"Deviance saved {score_text('d2', scores['d2']) or 'undefined'} {where}", "strong")
        yield Paragraph(
            f"Gini {scores['gini']:z.3f}; actual over expected {_ratio(summary.actual_to_expected)}"
        )
        yield soft("One rate for every row would save 0% of the Poisson deviance, with a Gini of 0.")
        return
    yield Paragraph(f"R² {score_text('r2', scores['r2']) or 'undefined'} {where}", "strong")
    for name, baseline in (("mae", summary.absolute_deviation), ("rmse", summary.deviation)):
        error = f"{MEASURES[name].heading} {score_text(name, scores[name])}"
        yield Paragraph(f"{error}, against {amount_text(baseline)} by always answering the mean")
    yield Paragraph(f"The mean is {amount_text(summary.mean)}. Its R² is 0, and 1 is perfect.", "soft")


def lift(summary: AmountSummary) -> Iterator[Section]:
    """Actual against expected, in bands of about equal exposure. Only a tariff has these."""
    if len(summary.bands) < 2:
        return
    rows: list[list[Cell]] = []
    for number, each in enumerate(summary.bands, 1):
        rates = (amount_text(total / each.exposure) for total in (each.expected, each.actual))
        rows.append([number, each.rows, *rates, _ratio(share(each.actual, each.expected))])
    grid = Grid(["band", "rows", "expected rate", "actual rate", "actual / expected"], rows)
    legend = soft("The bars are the actual rates, and the line is what the rules expect.")
    yield Section([Chart("", summary, [legend]), grid], "Lift: from the lowest rates to the highest")


def _ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.3f}"


def shown_measures(multiplies: bool) -> tuple[str, ...]:
    """The measures that a table has columns for."""
    return PRODUCT_MEASURES if multiplies else ("accuracy", "cost", "auc", "log_loss", "r2", "mae", "rmse")


def decisions(
    confusion: Confusion, costs: Mapping[str, float], auc: float | None, where: str, refused: int = 0
) -> Iterator[Paragraph]:
    """The measure that matters, and then accuracy. `refused` counts the undecided rows that were refused."""
    leads = [*_cost(confusion, costs, where)] if costs else [*_rare_class(confusion, auc, where)]
    yield from leads
    accuracy = f"Accuracy {percent(confusion.accuracy)}"
    yield Paragraph(accuracy) if leads else Paragraph(f"{accuracy} {where}", "strong")
    majority = confusion.majority
    baseline = f"Baseline {percent(confusion.baseline)}, by always answering {majority}, the majority"
    if costs:
        baseline += f", which costs {confusion.cost_of_always(majority, costs):,.10g}"
    yield Paragraph(baseline)
    lines = [
        f"{word} {percent(rows / confusion.row_count)} ({counted(rows, 'row')})"
        for word, rows in (("Undecided", confusion.undecided - refused), ("Refused", refused))
        if rows
    ]
    if lines and confusion.undecided < confusion.row_count:
        right = confusion.accuracy / (1 - confusion.undecided_share)
        lines[-1] += f"; of the rest, {percent(right)} are right"
    yield from map(Paragraph, lines)
    if (
        costs
        and confusion.accuracy < confusion.baseline
        and confusion.cost(costs) < confusion.cheapest_answer(costs)[1]
    ):
        yield Paragraph(
            "Accuracy is below the baseline because the rules accept cheap mistakes to avoid dear ones."
        )


def _cost(confusion: Confusion, costs: Mapping[str, float], where: str) -> Iterator[Paragraph]:
    total, (answer, least) = confusion.cost(costs), confusion.cheapest_answer(costs)
    yield Paragraph(
        f"Cost {total:,.10g}, against {least:,.10g} by always answering {answer}, {where}", "strong"
    )
    prices = ", ".join(f"a missed {name} costs {cost:g}" for name, cost in costs.items())
    undecided = "; a row without a decision counts as missed" if confusion.undecided else ""
    yield Paragraph(f"  ({prices}; other mistakes 1{undecided})")


def _rare_class(confusion: Confusion, auc: float | None, where: str) -> Iterator[Paragraph]:
    """How much of a rare class is found or, if no row is flagged, how well its rows are ranked."""
    if not (rare := confusion.rare_class):
        return
    if rare.precision is not None:
        lead = f"Recall {percent(rare.recall)} and precision {percent(rare.precision)} for {rare.name},"
    else:
        lead = f"Recall {percent(0)} for {rare.name}," if auc is None else f"AUC {auc:.3f}"
    yield Paragraph(f"{lead} {where}", "strong")
    actual, flagged = confusion.class_totals[rare.name] / confusion.total, confusion.decided_share(rare.name)
    yield Paragraph(f"  ({percent(actual)} of rows are {rare.name}, and the rules flag {percent(flagged)})")


def classes(confusion: Confusion, limit: int | None = None) -> Iterator[Part]:
    """Each class's recall and precision. Past `limit`, only the classes with most rows missed."""
    results = confusion.by_class()
    worst = set(sorted(results, key=lambda each: each.found - each.rows)[:limit])
    rows = [
        (ClassName(each.name), f"{each.found:,} of {each.rows:,}", share_bar(each.recall))
        + (each.false_alarms, share_bar(each.precision))
        for each in results
        if each in worst
    ]
    yield Grid(["class", "found", "recall", "false alarms", "precision"], rows)
    if len(worst) < len(results):
        yield Paragraph(f"These are the {len(worst)} of {len(results):,} classes with most rows missed.")


def confusion_matrix(
    confusion: Confusion, undecided: str = "undecided", width: float = math.inf
) -> Iterator[Part]:
    """The matrix where it fits, else the commonest mistakes. `undecided` is the heading for no decision."""
    answers = [*confusion.classes, undecided] if confusion.undecided else confusion.classes
    headings = ["actual \\ decided", *answers]
    rows: list[list[str | int]] = [
        [name, *row[: len(answers)]] for name, row in zip(confusion.classes, confusion.counts, strict=True)
    ]
    widths = (max(len(str(cell)) for cell in column) for column in zip(headings, *rows, strict=True))
    if sum(each + 1 + _COLUMN_GAP for each in widths) <= width:  # One more allows for a thousands separator.
        yield Grid(headings, rows)
    elif mistakes := commonest_mistakes(confusion):
        yield Paragraph(
            "The commonest mistakes" + command_hint(" (--format json has the whole confusion matrix)") + ":"
        )
        yield Grid(["actual", "decided", "rows"], mistakes)


def against_shares(log_loss: float | None, confusion: Confusion) -> str:
    return f"{log_loss:.3f} (the class shares alone give {confusion.baseline_log_loss:.3f})"


def chance_figures(result: Evaluation) -> Iterator[Paragraph]:
    """How well the chances rank the rows, and how well they are calibrated."""
    if result.auc is not None:
        interval = result.auc_interval
        within = f", 95% interval {interval[0]:.3f} to {interval[1]:.3f}" if interval else ""
        ks = "" if result.ks is None else f"; KS {result.ks:.3f}"
        yield Paragraph(f"AUC {result.auc:.3f}{within} (0.5 is chance, 1 is perfect){ks}")
    if result.log_loss is not None:
        loss = against_shares(result.log_loss, result.predictions.scored.confusion)
        yield Paragraph(f"Log loss {loss}; Brier {result.brier:.3f}")
    if (slope := result.calibration_slope) is not None:
        yield Paragraph(f"Calibration slope {slope:.2f} (1 is right, and less is overconfident)")


def chance_tables(result: Evaluation, everything: bool) -> Iterator[Section]:
    """Calibration and cut-offs. Several classes get a line each, and their tables only with `everything`."""
    curves = [each for each in result.curves if each.bands or everything]
    if len(curves) > 1:
        yield Section([ranking(curves)])
    if len(curves) > 1 and not everything:
        return
    for each in curves:
        if each.bands:
            yield Section(
                [calibration(each)], f"Calibration: how many rows are {each.name}, by their chance of it"
            )
        yield from cut_offs(result.all_cut_offs[each.name])


def ranking(curves: Sequence[ClassCurves]) -> Grid:
    rows = [
        (ClassName(each.name), f"{each.auc:.3f}", f"{each.ks:.3f}", each.slope and f"{each.slope:.2f}")
        for each in curves
    ]
    return Grid(["against the rest", "AUC", "KS", "calibration slope"], rows)


def calibration(curves: ClassCurves) -> Grid:
    rows = [(percent(band.chance), percent(band.observed), band.rows) for band in curves.bands]
    return Grid(["mean chance", "observed", "rows"], rows)


def cut_offs(found: CutOffs, cuts: Sequence[CutOff] = ()) -> Iterator[Section]:
    """The rows on each side of these cut-offs, or else of the usual ones."""
    cuts, name, measure = cuts or found.table, found.name, "chance" if found.are_chances else "score"
    # A cut-off that was rounded up would no longer flag the rows at that very chance.
    chances = [f"{float(_ROUNDED_DOWN.create_decimal(repr(cut.chance))):g}" for cut in cuts]

    def shares(*fields: str) -> list[list[str]]:
        return [[own.replace("_", " "), *(percent(getattr(cut, own)) for cut in cuts)] for own in fields]

    flagging = [[f"{measure} >=", *chances], *shares("flagged", "recall", "precision", "false_alarm_rate")]
    if any(cut.points is not None for cut in cuts):
        flagging.insert(1, ["at points", *("" if cut.points is None else f"{cut.points:g}" for cut in cuts)])
    yield Section([_from_columns(flagging)], f"Cut-offs: flagging rows as {name}")
    accepting = [[f"{measure} <", *chances], *shares("accepted")]
    accepting.append([f"rate of {name}", *(percent(cut.bad_rate) for cut in cuts)])
    if found.value:
        accepting.append([found.value, *(amount_text(cut.value or 0) for cut in cuts)])
        accepting.append([f"of which {name}", *(amount_text(cut.bad_value or 0) for cut in cuts)])
    yield Section([_from_columns(accepting)], "Cut-offs: accepting the other rows")


def fairness(found: Fairness, everything: bool = False) -> Iterator[Section]:
    """A table for each decision. kb cannot know which is the favourable one, so the reader judges."""
    from kb.evaluation.fairness import FOUR_FIFTHS
    from kb.evaluation.subgroups import MOST_LINES

    for decision, own in groupby(found.rates, key=lambda each: each.decision):
        rates = list(own)
        largest = set(sorted(rates, key=lambda each: -each.rows)[: None if everything else MOST_LINES])
        rows = [_fairness_row(each) for each in rates if each in largest]
        headings = [found.column, "rows", "rate", "ratio", "95% interval"]
        parts: list[Part] = [Grid(headings, rows, ["key", "figure", "figure", "figure", "figure"])]
        if low := [each.group for each in rates if each.interval and each.interval[1] < FOUR_FIFTHS]:
            parts.append(
                soft(f"Clearly under four fifths, which matters if {decision} is favourable: {listed(low)}")
            )
        yield Section(
            parts, f"Fairness: the rate of {decision}, and its ratio to that of {rates[0].reference}"
        )


def _fairness_row(own: GroupRate) -> list[Cell]:
    ratio = None if own.ratio is None else f"{own.ratio:.2f}"
    interval = "{:.2f} to {:.2f}".format(*own.interval) if own.interval else None
    return [own.group, own.rows, percent(own.rate), ratio, interval]


def subgroups(
    result: Evaluation, column: str, groups: Sequence[Subgroup], everything: bool, width: float = math.inf
) -> Iterator[Part]:
    """A line for each subgroup, in two tables if one would be too wide."""
    from kb.evaluation.subgroups import MOST_LINES

    largest = sorted(groups, key=lambda each: -each.rows)[: None if everything else MOST_LINES]
    names = {each.name for each in largest}
    shown = [each for each in groups if each.name in names]
    labels = [column, *(each.name for each in shown)]
    scores = [["rows", *(f"{each.rows:,}" for each in shown)]] + [
        [MEASURES[own].heading, *(score_text(own, each.scores[own]) for each in shown)]
        for own in shown_measures(result.predictions.multiplies)
        if result.scores.get(own) is not None
    ]
    details = [[f"mean {own}", *(amount_text(each.means[own]) for each in shown)] for own in shown[0].means]
    if result.predictions.multiplies:
        details.append(["actual / expected", *(_ratio(each.actual_to_expected) for each in shown)])
    title = whole_title = details_title = f"By {column}"
    if len(result.curves) == 1:
        name = result.curves[0].name
        details = [
            [own, *(percent(each.classes[name][own]) for each in shown)]
            for own in ("actual", "decided", "recall", "precision")
        ]
        whole_title, details_title = f"{title}; the last four columns are for {name}", f"{title}, for {name}"
    whole = [labels, *scores, *details]
    if details and sum(max(map(display_width, cells)) + _COLUMN_GAP for cells in whole) - _COLUMN_GAP > width:
        yield Section([_from_columns([labels, *scores])], title)
        yield Section([_from_columns([labels, *details])], details_title)
    else:
        yield Section([_from_columns(whole)], whole_title)
    if len(shown) < len(groups):
        count = f"These are the {len(shown)} largest of {len(groups):,}"
        yield Paragraph(count + command_hint("; --all lists them all") + ".")


def _from_columns(columns: Sequence[Sequence[str]]) -> Grid:
    headings, *rows = zip(*columns, strict=True)
    return Grid(headings, rows)
