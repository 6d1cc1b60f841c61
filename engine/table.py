"""The typed table that learners and the engine work on."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kb.grammar.model import Attribute, Target
from kb.grammar.times import Zoned

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Array = NDArray[Any]

MISSING = -1


@dataclass(frozen=True, eq=False)
class Column:
    """One attribute's values, one a row.

    Numbers, dates and times are float64, NaN where missing. Dates count days since 1970-01-01, and times
    days since midnight; both are whole seconds divided by 86,400. A date is its clock as written. If
    any cell names a zone, `zones` has the seconds by which each clock is ahead of UTC, or NaN.

    Categories are int32 indices into `attribute.categories`, which are distinct, or MISSING. The indices
    mean nothing outside this column: rules find a category by its text.
    """

    attribute: Attribute
    values: Array
    zones: Floats | None = None

    def __post_init__(self) -> None:
        dtype = np.int32 if self.is_category else np.float64
        object.__setattr__(self, "values", np.ascontiguousarray(self.values, dtype))
        if self.zones is not None:
            object.__setattr__(self, "zones", np.ascontiguousarray(self.zones, np.float64))

    @property
    def name(self) -> str:
        return self.attribute.name

    @property
    def is_category(self) -> bool:
        return self.attribute.kind == "category"

    def known(self) -> NDArray[np.bool_]:
        known: NDArray[np.bool_] = self.values != MISSING if self.is_category else ~np.isnan(self.values)
        return known

    def value(self, row: int) -> float | str | None:
        """One cell as the rule model would hold it, or None if it is missing."""
        cell = self.values[row]
        if self.is_category:
            return None if cell == MISSING else self.attribute.categories[int(cell)]
        if np.isnan(cell):
            return None
        zone = np.nan if self.zones is None else self.zones[row]
        return float(cell) if np.isnan(zone) else Zoned(cell, float(zone))

    def take(self, rows: NDArray[np.integer[Any]] | slice) -> Column:
        return Column(self.attribute, self.values[rows], None if self.zones is None else self.zones[rows])


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of one length. `row_count` is stated apart from them, since rules may use none."""

    columns: tuple[Column, ...]
    row_count: int

    def __post_init__(self) -> None:
        # Kernels read columns by address, so a short one must never reach them.
        arrays = (each for column in self.columns for each in (column.values, column.zones))
        if any(each is not None and each.shape != (self.row_count,) for each in arrays):
            raise ValueError(f"every column must have {self.row_count} rows")

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def select(self, names: Iterable[str]) -> Table:
        return Table(tuple(self[name] for name in names), self.row_count)

    def take(self, rows: NDArray[np.integer[Any]]) -> Table:
        return Table(tuple(column.take(rows) for column in self.columns), len(rows))


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows with their known outcomes. Every array has one entry a row.

    `labels` are int32 indices into `target.classes`, of which some may have no rows, or float64 amounts.
    `weights` say how much each row counts. Rows with the same number in `groups` belong to one subject.
    `times` put the rows in order. `counts` say how many cases each row stands for, which its weight already
    includes. `exposure` names the column of time at risk. Each of these is None where the table lacks it.
    """

    table: Table
    target: Target
    labels: Array
    weights: Floats | None = None
    groups: Codes | None = None
    times: Floats | None = None
    counts: Floats | None = None
    exposure: str | None = None

    @property
    def row_count(self) -> int:
        return self.table.row_count

    @property
    def case_count(self) -> int:
        return self.row_count if self.counts is None else int(self.counts.sum())

    @property
    def class_count(self) -> int:
        return len(self.target.classes)

    @property
    def is_directed(self) -> bool:
        """Whether a better value of some attribute must never give a worse class."""
        return any(column.attribute.direction(self.target) for column in self.table.columns)

    def class_sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.labels, minlength=self.class_count)

    def take(self, rows: NDArray[np.integer[Any]]) -> Examples:
        arrays = self.weights, self.groups, self.times, self.counts
        weights, groups, times, counts = (None if each is None else each[rows] for each in arrays)
        table, labels = self.table.take(rows), self.labels[rows]
        return Examples(table, self.target, labels, weights, groups, times, counts, self.exposure)

    def with_columns(self, columns: Iterable[Column]) -> Examples:
        return replace(self, table=Table(tuple(columns), self.row_count))

    def under(self, target: Target | None) -> Examples:
        """The same rows, labelled by a target that lists these classes in its own order."""
        assert target
        index_of = {name: index for index, name in enumerate(target.classes)}
        relabel = np.array([index_of[name] for name in self.target.classes], np.int32)
        return replace(self, target=target, labels=relabel[self.labels])
