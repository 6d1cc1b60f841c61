"""The training rows as the pairwise kernels read them, as one matrix of doubles, and how they are chosen."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from kb.engine.buffers import pad_rows
from kb.engine.table import Array, Codes, Column, Examples, Floats
from kb.grammar.conditions import Centre, Value
from kb.grammar.messages import Note, option
from kb.grammar.model import Attribute, Otherwise, OtherwiseNearest, RuleSet, Target
from kb.grammar.words import listed
from kb.learners.method import Monitor, Options
from kb.learners.pairwise import AUTO_CELLS, AUTO_ROWS, MAX_ROWS
from kb.learners.rows.sampling import stratified_sample

_SHOWN_CLASSES = 5

_LEAST_AUTO_ROWS = 500
"""However wide the table is, `max_rows=auto` keeps this many rows."""
_COMMON_FROM_ROWS = 4
_COMMON_FROM_SHARE = 0.01
"""A category is rare if it has fewer rows than both this share and `_COMMON_FROM_ROWS`."""


@dataclass(frozen=True, eq=False)
class Points:
    """The training rows. `values` is (attributes, padded rows) and `labels` is (rows,).

    A category is held as its code. Missing values, and the padding up to whole lanes, are NaN.
    `blanks` marks those `values` that were missing in the table, as against categories hidden for being rare.
    """

    attributes: tuple[Attribute, ...]
    target: Target
    values: Floats
    labels: Codes
    blanks: Array

    @classmethod
    def of(cls, examples: Examples) -> Points:
        columns = examples.table.columns
        cells = np.array([np.where(column.known(), column.values, np.nan) for column in columns])
        values = pad_rows(cells.reshape(len(columns), examples.row_count), np.nan)
        attributes = tuple(column.attribute for column in columns)
        blanks = np.isnan(values)
        blanks[:, examples.row_count :] = False
        return cls(attributes, examples.target, values, examples.labels.astype(np.int32), blanks)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes

    def hiding_rare(self, least: float) -> Points:
        """The points with NaN for each category that has fewer rows than `least`, and no empty attribute."""
        values = self.values.copy()
        for cells in (values[index] for index in np.flatnonzero(self.is_category)):
            _, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
            cells[counts[places] < least] = np.nan
        kept = np.asarray(~np.isnan(values).all(axis=1))
        attributes = tuple(compress(self.attributes, kept))
        return Points(attributes, self.target, pad_rows(values[kept], np.nan), self.labels, self.blanks[kept])

    @cached_property
    def incomplete(self) -> list[int]:
        """The attributes that have blanks."""
        incomplete: list[int] = np.flatnonzero(self.blanks.any(axis=1)).tolist()
        return incomplete

    @cached_property
    def values_or_blanks(self) -> Floats:
        """`values`, where only blanks and padding are NaN: a hidden category has a code of no category."""
        return pad_rows(
            np.where(np.isnan(self.values) & ~self.blanks, -1.0, self.values)[:, : self.count], np.nan
        )

    @cached_property
    def typical(self) -> list[tuple[Floats, Floats]]:
        """Each attribute's typical values, held as in `values`, and their weights."""
        typical = []
        for attribute in self.attributes:
            code_of = {name: code for code, name in enumerate(attribute.categories)}
            pairs = [
                (value if isinstance(value, float | int) else code_of.get(value or "", -1), weight)
                for value, weight in attribute.typical_weights()
            ]
            values, weights = np.array(pairs, np.float64).reshape(-1, 2).T
            typical.append((values, weights))
        return typical

    @property
    def count(self) -> int:
        return len(self.labels)

    @cached_property
    def rows(self) -> Floats:
        """The values as (rows, attributes), without padding."""
        return np.ascontiguousarray(self.values[:, : self.count].T)

    @cached_property
    def label_lanes(self) -> Floats:
        """The labels as doubles, padded with NaN like `values`."""
        return pad_rows(self.labels, np.nan)

    @cached_property
    def class_sizes(self) -> Array:
        return np.bincount(self.labels, minlength=len(self.classes))

    @cached_property
    def present_classes(self) -> list[int]:
        present: list[int] = np.flatnonzero(self.class_sizes).tolist()
        return present

    @cached_property
    def has_values(self) -> Array:
        """For each row, whether any of its values is known."""
        return np.asarray(~np.isnan(self.rows).all(axis=1))

    @property
    def commonest(self) -> int:
        return int(self.class_sizes.argmax())

    @cached_property
    def is_category(self) -> Array:
        return np.array([attribute.kind == "category" for attribute in self.attributes], bool)

    @cached_property
    def lows(self) -> Floats:
        lows: Floats = np.fmin.reduce(self.values, axis=1)
        return lows

    @cached_property
    def highs(self) -> Floats:
        highs: Floats = np.fmax.reduce(self.values, axis=1)
        return highs

    @cached_property
    def ranges(self) -> Floats:
        """Each attribute's greatest value less its least, or 0 for a category."""
        return np.where(self.is_category, 0.0, self.highs - self.lows)

    @property
    def is_trivial(self) -> bool:
        """Whether there is nothing to learn, because there are no attributes or only one class."""
        return not self.attributes or len(self.present_classes) < 2

    def majority_rules(self) -> RuleSet:
        return RuleSet.of(self.target, otherwise=Otherwise(self.classes[self.commonest]))

    def with_fallback(self, rules: RuleSet) -> RuleSet:
        """Undecided rows take the nearest rule of the first stage, unless the commonest class has no rule."""
        commonest = self.classes[self.commonest]
        if all(rule.conclusion != commonest for rule in rules.rules):
            return rules.revised(otherwise=Otherwise(commonest))
        return rules.revised(otherwise=OtherwiseNearest(str(rules.stages[0].name)))

    def value(self, attribute: int, cell: float) -> Value:
        described = self.attributes[attribute]
        return described.categories[int(cell)] if described.kind == "category" else float(cell)

    def scales(self, numbers: Floats) -> tuple[tuple[str, float | None], ...]:
        """Pairs each attribute's name with its entry in `numbers`, for a `similarity` or `distance` line."""
        pairs = zip(self.attributes, numbers.tolist(), strict=True)
        return tuple((each.name, None if each.kind == "category" else number) for each, number in pairs)

    def centres(self, prototypes: Floats) -> list[Centre]:
        """Each prototype row's known values, by name. Equal pairs are shared, as there may be millions."""
        columns = []
        for index, attribute in enumerate(self.attributes):
            cells, positions = np.unique(prototypes[:, index], return_inverse=True)
            pairs = [(attribute.name, self.value(index, c)) if c == c else None for c in cells.tolist()]
            columns.append(np.fromiter(pairs, object, len(pairs))[positions].tolist())
        return [tuple(filter(None, row)) for row in zip(*columns, strict=True)]

    def note_classes_left_out(self, reachable: set[int], monitor: Monitor, consequence: str) -> None:
        """Warns of classes that have rows but are not reachable, naming them at `{}` in `consequence`."""
        names = [f"`{self.classes[label]}`" for label in self.present_classes if label not in reachable]
        if names:
            monitor.note(Note("class-left-out", consequence.format(listed(names, _SHOWN_CLASSES))))


def spans(count: int, size: int) -> list[slice]:
    """Cuts `count` items into consecutive slices of at most `size` items, and at least one."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def sampled_to_max_rows(examples: Examples, options: Options, monitor: Monitor) -> Examples:
    """The examples, or a stratified sample of them if they have more than `max_rows` rows."""
    limit = options.settings[MAX_ROWS.key]
    if limit == "auto":
        width = max(sum(map(_varies, examples.table.columns)), 1)
        limit = min(AUTO_ROWS, max(_LEAST_AUTO_ROWS, AUTO_CELLS // width))
    if examples.row_count <= int(limit):
        return examples
    rows = stratified_sample(examples.labels, int(limit), options.seed)
    told = f"Learned from a stratified sample of {len(rows):,} of the {examples.row_count:,} rows; "
    fix = option("settings", {MAX_ROWS.key: examples.row_count})
    monitor.note(Note("sampled", told + fix + " uses them all."))
    return examples.take(rows)


def informative(examples: Examples, without_rare: bool = False) -> Points:
    """The columns that vary, as points. `without_rare` treats rare categories as missing values."""
    table = examples.table.select(column.name for column in examples.table.columns if _varies(column))
    points = Points.of(replace(examples, table=table))
    least = min(_COMMON_FROM_ROWS, _COMMON_FROM_SHARE * examples.row_count)
    return points.hiding_rare(least) if without_rare else points


def _varies(column: Column) -> bool:
    """Whether a column has two different values. For a category, missing counts as a value."""
    values = column.values if column.is_category else column.values[column.known()]
    return bool(len(values) and values.min() < values.max())


def fewest_errors(
    values: Sequence[float],
    folds: int,
    count_errors: Callable[[float, int], int],
    monitor: Monitor,
    task: str,
) -> float:
    """The value with the least sum of `count_errors(value, fold)` over the folds, and the smallest on ties.

    Each step runs the next fold of the value with the fewest errors so far, so the first to finish is best.
    """
    queue, steps = sorted((0, value, 0) for value in values), folds * len(values)
    while queue[0][2] < folds:
        errors, value, fold = queue[0]
        heapq.heapreplace(queue, (errors + count_errors(value, fold), value, fold + 1))
        monitor.progress(task, sum(done for *_, done in queue), steps)
    monitor.progress(task, steps, steps)
    return queue[0][1]
