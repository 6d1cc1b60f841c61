"""A points card to read: each attribute's bands with their points, and the chance for each total."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Column, Examples, Table
from kb.grammar.bands import NO_BAND, Band, Bands
from kb.grammar.card import PointsCard, card_of, require_card
from kb.grammar.conditions import Compare
from kb.grammar.model import Attribute, Otherwise, Rule, RuleSet, Stage
from kb.grammar.printer import print_odds
from kb.grammar.words import print_number
from kb.record import RuleStatistics
from kb.wording import counted

CARD_COLUMNS = ("part", "attribute", "band", "points", "rows", "rate", "chance", "decision")
_MOST_TOTALS = 80
"""A card with more totals than this lists round ones, and those where the decision changes."""
_MOST_TOTALS_TRIED = 100_000


@dataclass(frozen=True)
class CardLine:
    """Values that get the same points. `rate` is the share of their `rows` that have the card's class."""

    band: str
    points: float
    rows: int | None = None
    rate: float | None = None


@dataclass(frozen=True)
class Total:
    """`decision` is None where the card leaves the case to a later stage, or undecided."""

    points: float
    chance: float
    decision: str | None


@dataclass(frozen=True)
class Card:
    """Start with `start` points for `conclusion`, add those of one band of each attribute, and see `totals`.

    `scale` is the `odds` line. `earlier_rules` counts the rules that may decide a case before the card does.
    """

    conclusion: str
    scale: str
    start: float
    attributes: dict[str, list[CardLine]]
    totals: list[Total]
    earlier_rules: int

    @property
    def has_counts(self) -> bool:
        return any(band.rows is not None for bands in self.attributes.values() for band in bands)

    @property
    def instructions(self) -> str:
        rules = counted(self.earlier_rules, "rule")
        earlier = f"First apply the {rules} in front of the card. " if self.earlier_rules else ""
        start = f"Start with {print_number(self.start)}, and add" if self.start else "Add"
        return f"{earlier}{start} the points of one band of each attribute."

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def rows(self) -> list[dict[str, Any]]:
        """The whole card as one table with `CARD_COLUMNS`, where `part` is start, band or total."""
        rows: list[dict[str, Any]] = [{"part": "start", "points": self.start}]
        for name, bands in self.attributes.items():
            rows += ({"part": "band", "attribute": name} | asdict(band) for band in bands)
        rows += ({"part": "total"} | asdict(total) for total in self.totals)
        return [dict.fromkeys(CARD_COLUMNS) | row for row in rows]


def read_card(rules: RuleSet, statistics: Mapping[str, RuleStatistics]) -> Card:
    """The rules as a points card. If they are not one, raises the KbError `not-a-card` with the reason."""
    card, attributes = require_card(rules), {}
    for name, column in card.columns.items():
        measured = (
            statistics[each.rule.label].bands for each in column.rules if each.rule.label in statistics
        )
        known = {key: (rows, rate) for each in measured for key, rows, rate in each}
        attributes[name] = [
            CardLine(band.label, _plain(points), *known.get(_key(band, card), ()))
            for band, points in zip(column.bands, column.points, strict=True)
        ]
    lowest, highest = (
        card.start + sum(end(each.points) for each in card.columns.values()) for end in (min, max)
    )
    earlier = sum(len(each.rules) for each in rules.stages[: card.number])
    totals = _totals(rules, card.stage, math.floor(lowest), math.ceil(highest))
    return Card(card.odds.conclusion, print_odds(card.odds), _plain(card.start), attributes, totals, earlier)


def card_if_any(rules: RuleSet, statistics: Mapping[str, RuleStatistics]) -> Card | None:
    return read_card(rules, statistics) if card_of(rules) else None


def with_band_counts(
    statistics: Mapping[str, RuleStatistics], rules: RuleSet, examples: Examples
) -> dict[str, RuleStatistics]:
    """If the rules are a card, adds the rows and the rate of each band to a copy of the statistics."""
    measured = dict(statistics)
    if not (card := card_of(rules)):
        return measured
    engine = Engine(rules)
    table, labels = engine.extended(examples.table), examples.labels
    reaches = engine.last_stages(examples.table, engine.infer(examples.table)) >= card.number
    hits = labels == examples.target.classes.index(card.odds.conclusion)
    weights = np.ones(table.row_count) if examples.weights is None else examples.weights
    for name, column in card.columns.items():
        places = _band_of_each(table[name], column.bands)
        counts = (places != NO_BAND) & (labels >= 0) & reaches
        rows, total, right = (
            np.bincount(places[counts], each[counts], len(column.points)).tolist()
            for each in (np.ones(len(hits)), weights, weights * hits)
        )
        figures = tuple(
            (_key(band, card), int(rows[place]), right[place] / total[place] if total[place] else None)
            for place, band in enumerate(column.bands)
        )
        for label in (each.rule.label for each in column.rules):
            measured[label] = replace(measured[label], bands=figures)
    return measured


def _band_of_each(column: Column, bands: Bands) -> Array:
    if column.is_category:
        return np.take([*map(bands.of_category, column.attribute.categories), bands.of_blank], column.values)
    pieces = np.searchsorted([each.next_value for each in bands.cuts], column.values, side="right")
    return np.where(column.known(), np.take(bands.of_piece, pieces), bands.of_blank)


def _key(band: Band, card: PointsCard) -> str:
    """The key under which a band's figures are stored. An edit that alters a band also alters its key."""
    return f"{card.odds.conclusion}: {band.meaning}"


def _totals(rules: RuleSet, stage: Stage, lowest: int, highest: int) -> list[Total]:
    """Runs each total through the stage's own scale, `choose` lines and costs."""
    assert stage.odds
    span, conclusion = highest - lowest, stage.odds.conclusion
    totals = np.unique(np.linspace(lowest, highest, min(span + 1, _MOST_TOTALS_TRIED)).round())
    # This rule's degree runs from 0 to 1 over the totals, so that it adds what a total has above the lowest.
    ramp = Compare("total", ">", float(lowest), fully=float(lowest + max(span, 1)))
    adding = (
        Rule("start", None, conclusion, float(lowest)),
        Rule("rest", ramp, conclusion, float(max(span, 1))),
    )
    column = Column(Attribute("total", "number"), totals)
    otherwise = (
        rules.otherwise if stage is rules.stages[-1] and isinstance(rules.otherwise, Otherwise) else None
    )
    decider = replace(rules.main, stages=(replace(stage, rules=adding),), otherwise=otherwise)
    probe = RuleSet((decider,), (column.attribute,))
    decisions = Engine(probe).infer(Table((column,), len(totals)), scores=True)
    assert decisions.scores is not None
    steps = (size * 10**power for power in count() for size in (1, 2, 5))
    listed = (
        totals % next(step for step in steps if span <= step * _MOST_TOTALS / (1 if step == 1 else 2)) == 0
    )
    changes = np.flatnonzero(np.diff(decisions.classes))
    listed[[0, -1, *changes, *(changes + 1)]] = True
    chances, names = decisions.scores[:, rules.classes.index(conclusion)], (*rules.classes, None)
    return [
        Total(int(totals[row]), float(chances[row]), names[decisions.classes[row]])
        for row in np.flatnonzero(listed)
    ]


def _plain(points: float) -> float:
    return int(points) if points.is_integer() else points
