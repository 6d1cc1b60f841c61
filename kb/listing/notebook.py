"""Shows a knowledge base as a table in a notebook."""

from collections.abc import Iterator
from html import escape

from kb.grammar import printer
from kb.grammar.model import RuleSet
from kb.listing.layout import NOTEBOOK, lay_out
from kb.listing.records import RULE_COLUMNS, declaration_lines, headline, listed_rows, setting_lines
from kb.record import Record
from kb.wording import percent


def html_table(rules: RuleSet, record: Record, caption: str) -> str:
    listing, most = lay_out(rules, record.statistics, NOTEBOOK), NOTEBOOK.rules
    if validation := record.validation:
        caption += f"; {headline(validation)} by {validation.scheme}"
    if listing.is_long:
        caption += f". These are {most} of them; to_frame() has all."
    rows = (row | {"precision": percent(row["precision"], 0)} for row in listed_rows(listing))
    body = "".join(_row("td", list(row.values())) for row in rows)
    lines = [*setting_lines(rules), *_stage_lines(rules), *declaration_lines(rules)]
    lines += map(printer.print_example, rules.examples)
    if len(lines) > most:
        lines[most:] = [f"These are {most} of {len(lines):,} other lines; `text` has all."]
    cell = f'<td colspan="{len(RULE_COLUMNS)}" style="text-align: left">'
    foot = "".join(f"<tr>{cell}<code>{escape(line)}</code></td></tr>" for line in lines)
    # The class keeps MathJax from reading a pair of dollar signs as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"<thead>{_row('th', list(RULE_COLUMNS))}</thead><tbody>{body}</tbody><tfoot>{foot}</tfoot></table>"
    )


def _stage_lines(rules: RuleSet) -> Iterator[str]:
    """The `odds` and `choose` lines, without which points cannot be read."""
    for each in rules.deciders:
        opening = f"{printer.quote(each.target.name)}: " if rules.others else ""
        for stage in each.stages:
            if stage.odds:
                yield opening + printer.print_odds(stage.odds)
            yield from (opening + printer.print_choice(choice) for choice in stage.choices)


def _row(tag: str, cells: list[object]) -> str:
    texts = ("" if cell is None else escape(str(cell)) for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts) + "</tr>"
