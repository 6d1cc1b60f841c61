"""What each rule is worth, and what each column says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from kb.engine.outcomes import amount_text
from kb.grammar.messages import command_hint
from kb.view import Cell, Grid, Paragraph, Part, Section, soft
from kb.views.measures import share_bar
from kb.wording import counted, listed, percent

if TYPE_CHECKING:
    from kb.evaluation.worth import RuleCounts, RuleWorth, Worth
    from kb.training.profile import ColumnProfile, TableProfile

SHOWN_RULES, SHOWN_BANDINGS = 60, 10
COUNTS = ("holds", "decides", "changes", "fixes", "breaks")


def worth_view(worth: Worth, everything: bool = False) -> Iterator[Part]:
    """The rules in file order. Of too many, those that change most rows are shown."""
    busiest = sorted(worth.rules, key=lambda each: -each.changes)[: None if everything else SHOWN_RULES]
    labels = {each.rule for each in busiest}
    rules = [each for each in worth.rules if each.rule in labels]
    yield Paragraph(
        f"What each rule does for {worth.target.name} on {counted(worth.row_count, 'row')}", "strong"
    )
    if not rules:
        yield Paragraph("There are no rules.")
        return
    yield worth_grid(worth, rules)
    if len(rules) < len(worth.rules):
        count = f"These are the {len(rules)} of {len(worth.rules):,} rules that change most rows"
        yield Paragraph(count + command_hint("; --all lists them all") + ".")
    yield soft(_legend(worth))
    if overlaps := [[each.rule, each.overlaps, _shared(each)] for each in rules if each.overlaps]:
        yield Section([Grid(["rule", "overlaps most with", "on this share of its rows"], overlaps)])
    if worth.value:
        money = [[each.rule, *map(amount_text, _given(each.value))] for each in rules if each.value]
        yield Section([Grid(["rule", *COUNTS][: len(money[0])], money)], f"The same in {worth.value}")
    if rules[0].periods:
        yield Section([*_periods(rules)], "By period: fixes − breaks, of the rows that it holds for")
    yield Section([*_findings(worth, None if everything else SHOWN_RULES)])


def worth_grid(worth: Worth, rules: Sequence[RuleWorth]) -> Grid:
    columns: dict[str, list[Cell]] = {"rule": [each.rule for each in rules]}
    columns |= {name: [getattr(each, name) for each in rules] for name in COUNTS}
    columns["saves"] = [None if each.saves is None else amount_text(each.saves) for each in rules]
    columns["lift"] = [None if each.lift is None else f"{each.lift:,.1f}" for each in rules]
    filled = {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}
    return Grid(list(filled), list(zip(*filled.values(), strict=True)))


def _shared(own: RuleWorth) -> str:
    return percent((own.shared or 0) / own.holds, 0)


def _given(counts: RuleCounts) -> list[float]:
    return [figure for name in COUNTS if (figure := getattr(counts, name)) is not None]


def _legend(worth: Worth) -> str:
    text, first = "A rule changes the rows that would get another result without it.", worth.rules[0]
    if first.fixes is not None:
        worse, better = ("wrong", "right") if worth.target.classes else ("further off", "closer")
        text += f" It fixes those that would be {worse}, and breaks those that would be {better}."
    if first.saves is not None and worth.target.classes:
        text += " It saves the cost of the first, less that of the second."
    elif first.saves is not None:
        text += " A right factor may take most rows further off, so judge it by the deviance that it saves."
    if worth.class_of_interest:
        text += f" Lift is its rate of {worth.class_of_interest} over the table's {percent(worth.base_rate)}."
    return text


def _periods(rules: Sequence[RuleWorth]) -> Iterator[Part]:
    def cell(counts: RuleCounts) -> str:
        return f"{(counts.fixes or 0) - (counts.breaks or 0):,} of {counts.holds:,}"

    names = rules[0].periods
    rows = [[each.rule, *map(cell, each.periods.values())] for each in rules]
    yield Grid(["rule", *(str(number) for number in range(1, len(names) + 1))], rows)
    yield soft("; ".join(f"{number}: {name}" for number, name in enumerate(names, 1)))


def _findings(worth: Worth, most: int | None) -> Iterator[Paragraph]:
    def named(labels: Sequence[str]) -> str:
        return listed(labels, most or len(labels))

    if worth.retirable:
        how = "can be retired together" if len(worth.retirable) > 1 else "can be retired"
        rules = counted(len(worth.retirable), "rule")
        yield Paragraph(f"{rules} {how}, and no row here would change: {named(worth.retirable)}")
    else:
        yield Paragraph("No rule can be retired without changing a row.")
    if worth.rules[0].saves is not None:
        if costly := [each.rule for each in worth.rules if (each.saves or 0) < 0]:
            yield Paragraph(f"Costing more than they save: {named(costly)}")
    elif harmful := [each.rule for each in worth.rules if (each.breaks or 0) > (each.fixes or 0)]:
        hint = command_hint(" (--cost says if some mistakes matter more)" if worth.target.classes else "")
        yield Paragraph("Breaking more rows than they fix" + hint + f": {named(harmful)}")


def worth_rows(worth: Worth) -> list[dict[str, Any]]:
    """A flat record for each rule."""
    rows = []
    for record in worth.to_dict()["rules"]:
        parts = {"value": record.pop("value") or {}, **record.pop("periods")}
        flat = {f"{part} {name}": figure for part, counts in parts.items() for name, figure in counts.items()}
        rows.append(record | {"retirable": record["rule"] in worth.retirable} | flat)
    return rows


def columns_view(profile: TableProfile, everything: bool = False) -> Iterator[Part]:
    """A line for each column, and the bands of those that say most."""
    rows = counted(profile.row_count, "row")
    yield Paragraph(f"What each column says of {profile.target.name}, on {rows}", "strong")
    yield columns_grid(profile)
    yield soft("IV is the information value. By custom, 0.02 is weak, 0.1 is medium and 0.3 is strong.")
    reasons = [f"{each.name} is left out: {each.left_out}." for each in profile.columns if each.left_out]
    reasons += (f"{each.name} is not used: {each.unused}." for each in profile.columns if each.unused)
    if reasons:
        yield Section(list(map(Paragraph, reasons)))
    banded = [each for each in profile.columns if each.bands]
    shown = banded[: None if everything else SHOWN_BANDINGS]
    yield from (Section([column_bands_grid(each)], each.name) for each in shown)
    if len(shown) < len(banded):
        count = f"These are the bands of the first {len(shown)} of {len(banded):,} columns"
        yield Section([Paragraph(count + command_hint("; --all lists them all") + ".")])


def columns_grid(profile: TableProfile) -> Grid:
    own = profile.columns
    columns: dict[str, list[Cell]] = {
        "column": [each.name for each in own],
        "read as": [each.kind for each in own],
        "values": [each.distinct for each in own],
        "blanks": [each.blanks for each in own],
        "IV": [None if each.information_value is None else f"{each.information_value:.3f}" for each in own],
        "strength": ["left out" if each.left_out else each.strength for each in own],
    }
    if len(profile.target.classes) > 2:
        columns["about"] = [each.event for each in own]
    if any(each.is_used is not None for each in own):
        columns["used"] = ["yes" if each.is_used else "no" for each in own]
    return Grid(list(columns), list(zip(*columns.values(), strict=True)))


def column_bands_grid(column: ColumnProfile) -> Grid:
    headings = ["band", "rows", f"rate of {column.event}", "weight of evidence"]
    rows: list[list[Cell]] = [
        [each.band, each.rows, share_bar(each.rate), f"{each.weight_of_evidence:+z.2f}"]
        for each in column.bands
    ]
    if column.bands[0].mean is None:
        return Grid(headings, rows)
    means = (amount_text(each.mean or 0) for each in column.bands)
    return Grid([*headings, "mean"], [[*row, mean] for row, mean in zip(rows, means, strict=True)])


def column_rows(profile: TableProfile) -> list[dict[str, Any]]:
    """A flat record for each band of each column, and for each column that has none."""
    records = profile.to_dict()["columns"]
    return [record | band for record in records for band in record.pop("bands") or [{}]]
