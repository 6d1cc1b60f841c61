"""Settles the order of the classes and the direction of each attribute, and ranks the rows by them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Codes, Column, Examples, Floats
from kb.engine.threads import map_threads
from kb.grammar.messages import KbError, Note, Phrase, option
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.printer import print_declaration
from kb.grammar.words import listed
from kb.learners.method import Monitor

# A note names at most this many attributes, and suggests orders for at most this many categories.
SHOWN_ATTRIBUTES = 20
SHOWN_CATEGORIES = 30


@dataclass(frozen=True, eq=False)
class Criteria:
    """The examples as ranks, sorted with the worst class first. `rows` are their original row numbers.

    `codes` is (attributes, rows): 0 for a missing value, and else greater for a better value. `kinds` is
    (attributes, 2): how many codes an attribute has, and whether they are ordered.
    """

    rows: Array
    labels: Codes
    codes: Array
    kinds: Array
    class_count: int

    def mirrored(self) -> Criteria:
        """The criteria with every order reversed, so that a row dominates the rows that dominated it."""
        codes = self.codes[:, ::-1]
        turned = np.ascontiguousarray(np.where(codes == 0, 0, self.kinds[:, :1].astype(np.uint32) - codes))
        labels = self.class_count - 1 - self.labels[::-1]
        return replace(self, rows=self.rows[::-1], labels=labels, codes=turned)

    def with_missing_as_worst(self) -> Criteria:
        return replace(self, codes=self.codes + np.uint32(1), kinds=self.kinds + [1, 0])


def rank_examples(examples: Examples, all_gain: bool, monitor: Monitor) -> tuple[Examples, Criteria]:
    """The examples with an ordered target and a direction for each ordered attribute, and their ranks."""
    examples = _order_classes(examples, monitor)
    columns = examples.table.columns
    rows = np.argsort(examples.labels, kind="stable")
    class_ranks = _middle_ranks(examples.class_sizes())[examples.labels[rows]]
    codes = np.empty((len(columns), len(rows)), np.uint32)
    kinds = np.empty((len(columns), 2), np.int64)

    def rank(index: int) -> Column:
        column, attribute = columns[index], columns[index].attribute
        ranks, size = _ranks(column.take(rows))
        if _has_order(attribute) and attribute.better is None:
            rises = all_gain or _covariance(ranks, class_ranks) >= 0
            attribute = replace(attribute, better="higher" if rises else "lower")
        codes[index] = np.where(ranks == 0, 0, size - ranks) if attribute.better == "lower" else ranks
        kinds[index] = size, _has_order(attribute)
        return replace(column, attribute=attribute)

    directed = tuple(map_threads(rank, range(len(columns))))
    guessed = [new for old, new in zip(columns, directed, strict=True) if old.attribute != new.attribute]
    if guessed and not all_gain:
        monitor.note(Note("directions-guessed", _describe_directions(guessed)))
    if unordered := [column for column in columns if not _has_order(column.attribute)]:
        monitor.note(Note("categories-unordered", _ask_for_orders(unordered, examples.labels)))
    examples = examples.with_columns(directed)
    return examples, Criteria(rows, examples.labels[rows], codes, kinds, examples.class_count)


def _has_order(attribute: Attribute) -> bool:
    return attribute.kind != "category" or attribute.ordered


def _ranks(column: Column) -> tuple[Array, int]:
    """Ranks from 1, with 0 for a missing value, and a bound on them."""
    if column.is_category:
        return column.values + 1, len(column.attribute.categories) + 1
    ranks = np.zeros(len(column.values), np.intp)
    # NumPy sorts several times faster without NaN.
    order = np.argsort(np.fmin(column.values, np.inf))
    return ranks, _fill_ranks(column.values, order, ranks) + 1


@kernel
def _fill_ranks(values: Floats, order: Array, ranks: Array) -> int:
    """Ranks the known values, which `order` sorts, and returns how many are distinct."""
    rank, last = 0, np.nan
    for row in order:
        if not np.isnan(values[row]):
            rank += values[row] != last
            ranks[row], last = rank, values[row]
    return rank


def _middle_ranks(counts: Array) -> Array:
    """Twice the mean rank of each run of equal values, less that of all values: a whole number."""
    middle: Array = 2.0 * np.cumsum(counts) - counts - counts.sum()
    return middle


def _covariance(ranks: Array, class_ranks: Array) -> float:
    """The covariance of the known values' ranks with the class's, whose sign is that of Spearman's rho."""
    return float((_middle_ranks(np.bincount(ranks)[1:]) * np.bincount(ranks, class_ranks)[1:]).sum())


def _order_classes(examples: Examples, monitor: Monitor) -> Examples:
    target = examples.target
    if target.ordered:
        return examples
    numeric = all(map(_is_number, target.classes))
    classes = tuple(sorted(target.classes, key=float) if numeric else sorted(target.classes))
    ordered = replace(target, classes=classes, ordered=True)
    line = print_declaration(ordered, RuleSet())
    if not numeric and len(classes) > 2:
        raise KbError(
            "classes-unordered",
            f"`dominance` needs the classes of `{target.name}` in order. Write this line in a file, with "
            "the worst class first, and pass the file with " + option("start") + f":\n  {line}",
        )
    if not numeric:
        told = f"the classes have no declared order, so they are as they sort: {line}"
        monitor.note(Note("class-order-guessed", told))
    return examples.under(ordered)


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _names(columns: list[Column]) -> str:
    return listed([column.name for column in columns], SHOWN_ATTRIBUTES)


def _describe_directions(columns: list[Column]) -> Phrase:
    parts = [
        f"{direction} is better for {_names(own)}"
        for direction in ("higher", "lower")
        if (own := [column for column in columns if column.attribute.better == direction])
    ]
    told = f"going by rank correlation with the class, {'; '.join(parts)}. "
    return told + "To change that, use " + option("start")


def _ask_for_orders(columns: list[Column], labels: Codes) -> Phrase:
    short = [column for column in columns if 1 < len(column.attribute.categories) <= SHOWN_CATEGORIES]
    lines = "".join(f"\n  {_suggested_order(column, labels)}" for column in short[:SHOWN_ATTRIBUTES])
    text = (
        f"categories with no declared order ({_names(columns)}) must be equal for one row to dominate "
        "another, which weakens the result a lot. Declare their orders with " + option("start")
    )
    return text + f". These follow the mean class, so check them:{lines}" if lines else text


def _suggested_order(column: Column, labels: Codes) -> str:
    """The `attribute` line that orders the categories by their mean class."""
    categories, known = column.attribute.categories, column.known()
    sizes = np.bincount(column.values[known], minlength=len(categories))
    means = np.bincount(column.values[known], labels[known], len(categories)) / np.maximum(sizes, 1)
    rising = tuple(categories[code] for code in np.argsort(means, kind="stable"))
    ordered = replace(
        column.attribute, categories=rising, ordered=True, better="higher", unlisted="refused", usually=()
    )
    return print_declaration(ordered, RuleSet())
