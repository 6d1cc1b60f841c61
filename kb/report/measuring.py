"""The sections that measure the rules: how right they are, what has moved, and what each attribute does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from kb.engine.outcomes import AmountSummary, Confusion, amount_text, gives_chances, kind_of, print_score
from kb.engine.outcomes.summaries import ClassCurves, commonest_mistakes
from kb.evaluation.evaluate import Evaluation
from kb.evaluation.worth import worth_of_rows
from kb.grammar.messages import option
from kb.listing.layout import PAGE, lay_out
from kb.listing.records import title_of
from kb.record import Validation
from kb.report import drawing
from kb.report.curves import MOST_CHARTS, ThresholdChart, find_charts
from kb.report.describing import for_page, truncated
from kb.report.effects import EffectCurve, Importance, find_effects
from kb.report.subject import Reported
from kb.view import (
    Bar,
    Cell,
    Chart,
    ClassName,
    Code,
    Grid,
    Line,
    Paragraph,
    Part,
    Role,
    Section,
    Styled,
    caution,
    footnote,
    joined,
    plain,
    soft,
    strong,
)
from kb.views import measures
from kb.views.changes import then_and_now
from kb.views.worth import worth_view
from kb.wording import counted, listed, percent

Scores = Mapping[str, float | None]

_MOST_MATRIX_CLASSES = 30
_MOST_ATTRIBUTES, _MOST_RIVALS = 40, 12
_FULL_BAR_INDEX = 0.5
_DATA_OPTION = Code(option("data"))
_IMPORTANCE_HEADINGS = {
    "squared_error": "Squared error added, as a share of the variance",
    "log_loss": "Log loss added",
    "cost": "Cost added for each 100 rows",
    "accuracy": "Accuracy lost, in points",
    None: "Share of the weight",
}


def accuracy(subject: Reported) -> Section:
    base, evaluation, validation = subject.base, subject.evaluation, subject.base.record.validation
    title: Line = kind_of(base.target).words.quality if base.rules.target else "How often it is right"
    parts: list[Part] = []
    if subject.shown.others:
        title = [title, ": ", Styled(base.target.name, "name")]
        scope = "From here on, the figures and charts are of this decision. "
        parts.append(soft(scope, Code(option("target")), " picks another."))
    if base.record.settings.get("balanced") and gives_chances(base.rules):
        cause = "These rules were learned as if all classes were equally common"
        parts.append(caution(f"{cause}, so their chances overstate a rare class."))
    if validation:
        parts.append(Section(list(_validated(validation, subject.costs)), "On rows not learned from"))
    if evaluation:
        parts.append(Section(list(_evaluated(evaluation)), f"On {subject.data_name}"))
    elif not validation:
        advice = f"Give a table whose {'amounts' if subject.is_amount else 'classes'} are known, with "
        parts.append(caution("These rules have not been measured. ", advice, _DATA_OPTION, "."))
    return Section(parts, title, "accuracy")


def _validated(validation: Validation, costs: Mapping[str, float]) -> Iterator[Part]:
    summary = validation.summary
    if isinstance(summary, AmountSummary):
        yield soft(f"Measured by {validation.scheme}.")
        yield from _errors(validation.scores, summary)
        return
    method = "the same method learned again from part of the table, and was tested on the rest"
    yield soft(f"Measured by {validation.scheme}: {method}.")
    yield from _decisions(summary, costs)
    yield _chance_figures(validation.scores, summary, validation.auc_interval)
    yield from _ranking(validation.curves, summary)


def _evaluated(evaluation: Evaluation) -> Iterator[Part]:
    predictions, summary = evaluation.predictions, evaluation.predictions.summary
    notes = [footnote(each) for each in evaluation.notes if each.code != "training-data"]
    yield from _flattery(evaluation)
    if isinstance(summary, AmountSummary):
        yield from _errors(evaluation.scores, summary)
        yield from notes
        if summary.bands:  # Single counts and costs scatter too widely to draw.
            return
        legend = soft(
            "A larger dot is more rows. On the dashed line the amount is right; above it the rules say too "
            "little. The edges take in the outliers."
        )
        fit = drawing.FitChart(predictions.outcomes, predictions.predicted)
        yield Section([Chart("Predicted against actual", fit, [legend])], layout="charts")
        return
    yield from _decisions(summary, evaluation.costs)
    yield _chance_figures(evaluation.scores, predictions.scored.confusion, evaluation.auc_interval)
    if not evaluation.is_training_data:  # Curves on the training rows would flatter the rules.
        yield from _ranking(evaluation.curves, predictions.scored.confusion)
    yield from notes


def _errors(scores: Scores, summary: AmountSummary) -> Iterator[Part]:
    if summary.bands:
        yield from measures.errors(summary, scores, f"on {counted(summary.row_count, 'row')}")
        yield from map(_on_page, measures.lift(summary))
        return
    rmse, mae = (strong(amount_text(scores[name] or 0)) for name in ("rmse", "mae"))
    baseline = f"would have an RMSE of {amount_text(summary.deviation)}"
    if summary.absolute_deviation:
        baseline += f" and an MAE of {amount_text(summary.absolute_deviation)}"
    words: list[Line] = [
        [f"On {counted(summary.row_count, 'row')}, the RMSE is ", rmse, " and the mean error (MAE) is ", mae],
        f". Always answering the mean, {amount_text(summary.mean)}, {baseline}.",
    ]
    if (r2 := scores.get("r2")) is not None:
        words += [" R² is ", strong(f"{r2:.3f}"), ", where 0 is the mean's and 1 is perfect."]
    yield plain(words)


def _decisions(confusion: Confusion, costs: Mapping[str, float]) -> Iterator[Part]:
    right = f"{confusion.right:,} of {counted(confusion.row_count, 'row')} are decided rightly"
    sentences: list[Line] = [
        [f"{right} (", strong(percent(confusion.accuracy)), ")."],
        ["Always answering ", ClassName(confusion.majority), f" would get {percent(confusion.baseline)}."],
    ]
    if confusion.undecided:
        sentences.append(f"{counted(confusion.undecided, 'row')} got no decision, which counts as not right.")
    if confusion.weights:
        sentences.append("Shares and costs weigh the rows; counts do not.")
    if rare := confusion.rare_class:
        found: Line = [
            "The rules find ",
            strong(percent(rare.recall)),
            " of the rare class ",
            ClassName(rare.name),
        ]
        sentences.insert(0, [found, f", with {counted(rare.false_alarms, 'false alarm')}."])
    if costs:
        answer, fixed_cost = confusion.cheapest_answer(costs)
        own, fixed = (print_score("cost", each) for each in (confusion.cost(costs), fixed_cost))
        opening = f"The mistakes cost {own}, against {fixed} for always answering "
        sentences.insert(0, [opening, ClassName(answer), ", the cheapest fixed answer."])
    yield plain(joined(sentences))
    (grid,) = (each for each in measures.classes(confusion) if isinstance(each, Grid))
    by_class = for_page(grid, ["prose", "figure", "bar", "figure", "figure"], "classes")
    yield Section([_mistakes(confusion), by_class], layout="pair")


def _mistakes(confusion: Confusion) -> Part:
    if len(confusion.classes) <= _MOST_MATRIX_CLASSES:
        return Chart("", confusion)
    rows = [(ClassName(own), ClassName(given), count) for own, given, count in commonest_mistakes(confusion)]
    return Grid(["Commonest mistakes", "Decided as", "Rows"], rows, ["word", "word", "figure"])


def _chance_figures(scores: Scores, scored: Confusion, interval: tuple[float, float] | None) -> Paragraph:
    """`scored` is the confusion of the rows on which chances were measured."""
    sentences = [f"Balanced accuracy {percent(scores['balanced_accuracy'])}."]
    if (auc := scores.get("auc")) is not None:
        span = f" (95% interval {interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
        sentences.append(f"AUC {print_score('auc', auc)}{span}.")
    if (loss := scores.get("log_loss")) is not None:
        baseline = f"{scored.baseline_log_loss:.3f} for the class shares alone"
        sentences.append(f"Log loss {loss:.3f}, against {baseline}; lower is better.")
    if (brier := scores.get("brier")) is not None:
        sentences.append(f"Brier {brier:.3f}.")
    return footnote(joined(sentences))


def _ranking(curves: Sequence[ClassCurves], confusion: Confusion) -> Iterator[Section]:
    if not curves:
        return
    areas = (plain(ClassName(c.name), f": AUC {print_score('auc', c.auc)}, KS {c.ks:.3f}") for c in curves)
    legend = soft(
        "The curve runs through every cut-off, and the dot is where the rules decide. The dashed line is "
        "guessing (AUC 0.5), and the top left corner is perfect (AUC 1). KS is the widest gap between the "
        "two shares."
    )
    charts = [Chart("How well it ranks (ROC)", drawing.Roc(curves, confusion), [*areas, legend])]
    if banded := [each for each in curves if each.bands]:
        slopes = (plain(ClassName(c.name), f": slope {c.slope:.2f}") for c in curves if c.slope is not None)
        legend = soft(
            "Each dot is a band of rows with similar chances. On the dashed line the chances are true "
            "(slope 1); under 1 they are too sure, and over 1 too cautious."
        )
        calibration = drawing.Calibration(banded, confusion.classes)
        charts.append(Chart("Whether its chances come true (calibration)", calibration, [*slopes, legend]))
    yield Section(charts, layout="charts")


def cut_offs(subject: Reported) -> Section | None:
    """For two classes. Rules that only flag or pass a row have no cut-off to choose."""
    evaluation = subject.evaluation
    if not evaluation or len(evaluation.curves) != 1:
        return None
    (found,) = evaluation.all_cut_offs.values()
    if len(found.levels) <= 2:
        return None
    basis = soft(f"What each cut-off would do on {subject.data_name}.")
    return Section(
        [basis, *_flattery(evaluation), *map(_on_page, measures.cut_offs(found))], "Cut-offs", "cut-offs"
    )


def fairness(subject: Reported) -> Section | None:
    if not (evaluation := subject.evaluation) or subject.by is None:
        return None
    parts: list[Part] = [*measures.fairness(evaluation.fairness)] if evaluation.fairness else []
    parts += measures.subgroups(evaluation, subject.by, evaluation.subgroups, everything=False)
    return Section(list(map(_on_page, parts)), "Groups and fairness", "fairness")


def worth(subject: Reported) -> Section | None:
    base, rows = subject.base, subject.rows
    if not (rows and subject.evaluation and len(base.rules.rules) > 0 and subject.lists_every_rule):
        return None
    _, *parts = worth_view(worth_of_rows(base.rules, base.record, rows), everything=True)
    return Section(
        [*_flattery(subject.evaluation), *map(_on_page, parts)], "What each rule is worth", "worth"
    )


def _flattery(evaluation: Evaluation) -> Iterator[Paragraph]:
    if evaluation.is_training_data:
        yield caution("The rules were learned from these very rows, so expect less on new ones.")


def _on_page(part: Part) -> Part:
    """A part that the terminal shows too. Each of its tables has names first, and then figures or words."""
    if isinstance(part, Section):
        return replace(part, parts=list(map(_on_page, part.parts)))
    if not isinstance(part, Grid):
        return part
    roles: list[Role] = ["figure" if place else "text" for place in range(len(part.headings))]
    return for_page(part, roles, "figures")


def drift(subject: Reported) -> Section | None:
    title, found = "Has the population moved?", subject.drift
    if subject.lacks_counts:
        fault = "This version has no stored counts that are still true, so nothing was compared. "
        return Section(
            [caution(fault, Code("kb drift " + option("reference").command_line), " compares two tables.")],
            title,
            "drift",
        )
    if not found:
        return None
    rows: list[list[Cell]] = [
        [
            each.title,
            Bar(f"{each.psi:.3f}", min(each.psi / _FULL_BAR_INDEX, 1)),
            Styled(each.verdict, "caution" if each.verdict in ("moderate", "large") else "soft"),
            then_and_now(each.missing_then, each.missing_now),
            then_and_now(each.unseen_then, each.unseen_now),
            list(map(plain, each.moved)),
        ]
        for each in found.shifts[:_MOST_ATTRIBUTES]
    ]
    headings = ["Attribute or result", "Stability index", "Shift", "Missing", "Unseen", "What moved"]
    legend: list[Line] = [
        Styled("The population stability index", "term"),
        " is 0 where nothing has moved. By custom, under 0.1 is stable and over 0.25 is a large shift. "
        "For a result, missing means undecided or refused.",
    ]
    if smaller := found.shifts[_MOST_ATTRIBUTES:]:
        legend += [" ", Code("kb drift"), f" lists the {len(smaller):,} smaller shifts."]
    compared = soft(
        f"The {counted(found.row_count, 'row')} of {subject.data_name} (now), "
        f"against the {found.reference_row_count:,} of the training table (then)."
    )
    grid = Grid(headings, rows, ["key", "bar", "word", "figure", "figure", "prose"], "drift")
    return Section([compared, *map(caution, found.notes), grid, footnote(legend)], title, "drift")


def importance(subject: Reported) -> Section | None:
    if not (ranked := subject.importances):
        return None
    record, names = subject.base.record, [each.attribute for each in ranked]
    folded = record.validation
    if subject.is_amount or not (folded and folded.folds > 1 and folded.attribute_folds):
        folded = None
    parts: list[Part]
    if ranked[0].measure or folded or len(ranked) == 1 or ranked[0].weight != ranked[-1].weight:
        parts = list(_ranked_attributes(subject, folded))
    else:
        opening = "The rules use these attributes alike, so only a table ("
        parts = [plain(opening, _DATA_OPTION, f") can tell which matter most: {listed(names, 100)}.")]
    if folded:
        parts.append(_chosen_in_folds(folded.attribute_folds, names))
    if unused := [name for name, row in subject.attributes.items() if not row["rules"]]:
        parts.append(footnote(f"No rule uses {listed(unused, _MOST_ATTRIBUTES)}."))
    if record.training and (left_out := list(record.training.left_out)):
        parts.append(footnote(f"Left out of learning: {listed(left_out, _MOST_ATTRIBUTES)}."))
    return Section(parts, "Attribute importance", "importance")


def _ranked_attributes(subject: Reported, folded: Validation | None) -> Iterator[Part]:
    ranked, measure = subject.importances, subject.importances[0].measure
    columns: dict[str, Role] = {"Attribute": "key", "Values": "prose", "Rules": "figure"}
    columns[_IMPORTANCE_HEADINGS[measure]] = "bar"
    method = (
        "Each rule's weight (its rows times its points, where it has those), shared among the attributes "
    )
    method += "that it tests."
    if measure:
        method = (
            f"How much worse the rules do on {subject.data_name} when one attribute's values are shuffled "
        )
        method += "among the rows."
        columns["Amounts changed" if subject.is_amount else "Decisions changed"] = "figure"
    if folded:
        columns["Chosen in folds"] = "figure"
    rows = []
    for each in ranked[:_MOST_ATTRIBUTES]:
        about = subject.attributes[each.attribute]
        values = Styled(truncated(about["values"] or about["type"], 60), "soft")
        row: list[Cell] = [
            title_of(subject.whole.rules.attribute_by_name[each.attribute]),
            values,
            each.rule_count,
            _weight_bar(each, ranked[0].weight),
        ]
        if measure:
            row.append(percent(each.changed))
        if folded:
            count = folded.attribute_folds.get(each.attribute, 0)
            chosen = f"{count} of {folded.folds}"
            row.append(Styled(chosen, "caution") if 2 * count < folded.folds else chosen)
        rows.append(row)
    yield soft(f"{method} This shows what the rules lean on, not what causes the outcome.")
    yield Grid(list(columns), rows, list(columns.values()), "importance")
    if lesser := ranked[_MOST_ATTRIBUTES:]:
        yield footnote(f"The rules use {counted(len(lesser), 'lesser attribute')} too.")


def _weight_bar(own: Importance, greatest: float) -> Bar:
    if own.measure in (None, "squared_error"):
        text = percent(max(own.weight, 0))
    else:
        text = f"{own.weight:z.3f}" if own.measure == "log_loss" else f"{100 * own.weight:z.1f}"
    return Bar(text, own.weight / greatest if own.weight > 0 else 0)


def _chosen_in_folds(folds: Mapping[str, int], used: Sequence[str]) -> Paragraph:
    words: list[Line] = [
        Styled("Chosen in folds", "term"),
        " is how often the attribute came back when the rules were learned again from part of the table. "
        "One that seldom does may be luck.",
    ]
    if rivals := [(Styled(name, "name"), f" ({count})") for name, count in folds.items() if name not in used]:
        ending = " and others." if rivals[_MOST_RIVALS:] else "."
        words += [" Some folds also chose ", joined(rivals[:_MOST_RIVALS], ", "), ending]
    return footnote(words)


def effects(subject: Reported) -> Section | None:
    base, names = subject.base, [each.attribute for each in subject.importances]
    if not names or base.target.is_date or not (curves := list(find_effects(base, names, subject.rows))):
        return None
    cases = f"a sample of {subject.data_name}" if subject.rows else "cases drawn from their typical values"
    legend = soft(
        "Each chart sets one attribute to each of its values in turn, with all the rules together, and "
        f"leaves the others as they are in {cases}. The diamond is where a blank falls. "
        "All charts share one scale."
    )
    drawn = _drawn_classes(subject)
    if subject.is_amount:
        axis = plain(
            "Mean of ",
            strong(base.target.label or base.target.name),
            f", in {base.target.unit or 'its own units'}",
        )
    else:
        measure = "Mean chance of " if gives_chances(base.rules) else "Share of cases decided as "
        axis = plain(measure, joined(ClassName(base.classes[index]) for index in drawn))
    scale = drawing.shared_scale(curves, drawn, is_share=not subject.is_amount)
    charts = [
        Chart(
            title_of(each.axis),
            drawing.EffectChart(each, drawn, scale),
            [_effect_caption(each, drawn, scale.is_share)],
        )
        for each in curves
    ]
    parts: list[Part] = [legend, axis, Section(charts, layout="small charts")]
    if len(curves) < len(names):
        count = f"{len(curves)} of the {counted(len(names), 'attribute')}"
        parts.append(footnote(f"These are {count}, the most important first."))
    return Section(parts, "What each attribute does", "effects")


def _drawn_classes(subject: Reported) -> list[int]:
    """The columns of an effect that are drawn. Two classes mirror each other, so one is enough."""
    classes = subject.base.classes
    if len(classes) == 2:
        return [classes.index(subject.class_of_interest)]
    return list(range(min(len(classes) or 1, len(drawing.CLASS_COLOURS))))


def _effect_caption(effect: EffectCurve, drawn: Sequence[int], is_share: bool) -> Paragraph:
    def spelled(value: float) -> str:
        return percent(float(value)) if is_share else amount_text(float(value))

    sentences, shares = [], effect.shares[:, drawn[0]]
    if len(drawn) == 1:
        sentences.append(f"Between {spelled(np.nanmin(shares))} and {spelled(np.nanmax(shares))}.")
    if effect.blank is None:
        sentences.append("A blank is refused." if effect.axis.required else "A blank gets no decision.")
    elif len(drawn) == 1:
        sentences.append(f"A blank: {spelled(effect.blank[drawn[0]])}.")
    if 0 < len(effect.categories) < len(effect.axis.categories):
        sentences.append(f"{len(effect.categories)} of {len(effect.axis.categories):,} values.")
    return soft(joined(sentences))


def thresholds(subject: Reported) -> Section | None:
    base, rows, names = subject.base, subject.rows, [each.attribute for each in subject.importances]
    shown = lay_out(base.rules, subject.statistics, PAGE).shown
    found = find_charts(base, shown, names, rows, subject.training_rows)
    if not (charts := list(islice(found, MOST_CHARTS + 1))):
        return None
    labels, classes = None, []
    behind: Line = ["With ", _DATA_OPTION, ", the rows are drawn behind the lines."]
    if rows and subject.evaluation:
        labels, stacking = np.zeros(len(rows.labels), np.int32), ""
        if not subject.is_amount:
            labels, stacking = rows.labels, ", stacked by true class"
            classes = list(drawing.class_colours(base.classes))
            if len(subject.evaluation.confusion.classes) > len(classes):
                classes.append("(the other classes)")
        behind = f"Behind the lines are the rows of {subject.data_name}{stacking}; "
        behind += "the end bars take in the outliers."
    parts: list[Part] = [
        soft("Each line shows how far a test holds, from 0 (not at all) to 1 (fully). ", behind)
    ]
    if classes:
        parts.append(plain(joined(map(ClassName, classes))))
    drawn = [Chart(title_of(c.axis), drawing.Thresholds(c, labels), _tests(c)) for c in charts[:MOST_CHARTS]]
    parts.append(Section(drawn, layout="charts"))
    if len(charts) > MOST_CHARTS:
        parts.append(
            footnote(f"These are the first {MOST_CHARTS} charts, of the attributes that matter most.")
        )
    return Section(parts, "Thresholds and terms", "thresholds")


def _tests(chart: ThresholdChart) -> list[Paragraph]:
    return [
        plain(Styled(str(number), "number"), " ", Code(each.text), " ", Styled(listed(each.rules, 6), "soft"))
        for number, each in enumerate(chart.curves, 1)
    ]
