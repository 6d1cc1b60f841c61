"""Profiles a table's columns before any learning: how each was read, and what it says of the target."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import compress, pairwise
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import Engine
from kb.engine.outcomes import amount_text
from kb.engine.outcomes.summaries import class_of_interest
from kb.engine.table import Array, Column, Examples, Floats
from kb.evaluation.labelled import RowRoles
from kb.files import Location
from kb.grammar.messages import Note
from kb.grammar.model import Attribute, Kind, RuleSet, Target
from kb.grammar.phrases import print_value
from kb.learners.method import Options
from kb.learners.writing.declarations import HAD_INFINITIES
from kb.learners.writing.rounding import cut_between
from kb.tables.extras import Weight
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.tables.training.examples import TrainingTable
from kb.training.association import coarse_codes, columns_in_use, stand_ins
from kb.training.request import LearningRequest
from kb.wording import listed, shown

STRENGTHS = ((0.3, "strong"), (0.1, "medium"), (0.02, "weak"), (-math.inf, "none"))
"""The customary words for an information value, each from this value up."""
CHANCE, NEVER_USED = "could be chance", "never used"
MISSING_BAND, OTHER_BAND = "(missing)", "(other values)"
_WORTH_EXPLAINING, _WORTH_HAVING = STRENGTHS[1][0], STRENGTHS[2][0]
_FINE_BANDS, _MOST_RANGES, _MOST_CATEGORIES, _MOST_CLASSES = 20, 10, 50, 10
_LEAST_ROWS = 10
"""Among more than `_FINE_BANDS` categories, those with fewer rows are pooled."""
_SPIKE = 4
"""A value that would fill a fine range is very common if it has this many times the median's rows."""
_Z_99, _CHI_SQUARED_99 = 2.326, 6.635


@dataclass(frozen=True)
class ColumnBand:
    """Some values of a column. `rate` is the share of their rows that are of the column's `event`.

    `weight_of_evidence` is ln(their share of the other rows / their share of the event's), so a band with
    a low rate has a positive one. For a numeric target there is also its `mean`.
    """

    band: str
    rows: int
    rate: float
    weight_of_evidence: float
    mean: float | None = None


@dataclass(frozen=True)
class ColumnProfile:
    """One column, as it was read. `left_out` says why learning would not use it.

    The `information_value` is about an `event`: a class, or an amount above the median. `strength` puts it in
    a word. A column that could not be read as an attribute has only its name and its reason.
    Given some rules, `is_used` says whether they use the column, and `unused` why they do without a strong
    one. `stand_in` is the attribute in use that is closest to it.
    """

    name: str
    kind: Kind | None = None
    blanks: int | None = None
    distinct: int | None = None
    information_value: float | None = None
    strength: str | None = None
    event: str | None = None
    bands: tuple[ColumnBand, ...] = ()
    left_out: str | None = None
    is_used: bool | None = None
    unused: str | None = None
    stand_in: str | None = None


@dataclass(frozen=True)
class TableProfile:
    """The `columns` of a table, the most informative first."""

    target: Target
    row_count: int
    columns: tuple[ColumnProfile, ...]
    notes: tuple[Note, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target.name,
            "rows": self.row_count,
            "columns": list(map(asdict, self.columns)),
        }


def columns(
    data: Data,
    target: str | None = None,
    *,
    base: KnowledgeBase | Location | None = None,
    ignore: Iterable[str] = (),
    bins: int | None = None,
    amount: bool = False,
    weight: Weight = None,
    options: ReadOptions = DEFAULTS,
) -> TableProfile:
    """Reads a table as `kb.learn` would, and profiles its columns for `target`, by default the last one.

    With `base`, its declarations apply, and each strong column that its rules do not use gets a reason.
    """
    request = LearningRequest(target, ignore, bins, base, options, Options(), None, RowRoles(weight), amount)
    return profile_table(request.read(data), request.options.given)


def profile_table(table: TrainingTable, rules: RuleSet | None = None) -> TableProfile:
    """As `columns`, for a table that is already read: under the declarations of `rules`, if there are any."""
    examples, evidence = table.examples, _Evidence(table.examples)
    profiles = [evidence.profile(column) for column in examples.table.columns]
    if rules and rules.rules and rules.main.target.name == examples.target.name:
        profiles = list(_with_uses(profiles, evidence, rules.only()))
    profiles += (replace(evidence.profile(column), left_out=NEVER_USED) for column in table.banned.columns)
    profiles.sort(key=lambda each: -(each.information_value or 0))
    reasons = dict.fromkeys((each.name for each in table.never_used), NEVER_USED) | table.left_out
    profiles += (
        ColumnProfile(name, left_out=why) for name, why in reasons.items() if name not in table.banned
    )
    notes = tuple(note for note in table.notes if note.code != "columns-left-out")
    return TableProfile(examples.target, examples.row_count, tuple(profiles), notes)


class _Evidence:
    """The events that columns may tell of. Of many classes, a column is about the one it tells best."""

    def __init__(self, examples: Examples) -> None:
        self.examples, labels, classes = examples, examples.labels, examples.target.classes
        weights = np.ones(examples.row_count) if examples.weights is None else examples.weights
        # Unequal weights carry less evidence than as many equal ones.
        self.weights = weights * weights.sum() / (weights @ weights)
        self.events: dict[str, Array] = {}
        if not classes:
            median = float(np.median(labels))
            sign, is_high = (">", labels > median) if labels.max() > median else (">=", labels >= median)
            self.events[f"{sign} {amount_text(median)}"] = is_high
            return
        sizes = np.bincount(labels, weights, len(classes)).tolist()
        totals = {name: size for name, size in zip(classes, sizes, strict=True) if size}
        names = sorted(totals, key=lambda name: -totals[name])[:_MOST_CLASSES]
        for name in names if len(names) > 2 else [class_of_interest(totals, {})]:
            self.events[name] = labels == classes.index(name)

    def profile(self, column: Column) -> ColumnProfile:
        values, sizes = np.unique(column.values[column.known()], return_counts=True)
        fine = (_CategoryBands if column.is_category or not len(values) else _RangeBands)(
            column, values, sizes
        )
        read = ColumnProfile(
            column.name, column.attribute.kind, len(column.values) - int(sizes.sum()), len(values)
        )
        profiles = (self._about(event, read, fine) for event in self.events)
        return max(profiles, key=lambda each: (each.strength != CHANCE, each.information_value))

    def _about(self, event: str, read: ColumnProfile, fine: _CategoryBands | _RangeBands) -> ColumnProfile:
        is_event, weights, labels = self.events[event], self.weights, self.examples.labels
        parts = [np.where(is_event, 0, weights), np.where(is_event, weights, 0), None]
        if not self.examples.target.classes:
            parts.append(weights * labels)
        sums = np.array([np.bincount(fine.codes, part, fine.count + 1) for part in parts], float)
        starts, names = fine.merged(sums[:2, :-1])
        sums = np.add.reduceat(sums, [*starts, fine.count], axis=1)
        is_filled = sums[:2].sum(axis=0) > 0
        others, events, rows, *amounts = sums[:, is_filled]
        evidence, value = _weights_of_evidence(others, events)
        bands = map(
            ColumnBand,
            compress([*names, MISSING_BAND], is_filled),
            rows.astype(int).tolist(),
            (events / (others + events)).tolist(),
            evidence.tolist(),
            *((each / (others + events)).tolist() for each in amounts),
        )
        # Ranges were merged where they differ least, so chance had all the fine ones to choose from.
        freedom = max(fine.count, len(rows)) - 1
        strength = next(word for least, word in STRENGTHS if value >= least)
        if value >= _WORTH_HAVING and not _is_significant(_chi_squared(others, events), freedom):
            strength = CHANCE
        return replace(read, information_value=value, strength=strength, event=event, bands=tuple(bands))

    def adds_to(self, strata: Array, column: Column, event: str) -> bool:
        """Whether the column still tells of the event, among rows to which some rules give alike results."""
        is_event, weights, codes = self.events[event], self.weights, coarse_codes(column, _MOST_CATEGORIES)
        rates = (np.bincount(strata, weights * is_event) / np.maximum(np.bincount(strata, weights), 1e-12))[
            strata
        ]
        excess, variance = (
            np.bincount(codes, weights * each) for each in (is_event - rates, rates * (1 - rates))
        )
        statistic = float((excess[variance > 0] ** 2 / variance[variance > 0]).sum())
        return _is_significant(statistic, len(excess) - 1) and statistic > _WORTH_HAVING * variance.sum()


class _CategoryBands:
    """A band for each category, and one for all that are too rare. `codes` has each row's, or `count`."""

    def __init__(self, column: Column, values: Array, sizes: Array) -> None:
        named = np.sort((-sizes).argsort(kind="stable")[:_MOST_CATEGORIES])
        named = values[named[sizes[named] >= _LEAST_ROWS] if len(values) > _FINE_BANDS else named]
        self.count = len(named) + int(len(named) < len(values))
        self._names = [column.attribute.categories[code] for code in named.tolist()] + [OTHER_BAND]
        codes = np.where(np.isin(column.values, named), named.searchsorted(column.values), len(named))
        self.codes = np.where(column.known(), codes, self.count)

    def merged(self, counts: Floats) -> tuple[list[int], list[str]]:
        return list(range(self.count)), self._names[: self.count]


class _RangeBands:
    """Fine ranges of equal size, as `_CategoryBands`. A very common value stays apart."""

    def __init__(self, column: Column, values: Array, sizes: Array) -> None:
        ends, spikes = np.arange(len(values) - 1), np.empty(0, np.intp)
        if len(values) > _FINE_BANDS:
            spikes = np.flatnonzero(sizes >= max(sizes.sum() / _FINE_BANDS, _SPIKE * np.median(sizes)))
            even = sizes.cumsum().searchsorted(sizes.sum() * np.arange(1, _FINE_BANDS) / _FINE_BANDS)
            ends = np.intersect1d(ends, np.concatenate([even, spikes, spikes - 1]))
        self._attribute, self.count = column.attribute, len(ends) + 1
        self._is_by_spike = np.isin(ends, spikes) | np.isin(ends + 1, spikes)
        self._least, self._greatest = values[np.append(0, ends + 1)], values[np.append(ends, -1)]
        self.codes = np.where(column.known(), values[ends].searchsorted(column.values), self.count)

    def merged(self, counts: Floats) -> tuple[list[int], list[str]]:
        """The first fine range and the name of each band, once neighbours with alike rates are merged.

        This is Kerber's ChiMerge. `counts` is (2, ranges), with the weight of each side of the event.
        """
        starts = np.arange(self.count)
        while len(starts) > 1:
            others, events = np.add.reduceat(counts, starts, axis=1)
            totals = others + events
            spread = totals[:-1] * totals[1:] * (others[:-1] + others[1:]) * (events[:-1] + events[1:])
            gaps = (totals[:-1] + totals[1:]) * (others[:-1] * events[1:] - others[1:] * events[:-1]) ** 2
            statistics = gaps / np.where(spread > 0, spread, 1)
            statistics[self._is_by_spike[starts[1:] - 1]] += _CHI_SQUARED_99
            if statistics.min() >= _CHI_SQUARED_99 and len(starts) <= _MOST_RANGES:
                break
            starts = np.delete(starts, statistics.argmin() + 1)
        return starts.tolist(), [self._name(*ends) for ends in pairwise([*starts.tolist(), self.count])]

    def _name(self, start: int, stop: int) -> str:
        # An infinite value was read as a finite one, which is not in the table.
        if self._least[start] == self._greatest[stop - 1] and self._attribute.layout.beside != HAD_INFINITIES:
            return self._spelled(self._least.item(start))
        low = [f"> {self._cut_before(start)}"] if start else []
        high = [f"<= {self._cut_before(stop)}"] if stop < self.count else []
        return " and ".join(low + high) or "any value"

    def _cut_before(self, place: int) -> str:
        below, above = self._greatest.item(place - 1), self._least.item(place)
        return self._spelled(cut_between(below, above) if self._attribute.kind == "number" else below)

    def _spelled(self, value: float) -> str:
        return print_value(value, self._attribute).strip('"') if math.isfinite(value) else str(value)


def _weights_of_evidence(others: Floats, events: Floats) -> tuple[Floats, float]:
    """Each band's weight of evidence, and the information value. A pure band gains half a row a side."""
    if not (others.any() and events.any()):
        return np.zeros(len(others)), 0.0
    added = np.where((others == 0) | (events == 0), 0.5, 0)
    of_others, of_events = (others + added) / others.sum(), (events + added) / events.sum()
    evidence = np.log(of_others / of_events)
    return evidence, float((of_others - of_events) @ evidence)


def _chi_squared(others: Floats, events: Floats) -> float:
    totals = others + events
    rate = events.sum() / totals.sum()
    return float(((events - rate * totals) ** 2 / totals).sum() / (rate * (1 - rate)))


def _is_significant(chi_squared: float, freedom: int) -> bool:
    """At the 1% level, by Wilson and Hilferty's approximation."""
    spread = 2 / (9 * max(freedom, 1))
    return chi_squared > max(freedom, 1) * (1 - spread + _Z_99 * math.sqrt(spread)) ** 3


def _with_uses(profiles: list[ColumnProfile], evidence: _Evidence, rules: RuleSet) -> Iterator[ColumnProfile]:
    table = evidence.examples.table
    in_use, decisions = columns_in_use(rules, table), Engine(rules).infer(table, scores=True)
    for own in profiles:
        is_used = any(each.name == own.name for each in in_use)
        if is_used or own.strength == CHANCE or (own.information_value or 0) < _WORTH_EXPLAINING:
            yield replace(own, is_used=is_used)
            continue
        assert own.event and decisions.scores is not None
        results = decisions.classes if decisions.amounts is None else decisions.amounts
        if own.event in rules.classes:
            results = decisions.scores[:, rules.classes.index(own.event)]
        strata = coarse_codes(Column(Attribute("", "number"), results), _FINE_BANDS)
        names = [name for name, _ in stand_ins(table[own.name], in_use)]
        adds = evidence.adds_to(strata, table[own.name], own.event)
        yield replace(own, is_used=False, unused=_reason(names, adds), stand_in=next(iter(names), None))


def _reason(stand_ins: list[str], adds: bool) -> str:
    if not stand_ins:
        return (
            "it has news that the rules miss" if adds else "the attributes in use carry its news between them"
        )
    subject = listed([shown(name) for name in stand_ins[:3]]) + (" carry" if stand_ins[1:] else " carries")
    return f"{subject} much the same news" + (", though the rules miss some of it" if adds else "")
