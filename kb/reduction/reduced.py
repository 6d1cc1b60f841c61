"""Applies a reduct to rows: keeps its attributes, each at its scale, and the class.

A band is given by its name or, as in the hypergraph paper, by the mean of its training rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from kb.base import KnowledgeBase
from kb.engine.table import MISSING, Array, Column, Examples, Floats, Table
from kb.grammar.model import RuleSet, Scale
from kb.grammar.phrases import print_value
from kb.grammar.times import DAY
from kb.learners.method import Monitor
from kb.learners.writing.rounding import LIMITS, finest_unit
from kb.tables.binding import read_batches
from kb.tables.cells.spelling import Names
from kb.tables.cells.untyped import Coded, to_arrow
from kb.tables.options import Data, ReadOptions

_DIGITS = 14
"""A mean keeps this many digits, which drops the noise of adding up."""


def reduce_examples(rules: RuleSet, examples: Examples, means: GroupMeans | None = None) -> pa.Table:
    classes = _decoded(list(examples.target.classes), examples.labels)
    return _as_table(_reduced_columns(rules, examples.table, means) | {examples.target.name: classes})


def reduce_batches(
    base: KnowledgeBase, data: Data, options: ReadOptions, monitor: Monitor, means: GroupMeans | None = None
) -> Iterator[pa.Table]:
    """Yields `data` reduced, a batch at a time. The target's column is copied if the table has one."""
    rules = base.rules
    attributes = [rules.attribute_by_name[name] for name, _ in base.reduct.attributes]
    batches = read_batches(data, attributes, keep_all=rules.target is not None, options=options)
    for batch in batches:
        columns = _reduced_columns(rules, batch.table, means)
        if rules.target and (own := Names(batch.kept).find(rules.target.name)) is not None:
            columns[rules.target.name] = batch.kept[own]
        yield _as_table(columns)
    for text in batches.notes:
        monitor.note(text)


def _as_table(columns: dict[str, pa.Array]) -> pa.Table:
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _reduced_columns(rules: RuleSet, table: Table, means: GroupMeans | None) -> dict[str, pa.Array]:
    """The reduct's columns. A band is given by its mean if there are `means`, and else by its name."""
    if means:
        return {column.name: column_to_arrow(column) for column in means.apply(table).columns}
    return {name: _named_groups(table[name], scale) for name, scale in reduct_scales(rules).items()}


def _named_groups(column: Column, scale: Scale | None) -> pa.Array:
    if scale is None or column.is_category:
        return column_to_arrow(grouped(column, scale) if scale else column)
    cuts = [print_value(cut, column.attribute) for cut in scale.cuts]
    bands = [f"<= {cuts[0]}", *(f"({low}, {high}]" for low, high in pairwise(cuts)), f"> {cuts[-1]}"]
    return _decoded(bands, np.where(column.known(), np.searchsorted(scale.cuts, column.values), MISSING))


def column_to_arrow(column: Column) -> pa.Array:
    """The column's values in their own type. Dates keep their times of day, if any has one."""
    kind, known = column.attribute.kind, column.known()
    if column.is_category:
        return _decoded(list(column.attribute.categories), column.values)
    if kind == "number":
        return to_arrow(column.values)
    seconds = np.round(np.where(known, column.values, 0) * DAY).astype(np.int64)
    if kind == "time":
        return to_arrow(seconds.astype(np.int32), known).view(pa.time32("s"))
    if (seconds % DAY).any():
        return to_arrow(seconds, known).view(pa.timestamp("s"))
    return to_arrow((seconds // DAY).astype(np.int32), known).view(pa.date32())


def _decoded(texts: list[str], codes: Array) -> pa.Array:
    return to_arrow(Coded(texts, codes)).dictionary_decode()


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """A reduct's `scales` by attribute, and for each scale of cuts the training rows' mean in each band."""

    scales: Mapping[str, Scale | None]
    means: Mapping[str, Floats]

    @classmethod
    def of(cls, rules: RuleSet, training: Table) -> Self:
        scales = reduct_scales(rules)
        banded = ((training[name], scale) for name, scale in scales.items() if scale and scale.cuts)
        return cls(scales, {column.name: _band_means(column, scale) for column, scale in banded})

    def apply(self, table: Table) -> Table:
        """Those of the reduct's columns that the table has, each at its scale. A blank stays a blank."""
        return Table(
            tuple(self._at_scale(table[name]) for name in self.scales if name in table), table.row_count
        )

    def _at_scale(self, column: Column) -> Column:
        scale = self.scales[column.name]
        if scale is None:
            return column
        if column.is_category:
            return grouped(column, scale)
        means = self.means[column.name][np.searchsorted(scale.cuts, column.values)]
        return replace(column, values=np.where(column.known(), means, np.nan))


def reduct_scales(rules: RuleSet) -> dict[str, Scale | None]:
    """The reduct's attributes in their declared order, each with its scale, or None if it is raw."""
    words = dict(rules.reduct.attributes if rules.reduct else ())
    scales = {(scale.attribute, scale.word): scale for scale in rules.scales}
    return {name: scales.get((name, words[name] or "")) for name in rules.attribute_by_name if name in words}


def grouped(column: Column, scale: Scale) -> Column:
    """Categories have no mean, so each becomes its group's name. One that no group lists stays as it is."""
    group_of = {member: name for name, members in scale.groups for member in members}
    names = [group_of.get(each, each) for each in column.attribute.categories]
    code_of = {name: code for code, name in enumerate(dict.fromkeys(names))}
    codes = np.array([*map(code_of.get, names), MISSING])
    return Column(replace(column.attribute, categories=tuple(code_of), usually=()), codes[column.values])


def _band_means(column: Column, scale: Scale) -> Floats:
    """Each band's mean. A band without rows gets its middle or, at either end, its value nearest the cut.

    Dates and times are rounded to the finest unit that the column's own cells have.
    """
    values, cuts, kind = column.values[column.known()], np.array(scale.cuts), column.attribute.kind
    bands = np.searchsorted(cuts, values)
    sizes = np.bincount(bands, minlength=len(cuts) + 1)
    middles = np.append(cuts[0], cuts) / 2 + np.append(cuts, cuts[-1]) / 2
    means = np.where(sizes > 0, np.bincount(bands, values / sizes[bands], len(sizes)), middles)
    above = np.nextafter(cuts, np.inf)
    if kind in LIMITS:
        unit = finest_unit(values, kind)
        means, above = (
            np.round(means * DAY / unit) * unit / DAY,
            (np.round(cuts * DAY) // unit + 1) * unit / DAY,
        )
    else:
        means = np.array([float(f"{each:.{_DIGITS}g}") for each in means])
    inside: Floats = means.clip(np.append(-np.inf, above), np.append(cuts, np.inf))
    return inside
