"""Shows a knowledge base as a table in a notebook."""

from collections.abc import Iterator
from html import escape

from kb.grammar import printer
from kb.grammar.model import RuleSet
from kb.listing.records import (
    RULE_COLUMNS,
    busiest_labels,
    declaration_lines,
    headline,
    rule_rows,
    setting_lines,
)
from kb.record import Record
from kb.wording import percent

SHOWN_RULES = 60


def html_table(rules: RuleSet, record: Record, caption: str) -> str:
    shown = busiest_labels(rules, record.statistics, SHOWN_RULES)
    rows = [row | {"precision": percent(row["precision"], 0)} for row in rule_rows(rules, record.statistics)]
    if validation := record.validation:
        caption += f"; {headline(validation)} by {validation.scheme}"
    if len(rules.all_rules) > SHOWN_RULES:
        caption += f". These are {SHOWN_RULES} of them; to_frame() has all."
    body = "".join(
        _row("td", [row[column] for column in RULE_COLUMNS]) for row in rows if row["rule"] in shown
    )
    lines = [*setting_lines(rules), *_stage_lines(rules), *declaration_lines(rules)]
    lines += map(printer.print_example, rules.examples)
    if len(lines) > SHOWN_RULES:
        lines[SHOWN_RULES:] = [f"These are {SHOWN_RULES} of {len(lines):,} other lines; `text` has all."]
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
        opening = f"{printer.quote(each.target.name)}: " * bool(rules.others)
        for stage in each.stages:
            if stage.odds:
                yield opening + printer.print_odds(stage.odds)
            yield from (opening + printer.print_choice(choice) for choice in stage.choices)


def _row(tag: str, cells: list[object]) -> str:
    texts = ("" if cell is None else escape(str(cell)) for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts) + "</tr>"
