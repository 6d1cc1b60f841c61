"""Views a table at a reduct's scales as the hypergraph paper does: each value is the mean of its group."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kb.engine.table import MISSING, Column, Floats, Table
from kb.grammar.model import RuleSet, Scale
from kb.grammar.times import DAY
from kb.learners.writing.instants import LIMITS, finest_unit

_DIGITS = 14
"""A mean keeps this many digits, which drops the noise of adding up."""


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
