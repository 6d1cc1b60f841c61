"""Shows a knowledge base as a table in a notebook."""

from html import escape

from kb.export.listing import RULE_COLUMNS, busiest_labels, declaration_lines, rule_rows
from kb.grammar.model import RuleSet
from kb.record import Record
from kb.wording import percent

SHOWN_RULES = 60


def html_table(rules: RuleSet, record: Record, caption: str) -> str:
    shown = busiest_labels(rules, record.statistics, SHOWN_RULES)
    rows = [row | {"precision": percent(row["precision"], 0)} for row in rule_rows(rules, record.statistics)]
    if validation := record.validation:
        caption += f"; accuracy {percent(validation.accuracy)} by {validation.scheme}"
    if len(rules.rules) > SHOWN_RULES:
        caption += f". These are {SHOWN_RULES} of them; to_frame() has all."
    body = "".join(
        _row("td", [row[column] for column in RULE_COLUMNS]) for row in rows if row["rule"] in shown
    )
    lines = declaration_lines(rules)
    if len(lines) > SHOWN_RULES:
        lines[SHOWN_RULES:] = [f"These are {SHOWN_RULES} of {len(lines):,} declarations; `text` has all."]
    cell = f'<td colspan="{len(RULE_COLUMNS)}" style="text-align: left">'
    foot = "".join(f"<tr>{cell}<code>{escape(line)}</code></td></tr>" for line in lines)
    # The class keeps MathJax from reading a pair of dollar signs as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"<thead>{_row('th', list(RULE_COLUMNS))}</thead><tbody>{body}</tbody><tfoot>{foot}</tfoot></table>"
    )


def _row(tag: str, cells: list[object]) -> str:
    texts = ("" if cell is None else escape(str(cell)) for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts) + "</tr>"
