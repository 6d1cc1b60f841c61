"""Gives learners a finite value for `inf`, just beyond the column's largest, and likewise for `-inf`."""

import math
import sys
from dataclasses import replace

import numpy as np

from kb.engine.table import Column, Table
from kb.grammar.expressions import sources
from kb.grammar.model import RuleSet
from kb.learners.writing.declarations import HAD_INFINITIES
from kb.tables.cells.readers import require_finite
from kb.tables.formats.source import Source
from kb.wording import all_shown


def without_infinities(source: Source, table: Table, given: RuleSet) -> Table:
    infinite = [each for each in table.columns if not each.is_category and np.isinf(each.values).any()]
    if not infinite:
        return table
    in_formulas = {each.name for let in given.lets if let.formula for each in sources(let.formula)}
    for column in infinite:
        if column.name in in_formulas:
            require_finite(source, column.name, column.values, "cannot be learned from through a `let`")
    names = all_shown(each.name for each in infinite)
    source.note("infinite-values", f"Took the infinite values of {names} as just beyond the other values.")
    return Table(
        tuple(_finite(each) if each in infinite else each for each in table.columns), table.row_count
    )


def _finite(column: Column) -> Column:
    """The step beyond is the mean gap between the column's values, so that it weighs as any other does."""
    distinct = np.unique(column.values[np.isfinite(column.values)]).tolist() or [0.0]
    least, greatest = distinct[0], distinct[-1]
    step = (greatest - least) / (len(distinct) - 1) if len(distinct) > 1 else max(abs(greatest), 1)
    marked = replace(column.attribute, layout=replace(column.attribute.layout, beside=HAD_INFINITIES))
    return Column(marked, column.values.clip(_beyond(least, -step), _beyond(greatest, step)))


def _beyond(end: float, step: float) -> float:
    """A finite number that is not whole, since learners may take a whole one for a code and test `=`."""
    value = min(max(end + step, -sys.float_info.max), sys.float_info.max)
    return value - math.copysign(min(abs(step), 1) / 2, step) if value.is_integer() else value
