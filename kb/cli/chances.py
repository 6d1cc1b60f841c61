"""Prints what `eval` finds beyond the decisions: ranking, calibration, cut-offs and subgroups."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kb.cli.figures import SHOWN_MEASURES, against_shares
from kb.cli.output import print_table, say
from kb.engine.outcomes import MEASURES, amount_text, score_text
from kb.grammar.problems import display_width
from kb.wording import percent

if TYPE_CHECKING:
    from kb.evaluation.evaluate import Evaluation
    from kb.evaluation.subgroups import Subgroup

_GAP = 2
"""The spaces between the columns of a table."""


def print_chance_lines(result: Evaluation) -> None:
    if result.auc is not None:
        interval = result.auc_interval
        within = f", 95% interval {interval[0]:.3f} to {interval[1]:.3f}" if interval else ""
        ks = "" if result.ks is None else f"; KS {result.ks:.3f}"
        say(f"AUC {result.auc:.3f}{within} (0.5 is chance, 1 is perfect){ks}")
    if result.log_loss is not None:
        loss = against_shares(result.log_loss, result.predictions.scored.confusion)
        say(f"Log loss {loss}; Brier {result.brier:.3f}")
    if result.calibration_slope is not None:
        say(f"Calibration slope {result.calibration_slope:.2f} (1 is right, and less is overconfident)")


def print_chance_tables(result: Evaluation, everything: bool) -> None:
    """With several classes it prints a line for each, and their tables only with `everything`."""
    curves = [each for each in result.curves if each.bands or everything]
    if len(curves) > 1:
        say()
        print_table(
            ["against the rest", "AUC", "KS", "calibration slope"],
            (
                [each.name, f"{each.auc:.3f}", f"{each.ks:.3f}", each.slope and f"{each.slope:.2f}"]
                for each in curves
            ),
        )
    for each in curves if everything or len(curves) == 1 else ():
        if each.bands:
            say()
            say(f"Calibration: how many rows are {each.name}, by their chance of it", bold=True)
            rows = ([percent(band.chance), percent(band.observed), band.rows] for band in each.bands)
            print_table(["mean chance", "observed", "rows"], rows)
        say()
        say(f"Cut-offs: flagging rows as {each.name}", bold=True)
        print_table(
            ["chance >=" if each.bands else "score >=", "flagged", "recall", "precision", "false alarm rate"],
            (
                [
                    f"{cut.chance:.4g}",
                    *map(percent, (cut.flagged, cut.recall, cut.precision, cut.false_alarm_rate)),
                ]
                for cut in result.cut_offs[each.name]
            ),
        )


def print_subgroups(column: str, subgroups: Sequence[Subgroup], result: Evaluation, everything: bool) -> None:
    """Prints a line for each subgroup, in two tables if one would be too wide for the screen."""
    from kb.evaluation.subgroups import MOST_LINES

    if not subgroups:
        return
    largest = sorted(subgroups, key=lambda each: -each.rows)[: None if everything else MOST_LINES]
    names = {each.name for each in largest}
    shown = [each for each in subgroups if each.name in names]
    labels = [column, *(each.name for each in shown)]
    scores = [["rows", *(f"{each.rows:,}" for each in shown)]] + [
        [MEASURES[own].heading, *(score_text(own, each.scores[own]) for each in shown)]
        for own in SHOWN_MEASURES
        if result.scores.get(own) is not None
    ]
    details = [[f"mean {own}", *(amount_text(each.means[own]) for each in shown)] for own in shown[0].means]
    title = whole_title = details_title = f"By {column}"
    if len(result.curves) == 1:
        name = result.curves[0].name
        details = [
            [own, *(percent(each.classes[name][own]) for each in shown)]
            for own in ("actual", "decided", "recall", "precision")
        ]
        whole_title, details_title = f"{title}; the last four columns are for {name}", f"{title}, for {name}"
    if details and _width([labels, *scores, *details]) > shutil.get_terminal_size().columns:
        _print_columns(title, [labels, *scores])
        _print_columns(details_title, [labels, *details])
    else:
        _print_columns(whole_title, [labels, *scores, *details])
    if len(shown) < len(subgroups):
        say(f"These are the {len(shown)} largest of {len(subgroups):,}; --all lists them all.")


def _width(columns: Sequence[Sequence[str]]) -> int:
    return sum(max(map(display_width, cells)) + _GAP for cells in columns) - _GAP


def _print_columns(title: str, columns: Sequence[Sequence[str]]) -> None:
    headings, *rows = zip(*columns, strict=True)
    say()
    say(title, bold=True)
    print_table(headings, rows)
