"""How much each attribute matters (permutation importance), and what it does (partial dependence).

Both run the whole rule set on rows with one column changed, so every rule that tests the attribute counts.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import REFUSED
from kb.engine.outcomes import (
    MEASURES,
    Predictions,
    gives_chances,
    judging_measure,
    kind_of,
)
from kb.engine.table import MISSING, Array, Column, Examples, Floats, Table
from kb.evaluation.labelled import Labelled, read_rows, targets_in
from kb.grammar.conditions import Between, Chain, Compare, In, IsWord, Value
from kb.grammar.meaning import columns_read
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, Otherwise, RuleSet
from kb.listing.records import columns_by_rule
from kb.record import Statistics
from kb.report.curves import TAIL, fixed_ends, turns_of
from kb.tables.options import Data, ReadOptions

_MOST_ROWS, _FEWEST_ROWS = 10_000, 200
_MOST_TESTS = 500_000_000
"""Rows × conditions: what all the runs for one section of the page may cost together."""
_MOST_EFFECTS = 24
_MOST_CATEGORIES = 12
_GRID_POINTS = 40
_MOST_CASES, _FEWEST_CASES = 1000, 20
_UNLISTED = "(another value)"


@dataclass(frozen=True)
class Importance:
    """How much one attribute matters.

    With data, `weight` is how much worse the `measure` gets for each row when the attribute is shuffled, and
    `changed` is the share of decisions that then change. A squared error is given as a share of the amounts'
    variance. Without data, `weight` is a share of the rules' weight.
    """

    attribute: str
    rule_count: int
    weight: float
    measure: str | None = None
    changed: float | None = None


def importances(base: KnowledgeBase, statistics: Statistics, rows: Labelled | None) -> list[Importance]:
    """Ranks the attributes that the rules test: with rows, by the harm that shuffling each one does."""
    found = _from_rules(base, statistics)
    if rows and found:
        found = _by_shuffling(base, rows, found)
    return sorted(found, key=lambda each: -each.weight)


def _from_rules(base: KnowledgeBase, statistics: Statistics) -> list[Importance]:
    """Importance without data: each rule's rows times its points, shared among its attributes."""
    rules = base.rules
    uses: Counter[str] = Counter()
    weights = dict.fromkeys((attribute.name for attribute in rules.used_attributes), 0.0)
    is_counted = all(rule.label in statistics for rule in rules.written_rules if rule.condition)
    endings = (each.otherwise for each in rules.deciders if isinstance(each.otherwise, Otherwise))
    for line in endings:
        uses.update(name for name in columns_read(line, rules) if name in weights)
    for rule in rules.written_rules:
        names = [name for name in columns_by_rule(rules)[rule.label] if name in weights]
        uses.update(names)
        for name in names:
            reach = statistics[rule.label].rows if is_counted and rule.condition else 1
            effect = np.log(rule.factor) if rule.factor else 1 if rule.points is None else rule.points
            weights[name] += reach * abs(effect) / len(names)
    total = sum(weights.values()) or 1
    return [Importance(name, uses[name], weight / total) for name, weight in weights.items() if uses[name]]


def _by_shuffling(base: KnowledgeBase, rows: Labelled, found: list[Importance]) -> list[Importance]:
    """Permutation importance. A small table's rows are repeated, to even out the noise of one shuffle."""
    usable = _usable_rows(base, rows)
    if not len(usable):
        return found
    count = int(np.clip(_MOST_TESTS // max(base.condition_count * len(found), 1), _FEWEST_ROWS, _MOST_ROWS))
    chosen, order = np.resize(usable, count), np.random.default_rng(1).permutation(count)
    table, labels = rows.table.take(chosen), rows.labels[chosen]
    before = _predict(base, table, labels)
    name = "squared_error" if base.target.kind == "amount" else judging_measure(before)

    def harm(found: Predictions) -> float:
        if name == "squared_error":
            return found.mean((found.predicted - labels) ** 2) / (labels.var() or 1)
        measure = MEASURES[name]
        assert measure.by_row
        return found.mean(measure.by_row(found)) * (-1 if measure.higher_is_better else 1)

    def shuffled(each: Importance) -> Importance:
        column = table[each.attribute]
        after = _predict(base, _with_column(table, column.take(order)), labels)
        loss = harm(after) - harm(before)
        changed = before.mean(after.predicted != before.predicted)
        return replace(each, weight=loss + 0.0, measure=name, changed=changed)

    return list(map(shuffled, found))


@dataclass(frozen=True, eq=False)
class EffectCurve:
    """`shares` is (places, classes), for the values in `grid` or, for a category, those in `categories`.

    `blank` has the shares for a missing value, and is None where such a row is refused.
    """

    axis: Attribute
    grid: Floats
    categories: tuple[str, ...]
    shares: Floats
    blank: Floats | None


def find_effects(base: KnowledgeBase, names: Sequence[str], rows: Labelled | None) -> Iterator[EffectCurve]:
    """Yields the curves of the first few attributes.

    The shares are mean chances or, for rules that give none, shares of the decisions, or else mean amounts.
    They are taken over a sample of the rows or, without rows, over cases drawn from the typical values.
    """
    names = names[:_MOST_EFFECTS]
    work = max(base.condition_count * len(names) * _GRID_POINTS, 1)
    count = int(np.clip(_MOST_TESTS // work, _FEWEST_CASES, _MOST_CASES))
    cases = rows.table.take(_usable_rows(base, rows)[:count]) if rows else _typical_cases(base.rules, count)
    if cases is None or not cases.row_count:
        return
    used = {each.name: each for each in base.rules.used_attributes}
    for attribute in map(used.__getitem__, names):
        if attribute.kind == "category":
            categories = _categories(attribute, base.rules)
            grid, blank = np.arange(len(categories), dtype=float), float(MISSING)
        else:
            seen = rows.table[attribute.name].values if rows else None
            categories, grid, blank = (), _grid(attribute, base, seen), np.nan
        if len(grid):
            shares = _shares(base, cases, replace(attribute, categories=categories), np.append(grid, blank))
            if not np.isnan(shares[:-1]).all():
                for_blank = None if np.isnan(shares[-1]).any() else shares[-1]
                yield EffectCurve(attribute, grid, categories, shares[:-1], for_blank)


def curves_before_and_after(
    before: KnowledgeBase | None, after: KnowledgeBase, data: Data | None, options: ReadOptions, most: int
) -> list[tuple[EffectCurve | None, EffectCurve]]:
    """The curves of one decision, each with the earlier one if that differs. Edited attributes come first."""
    names = [each.attribute for each in importances(after, {}, None)]
    old: dict[str, EffectCurve] = {}

    def curves(base: KnowledgeBase) -> Iterator[EffectCurve]:
        has_outcomes = data is not None and base.target.name in targets_in(data, base.rules, options)
        rows = None if data is None else read_rows(base.rules, data, options, has_outcomes=has_outcomes)
        used = {each.name for each in base.rules.used_attributes}
        return find_effects(base, [name for name in names[:most] if name in used], rows)

    with suppress(KbError):  # The earlier rules may decide something else, or need other columns.
        if before and (before := before.only(after.target.name)) != after and before.classes == after.classes:
            edited = {
                name
                for one, other in ((before.rules, after.rules), (after.rules, before.rules))
                for rule in set(one.all_rules).difference(other.all_rules)
                for name in columns_read(rule, one)
            }
            names.sort(key=lambda name: name not in edited)
            old = {each.axis.name: each for each in curves(before)}
    return [(old.get(each.axis.name), each) for each in curves(after)]


def _shares(base: KnowledgeBase, cases: Table, attribute: Attribute, values: Floats) -> Floats:
    """For each value, the mean over the cases. It is NaN where no case gets a result."""
    table = cases.take(np.tile(np.arange(cases.row_count), len(values)))
    found = base.engine.infer(
        _with_column(table, Column(attribute, values.repeat(cases.row_count))), scores=True
    )
    assert found.scores is not None
    by_row = found.scores
    if found.amounts is not None:
        by_row = found.amounts[:, None]
    elif not gives_chances(base.rules):
        is_decided = found.classes[:, None] == np.arange(len(base.classes))
        by_row = np.where((found.rule == REFUSED)[:, None], np.nan, is_decided)
    by_case = by_row.reshape(len(values), cases.row_count, -1)
    counts = (~np.isnan(by_case)).sum(axis=1)
    means: Floats = np.nansum(by_case, axis=1) / np.where(counts, counts, np.nan)
    return means


def _typical_cases(rules: RuleSet, count: int) -> Table | None:
    """Cases whose values are drawn independently. None unless every attribute has typical values."""
    if not all(each.usually for each in rules.used_attributes):
        return None
    random, columns = np.random.default_rng(0), []
    for attribute in rules.used_attributes:
        values, weights = zip(*attribute.typical_weights(), strict=True)
        drawn = random.permutation(np.cumsum(weights).searchsorted((np.arange(count) + 0.5) / count))
        if attribute.kind == "category":
            names, codes = np.unique(
                [_UNLISTED if each is None else each for each in values], return_inverse=True
            )
            columns.append(Column(replace(attribute, categories=tuple(names.tolist())), codes[drawn]))
        else:
            columns.append(Column(attribute, np.array(values, float)[drawn]))
    return Table(tuple(columns), count)


def _tests_on(name: str, rules: RuleSet) -> Iterator[Compare | Between | In | IsWord]:
    written = rules.written_tests
    parts = (part for each in written for part in (fixed_ends(each) if isinstance(each, Chain) else [each]))
    return (
        part for part in parts if isinstance(part, Compare | Between | In | IsWord) and part.attribute == name
    )


def _categories(attribute: Attribute, rules: RuleSet) -> tuple[str, ...]:
    """The categories to draw, in their own order. Of many, those that the rules name come first."""
    named: set[Value] = set()
    for part in _tests_on(attribute.name, rules):
        named.update(
            part.values if isinstance(part, In) else [part.value] if isinstance(part, Compare) else ()
        )
    known = attribute.categories or (*attribute.tested[: _MOST_CATEGORIES - 1], _UNLISTED)
    kept = set(sorted(known, key=lambda name: name not in named)[:_MOST_CATEGORIES])
    return tuple(name for name in known if name in kept)


def _grid(attribute: Attribute, base: KnowledgeBase, seen: Array | None) -> Floats:
    """The values to try: evenly spaced over the usual ones, and close on both sides of every turn."""
    turns = np.array(
        [turn for part in _tests_on(attribute.name, base.rules) for turn in turns_of(part, base.rules)]
    )
    if seen is not None and len(seen := seen[np.isfinite(seen)]):
        if len(distinct := np.unique(seen)) <= _MOST_CATEGORIES:
            return distinct
        low, high = np.quantile(seen, [TAIL, 1 - TAIL])
    elif known := [*turns, *(each.value for each in attribute.usually if isinstance(each.value, float))]:
        margin = (max(known) - min(known)) / 8 or 1
        least, greatest = (base.ranges or {}).get(attribute.name, (-np.inf, np.inf))
        low, high = max(min(known) - margin, least), min(max(known) + margin, greatest)
    elif attribute.lowest is not None and attribute.highest is not None:
        low, high = attribute.lowest, attribute.highest
    else:
        return np.empty(0)
    if len(np.unique(turns)) > _GRID_POINTS:
        # So many turns blur into one curve, and trying each would make the time grow as the rules squared.
        return np.unique(np.linspace(low, high, 4 * _GRID_POINTS))
    step = (high - low) / _GRID_POINTS**2
    grid = np.concatenate([np.linspace(low, high, _GRID_POINTS), turns - step, turns, turns + step])
    return np.unique(grid[(low <= grid) & (grid <= high)])


def _usable_rows(base: KnowledgeBase, rows: Labelled) -> Array:
    """The rows of a known outcome that the rules do not refuse, in a shuffled order that is always the same.

    If no outcome is known, every row will do.
    Rows with weights are drawn by those, so that the plain mean over any stretch of the result is a fair one.
    """
    is_known = kind_of(base.target).is_known(rows.labels)
    is_usable = (is_known if is_known.any() else True) & (base.engine.infer(rows.table).rule != REFUSED)
    random, usable = np.random.default_rng(0), np.flatnonzero(is_usable)
    if rows.weights is None or not len(usable):
        return random.permutation(usable)
    return random.choice(usable, _MOST_ROWS, p=rows.weights[usable] / rows.weights[usable].sum())


def _with_column(table: Table, column: Column) -> Table:
    """The table with this column in place of the one of its name."""
    columns = (column if each.name == column.name else each for each in table.columns)
    return Table(tuple(columns), table.row_count)


def _predict(base: KnowledgeBase, table: Table, labels: Array) -> Predictions:
    examples, costs = Examples(table, base.target, labels), base.record.costs_for(base.rules)
    return kind_of(base.target).predict(base.engine, examples, costs).with_every_row_scored()
