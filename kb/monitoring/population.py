"""Counts how the rows of a table spread over each attribute's values, and over the rules' results.

The bands and categories are chosen so that none of them gives away a single row.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kb.engine.engine import REFUSED, Decisions, Engine
from kb.engine.outcomes import gives_chances
from kb.engine.table import MISSING, Array, Column, Floats, Table
from kb.explain.results import spelled_classes
from kb.grammar.graph.declared import AMBIGUOUS_PERCENT
from kb.grammar.model import DECIMALS, Attribute, Kind, RuleSet, Target
from kb.grammar.times import DAY
from kb.record import Distribution, Subject

MOST_BANDS = 10
MOST_CATEGORIES = 50
FEWEST_ROWS = 10
"""How many rows a band is meant to hold at least, and how many must share a value before it is named."""
COMMON_TEXT = 0.05
"""The share of rows that a value of free text needs before it is stored."""
_LEEWAY = 0.2
"""How far a cut may move to reach a round number, as a share of a band's rows."""
_FEWEST_BEYOND = FEWEST_ROWS // 2
"""How many rows lie at or beyond any value from which a cut is worked out."""
_TAIL_SHARE = 0.01
"""The share of rows at each end that has no say in where the fences stand."""
_HEAVY_SHARE = 0.01
"""The share of rows from which a value would move the index, if it slipped over a cut."""
_NEAR = 0.01
"""Two numbers are as good as equal if they differ by this share of the gap to the next."""
_UNLISTED, _MISSING, _REFUSED = 1, 2, 3
"""How far after the last bin of values the bins of such rows come."""
_NOISE_DECIMALS = 4
_CLOCK_STEPS = (DAY, 3600, 900, 60, 1)
SAMPLE_ROWS = 20_000
"""How many rows the bands are chosen from. All rows are then counted."""
MOST_UNUSED_ATTRIBUTES = 200
"""How many attributes that no rule uses get stored counts."""
_CELLS_AT_ONCE = 4_000_000
"""Rows × classes whose chances are in memory at once."""


@dataclass(frozen=True, eq=False)
class Observed:
    """A subject's value in each row. `declared` is how the rules know it, and a result has `refused` rows."""

    declared: Attribute
    column: Column
    refused: Array | None = None


Observations = Mapping[Subject, Observed]


def training_counts(
    rules: RuleSet, target: str, table: Table, weights: Floats | None
) -> tuple[Distribution, ...]:
    """The counts to store with rules whose decision for `target` was fitted to this table."""
    attributes = [*compared_attributes(rules), *unused_attributes(rules)]
    if not all(each.name in table for each in rules.used_attributes):
        rules = rules.only(target)
    engine, sample_weights = Engine(rules), weights
    table = sample = table.select(each.name for each in attributes if not each.formula and each.name in table)
    if table.row_count > SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(table.row_count, SAMPLE_ROWS, replace=False))
        sample, sample_weights = table.take(rows), None if weights is None else weights[rows]
    observed = observe(engine, sample, attributes)
    counter, weights = BinCounter(choose_bins(observed, sample_weights)), relative_weights(weights)
    if sample is table:
        counter.add(observed, table.row_count, weights)
    else:
        for span, part in slices(rules, table):
            own_weights = None if weights is None else weights[span]
            counter.add(observe(engine, part, attributes), part.row_count, own_weights)
    return counter.distributions()


def compared_attributes(rules: RuleSet) -> list[Attribute]:
    """The attributes and `let` values that the rules use."""
    needed = rules.behind(each.target.name for each in rules.deciders)
    return [*rules.used_attributes, *(each for each in rules.lets if each.name in needed)]


def unused_attributes(rules: RuleSet) -> list[Attribute]:
    """The attributes and `let` values that no rule uses yet, as far as their counts are stored."""
    used = {each.name for each in compared_attributes(rules)}
    unused = [each for each in (*rules.lets, *rules.attributes) if not (each.name in used or each.never_used)]
    return unused[:MOST_UNUSED_ATTRIBUTES]


def counted_attributes(rules: RuleSet) -> list[Attribute]:
    """The columns of a training table whose counts are stored."""
    return [*rules.used_attributes, *(each for each in unused_attributes(rules) if not each.formula)]


def relative_weights(weights: Floats | None) -> Floats | None:
    """The weights scaled to at most 1, so that their squares cannot overflow."""
    return None if weights is None else weights / weights.max()


def slices(rules: RuleSet, table: Table) -> Iterator[tuple[slice, Table]]:
    """The table in runs of rows, each short enough to hold the chances of every class."""
    size = _CELLS_AT_ONCE // sum(len(each.target.classes) + 1 for each in rules.deciders) + 1
    for start in range(0, table.row_count, size):
        rows = slice(start, start + size)
        columns = tuple(each.take(rows) for each in table.columns)
        yield rows, Table(columns, min(size, table.row_count - start))


def observe(engine: Engine, table: Table, attributes: Iterable[Attribute]) -> Observations:
    """The results, and those of the attributes that the table has or can work out."""
    rules, own = engine.rules, {each.name: each for each in table.columns}
    columns = (_as_rules_read(own[each.name], each) for each in rules.attributes if each.name in own)
    table = Table(tuple(columns), table.row_count)
    own = {each.name: each for each in engine.extended(table).columns} | own
    found = {Subject(each.name): Observed(each, own[each.name]) for each in attributes if each.name in own}
    targets = [each.target for each in rules.deciders if not each.target.internal]
    with_chances = {each.name for each in targets if each.classes and gives_chances(rules.only(each.name))}
    main = engine.infer(table, scores=any(len(each.classes) == 2 for each in targets))
    for target in targets:
        decisions = main.others.get(target.name, main)
        refused = decisions.rule == REFUSED
        for subject, column in _results(target, decisions, target.name in with_chances):
            found[subject] = Observed(column.attribute, column, refused)
    return found


def _as_rules_read(column: Column, declared: Attribute) -> Column:
    """Makes unlisted categories missing where the declaration says so, which undoes `keeping_unlisted`."""
    texts, listed = column.attribute.categories, set(declared.categories)
    if declared.unlisted != "missing" or listed.issuperset(texts):
        return column
    codes = [code if text in listed else MISSING for code, text in enumerate(texts)]
    return replace(column, values=np.array([*codes, MISSING], np.int32)[column.values])


def _results(target: Target, decisions: Decisions, has_chances: bool) -> Iterator[tuple[Subject, Column]]:
    name, number = target.name, Attribute(target.name, "number")
    if decisions.amounts is not None:
        yield Subject(name, "amount"), Column(target.as_attribute(), decisions.amounts)
        return
    codes, texts = spelled_classes(target, decisions)
    yield Subject(name, "decision"), Column(Attribute(name, "category", tuple(texts)), codes)
    if decisions.points is not None:
        yield Subject(name, "points"), Column(number, decisions.points)
    elif has_chances and decisions.scores is not None and len(target.classes) == 2:
        chances = decisions.scores[:, 1].round(DECIMALS)
        yield Subject(name, "chance", target.classes[1]), Column(number, chances)
    elif has_chances:
        yield Subject(name, "confidence"), Column(number, decisions.confidence.round(DECIMALS))


class BinCounter:
    """Counts rows, a batch at a time, in the bands and categories of some distributions."""

    def __init__(self, bins: Sequence[Distribution]) -> None:
        self.row_count = 0
        self._bins = bins
        self._totals = [
            np.zeros(len(each.categories if each.kind == "category" else each.cuts) + _REFUSED + 1)
            for each in bins
        ]
        self._weight = self._squared_weight = 0.0

    def add(self, observations: Observations, row_count: int, weights: Floats | None = None) -> None:
        self.row_count += row_count
        self._weight += row_count if weights is None else float(weights.sum())
        self._squared_weight += row_count if weights is None else float(weights @ weights)
        for bins, totals in zip(self._bins, self._totals, strict=True):
            observed = observations[bins.subject]
            find = _category_places if bins.kind == "category" else _band_places
            places = find(bins, observed)
            if observed.refused is not None:
                places[observed.refused] = len(totals) - 1
            totals += np.bincount(places, weights, len(totals))

    def distributions(self) -> tuple[Distribution, ...]:
        rows = max(1, round(self._weight**2 / self._squared_weight))
        return tuple(
            replace(bins, shares=tuple(map(rounded_share, totals / self._weight)), rows=rows)
            for bins, totals in zip(self._bins, self._totals, strict=True)
        )


def rounded_share(share: float) -> float:
    return float(f"{share:.6g}")


def _band_places(bins: Distribution, observed: Observed) -> Array:
    values, cuts = observed.column.values, bins.cuts
    # For so few cuts, a comparison with each is several times faster than a search.
    places = np.zeros(len(values), np.uint8)
    margins = _tie_margins(cuts) if bins.kind == "number" else [0.0] * len(cuts)
    for index, (cut, margin) in enumerate(zip(cuts, margins, strict=True)):
        places += values > cut + margin if cut in cuts[:index] else values >= cut - margin
    if observed.declared.percent:
        places[values == AMBIGUOUS_PERCENT] = len(cuts) + _UNLISTED
    places[np.isnan(values)] = len(cuts) + _MISSING
    return places


def _category_places(bins: Distribution, observed: Observed) -> Array:
    other, listed = len(bins.categories), set(observed.declared.categories)
    own = {text: place for place, text in enumerate(bins.categories)}
    by_code = [
        own.get(text, other + _UNLISTED if listed and text not in listed else other)
        for text in observed.column.attribute.categories
    ]
    places: Array = np.array([*by_code, other + _MISSING], np.uint8)[observed.column.values]
    return places


def _tie_margins(cuts: Sequence[float]) -> Iterator[float]:
    """For each cut, how far a number may lie from it and still count as equal. Only a tie has a margin.

    It is a thousandth of the tie, or of 1, but stops well short of the next cut and the next whole number.
    """
    for cut in cuts:
        gap = min((abs(each - cut) for each in cuts if each != cut), default=abs(cut) or 1)
        yield min(max(abs(cut), 1) / 1000, 0.5, _NEAR * gap) if cuts.count(cut) > 1 else 0


def choose_bins(sample: Observations, weights: Floats | None) -> list[Distribution]:
    """A distribution for each subject, with its bands or categories and as yet no rows."""
    bins = []
    for subject, each in sample.items():
        if each.column.is_category:
            categories, greatest_pooled = _choose_categories(each.column, each.declared, weights)
            bins.append(Distribution.of_categories(subject, categories, greatest_pooled))
        else:
            bins.append(Distribution(subject, each.declared.kind, _choose_cuts(each.column, weights)))
    return bins


def _choose_categories(
    column: Column, declared: Attribute, weights: Floats | None
) -> tuple[tuple[str, ...], float]:
    """The categories that stored counts name, and the greatest share of any that they pool.

    They name a rare one only if the rule text does. Rare ones come in the column's order, since those that
    happened to be commoner would seem to shrink in any other sample.
    """
    texts, codes = column.attribute.categories, column.values + 1
    rows = np.bincount(codes, minlength=len(texts) + 1)[1:]
    mass = np.bincount(codes, weights, len(texts) + 1)
    shares = mass[1:] / mass.sum()
    is_common = rows >= max(FEWEST_ROWS, COMMON_TEXT * len(codes))
    listed, tested = set(declared.categories), set(declared.tested)
    present = [code for code in np.flatnonzero(shares).tolist() if not listed or texts[code] in listed]
    named = [code for code in present if listed or is_common[code] or texts[code] in tested]
    named.sort(key=lambda code: (texts[code] not in tested, -max(shares[code], 1 / MOST_CATEGORIES)))
    chosen = named[:MOST_CATEGORIES]
    greatest_pooled = shares[list(set(present).difference(chosen))].max(initial=0)
    return tuple(texts[code] for code in chosen), float(f"{greatest_pooled:.3g}")


class _Frequencies(NamedTuple):
    """Distinct `values` in rising order, with the `rows` and the `mass` of weight that each has."""

    values: Floats
    rows: Array
    mass: Array

    def quantiles(self, shares: Floats) -> Array:
        """They stop short of the first and last few rows."""
        rows, mass = self.rows.cumsum(), self.mass.cumsum()
        least, greatest = rows.searchsorted([_FEWEST_BEYOND, rows[-1] + 1 - _FEWEST_BEYOND])
        found: Array = self.values[mass.searchsorted(shares * mass[-1]).clip(least, greatest)]
        return found


def _choose_cuts(column: Column, weights: Floats | None) -> tuple[float, ...]:
    """Round numbers that make about ten bands. A value that fills a band by itself is a tie, listed twice.

    The other rows share the remaining bands, however few they are, so that a thin tail has bands of its own.
    """
    is_usable = np.isfinite(column.values) & (column.values != AMBIGUOUS_PERCENT)
    values, kind = column.values[is_usable], column.attribute.kind
    if len(values) < FEWEST_ROWS:
        return ()
    whole = _frequencies(values, None if weights is None else weights[is_usable])
    whole = _without_rounding_noise(whole) if kind == "number" else whole
    is_tie = (whole.rows >= FEWEST_ROWS) & (whole.mass >= whole.mass.sum() / MOST_BANDS)
    ties, rest = whole.values[is_tie].tolist(), _Frequencies(*(each[~is_tie] for each in whole))
    cuts = set[float]()
    if rest.rows.sum() >= FEWEST_ROWS:
        count = max(2, min(MOST_BANDS - len(ties), int(rest.rows.sum()) // FEWEST_ROWS))
        cuts.update(_inner_cuts(whole, rest, count, kind))
        if kind == "number":
            cuts.update(_fences(whole, rest, ties))
    return tuple(sorted([*cuts.difference(ties), *ties, *ties]))


def _frequencies(values: Floats, weights: Floats | None) -> _Frequencies:
    distinct, rows = np.unique(values, return_counts=True)
    mass = rows if weights is None else np.bincount(distinct.searchsorted(values), weights)
    return _Frequencies(distinct + 0.0, rows, mass)


@np.errstate(over="ignore", invalid="ignore")
def _without_rounding_noise(whole: _Frequencies) -> _Frequencies:
    """Takes numbers as one if they agree to four decimals, and lie far from all others."""
    values, many = whole.values, math.ceil(_HEAVY_SHARE * len(whole.values))
    if not (values[many:] - values[:-many] < 10.0**-_NOISE_DECIMALS).any():
        return whole
    rounded = values.round(_NOISE_DECIMALS)
    starts = np.flatnonzero(np.append(True, rounded[1:] != rounded[:-1]))
    if len(starts) == 1:
        return whole
    ends = np.append(starts[1:], len(values)) - 1
    gaps = np.concatenate([[np.inf], values[starts[1:]] - values[ends[:-1]], [np.inf]])
    is_one = values[ends] - values[starts] <= _NEAR * np.minimum(gaps[:-1], gaps[1:])
    sizes = ends - starts + 1
    merged = np.where(is_one.repeat(sizes), values[(starts + ends) // 2].repeat(sizes), values)
    distinct, firsts = np.unique(merged, return_index=True)
    return _Frequencies(distinct, np.add.reduceat(whole.rows, firsts), np.add.reduceat(whole.mass, firsts))


def _inner_cuts(whole: _Frequencies, rest: _Frequencies, count: int, kind: Kind) -> Iterator[float]:
    """Cuts `rest` into `count` bands. A cut never lies on a number that many rows share, but beside it."""
    shares, total = (np.arange(1, count)[:, None] + [-_LEEWAY, 0, _LEEWAY]) / count, rest.mass.sum()
    for share, (low, middle, high) in zip(shares[:, 1], rest.quantiles(shares).tolist(), strict=True):
        cut = _roundest(low, middle, high, kind)
        place = _value_at(cut, rest.values) if kind == "number" else None
        if place is not None and rest.rows[place] > 1 and rest.mass[place] >= _HEAVY_SHARE * total:
            side = 1 if share * total > rest.mass[:place].sum() + rest.mass[place] / 2 else -1
            cut = _cut_beside(float(rest.values[place]), side, whole.values)
        if rest.values[0] < cut < rest.values[-1]:
            yield cut


def _value_at(cut: float, values: Floats) -> int | None:
    """The place of the value that is as good as equal to the cut, if there is one."""
    place = max(int(values.searchsorted(cut)), 1)
    if place == len(values):
        return None
    below, above = values[place - 1 : place + 1].tolist()
    reach = _NEAR * (above - below)
    return place if above - cut <= reach else place - 1 if cut - below <= reach else None


def _cut_beside(value: float, side: int, values: Floats) -> float:
    """A round number in the gap above or below a value. It says little of a neighbour that is far off."""
    place = values.searchsorted(value) + side
    gap = abs(float(values[place]) - value) if 0 <= place < len(values) else math.inf
    return _round_number_near(value, side * min(gap, max(abs(value), 1)) / 2)


def _fences(whole: _Frequencies, rest: _Frequencies, ties: Sequence[float]) -> Iterator[float]:
    """Cuts well outside nearly all the rows, so that outliers do not hide in the first and last bands.

    Each is as far again from the median as the outer quantile. Beyond a tie there is such a band already.
    """
    median = float(whole.quantiles(np.array(0.5)))
    low, high = rest.quantiles(np.array([_TAIL_SHARE, 1 - _TAIL_SHARE])).tolist()
    fences = []
    if low < min([median, *ties]):
        # Positive numbers keep their fence above 0, so that zeros and negative codes show.
        fences.append(_round_number_near(low, -min(median - low, low / 2 if low > 0 else math.inf)))
    if high > max([median, *ties]):
        fences.append(_round_number_near(high, high - median))
    return filter(math.isfinite, fences)


def _round_number_near(start: float, step: float) -> float:
    """A round number about a step from the start."""
    low, middle, high = sorted(start + step * share for share in (1 - _LEEWAY, 1, 1 + _LEEWAY))
    return _roundest(low, middle, high, "number")


def _roundest(low: float, middle: float, high: float, kind: Kind) -> float:
    """The roundest value from `low` to `high`, and of several the nearest to `middle`."""
    near = _roundings(middle) if kind == "number" else _clock_roundings(middle)
    return next((each + 0.0 for each in near if low <= each <= high), middle)


def _roundings(number: float) -> Iterator[float]:
    yield 0.0
    for digits in range(16):
        yield float(f"{number:.{digits}e}")
        if math.isfinite(doubled := 2 * number):
            yield float(f"{doubled:.{digits}e}") / 2


def _clock_roundings(days: float) -> Iterator[float]:
    return (round(days * DAY / step) * step / DAY for step in _CLOCK_STEPS)
