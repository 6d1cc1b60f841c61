"""Training rows as one matrix of doubles, ready for lanes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kb.engine.buffers import pad_rows
from kb.engine.table import Array, Codes, Examples, Floats
from kb.grammar.conditions import Centre, Value
from kb.grammar.model import Attribute, Otherwise, OtherwiseNearest, RuleSet
from kb.learners.method import Monitor


@dataclass(frozen=True, eq=False)
class Points:
    """`values` has one row an attribute, with categories as their codes. Gaps and padding are NaN."""

    attributes: tuple[Attribute, ...]
    classes: tuple[str, ...]
    values: Floats
    labels: Codes

    @classmethod
    def of(cls, examples: Examples) -> Points:
        columns = examples.table.columns
        cells = np.array([np.where(column.known(), column.values, np.nan) for column in columns])
        values = pad_rows(cells.reshape(len(columns), examples.row_count), np.nan)
        attributes = tuple(column.attribute for column in columns)
        return cls(attributes, examples.target.classes, values, examples.labels.astype(np.int32))

    @property
    def count(self) -> int:
        return len(self.labels)

    @cached_property
    def rows(self) -> Floats:
        """One row a training row, without padding."""
        return np.ascontiguousarray(self.values[:, : self.count].T)

    @cached_property
    def label_lanes(self) -> Floats:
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
        """0 for a category."""
        return np.where(self.is_category, 0.0, self.highs - self.lows)

    @property
    def is_trivial(self) -> bool:
        """Whether there is nothing to tell apart, or nothing to tell it by."""
        return not self.attributes or len(self.present_classes) < 2

    def majority_rules(self) -> RuleSet:
        return RuleSet(otherwise=Otherwise(self.classes[self.commonest]))

    def with_fallback(self, rules: RuleSet) -> RuleSet:
        """Undecided rows take the nearest rule of the first stage, unless the commonest class has no rule."""
        commonest = self.classes[self.commonest]
        if all(rule.conclusion != commonest for rule in rules.rules):
            return replace(rules, otherwise=Otherwise(commonest))
        return replace(rules, otherwise=OtherwiseNearest(str(rules.stages[0].name)))

    def value(self, attribute: int, cell: float) -> Value:
        described = self.attributes[attribute]
        return described.categories[int(cell)] if described.kind == "category" else float(cell)

    def scales(self, numbers: Floats) -> tuple[tuple[str, float | None], ...]:
        """One number an attribute, as a `similarity` or `distance` line lists them."""
        pairs = zip(self.attributes, numbers.tolist(), strict=True)
        return tuple((each.name, None if each.kind == "category" else number) for each, number in pairs)

    def centres(self, prototypes: Floats) -> list[Centre]:
        """Each row's known values, by name. Equal values share one object, as there may be millions."""
        columns = []
        for index, attribute in enumerate(self.attributes):
            cells, positions = np.unique(prototypes[:, index], return_inverse=True)
            pairs = [(attribute.name, self.value(index, c)) if c == c else None for c in cells.tolist()]
            columns.append(np.fromiter(pairs, object, len(pairs))[positions].tolist())
        return [tuple(filter(None, row)) for row in zip(*columns, strict=True)]

    def note_classes_left_out(self, reachable: Iterable[int], monitor: Monitor, consequence: str) -> None:
        """`consequence` is a sentence with `{}` for the classes that have rows but are not reachable."""
        left_out = sorted(set(self.present_classes) - set(reachable))
        if left_out:
            names = ", ".join(f"`{self.classes[index]}`" for index in left_out[:5])
            more = f" and {len(left_out) - 5} more classes" if len(left_out) > 5 else ""
            monitor.note(consequence.format(names + more))


def spans(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size`, but at least 1, that cover `count` items."""
    size = max(size, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
