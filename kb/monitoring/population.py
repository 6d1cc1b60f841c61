"""Counts how the rows of a table spread over the values of each attribute, and over the rules' results."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kb.engine.engine import REFUSED, Decisions, Engine
from kb.engine.outcomes import gives_chances
from kb.engine.table import MISSING, Array, Column, Floats, Table
from kb.explain.results import spelled_classes
from kb.grammar.graph.refusals import AMBIGUOUS_PERCENT
from kb.grammar.model import DECIMALS, Attribute, RuleSet, Target
from kb.monitoring.bins import choose_categories, choose_cuts, tie_margins
from kb.record import Distribution, Subject

SAMPLE_ROWS = 20_000
"""How many rows the bands are chosen from. All rows are then counted."""
MOST_SPARE_ATTRIBUTES = 200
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


def compared_attributes(rules: RuleSet) -> list[Attribute]:
    """The attributes and `let` values that the rules use."""
    needed = rules.behind(each.target.name for each in rules.deciders)
    return [*rules.used_attributes, *(each for each in rules.lets if each.name in needed)]


def spare_attributes(rules: RuleSet) -> list[Attribute]:
    """The attributes and `let` values that no rule uses yet, as far as their counts are stored."""
    used = {each.name for each in compared_attributes(rules)}
    spare = [each for each in (*rules.lets, *rules.attributes) if not (each.name in used or each.never_used)]
    return spare[:MOST_SPARE_ATTRIBUTES]


def counted_attributes(rules: RuleSet) -> list[Attribute]:
    """The columns of a training table whose counts are stored."""
    return [*rules.used_attributes, *(each for each in spare_attributes(rules) if not each.formula)]


def _as_rules_read(column: Column, declared: Attribute) -> Column:
    """Makes unlisted categories missing where the declaration says so, which undoes `keeping_unlisted`."""
    texts, listed = column.attribute.categories, set(declared.categories)
    if declared.unlisted != "missing" or listed.issuperset(texts):
        return column
    codes = [code if text in listed else MISSING for code, text in enumerate(texts)]
    return replace(column, values=np.array([*codes, MISSING], np.int32)[column.values])


def observe(engine: Engine, table: Table, attributes: Iterable[Attribute]) -> Observations:
    """The results of every target, and those of the attributes that the table has or can work out."""
    rules, own = engine.rules, {each.name: each for each in table.columns}
    columns = (_as_rules_read(own[each.name], each) for each in rules.attributes if each.name in own)
    table = Table(tuple(columns), table.row_count)
    own = {each.name: each for each in engine.extended(table).columns} | own
    found = {Subject(each.name): Observed(each, own[each.name]) for each in attributes if each.name in own}
    targets = [each.target for each in rules.deciders]
    with_chances = {each.name for each in targets if each.classes and gives_chances(rules.only(each.name))}
    main = engine.infer(table, scores=any(len(each.classes) == 2 for each in targets))
    for target in targets:
        decisions = main.others.get(target.name, main)
        refused = decisions.rule == REFUSED
        for subject, column in _results(target, decisions, target.name in with_chances):
            found[subject] = Observed(column.attribute, column, refused)
    return found


def _results(target: Target, decisions: Decisions, has_chances: bool) -> Iterator[tuple[Subject, Column]]:
    name, number = target.name, Attribute(target.name, "number")
    if decisions.amounts is not None:
        yield Subject(name, "amount"), Column(number, decisions.amounts)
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


def slices(rules: RuleSet, table: Table) -> Iterator[tuple[slice, Table]]:
    """The table in runs of rows, each short enough to hold the chances of every class."""
    size = _CELLS_AT_ONCE // sum(len(each.target.classes) + 1 for each in rules.deciders) + 1
    for start in range(0, table.row_count, size):
        rows = slice(start, start + size)
        columns = tuple(each.take(rows) for each in table.columns)
        yield rows, Table(columns, min(size, table.row_count - start))


def choose_bins(sample: Observations, weights: Floats | None) -> list[Distribution]:
    """A distribution for each subject, with its bands or categories and as yet no rows.

    Categories have one cut, which is the greatest share of any value that has no bin of its own.
    """
    bins = []
    for subject, each in sample.items():
        if each.column.is_category:
            categories, greatest_pooled = choose_categories(each.column, each.declared, weights)
            bins.append(Distribution(subject, "category", (greatest_pooled,), categories))
        else:
            bins.append(Distribution(subject, each.declared.kind, choose_cuts(each.column, weights)))
    return bins


class Census:
    """Counts rows, a batch at a time, in the bands and categories of some distributions."""

    def __init__(self, bins: Sequence[Distribution]) -> None:
        self.row_count = 0
        self._bins = bins
        self._totals = [
            np.zeros(len(each.categories if each.kind == "category" else each.cuts) + 4) for each in bins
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
            replace(bins, shares=tuple(float(f"{each:.6g}") for each in totals / self._weight), rows=rows)
            for bins, totals in zip(self._bins, self._totals, strict=True)
        )


def _band_places(bins: Distribution, observed: Observed) -> Array:
    values, cuts = observed.column.values, bins.cuts
    # For so few cuts, a comparison with each is several times faster than a search.
    places = np.zeros(len(values), np.uint8)
    margins = tie_margins(cuts) if bins.kind == "number" else [0.0] * len(cuts)
    for index, (cut, margin) in enumerate(zip(cuts, margins, strict=True)):
        places += values > cut + margin if cut in cuts[:index] else values >= cut - margin
    if observed.declared.percent:
        places[values == AMBIGUOUS_PERCENT] = len(cuts) + 1
    places[np.isnan(values)] = len(cuts) + 2
    return places


def _category_places(bins: Distribution, observed: Observed) -> Array:
    other, listed = len(bins.categories), set(observed.declared.categories)
    own = {text: place for place, text in enumerate(bins.categories)}
    by_code = [
        own.get(text, other + 1 if listed and text not in listed else other)
        for text in observed.column.attribute.categories
    ]
    places: Array = np.array([*by_code, other + 2], np.uint8)[observed.column.values]
    return places


def _count_table(
    engine: Engine,
    table: Table,
    weights: Floats | None,
    attributes: Sequence[Attribute],
    bins: Sequence[Distribution],
) -> Census:
    census = Census(bins)
    weights = relative_weights(weights)
    for rows, part in slices(engine.rules, table):
        census.add(
            observe(engine, part, attributes), part.row_count, None if weights is None else weights[rows]
        )
    return census


def training_counts(
    rules: RuleSet, target: str, table: Table, weights: Floats | None
) -> tuple[Distribution, ...]:
    """The counts to store with rules whose decision for `target` was fitted to this table."""
    attributes = [*compared_attributes(rules), *spare_attributes(rules)]
    if not all(each.name in table for each in rules.used_attributes):
        rules = rules.only(target)
    engine, sample_weights = Engine(rules), weights
    table = sample = table.select(each.name for each in attributes if not each.formula and each.name in table)
    if table.row_count > SAMPLE_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(table.row_count, SAMPLE_ROWS, replace=False))
        sample, sample_weights = table.take(rows), None if weights is None else weights[rows]
    observed = observe(engine, sample, attributes)
    bins = choose_bins(observed, sample_weights)
    if sample is not table:
        return _count_table(engine, table, weights, attributes, bins).distributions()
    census = Census(bins)
    census.add(observed, table.row_count, relative_weights(weights))
    return census.distributions()


def relative_weights(weights: Floats | None) -> Floats | None:
    """The weights scaled to at most 1, so that their squares cannot overflow."""
    return None if weights is None else weights / weights.max()
