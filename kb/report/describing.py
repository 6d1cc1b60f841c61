"""The sections that describe the rules, apart from their listing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import kb
from kb.card import Card, card_if_any
from kb.changes.lines import Change, find_changes
from kb.grammar.messages import KbError, option, phrase
from kb.grammar.model import Attribute
from kb.grammar.printer import print_rules
from kb.grammar.words import print_number
from kb.listing.records import clauses_of, headline, reduct_rows
from kb.report.diagrams import incidence, lay_out
from kb.report.subject import Reported, change_without_rows
from kb.view import (
    Bar,
    Cell,
    Chart,
    ClassName,
    Code,
    Grid,
    Line,
    Link,
    Paragraph,
    Part,
    Role,
    Section,
    Styled,
    footnote,
    plain,
    soft,
    strong,
)
from kb.views.changes import approvals_view
from kb.views.model import totals_grid
from kb.wording import counted, percent

MOST_LINES = 100
"""How many examples, declarations or versions a section lists."""
THE_OTHERS: Line = [Link("The full text", "text"), " has the others."]
_MOST_FINDINGS, _MOST_CHANGES = 25, 30
_MOST_TOTALS_IN_A_COLUMN = 12
_MOST_UNFOLDED_LINES = 200
_LONGEST_HEADING = 24
_LEEWAY = 5
"""How far past its limit a text may run before it is cut."""


def truncated(text: str, length: int) -> str:
    """The text up to the end of a word, if it is well over the length."""
    return text if len(text) <= length + _LEEWAY else text[: length - 3].rsplit(" ", 1)[0] + "..."


def for_page(grid: Grid, roles: Sequence[Role], name: str) -> Grid:
    """A table that the terminal shows too, laid out for the page."""
    return Grid(list(map(_heading, grid.headings)), grid.rows, roles, name)


def _heading(text: str) -> str:
    """With a capital, and cut short where a class's name makes it long."""
    text = text if len(text) <= _LONGEST_HEADING + _LEEWAY else text[: _LONGEST_HEADING - 1] + "…"
    return text[:1].upper() + text[1:]


def _and_more(rest: Sequence[object], command: str) -> Iterator[Paragraph]:
    if rest:
        yield plain(f"And {len(rest):,} more, which ", Code(command), " lists.")


def warnings(subject: Reported) -> Section | None:
    findings, items = subject.findings, []
    for problem in findings[:_MOST_FINDINGS]:
        severity: Line = [Styled("Error:", "term"), " "] if problem.severity == "error" else ""
        items.append(plain(Styled(problem.code, "tag"), " ", severity, problem.message))
    items += _and_more(findings[_MOST_FINDINGS:], "kb check")
    items += (plain("Note: ", note) for note in findings.notes if note.code != "refused")
    return Section(items, "Warnings", "warnings", "findings") if items else None


def links(subject: Reported) -> Section | None:
    if not (diagram := lay_out(subject.whole.rules)):
        return None
    attributes = "attributes are grey" if diagram.has_attributes else "the attributes are too many to draw"
    flow = f"Values flow from left to right: {attributes}, "
    steps = " Internal ones are paler." if any(box.kind == "internal" for box in diagram.boxes) else ""
    legend = soft(flow, Code("let"), f" values have round ends, and decisions are dark.{steps}")
    return Section([legend, Chart("", diagram)], "What rests on what", "links")


def card(subject: Reported) -> Section | None:
    if not (found := card_if_any(subject.base.rules, subject.statistics)):
        return None
    opening = plain("The points are for ", ClassName(found.conclusion), f". {found.instructions}")
    parts: list[Part] = [opening, _bands(found)]
    if found.has_counts:
        caveat = "A rate looks at one attribute alone, while points allow for the others."
        parts.append(footnote(f"Rows and rates are those of {subject.counted_on}. {caveat}"))
    parts.append(Section([soft(f"The {found.scale}."), _totals(found)], "From total to chance"))
    return Section(parts, "Points card", "card")


def _bands(card: Card) -> Grid:
    width = 4 if card.has_counts else 2
    rows: list[Sequence[Cell]] = []
    for attribute, bands in card.attributes.items():
        rows.append([Styled(attribute, "name")])
        for each in bands:
            rate = None if each.rate is None else Bar(percent(each.rate), each.rate)
            rows.append(
                (Styled(each.band, "name"), strong(print_number(each.points)), each.rows, rate)[:width]
            )
    headings = ["Attribute and band", "Points", "Rows", _heading(f"rate of {card.conclusion}")]
    roles: list[Role] = ["word", "figure", "figure", "bar"]
    return Grid(headings[:width], rows, roles[:width], "bands")


def _totals(card: Card) -> Section:
    grid = for_page(totals_grid(card), ["figure", "figure", "word"], "totals")
    rows = [(total, chance, decision or "none here") for total, chance, decision in grid.rows]
    columns = np.array_split(range(len(rows)), 3 if len(rows) > _MOST_TOTALS_IN_A_COLUMN else 1)
    return Section([replace(grid, rows=[rows[row] for row in each]) for each in columns], layout="columns")


def examples(subject: Reported) -> Section | None:
    if not (cases := subject.shown.examples):
        return None
    failed = {each.line for each in subject.findings if each.code == "example"}
    rows: list[list[Cell]] = [
        [
            [plain(Styled(each.title, "name")) if each.title else "", Code(_pairs(each.given))],
            Code(each.ending or _pairs(each.expected)),
            Styled("fails", "caution") if each.layout.line in failed else "passes",
        ]
        for each in cases[:MOST_LINES]
    ]
    parts: list[Part] = [
        soft("Cases that the rules must decide as stated. They were run for this page."),
        Grid(["Case", "Must give", "Result"], rows, ["prose", "text", "word"], "examples"),
    ]
    if cases[MOST_LINES:]:
        parts.append(footnote(THE_OTHERS))
    return Section(parts, "Examples", "examples")


def _pairs(pairs: Sequence[tuple[str, str | None]]) -> str:
    return ", ".join(f"{name} is missing" if text is None else f"{name} = {text}" for name, text in pairs)


def declarations(subject: Reported) -> Section | None:
    columns = subject.whole.rules.attribute_by_name
    described = (row | {"clauses": _limits(columns[name])} for name, row in subject.attributes.items())
    if not (declared := [row for row in described if row["usually"] or row["clauses"]]):
        return None
    words: list[Line] = []
    if any(row["usually"] for row in declared):
        words += [
            "Where rules add points, a blank counts as the typical values do on average. "
            "So does a category that the shares do not list, unless they end in ",
            Code("..."),
            " or the list is closed.",
        ]
    if any(row["clauses"] for row in declared):
        words.append(
            " A row that lacks a required value, or has one outside a range or a closed list, "
            "is refused and gets no decision."
        )
    rows = [
        (row["attribute"], truncated(row["usually"] or "", 200), truncated(row["clauses"], 200))
        for row in declared[:MOST_LINES]
    ]
    layout: dict[str, Role] = {"Attribute": "key", "Typical values": "text", "Also declared": "prose"}
    places = [place for place in range(len(layout)) if any(row[place] for row in rows)]
    headings = [list(layout)[place] for place in places]
    roles = [layout[each] for each in headings]
    cells = [[row[place] for place in places] for row in rows]
    parts: list[Part] = [soft(words), Grid(headings, cells, roles, "declared")]
    if declared[MOST_LINES:]:
        parts.append(footnote(THE_OTHERS))
    return Section(parts, "Blanks and limits", "declarations")


def _limits(attribute: Attribute) -> str:
    return "; ".join([*(["whole number"] if attribute.whole else []), *clauses_of(attribute).values()])


def reduct(subject: Reported) -> Section | None:
    rules = subject.base.rules
    if not rules.reduct:
        return None
    rows = [[row["attribute"], _seen_as(row)] for row in reduct_rows(rules)]
    parts: list[Part] = [
        soft(
            f"By the {rules.reduct.method} method, {counted(len(rows), 'attribute')} "
            f"{'is' if len(rows) == 1 else 'are'} enough to tell the classes of the training rows apart "
            "as well as all the attributes do."
        )
    ]
    if rows:
        parts.append(Grid(["Attribute", "Seen as"], rows, ["key", "prose"]))
    if rules.reduct.method != "dominance":
        parts.append(_hypergraph(subject))
    return Section(parts, "Reduct", "reduct")


def _seen_as(row: dict[str, Any]) -> Line:
    if row["scale"] is None:
        return Styled("its raw values", "soft")
    bands = f"cut at {row['cuts']}" if row["cuts"] else row["groups"] or ""
    return [Styled(row["scale"], "tag"), " ", truncated(bands, 400)]


def _hypergraph(subject: Reported) -> Part:
    if subject.data is None:
        return footnote("The hypergraph is drawn from a table; give one with ", option("data"), ".")
    from kb.reduction.reduce import stored_hypergraph

    try:
        graph = incidence(stored_hypergraph(subject.base, subject.data, subject.options))
    except KbError as error:
        return footnote("The hypergraph could not be drawn: ", phrase(error))
    legend = soft(
        "Each upright line is an edge: two close rows of different classes, with a dot on each attribute on "
        "which they clearly differ. The reduct's attributes are shaded, and an orange dot marks an edge that "
        "only one of them covers."
    )
    caption = footnote(
        f"{graph.members.shape[1]} of {counted(graph.edge_total, 'edge')}, with alike ones drawn once; "
        f"{len(graph.names)} of {counted(graph.attribute_total, 'attribute')}. An attribute outside the "
        "reduct stands at its finest scale. The reduct answers for every pair of rows, not just these, and "
        "may tell a pair apart by a difference too small for a dot."
    )
    return Section([legend, Chart("", graph, [caption]) if graph.names else caption], "Hypergraph")


def history(subject: Reported) -> Section | None:
    """The versions up to this one and, if it is an edit, what changed."""
    base = subject.whole
    if base.version is None or not (base.path and base.path.exists()):
        return None
    store = kb.Store(base.path)
    if not (versions := store.history(base.reference)):
        return None
    rows: list[list[Cell]] = [
        [
            [str(each.version), [" ", Styled("this one", "tag")] if each is versions[0] else ""],
            each.created[:16].replace("T", " "),
            [each.action, [" ", Styled(each.record.method or "", "soft")] if each.action == "learn" else ""],
            each.rule_count,
            headline(each.record.validation).removeprefix("accuracy ") if each.record.validation else None,
            each.author,
            each.message,
        ]
        for each in versions[:MOST_LINES]
    ]
    headings = ["Version", "Saved (UTC)", "How", "Rules", "Accuracy", "By", "Message"]
    older: Line = [" ", Code("kb log"), " lists the older versions."] if versions[MOST_LINES:] else ""
    parts: list[Part] = [
        Grid(headings, rows, ["key", "word", "word", "figure", "figure", "word", "prose"]),
        footnote(
            "Accuracy is on rows not learned from, so only a version that decides as it was learned has one.",
            older,
        ),
    ]
    if any(each.approvals for each in versions):
        caveat = footnote("These names are as they were given. They are no proof of identity.")
        parts.append(Section([*approvals_view(versions), caveat], "Approvals"))
    if base.record.hand_edited and (parent := versions[0].parent):
        changes = find_changes(store.load(f"{base.name}@{parent}").rules, base.rules)
        shown = changes if subject.training_rows else list(map(change_without_rows, changes))
        if items := [*map(_change, shown[:_MOST_CHANGES]), *_and_more(shown[_MOST_CHANGES:], "kb diff")]:
            parts.append(Section(items, f"Changes from version {parent}", layout="list"))
    return Section(parts, "History", "history")


def _change(change: Change) -> Paragraph:
    words: list[Line] = [Styled(change.kind, "tag"), f" {change.subject} ", Styled(change.detail, "soft")]
    if change.before:
        words += [" ", Styled(truncated(change.before, 400), "old")]
    if change.after:
        words += [" ", Styled(truncated(change.after, 400), "new")]
    return plain(words)


def full_text(subject: Reported) -> Section:
    text = print_rules(subject.shown)
    line_count = text.count("\n")
    is_short = line_count <= _MOST_UNFOLDED_LINES and subject.lists_every_rule
    summary = f"{counted(line_count, 'line')} (printed only while open)"
    this = "Apart from the training rows, which are left out, this" if subject.hides_rows else "This"
    parts: list[Part] = [
        soft(f"{this} text is the whole model: decisions come from it and from nothing else."),
        Section([plain(text)], summary, layout="unfolded" if is_short else "folded"),
    ]
    return Section(parts, "Full text", "text")
