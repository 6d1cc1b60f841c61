"""Each attribute's total effect: how the mean chance moves when only that attribute is changed.

This is partial dependence. It runs the whole rule set, so every rule that tests the attribute counts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import REFUSED
from kb.engine.outcomes import gives_chances
from kb.engine.table import MISSING, Array, Column, Floats, Table
from kb.evaluation.labelled import Labelled
from kb.grammar.conditions import Between, Chain, Compare, In, IsWord, Value
from kb.grammar.model import Attribute, RuleSet
from kb.report.curves import TAIL, fixed_ends, turns_of
from kb.report.measuring import MOST_TESTS, usable_rows, with_column

MOST_EFFECTS = 24
_MOST_CATEGORIES = 12
_GRID_POINTS = 40
_MOST_CASES, _FEWEST_CASES = 1000, 20
_UNLISTED = "(another value)"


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
    names = names[:MOST_EFFECTS]
    work = max(base.condition_count * len(names) * _GRID_POINTS, 1)
    count = int(np.clip(MOST_TESTS // work, _FEWEST_CASES, _MOST_CASES))
    cases = rows.table.take(usable_rows(base, rows)[:count]) if rows else _typical_cases(base.rules, count)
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


def _shares(base: KnowledgeBase, cases: Table, attribute: Attribute, values: Floats) -> Floats:
    """For each value, the mean over the cases. It is NaN where no case gets a result."""
    table = cases.take(np.tile(np.arange(cases.row_count), len(values)))
    found = base.engine.infer(
        with_column(table, Column(attribute, values.repeat(cases.row_count))), scores=True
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
    written = (part for rule in rules.all_rules for part in rules.walk(rule.condition))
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
