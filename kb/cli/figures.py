"""Prints how good decisions were, for `learn`, `show` and `eval`."""

import math
from collections.abc import Iterator, Mapping

from kb.cli.output import print_table, say
from kb.engine.metrics import Confusion
from kb.grammar.messages import Note, option
from kb.wording import counted, percent

SHOWN_CLASSES = 30
RARELY_FOUND = 0.6
FEWEST_ROWS = 10
"""Costs are suggested for a rare class whose recall is below RARELY_FOUND, on at least FEWEST_ROWS rows."""


def print_accuracy(confusion: Confusion, costs: Mapping[str, float], where: str) -> None:
    say(f"Accuracy {percent(confusion.accuracy)} {where}", bold=True)
    baseline = (
        f"Baseline {percent(confusion.baseline)}, by always answering {confusion.majority}, the majority"
    )
    if costs:
        baseline += f", which costs {confusion.cost_of_always(confusion.majority, costs):,.10g}"
    say(baseline)
    if confusion.undecided:
        decided = confusion.row_count - confusion.undecided
        rest = f"; of the rest, {percent(confusion.right / decided)} are right" if decided else ""
        undecided = percent(confusion.undecided / confusion.row_count)
        say(f"Undecided {undecided} ({counted(confusion.undecided, 'row')}){rest}")
    if costs:
        answer, least = confusion.cheapest_answer(costs)
        prices = ", ".join(f"a missed {name} costs {cost:g}" for name, cost in costs.items())
        say(
            f"Cost {confusion.cost(costs):,.10g}, against {least:,.10g} by always answering {answer}",
            bold=True,
        )
        say(f"  ({prices}; other mistakes 1{'; undecided rows nothing' if confusion.undecided else ''})")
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


def advice(confusion: Confusion) -> Iterator[Note]:
    """Notes on what accuracy hides: a lead within one standard error, or a rare class often missed."""
    baseline, results = confusion.baseline, confusion.by_class()
    if confusion.accuracy <= baseline + math.sqrt(baseline * (1 - baseline) / confusion.row_count):
        yield Note("near-baseline", "these rules are not clearly more accurate than the baseline")
    rare = [each for each in results if FEWEST_ROWS <= each.rows <= baseline * confusion.row_count / 2]
    if missed := [each for each in rare if each.found < RARELY_FOUND * each.rows]:
        name = min(missed, key=lambda each: each.found / each.rows).name
        text = f"the rules often miss the rarer class {name}. If that costs more, say how much, as in "
        yield Note("rare-class-missed", text + option("costs", {name: 5}))
