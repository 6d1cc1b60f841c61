"""What learning, validation and evaluation found. Each kind of outcome has a class here that shows it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kb.engine.outcomes import MEASURES, AmountSummary, amount_text, kind_of
from kb.engine.outcomes.summaries import filled_cells
from kb.grammar.messages import Note, Text, command_hint, option
from kb.grammar.model import RuleSet, Target
from kb.learners.method import GOAL_KINDS
from kb.record import Validation
from kb.view import Grid, Paragraph, Part, Section
from kb.views import measures
from kb.wording import counted, listed, percent

if TYPE_CHECKING:
    from kb.base import KnowledgeBase
    from kb.evaluation.evaluate import Evaluation

BALANCED = "The chances assume that all classes are equally common, so they overstate the rarer ones."
SHOWN_CLASSES = 30
SHOWN_MISTAKES = 5
LEAST_EXPLAINED = 0.02
RARELY_FOUND = 0.6
FEWEST_ROWS = 10
"""Costs are suggested for a rare class whose recall is below RARELY_FOUND, on at least FEWEST_ROWS rows."""
FIGURE_COLUMNS = ("measure", "subject", "value")

_Costs = Mapping[str, float]
_Figure = tuple[str, str | None, object]


class ClassViews:
    def target(self, target: Target) -> str:
        return f"Classes: {listed(target.classes)}"

    def baseline(self, score: float) -> str:
        return f"always answering the majority class: {percent(score)}"

    def validation(self, found: Validation, where: str, costs: _Costs, balanced: bool) -> Iterator[Part]:
        confusion, scores, figures = found.confusion, found.scores, []
        yield from measures.decisions(confusion, costs, scores.get("auc"), where)
        if scores.get("auc") is not None:
            figures.append(f"AUC {scores['auc']:.3f} (0.5 is chance)")
        if scores.get("log_loss") is not None:
            figures.append(f"log loss {measures.against_shares(scores['log_loss'], confusion)}")
        if figures:
            yield Paragraph("; ".join(figures))
        if balanced:
            yield Paragraph(BALANCED)
        yield Section([*measures.classes(confusion, SHOWN_CLASSES)])

    def evaluation(self, result: Evaluation, where: str, everything: bool, width: float) -> Iterator[Part]:
        confusion = result.confusion
        yield from measures.decisions(confusion, result.costs, result.auc, where, result.refused)
        if confusion.undecided == result.refused:
            yield Paragraph("Undecided rows: none")
        for name, score in result.scores.items():
            if score is not None and (line := MEASURES[name].line):
                yield Paragraph(line.format(score))
        yield from measures.chance_figures(result)
        yield Section([*measures.classes(confusion)])
        undecided = "no decision" if result.refused else "undecided"
        yield Section([*measures.confusion_matrix(confusion, undecided, width)])
        yield from measures.chance_tables(result, everything)
        if mistakes := result.mistakes(None if everything else SHOWN_MISTAKES):
            count = confusion.row_count - confusion.right - confusion.undecided
            title: Text = f"Wrong on {counted(count, 'row')}"
            if len(mistakes) < count:
                title += "; the most confident" + command_hint(" (--all lists them all)")
            rows = [[*(each | {"confidence": percent(each["confidence"])}).values()] for each in mistakes]
            yield Section([Grid(list(mistakes[0]), rows)], title)

    def advice(self, found: Validation) -> Iterator[Note]:
        """Notes on what accuracy hides: rules that neither decide nor rank well, or a rare class missed."""
        confusion, interval = found.confusion, found.auc_interval
        baseline, totals = confusion.baseline, confusion.class_totals
        ranks_well = (interval[0] if interval else found.scores.get("auc") or 0) > 0.5
        standard_error = math.sqrt(baseline * (1 - baseline) / confusion.row_count)
        if confusion.accuracy <= baseline + standard_error and not ranks_well:
            yield Note("near-baseline", "these rules are not clearly more accurate than the baseline")
        rare = [each for each in confusion.by_class() if totals[each.name] <= max(totals.values()) / 2]
        if missed := [
            each for each in rare if each.rows >= FEWEST_ROWS and (each.recall or 0) < RARELY_FOUND
        ]:
            name = min(missed, key=lambda each: each.recall or 0).name
            text = f"the rules often miss the rarer class {name}. If that costs more, say how much, as in "
            remedies = option("costs", {name: 5}) + ", or ask for " + option("recall", {name: 0.8})
            yield Note("rare-class-missed", text + remedies)


class AmountViews:
    def target(self, target: Target) -> str:
        return "An amount, never below 0" if target.lowest == 0 else "An amount"

    def baseline(self, score: float) -> str:
        return f"always answering the mean: RMSE {amount_text(score)}"

    def validation(self, found: Validation, where: str, costs: _Costs, balanced: bool) -> Iterator[Part]:
        assert isinstance(found.summary, AmountSummary)
        return measures.errors(found.summary, found.scores, where)

    def evaluation(self, result: Evaluation, where: str, everything: bool, width: float) -> Iterator[Part]:
        summary = result.predictions.summary
        assert isinstance(summary, AmountSummary)
        yield from measures.errors(summary, result.scores, where)
        yield from measures.lift(summary)
        if worst := result.mistakes(None if everything else SHOWN_MISTAKES):
            rows = [
                [amount_text(each) if isinstance(each, float) else each for each in row.values()]
                for row in worst
            ]
            title = "The largest errors" + command_hint("" if everything else " (--all lists them all)")
            yield Section([Grid(list(worst[0]), rows)], title)

    def advice(self, found: Validation) -> Iterator[Note]:
        assert isinstance(found.summary, AmountSummary)
        # A good tariff for rare claims may save under a hundredth of the deviance.
        measure, least = ("d2", 0.0) if found.summary.bands else ("r2", LEAST_EXPLAINED)
        if (found.scores[measure] or 0) <= least:
            yield Note("near-baseline", "these rules are not clearly better than always answering the mean")


VIEWS_BY_KIND: dict[str, ClassViews | AmountViews] = {"class": ClassViews(), "amount": AmountViews()}


def learning_view(base: KnowledgeBase, rules: RuleSet, guessed_target: bool) -> Iterator[Part]:
    """What was learned, and from what. `rules` has the learned decision as its main one."""
    record, target = base.record, rules.main.target
    assert record.training
    guess = " (the last column" + command_hint("; --target picks another") + ")" if guessed_target else ""
    yield Paragraph(f"Target: {target.name}" + guess, "strong")
    yield Paragraph(VIEWS_BY_KIND[target.kind].target(target))
    if rules.others:
        yield Paragraph(f"Left as written: {listed([each.target.name for each in rules.others])}")
    if left_out := [*record.training.left_out, *record.settings.get("ignore", [])]:
        yield Paragraph(f"Left out: {listed(left_out)}")
    size = replace(base, rules=replace(rules, deciders=(rules.main,))).size
    yield Paragraph(f"Learned by {record.method} from {counted(record.training.row_count, 'row')}: {size}")


def validation_view(base: KnowledgeBase, rules: RuleSet) -> Iterator[Part]:
    """How well the main decision of `rules` did on rows not learned from, or that this was not measured."""
    record, kind = base.record, kind_of(rules.main.target)
    balanced = bool(record.settings.get("balanced"))
    if record.validation is None:
        unmeasured = f"{kind.words.measured.capitalize()} on rows not learned from was not measured."
        yield Paragraph(f"{unmeasured}\n{BALANCED}" if balanced else unmeasured)
        return
    where = f"on rows not learned from ({record.validation.scheme})"
    yield from VIEWS_BY_KIND[kind.name].validation(
        record.validation, where, record.costs_for(rules), balanced
    )
    yield Section([])


def advice(base: KnowledgeBase, rules: RuleSet) -> Iterator[Note]:
    """Notes on the validation, unless the user has already said which mistakes matter."""
    record = base.record
    has_goal = (
        record.costs_for(rules)
        or record.settings.get("balanced")
        or any(each.choices for each in rules.stages)
        or any(kind in record.settings for kind in GOAL_KINDS)
    )
    if record.validation and not has_goal:
        yield from VIEWS_BY_KIND[rules.main.target.kind].advice(record.validation)


def evaluation_view(
    base: KnowledgeBase,
    result: Evaluation,
    by: str | None,
    time: str | None,
    everything: bool = False,
    width: float = math.inf,
) -> Iterator[Part]:
    """`by` and `time` name the columns of the result's subgroups and periods."""
    target = result.predictions.target
    subject = f"{target.name} of {base.reference}" if base.rules.others else base.reference
    where = f"for {subject} on {counted(result.predictions.summary.row_count, 'row')}"
    yield from VIEWS_BY_KIND[target.kind].evaluation(result, where, everything, width)
    for column, groups in ((by, result.subgroups), (time, result.periods)):
        if column and groups:
            yield from measures.subgroups(result, column, groups, everything, width)
    if result.fairness:
        yield from measures.fairness(result.fairness, everything)


def figure_rows(result: Evaluation, everything: bool) -> list[dict[str, object]]:
    """Every figure as a record of FIGURE_COLUMNS. The wrong rows come only with `everything`."""
    return [dict(zip(FIGURE_COLUMNS, figure, strict=True)) for figure in _figures(result, everything)]


def _figures(result: Evaluation, everything: bool) -> Iterator[_Figure]:
    figures = result.figures()
    nested = ("classes", "rules", "curves", "subgroups", "periods", "confusion")
    classes, rules, curves, subgroups, periods, confusion = (figures.pop(key, ()) for key in nested)
    fairness, bands = figures.pop("fairness"), figures.pop("bands", ())
    yield from (each for each in _flat("", None, figures) if each[2] is not None)
    for kind, key, records in (("class", "name", classes), ("rule", "rule", rules)):
        for record in records:
            yield from _flat(f"{kind}_", record.pop(key), record)
    yield from (
        ("confusion", f"{actual} -> {decided}", n)
        for actual, decided, n in (filled_cells(result.confusion) if confusion else ())
    )
    for each in curves:
        yield from _flat("class_", each["name"], {key: each[key] for key in ("auc", "ks", "slope")})
        for kind in ("band", "cut_off"):
            for number, record in enumerate(each[f"{kind}s"], 1):
                yield from _flat(f"{kind}_", f"{each['name']} {number}", record)
    for number, record in enumerate(bands, 1):
        yield from _flat("band_", str(number), record)
    for kind, records in (("subgroup", subgroups), ("period", periods)):
        for record in records:
            name, by_class = record.pop("name"), record.pop("classes")
            yield from _flat(f"{kind}_", name, record)
            for own, shares in by_class.items():
                yield from _flat(f"{kind}_class_", f"{name}: {own}", shares)
    for record in fairness["rates"] if fairness else ():
        yield from _flat("fairness_", f"{record.pop('group')}: {record.pop('decision')}", record)
    for record in result.mistakes() if everything else ():
        yield from _flat("mistake_", str(record.pop("row")), record)


def _flat(prefix: str, subject: str | None, record: dict[str, Any]) -> Iterator[_Figure]:
    for measure, value in record.items():
        if isinstance(value, tuple):
            yield from _flat(f"{prefix}{measure}_", subject, dict(zip(("low", "high"), value, strict=True)))
        else:
            yield prefix + measure, subject, value
