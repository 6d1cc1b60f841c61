"""What every command says once it has saved a version."""

from pathlib import Path

import click

from kb.base import KnowledgeBase
from kb.cli.output import note, print_labelled, safe, say
from kb.grammar.shells import command_text
from kb.review.on_text import check_text
from kb.store import DEFAULT_PATH

SHOWN_WARNINGS = 10


def announce(saved: KnowledgeBase) -> None:
    print_warnings(saved)
    say(f"Saved {saved.reference} in {saved.path}: {saved.size}.", err=True)


def print_warnings(base: KnowledgeBase) -> None:
    """Prints the checks' warnings without line numbers, as the user may no longer have that text."""
    problems = check_text(base.rules, base.ranges)
    for problem in problems[:SHOWN_WARNINGS]:
        fix = f"; {problem.fix}" if problem.fix else ""
        print_labelled(f"{problem.severity}[{problem.code}]:", "yellow", problem.message + fix)
    if len(problems) > SHOWN_WARNINGS:
        say(f"`kb check {command_text(base.reference)}` lists all {len(problems):,} warnings.", err=True)
    note(*problems.notes)


def suggest(db: Path, *words: object) -> None:
    """Prints the next command to try, ready to paste."""
    store = [] if db == Path(DEFAULT_PATH) else ["--db", db]
    click.echo(safe(f"Next: kb {command_text(*words, *store)}"), err=True)


def suggest_diff(db: Path, before: KnowledgeBase, after: KnowledgeBase) -> None:
    training = after.record.training
    data = ["--data", training.source] if training and Path(training.source).is_file() else []
    suggest(db, "diff", before.reference, after.reference, *data)
