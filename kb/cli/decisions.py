"""Decisions for a person to read: a table where it fits the screen, else a few lines for each row."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kb.cli.output import print_table, say
from kb.grammar.problems import display_width
from kb.grammar.words import print_number
from kb.record import REFUSED_LABEL
from kb.wording import percent

if TYPE_CHECKING:
    from kb.decide.case import Decision

_FIXED = ("row", "decision", "confidence", "rule")
_INDENT = "    "


def print_case(decision: Decision, scores: bool, reasons: int) -> None:
    say(decision.headline, bold=True)
    say(f"\n{decision.explanation}")
    if scores and decision.scores:
        say("\nScores: " + ", ".join(f"{name} {percent(score)}" for name, score in decision.scores.items()))
    if scores and decision.points is not None:
        say(f"Points: {print_number(decision.points)}")
    if reasons and decision.reasons:
        say("\nMain reasons", bold=True)
        say("\n".join(map(str, decision.reasons[:reasons])))


def print_decisions(
    columns: Sequence[str],
    rows: Sequence[dict[str, Any]],
    scores: Sequence[str],
    amounts: Sequence[str],
    words: Sequence[str],
    sureness: Sequence[str],
) -> None:
    """Prints result rows. `scores`, `amounts` and `words` name the columns of chances, numbers and prose.

    `sureness` has the words that follow each row's class in its headline.
    """
    spelled = [_spelled(row, ["confidence", *scores], amounts) for row in rows]
    width = sum(2 + max(map(display_width, [name, *(row[name] for row in spelled)])) for name in columns)
    if not words and width <= shutil.get_terminal_size().columns:
        print_table(columns, ([row[name] for name in columns] for row in spelled))
        return
    details = [name for name in columns if name not in (*_FIXED, *words)]
    for row, sure in zip(spelled, sureness, strict=True):
        _print_row(row, sure, details, words)


def _spelled(row: dict[str, Any], shares: Sequence[str], amounts: Sequence[str]) -> dict[str, str]:
    from kb.explain.results import spelled_amount

    cells = {name: "" if cell is None else str(cell) for name, cell in row.items()}
    cells |= {name: spelled_amount(row[name]) for name in amounts if row[name] is not None}
    return (
        cells
        | {name: percent(row[name]) for name in shares}
        | {"decision": cells["decision"] or ("(refused)" if row["rule"] == REFUSED_LABEL else "(undecided)")}
    )


def _print_row(row: dict[str, str], sureness: str, details: Sequence[str], words: Sequence[str]) -> None:
    by_rule = f", by {row['rule']}" if row["rule"] and row["decision"] != "(refused)" else ""
    say(f"Row {row['row']}: {row['decision']}{sureness}{by_rule}", bold=True)
    lines = [", ".join(f"{name}: {row[name]}" for name in details if row[name])]
    for name in words:
        title = "" if name == "explanation" else name.replace("_", " ").capitalize() + ": "
        lines += (row[name] and title + row[name]).split("\n")
    say("".join(f"{_INDENT}{line}\n" for line in lines if line))
