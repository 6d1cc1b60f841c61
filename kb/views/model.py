"""Other views of a model than its rules: the points card, the attributes and the reduct."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kb.grammar.messages import option
from kb.grammar.words import print_number, quote
from kb.listing.records import ATTRIBUTE_COLUMNS, attribute_rows, reduct_rows
from kb.view import Cell, ClassName, Grid, Paragraph, Part, Section
from kb.wording import counted, listed, percent

if TYPE_CHECKING:
    from kb.base import KnowledgeBase
    from kb.card import Card
    from kb.grammar.model import RuleSet

SHOWN_NAMES = 30
_REDUCT_DETAILS = {"hypergraph": ["scale", "cuts"], "dominance": ["better"], "pawlak": []}


def card_view(base: KnowledgeBase, card: Card) -> Iterator[Part]:
    yield Paragraph(f"{base.reference}: points for {base.target.name} = {card.conclusion}", "strong")
    yield Paragraph(f"{card.instructions}\n")
    yield bands_grid(card)
    yield Paragraph(f"\nThe {card.scale}.\n")
    yield totals_grid(card)


def bands_grid(card: Card) -> Grid:
    headings = ["attribute", "band", "points"]
    if card.has_counts:
        headings += ["rows", f"rate of {card.conclusion}"]
    rows: list[list[Cell]] = [
        ["" if place else name, band.band, f"{band.points:g}", band.rows, percent(band.rate)]
        for name, bands in card.attributes.items()
        for place, band in enumerate(bands)
    ]
    return Grid(headings, [row[: len(headings)] for row in rows])


def totals_grid(card: Card) -> Grid:
    rows = [
        (each.points, percent(each.chance), each.decision and ClassName(each.decision))
        for each in card.totals
    ]
    return Grid(["total", f"chance of {card.conclusion}", "decision"], rows)


def attributes_grid(base: KnowledgeBase) -> Grid:
    rows = attribute_rows(base.rules, base.ranges)
    for row in rows:  # Shares that name every category replace the list of them, to save width.
        if row["type"] == "category" and re.sub(r" [\d.]+%", "", row["usually"] or "") == row["values"]:
            row["values"], row["usually"] = row["usually"], None
    empty = {name for name in ("usually", "clauses") if not any(row[name] for row in rows)}
    # `better` is left out, since the clauses already give the direction.
    return _grid([name for name in ATTRIBUTE_COLUMNS if name not in {"better", *empty}], rows)


def reduct_view(base: KnowledgeBase) -> Iterator[Part]:
    kept = f"{len(base.reduct.attributes):,} of {counted(len(base.rules.attributes), 'attribute')}"
    yield Paragraph(f"{base.reference}: its {base.reduct.method} reduct keeps {kept}", "strong")
    yield reduct_grid(base.rules)


def reduct_grid(rules: RuleSet) -> Grid:
    rows = [
        [row["attribute"], f"cuts {row['cuts']}" if row["cuts"] else row["groups"] or "raw values"]
        for row in reduct_rows(rules)
    ]
    return Grid(["attribute", "seen as"], rows)


def reduction_view(result: dict[str, Any], with_attributes: bool, raw_scale: str | None) -> Iterator[Part]:
    """What a search for a reduct found, from `Reduction.to_dict`. `raw_scale` stands for no scale."""
    total = counted(len(result["attributes"]) + len(result["dropped"]), "attribute")
    kept = f"{len(result['attributes']):,} of {total} for {result['target']}"
    yield Paragraph(
        f"The {result['method']} reduct keeps {kept}, on {counted(result['rows'], 'row')}", "strong"
    )
    if with_attributes:
        core = result.get("core", ())
        rows = [
            each
            | {"attribute": each["name"], "core": each["name"] in core}
            | {"scale": each["scale"] or raw_scale, "cuts": _cuts(each)}
            for each in result["attributes"]
        ]
        marks = ["core"] if "core" in result else []
        yield _grid(["attribute", "gain", "conflicts", *marks, *_REDUCT_DETAILS[result["method"]]], rows)
    if result["dropped"]:
        yield Paragraph(f"Not needed: {_listed(result['dropped'])}")
    if "core" in result:
        yield Paragraph(f"Core, in every reduct: {_listed(result['core']) or 'none'}")
    yield Paragraph(f"Stopped because {result['stopped']}")


def reduction_extras(result: dict[str, Any]) -> Iterator[Section]:
    """Every reduct, and the approximations, if they were asked for."""
    if "reducts" in result:
        reducts = result["reducts"]
        ending = (
            "in all"
            if result["reducts_complete"]
            else "listed. There may be more: raise " + option("limit").command_line
        )
        rows = [(number, len(each), ", ".join(map(_member, each))) for number, each in enumerate(reducts, 1)]
        yield Section(
            [Grid(["reduct", "size", "attributes"], rows)], f"{counted(len(reducts), 'reduct')} {ending}"
        )
    if "approximations" in result:
        parts: list[Part] = [_grid(["classes", "rows", "lower", "upper"], result["approximations"])]
        if result["inconsistent_rows"]:
            parts.append(Paragraph(f"Inconsistent rows: {_listed(result['inconsistent_rows'])}"))
        yield Section(parts, f"Quality of approximation: {percent(result['quality'])} of rows are consistent")


def _grid(columns: Sequence[str], records: Sequence[Mapping[str, Any]]) -> Grid:
    return Grid(columns, [[record.get(name) for name in columns] for record in records])


def _cuts(member: dict[str, Any]) -> str | None:
    cuts = member["cuts"] or member["groups"] or ()
    return ", ".join(cut if isinstance(cut, str) else print_number(cut) for cut in cuts) or None


def _member(member: dict[str, Any]) -> str:
    return quote(member["name"]) + (f" at {quote(member['scale'])}" if member["scale"] else "")


def _listed(items: list[Any]) -> str:
    text = listed(list(map(str, items)), SHOWN_NAMES)
    return f"{text} ({option('format', 'json').command_line} has all)" if len(items) > SHOWN_NAMES else text
