"""The command `show`, with a subcommand for each view of a knowledge base."""

from pathlib import Path

import click

import kb
from kb.base import KnowledgeBase
from kb.cli import options as shared
from kb.cli.output import print_json, print_rows, say
from kb.cli.rule_view import print_declarations, print_examples, print_rule_view
from kb.listing.records import (
    ATTRIBUTE_COLUMNS,
    REDUCT_COLUMNS,
    RULE_COLUMNS,
    attribute_rows,
    headline,
    reduct_rows,
)
from kb.wording import counted, listed


class Subjects(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            subjects = ", ".join(self.commands)
            ctx.fail(f"Say what to show ({subjects}), and then of which KB, as in `kb show rules NAME`.")
        return super().get_command(ctx, cmd_name)


@click.group("show", cls=Subjects)
def show_command() -> None:
    """Show the rules, the card, the reduct or the attributes."""


@show_command.command()
@shared.kb_argument
@click.option("--all", "everything", is_flag=True, help="List every rule, however many.")
@shared.format_option
@shared.db_option
def rules(reference: str | None, everything: bool, output_format: str, db: Path) -> None:
    """The rules, with their rows and precision in training."""
    base = kb.load(reference, db)
    if output_format != "table":
        print_rows(RULE_COLUMNS, base.rule_rows(), output_format)
        return
    targets = [each.target for each in base.rules.deciders]
    steps = [each.name for each in targets[:-1] if each.internal]
    names = [each.name for each in targets if each.name not in steps]
    target = f" decides {listed(names)}" if names else ""
    target += f", by way of {listed(steps)}" if steps else ""
    say(f"{base.reference}{target}: {base.size}", bold=True)
    _print_origin(base)
    say()
    print_rule_view(base, everything=everything)
    print_declarations(base.rules, everything)
    print_examples(base.rules, everything)


def _print_origin(base: KnowledgeBase) -> None:
    record, fitted = base.record, base.record.fitted_target(base.rules)
    measured = base.rules.decider(fitted) if fitted else None
    if record.training:
        since = "and refitted to" if record.training.earlier else "from"
        how = f"Learned by {record.method} {since}" if record.method else "Fitted to"
        how = f"{measured.target.name}: {how.lower()}" if measured and base.rules.others else how
        edited = ", with hand edits" if record.hand_edited else ""
        say(f"{how} {counted(record.training.row_count, 'row')} of {record.training.source}{edited}")
    if record.validation:
        auc = record.validation.scores.get("auc")
        ranking = "" if auc is None else f" and AUC {auc:.3f}"
        figure = headline(record.validation)
        say(f"{figure[0].upper()}{figure[1:]}{ranking} by {record.validation.scheme}")
    stages = measured.stages if measured else ()
    if record.training and any(rule.label not in record.statistics for each in stages for rule in each.rules):
        say("Rules that an edit affected have no figures; `kb eval DATA` measures them")


@show_command.command()
@shared.kb_argument
@shared.format_option
@shared.db_option
def card(reference: str | None, output_format: str, db: Path) -> None:
    """A points card: each attribute's bands, and the chance for each total."""
    from kb.card import CARD_COLUMNS
    from kb.cli.drawing import draw
    from kb.views.model import card_view

    base = kb.load(reference, db)
    card = base.card()
    if output_format == "json":
        print_json(card.to_dict())
    elif output_format == "csv":
        print_rows(CARD_COLUMNS, card.rows(), output_format)
    else:
        draw(card_view(base, card))


@show_command.command()
@shared.kb_argument
@shared.format_option
@shared.db_option
def reduct(reference: str | None, output_format: str, db: Path) -> None:
    """The attributes that suffice, each with its scale."""
    from kb.cli.drawing import draw
    from kb.views.model import reduct_view

    base = kb.load(reference, db)
    parts = list(reduct_view(base))  # In any format, this refuses rules that have no reduct.
    if output_format == "table":
        draw(parts)
    else:
        print_rows(REDUCT_COLUMNS, reduct_rows(base.rules), output_format)


@show_command.command()
@shared.kb_argument
@shared.format_option
@shared.db_option
def attributes(reference: str | None, output_format: str, db: Path) -> None:
    """Each attribute's type, values and clauses, and the rules that use it; then the `let` values."""
    from kb.cli.drawing import draw
    from kb.views.model import attributes_grid

    base = kb.load(reference, db)
    if output_format == "table":
        draw([attributes_grid(base)])
    else:
        print_rows(ATTRIBUTE_COLUMNS, attribute_rows(base.rules, base.ranges), output_format)
