"""The commands that fit rules to a table: `learn` and `refit`."""

from pathlib import Path
from typing import Any

import click

import kb
from kb.base import KnowledgeBase
from kb.cli import options as shared
from kb.cli.drawing import draw
from kb.cli.output import announce, note, print_json, say, suggest, suggest_diff
from kb.cli.progress import watching
from kb.cli.rule_view import print_rule_view
from kb.grammar.model import RuleSet
from kb.learners.registry import DEFAULT_METHOD, METHODS
from kb.store import check_name, name_from_path
from kb.tables.options import ReadOptions
from kb.views.evaluation import BALANCED, advice, learning_view, validation_view


@click.command("learn")
@shared.data_argument
@shared.target_option
@click.option(
    "--method",
    type=click.Choice(list(METHODS)),
    default=DEFAULT_METHOD,
    metavar="METHOD",
    help=f"One of {', '.join(METHODS)}. `kb methods` describes them. [default: {DEFAULT_METHOD}]",
)
@click.option("--name", metavar="NAME", help="The name to save under. [default: the file's stem]")
@shared.ignore_option
@shared.bins_option
@shared.amount_option
@shared.exposure_option
@shared.search_options
@shared.cost_option
@shared.goal_options
@shared.row_options()
@shared.from_option
@shared.set_option
@shared.seed_option
@click.option("--validate/--no-validate", default=True, help="Measure accuracy on rows not learned from.")
@shared.message_option
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json"]),
    default="table",
    help="Print the result for people, or as JSON.",
)
@shared.db_option
@shared.read_options
def learn_command(
    data: str,
    name: str | None,
    start: str | None,
    message: str,
    output_format: str,
    db: Path,
    reading: ReadOptions,
    **choices: Any,
) -> None:
    """Learn rules from the table DATA, and save them as a new version.

    DATA is a CSV, TSV, Parquet, xlsx or ARFF file, or - for stdin.
    """
    from kb.training.compiling import compiling_ahead

    store = kb.Store(db)
    name = name or name_from_path(data)
    previous = store.newest(name)
    given = kb.load(start, db) if start else None
    with watching() as monitor, compiling_ahead():
        base = kb.learn(
            data, name=name, start=given, previous=previous, options=reading, monitor=monitor, **choices
        )
    saved = store.save(base, message=message, action="learn")
    try:
        if output_format == "json":
            print_json(_summary(saved))
        else:
            _print_result(saved, guessed_target=not (choices["target"] or given and given.rules.target))
    finally:
        for text in saved.notes:
            monitor.note(text)
        announce(saved)
    if Path(data).is_file() and reading == ReadOptions():
        suggest(db, "infer", data, "--kb", name)
    else:
        suggest(db, "edit", name)


def _learned(base: KnowledgeBase) -> RuleSet:
    """The rules, with the decision that was just learned as the main one."""
    assert base.record.training and base.record.training.target
    return base.rules.with_main(base.record.training.target)


def _print_result(base: KnowledgeBase, guessed_target: bool) -> None:
    rules = _learned(base)
    draw(learning_view(base, rules, guessed_target))
    say()
    print_rule_view(base)
    say()
    draw(validation_view(base, rules))
    note(*advice(base, rules))


def _summary(base: KnowledgeBase) -> dict[str, Any]:
    record, validation, rules = base.record, base.record.validation, _learned(base)
    assert rules.target
    return {
        "name": base.name,
        "version": base.version,
        "target": rules.target.name,
        "kind": rules.target.kind,
        "method": record.method,
        "left_out": record.training and record.training.left_out,
        "rule_count": base.rule_count,
        "condition_count": base.condition_count,
        "accuracy": validation and validation.accuracy,
        "validation": validation and validation.to_dict(record.costs_for(rules)),
        "rules": base.rule_rows(),
    }


@click.command("refit")
@shared.data_argument
@shared.kb_option
@shared.decision_option
@click.option("--name", metavar="NAME", help="The name to save under. [default: the KB's]")
@click.option("--balanced/--no-balanced", default=None, help="Weigh classes equally. [default: as learned]")
@shared.goal_options
@shared.row_options("Validate, with the rows of each subject in one fold.", "Validate on the latest rows.")
@shared.message_option
@shared.db_option
@shared.read_options
def refit_command(
    data: str,
    reference: str | None,
    name: str | None,
    message: str,
    db: Path,
    reading: ReadOptions,
    **choices: Any,
) -> None:
    """Fit points and confidences again on DATA, and save a new version.

    Conditions and `keep` rules stay as they are.
    """
    base = kb.load(reference, db)
    name = check_name(name or base.name)
    with watching():
        fitted = kb.refit(base, data, options=reading, **choices)
    parent = base.version if name == base.name else None
    saved = kb.Store(db).save(fitted, name, message, action="refit", parent=parent)
    print_rule_view(saved)
    say()
    record = saved.record
    if record.validation:
        draw(validation_view(saved, saved.rules.with_main(str(record.validation.target))))
    elif record.settings["balanced"]:
        say(BALANCED)
    note(*saved.notes)
    announce(saved)
    suggest_diff(db, base, saved)
