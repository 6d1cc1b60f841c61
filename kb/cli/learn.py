from pathlib import Path
from typing import Any

import click

import kb
from kb.base import KnowledgeBase
from kb.cli import options as shared
from kb.cli.figures import BALANCED, advice, print_validation
from kb.cli.output import note, print_json, say
from kb.cli.progress import watching
from kb.cli.reading import read_options
from kb.cli.rule_view import print_rule_view
from kb.cli.saving import announce, suggest
from kb.learners.registry import DEFAULT_METHOD, METHODS
from kb.store.names import name_from_path
from kb.tables.options import ReadOptions
from kb.wording import counted, listed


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
@shared.search_options
@shared.cost_option
@shared.goal_options
@shared.row_options()
@shared.from_option
@shared.set_option
@shared.seed_option
@click.option("--validate/--no-validate", default=True, help="Measure accuracy on rows not learned from.")
@shared.message_option
@click.option("--format", "output_format", type=click.Choice(["table", "json"]), default="table")
@shared.db_option
@read_options
def command(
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
    store = kb.Store(db)
    name = name or name_from_path(data)
    previous = store.newest(name)
    given = kb.load(start, db) if start else None
    with watching() as monitor:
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


def _print_result(base: KnowledgeBase, guessed_target: bool) -> None:
    record, target = base.record, base.target
    assert record.training is not None
    say(f"Target: {target.name}{' (the last column; --target picks another)' * guessed_target}", bold=True)
    say(f"Classes: {listed(target.classes)}")
    if left_out := [*record.training.left_out, *record.settings.get("ignore", [])]:
        say(f"Left out: {listed(left_out)}")
    say(f"Learned by {record.method} from {counted(record.training.row_count, 'row')}: {base.size}")
    say()
    print_rule_view(base)
    say()
    costs, balanced = record.costs_for(base.rules), bool(record.settings.get("balanced"))
    if record.validation is None:
        say("Accuracy on rows not learned from was not measured." + f"\n{BALANCED}" * balanced)
        return
    print_validation(record.validation, costs, balanced)
    if not (costs or balanced or any(stage.choices for stage in base.rules.stages)):
        note(*advice(record.validation))


def _summary(base: KnowledgeBase) -> dict[str, Any]:
    record, validation = base.record, base.record.validation
    return {
        "name": base.name,
        "version": base.version,
        "target": base.target.name,
        "method": record.method,
        "left_out": record.training and record.training.left_out,
        "rule_count": base.rule_count,
        "condition_count": base.condition_count,
        "accuracy": validation and validation.accuracy,
        "validation": validation and validation.to_dict(record.costs_for(base.rules)),
        "rules": base.rule_rows(),
    }
