"""Shows a knowledge base as a table in a notebook."""

from collections.abc import Iterator, Sequence
from html import escape

from kb.grammar import printer
from kb.grammar.model import RuleSet
from kb.listing.layout import NOTEBOOK, Listing, lay_out
from kb.listing.records import RULE_COLUMNS, declaration_lines, headline, listed_rows, setting_lines, title_of
from kb.record import Record
from kb.wording import percent


def html_table(rules: RuleSet, record: Record, caption: str) -> str:
    listing, most = lay_out(rules, record.statistics, NOTEBOOK), NOTEBOOK.rules
    if validation := record.validation:
        caption += f"; {headline(validation)} by {validation.scheme}"
    if listing.is_long:
        caption += f". These are {most} of them; to_frame() has all."
    table = _only_table(listing)
    headings, rows = table or (RULE_COLUMNS, _rule_cells(listing))
    body = "".join(_row("td", row) for row in rows)
    lines = [each.otherwise.text for each in listing.decisions if table and each.otherwise]
    lines += [*setting_lines(rules), *_stage_lines(rules), *declaration_lines(rules)]
    lines += map(printer.print_example, rules.examples)
    if len(lines) > most:
        lines[most:] = [f"These are {most} of {len(lines):,} other lines; `text` has all."]
    cell = f'<td colspan="{len(headings)}" style="text-align: left">'
    foot = "".join(f"<tr>{cell}<code>{escape(line)}</code></td></tr>" for line in lines)
    # The class keeps MathJax from reading a pair of dollar signs as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"<thead>{_row('th', headings)}</thead><tbody>{body}</tbody><tfoot>{foot}</tfoot></table>"
    )


def _rule_cells(listing: Listing) -> list[list[object]]:
    return [
        list((row | {"precision": percent(row["precision"], 0)}).values()) for row in listed_rows(listing)
    ]


def _only_table(listing: Listing) -> tuple[list[str], list[list[str]]] | None:
    """The headings and cells of rules that are one table and have no figures."""
    if [len(each.stages) for each in listing.decisions] != [1]:
        return None
    (decision,) = listing.decisions
    (stage,) = decision.stages
    if not (table := decision.table(stage, listing.rules)) or any(line.statistics for line in stage.lines):
        return None
    columns = zip(table.columns, table.headings, strict=True)
    headings = [heading if isinstance(each, str) else title_of(each) for each, heading in columns]
    return headings, table.rows


def _stage_lines(rules: RuleSet) -> Iterator[str]:
    """The `odds` and `choose` lines, without which points cannot be read."""
    for each in rules.deciders:
        opening = f"{printer.quote(each.target.name)}: " if rules.others else ""
        for stage in each.stages:
            if stage.odds:
                yield opening + printer.print_odds(stage.odds)
            yield from (opening + printer.print_choice(choice) for choice in stage.choices)


def _row(tag: str, cells: Sequence[object]) -> str:
    texts = ("" if cell is None else escape(str(cell)) for cell in cells)
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts) + "</tr>"
