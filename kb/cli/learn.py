from dataclasses import replace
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
from kb.grammar.model import RuleSet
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
@shared.amount_option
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


def _learned(base: KnowledgeBase) -> RuleSet:
    """The rules, with the decision that was just learned as the main one."""
    assert base.record.training and base.record.training.target
    return base.rules.with_main(base.record.training.target)


def _print_result(base: KnowledgeBase, guessed_target: bool) -> None:
    record, rules = base.record, _learned(base)
    target = rules.target
    assert record.training and target
    say(f"Target: {target.name}{' (the last column; --target picks another)' * guessed_target}", bold=True)
    say(
        f"Classes: {listed(target.classes)}"
        if target.classes
        else "An amount" + ", never below 0" * (target.lowest == 0)
    )
    if rules.others:
        say(f"Left as written: {listed([each.target.name for each in rules.others])}")
    if left_out := [*record.training.left_out, *record.settings.get("ignore", [])]:
        say(f"Left out: {listed(left_out)}")
    size = KnowledgeBase(replace(rules, deciders=(rules.main,))).size
    say(f"Learned by {record.method} from {counted(record.training.row_count, 'row')}: {size}")
    say()
    print_rule_view(base)
    say()
    costs, balanced = record.costs_for(rules), bool(record.settings.get("balanced"))
    if record.validation is None:
        figure = "Accuracy" if target.classes else "The error"
        say(f"{figure} on rows not learned from was not measured." + f"\n{BALANCED}" * balanced)
        return
    print_validation(record.validation, costs, balanced)
    if not (costs or balanced or any(stage.choices for stage in rules.stages)):
        note(*advice(record.validation))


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
