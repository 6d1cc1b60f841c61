"""Prints how good decisions were, for `learn`, `show` and `eval`."""

import math
from collections.abc import Iterator, Mapping

from kb.cli.output import print_table, say
from kb.engine.outcomes import MEASURES, AmountSummary, Confusion, amount_text, score_text
from kb.grammar.messages import Note, option
from kb.record import Validation
from kb.wording import counted, percent

BALANCED = "The chances assume that all classes are equally common, so they overstate the rarer ones."
SHOWN_MEASURES = ("accuracy", "cost", "auc", "log_loss", "r2", "mae", "rmse")
"""The measures that a table on screen has columns for."""
SHOWN_CLASSES = 30
LEAST_EXPLAINED = 0.02
RARELY_FOUND = 0.6
FEWEST_ROWS = 10
"""Costs are suggested for a rare class whose recall is below RARELY_FOUND, on at least FEWEST_ROWS rows."""


def print_validation(validation: Validation, costs: Mapping[str, float], balanced: bool) -> None:
    where = f"on rows not learned from ({validation.scheme})"
    if isinstance(validation.summary, AmountSummary):
        print_errors(validation.summary, validation.scores, where)
        say()
        return
    confusion, scores = validation.confusion, validation.scores
    print_accuracy(confusion, costs, where)
    figures = [] if scores.get("auc") is None else [f"AUC {scores['auc']:.3f} (0.5 is chance)"]
    if scores.get("log_loss") is not None:
        figures.append(f"log loss {against_shares(scores['log_loss'], confusion)}")
    if figures:
        say("; ".join(figures))
    if balanced:
        say(BALANCED)
    say()
    print_classes(confusion, SHOWN_CLASSES)
    say()


def print_errors(summary: AmountSummary, scores: Mapping[str, float | None], where: str) -> None:
    """Prints how far amounts were off, beside how far their mean is."""
    explained = score_text("r2", scores["r2"]) or "undefined"
    say(f"R² {explained} {where}", bold=True)
    for name, baseline in (("mae", summary.absolute_deviation), ("rmse", summary.deviation)):
        error = f"{MEASURES[name].heading} {score_text(name, scores[name])}"
        say(f"{error}, against {amount_text(baseline)} by always answering the mean")
    say(f"The mean is {amount_text(summary.mean)}. Its R² is 0, and 1 is perfect.", dim=True)


def against_shares(log_loss: float | None, confusion: Confusion) -> str:
    return f"{log_loss:.3f} (the class shares alone give {confusion.baseline_log_loss:.3f})"


def print_accuracy(confusion: Confusion, costs: Mapping[str, float], where: str, refused: int = 0) -> None:
    """`refused` counts the undecided rows that were refused."""
    say(f"Accuracy {percent(confusion.accuracy)} {where}", bold=True)
    baseline = (
        f"Baseline {percent(confusion.baseline)}, by always answering {confusion.majority}, the majority"
    )
    if costs:
        baseline += f", which costs {confusion.cost_of_always(confusion.majority, costs):,.10g}"
    say(baseline)
    apart = {"Undecided": confusion.undecided - refused, "Refused": refused}
    lines = [
        f"{word} {percent(rows / confusion.row_count)} ({counted(rows, 'row')})"
        for word, rows in apart.items()
        if rows
    ]
    if lines and confusion.undecided < confusion.row_count:
        lines[-1] += (
            f"; of the rest, {percent(confusion.accuracy / (1 - confusion.undecided_share))} are right"
        )
    for line in lines:
        say(line)
    if costs:
        answer, least = confusion.cheapest_answer(costs)
        prices = ", ".join(f"a missed {name} costs {cost:g}" for name, cost in costs.items())
        say(
            f"Cost {confusion.cost(costs):,.10g}, against {least:,.10g} by always answering {answer}",
            bold=True,
        )
        undecided = "; a row without a decision counts as missed" if confusion.undecided else ""
        say(f"  ({prices}; other mistakes 1{undecided})")
        if confusion.accuracy < confusion.baseline and confusion.cost(costs) < least:
            say("Accuracy is below the baseline because the rules accept cheap mistakes to avoid dear ones.")


def print_classes(confusion: Confusion, limit: int | None = None) -> None:
    """Prints each class's recall and precision. Past `limit`, only the classes with most rows missed."""
    results = confusion.by_class()
    worst = set(sorted(results, key=lambda each: each.found - each.rows)[:limit])
    print_table(
        ["class", "found", "recall", "false alarms", "precision"],
        (
            [each.name, f"{each.found:,} of {each.rows:,}", percent(each.recall), each.false_alarms]
            + [percent(each.precision)]
            for each in results
            if each in worst
        ),
    )
    if len(worst) < len(results):
        say(f"These are the {len(worst)} of {len(results):,} classes with most rows missed.")


def advice(validation: Validation) -> Iterator[Note]:
    """Notes on what accuracy hides: rules that neither decide nor rank well, or a rare class often missed."""
    if isinstance(validation.summary, AmountSummary):
        if (validation.scores["r2"] or 0) < LEAST_EXPLAINED:
            yield Note("near-baseline", "these rules are not clearly better than always answering the mean")
        return
    confusion, interval = validation.confusion, validation.auc_interval
    baseline, results = confusion.baseline, confusion.by_class()
    ranks_well = (interval[0] if interval else validation.scores.get("auc") or 0) > 0.5
    error = math.sqrt(baseline * (1 - baseline) / confusion.row_count)
    if confusion.accuracy <= baseline + error and not ranks_well:
        yield Note("near-baseline", "these rules are not clearly more accurate than the baseline")
    totals = confusion.class_totals
    rare = [
        each for each in results if each.rows >= FEWEST_ROWS and totals[each.name] <= max(totals.values()) / 2
    ]
    if missed := [each for each in rare if (each.recall or 0) < RARELY_FOUND]:
        name = min(missed, key=lambda each: each.recall or 0).name
        text = f"the rules often miss the rarer class {name}. If that costs more, say how much, as in "
        yield Note(
            "rare-class-missed",
            text + option("costs", {name: 5}) + ", or ask for " + option("recall", {name: 0.8}),
        )
