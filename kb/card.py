"""A points card to read: each attribute's bands with their points, and the chance for each total."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from kb.bands import Banding, banding, unbandable
from kb.engine.engine import Engine
from kb.engine.table import Column, Examples, Table
from kb.grammar.conditions import Compare
from kb.grammar.lowering import Lowering, attributes_of
from kb.grammar.messages import KbError, Text, option
from kb.grammar.model import DECIMALS, Attribute, Otherwise, Rule, RuleSet, Stage
from kb.grammar.printer import print_odds
from kb.grammar.words import print_number
from kb.record import RuleStatistics
from kb.wording import counted

CARD_COLUMNS = ("part", "attribute", "band", "points", "rows", "rate", "chance", "decision")
_MOST_TOTALS = 80
"""A card with more totals than this lists round ones, and those where the decision changes."""
_MOST_TOTALS_TRIED = 100_000


@dataclass(frozen=True)
class Band:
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
    attributes: dict[str, list[Band]]
    totals: list[Total]
    earlier_rules: int

    @property
    def has_counts(self) -> bool:
        return any(band.rows is not None for bands in self.attributes.values() for band in bands)

    @property
    def instructions(self) -> str:
        earlier = f"First apply the {counted(self.earlier_rules, 'rule')} in front of the card. "
        start = f"Start with {print_number(self.start)}, and add" if self.start else "Add"
        return earlier * bool(self.earlier_rules) + f"{start} the points of one band of each attribute."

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
    stage = _card_stage(rules)
    assert stage.odds
    conclusion = stage.odds.conclusion

    def lead(own: Sequence[Rule], degrees: Sequence[float]) -> float:
        signed = ((each.points or 0) * (1 if each.conclusion == conclusion else -1) for each in own)
        return _plain(float(np.dot(list(signed), degrees)))

    attributes = {}
    for name, own, bands in _bandings(rules, stage):
        measured = (statistics[rule.label].bands for rule in own if rule.label in statistics)
        known = {key: (rows, rate) for each in measured for key, rows, rate in each}
        attributes[name] = [
            Band(label, lead(own, degrees), *known.get(key, ()))
            for label, key, degrees in zip(bands.labels, _keys(bands, conclusion), bands.degrees, strict=True)
        ]
    always = [rule for rule in stage.rules if rule.condition is None]
    start = lead(always, [1] * len(always))
    lowest, highest = (
        start + sum(end(band.points for band in bands) for bands in attributes.values()) for end in (min, max)
    )
    earlier = sum(len(each.rules) for each in rules.stages[: rules.stages.index(stage)])
    totals = _totals(rules, stage, math.floor(lowest), math.ceil(highest))
    return Card(conclusion, print_odds(stage.odds), start, attributes, totals, earlier)


def card_if_any(rules: RuleSet, statistics: Mapping[str, RuleStatistics]) -> Card | None:
    try:
        return read_card(rules, statistics)
    except KbError:
        return None


def with_band_counts(
    statistics: Mapping[str, RuleStatistics], rules: RuleSet, examples: Examples
) -> dict[str, RuleStatistics]:
    """If the rules are a card, adds the rows and the rate of each band to a copy of the statistics."""
    measured = dict(statistics)
    try:
        stage = _card_stage(rules)
        bandings = list(_bandings(rules, stage))
    except KbError:
        return measured
    assert stage.odds
    engine = Engine(rules)
    table, labels = engine.extended(examples.table), examples.labels
    reaches = engine.last_stages(examples.table, engine.infer(examples.table)) >= rules.stages.index(stage)
    hits = labels == examples.target.classes.index(stage.odds.conclusion)
    weights = np.ones(table.row_count) if examples.weights is None else examples.weights
    for name, own, bands in bandings:
        places, size = bands.band_of(table[name]), len(bands.labels)
        counts = (places >= 0) & (labels >= 0) & reaches
        rows, total, right = (
            np.bincount(places[counts], each[counts], size).tolist()
            for each in (np.ones(len(hits)), weights, weights * hits)
        )
        figures = tuple(
            (key, int(rows[place]), right[place] / total[place] if total[place] else None)
            for place, key in enumerate(_keys(bands, stage.odds.conclusion))
        )
        measured |= {rule.label: replace(measured[rule.label], bands=figures) for rule in own}
    return measured


def _keys(bands: Banding, conclusion: str) -> list[str]:
    """The key under which each band's figures are stored. An edit that alters a band also alters its key."""
    return [f"{conclusion}: {each}" for each in bands.meanings]


def _refusal(reason: Text) -> KbError:
    return KbError("not-a-card", "these rules are not a points card: " + reason)


def _card_stage(rules: RuleSet) -> Stage:
    scoring = [stage for stage in rules.stages if stage.traits.concludes == "points"]
    if len(rules.classes) != 2:
        raise _refusal(f"a card decides between two classes, and they have {len(rules.classes) or 'none'}")
    if len(scoring) != 1:
        raise _refusal(f"they have {counted(len(scoring), '`score` stage')}, and a card has one")
    if not scoring[0].odds:
        reason = "no `odds` line turns their points into chances. Add one, or learn a card with "
        raise _refusal(reason + option("method", "card"))
    return scoring[0]


def _bandings(rules: RuleSet, stage: Stage) -> Iterator[tuple[str, list[Rule], Banding]]:
    """Each attribute that the stage tests, with its rules and its bands."""
    lower, by_name = Lowering(rules), dict[str, list[Rule]]()
    for rule in stage.rules:
        names = attributes_of([lower(rule.condition)])
        if len(names) > 1:
            raise _refusal(f"`{rule.label}` tests {len(names)} attributes, and a card's rules test one each")
        for name in names:
            by_name.setdefault(name, []).append(rule)
    for name, own in by_name.items():
        for rule in own:
            if fault := unbandable(lower(rule.condition)):
                raise _refusal(f"`{rule.label}` {fault}")
        yield name, own, banding(rules, name, [lower(rule.condition) for rule in own])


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
    points = round(points, DECIMALS)
    return int(points) if points.is_integer() else points
